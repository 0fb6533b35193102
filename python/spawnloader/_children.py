"""Keeps the children that `multiprocessing` spawns from running an unguarded script again."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from spawnloader._imports import when_imported

_inheritance: Callable[[], object] | None = None
_watching = False
# True in a process whose `__main__` is not the script, but only holds what was sent to it.
script_is_elsewhere = False


def pass_on(inheritance: Callable[[], object] | None) -> None:
    """Has each child call this first. With None, children are left alone."""
    global _inheritance, _watching
    _inheritance = inheritance
    if inheritance is not None and not _watching:
        _watching = True
        when_imported("multiprocessing.spawn", _step_in)


class _Greeting:
    """Rides in a child's preparation data, and acts when that is unpickled."""

    def __init__(self, *arguments: Any) -> None:
        self._arguments = arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return _greet, self._arguments


def _greet(inheritance: Callable[[], object], by_value: bool) -> None:
    global script_is_elsewhere
    inheritance()
    if by_value:
        script_is_elsewhere = True
        _send_definitions_by_value()


def _step_in() -> None:
    spawn: Any = sys.modules["multiprocessing.spawn"]
    prepare = spawn.get_preparation_data

    @functools.wraps(prepare)
    def prepare_child(name: str) -> dict[str, Any]:
        data: dict[str, Any] = prepare(name)
        if _inheritance is None or getattr(sys, "frozen", False):
            return data
        from spawnloader._carry import script

        by_value = script_is_elsewhere or not script.current().is_inside_guard()
        if by_value:
            data.pop("init_main_from_path", None)
            data.pop("init_main_from_name", None)
            _send_definitions_by_value()
        return {**data, "spawnloader": _Greeting(_inheritance, by_value)}

    spawn.get_preparation_data = prepare_child


@functools.cache
def _send_definitions_by_value() -> None:
    from multiprocessing.reduction import ForkingPickler

    from spawnloader._carry.definitions import Definitions

    def reducer_override(pickler: Any, value: Any) -> Any:
        if "definitions" not in vars(pickler):
            pickler.definitions = Definitions(only_scripts=True)
        return pickler.definitions.reduce(value)

    ForkingPickler.reducer_override = reducer_override  # type: ignore[method-assign]
