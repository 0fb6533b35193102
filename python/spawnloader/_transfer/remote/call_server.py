"""Runs workers' calls on the objects that stay in the trainer. It is used on the iterating thread, while that waits.

One worker at a time holds the objects, until its batch ends, so that a seek and the read after it belong together.
"""

import collections
import inspect
import io
import multiprocessing
import pickle
from collections.abc import Callable, Iterator
from typing import Any

from spawnloader._core import errors
from spawnloader._core.introspection import is_a, is_constant, package_of
from spawnloader._transfer.plan import LeftObject
from spawnloader._transfer.remote import pipes, placeholder
from spawnloader._transfer.remote.call_client import NOTE

_ITERATING = ("__iter__", "__next__", "send", "throw")


class Server:
    def __init__(
        self, left: list[Any], about: list[LeftObject], dumps: Callable[[Any, Callable[[Any], Any]], bytes]
    ) -> None:
        """`dumps` pickles a result. Its second argument gives the key of each part that stays here."""
        self._objects = {number: (value, each) for number, (value, each) in enumerate(zip(left, about, strict=True))}
        self._numbers = {id(value): number for number, value in enumerate(left)}
        self._next_number = self._first_result = len(left)
        self._dumps_with_keys = dumps
        self._senders: dict[int, pipes.Sender] = {}
        self._waiting: collections.deque[tuple[int, tuple[Any, ...]]] = collections.deque()
        self._last_holder: int | None = None
        self._open_iterators: set[int] = set()  # The results that iterate, and that no other worker has disturbed.
        self.holder: int | None = None
        self.pipe_ends: list[Any] = []  # They must outlive the workers, which fetch them from this process.
        self.served: set[str] = set()  # The paths of the objects that workers have called.

    def connect(self, worker: int) -> Any:
        """Returns the pipe on which a new worker gets its replies. Whatever a dead one left is forgotten."""
        self._waiting = collections.deque(each for each in self._waiting if each[0] != worker)
        reader, writer = multiprocessing.Pipe(duplex=False)
        self._senders[worker] = pipes.Sender(writer)
        self.pipe_ends += reader, self._senders[worker]
        self.release(worker)
        return reader

    def handle(self, note: bytes) -> None:
        worker, dropped, action, *rest = pickle.loads(note[len(NOTE) :])
        for number in dropped:
            self._objects.pop(number, None)
        if action == "release":
            self.release(worker)
        else:
            self._waiting.append((worker, (action, *rest)))
            self._serve()

    def release(self, worker: int) -> None:
        if self.holder == worker:
            self.holder = None
            self._serve()

    @property
    def is_contended(self) -> bool:
        return bool(self._waiting)

    def _serve(self) -> None:
        while request := next((each for each in self._waiting if self.holder in (None, each[0])), None):
            self._waiting.remove(request)
            worker, parts = request
            if worker != self._last_holder:
                self._open_iterators.clear()
            self.holder = self._last_holder = worker
            self._answer(worker, lambda: self._run(*parts), self._objects[parts[1]][1].path)  # noqa: B023

    def _run(self, action: str, number: int, name: str, pickled: bytes) -> tuple[Any, dict[Any, Any]]:
        target, about = self._objects[number]
        unpickler = _RequestUnpickler(io.BytesIO(pickled))
        unpickler.objects = self._objects
        args, kwargs = unpickler.load()
        why = "" if about.can_be_served else "the trainer cannot use it for a worker"
        if name in _ITERATING and is_a(target, Iterator) and number not in self._open_iterators:
            why = (
                "workers cannot share an iterator"
                if number < self._first_result
                else "another worker has used its source since"
            )
        if why:
            errors.warn_once(str(refusal := placeholder.refusal(about, why)))  # Datasets often swallow exceptions.
            raise refusal
        if action == "get":
            value = getattr(target, name)
            is_method = inspect.isroutine(value) and getattr(value, "__self__", None) is target
            return (is_method, None if is_method else value), {}
        if number < self._first_result or not self.served:
            self._warn(about)
        if action == "set":
            return setattr(target, name, *args), {}  # type: ignore[func-returns-value]
        outputs = {
            key: (each, _contents(each)) for key, each in (*enumerate(args), *kwargs.items()) if _may_be_filled(each)
        }
        result = getattr(target, name)(*args, **kwargs)
        return result, {key: each for key, (each, before) in outputs.items() if _contents(each) != before}

    def _warn(self, about: LeftObject) -> None:
        if about.path not in self.served:
            self.served.add(about.path)
            if len(self.served) == 1:
                errors.warn_once(
                    f"{about.path} (a {about.type_name}) cannot be sent to a worker ({about.reason}), so the trainer "
                    "runs its calls for one worker at a time. That is slow, and workers share its state. "
                    + placeholder.FIX,
                    errors.PerformanceWarning,
                )

    def _answer(self, worker: int, run: Callable[[], Any], path: str = "") -> None:
        try:
            reply = self._dumps((None, run()), path)
        except BaseException as error:
            self._senders[worker].send(self._dumps((_portable(error, path), None), path))
            if not isinstance(error, Exception):
                raise
        else:
            self._senders[worker].send(reply)

    def _dumps(self, value: Any, path: str) -> bytes:
        return self._dumps_with_keys(value, lambda each: self._key_for(each, path))

    def _key_for(self, value: Any, path: str) -> tuple[int, LeftObject | None] | None:
        """A result that does not pickle stays here too."""
        if id(value) in self._numbers:
            return self._numbers[id(value)], None
        if (
            is_constant(value)
            or type(value) in (tuple, list, dict)
            or (callable(value) and hasattr(value, "__qualname__") and package_of(value) != "ctypes")
        ):
            return None
        try:
            if package_of(type(value)) not in ("numpy", "torch"):
                value.__reduce_ex__(4)
        except Exception as error:
            number, self._next_number = self._next_number, self._next_number + 1
            about = placeholder.describe(
                value, path if path.startswith("a result of") else f"a result of {path}", error
            )
            self._objects[number] = value, about
            self._open_iterators.add(number)
            return number, about
        return None

    def close(self) -> None:
        while self._senders:
            self._senders.popitem()[1].close()


class _RequestUnpickler(pickle.Unpickler):
    objects: dict[int, tuple[Any, LeftObject]]

    def persistent_load(self, number: int) -> Any:
        return self.objects[number][0]


def _may_be_filled(argument: Any) -> bool:
    return type(argument) in (bytearray, list, dict) or type(argument).__name__ in ("ndarray", "Tensor")


def _contents(argument: Any) -> Any:
    if type(argument) in (list, dict):
        return list(map(id, argument.values() if type(argument) is dict else argument))
    return (
        pickle.dumps(argument)
        if hasattr(argument, "untyped_storage")
        else bytes(argument)
        if type(argument) is bytearray
        else argument.tobytes()
    )


def _portable(error: BaseException, path: str) -> BaseException:
    """The error itself if a worker can load it."""
    try:
        if isinstance(error, Exception):
            pickle.loads(pickle.dumps(error))
            return error
    except Exception:
        pass
    return RuntimeError(f"a call of {path} in the trainer raised {error!r}")
