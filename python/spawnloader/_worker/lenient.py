"""The second attempt at a parcel. Some objects pickle and then fail to load, and most globals are never needed."""

import pickle
from collections.abc import Callable
from typing import Any

from spawnloader._core.messages import UserObjects
from spawnloader._transfer import patches, rebuild
from spawnloader._transfer.missing import Missing

_Base: Any = pickle._Unpickler  # The one written in Python, whose steps can be wrapped.


def _forgiving(step: Callable[[Any], None], taken: int) -> Callable[[Any], None]:
    """For a step that replaces the top `taken` items of the stack with one."""

    def attempt(self: "LenientUnpickler") -> None:
        below = len(self.stack) - taken
        try:
            step(self)
        except Exception as error:
            self.error = self.error or error
            self.stack[below:] = [self.missing()]

    return attempt


class LenientUnpickler(_Base):  # type: ignore[misc]
    """A record of a global that fails leaves the host's own value in place. A job that fails raises."""

    error: Exception | None = None

    def missing(self) -> Missing:
        return Missing(f"a global could not be loaded in the worker: {self.error!r}")

    def load(self) -> Any:
        self.error = None
        record = super().load()
        if self.error is not None and type(record) is UserObjects:
            raise self.error
        return record

    def _reduce(self) -> None:
        function, arguments = self.stack[-2:]
        if self.error is not None and function is rebuild.bind:
            self.stack[-1] = arguments[0], dict.fromkeys(arguments[1], self.missing())
        elif self.error is not None and function is patches.apply:
            self.stack[-1] = arguments[0]._replace(merge=False), []
        _Base.load_reduce(self)

    dispatch = _Base.dispatch | {
        pickle.REDUCE[0]: _forgiving(_reduce, 2),
        pickle.BUILD[0]: _forgiving(_Base.load_build, 2),
        pickle.NEWOBJ[0]: _forgiving(_Base.load_newobj, 2),
        pickle.NEWOBJ_EX[0]: _forgiving(_Base.load_newobj_ex, 3),
        pickle.STACK_GLOBAL[0]: _forgiving(_Base.load_stack_global, 2),
    }
