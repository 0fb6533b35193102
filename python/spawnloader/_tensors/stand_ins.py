"""What the user's code gets in place of torch's modules, functions and classes. They last after torch is imported."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, Union

from spawnloader._tensors import promotion

# By dotted name. `table` fills both.
known: dict[str, Any] = {}
constants: dict[str, Any] = {}  # Once torch is imported, code gets its own instead.
# Each gives a definition that needs no torch, such as `Dataset`, for its dotted name. For any other it gives None.
_finders: list[Callable[[str], Any]] = []


@contextlib.contextmanager
def finding(*finders: Callable[[str], Any]) -> Iterator[None]:
    before = _finders.copy()
    _finders[:0] = finders
    try:
        yield
    finally:
        _finders[:] = before
        forget()


def _without_torch(path: str) -> Any:
    if promotion.torch is None and path in constants:
        return constants[path]
    return known.get(path) or next((found for each in _finders if (found := each(path)) is not None), None)


def find(path: str) -> Any:
    """The light form of a definition or constant, or else a stand-in that imports it when it is used."""
    found = _without_torch(path)
    return Class(path, None, lambda _: False) if found is None else found


def name_of_constant(value: Any) -> str:
    """For a dtype or a device of torch: the name under "torch" by which `find` gives its light form, or ""."""
    name = str(value).removeprefix("torch.")
    return name if str(value) in constants else "device.cpu" * (name == "cpu")


def path_of(value: Any) -> str | None:
    """The dotted name of what the value stands for, if it is a stand-in."""
    is_ours = type(value) in (Module, Class) or (type(value) is FunctionType and value.__module__ == __name__)
    return vars(value).get("_path") if is_ours else None


def find_module(name: str) -> Any:
    return known.get(name) or Module(name)


def function(path: str, light: Callable[..., Any] | None = None) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        if light is not None and promotion.torch is None:
            try:
                return light(*args, **kwargs)
            except Exception:  # Nothing has changed yet, and torch has the right result or the right error.
                pass
        return promotion.call(_loaded(path), *args, **kwargs)

    call.__name__ = call.__qualname__ = path.rpartition(".")[2]
    vars(call)["_path"] = path
    return call


def method(name: str, light: Callable[..., Any] | None = None) -> Callable[..., Any]:
    def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if light is not None and promotion.torch is None:
            try:
                return light(self, *args, **kwargs)
            except Exception:  # As above.
                pass
        found = getattr(promotion.require(f"the code uses Tensor.{name}").Tensor, name)
        return promotion.call(found if callable(found) else found.__get__, self, *args, **kwargs)

    call.__name__ = call.__qualname__ = name
    return call


@functools.cache
def _loaded(path: str) -> Any:
    return promotion.load(path, f"the code uses {path}")


class _Named(promotion.Light):
    def __init__(self, path: str) -> None:
        vars(self)["_path"] = path

    def _to_torch(self) -> Any:
        return _loaded(vars(self)["_path"])

    def __getattr__(self, name: str) -> Any:
        path = f"{vars(self)['_path']}.{name}"
        if name.startswith("__"):  # typing and others look for many. Code that names one is refused.
            raise AttributeError(name)
        if (found := _without_torch(path)) is None:
            found = getattr(promotion.load(vars(self)["_path"], f"the code uses {path}"), name)
            if isinstance(found, ModuleType):
                found = Module(path)
            elif type(found) in (FunctionType, BuiltinFunctionType):
                found = function(path)
        vars(self)[name] = found
        return found

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._to_torch(), name, value)

    def __repr__(self) -> str:
        return repr(self._to_torch())

    def __copy__(self, _memo: Any = None) -> Any:
        return self

    __deepcopy__ = __copy__


class Module(_Named):
    pass


class Class(_Named):
    """Its instances are the light ones for which `is_instance` is true, and torch's."""

    def __init__(self, path: str, make: Any, is_instance: Callable[[Any], bool], kind: type | None = None) -> None:
        super().__init__(path)
        vars(self).update(_make=function(path, make), _is_instance=is_instance, _kind=kind)
        vars(self).update(dict.fromkeys(("__name__", "__qualname__"), path.rpartition(".")[2]))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._make(*args, **kwargs)

    def __instancecheck__(self, value: Any) -> bool:
        if promotion.torch is None:
            return bool(self._is_instance(value))
        return isinstance(value._to_torch() if isinstance(value, promotion.Light) else value, self._to_torch())

    def __subclasscheck__(self, kind: type) -> bool:
        return kind is self._kind or (promotion.torch is not None and issubclass(kind, self._to_torch()))

    def __eq__(self, other: object) -> bool:
        is_light = other is self or (other is not None and other is self._kind)
        return is_light or (promotion.torch is not None and other is self._to_torch())

    def __hash__(self) -> int:
        return id(self)

    def __or__(self, other: Any) -> Any:
        return Union[self, other]  # noqa: UP007

    __ror__ = __or__


def forget() -> None:
    """Drops what the stand-ins have looked up."""
    _loaded.cache_clear()
    for each in known.values():
        if type(each) is Module:
            for name in vars(each).keys() - {"_path"}:
                del vars(each)[name]
