"""Virtual environments that see this Python's packages, and have a copy of spawnloader of their own."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import spawnloader
from support import WINDOWS

MAKERS = ("venv", "uv")


def make(maker, place):
    """Returns the new environment's interpreter."""
    if maker == "uv":
        command = [sys.executable, "-m", "uv", "venv", "--no-config", "--python", sys.executable, place]
        subprocess.run(command, input=b"", capture_output=True, check=True)
    else:
        venv.create(place, symlinks=not WINDOWS)
    packages = next(place.glob("[Ll]ib/**/site-packages"))
    (packages / "outer.pth").write_text(sysconfig.get_path("purelib"))
    shutil.copytree(Path(spawnloader.__file__).parent, packages / "spawnloader")
    return place / ("Scripts/python.exe" if WINDOWS else "bin/python")
