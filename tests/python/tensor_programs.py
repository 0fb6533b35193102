"""Draws programs over the table of light operations, and runs each with light tensors and with torch.

    python dev.py python [--windows] tests/python/tensor_programs.py COUNT [FIRST_SEED]

Every statement is run both ways, and then all values, strides, shared memory and the generator are compared.
"""

import collections
import contextlib
import copy
import functools
import gc
import itertools
import random
import sys
import warnings
import zlib

import numpy as np
import torch

from spawnloader._tensors import probes, promotion, stand_ins, tensor, values
from spawnloader._tensors.operations import draws
from spawnloader._tensors.tensor import Tensor

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]
USUAL = ["float32"] * 6 + ["int64"] * 4 + ["uint8", "float64", "bool"]
NUMBERS = ["0", "1", "2", "3", "-1", "0.5", "0.1", "255", "255.0", "-0.0", "True", "np.int64(2)", "np.float64(0.3)"]
ODD_NUMBERS = [
    *("256", "-129", "2**31", "2**53 + 1", "2**63", "-2**63", "2**70", "16777217", "1e10", "1e39", "1e-46", "65520.0"),
    *("np.nan", "np.inf", "-np.inf", "-2.5", "False", "np.float32(0.1)", "np.uint8(200)", "np.int32(-7)", "np.True_"),
    *("np.float16(1.5)", "np.uint64(3)", "None", "'a'", "1j", "2049.0000001"),
]
noise = np.random.RandomState()  # Seeding one is quicker than making one.


def array(seed, shape, dtype, layout):
    """Layout 0 is contiguous. The others permute and skip, and 3 also has extreme values."""
    whole, order, index = _array_parts(seed, shape, dtype, layout)
    return whole.copy().transpose(order)[index]


@functools.lru_cache(maxsize=8)  # Both sides ask for the same.
def _array_parts(seed, shape, dtype, layout):
    noise.seed(seed)
    order = noise.permutation(len(shape)) if layout else np.arange(len(shape))
    steps = noise.randint(1, 3, len(shape)) if layout > 1 else np.ones(len(shape), int)
    whole = np.array(noise.uniform(-4, 9, [shape[each] * steps[each] for each in order]))
    with np.errstate(all="ignore"):
        if dtype.startswith("float"):
            odd = [np.nan, np.inf, -np.inf, -0.0, 0.0, 1e-42, 3e38, 1e19, 2049.0000001, 0.5, 1.5, 255.9, -0.9]
        else:
            whole = np.array(whole.astype(np.int64) if dtype != "bool" else whole > 2)
            odd = [0, 1] if dtype == "bool" else [np.iinfo(dtype).min, np.iinfo(dtype).max, 0, np.iinfo(dtype).max // 3]
        if layout == 3:
            whole = np.where(noise.rand(*whole.shape) < 0.3, noise.choice(np.array(odd), whole.shape), whole)
        whole = np.array(whole).astype(dtype)
    return whole, np.argsort(order), (*(slice(None, None, each) for each in steps), ...)


class Writer:
    """Writes one statement at a time, mostly valid for the tensors that exist."""

    def __init__(self, seed, names):
        self.random, self.names = random.Random(seed), names
        self.pick, self.shape = self.random.choice, ()

    def rarely(self, chance=0.04):
        return self.random.random() < chance

    def fill(self, *templates):
        """Each {name} in one of the templates is replaced by what the method of that name returns."""
        return self.pick(templates).format_map(self)

    def __getitem__(self, name):
        return getattr(self, name)()

    def tensors(self):
        return [name for name, value in self.names.items() if type(value) is torch.Tensor]

    def x(self):
        return self.subject

    def dtype_name(self):
        return self.pick(DTYPES if self.rarely(0.4) else USUAL)

    def dtype(self):
        return (
            self.pick(["float", "int", "None", "t.bfloat16", "np.int64"]) if self.rarely() else "t." + self.dtype_name()
        )

    def options(self):
        if self.rarely():
            return self.pick([", device='cpu'", ", device=t.device('cpu')", ", requires_grad=False", ", colour=1"])
        return self.fill("", ", dtype={dtype}")

    def number(self):
        return self.pick(ODD_NUMBERS if self.rarely(0.12) else NUMBERS)

    def new_shape(self):
        lengths = [0, 1, 1, 2, 3] if self.rarely(0.15) else [1, 2, 2, 3, 3, 4]
        shape = [self.pick(lengths) for _ in range(self.pick([0, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5]))]
        return (*shape[:2], 37) if self.rarely(0.1) else tuple(shape)  # torch's vector loops need that many.

    def spread(self, numbers):
        return self.pick([str(tuple(numbers)), str(list(numbers)), ", ".join(map(str, numbers)) or "()"])

    def sizes(self):
        return self.pick(["-1", "2.0", "(True,)"]) if self.rarely() else self.spread(self.new_shape())

    def array(self, shape=None, dtype=None):
        shape = self.new_shape() if shape is None else shape
        dtype, layout = dtype or self.dtype_name(), self.pick([0, 0, 1, 1, 2, 3])
        text = f"array({self.random.randrange(999)}, {shape}, {dtype!r}, {layout})"
        return (
            self.pick([f"np.flip({text})", f"{text}.astype('>f4')", f"np.broadcast_to({text}, (2, *{shape}))"])
            if self.rarely()
            else text
        )

    def numbers(self):
        return f"[{', '.join(self.number() for _ in range(self.pick([0, 1, 2, 2, 2, 3])))}]"

    def data(self):
        return self.fill(
            *("{number}", "{numbers}", "[{numbers}, {numbers}]", "{array}", "{array}", "{array}.tolist()"),
            *("list({array})", "range(3)", "{x}", "list({x})", "{x}.shape", "[{x}, {number}]"),
        )

    def like(self, shape=None):
        shape = self.shape if shape is None else shape
        dtype = None if self.rarely(0.3) else str(self.names[self.subject].dtype)[6:]
        return f"t.from_numpy({self.array(shape, dtype if dtype in DTYPES else None)})"

    def broadcast(self):
        return tuple(1 if self.rarely(0.2) else each for each in self.shape[self.pick([0, 0, 0, 1, 9]) :])

    def partner(self):
        return self.pick(self.tensors()) if self.rarely(0.15) else self.like(self.broadcast())

    def operand(self):
        return self.fill("{number}", "{partner}", "{number}", "{partner}", "{array}" if self.rarely(0.2) else "{x}")

    def mask(self):
        return f"t.from_numpy({self.array(self.broadcast(), 'bool')})"

    def dim(self):
        count = len(self.shape) + self.rarely(0.1)
        return self.random.randrange(-count, count) if count else self.pick([0, -1])

    def dims(self):
        return self.random.sample(range(len(self.shape)), self.random.randint(0, len(self.shape)))

    def order(self):
        return self.spread(self.random.sample(range(len(self.shape)), len(self.shape)))

    def regrouped(self):
        shape = []
        for each in self.shape:
            if shape and self.rarely(0.4):
                shape[-1] *= each
            else:
                shape += [2, 2] if each == 4 and self.rarely(0.5) else [each, 1] if self.rarely(0.2) else [each]
        if shape and self.rarely(0.4):
            shape[self.random.randrange(len(shape))] = -1
        return self.spread(shape[::-1] if self.rarely(0.15) else shape)

    def expanded(self):
        sizes = [self.pick([1, 3, -1, 0] if each == 1 else [each, -1]) for each in self.shape]
        return self.spread([self.pick([1, 2, 2])] * self.rarely(0.3) + sizes)

    def counts(self):
        return self.spread([self.pick([1, 1, 1, 2, 2, 0]) for _ in range(len(self.shape) + self.rarely(0.2))])

    def widths(self):
        return [self.pick([0, 0, 1, 1, 2, 2, 3, -1]) for _ in range(self.pick([2, 2, 2, 4, 4, 3]))]

    def index(self):
        parts, dim = [], 0
        while dim < len(self.shape) + self.rarely() and not (parts and self.rarely(0.3)):
            length = self.shape[dim] if dim < len(self.shape) else 1
            place = lambda: self.random.randint(-length, max(length - 1 + self.rarely(), 0))
            end = lambda: self.pick(["", "", place(), place(), length + 1, f"t.tensor({place()})"])
            places = [place() for _ in range(self.pick([1, 2, 2, 4]))]
            width = self.pick([1, 1, 2, 9])
            mask = self.array(self.shape[dim : dim + width], "bool")
            if self.rarely(0.25):
                part, used = self.pick(
                    [
                        *((places, 1), (f"t.tensor({places})", 1), (f"np.array({places})", 1), ("[]", 1)),
                        *((f"t.tensor({places * 2})[::2]", 1), (f"t.tensor([{places}] * 2)", 1), ("True", 0)),
                        *((f"t.from_numpy({mask})", width), (mask, width), (f"{mask}.tolist()", width)),
                    ]
                )
            else:
                part, used = self.pick(
                    [
                        *(
                            (place(), 1),
                            (f"np.int64({place()})", 1),
                            (f"t.tensor({place()})", 1),
                            (":", 1),
                            ("None", 0),
                        ),
                        *((f"{end()}:{end()}", 1), (f"{end()}::{self.pick([2, 2, 3, 1, -1])}", 1)),
                        ("...", self.random.randint(0, max(len(self.shape) - dim, 0))),
                    ]
                )
            parts.append(str(part))
            dim += used
        return ", ".join(parts) or self.pick(["...", "None", "()"])

    def assignment(self):
        index = self.index()
        try:
            shape = tuple(eval(f"{self.subject}[{index}]", self.names).shape)
        except Exception:
            shape = ()
        shape = self.pick([shape, shape, shape[1:], (1, *shape)])
        value = self.pick([self.number(), self.number(), self.like(shape), self.like(shape), self.pick(self.tensors())])
        return f"{self.subject}[{index}] {self.pick(['=', '=', '=', '+=', '*='])} {value}"

    def others(self):
        return ", ".join(self.fill("{x}", "{like}", "{like}", "{like}[:1]") for _ in range(self.pick([1, 2, 2, 3])))

    def sample(self):
        return self.fill("{x}", "{like}", "({x}, {number})", "dict(a=[{x}], b='s')", "{array}", "{number}", "{x}.shape")

    def call(self, names, arguments=""):
        name = self.pick(names.split())
        return self.fill(f"{{x}}.{name}({arguments})", f"t.{name}({{x}}, {arguments})")

    def creation(self):
        legacy = self.pick(["", "Float", "Long", "Int", "Byte", "Bool", "Double", "Half", "Short", "Char"])
        return self.fill(
            *["t.from_numpy({array})"] * 4,
            *("t.tensor({data}{options})", "t.tensor({data}{options})", "t.as_tensor({data}{options})"),
            *("t.zeros({sizes}{options})", "t.ones({sizes}{options})", "t.empty({sizes}{options}).zero_()"),
            *(
                "t.full({new_shape}, {number}{options})",
                f"t.{legacy}Tensor(np.atleast_1d({{array}}))",
                f"t.{legacy}Tensor({{numbers}})",
            ),
            *(f"t.{legacy}Tensor(2, 3).fill_(1)", f"t.{legacy}Tensor({{x}})", f"isinstance({{x}}, t.{legacy}Tensor)"),
            *(
                "t.arange({dim} + 3{options})",
                "t.arange(t.tensor({dim}, dtype={dtype}))",
                "t.arange({dim}, 5, {dim}{options})",
                f"{{x}}.type(t.{legacy}Tensor)",
            ),
            *("t.zeros_like({x}{options})", "t.ones_like({x}{options})", "t.full_like({x}, {number}{options})"),
            *("{x}.new_zeros({sizes}{options})", "{x}.new_ones({sizes})", "{x}.new_full({new_shape}, {number})"),
        )

    def view(self):
        cast = self.pick(["float", "double", "half", "long", "int", "short", "char", "byte", "bool"])
        return self.fill(
            *("{x}.permute({order})", "t.permute({x}, {order})", "{x}.T", "{x}.data", "{x}.cpu()", "{x}.contiguous()"),
            *(
                "{x}.view({regrouped})",
                "{x}.reshape({regrouped})",
                "t.reshape({x}, {regrouped})",
                "{x}.expand({expanded})",
            ),
            *("{x}.repeat({counts})", "{x}.flip({dim})", "t.flip({x}, {dims})", f"{{x}}.{cast}()", f"{{x}}.{cast}()"),
            *(
                "{x}.to({dtype})",
                "{x}.to('cpu', {dtype})",
                "{x}.to({partner})",
                "{x}.type({dtype})",
                "{x}.type_as({like})",
            ),
            *("{x}.to(memory_format=t.contiguous_format{options})", "{x}.to({x}.device, dtype={x}.dtype)"),
            *("{x}.clone(memory_format=t.contiguous_format)", "copy.deepcopy([{x}, {x}[...]])", "list({x})"),
            *(
                self.call("t detach clone squeeze flatten unbind"),
                self.call("unsqueeze squeeze flatten unbind", "{dim}"),
            ),
            *(self.call("transpose flatten", "{dim}, {dim}"), self.call("unsqueeze", "dim={dim}")),
        )

    def reading(self):
        method = self.pick("size stride dim ndimension nelement is_contiguous item tolist numpy type".split())  # noqa: SIM905
        field = self.pick(["shape", "ndim", "dtype", "device", "requires_grad", "is_cuda", "is_sparse"])
        return self.fill(
            *(f"{{x}}.{method}()", f"{{x}}.{method}()", f"{{x}}.{field}", "{x}.size({dim})", "{number} in {x}"),
            *(self.pick(["len", "int", "float", "bool", "np.asarray", "np.array", "t.is_tensor", "np.abs"]) + "({x})",)
            * 2,
            *("range(9)[{x}]", "format({x}.flatten()[0], '.2f')", "np.array([{x}, {x}])", "np.stack([{x}, {x}])"),
            *(
                "t.get_default_dtype()",
                "(1,) + {x}.shape[1:] + (2,)",
                "{x}.dtype == {dtype}",
                "t.Size([2, 1]) == {x}.shape",
                "{x}.__array_wrap__({array})",
                "np.equal({x}, 1)",
            ),
            *(
                self.call("numel is_floating_point min max sum"),
                self.call("min max sum"),
                "({x} > 1).any()",
                "t.all({x} > 1)",
            ),
        )

    def arithmetic(self):
        rounding = self.pick(["floor", "ceil", "round", "isnan"])
        operator = self.pick("+ - * / + - * / // % & | ^ == != < <= > >=".split())  # noqa: SIM905
        return self.fill(
            *[f"{{x}} {operator} {{operand}}"] * 5,
            *[f"{{x}}.float().{rounding}()"] * 2,
            *(
                f"({{number}}) {operator} {{x}}",
                f"({{number}}) {operator} {{x}}",
                "-{x}",
                "~{x}",
                "abs({x})",
                "{x} ** 2",
                "{x} // 2",
                "{x} % 3",
            ),
            *(self.call("add sub mul div eq ne lt le gt ge", "{operand}"), self.call("neg abs floor ceil round isnan")),
            *(self.call("clamp clip", "{number}, {number}"), self.call("clamp", "max={number}"), self.call("pow", "2")),
            *("t.where({mask}, {operand}, {operand})", self.call("masked_fill", "{mask}, {number}")),
        )

    def change(self):
        method, operator = self.pick(["add_", "sub_", "mul_", "div_"]), self.pick("+-*/&|")
        return self.fill(
            *(f"{{x}}.{method}({{operand}})", f"{{x}} {operator}= {{operand}}", "{x}.fill_({number})", "{x}.zero_()"),
            *("{x}.copy_({partner})", "{x}.masked_fill_({mask}, {number})", "{x}.clamp_({number}, {number})"),
        )

    def joining(self):
        return self.fill(
            *(
                "t.cat([{others}], {dim})",
                "t.concat(({others},), dim={dim})",
                "t.stack([{others}])",
                "t.stack([{others}], {dim})",
            ),
            *("t.nn.functional.pad({x}, {widths})", "t.nn.functional.pad({x}, {widths}, 'constant', {number})"),
            *(
                "t.nn.utils.rnn.pad_sequence([{others}], True)",
                "t.nn.utils.rnn.pad_sequence([{others}], padding_value={number})",
            ),
            *("t.nn.functional.one_hot({x}.long().abs() % 5)", "t.nn.functional.one_hot({x}, 9)"),
            "collate([{sample}] * 2)",
        )

    def draw(self):
        return self.fill(
            *(
                "t.rand({sizes})",
                "t.rand(700{options})",
                "t.randint(9, {new_shape})",
                "t.randint({number}, 2**27, size=(2,))",
            ),
            *(
                "t.randint(low=-1, high={number}, size=(1,))",
                "t.randint(3, high=9, size=(1,))",
                "t.randperm({dim} + 5)",
            ),
            *("t.zeros({sizes}).uniform_({number}, {number})", "t.zeros(1).uniform_(-0.3, 17.1)", "{x}.uniform_()"),
            *("t.manual_seed({number}) and 0", "t.initial_seed()", "t.randint(low=2, size=(1,))"),
        )

    def foreign(self):
        """What only torch can do, with light values wherever they may end up."""
        return self.fill(
            *(
                "t.sin({x}).to({x}.dtype)",
                "{x}.sort()[0]",
                "t.ones(1).exp().new_zeros({x}.shape, dtype=kept)",
                "t.randn(2)",
            ),
            *(
                "t.randn({x}.shape)[..., {mask}]",
                "t.randn(9, 9)[{like}.long() % 9, 1:]",
                "put(t.randn({x}.shape), ..., {x})",
            ),
            *(
                "t.randn(9, 9)[[{x}.long().sum() % 9] * 2]",
                "t.randn(9)[{x}.long().sum() % 9 :]",
                "t.randn(9, 9)[{x}.long() % 9]",
            ),
            *("put(t.randn({x}.shape), {x} > 1, {x}.flatten()[0])", "np.ones({x}.shape) * {x}", "{x}.sin() + {x}"),
            *("{x}.unsqueeze_(0)", "repr({x})", "t.maximum({x}, {partner})", "{x} @ {x}", "t.sqrt({x})[{x} > 1]"),
            *(
                "dict([(kept, 1)])[t.ones(1).exp().dtype]",
                "t.cumsum({x}, 0).type(legacy)",
                "t.ones(1).exp().dtype == kept",
            ),
        )

    def statement(self, number):
        if not (tensors := self.tensors()):
            return f"v{number} = t.from_numpy({self.array()})"
        self.subject = self.pick(tensors[-3:])
        self.shape = tuple(self.names[self.subject].shape)
        kinds = {"creation": 5, "view": 8, "reading": 3, "arithmetic": 7, "joining": 3, "draw": 1.5, "foreign": 1}
        kinds |= {"change": 2, "assignment": 3, "index": 5}
        (kind,) = self.random.choices(list(kinds), list(kinds.values()))
        text = self[kind]
        if kind == "index":
            text = f"{self.subject}[{text}]"
        return text if kind in ("change", "assignment") else f"v{number} = {text}"


def collate_as_a_worker(samples):
    """There torch stacks into contiguous memory."""

    def contiguous(value):
        if type(value) is torch.Tensor:
            return value.clone(memory_format=torch.contiguous_format)
        if type(value) is dict:
            return {key: contiguous(each) for key, each in value.items()}
        return [contiguous(each) for each in value] if type(value) is list else value

    return contiguous(torch.utils.data.default_collate(samples))


def light_collate(samples):
    result = stand_ins.known["torch.utils.data.default_collate"](samples)
    return result if promotion.torch is None else collate_as_a_worker(promotion.real(samples))


def memory_of(value):
    if type(value) is Tensor:
        return value._array if promotion.torch is None else memory_of(value._to_torch())
    has_array = type(value) is torch.Tensor and value.dtype not in (torch.bfloat16, torch.complex32)
    return torch.Tensor.numpy(value) if has_array else value


def observe(names, generator):
    """The variables, and which of them share memory."""
    found = {name: value for name, value in names.items() if name[0] == "v"}
    if promotion.torch is not None and names["t"] is not torch:
        found = promotion.real(found)
    flat = [each for value in found.values() for each in (value[:2] if type(value) in (list, tuple) else [value])]
    arrays = [each for each in map(memory_of, flat) if type(each) is np.ndarray]
    shared = [np.shares_memory(*pair) for pair in itertools.combinations(arrays, 2)]
    return {name: describe(value) for name, value in found.items()} | {
        "shared": shared,
        "generator": zlib.crc32(generator),
    }


def describe(value):
    try:
        return probes.describe(value)
    except TypeError:  # NumPy lacks the dtype.
        return repr(value)


def execute(code, names):
    try:
        exec(code, names)
    except Exception as error:
        return type(error)
    return None


class Run:
    """One program. torch counts as imported from the first statement that needs it, or from a random one."""

    def __init__(self, seed):
        self.seed, self.statements, self.has_torch, self.light_statements = seed, [], False, []
        common = {"np": np, "array": array, "copy": copy, "put": probes.put}
        light = stand_ins.known["torch"]
        self.real = common | {"t": torch, "collate": collate_as_a_worker}
        self.light = common | {"t": light, "collate": light_collate}
        promotion.torch = None  # These are taken before the import.
        for names in (self.real, self.light):
            exec("kept, legacy = t.float32, t.DoubleTensor", names)
        promotion.torch = torch

    def load(self, path, _reason):
        if not self.has_torch:
            promotion.torch, self.has_torch = torch, True
            stand_ins.forget()
            draws.default.hand_over(torch)
        return promotion.import_by_name(path)

    def compare(self):
        writer, generator = Writer(self.seed, self.real), torch.default_generator
        generator.manual_seed(self.seed)
        draws.default.manual_seed(self.seed)
        draws.default.device_seeds.clear()
        import_at = writer.random.randrange(40)
        for number in range(10):
            self.statements.append(statement := writer.statement(number))
            before = generator.get_state()
            code = compile(statement, "<statement>", "exec")
            expected_error = execute(code, self.real)
            after = generator.get_state()
            generator.set_state(before)
            if number == import_at:
                self.load("torch", "")
            was_light = not self.has_torch
            promotion.torch = None if was_light else torch
            error = execute(code, self.light)
            state = generator.get_state().numpy().tobytes() if self.has_torch else draws.default.state()
            found = observe(self.light, state) | {"error": error}
            promotion.torch = torch
            generator.set_state(after)
            expected = observe(self.real, after.numpy().tobytes()) | {"error": expected_error}
            if differences := [key for key in expected if expected[key] != found.get(key)]:
                pairs = [
                    f"{key}: torch {expected[key]!s:.300}\n    ours {found.get(key)!s:.300}" for key in differences[-1:]
                ]
                return "\n".join(
                    [
                        f"seed {self.seed}, {'after' if self.has_torch else 'before'} the import:",
                        *self.statements,
                        *pairs,
                    ]
                )
            if not self.has_torch:
                self.light_statements.append(statement)
            elif was_light and error and before.equal(after):  # Only the error needed torch, so it can go on without.
                self.has_torch = False
                stand_ins.forget()
            elif writer.rarely(0.3):
                break
        return None


def run_programs(seeds):
    """Returns the differences, and how many statements ran, in all and without torch."""
    differences, counts = [], collections.Counter()
    load, threads = promotion.load, torch.get_num_threads()
    tensor.attributes = dir(torch.Tensor)
    values.sum_keeps_size = probes.sum_keeps_size()
    probes.find_rounding()
    torch.set_num_threads(1)
    with warnings.catch_warnings(), torch.random.fork_rng([]), contextlib.ExitStack() as stack:
        # Only once, since it takes longer than a program. The methods that it wraps pass real tensors on as they are.
        stack.callback(promotion.begin(torch))
        warnings.simplefilter("ignore")
        for seed in seeds:
            run = Run(seed)
            promotion.load = run.load
            try:
                differences += filter(None, [run.compare()])
            finally:
                promotion.load = load
                stand_ins.forget()
            counts.update(light=len(run.light_statements), all=len(run.statements), imported=run.has_torch)
    torch.set_num_threads(threads)
    return differences, counts


if __name__ == "__main__":
    count, first = int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0
    gc.freeze()  # Collections would spend a third of the time on torch's own objects.
    differences, counts = run_programs(range(first, first + count))
    print(*differences[:25], sep="\n\n")
    print(f"torch {torch.__version__}, NumPy {np.__version__}: {len(differences)} of {count} differ; {dict(counts)}")
    sys.exit(bool(differences))
