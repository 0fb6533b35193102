"""A sampling profile of the functions in which a worker makes its batches, for `stats()`."""

import marshal
import os
import sys
from types import FrameType

from spawnloader import _native
from spawnloader._core.extension import PACKAGE
from spawnloader._core.messages import PROFILE, ProfileKey

# A note costs as much as a small batch, so after the first one the times are held back until they add up to this.
_LEAST_SECONDS = 0.03
_LIBRARIES = ("<frozen ", os.path.dirname(os.__file__) + os.sep, str(PACKAGE) + os.sep)


class Profile:
    def __init__(self, connection: _native.Session) -> None:
        self._send = connection.note
        self.clear()
        connection.start_profile(self._record)

    def clear(self) -> None:
        self._seconds: dict[ProfileKey, float] = {}
        self._least = 0.0
        self.is_due = False

    def send(self) -> None:
        seconds, self._seconds = self._seconds, {}
        self._least, self.is_due = _LEAST_SECONDS, False
        self._send(PROFILE + marshal.dumps(seconds))

    def _record(self, seconds: float) -> None:
        """Python calls it between two bytecodes of whatever is running."""
        if (frame := sys._getframe().f_back) is None:
            return
        users: FrameType | None = frame
        while users is not None and _is_a_librarys(users.f_code.co_filename):
            users = users.f_back
        is_called = users is not None and users is not frame and users.f_back is not None  # The last frame is our -c.
        key = _place(frame), _place(users) if users and is_called else None
        self._seconds[key] = self._seconds.get(key, 0) + seconds
        self.is_due = sum(self._seconds.values()) > self._least


def _is_a_librarys(file: str) -> bool:
    return file.startswith(_LIBRARIES) or "site-packages" in file or "dist-packages" in file


def _place(frame: FrameType) -> tuple[str, str, int]:
    code = frame.f_code
    return getattr(code, "co_qualname", code.co_name), code.co_filename, frame.f_lineno or code.co_firstlineno
