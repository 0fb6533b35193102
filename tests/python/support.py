"""Helpers for the trainer's side of tests."""

import collections
import ctypes
import dataclasses
import multiprocessing
import os
import runpy
import subprocess
import sys
import textwrap
import time
from collections.abc import Mapping
from pathlib import Path

import psutil

import spawnloader
from calls import Calls, same
from spawnloader._core import pools
from spawnloader._transfer import snapshots

HAS_FORK = "fork" in multiprocessing.get_all_start_methods()
STOCK_METHOD = "fork" if HAS_FORK else "spawn"
ROOT = Path(__file__).parents[2]
WINDOWS = sys.platform == "win32"
PRESET = "linux" if not WINDOWS else "mingw" if "WINEPREFIX" in os.environ else "msvc"
FASHION_MNIST = Path(ROOT.anchor, "usr/share/datasets/fashion-mnist")
EXAMPLES = ROOT / ".dev/build" / f"examples-{PRESET}"
BUILT = ROOT / ".dev/build" / PRESET / "bin"
CUDA_DOUBLE = str(BUILT / "double" / ("nvcuda.dll" if WINDOWS else "libcuda.so.1"))


def is_gone(pid):
    try:
        return not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"not within {seconds} s; the pool is {pools.pool().view()}"
        time.sleep(0.005)


def host_states():
    return [state for _, state, _ in pools.pool().view()[0]]


def host_pids():
    return {pid for pid, _, _ in pools.pool().view()[0]}


def open_handles():
    """How many there are of each kind."""
    if sys.platform != "win32":
        links = [os.path.realpath(f"/proc/self/fd/{number}") for number in os.listdir("/proc/self/fd")]
        return collections.Counter(link.rpartition("/")[2].partition(":")[0] for link in links if ":" in link)

    def ask(handle, question):
        answer = ctypes.create_string_buffer(2000)
        failed = ctypes.windll.ntdll.NtQueryObject(handle, question, answer, len(answer), None)
        return "" if failed else ctypes.c_wchar_p.from_buffer(answer, 8).value

    # Wine does not count them, so try every value. MinGW's locks make nameless events when they first have to wait.
    kinds = ((ask(handle, 2), handle) for handle in range(4, 4096, 4))
    return collections.Counter(
        kind for kind, handle in kinds if kind and (kind not in ("Event", "Semaphore") or ask(handle, 1))
    )


def assert_same(ours, stock, path="batch"):
    """The same types, structure, strides and bits."""
    import numpy as np
    import torch

    assert type(ours) is type(stock), path
    if isinstance(stock, torch.Tensor):
        describe = lambda t: (t.dtype, t.shape, t.layout, t.requires_grad)
        assert describe(ours) == describe(stock), path
        if stock.layout is torch.strided and stock.numel():
            strides = lambda t: [stride for stride, size in zip(t.stride(), t.shape) if size > 1]
            assert strides(ours) == strides(stock), path
        bits = lambda t: (
            t.detach().to_dense().resolve_conj().resolve_neg().clone().reshape(-1).contiguous().view(torch.uint8)
        )
        assert torch.equal(bits(ours), bits(stock)), path
    elif isinstance(stock, np.ndarray):
        describe = lambda a: (a.dtype, a.shape, a.flags.writeable, a.flags.f_contiguous)
        assert describe(ours) == describe(stock), path
        assert ours.tolist() == stock.tolist() if stock.dtype.hasobject else ours.tobytes() == stock.tobytes(), path
    elif isinstance(stock, Mapping):
        assert list(ours) == list(stock), path
        for key in stock:
            assert_same(ours[key], stock[key], f"{path}[{key!r}]")
    elif isinstance(stock, list | tuple):
        assert len(ours) == len(stock), path
        for position, pair in enumerate(zip(ours, stock)):
            assert_same(*pair, f"{path}[{position}]")
    elif dataclasses.is_dataclass(stock):
        assert_same(vars(ours), vars(stock), path)
    else:
        assert ours == stock, path


def write(name, source):
    path = Path(name).absolute()
    assert Path(name).is_absolute() or not ROOT.samefile("."), "this would write into the checkout: use `folder`"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(source), encoding="utf-8")
    return path


def run_as_main(source):
    """Runs a script in this process, which saves starting torch and hosts again. Returns its globals."""
    return runpy.run_path(str(write("script.py", source)), run_name="__main__")


def start_python(*arguments, **options):
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parent), **options.pop("env", {})}
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, *map(str, arguments)], env=environment, text=True, **streams | options)


def run_python(*arguments, code=0, given=None, seconds=280, **options):
    """Returns what a new interpreter wrote to stdout and stderr."""
    if given is not None:
        options["stdin"] = subprocess.PIPE
    with start_python(*arguments, **options) as process:
        try:
            output, errors = process.communicate(given, timeout=seconds)
        finally:
            process.kill()
    assert process.returncode == code, output + errors
    return output, errors


def loader_of(function, length=4, workers=2, **options):
    """Its batches are the function's results, exactly as they are."""
    options = {"batch_size": None, "collate_fn": same, **options}
    return spawnloader.DataLoader(Calls(function, length), num_workers=workers, **options)


def in_worker(function, **options):
    """What a function without arguments returns in a worker."""
    [(result, pid)] = loader_of(lambda _: (function(), os.getpid()), 1, 1, **options)
    assert pid != os.getpid()
    return result


def snapshot_bytes(loader):
    """The size of the shared copies of arrays that its latest iterator has made or reused."""
    return sum(each.segment.size for each in loader._spawnloader.snapshots if type(each) is snapshots.Snapshot)
