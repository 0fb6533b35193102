"""Asks about objects without running any of their code, which might import, warn or lie."""

import contextlib
import sys
from types import MemberDescriptorType
from typing import Any

ABSENT: Any = object()
_ATOMS = frozenset([type(None), bool, int, float, complex, str, bytes, type(Ellipsis)])
_SET_BY_THE_INTERPRETER = frozenset(
    f"__{name}__"
    for name in (
        *("name", "doc", "file", "package", "path", "cached", "loader", "spec", "builtins", "builtin"),
        *("annotate", "annotations", "conditional_annotations", "warningregistry"),
    )
)


def is_constant(value: Any, depth: int = 16) -> bool:
    """Tuples that are nested deeper than `depth` do not count."""
    if type(value) in _ATOMS:
        return True
    if type(value) not in (tuple, frozenset) or not depth:
        return False
    return _ATOMS.issuperset(map(type, value)) or all(is_constant(each, depth - 1) for each in value)


def is_a(value: Any, kind: Any) -> bool:
    """Unlike isinstance, it does not ask the value for its `__class__`."""
    return issubclass(type(value), kind)


def is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def is_module_machinery(name: str) -> bool:
    """Whether a global is there for the interpreter, unlike `__version__`."""
    return name in _SET_BY_THE_INTERPRETER


def package_of(definition: Any) -> str:
    return str(getattr(definition, "__module__", "")).partition(".")[0]


def found_by_name(definition: Any) -> bool:
    found: Any = sys.modules.get(getattr(definition, "__module__", None) or "")
    try:
        for part in definition.__qualname__.split("."):
            found = getattr(found, part)
    except Exception:  # A descriptor or a module's `__getattr__` may raise anything.
        return False
    return found is definition


def attributes_of(owner: Any) -> dict[str, Any]:
    """The owner's own attributes, without those of its class. Do not change the result."""
    with contextlib.suppress(AttributeError, TypeError):
        found = dict(vars(owner)) if is_a(owner, type) else object.__getattribute__(owner, "__dict__")
        if is_a(found, dict):
            return found
    return {}


def slot_names(kind: type) -> list[str]:
    """Those that `__slots__` declares, in any base."""
    bases = (base for base in kind.__mro__ if "__slots__" in vars(base))
    return [name for base in bases for name, each in vars(base).items() if _is_slot_of(base, name, each)]


def _is_slot_of(kind: type, name: str, value: Any) -> bool:
    return type(value) is MemberDescriptorType and value.__objclass__ is kind and value.__name__ == name


def slots_of(owner: Any) -> dict[str, Any]:
    """The slots that have a value."""
    found = {}
    for name in slot_names(type(owner)):
        with contextlib.suppress(AttributeError):
            found[name] = slot(type(owner), name).__get__(owner)
    return found


def slot(kind: type, name: str) -> Any:
    """The slot's descriptor, even if a subclass hides it. None if there is no such slot."""
    return next((vars(base)[name] for base in kind.__mro__ if _is_slot_of(base, name, vars(base).get(name))), None)


def lookup(owner: Any, name: str) -> Any:
    """The attribute as it is stored on the owner or on its classes, or ABSENT."""
    if not is_a(owner, type) and name in (own := attributes_of(owner)):
        return own[name]
    classes = owner.__mro__ if is_a(owner, type) else type(owner).__mro__
    return next((vars(each)[name] for each in classes if name in vars(each)), ABSENT)
