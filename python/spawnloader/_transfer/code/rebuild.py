"""The receiving half of `definitions`: makes functions and classes again, in the right namespaces."""

import builtins
import contextlib
import functools
import linecache
import marshal
import pickle
import sys
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType, CellType, FunctionType, ModuleType, resolve_bases
from typing import TYPE_CHECKING, Any, NamedTuple

from spawnloader._core import definition_ids
from spawnloader._core.import_hooks import when_imported
from spawnloader._core.introspection import is_a
from spawnloader._transfer import undo
from spawnloader._transfer.code import deferred
from spawnloader._transfer.placeholder import is_unloadable, unloadable

if TYPE_CHECKING:
    from spawnloader._transfer.code.classes import Body

_scripts: dict[int, ModuleType] = {}
_bound: set[tuple[int, str]] = set()
_unfinished: set[int] = set()


def forget() -> None:
    for module in _scripts.values():
        vars(module).clear()
    _scripts.clear()
    _bound.clear()
    _unfinished.clear()


def start_again() -> None:
    """After a pickle has failed half-way."""
    definition_ids.forget_copies()
    _bound.clear()
    _unfinished.clear()


def script_module(key: int, name: str, registered: bool, identity: dict[str, Any]) -> ModuleType:
    """An empty module in place of one that must not be run."""
    if key not in _scripts:
        module = _scripts[key] = ModuleType(name)
        vars(module).update(identity, __builtins__=builtins)
        if registered and name not in sys.modules:
            sys.modules[name] = module
            undo.later(lambda: sys.modules.pop(name, None))
    return _scripts[key]


def bind(owner: Any, values: dict[str, Any]) -> None:
    """Sets each name once, so that whatever arrives later cannot undo what a worker has done since."""
    for name, value in values.items():
        if (id(owner), name) in _bound or (is_unloadable(value) and hasattr(owner, name)):
            continue
        _bound.add((id(owner), name))
        if is_a(owner, ModuleType):
            deferred.hold(vars(owner), name, value)
        else:
            undo.put(owner, name, deferred.resolved(value))


def bind_in_class(module: str, qualified_name: str, values: dict[str, Any]) -> None:
    """Like `bind`, for a class of a user's module. If its definition waits for an import, so does this."""
    outermost, *inner = qualified_name.split(".")
    pending = [values]
    undo.later(pending.clear)
    deferred.when_settled(
        deferred.reference(module, outermost),
        lambda found: bind(functools.reduce(getattr, inner, found), pending.pop()) if pending else None,
    )


class LateAnnotations(NamedTuple):
    """Annotations that name a deferred package. They are text until it is imported."""

    package: str
    pickled: bytes
    text: dict[str, str]


def unpatched(module: str, name: str, homes: list[str]) -> Any:
    """A native function that the user's code has replaced in its module, and kept to call."""
    found = getattr(deferred.module_named(module), name, None)
    if isinstance(found, BuiltinFunctionType):
        return found
    # The same code has run here, and has kept it too.
    values = (value for home in homes for value in getattr(sys.modules.get(home), "__dict__", {}).values())
    for value in values:
        if isinstance(value, BuiltinFunctionType) and value.__name__ == name:
            return value
    return unloadable(f"the original {module}.{name} was replaced, and no global holds it")


def remember_lines(filename: str, text: str) -> None:
    """For tracebacks. With no time stamp, linecache does not look at the file, which may have changed."""
    linecache.cache[filename] = (len(text), None, text.splitlines(keepends=True), filename)


def new_cell() -> CellType:
    return CellType()


def _existing(number: int, script_name: str | None) -> Any:
    found = definition_ids.find(number)
    if found is None and script_name and not definition_ids.script_is_elsewhere:
        # It comes from a forked child, which numbered it after the fork.
        return vars(sys.modules["__main__"]).get(script_name)
    return found


def _adopt(number: int, copy: Any) -> Any:
    definition_ids.adopt(number, copy)
    _unfinished.add(id(copy))
    return copy


def _finishing(copy: Any) -> bool:
    fresh = id(copy) in _unfinished
    _unfinished.discard(id(copy))
    return fresh


def new_function(
    number: int, script_name: str | None, code: bytes, module: ModuleType, cells: Any, _lines: None
) -> Any:
    found = _existing(number, script_name)
    return found or _adopt(number, FunctionType(marshal.loads(code), vars(module), None, None, cells))


def fill_function(function: FunctionType, state: tuple[Any, ...]) -> None:
    if not _finishing(function):
        return
    attributes, extras, contents, module, values = state
    if type(late := attributes["__annotations__"]) is LateAnnotations:
        function.__annotations__ = attributes.pop("__annotations__").text
        undo.later(when_imported(late.package, lambda: function.__annotations__.update(pickle.loads(late.pickled))))
    for name, value in attributes.items():
        setattr(function, name, value)
    vars(function).update(extras)
    for position, value in contents.items():
        (function.__closure__ or ())[position].cell_contents = value
    bind(module, values)


def new_class(number: int, script_name: str | None, make: Callable[..., type], arguments: tuple[Any, ...]) -> Any:
    if (found := _existing(number, script_name)) is not None:
        return found
    bases = next((each for each in arguments if type(each) is tuple), ())
    with _without_subclass_hooks(bases):
        return _adopt(number, make(*arguments))


def fill_class(cls: type, body: "Body") -> None:
    if _finishing(cls):
        body.fill(cls)


@contextlib.contextmanager
def _without_subclass_hooks(bases: tuple[type, ...]) -> Iterator[None]:
    """They ran in the trainer, and what they did travels. Here they would meet a class that is still empty."""
    hooks = {
        base: vars(base)["__init_subclass__"]
        for direct in resolve_bases(bases)  # `Base[int]` and `NamedTuple` are not classes.
        for base in direct.__mro__
        if isinstance(vars(base).get("__init_subclass__"), classmethod) and base.__module__ not in ("typing", "enum")
    }
    try:
        for base in hooks:
            undo.put(base, "__init_subclass__", classmethod(lambda _cls, **_: None))
        yield
    finally:
        for base, hook in hooks.items():
            undo.put(base, "__init_subclass__", hook)
