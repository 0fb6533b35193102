"""A worker's side of the calls that the trainer serves. `call_server` is the other side."""

import io
import os
import pickle
import threading
import weakref
from collections.abc import Callable
from typing import Any

from spawnloader import _native
from spawnloader._batch import encoder
from spawnloader._core.errors import TransferError
from spawnloader._core.introspection import is_a
from spawnloader._transfer.remote import pipes, placeholder
from spawnloader._transfer.remote.placeholder import Placeholder

NOTE = b"served:"  # A request is a note that starts with this.
_LOWEST_ADDRESS = 1 << 16


class _RequestPickler(pickle.Pickler):
    def persistent_id(self, value: Any) -> int | None:
        return value._spawnloader[0] if is_a(value, Placeholder) else None

    def reducer_override(self, value: Any) -> Any:
        return encoder.reduce_definition(value) if is_a(value, encoder.DEFINITIONS) else NotImplemented


class Client:
    def __init__(self, worker: int, send: Callable[[bytes], None], replies: Any) -> None:
        self._worker, self._send, self._replies = worker, send, replies
        self._lock, self._pid = threading.RLock(), os.getpid()
        self._dropped: list[int] = []  # The numbers of results that the trainer need not keep any more.
        self._about: dict[int, Any] = dict(enumerate(placeholder.left))
        self.holds_objects = False
        self.is_dropping = False
        self._is_closed = False

    def call(self, number: int, action: str, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        about = self._about[number]
        if about.module.lstrip("_").startswith(("ctypes", "cffi")) and any(map(_is_own_address, args)):
            raise placeholder.refusal(about, "the trainer cannot call it with an address in a worker's memory")
        file = io.BytesIO()
        try:
            _RequestPickler(file, 5).dump((args, kwargs))
        except Exception as error:
            raise placeholder.refusal(about, f"an argument of {name} cannot be sent to the trainer: {error}") from error
        self.holds_objects = True
        result, changed = self.request(action, number, name, file.getvalue())
        for key, contents in changed.items():
            _overwrite(kwargs[key] if isinstance(key, str) else args[key], contents)
        return result

    def request(self, *parts: Any) -> Any:
        if os.getpid() != self._pid:
            raise TransferError("a process that a worker has forked cannot use an object that stays in the trainer")
        with self._lock:
            if not self._is_closed:
                self._post(*parts)
                self._is_closed = (found := pipes.receive(self._replies)) is None
            if self._is_closed or found is None:
                raise _native.IteratorClosed
        unpickler = _ReplyUnpickler(io.BytesIO(found))
        unpickler.client = self
        error, result = unpickler.load()
        if error is not None:
            raise error
        return result

    def _post(self, *parts: Any) -> None:
        dropped = [self._dropped.pop() for _ in range(len(self._dropped))]
        for number in dropped:
            del self._about[number]
        self._send(NOTE + pickle.dumps((self._worker, dropped, *parts)))

    def placeholder_for(self, number: int, about: Any) -> Any:
        if about is None:
            return placeholder.for_left_object(number)
        self._about[number] = about
        made = placeholder.make(number, about)
        weakref.finalize(made, self._dropped.append, number).atexit = False
        return made

    def release(self) -> None:
        """Lets other workers use the trainer's objects. Call it at the end of a batch."""
        self.holds_objects = False
        self._post("release")


class _ReplyUnpickler(pickle.Unpickler):
    client: Client

    def persistent_load(self, key: Any) -> Any:
        return self.client.placeholder_for(*key)


def _is_own_address(value: Any) -> bool:
    value = getattr(value, "value", None) if type(value).__name__ == "c_void_p" else value
    return type(value) is int and _LOWEST_ADDRESS <= value < 1 << 63 and _native.read_word(value) is not None


def _overwrite(target: Any, contents: Any) -> None:
    """Does to an argument what the call did to its copy, as `readinto` does."""
    if isinstance(target, dict):
        target.clear()
        target.update(contents)
    else:
        target[slice(None) if isinstance(target, list | bytearray) else Ellipsis] = contents
