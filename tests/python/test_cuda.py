"""CUDA on the driver double, and what happens without a driver. tests/gpu has the same checks for a real GPU."""

import gc
import threading
import time

import pytest
import torch

import cuda_double
from cuda_checks import *  # noqa: F403
from cuda_checks import Frozen, Pair, picture
from spawnloader import _runtime, _torch
from spawnloader._cuda import gpu, routes
from support import BUILT, WINDOWS, assert_same, loader_of, run_python

DOUBLE = str(BUILT / "double" / ("nvcuda.dll" if WINDOWS else "libcuda.so.1"))


@pytest.fixture(scope="module")
def _own_hosts():
    """Their environment differs, so the other tests' hosts would all be retired."""
    shared, _runtime._pools = _runtime._pools, {}
    yield
    _runtime.close()
    _runtime._pools = shared


@pytest.fixture
def machine(monkeypatch, _own_hosts):
    torch.cuda.is_available()  # So that torch has looked for a driver before there is one.
    monkeypatch.setenv("SPAWNLOADER_CUDA_DRIVER", DOUBLE)
    cuda_double.install(monkeypatch.setattr)
    violations = cuda_double.driver().double_violations()
    yield cuda_double.Machine()
    gc.collect()
    _runtime.drop_what_was_kept()
    calls = lambda name: cuda_double.driver().double_calls(name.encode())
    assert cuda_double.driver().double_violations() == violations
    assert calls("cuMemCreate") + calls("cuMemImport") == calls("cuMemRelease")
    assert calls("cuMemHostRegister") == calls("cuMemHostUnregister")


@pytest.mark.parametrize(
    ("flags", "route"),
    [
        ("", "vmm"),
        ("zero-on-export", "vmm"),
        ("no-vmm zero-on-export", "legacy"),
        ("blind-vmm", "legacy"),
        ("no-vmm blind-legacy", "staging"),
    ],
)
def test_a_round_trip_of_bytes_picks_the_route(flags, route, machine, monkeypatch):
    monkeypatch.setenv("CUDA_DOUBLE", flags)
    routes.problem_with.cache_clear()
    try:
        assert routes.choose(0) == route
        if route != "vmm":
            monkeypatch.setenv(routes.VARIABLE, "vmm")
            with pytest.raises(RuntimeError, match=r"vmm does not work on this machine: .*(not support|came back)"):
                routes.choose(0)
        monkeypatch.setenv(routes.VARIABLE, "pigeon")
        with pytest.raises(ValueError, match="one of vmm, legacy, staging"):
            routes.choose(0)
    finally:
        routes.problem_with.cache_clear()


def test_a_handle_is_opened_once_for_each_block_and_no_device_memory_is_no_fault(machine):
    routes.choose(1)

    def sample(index):
        return gpu.to_device(picture(0) + index, machine.ordinal), cuda_double.driver().double_calls(b"cuMemImport")

    cuda_double.driver().double_fail(b"cuMemGetAllocationGranularity", 0)
    batches = list(loader_of(sample, 60, 1))
    assert cuda_double.driver().double_fail(b"", -1) == 0
    assert 1 <= batches[-1][1] <= 5
    assert all(torch.equal(gpu.to_host(tensor), picture(0) + index) for index, (tensor, _) in enumerate(batches))


@pytest.mark.parametrize(
    ("flags", "driver", "complaint"),
    [("old", DOUBLE, "too old"), ("no-device", DOUBLE, "no GPU"), ("", "absent", "no NVIDIA driver")],
)
def test_a_driver_that_cannot_serve_says_why(flags, driver, complaint):
    code = "from spawnloader import _native; _native.Device(0)"
    assert complaint in run_python("-c", code, code=1, env={"CUDA_DOUBLE": flags, "SPAWNLOADER_CUDA_DRIVER": driver})[1]


def test_a_device_that_is_not_there_is_refused_when_the_loader_is_made(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(RuntimeError, match="CUDA is not available: "):
        loader_of(int, device="cuda")
    with pytest.raises(ValueError, match="device must be like"):
        loader_of(int, device="gpu")


@pytest.mark.parametrize("workers", [0, 2])
def test_any_device_keeps_structures_and_classes(workers):
    class Plain:
        def __init__(self):
            self.tensor, self.itself = torch.ones(2), self

    packed = lambda: torch.nn.utils.rnn.pack_sequence([torch.ones(3)])
    sample = lambda _: (Pair(torch.ones(2), "text"), Frozen({"key": [torch.ones(2)]}), Plain(), packed())
    pair, frozen, plain, sequence = next(iter(loader_of(sample, 1, workers, device="meta")))
    assert all(each.is_meta for each in (pair.image, frozen.inner["key"][0], plain.tensor, sequence.data))
    assert (type(plain), sequence.batch_sizes.device.type) == (Plain, "cpu")
    assert_same(list(loader_of(picture, 2, workers, device="cpu")), [picture(0), picture(1)])


def test_pinning_is_off_the_main_thread_on_several_and_a_failure_is_itself(monkeypatch):
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda: torch.device("cuda"))
    monkeypatch.setattr(_torch, "device_setter", lambda: int)

    class Slow(int):
        def pin_memory(self):
            time.sleep(0.05)
            if self == 7:
                raise KeyError("no room")
            return int(self), threading.get_ident()

    batches = iter(loader_of(lambda index: [Slow(index)], 12, pin_memory=True))
    seen = [next(batches) for _ in range(7)]
    with pytest.raises(KeyError, match="no room"):
        next(batches)
    indices, threads = zip(*(batch[0] for batch in (*seen, *batches)))
    assert indices == (0, 1, 2, 3, 4, 5, 6, 8, 9, 10, 11)
    assert len(set(threads)) > 1
    assert threading.get_ident() not in threads
