"""The build tools and linters, from PyPI, in an environment of their own."""

import sys
from pathlib import Path

from tools.shell import DEV, ROOT, WINDOWS, Command, once, quietly

FOLDER = DEV / "toolbox"
BIN = FOLDER / ("Scripts" if WINDOWS else "bin")


def prepare() -> None:
    requirements = ROOT / "tools" / "toolbox-requirements.txt"

    def install() -> None:
        quietly([sys.executable, "-m", "venv", "--clear", FOLDER])
        quietly([BIN / "python", "-m", "pip", "install", "uv"])
        uv_install("--python", FOLDER, "-r", requirements)

    once("the build tools", requirements.read_text(), install)


def uv_install(*arguments: str | Path) -> None:
    quietly([BIN / "uv", "pip", "install", *arguments])


def conda(name: str, windows: bool, *specs: str) -> Path:
    """A folder with these packages of conda-forge."""
    folder = DEV / name
    fetch: Command = [
        BIN / "python",
        ROOT / "tools/fetch_conda.py",
        "win-64" if windows else "linux-64",
        folder,
        *specs,
    ]
    once(name.replace("/", " "), repr(specs), lambda: quietly(fetch))
    return folder


def cmake_definitions() -> dict[str, str | Path]:
    """Where CMake finds the dependencies that come from PyPI."""
    packages = FOLDER / "Lib/site-packages" if WINDOWS else next(FOLDER.glob("lib/python*/site-packages"))
    return {
        "pybind11_DIR": packages / "pybind11/share/cmake/pybind11",
        "CudaDriver_INCLUDE_DIR": packages / "nvidia/cuda_runtime/include",
    }
