"""Every operation of light tensors, with a probe for each. Importing this gives `Tensor` its methods.

In the names, `a` is the function `torch.a`, `.a` is a method, `+a` is both and `@a` is a property. A probe is an
expression that must give the same with the trainer's torch. `probes` defines the names that it may use.
"""

import functools
import math
from typing import Any

import numpy as np

from spawnloader import _native
from spawnloader._tensors import stand_ins, values
from spawnloader._tensors.operations import arithmetic, creation, draws, indexing, joining, loading, views
from spawnloader._tensors.operations.arithmetic import binary, in_place, unary
from spawnloader._tensors.tensor import Tensor
from spawnloader._tensors.values import BOOL, CPU, DTYPES

_COLLATE = "utils.data.default_collate utils.data.dataloader.default_collate utils.data._utils.collate.default_collate"
_CASTS = {"float": "float32", "double": "float64", "half": "float16", "long": "int64", "int": "int32"}
_CASTS |= {"short": "int16", "char": "int8", "byte": "uint8", "bool": "bool"}


def _manual_seed(seed: Any) -> Any:
    draws.seed_devices("manual_seed", seed)
    return values.DefaultGenerator("default_generator")


def _wrap_result(_self: Tensor, array: Any, /) -> Tensor:
    return creation.from_numpy(array.astype(np.uint8) if array.dtype == BOOL else array)


OPERATIONS: list[tuple[str, Any, str]] = [
    ("tensor", creation.tensor, "t.tensor([[1, 2.5]]), t.tensor(a), t.tensor(3), t.tensor([2.5], dtype=t.long)"),
    (
        "as_tensor",
        creation.as_tensor,
        "t.as_tensor(a), t.as_tensor([np.float64(1), True]), t.as_tensor(x, dtype=t.half)",
    ),
    ("from_numpy", creation.from_numpy, "t.from_numpy(a[:, ::2])"),
    ("zeros", creation.zeros, "t.zeros(2, 0, 3), t.zeros((2,), dtype=t.bool)"),
    ("ones", creation.ones, "t.ones(2, 1)"),
    ("empty", creation.empty, "t.empty(2, 1).zero_()"),
    ("full", creation.full, "t.full((2,), 7), t.full([1], 0.1)"),
    ("zeros_like", creation.zeros_like, "t.zeros_like(x[:, ::2])"),
    ("ones_like", creation.ones_like, "t.ones_like(x, dtype=t.long)"),
    ("full_like", creation.full_like, "t.full_like(i, -100)"),
    (".new_zeros", creation.new_zeros, "i.new_zeros(2, 3)"),
    (".new_ones", creation.new_ones, "x.new_ones((2,))"),
    (".new_full", creation.new_full, "i.new_full((2,), 5)"),
    ("arange", creation.arange, "t.arange(3), t.arange(9, 2, -3, dtype=t.float32)"),
    ("nn.functional.one_hot", creation.one_hot, "t.nn.functional.one_hot(i, 9)"),
    ("load serialization.load", loading.load, ""),
    (".__getitem__", indexing.get, "x[1], x[None, ..., 1::2], x[:, [2, 0]], x[x > 0], i[0, 1], x[0, 5:]"),
    (".__setitem__", indexing.put, "put(x, (0, ...), 0.1), put(x, x > 1, 2), put(i, (..., [1]), i[:, :1] * 2)"),
    (".fill_", indexing.fill, "i.fill_(2.5)"),
    (".zero_", lambda self: indexing.fill(self, 0), "x.zero_()"),
    (".copy_", indexing.copy_from, "x.copy_(i[0, 0])"),
    ("+masked_fill", indexing.masked_fill, "x.masked_fill(x > 0, -1)"),
    (".masked_fill_", indexing.masked_fill_, "i.masked_fill_(i > 1, 0)"),
    ("@shape", lambda self: values.Size(self._array.shape), "x.shape, x.shape[1:] + (1,), x.shape * 2"),
    (".size", views.size, "x.size(), x.size(-1)"),
    (".stride", views.stride, "x.stride()"),
    ("@ndim .dim .ndimension", lambda self: self._array.ndim, "x.ndim"),
    ("+numel .nelement", lambda input, /: input._array.size, "x.numel()"),
    ("@dtype", lambda self: DTYPES[self._array.dtype], "x.dtype"),
    ("@device", lambda self: CPU, "x.device"),
    ("@requires_grad @is_cuda @is_sparse", lambda self: False, "x.requires_grad"),
    (".is_contiguous", lambda self: self._array.flags.c_contiguous, "x.is_contiguous(), i.is_contiguous()"),
    ("+is_floating_point", lambda input, /: input._array.dtype.kind == "f", "x.is_floating_point()"),
    ("is_tensor", lambda obj, /: type(obj) is Tensor, "t.is_tensor(x), t.is_tensor(a)"),
    (".item", lambda self: self._array.item(), "x[0, 1, 1].item()"),
    (".tolist", lambda self: self._array.tolist(), "x.tolist()"),
    (".numpy", lambda self: views.to_numpy(self), "x.numpy()"),
    (".__array__", views.to_numpy, "np.asarray(x), np.asarray(i, float)"),
    (".__array_wrap__", _wrap_result, "x.__array_wrap__(a > 0)"),
    (".__len__", lambda self: len(self._array), "len(x)"),
    (".__iter__", lambda self: iter(views.unbind(self)), "list(i)"),
    (".__contains__", lambda self, value: bool(binary(np.equal)(self, value)._array.any()), "3 in i"),
    (".__bool__", lambda self: bool(self._array.item()), "bool(i[0, :1])"),
    (".__int__", views.to_int, "int(x[1, 1, 1])"),
    (".__float__", lambda self: float(self._array.item()), "float(i[0, 1])"),
    (".__index__", views.to_index, "range(9)[i[0, 1]]"),
    (".__format__", views.to_text, "format(i[0, 1], '03')"),
    *[
        (f".{name}", views.caster(np.dtype(dtype)), f"i.t().{name}(), x[:, ::2].abs().{name}()")
        for name, dtype in _CASTS.items()
    ],
    (".to", views.to, "x.to('cpu', t.float64), x.to(i), x.to(memory_format=t.contiguous_format)"),
    (".type", views.cast, "x.type(t.LongTensor), i.type(t.float32), x.type()"),
    (".type_as", lambda self, other, /: views.caster(other._array.dtype)(self), "i.type_as(x)"),
    (".cpu", lambda self: self, "x.cpu()"),
    ("+detach @data", views.alias, "x.detach(), x.data"),
    ("+clone", views.clone, "x.clone(), x[:, ::2].clone()"),
    (".contiguous", views.contiguous, "x.contiguous()"),
    ("+unsqueeze", views.unsqueeze, "x.unsqueeze(0), x.unsqueeze(-1)"),
    ("+squeeze", views.squeeze, "x[:1].squeeze(), x.squeeze(0)"),
    (".permute", views.permute, "x.permute(2, 0, 1)"),
    ("permute", lambda input, dims: views.permute(input, [*dims]), "t.permute(x, (2, 0, 1))"),
    ("+transpose", views.transpose, "x.transpose(0, -1)"),
    ("+t", views.transpose_matrix, "i.t()"),
    ("@T", lambda self: views.transpose(self, 0, 1) if self._array.ndim == 2 else values.require(False), "i.T"),
    (".view", views.view, "i.view(1, -1), x.view(2, 12)"),
    (".reshape", views.reshape, "x.reshape(-1, 1), x.reshape(2, 1, 12)"),
    ("reshape", lambda input, shape: views.reshape(input, [*shape]), "t.reshape(x, (4, 6))"),
    ("+flatten", views.flatten, "x.flatten(), x.flatten(1)"),
    (".expand", views.expand, "i[:1].expand(2, 4, -1)"),
    (".repeat", views.repeat, "x.repeat(2, 1, 1)"),
    (".flip", views.flip, "x.flip(-1)"),
    ("flip", lambda input, dims: views.flip(input, dims=dims), "t.flip(x[:, ::2], [0, 1])"),
    ("+unbind", views.unbind, "x.unbind(1)"),
    ("cat concat", joining.cat, "t.cat([x, x], 1), t.cat([i, i.float()])"),
    ("stack", joining.stack, "t.stack([x, x]), t.stack((i, i), -1)"),
    ("nn.functional.pad", joining.pad, "t.nn.functional.pad(x, (1, 2), value=3), t.nn.functional.pad(x, (0, 0))"),
    ("nn.utils.rnn.pad_sequence", joining.pad_sequence, "t.nn.utils.rnn.pad_sequence([i, i[:1]], padding_value=-1)"),
    (_COLLATE, joining.default_collate, "t.utils.data.default_collate([(i, 1, 0.5, 's', {'k': np.int32(1)})] * 2)"),
    ("+add .__add__ .__radd__", binary(np.add), "x + 0.1, 1 + i, x[0, :2, :3] + i, i.byte() + i[0, 0]"),
    ("+sub .__sub__", binary(np.subtract, "iuf"), "x - x[0], i - 0.1"),
    (".__rsub__", arithmetic.subtract_from, "1 - x"),
    ("+mul .__mul__ .__rmul__", binary(np.multiply), "x * 0.1, 2 * i, (x > 0) * x.double()"),
    ("+div .__truediv__", binary(np.true_divide), "x / 255, i / 7, x / x[0]"),
    (".__rtruediv__", arithmetic.divide_into, "3 / x"),
    (".__floordiv__", binary(np.floor_divide, "iu"), "-i // 2"),
    (".__mod__", binary(np.remainder, "iu"), "-i % 3"),
    ("+pow .__pow__", arithmetic.square, "x**2"),
    (".add_ .__iadd__", in_place(np.add), "x.add_(0.1)"),
    (".sub_ .__isub__", in_place(np.subtract, "iuf"), "i.sub_(1)"),
    (".mul_ .__imul__", in_place(np.multiply), "x.mul_(x.double())"),
    (".div_ .__itruediv__", in_place(np.true_divide), "x.div_(255)"),
    (".__and__", binary(np.bitwise_and, "biu"), "i & 1"),
    (".__or__", binary(np.bitwise_or, "biu"), "(x > 1) | (x < 0)"),
    (".__xor__", binary(np.bitwise_xor, "biu"), "i ^ i[0]"),
    (".__iand__", in_place(np.bitwise_and, "biu"), "i.__iand__(1)"),
    (".__ior__", in_place(np.bitwise_or, "biu"), "i.__ior__(1)"),
    (".__invert__", unary(np.invert, "biu"), "~i, ~(x > 0)"),
    ("+neg .__neg__", unary(np.negative, "iuf"), "-x"),
    ("+abs .__abs__", unary(np.absolute, "iuf"), "x.abs()"),
    ("+floor", unary(np.floor, "f"), "x.floor()"),
    ("+ceil", unary(np.ceil, "f"), "x.ceil()"),
    ("+round", unary(np.rint, "f"), "(i / 2).round()"),
    ("+isnan", unary(np.isnan, "f", BOOL), "(x / x).isnan()"),
    (".__eq__", arithmetic.equality(np.equal), "x == 0, i == None"),
    (".__ne__", arithmetic.equality(np.not_equal), "i != 0"),
    ("+eq", binary(np.equal), "i.eq(1.0)"),
    ("+ne", binary(np.not_equal), "i.ne(1)"),
    ("+lt .__lt__", binary(np.less), "x < 0.7"),
    ("+le .__le__", binary(np.less_equal), "x <= 0.7"),
    ("+gt .__gt__", binary(np.greater), "x > 0.7"),
    ("+ge .__ge__", binary(np.greater_equal), "i >= 0.5"),
    ("+clamp +clip", arithmetic.clamp, "x.clamp(0, 1), i.clamp(max=2)"),
    (".clamp_", arithmetic.clamp_, "x.clamp_(min=0.1)"),
    ("where", arithmetic.where, "t.where(x > 0, x, 0.1), t.where(i > 1, 1, 0)"),
    ("+min", arithmetic.extreme(np.min), "x.min(), i.min()"),
    ("+max", arithmetic.extreme(np.max), "x.max(), i.max()"),
    ("+sum", arithmetic.total, "(x > 0).sum(), i.byte().sum()"),
    ("+any", arithmetic.truth(np.any), "(x > 0).any()"),
    ("+all", arithmetic.truth(np.all), "(x > 0).all()"),
    ("manual_seed random.manual_seed", _manual_seed, ""),
    ("initial_seed random.initial_seed", lambda: draws.default.seed, ""),
    ("cuda.manual_seed", lambda seed: draws.seed_devices("cuda.manual_seed", seed), ""),
    ("cuda.manual_seed_all", lambda seed: draws.seed_devices("cuda.manual_seed_all", seed), ""),
    ("set_num_threads", lambda count, /: values.require(type(count) is int and count == 1), ""),  # As in any worker.
    ("get_default_dtype", lambda: DTYPES[values.FLOAT], "t.get_default_dtype()"),
    ("jit.is_scripting jit.is_tracing", lambda: False, ""),
    ("jit.unused", lambda function, /: function, ""),
    ("rand", draws.rand, "t.rand(1, generator=g), t.rand(20, 40, generator=g)"),
    ("randint", draws.randint, "t.randint(-3, 1000, (40,), generator=g), t.randint(2**28 - 1, (1,), generator=g)"),
    ("randperm", draws.randperm, "t.randperm(40, generator=g)"),
    (
        ".uniform_",
        draws.uniform_,
        "[t.zeros(15).uniform_(*each, generator=g) for each in [(0.08, 1), (1, 1 + 2**-23)] * 3]",
    ),
]
# Python looks for these on the class, so they cannot be left to `__getattr__`.
_LEFT_TO_TORCH = (
    "repr reduce_ex dir pos complex reversed delitem matmul rmatmul rpow ipow rfloordiv ifloordiv rmod imod "
    "lshift rlshift ilshift rshift rrshift irshift rand ror rxor ixor"
)


def _legacy_class(name: str, dtype: values.DType) -> stand_ins.Class:
    make = functools.partial(creation.legacy, dtype)
    return stand_ins.Class(name, make, lambda value: type(value) is Tensor and value._array.dtype == dtype._numpy)


def _class(name: str, make: Any, kind: type) -> stand_ins.Class:
    return stand_ins.Class(name, make, lambda value: type(value) is kind, kind)


def _install() -> None:
    known, constants = stand_ins.known, stand_ins.constants
    for names, light, _ in OPERATIONS:
        for each in names.split():
            name = each.lstrip(".+@")
            if each[0] in ".+@":
                method = stand_ins.method(name, light)
                setattr(Tensor, name, property(method) if each[0] == "@" else method)
            if each[0] not in ".@":
                known[f"torch.{name}"] = stand_ins.function(f"torch.{name}", light)
    for name in _LEFT_TO_TORCH.split():
        setattr(Tensor, f"__{name}__", stand_ins.method(f"__{name}__"))
    _native.clear_sequence_slots(Tensor)  # C code does not take torch's tensors for sequences either.
    for path in list(known):
        while path := path.rpartition(".")[0]:
            known.setdefault(path, stand_ins.Module(path))
    classes = [
        _class("torch.Tensor", functools.partial(creation.legacy, DTYPES[values.FLOAT]), Tensor),
        _class("torch.Size", lambda sizes, /: values.Size(values.integers([sizes])), values.Size),
        _class("torch.device", lambda name, /: {"cpu": CPU}[name], values.Device),
        _class("torch.dtype", None, values.DType),
        *(_legacy_class(f"torch.{each._legacy_name}Tensor", each) for each in DTYPES.values()),
    ]
    known.update({vars(each)["_path"]: each for each in classes})
    constants.update({repr(each): each for each in (*DTYPES.values(), values.CONTIGUOUS, values.PRESERVE)})
    constants.update(
        {f"torch.{name}": DTYPES[np.dtype(dtype)] for name, dtype in _CASTS.items() if name not in ("char", "byte")}
    )
    constants["torch.device.cpu"] = CPU  # torch has no name for it.
    constants.update({f"torch.{name}": getattr(math, name) for name in ("pi", "e", "inf", "nan")})


_install()
