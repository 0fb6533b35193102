"""Loads the extension, and says why if it does not load."""

import importlib
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
HOST_PROGRAM = PACKAGE / ("spawnloader-host.exe" if sys.platform == "win32" else "spawnloader-host")


def require() -> None:
    try:
        importlib.import_module("spawnloader._native")
    except ImportError as error:
        raise ImportError(f"spawnloader's extension does not load: {_cause() or error}") from error
    # A free-threaded Python turns the GIL on as it loads the extension, unless it was told not to.
    if not getattr(sys, "_is_gil_enabled", lambda: True)():
        raise ImportError("spawnloader needs the GIL: start Python without PYTHON_GIL=0 and -X gil=0")


def _cause() -> str:
    spec = importlib.util.find_spec("spawnloader._native")
    if spec is None or spec.origin is None:
        return f"there is none for Python {sys.version.split()[0]}. Install spawnloader again"
    if sys.platform != "win32":
        return ""  # The error names the library already.
    else:
        # Windows does not say which DLL is missing. The host needs none itself, and can find out.
        environment = {**os.environ, "PATH": os.pathsep.join([sys.base_prefix, os.environ.get("PATH", "")])}
        try:
            done = subprocess.run(
                [HOST_PROGRAM, "check", spec.origin],
                input=b"",
                capture_output=True,
                env=environment,
                timeout=60,
                creationflags=subprocess.CREATE_NO_WINDOW,
            )
        except (OSError, subprocess.TimeoutExpired):
            return ""
        return done.stderr.decode(errors="replace").strip()
