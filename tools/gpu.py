"""The GPU tests, here or from a bundle on a machine that has only Python, torch and NumPy."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from tools import toolbox, wheels
from tools.shell import DEV, ROOT, WINDOWS, SetupError, say
from tools.targets import Native

BUNDLES = DEV / "gpu-bundle"
DEFAULT_VERSION = "3.12"
_REPORT = DEV / "gpu-self-test.json"
_CUDA_CHECKS = ("installation", "cuda-device", "cuda-pin-memory", "cuda-vmm", "cuda-legacy", "cuda-staging")
# Each step with its limit in seconds. Together they stay within ten minutes, so that a hang costs only its own step.
_STEPS: dict[str, tuple[int, tuple[str, ...]]] = {
    "tests": (270, ("-m", "pytest", "-v", "--timeout=90", "-p", "no:cacheprovider", "tests/gpu")),
    "self-test": (100, ("-m", "spawnloader", "doctor", "--report", str(_REPORT), "--self-test", *_CUDA_CHECKS)),
    "benchmark": (190, ("-m", "spawnloader", "bench", "gpu", "gpu-tensors", "--workers", "8", "--rounds", "2")),
}


def _bundle_for(version: str, windows: bool) -> Path:
    return BUNDLES / f"{'windows' if windows else 'linux'}-{version}"


def bundle(windows: bool, versions: Sequence[str]) -> int:
    wheels.build(windows, versions)
    for version in versions:
        shutil.rmtree(folder := _bundle_for(version, windows), ignore_errors=True)
        platform = "x86_64-pc-windows-msvc" if windows else "x86_64-manylinux_2_28"
        target = ("--python-platform", platform, "--python-version", version, "--only-binary", ":all:")
        place = ("--python", toolbox.FOLDER, "--target", folder, *target)
        toolbox.uv_install(*place, "--no-deps", wheels.find(version, windows))
        toolbox.uv_install(*place, "cloudpickle", "hypothesis", "psutil", "pytest", "pytest-timeout", "tqdm")
    say(f"copy the checkout with {BUNDLES.relative_to(ROOT)} to the machine, and run: python dev.py gpu-test")
    return 0


def _python_and_environment() -> tuple[Path, dict[str, str]]:
    if not BUNDLES.is_dir() or Native.python.exists():
        Native().prepare()
        return Native.python, dict(os.environ)
    version = "{}.{}".format(*sys.version_info)
    if not (folder := _bundle_for(version, WINDOWS)).is_dir():
        raise SetupError(
            f"the bundle is for {', '.join(sorted(each.name for each in BUNDLES.iterdir()))}, and not for this Python. "
            f"Make one with: python dev.py gpu-bundle {'--windows ' * WINDOWS}--python {version}"
        )
    return Path(sys.executable), {**os.environ, "PYTHONPATH": str(folder)}


def test() -> int:
    python, environment = _python_and_environment()

    def passes(seconds: int, arguments: Sequence[str]) -> bool:
        try:
            return subprocess.call([python, *arguments], env=environment, cwd=ROOT, timeout=seconds) == 0
        except subprocess.TimeoutExpired:
            say(f"stopped after {seconds} s")
            return False

    if not passes(35, ["-c", "import sys; from spawnloader._cuda import gpu; sys.tracebacklimit = 0; gpu.require()"]):
        raise SetupError("the GPU tests need a GPU, and did not run")
    failed = False
    for name, step in _STEPS.items():
        start = time.monotonic()
        passed = passes(*step)
        say(f"{name}: {'passed' if passed else 'FAILED'} in {time.monotonic() - start:.0f} s")
        failed |= not passed
    return int(failed)
