"""The list of steps that take back what a host has done for its iterator. `AppliedPlan.close` runs them."""

from collections.abc import Callable
from typing import Any

from spawnloader._core.introspection import ABSENT, attributes_of

_steps: list[Callable[[], object]] = []


def later(step: Callable[[], object]) -> None:
    _steps.append(step)


def everything() -> None:
    while _steps:
        _steps.pop()()


def put(owner: Any, name: str, value: Any) -> None:
    """Sets or deletes an attribute behind the back of any hook: hooks ran in the trainer already."""
    if not isinstance(owner, type):
        if value is ABSENT:
            attributes_of(owner).pop(name, None)
        else:
            attributes_of(owner)[name] = value
    elif value is not ABSENT:
        type.__setattr__(owner, name, value)
    elif name in vars(owner):
        type.__delattr__(owner, name)


def preserve(owner: Any, name: str) -> None:
    value = vars(owner).get(name, ABSENT)

    def restore() -> None:
        if vars(owner).get(name, ABSENT) is not value:
            put(owner, name, value)

    later(restore)


def replace(owner: Any, name: str, value: Any) -> None:
    preserve(owner, name)
    put(owner, name, value)
