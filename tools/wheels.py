"""Builds the wheels and the sdist into dist/."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from tools import debian, toolbox
from tools.shell import DEV, ROOT, WINDOWS, Command, locked, quietly, say, with_path
from tools.targets import Wine, header_libraries

VERSIONS = ("3.10", "3.11", "3.12", "3.13", "3.14")
DIST = ROOT / "dist"


def python_folder(version: str, windows: bool) -> Path:
    return toolbox.conda(
        f"pythons/{'windows' if windows else 'linux'}-{version}",
        windows,
        f"python={version}",
        f"python_abi {version}.* *_cp{version.replace('.', '')}",
    )


def find(version: str, windows: bool) -> Path:
    [wheel] = DIST.glob(f"*-cp{version.replace('.', '')}-*{'win_amd64' if windows else 'manylinux*'}.whl")
    return wheel


def build(windows: bool, versions: Sequence[str] = VERSIONS) -> None:
    debian.install(debian.BUILD | (debian.CROSS if windows and not WINDOWS else {}), required=False)
    toolbox.prepare()
    with locked(DEV / "stamps/sdist.lock"):  # The wheels for both systems may be built side by side.
        _uv_build("--sdist", "--out-dir", DIST)
    for version in versions:
        say(f"building the wheel for Python {version}")
        if WINDOWS:
            quietly([toolbox.BIN / "uv", "build", "--wheel", "--python", version, "--out-dir", DIST])
        else:
            _build_on_linux(version, windows)


def _uv_build(*arguments: str | Path) -> None:
    command: Command = [toolbox.BIN / "uv", "build", "--no-build-isolation", "--python", toolbox.FOLDER, *arguments]
    quietly(command, env=with_path(toolbox.BIN))


def _build_on_linux(version: str, windows: bool) -> None:
    """Against another Python's headers and in one folder, so that only the bindings are compiled for each version."""
    definitions = toolbox.cmake_definitions()
    if windows:
        definitions |= Wine().definitions() | {"CMAKE_TOOLCHAIN_FILE": ROOT / "cmake/mingw-w64.cmake"}
    else:  # For an old glibc, which the system's compiler cannot target.
        compiler = toolbox.conda("manylinux", False, "gxx_impl_linux-64=12", "sysroot_linux-64=2.28")
        definitions["CMAKE_CXX_COMPILER"] = compiler / "bin/x86_64-conda-linux-gnu-g++"
        definitions["CMAKE_C_COMPILER"] = compiler / "bin/x86_64-conda-linux-gnu-gcc"
        definitions |= {
            "CMAKE_INCLUDE_PATH": header_libraries(),
            "CMAKE_IGNORE_PREFIX_PATH": "/;/usr",
            "CMAKE_SKIP_RPATH": "ON",
            "SPAWNLOADER_DEFLATE_SOURCE": debian.source("libdeflate"),
            "SPAWNLOADER_JPEG_SOURCE": debian.source("libjpeg-turbo"),
        }
    definitions["SPAWNLOADER_OTHER_PYTHON"] = python_folder(version, windows)
    settings = [f"-Ccmake.define.{key}={value}" for key, value in definitions.items()]
    # The linker strips, because the install step would use the strip for Linux.
    settings += [
        "-Cinstall.strip=false",
        "-Ccmake.define.CMAKE_MODULE_LINKER_FLAGS=-s",
        "-Ccmake.define.CMAKE_EXE_LINKER_FLAGS=-s",
    ]
    folder = DEV / f"build/wheel-{'mingw' if windows else 'linux'}"
    raw = folder / "raw"
    shutil.rmtree(raw, ignore_errors=True)
    _uv_build("--wheel", "--out-dir", raw, f"-Cbuild-dir={folder}", *settings)
    tag = "cp" + version.replace(".", "")
    tags = ["--python-tag", tag, "--abi-tag", tag, *(["--platform-tag", "win_amd64"] if windows else [])]
    quietly([toolbox.BIN / "wheel", "tags", "--remove", *tags, *raw.glob("*.whl")])
    [wheel] = raw.glob("*.whl")
    for old in DIST.glob(f"*-{tag}-{'win' if windows else 'manylinux'}*.whl"):
        old.unlink()
    if windows:
        shutil.copy(wheel, DIST)
    else:
        quietly([toolbox.BIN / "auditwheel", "repair", "--wheel-dir", DIST, wheel], env=with_path(toolbox.BIN))
