"""Keeps the children that `multiprocessing` spawns from running an unguarded script again."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from spawnloader._core import definition_ids
from spawnloader._core.import_hooks import when_imported
from spawnloader._core.pickling import Call

_child_setup: Callable[[], object] | None = None
_watching = False
_undo: list[Callable[[], None]] = []


def set_child_setup(child_setup: Callable[[], object] | None) -> None:
    """Has each child call this first. With None, children are left alone."""
    global _child_setup, _watching
    _child_setup = child_setup
    while child_setup is None and _undo and not definition_ids.script_is_elsewhere:
        _undo.pop()()
    if child_setup is not None and not _watching:
        _watching = True
        when_imported("multiprocessing.spawn", _patch_spawn)


def _set_up_child(child_setup: Callable[[], object], by_value: bool) -> None:
    child_setup()
    if by_value:
        definition_ids.script_is_elsewhere = True
        _send_definitions_by_value()


def _patch_spawn() -> None:
    spawn: Any = sys.modules["multiprocessing.spawn"]
    prepare = spawn.get_preparation_data

    @functools.wraps(prepare)
    def prepare_child(name: str) -> dict[str, Any]:
        data: dict[str, Any] = prepare(name)
        if _child_setup is None or getattr(sys, "frozen", False):
            return data
        from spawnloader._transfer.send import sources

        by_value = definition_ids.script_is_elsewhere or not sources.script_is_inside_guard()
        if by_value:
            data.pop("init_main_from_path", None)
            data.pop("init_main_from_name", None)
            _send_definitions_by_value()
        # It acts when the child unpickles its preparation data.
        return {**data, "spawnloader": Call(_set_up_child, _child_setup, by_value)}

    spawn.get_preparation_data = prepare_child


def _send_definitions_by_value() -> None:
    from spawnloader._compat import mp_internals
    from spawnloader._transfer.send.definitions import Definitions

    def reducer_override(pickler: Any, value: Any) -> Any:
        if "definitions" not in vars(pickler):
            pickler.definitions = Definitions(only_scripts=True)
        return pickler.definitions.reduce(value)

    _undo.append(mp_internals.override_pickling(reducer_override))
