"""Runs Windows programs under Wine, in a prefix of the project's own."""

import contextlib
import os
import select
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import IO

from tools import debian, toolbox
from tools.shell import DEV, ROOT, Command, SetupError, once, quietly

PREFIX = DEV / "wine-prefix"
PYTHON = DEV / "windows-python"
PYTHON_VERSION = "3.11"
_WINE = "/usr/lib/wine/wine64" if os.path.exists("/usr/lib/wine/wine64") else "wine"
_SERVER = "/usr/lib/wine/wineserver64"
# Long enough to span the pauses between commands: a cold start costs each command two seconds.
_SERVER_IDLE_SECONDS = 900
# NumPy needs Microsoft's UCRT, and with Wine's C++ runtime any exception in torch corrupts the heap.
_MICROSOFTS = "ucrtbase,vcruntime140,vcruntime140_1,msvcp140"
# A crash must not wait for a debugger, nor the first boot for Mono.
_DISABLED = "winedbg.exe,mscoree,mshtml"


def environment(home: Path = PYTHON) -> dict[str, str]:
    return {
        "WINEDEBUG": "-all",
        "KMP_AFFINITY": "disabled",  # Intel's OpenMP cannot read Wine's processor topology.
        **os.environ,
        "WINEPREFIX": str(PREFIX),
        "WINEPATH": f"{windows_path(home)};{windows_path(home / 'Library' / 'bin')}",
        "WINEDLLOVERRIDES": f"{_MICROSOFTS}=n,b;{_DISABLED}=d",
    }


def windows_path(path: Path) -> str:
    return "Z:" + str(path).replace("/", "\\")


def prepare() -> None:
    def create() -> None:
        PREFIX.mkdir(parents=True, exist_ok=True)
        _start_server()
        _detached([_WINE, "winecfg", "-v", "win10"])
        system = PREFIX / "drive_c/windows/system32"
        # Where Windows has it. Wine's own DLLs load it from there into a host, before Python's folder is searched.
        (system / "ucrtbase.dll").unlink(missing_ok=True)
        shutil.copy(PYTHON / "ucrtbase.dll", system)
        library = system / "bcryptprimitives.dll"
        if not library.exists():
            quietly(["x86_64-w64-mingw32-gcc-posix", "-shared", "-o", library, ROOT / "tools/process_prng.c"])

    debian.install(debian.CROSS, required=True)
    toolbox.conda(PYTHON.name, True, f"python={PYTHON_VERSION}")
    once("the Wine prefix", Path(__file__).read_text(), create)
    _start_server()


def _start_server() -> None:
    # Most system calls are a request to the server. If it keeps to one core, its clients wake it sooner.
    server = ["taskset", "--cpu-list", str(_last_core()), _SERVER, f"-p{_SERVER_IDLE_SECONDS}"]
    # Wine's services inherit the streams of the program that starts them, and would hold a caller's pipe open.
    if _detached(server) == 0:
        _detached([_WINE, "wineboot"])


def _last_core() -> int:
    if sys.platform == "linux":
        return max(os.sched_getaffinity(0))
    raise SetupError("Wine is used only on Linux")


def _detached(command: list[str]) -> int:
    null = subprocess.DEVNULL
    return subprocess.call(
        command, env=environment(), cwd=PREFIX, stdin=null, stdout=null, stderr=null, start_new_session=True
    )


def run(command: Command, *, cwd: Path | None = None, home: Path = PYTHON) -> int:
    """Runs a Windows program with this process's streams, relayed through pipes: CPython under Wine needs those."""
    pipe = subprocess.PIPE
    process = subprocess.Popen(
        [_WINE, *map(str, command)], env=environment(home), cwd=cwd, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0
    )
    assert process.stdin and process.stdout and process.stderr
    own = [open(descriptor, mode, 0, closefd=False) for descriptor, mode in enumerate(("rb", "wb", "wb"))]  # noqa: SIM115
    pairs = [(own[0], process.stdin), (process.stdout, own[1]), (process.stderr, own[2])]
    ended = threading.Event()
    relays = [threading.Thread(target=_relay, args=(*pair, ended), daemon=True) for pair in pairs]
    for relay in relays:
        relay.start()
    # A terminal's Ctrl+C reaches the program by itself, and the program decides what it means.
    handlers = {
        signal.SIGINT: signal.signal(signal.SIGINT, lambda *_: None),
        signal.SIGTERM: signal.signal(signal.SIGTERM, lambda *_: process.terminate()),
    }
    code = process.wait()
    ended.set()
    for number, handler in handlers.items():
        signal.signal(number, handler)
    for relay in relays[1:]:
        relay.join()
    return code if code >= 0 else 128 - code


def _relay(source: IO[bytes], sink: IO[bytes], ended: threading.Event) -> None:
    """It does not wait for the pipe's end once the program has gone: a console host that Wine left may hold it open."""
    with source, sink, contextlib.suppress(OSError):  # The other end has gone, and closing ours passes that on.
        while True:
            is_last_look = ended.is_set()
            if select.select([source], [], [], 0 if is_last_look else 0.1)[0]:
                if not (chunk := source.read(65536)):
                    return
                while chunk:
                    chunk = chunk[sink.write(chunk) :]
            elif is_last_look:
                return
