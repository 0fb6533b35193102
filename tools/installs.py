"""Installs the package as users do, into clean environments outside the checkout, and runs it there."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tools import toolbox, wheels, wine
from tools.shell import ROOT, Command, quietly, say, with_path
from tools.targets import Wine

# The ends of the range that pyproject.toml declares.
_RANGE = {"3.10": ("torch==2.1.2", "numpy==1.24.4", "pillow==9.3.0"), "3.14": ("torch==2.16.0", "numpy>=2")}
_TESTS = (
    "python/api/test_parity.py",
    "python/trainer/test_seeding.py",
    "python/trainer/test_stats.py",
    "python/pipelines",
    "python/tensors",
    "python/transfer/test_definitions.py",
    "python/transfer/test_instances.py",
    "python/transfer/test_large_data.py",
    "python/transfer/test_light_hosts.py",
    "fork_parity/test_scripts.py",
)
_WINDOWS_TESTS = ("python/windows", "slow/test_windows_setups.py")
_PACKAGES = ("torchvision", "pytest", "pytest-timeout", "hypothesis", "psutil", "uv", "opencv-python-headless")
_HAS_NO_TEST_HOOKS = (
    "from spawnloader import _native, _vision; "
    "assert not {'inject_memory_failures', 'use_vector_path'} & {*dir(_native), *dir(_vision)}"
)
_RUNS: tuple[Command, ...] = (
    ("-c", _HAS_NO_TEST_HOOKS),
    ("-m", "spawnloader", "doctor", "--self-test"),
    ("-m", "spawnloader", "demo", "--workers", "2", "--epochs", "1", "--samples", "2000"),
)


def _pytest(windows: bool) -> Command:
    paths = (ROOT / "tests" / path for path in (*_TESTS, *(_WINDOWS_TESTS if windows else ())))
    return ("-m", "pytest", "-q", "--tb=short", "--disable-warnings", *paths)


def check_wheels(windows: bool) -> bool:
    wheels.build(windows, list(_RANGE))
    if windows:  # Its tests load DLLs that no wheel holds.
        (target := Wine()).prepare()
        target.build("spawnloader_test_libraries")
    passed = True
    for version, pins in _RANGE.items():
        say(f"Python {version} with {' '.join(pins)}")
        with tempfile.TemporaryDirectory() as place:
            wheel = wheels.find(version, windows)
            python = _environment(Path(place) / "clean", version, windows, wheel, *pins, *_PACKAGES)
            for arguments in (*_RUNS, _pytest(windows)):
                code = (
                    wine.run([python, *arguments], cwd=Path(place), home=python.parent)
                    if windows
                    # These Pythons have no shared library, so only a seed gives hosts the trainer's string hashes.
                    else subprocess.call([python, *arguments], cwd=place, env=os.environ | {"PYTHONHASHSEED": "1"})
                )
                passed &= code == 0
    return passed


def check_pythons() -> bool:
    """Bytecode differs between versions, so the code that reads it is tested on each. That needs no build."""
    toolbox.prepare()
    # The package's own __init__ would load the extension.
    program = (
        "import sys, types, pytest; package = sys.modules['spawnloader'] = types.ModuleType('spawnloader'); "
        "package.__path__ = ['python/spawnloader']; "
        "sys.exit(pytest.main(['-q', '--noconftest', 'tests/python/core/test_bytecode.py']))"
    )
    passed = True
    for version in wheels.VERSIONS:
        say(f"Python {version}")
        python = wheels.python_folder(version, False) / "bin/python"
        tools = ("--with", "pytest", "--with", "pytest-timeout")
        command: Command = [toolbox.BIN / "uv", "run", "-q", "--no-project", "--python", python, *tools, "python", "-B"]
        passed &= subprocess.call([*command, "-c", program], cwd=ROOT) == 0
    return passed


def _environment(folder: Path, version: str, windows: bool, *packages: str | Path) -> Path:
    base = wheels.python_folder(version, windows)
    if not windows:
        quietly([toolbox.BIN / "uv", "venv", "--python", base / "bin/python", folder])
        toolbox.uv_install("--python", folder, "--compile-bytecode", *packages)
        return folder / "bin/python"
    wine.prepare()
    # Without WMI, which crashes Wine 8. Python then asks the system in other ways.
    shutil.copytree(base, folder, ignore=shutil.ignore_patterns("_wmi.pyd"))
    # Wine 8 also lacks CopyFile2, which shutil calls from Python 3.12 if it is there.
    (folder / "Lib/sitecustomize.py").write_text("import _winapi\n\nvars(_winapi).pop('CopyFile2', None)\n")
    platform = ("--python-platform", "x86_64-pc-windows-msvc", "--python-version", version, "--only-binary", ":all:")
    # Bytecode is the same on every system, and the Python for Linux is quicker at it.
    twin = wheels.python_folder(version, False) / "bin/python"
    toolbox.uv_install("--python", twin, "--target", folder / "Lib/site-packages", *platform, *packages)
    subprocess.call([twin, "-W", "ignore", "-m", "compileall", "-qq", "-j0", folder / "Lib"])
    return folder / "python.exe"


def check_source() -> bool:
    """`pip install git+file://...`, which builds the last commit with nothing from dev.py; then plain CMake."""
    with tempfile.TemporaryDirectory() as place:
        folder = Path(place)
        quietly([toolbox.BIN / "uv", "venv", "--seed", "--python", sys.executable, folder / "clean"])
        python = folder / "clean/bin/python"
        # uv is quicker than pip. With torchvision, the self-test and the demo run native pipelines.
        toolbox.uv_install("--python", python, "--compile-bytecode", "torch", "torchvision")
        quietly([python, "-m", "pip", "install", f"git+{ROOT.as_uri()}"], cwd=folder)
        steps: list[Command] = [
            ["-S", ROOT, "-B", "build"],
            ["--build", "build", "--parallel", "2"],
            ["--install", "build", "--prefix", "install"],
            ["-S", ROOT / "examples/cpp", "-B", "examples", f"-DCMAKE_PREFIX_PATH={folder / 'install'}"],
            ["--build", "examples", "--target", "squares", "shortest"],
        ]
        for step in steps:
            quietly([toolbox.BIN / "cmake", *step], env=with_path(toolbox.BIN), cwd=folder)
        runs: list[Command] = [[folder / "examples/shortest"], *([python, *arguments] for arguments in _RUNS)]
        return all(subprocess.call(run, cwd=folder) == 0 for run in runs)
