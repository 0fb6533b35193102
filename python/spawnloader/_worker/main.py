"""The entry point of a Python host: connects to the trainer, imports ahead of need, and runs the worker loop."""

import contextlib
import faulthandler
import gc
import os
import sys
import traceback
from typing import NoReturn

from spawnloader import _native
from spawnloader._core import pools
from spawnloader._core.messages import CPP_DATASET, PRELOAD_VARIABLE


def main() -> NoReturn:
    kind, started_by, channel, trainer, crash_pipe = sys.argv[1:]
    del sys.argv[1:]
    code = _native.EXIT_CANNOT_SERVE
    report = _descriptor(int(crash_pipe))
    try:
        if started_by == "interpreter":
            _native.become_host(int(trainer), int(crash_pipe))
        faulthandler.enable(report)
        if kind == CPP_DATASET:
            _native.serve_native_dataset(channel)
            os._exit(0)
        pools.is_host = True
        session = _native.Session(channel)

        gc.disable()  # Imports make no garbage to speak of, and collecting is a fifth of their time.
        from spawnloader._worker import output
        from spawnloader._worker.session import WorkerSession, import_ahead

        output.install(session)
        handler = WorkerSession(session)
        with output.muted():
            import_ahead([name for name in os.environ.pop(PRELOAD_VARIABLE, "").split(",") if name])
        handler.finish_start()
        gc.enable()
        code = 1
        session.serve(handler)
        code = 0
    except BaseException as error:
        text = traceback.format_exc()
        if isinstance(error, SystemExit):
            code = error.code if isinstance(error.code, int) else int(error.code is not None)
        with contextlib.suppress(OSError):
            os.write(report, text[-8000:].encode(errors="replace"))
    # Like a child of multiprocessing, it runs no atexit handlers: those belong to the trainer.
    os._exit(code if -(2**31) <= code < 2**31 else 1)


def _descriptor(pipe: int) -> int:
    if sys.platform == "win32":
        import msvcrt

        return msvcrt.open_osfhandle(pipe, os.O_WRONLY | os.O_NOINHERIT)
    return pipe
