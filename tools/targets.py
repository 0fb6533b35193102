"""The systems to build for: this one, and Windows by way of MinGW-w64 and Wine."""

import os
import shutil
import subprocess
import sys
from abc import ABC, abstractmethod
from pathlib import Path

from tools import debian, toolbox, wine
from tools.shell import DEV, ROOT, WINDOWS, Command, files, fingerprint, locked, once, quietly, with_path

_REQUIREMENTS = ROOT / "tools" / "requirements.txt"
_FRAMEWORKS = ROOT / "tools" / "framework-requirements.txt"
# Importing these packages needs decorators that the newest torch has dropped.
_NEED_JIT = ("fastai", "monai")
_JIT_FIX = "import torch.jit; [vars(torch.jit).setdefault(name, lambda it: it) for name in ('script', 'interface')]\n"
NATIVE_SOURCES = (
    "CMakeLists.txt",
    "CMakePresets.json",
    "cmake",
    "shm",
    "workers",
    "cuda_ipc",
    "vision",
    "python/CMakeLists.txt",
)


def build_folder(preset: str) -> Path:
    return DEV / "build" / preset


def header_libraries() -> Path:
    """For another compiler, in a folder of their own: /usr/include would bring glibc along."""
    folder = DEV / "cross-include"
    folder.mkdir(exist_ok=True)
    for name in ("boost", "concurrentqueue", "dlpack", "hwy", "xxhash.h"):
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"/usr/include/{name}")
    return folder


def cmake(preset: str, definitions: dict[str, str | Path], *targets: str) -> None:
    env = with_path(toolbox.BIN)
    program = toolbox.BIN / "cmake"
    definitions = toolbox.cmake_definitions() | definitions
    with locked(DEV / "stamps" / f"{preset}.lock"):
        quietly([program, "--preset", preset, *(f"-D{key}={value}" for key, value in definitions.items())], env=env)
        quietly(
            [program, "--build", "--preset", preset, "--parallel", str(os.cpu_count()), "--target", *targets], env=env
        )


class Target(ABC):
    """A Python environment with torch, and the CMake preset that builds the package for it."""

    name: str
    preset: str
    python: Path
    site_packages: Path
    suffix: str

    @abstractmethod
    def run(self, command: Command, *, cwd: Path | None = None) -> int:
        """Runs a program built for this target and returns its exit code."""

    @abstractmethod
    def add(self, *requirements: Path) -> None:
        """Installs the packages that these files list."""

    @abstractmethod
    def _prepare_environment(self) -> None: ...

    @abstractmethod
    def definitions(self) -> dict[str, str | Path]: ...

    def prepare(self) -> None:
        """Leaves the current sources built and installed in the environment."""
        debian.install(debian.BUILD, required=False)
        toolbox.prepare()
        self._prepare_environment()
        native = fingerprint(files(*NATIVE_SOURCES, "python/bindings", "python/vision_bindings"))
        once(f"the {self.name} build", native, lambda: self.build("spawnloader_package"))
        once(f"the {self.name} package", native + fingerprint(files("python/spawnloader")), self._install)

    def add_frameworks(self) -> None:
        """Call after prepare()."""
        text = _REQUIREMENTS.read_text() + _FRAMEWORKS.read_text()
        once(f"the frameworks for {self.name}", text, lambda: self.add(_REQUIREMENTS, _FRAMEWORKS))
        for start in (self.site_packages / name / "__init__.py" for name in _NEED_JIT):
            if _JIT_FIX not in (source := start.read_text(encoding="utf-8")):
                before, future, after = source.rpartition("from __future__ import annotations\n")
                start.unlink()  # It may be a hard link into uv's cache.
                start.write_text(before + future + _JIT_FIX + after, encoding="utf-8")

    def build(self, *targets: str, **definitions: str | Path) -> None:
        cmake(self.preset, self.definitions() | definitions, *targets)

    def program(self, name: str) -> Path:
        return build_folder(self.preset) / "bin" / (name + self.suffix)

    def _install(self) -> None:
        package = self.site_packages / "spawnloader"
        shutil.rmtree(package, ignore_errors=True)
        shutil.copytree(ROOT / "python/spawnloader", package, ignore=shutil.ignore_patterns("__pycache__"))
        install: Command = [toolbox.BIN / "cmake", "--install", build_folder(self.preset), "--config", "Release"]
        quietly([*install, "--component", "python", "--prefix", self.site_packages])
        self._compile(package)

    def _compile(self, folder: Path) -> None:
        # Now, because PYTHONDONTWRITEBYTECODE would otherwise make every host compile torch again. Some packages
        # ship files for newer Pythons, so a failure here is no error.
        self.run([self.python, "-W", "ignore", "-m", "compileall", "-qq", folder])


class Native(Target):
    name = "native"
    preset = "msvc" if WINDOWS else "linux"
    suffix = ".exe" if WINDOWS else ""
    _folder = DEV / "python"
    python = _folder / ("Scripts/python.exe" if WINDOWS else "bin/python")

    def run(self, command: Command, *, cwd: Path | None = None) -> int:
        return subprocess.call(command, cwd=cwd)

    def _prepare_environment(self) -> None:
        once("the native Python", "", lambda: quietly([toolbox.BIN / "uv", "venv", "-p", sys.executable, self._folder]))
        self.site_packages = self._folder / "Lib/site-packages"
        if not WINDOWS:
            self.site_packages = next(self._folder.glob("lib/python*/site-packages"))
        once("torch and the test tools", _REQUIREMENTS.read_text(), lambda: self.add(_REQUIREMENTS))

    def add(self, *requirements: Path) -> None:
        toolbox.uv_install("--python", self.python, "--compile-bytecode", *(f"-r{path}" for path in requirements))

    def definitions(self) -> dict[str, str | Path]:
        return {"Python_EXECUTABLE": self.python, "TORCH_FOLDER": "" if WINDOWS else self.site_packages / "torch"}


class Wine(Target):
    name = "wine"
    preset = "mingw"
    suffix = ".exe"
    python = wine.PYTHON / "python.exe"
    site_packages = wine.PYTHON / "Lib/site-packages"

    def run(self, command: Command, *, cwd: Path | None = None) -> int:
        return wine.run(command, cwd=cwd)

    def _prepare_environment(self) -> None:
        wine.prepare()
        once("torch and the test tools for Windows", _REQUIREMENTS.read_text(), lambda: self.add(_REQUIREMENTS))

    def add(self, *requirements: Path) -> None:
        platform = ("--python-platform", "x86_64-pc-windows-msvc", "--python-version", wine.PYTHON_VERSION)
        place = ("--python", toolbox.FOLDER, "--target", self.site_packages)
        toolbox.uv_install(*place, *platform, "--only-binary", ":all:", *(f"-r{path}" for path in requirements))
        self._compile(wine.PYTHON / "Lib")

    def _compile(self, folder: Path) -> None:
        # Bytecode is the same on every system, and compiling it outside Wine is several times quicker.
        if sys.version.startswith(f"{wine.PYTHON_VERSION}."):
            subprocess.call([sys.executable, "-W", "ignore", "-m", "compileall", "-qq", "-j0", folder])
        else:
            super()._compile(folder)

    def definitions(self) -> dict[str, str | Path]:
        return {
            "SPAWNLOADER_OTHER_PYTHON": wine.PYTHON,
            "CMAKE_INCLUDE_PATH": header_libraries(),
            "SPAWNLOADER_DEFLATE_SOURCE": debian.source("libdeflate"),
            "SPAWNLOADER_JPEG_SOURCE": debian.source("libjpeg-turbo"),
            "SPAWNLOADER_GTest_SOURCE": "/usr/src/googletest",
        }


def choose(windows: bool) -> Target:
    return Wine() if windows and not WINDOWS else Native()
