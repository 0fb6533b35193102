"""The build tools and linters, from PyPI, in an environment of their own."""

import sys
from pathlib import Path

from tools.shell import DEV, ROOT, WINDOWS, once, quietly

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


def cmake_definitions() -> dict[str, str | Path]:
    """Where CMake finds the dependencies that come from PyPI."""
    packages = FOLDER / "Lib/site-packages" if WINDOWS else next(FOLDER.glob("lib/python*/site-packages"))
    return {
        "pybind11_DIR": packages / "pybind11/share/cmake/pybind11",
        "CudaDriver_INCLUDE_DIR": packages / "nvidia/cuda_runtime/include",
    }
