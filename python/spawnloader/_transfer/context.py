"""What the reducers of one pickle share."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from spawnloader._transfer import snapshots

_T = TypeVar("_T")
_current: "contextvars.ContextVar[Context]" = contextvars.ContextVar("context")


class Context:
    def __init__(self, is_light: bool = False) -> None:
        self.is_light = is_light  # Whether large models are sent only when used.
        self.is_late = False  # Whether a worker has asked for it, after iter().
        self.attributes_of_local: Callable[[Any], dict[str, Any]] = vars  # On the thread that iterates.
        self.shares_memory = False  # Whether a library has a view of the dataset's memory, or the reverse.
        self.needs_torch = False  # Whether a tensor or a device has been met that has no light form.
        self.spans = snapshots.Spans()
        self.buffers: list[Any] = []  # Objects such as a bytearray, in whose memory an array lies.
        self.kept: list[Any] = []  # What must outlive the workers.
        self.fetched: list[Any] = []  # What hosts take handles from while they load the dataset.
        self.side_table: list[Any] = []  # What is pickled for each worker, because its pickle loads only once.
        self.on_request: list[Any] = []  # What is sent only when a worker asks for it.
        self.before_request: list[Callable[[], object]] = []
        self.notices: list[str] = []  # Each is given as a warning, once.
        self._parts: dict[Any, Any] = {}

    def part(self, make: Callable[[], _T]) -> _T:
        """The object that one file of reducers keeps for this pickle. It is made on first use."""
        if make not in self._parts:
            self._parts[make] = make()
        return self._parts[make]  # type: ignore[no-any-return]

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


def current() -> Context:
    return _current.get()
