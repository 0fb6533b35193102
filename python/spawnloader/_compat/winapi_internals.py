"""The calls of CPython's private `_winapi`, on Windows. Each raises OSError if its process is gone."""

import contextlib
import sys
import threading
from collections.abc import Iterator

if sys.platform == "win32":
    import _winapi

    @contextlib.contextmanager
    def _opened(pid: int, access: int) -> Iterator[int]:
        process = _winapi.OpenProcess(access, False, pid)
        try:
            yield process
        finally:
            _winapi.CloseHandle(process)

    def is_running(pid: int) -> bool:
        with _opened(pid, _winapi.SYNCHRONIZE) as process:
            return _winapi.WaitForSingleObject(process, 0) == _winapi.WAIT_TIMEOUT

    def fetch_handle(pid: int, handle: int) -> int:
        """This process's own copy of that one's handle."""
        with _opened(pid, _winapi.PROCESS_DUP_HANDLE) as process:
            own = _winapi.GetCurrentProcess()
            return _winapi.DuplicateHandle(process, handle, own, 0, False, _winapi.DUPLICATE_SAME_ACCESS)

    def end_with(pid: int) -> None:
        """Kills this process when that one ends."""
        process = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, pid)

        def watch() -> None:
            _winapi.WaitForSingleObject(process, _winapi.INFINITE)
            _winapi.TerminateProcess(_winapi.GetCurrentProcess(), 1)

        threading.Thread(target=watch, name="spawnloader-launcher", daemon=True).start()

    def python_dll() -> str:
        return _winapi.GetModuleFileName(sys.dllhandle)
