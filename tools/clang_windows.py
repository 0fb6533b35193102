"""Builds and runs the C++ tests with a second toolchain for Windows: Clang and libc++, on the UCRT as MSVC is."""

import os
from unittest import mock

from tools import targets, toolbox, wine
from tools.targets import Wine, build_folder

_PRESET = "clang-windows"


def check() -> bool:
    mingw = Wine()
    mingw.prepare()
    mingw.build("spawnloader_tests")
    toolbox.conda("zig", False, "zig=0.15")
    targets.cmake(_PRESET, mingw.definitions(), "spawnloader_tests")
    clang, gcc = (build_folder(preset) / "bin" for preset in (_PRESET, mingw.preset))
    codes = [wine.run([clang / "spawnloader_tests.exe", "--gtest_brief=1"])]
    # Each toolchain's loader and datasets with the other's host. They share neither a C nor a C++ runtime.
    for tests, hosts in ((clang, gcc), (gcc, clang)):
        command = [str(tests / "spawnloader_tests.exe"), "--gtest_brief=1", "--gtest_filter=Loader.*"]
        with mock.patch.dict(os.environ, SPAWNLOADER_HOST=wine.windows_path(hosts / "spawnloader-host.exe")):
            codes.append(wine.run(command))
    return not any(codes)
