"""Decides, in the trainer, whether anything that a worker may run could tell a light tensor from torch's."""

import contextlib
import functools
import os
import sys
from collections.abc import Iterator
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import torch

from spawnloader._compat import light_module, torch_internals, torch_names, vision_internals
from spawnloader._core import bytecode
from spawnloader._core.introspection import ABSENT, attributes_of, is_a, is_constant
from spawnloader._tensors import activation, code_reader, permit, probes, reachable, stand_ins, torchvision_copy
from spawnloader._tensors.operations import draws
from spawnloader._tensors.permit import Permit
from spawnloader._tensors.reachable import Reachable, Travelling
from spawnloader._tensors.tensor import Tensor

# These see a tensor only through its special methods, such as `__array__` and `__index__`.
_PACKAGES = frozenset(
    """
    PIL SimpleITK cloudpickle cv2 dateutil h5py imageio librosa lmdb natsort nibabel numpy pandas pyarrow
    pycocotools pydicom pytz rasterio scipy skimage soundfile spawnloader tifffile tqdm yaml
    """.split()  # noqa: SIM905
) | sys.stdlib_module_names - {"ctypes", "gc", "importlib", "inspect", "marshal", "pkgutil", "runpy", "unittest"}
# With these, code can reach the real torch or a class's identity in a way that reading does not show.
_REFLECTION = frozenset("eval exec globals __import__ issubclass modules singledispatch is_ is_not".split())  # noqa: SIM905
# Their functions return only tensors and plain values, and never an object that a light tensor could be given to.
_FUNCTIONS_OF = (
    *("torch.functional", "torch.nn.functional", "torch.nn.utils.rnn", "torch.random", "torch.cuda.random"),
    *("torch.serialization", "torch.utils.data._utils", "torch.distributed.distributed_c10d"),
    *("torchvision.io.image", "torchvision.ops.boxes"),
)


class Refused(Exception):  # noqa: N818
    """The message is the reason that `explain()` shows."""


def decide(travelling: Travelling) -> tuple[Permit, Reachable]:
    """Raises `Refused` if hosts must use torch's own tensors."""
    used = _Used()
    for home, name in travelling.installed:
        if problem := used.check_held(home, name):
            raise Refused(f"the dataset holds {problem}")
    if not (code := Reachable(travelling)).is_whole:
        raise Refused("the dataset holds too many objects to look through")
    for module in code.modules:
        for name in code.names & vars(module).keys():
            if is_a(value := vars(module)[name], ModuleType) and not travelling.is_users(value):
                raise Refused(f"the code may reach {value.__name__} through the module {module.__name__}")
    for function in code.functions:
        for line, problem in _problems(function, travelling, used):
            raise Refused(f"{function.__code__.co_filename}, line {line}, {problem}")
    if problem := _unusual_state():
        raise Refused(problem)
    # torchvision's code may use any operation, and so may code that computes a name.
    uses_any = used.copied or code.reads_any_name
    if failed := probes.first_failure(None if uses_any else code.names | used.names):
        raise Refused(f"`{failed}` gives another result in this version of torch")
    folder = os.path.dirname(sys.modules["torchvision"].__file__ or "") if used.copied else ""
    made = _permit(folder)
    if folder and (problem := _torchvision_problem(made, used.copied)):
        raise Refused(problem)
    return made, code


def may_do_without_torch(travelling: Travelling) -> bool:
    """A quick guess, for hosts that start before the dataset is sent."""
    code, used = Reachable(travelling), _Used()
    held = [
        each
        for each in code.classes
        if _home(each).partition(".")[0] in permit.PACKAGES and each is not torch.Tensor.__base__
    ]
    if not all(map(used.is_allowed, held)) or any(any(_problems(each, travelling, used)) for each in code.functions):
        return False
    return not used.needs_torch


def _problems(function: FunctionType, travelling: Travelling, used: "_Used") -> Iterator[tuple[int, str]]:
    yield from code_reader.read(function.__code__).findings
    facts = bytecode.of(function.__code__)
    for statement in facts.imports:
        name = statement.resolved_in(function.__globals__)
        is_users = is_a(found := sys.modules.get(name), ModuleType) and travelling.is_users(found)
        if not is_users and name.partition(".")[0] not in _PACKAGES:
            yield statement.line, f"imports {name}"
    for chain in facts.chains:
        values = reachable.resolve(function, chain)
        value, text = values[-1], ".".join((chain.root, *chain.attributes))
        homes = [_home(each) for each in values if not _is_users(each, travelling)]
        packages = {each.partition(".")[0] for each in homes}
        if (
            text.rpartition(".")[2] in _REFLECTION
            and homes
            and packages <= {"builtins", "sys", "functools", "operator", "_operator"}
        ):
            yield chain.line, f"uses {text}"
        elif not packages.isdisjoint(permit.PACKAGES):
            if _is_unsafe(chain, values) or not used.is_allowed(value, chain.is_certain):
                yield chain.line, f"{'sets' if chain.is_stored else 'uses'} {text}"
        elif unknown := packages - _PACKAGES:
            yield chain.line, f"uses {min(unknown)}, which may need torch's own tensors"


def _is_unsafe(chain: bytecode.Chain, values: list[Any]) -> bool:
    """Whether the code does something with a value of torch that its stand-in would not bear."""
    if len(values) == 1 and type(values[0]) in (torch.dtype, torch.device):
        return chain.is_exposed or not stand_ins.name_of_constant(values[0])
    is_private = any(each.startswith("__") or each in code_reader.STORAGE for each in chain.attributes)
    return chain.is_stored or chain.is_exposed or is_private


def _is_users(value: Any, travelling: Travelling) -> bool:
    return value is ABSENT or travelling.is_users(
        value if is_a(value, (ModuleType, type, FunctionType)) else type(value)
    )


def _home(value: Any) -> str:
    if is_a(value, ModuleType):
        return str(attributes_of(value).get("__name__"))
    if type(value) is FunctionType:  # A wrapper may have copied `__module__` from the original.
        return str(value.__globals__.get("__name__"))
    if type(value) is BuiltinFunctionType:
        return value.__module__ or type(value.__self__).__module__
    if type(value).__name__ in ("cython_function_or_method", "fused_cython_function"):
        return str(value.__module__)
    if type(value) is MethodType:
        return _home(value.__func__)
    return str((value if is_a(value, type) else type(value)).__module__)


class _Used:
    """Judges torch's and torchvision's values, and notes which of them the code uses."""

    def __init__(self) -> None:
        self.names: set[str] = set()
        self.copied: set[str] = set()
        self.needs_torch = False  # Whether one has no light form, and no branch can skip it.

    def is_allowed(self, value: Any, is_certain: bool = False) -> bool:
        """Whether it has a light form, or else is of a kind that can be given torch's tensors in place of ours."""
        home = _home(value)
        if is_a(value, ModuleType):  # The code may take anything from it.
            return False
        if is_constant(value) or type(value) in (
            torch.Tensor,
            torch.Size,
            torch.dtype,
            torch.device,
            torch.memory_format,
        ):
            return True
        name = getattr(value, "__name__", "")
        self.names.add(name)
        if home in torchvision_copy.MODULES:
            self.copied.add(home)
            return True
        if type(value) is FunctionType and home in ("torch._jit_internal", "torch.distributed.c10d_logger"):
            home = value.__module__  # These modules only wrap the functions of others.
        path = f"{getattr(value, '__module__', '')}.{name}"
        if path in stand_ins.known or path in torch_names.EARLY_NAMES or path in light_module.NAMES:
            return home.partition(".")[0] == "torch"
        self.needs_torch |= is_certain
        if type(value) is BuiltinFunctionType:
            return home.partition(".")[0] == "torch"
        return type(value) is FunctionType and home.startswith(_FUNCTIONS_OF)

    def check_held(self, module: str, name: str) -> str:
        """Names the value if it is a problem."""
        package = module.partition(".")[0]
        if package not in permit.PACKAGES:
            return "" if package in _PACKAGES or package.startswith("_") else f"an object of {package}"
        value: Any = functools.reduce(
            lambda owner, part: getattr(owner, part, ABSENT), name.split("."), sys.modules[module]
        )
        is_light = type(value) not in (torch.dtype, torch.memory_format) or repr(value) in stand_ins.constants
        return "" if name and is_light and self.is_allowed(value) else f"{module}.{name}".rstrip(".")


def _unusual_state() -> str:
    if torch.get_default_dtype() is not torch.float32:
        return "the default dtype is not float32"
    if torch_internals.default_device() != "cpu" or torch.overrides.has_torch_function((torch.empty(0, device="cpu"),)):
        return "a default device or another torch function mode is set"
    if torch_internals.cpu_autocast():
        return "autocast is on"
    if vision_internals.has_global_hooks():
        return "a hook is set for all modules"
    for name in vars(Tensor).keys() & vars(torch.Tensor).keys():
        if callable(method := vars(torch.Tensor)[name]) and _home(method).partition(".")[0] not in (
            "torch",
            "builtins",
        ):
            return f"Tensor.{name} has been patched"
    return ""


def _permit(torchvision_folder: str) -> Permit:
    return Permit(
        tensor_names=frozenset(dir(torch.Tensor)),
        module_names=frozenset(dir(torch.nn.Module)),
        module_attributes=vars(torch.nn.Module()),
        rounding=draws.rounding,
        sum_keeps_size=probes.sum_keeps_size(),
        empty_is_filled=torch.are_deterministic_algorithms_enabled(),
        torchvision_folder=torchvision_folder,
    )


def _torchvision_problem(made: Permit, modules: set[str]) -> str:
    early = {path: getattr(torch.utils.data, path.rpartition(".")[2], None) for path in torch_names.EARLY_NAMES}
    with contextlib.suppress(Exception), activation.applied(made), stand_ins.finding(early.get):
        changed = torchvision_copy.difference(made.torchvision_folder, modules)
        return changed and f"{changed} has been changed"
    return "this torchvision's source does not run without torch"
