"""Carries workers' requests for library state and for names to a thread of the trainer, and the replies back.

A thread answers, because workers must be able to load and prefetch while the trainer does something else.
"""

import contextlib
import multiprocessing
import os
import pickle
import threading
import weakref
from collections.abc import Callable
from typing import Any

from spawnloader import _native
from spawnloader._core.errors import TransferError
from spawnloader._transfer.remote import pipes


class RequestServer:
    def __init__(self, answer: Callable[..., Any]) -> None:
        """`answer` is a method. The thread does not keep its object alive, which may refer to the iterator."""
        reader, self._writer = multiprocessing.Pipe(duplex=False)
        self._senders: list[pipes.Sender] = []
        self.pipe_ends: list[Any] = [self._writer, self._senders]  # Workers fetch them from this process.
        arguments = reader, self._senders, weakref.WeakMethod(answer)
        self._thread = threading.Thread(target=_serve, args=arguments, name="spawnloader-requests", daemon=True)
        self._thread.start()
        self._stop = weakref.finalize(self, _stop, os.getpid(), pipes.Sender(self._writer))
        self._stop.atexit = False

    def connect(self) -> tuple[int, Any, Any]:
        """The arguments of a new worker's `RequestClient`."""
        reader, writer = multiprocessing.Pipe(duplex=False)
        self._senders.append(pipes.Sender(writer))
        self.pipe_ends.append(reader)
        return len(self._senders) - 1, self._writer, reader

    def close(self) -> None:
        self._stop()


def _stop(pid: int, sender: pipes.Sender) -> None:
    if pid == os.getpid():
        sender.close()


def _serve(requests: Any, senders: list[pipes.Sender], answer: Any) -> None:
    with requests:
        while True:
            try:
                request = pipes.receive(requests)
            except OSError:  # A long request's worker has died.
                continue
            except EOFError:
                break
            if request is None:
                break
            number, arguments = pickle.loads(request)
            with contextlib.suppress(OSError, MemoryError):
                senders[number].send(_reply_to(answer(), arguments))
                continue
            senders[number].close()
    for sender in senders:
        sender.close()


def _reply_to(answer: Any, arguments: tuple[Any, ...]) -> bytes:
    try:
        return pickle.dumps((None, answer(*arguments)))
    except BaseException as error:
        return pickle.dumps((f"the trainer could not answer a worker: {error!r}", None))


class RequestClient:
    def __init__(self, number: int, requests: Any, replies: Any) -> None:
        self._number, self._sender, self._replies = number, pipes.Sender(requests), replies
        self._pid = os.getpid()
        self._is_closed = False

    @property
    def is_inherited(self) -> bool:
        return os.getpid() != self._pid

    def ask(self, *arguments: Any) -> Any:
        """Only one thread at a time may call it."""
        if self.is_inherited:
            raise TransferError("a process that a worker has forked cannot fetch anything from the trainer")
        reply = None
        if not self._is_closed:
            with contextlib.suppress(OSError, EOFError):
                self._sender.send(pickle.dumps((self._number, arguments)))
                reply = pipes.receive(self._replies)
        if reply is None:
            self._is_closed = True
            raise _native.IteratorClosed
        failure, result = pickle.loads(reply)
        if failure:
            raise TransferError(failure)
        return result
