"""Runs a program with every DataLoader on spawnloader, as if it began with install(). Its Python children do too."""

import argparse
import contextlib
import os
import re
import runpy
import signal
import subprocess
import sys

import spawnloader
from spawnloader._cli import arguments as argument_types
from spawnloader._cli import reports
from spawnloader._compat import stdlib_internals, winapi_internals
from spawnloader._core import process_start
from spawnloader._core.extension import PACKAGE
from spawnloader._core.import_hooks import when_imported
from spawnloader._core.messages import PRELOAD_VARIABLE
from spawnloader._core.options import NO_LIGHT_HOSTS, NO_NATIVE
from spawnloader._trainer.hosts import overrides
from spawnloader._trainer.timing import tracing

_STARTUP = str(PACKAGE / "_cli" / "startup")
_LAUNCHER = "SPAWNLOADER_LAUNCHER"
# These are the long options of `python` itself. Any other that we do not know is a mistake.
_PYTHONS_OPTIONS = ("--", "--check-hash-based-pycs", "--version")
# The options that are keywords of `install()`.
_KEYWORDS = ("num_workers", "device", "seeding", "max_restarts", "max_shared_bytes", "cache_bytes", "reuse_workers")


def _workers(text: str) -> int | str:
    if text != "auto" and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number or auto, but got {text!r}")
    return text if text == "auto" else int(text)


def _budget(text: str) -> int:
    return 0 if text == "0" else argument_types.size(text)


def _device(text: str) -> str:
    """Whether there is such a device is known only once the script has imported torch."""
    if not re.fullmatch(r"[a-z][a-z0-9]*(:\d+)?", text):
        raise argparse.ArgumentTypeError(f"expected a device such as cuda, cuda:1 or cpu, but got {text!r}")
    return text


def _parse(arguments: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """Returns the leading options, and the rest: the first word that is not ours begins Python's arguments."""
    parser = argparse.ArgumentParser(
        prog="python -m spawnloader run",
        usage="%(prog)s [OPTION...] (SCRIPT | -m MODULE | -c CODE) [ARGUMENT...]",
        description=__doc__,
        allow_abbrev=False,
    )
    options = [
        parser.add_argument(
            "--workers", dest="num_workers", type=_workers, metavar="N|auto", help="replace every loader's num_workers"
        ),
        parser.add_argument("--device", type=_device, help="deliver batches on this device, such as cuda"),
        parser.add_argument(
            "--seeding", choices=("worker", "batch"), help="with batch, the worker count changes nothing"
        ),
        parser.add_argument(
            "--max-restarts",
            type=argument_types.count,
            metavar="N",
            help="replace this many dead workers in each epoch",
        ),
        parser.add_argument(
            "--max-shared-bytes", type=argument_types.size, metavar="SIZE", help="limit waiting batches, as in 500MB"
        ),
        parser.add_argument(
            "--cache-bytes", type=_budget, metavar="SIZE", help="limit the image cache; 0 turns it off"
        ),
        parser.add_argument(
            "--no-reuse-workers",
            dest="reuse_workers",
            action="store_false",
            default=None,
            help="give every iterator new processes",
        ),
        parser.add_argument(
            "--verify", action="store_true", help="print each loader's verify() before its first epoch"
        ),
        parser.add_argument("--explain", action="store_true", help="print each loader's explain() at its first batch"),
        parser.add_argument("--stats", action="store_true", help="print each loader's stats() at exit"),
        parser.add_argument("--trace", metavar="FILE", help="write a timeline of all epochs at exit, for Perfetto"),
        parser.add_argument("--no-native", action="store_true", help="run torchvision's steps in Python, not in C++"),
        parser.add_argument("--no-light-hosts", action="store_true", help="make workers import and load all at once"),
    ]
    with_value = {name for option in options if option.nargs != 0 for name in option.option_strings}
    count = 0
    while count < len(arguments) and (arguments[count].startswith("--") or arguments[count] == "-h"):
        if arguments[count] in _PYTHONS_OPTIONS:
            break
        count += 1 + (arguments[count] in with_value)
    chosen, program = parser.parse_args(arguments[:count]), arguments[count:]
    if program in ([], ["-m"], ["-c"]):
        parser.error("name a script, a module after -m, or code after -c")
    if (chosen.num_workers, chosen.seeding) == ("auto", "worker"):
        parser.error(
            "--workers auto needs --seeding batch, so that results do not depend on the number that it chooses"
        )
    if chosen.trace is not None:
        # The file is tried now, and not after hours of training. The suffix keeps a script from being overwritten.
        if not chosen.trace.lower().endswith(".json"):
            parser.error(f"--trace takes a file name that ends in .json, but got {chosen.trace!r}")
        try:
            tracing.write(chosen.trace, {})
        except OSError as error:
            parser.error(f"cannot write the trace: {error}")
    return chosen, program


def run(arguments: list[str]) -> int:
    """A new interpreter runs the program, because only then can its hash seed be chosen."""
    chosen, arguments = _parse(arguments)
    if chosen.no_native:
        os.environ[NO_NATIVE] = "1"
    if chosen.no_light_hosts:
        os.environ[NO_LIGHT_HOSTS] = "1"
    overrides.pass_on({name: value for name in _KEYWORDS if (value := getattr(chosen, name)) is not None})
    if chosen.explain or chosen.stats or chosen.trace or chosen.verify:
        trace = chosen.trace and os.path.abspath(chosen.trace)
        reports.request(reports.Wanted(chosen.explain, chosen.stats, trace, chosen.verify))
    if sys.flags.ignore_environment or sys.flags.no_site:
        return _run_here(arguments)
    environment = {**os.environ, "PYTHONHASHSEED": process_start.hash_seed}
    # Python imports `sitecustomize` from there, in the script's process and in every Python that it starts.
    others = [entry for entry in environment.get("PYTHONPATH", "").split(os.pathsep) if entry and entry != _STARTUP]
    environment["PYTHONPATH"] = os.pathsep.join([_STARTUP, *others])
    flags = stdlib_internals.interpreter_flags()
    command = [sys.executable, *flags, *arguments]
    if sys.platform != "win32":
        os.execve(sys.executable, command, environment)
    environment[_LAUNCHER] = str(os.getpid())
    signal.signal(signal.SIGINT, lambda *_: None)  # The console gives Ctrl+C to the script too.
    code = subprocess.call(command, env=environment)
    return code - 2**32 if code >= 2**31 else code


def start() -> None:
    """Runs before the script does."""
    if PRELOAD_VARIABLE not in os.environ:  # A host has it. A loader inside a dataset is left as it is.
        overrides.take_over()
    spawnloader.install()
    reports.start()
    if sys.platform == "win32":
        when_imported("multiprocessing", stdlib_internals.let_fork_mean_spawn)
        if launcher := os.environ.pop(_LAUNCHER, None):
            with contextlib.suppress(OSError):  # Windows has no exec, and killing the launcher must kill the script.
                winapi_internals.end_with(int(launcher))


def _run_here(arguments: list[str]) -> int:
    start()
    first, *rest = arguments
    if first == "-m":
        sys.argv = rest
        runpy.run_module(rest[0], run_name="__main__", alter_sys=True)
    elif first == "-c":
        sys.argv = [first, *rest[1:]]
        module = sys.modules["__main__"] = type(sys)("__main__")
        exec(compile(rest[0], "<string>", "exec"), vars(module))
    else:
        sys.argv = arguments
        if not sys.flags.isolated:
            sys.path[0] = os.path.dirname(os.path.abspath(first))
        runpy.run_path(first, run_name="__main__")
    return 0
