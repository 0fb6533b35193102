"""Debian packages: compilers, header libraries and Wine."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from tools.shell import DEV, SetupError, once, quietly, say

# Each package with a file that shows it is there, so that the usual case needs no call to dpkg.
BUILD = {
    "g++": "/usr/bin/g++",
    "libboost-dev": "/usr/include/boost/interprocess",
    "libconcurrentqueue-dev": "/usr/include/concurrentqueue",
    "libdeflate-dev": "/usr/include/libdeflate.h",
    "libdlpack-dev": "/usr/include/dlpack",
    "libhwy-dev": "/usr/include/hwy",
    "libjpeg-dev": "/usr/include/jpeglib.h",
    "libxxhash-dev": "/usr/include/xxhash.h",
    "nasm": "/usr/bin/nasm",
    "libgtest-dev": "/usr/include/gtest",
    "libgmock-dev": "/usr/include/gmock",
    "libbenchmark-dev": "/usr/include/benchmark",
}
CROSS = {
    "g++-mingw-w64-x86-64-posix": "/usr/bin/x86_64-w64-mingw32-g++-posix",
    "googletest": "/usr/src/googletest",
    "wine": "/usr/bin/wineboot",
    "wine64": "/usr/lib/wine/wineserver64",
}
EXAMPLES = {"zlib1g-dev": "/usr/include/zlib.h"}
FUZZER = {"clang-14": "/usr/bin/clang++-14", "libclang-rt-14-dev": "/usr/share/doc/libclang-rt-14-dev"}
DATA = {"dataset-fashion-mnist": "/usr/share/datasets/fashion-mnist"}


def install(packages: Mapping[str, str], *, required: bool) -> None:
    """Installs what is missing. Without apt, optional packages are left to CMake, which fetches its own."""
    missing = [name for name, proof in packages.items() if not os.path.exists(proof)]
    if not missing:
        return
    if not shutil.which("apt-get"):
        if required:
            raise SetupError(f"this needs Debian or Ubuntu, for the packages {' '.join(missing)}")
        return
    say(f"installing {' '.join(missing)}")
    apt = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get"]
    if shutil.which("sudo") and not os.access("/var/lib/dpkg", os.W_OK):
        apt.insert(0, "sudo")
    quietly([*apt, "update"])
    quietly([*apt, "install", "--yes", "--no-install-recommends", *missing])


def source(package: str) -> Path:
    """A package's upstream source, for building it with MinGW. The system's own lists stay as they are."""
    folder = DEV / "sources" / package

    def fetch() -> None:
        shutil.rmtree(folder, ignore_errors=True)
        for part in ("lists/partial", "parts", "tree"):
            (folder / part).mkdir(parents=True)
        for listing in [Path("/etc/apt/sources.list"), *Path("/etc/apt/sources.list.d").glob("*")]:
            if listing.is_file() and listing.stem in ("sources", "debian", "ubuntu"):
                text = re.sub(r"^(Types: )?deb(?=\s)", r"\1deb-src", listing.read_text(), flags=re.MULTILINE)
                (folder / "parts" / listing.name).write_text(text)
        settings = {
            "Etc::SourceList": os.devnull,
            "Etc::SourceParts": folder / "parts",
            "State::Lists": folder / "lists",
            "Cache": folder,
        }
        apt = ["apt-get", *(f"-oDir::{key}={value}" for key, value in settings.items())]
        quietly([*apt, "update"])
        quietly([*apt, "source", "--download-only", package], cwd=folder)
        quietly(["tar", "-xf", next(folder.glob("*.orig.tar.*z")), "-C", folder / "tree", "--strip-components=1"])

    once(f"the source of {package}", "", fetch)
    return folder / "tree"
