"""Sends a message of any length over a pipe, without waiting for the other side to read it."""

import contextlib
import pickle
from typing import Any

from spawnloader import _native
from spawnloader._transfer import snapshots
from spawnloader._transfer.plan import Place

# A pipe holds this much without a reader, and takes it in one piece if several processes write.
_LONGEST_PIPED = 2048


class Sender:
    """A long message lies in shared memory until the next is sent, so each must be answered first."""

    def __init__(self, pipe: Any) -> None:
        self._pipe = pipe
        self._segment: _native.Segment | None = None

    def send(self, data: bytes) -> None:
        message: Any = data
        if len(data) > _LONGEST_PIPED:
            if self._segment is None or self._segment.size < len(data):
                self._segment = snapshots.new_segment(len(data), "the messages between the trainer and a worker")
            self._segment.write(0, data)
            message = self._segment.name, self._segment.size, len(data)
        self._pipe.send_bytes(pickle.dumps(message))

    def close(self) -> None:
        """Tells the other side that nothing more will come."""
        with contextlib.suppress(OSError):
            self._pipe.send_bytes(b"")


def receive(pipe: Any) -> bytes | None:
    """None once the other side has closed."""
    if not (data := pipe.recv_bytes()):
        return None
    message = pickle.loads(data)
    return message if type(message) is bytes else bytes(snapshots.view_of(Place(*message)))
