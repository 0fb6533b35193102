"""Builds examples/cpp as a user would: as a project of its own, against an install that has been moved."""

import shutil
from pathlib import Path

from tools import debian, toolbox
from tools.shell import DEV, ROOT, WINDOWS, Command, files, fingerprint, once, quietly, with_path
from tools.targets import NATIVE_SOURCES, Target, Wine, build_folder


def folder(target: Target) -> Path:
    return build_folder(f"examples-{target.preset}")


def _cmake(*arguments: str | Path) -> None:
    quietly([toolbox.BIN / "cmake", *arguments], env=with_path(toolbox.BIN))


def build(target: Target) -> None:
    """Call after prepare()."""

    def action() -> None:
        target.build("spawnloader", "spawnloader_image_folder")
        first, moved = DEV / "installs" / target.preset, DEV / "installs" / f"moved {target.preset}"
        for place in (first, moved):
            shutil.rmtree(place, ignore_errors=True)
        _cmake("--install", build_folder(target.preset), "--config", "Release", "--prefix", first)
        first.rename(moved)
        options: Command = [f"-Dspawnloader_DIR={moved}/lib/cmake/spawnloader", *_options(target)]
        _cmake("-S", ROOT / "examples/cpp", "-B", folder(target), "-DCMAKE_BUILD_TYPE=Release", *options)
        _cmake("--build", folder(target), "--config", "Release", "--parallel")

    once(f"the examples for {target.name}", fingerprint(files(*NATIVE_SOURCES, "loader", "examples/cpp")), action)


def _options(target: Target) -> list[str]:
    if WINDOWS:
        return []
    common = [
        "-GNinja",
        "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON",
        "-DCMAKE_CXX_STANDARD=20",
        "-DCMAKE_CXX_SCAN_FOR_MODULES=OFF",
    ]
    if not isinstance(target, Wine):
        debian.install(debian.EXAMPLES, required=False)
        return [*common, f"-DTORCH_FOLDER={target.site_packages / 'torch'}"]
    return [*common, f"--toolchain={ROOT / 'cmake/mingw-w64.cmake'}"]
