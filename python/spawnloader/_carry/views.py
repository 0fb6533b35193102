"""Decides whether a view of an array or a tensor brings its base along."""

from typing import Any

# Views that together cover less of a large base than this are sent without it.
_SMALL_SHARE = 1 / 16
_LARGE_BASE = 1 << 20


class Coverage:
    """For one pickle."""

    def __init__(self) -> None:
        self._covered: dict[int, tuple[Any, int]] = {}  # With the base, so that its identity is not used again.

    def is_worth_sending(self, identity: int, base: Any, base_bytes: int, view_bytes: int) -> bool:
        if base_bytes < _LARGE_BASE:
            return True
        covered = self._covered.get(identity, (base, 0))[1] + view_bytes
        self._covered[identity] = base, covered
        return covered >= base_bytes * _SMALL_SHARE
