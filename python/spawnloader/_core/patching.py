"""Replaces an attribute of someone else's class or module, so that it can be put back."""

from collections.abc import Callable
from typing import Any


def replace(owner: Any, name: str, value: Any) -> Callable[[], None]:
    """Returns the function that undoes it."""
    original = vars(owner)[name]
    setattr(owner, name, value)

    def restore() -> None:
        # If someone has wrapped ours since, ours stays under their wrapper and passes calls through.
        if vars(owner)[name] is value:
            setattr(owner, name, original)

    return restore
