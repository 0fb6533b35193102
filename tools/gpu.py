"""The GPU tests, here or from a bundle on a machine that has only Python 3.12 and torch."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tools import toolbox, wheels
from tools.shell import DEV, ROOT, SetupError, say
from tools.targets import Native

BUNDLE = DEV / "gpu-bundle"
_VERSION = "3.12"


def bundle() -> int:
    wheels.build(False, [_VERSION])
    shutil.rmtree(BUNDLE, ignore_errors=True)
    [wheel] = wheels.DIST.glob(f"*-cp{_VERSION.replace('.', '')}-manylinux*.whl")
    place = ("--python", wheels.python_folder(_VERSION, False) / "bin/python", "--target", BUNDLE)
    toolbox.uv_install(*place, "--no-deps", wheel)
    toolbox.uv_install(*place, "cloudpickle", "hypothesis", "pytest", "pytest-timeout", "tqdm")
    say(f"copy the checkout with {BUNDLE.relative_to(ROOT)} to the machine, and run: python dev.py gpu-test")
    return 0


def test() -> int:
    python, environment = Path(sys.executable), dict(os.environ)
    if BUNDLE.is_dir() and not Native.python.exists():
        environment["PYTHONPATH"] = str(BUNDLE)
    else:
        Native().prepare()
        python = Native.python

    def run(*arguments: str) -> int:
        return subprocess.call([python, *arguments], env=environment, cwd=ROOT)

    if run("-c", "import sys; from spawnloader._cuda import gpu; sys.tracebacklimit = 0; gpu.require()"):
        raise SetupError("the GPU tests need a GPU, and did not run")
    tests = run("-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/gpu")
    return run("-m", "spawnloader", "bench", "gpu", "gpu-tensors", "--workers", "8", "--rounds", "3") or tests
