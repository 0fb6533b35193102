"""Every private name of fastai that spawnloader uses."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from spawnloader._core import patching

MODULE = "fastai.data.load"


def patch(on_new_loader: Callable[[Any], None]) -> list[Callable[[], None]]:
    """Call once MODULE has been imported. Returns the functions that undo it."""
    module, undo = sys.modules[MODULE], []
    if "IN_NOTEBOOK" in vars(module):
        # This module reads the name only to turn workers off on Windows, where spawn cannot import a notebook's code.
        undo.append(patching.replace(module, "IN_NOTEBOOK", False))
    if (stand_in := getattr(module, "_FakeLoader", None)) is not None:  # fastai gives this to torch as its loader.
        construct = stand_in.__init__

        # fastai's store_attr() reads the frame of the real constructor, so the arguments may pass through unnamed.
        @functools.wraps(construct)
        def construct_and_tell(self: Any, *args: Any, **kwargs: Any) -> None:
            construct(self, *args, **kwargs)
            on_new_loader(self)

        undo.append(patching.replace(stand_in, "__init__", construct_and_tell))
    return undo


def users_loader(loader: Any) -> Any:
    """fastai's own loader, if this is the stand-in that it gives to torch."""
    return loader.d if type(loader).__module__ == MODULE and hasattr(loader, "d") else loader
