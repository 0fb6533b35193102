"""Finds out whether this installation can start a worker and move a batch, and what it runs on."""

import importlib
import importlib.metadata
import os
import platform
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from spawnloader._cli.doctor.outcomes import CheckFailed
from spawnloader._core import extension

_SECONDS = 120


class Report(dict[str, Any]):
    def __init__(self) -> None:
        super().__init__()
        self.problems: list[dict[str, str]] = []

    def complain(self, problem: object, fix: str) -> None:
        self.problems.append({"problem": str(problem), "fix": fix})


class _Probe:
    def __len__(self) -> int:
        return 2

    def __getitem__(self, index: int) -> Any:
        import torch

        from spawnloader import _native

        return torch.arange(50_000) + index, os.getpid(), _native.private_memory()


def _versions(report: Report) -> None:
    report |= {"python": f"{platform.python_version()} at {sys.executable}", "system": platform.platform()}
    report["cores"] = os.cpu_count()
    for name in ("spawnloader", "torch", "numpy"):
        try:
            report[name] = importlib.metadata.version(name)
        except importlib.metadata.PackageNotFoundError:
            report[name] = "unknown"
    extension.require()
    from spawnloader import _native

    if _native.is_under_wine():
        report["system"] += ", under Wine"


def _torch(report: Report) -> None:
    torch, numpy = map(importlib.import_module, ("torch", "numpy"))
    importlib.import_module("spawnloader._compat.torch_internals")
    report |= {"torch": str(torch.__version__), "numpy": numpy.__version__}
    try:
        torch.from_numpy(numpy.zeros(1))
    except RuntimeError as error:
        report.complain(f"torch cannot use this NumPy: {error}", 'upgrade torch, or run: pip install "numpy<2"')


def _fast_paths(report: Report) -> None:
    try:
        vision = importlib.import_module("spawnloader._vision")
    except ImportError as error:
        report["native_pipelines"] = "none"
        report.complain(f"the extension for native pipelines does not load: {error}", "install spawnloader's wheel")
        return
    decoder = "libjpeg-turbo" if vision.jpeg_has_simd() else "Pillow"
    report["native_pipelines"] = f"{vision.vector_paths()[0]} kernels, JPEG files by {decoder}"
    if not vision.jpeg_has_simd():
        report.complain(
            "this build's libjpeg-turbo lacks its SIMD code, so JPEG files load more slowly",
            "install NASM, and then spawnloader again",
        )


def _worker(report: Report) -> None:
    import torch

    import spawnloader
    from spawnloader import _native
    from spawnloader._core import pools
    from spawnloader._trainer.hosts import launch

    start = time.perf_counter()
    probe: Any = _Probe()
    [(values, pids, memory)] = spawnloader.DataLoader(probe, 2, num_workers=1, timeout=_SECONDS)
    if not torch.equal(values, torch.arange(50_000) + torch.arange(2)[:, None]) or os.getpid() in pids:
        report.complain("a worker's batch was wrong", "report this, with the output of doctor --json")
    report["first_batch_seconds"] = round(time.perf_counter() - start, 2)
    if any(Path(program) == extension.HOST_PROGRAM for _, _, program in pools.pool().view()[0]):
        report["hosted_by"] = "spawnloader-host"
    else:
        why = launch.why_not_the_executable() or "spawnloader-host was refused, or could not load this Python"
        report["hosted_by"] = f"the interpreter, which works as well, because {why}"
    # Windows enlarges its paging file when it has to, so what is free now is not the limit there.
    headroom = _native.commit_headroom() if sys.platform == "win32" else _native.memory_headroom()
    each = int(memory.max())
    fitting = headroom // each + 1
    report |= {"worker_memory_mb": each >> 20, "headroom_mb": headroom >> 20, "workers_that_fit": fitting}
    if fitting < min(os.cpu_count() or 1, 8):
        report.complain(
            f"only {fitting} workers fit: {_native.describe_system_memory()}",
            "close other programs, or enlarge the paging file",
        )


def _cuda(report: Report) -> None:
    import torch

    from spawnloader import _native
    from spawnloader._cuda import gpu, routes

    report["torch_cuda"] = torch.version.cuda or "none"
    try:
        version, devices = _native.describe_driver()
    except _native.CudaError as error:
        report["driver"] = str(error)
        if "too old" in str(error):
            report.complain(error, "update the NVIDIA driver")
        return
    report["driver"] = f"for CUDA {gpu.version_text(version)}, with {devices} devices"
    report["cuda_route"] = route = routes.choose(0)
    for better in routes.ROUTES[: routes.ROUTES.index(route)]:
        report[f"why_not_{better}"] = routes.problem_with(0, better) or f"{routes.VARIABLE} is set"
    try:
        gpu.require()
    except RuntimeError as error:
        report.complain(
            error, "install the torch for your driver's CUDA version from pytorch.org, or update the driver"
        )


# Each step, with the fix to suggest if it raises. A step runs only if all before it have succeeded.
_STEPS: tuple[tuple[Callable[[Report], None], str], ...] = (
    (_versions, "install the wheel for this Python and system: pip install --force-reinstall --no-deps spawnloader"),
    (_torch, "install a torch that works with this Python; on Windows it needs the Visual C++ redistributable"),
    (_fast_paths, "install spawnloader again"),
    (_worker, "allow this Python to start processes in your antivirus or policy, or report this with doctor --json"),
    (_cuda, "update the NVIDIA driver, or set SPAWNLOADER_CUDA_ROUTE=staging"),
)


def examine() -> Report:
    report = Report()
    for step, fix in _STEPS:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                step(report)
        except Exception as error:
            report.complain(error, fix)
            break
    return report


def check() -> dict[str, Any]:
    """The self-test's first check."""
    report = examine()
    if report.problems:
        raise CheckFailed("; ".join(f"{each['problem']} (fix: {each['fix']})" for each in report.problems), report)
    return report
