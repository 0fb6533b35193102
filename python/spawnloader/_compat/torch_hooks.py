"""Tells of what any of torch's iterators does: stock's, ours, and those that frameworks derive from them."""

import functools
import weakref
from collections.abc import Callable
from typing import Any

from spawnloader._compat import torch_internals
from spawnloader._core import patching

Listener = Callable[[Any, Any], None]  # It takes the iterator and its loader.


def _before(name: str, listener: Listener) -> Callable[[], None]:
    original = getattr(torch_internals.BaseIterator, name)

    @functools.wraps(original)
    def tell_first(self: Any, loader: Any, *args: Any, **kwargs: Any) -> None:
        listener(self, torch_internals.real_loader(loader))
        original(self, loader, *args, **kwargs)

    return patching.replace(torch_internals.BaseIterator, name, tell_first)


def on_new_iterator(listener: Listener) -> Callable[[], None]:
    """Returns the function that ends the listening."""
    return _before("__init__", listener)


def on_reset(listener: Listener) -> Callable[[], None]:
    """Calls the listener before each epoch of an iterator with workers. Returns the function that ends this."""
    return _before("_reset", listener)


def after_next_batch(iterator: Any, action: Callable[[Any], None], on_error: Callable[[Any], object]) -> None:
    """Calls one of the two with the iterator, after its next batch or error. Any pending pair is replaced."""
    weak = weakref.ref(iterator)  # A cycle would keep the workers of a dropped iterator.

    def next_then_act() -> Any:
        this: Any = weak()
        try:
            batch = type(this)._next_data(this)
        except StopIteration:
            raise
        except Exception:
            on_error(this)
            raise
        del this._next_data
        action(this)
        return batch

    iterator._next_data = next_then_act
