"""The ways in which a check of the self-test ends without passing."""

from typing import Any


class CheckSkipped(Exception):  # noqa: N818
    """This machine lacks something that the check needs."""


class CheckFailed(Exception):  # noqa: N818
    def __init__(self, reason: str, facts: dict[str, Any] | None = None) -> None:
        super().__init__(reason)
        self.facts = facts or {}


def require(condition: object, reason: str) -> None:
    """Like `assert`, which `python -O` would remove."""
    if not condition:
        raise CheckFailed(reason)
