"""The private state of abstract classes."""

import _abc
import abc
from typing import Any

IMPLEMENTATION = "_abc_impl"  # The attribute that holds it.


def registered_with(cls: Any) -> list[type]:
    """The virtual subclasses of an abstract class."""
    references = _abc._get_dump(cls)[0] if IMPLEMENTATION in vars(cls) else ()
    return [found for each in references if (found := each()) is not None]


def initialise(cls: Any) -> None:
    """Does what ABCMeta does for a new class."""
    if isinstance(cls, abc.ABCMeta):
        _abc._abc_init(cls)
