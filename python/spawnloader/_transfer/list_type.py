"""Makes `type()` in the user's modules give `list` for a packed list, whose real class is a subclass."""

import sys
import types
from typing import Any

from spawnloader._transfer import undo
from spawnloader._transfer.large_lists import FilledList, LazyList


class _ActsAsType(type):
    """Code also uses `type` as a class: in `isinstance`, in comparisons and as a base. Its subclasses are ordinary."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls is _Type and len(args) == 1:
            kind = type(args[0])
            if kind is LazyList or kind is FilledList:
                return list
            return _Type if kind is type else kind
        if len(args) == 3:  # A new class takes its module from the frame that makes it, which would be this one.
            args = (*args[:2], {"__module__": sys._getframe(1).f_globals.get("__name__"), **args[2]})
        return type(*args, **kwargs) if cls is _Type else super().__call__(*args, **kwargs)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, type) if cls is _Type else super().__instancecheck__(value)

    def __subclasscheck__(cls, kind: type) -> bool:
        return issubclass(kind, type) if cls is _Type else super().__subclasscheck__(kind)


class _Type(type, metaclass=_ActsAsType):
    def __class_getitem__(cls, item: Any) -> Any:
        return types.GenericAlias(type, item)


_Type.__name__ = "type"


def install(modules: list[str]) -> None:
    undo.shadow_builtin(modules, "type", _Type)
