"""CUDA on the driver double. tests/gpu has the same checks for a real GPU."""

import gc

import pytest
import torch

import cuda_double
from cuda_checks import *  # noqa: F403
from cuda_checks import picture
from spawnloader._core import pools
from spawnloader._cuda import gpu, routes
from support import BUILT, WINDOWS, loader_of, run_python

DOUBLE = str(BUILT / "double" / ("nvcuda.dll" if WINDOWS else "libcuda.so.1"))


@pytest.fixture(scope="module")
def _own_hosts():
    """A host that has imported the double is of no use to other tests."""
    shared, pools._pools = pools._pools, {}
    yield
    pools.close()
    pools._pools = shared


@pytest.fixture
def machine(monkeypatch, _own_hosts):
    torch.cuda.is_available()  # So that torch has looked for a driver before there is one.
    monkeypatch.setenv("SPAWNLOADER_CUDA_DRIVER", DOUBLE)
    cuda_double.install(monkeypatch.setattr)
    violations = cuda_double.driver().double_violations()
    yield cuda_double.Machine()
    gc.collect()
    pools.release_kept()
    cuda_double.free_everything()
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
