"""Passes `run`'s options --explain, --stats, --trace and --verify on to the script's process and its children."""

import ast
import os
from typing import NamedTuple

from spawnloader._core.import_hooks import when_imported

_VARIABLE = "SPAWNLOADER_REPORTS"


class Wanted(NamedTuple):
    explain: bool
    stats: bool
    trace: str | None
    verify: bool = False
    script_pid: int = 0  # It is 0 until the script's process has started.


def request(wanted: Wanted) -> None:
    os.environ[_VARIABLE] = ascii(tuple(wanted))


def start() -> None:
    if not (text := os.environ.get(_VARIABLE)):
        return
    wanted = Wanted(*ast.literal_eval(text))
    if not wanted.script_pid:
        request(wanted := wanted._replace(script_pid=os.getpid()))

    def watch() -> None:
        from spawnloader._cli.reporter import Reporter

        Reporter(*wanted).watch()

    when_imported("torch", watch)
