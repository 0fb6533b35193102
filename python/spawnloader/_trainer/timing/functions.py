"""Adds up the workers' sampling profiles, for `stats()`."""

import collections
import marshal
import os
from typing import Any

from spawnloader._core.messages import PROFILE, Place, ProfileKey

_MOST_FUNCTIONS = 20


class FunctionTimes:
    def __init__(self) -> None:
        self._seconds: dict[ProfileKey, float] = collections.defaultdict(float)

    def add_note(self, note: bytes) -> None:
        for key, seconds in marshal.loads(note[len(PROFILE) :]).items():
            self._seconds[key] += seconds

    def largest(self) -> list[dict[str, Any]]:
        """Each function's own time, with the line and the caller that account for most of it."""
        rows: dict[tuple[str, str], dict[str, Any]] = {}
        measured = sorted(self._seconds.items(), key=lambda item: -item[1])
        for ((function, file, line), caller), seconds in measured:
            row = {"function": function, "file": file, "line": line, "called_from": caller and _describe(caller)}
            rows.setdefault((function, file), row | {"seconds": 0.0})["seconds"] += seconds
        total = sum(seconds for _, seconds in measured) or 1
        ranked = sorted(rows.values(), key=lambda row: -row["seconds"])
        return [row | {"share": row["seconds"] / total} for row in ranked[:_MOST_FUNCTIONS]]


def describe_row(row: dict[str, Any]) -> str:
    return _describe((row["function"], row["file"], row["line"]))


def _describe(place: Place) -> str:
    function, file, line = place
    _, is_installed, inside = file.rpartition("site-packages" + os.sep)
    return f"{function} ({inside if is_installed else os.path.basename(file)}:{line})"
