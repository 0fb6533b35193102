"""CUDA on the driver double. tests/gpu has the same checks for a real GPU."""

import ctypes
import functools
import gc

import pytest
import torch

import cuda_double
from cuda_checks import *  # noqa: F403
from cuda_checks import picture
from spawnloader import PerformanceWarning, _native
from spawnloader._cli.doctor import cuda_checks as self_test
from spawnloader._cli.doctor.outcomes import CheckFailed
from spawnloader._core import pools
from spawnloader._cuda import routes
from spawnloader._trainer.hosts import preload
from support import CUDA_DOUBLE, eventually, in_worker, loader_of, run_python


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
    monkeypatch.setenv("SPAWNLOADER_CUDA_DRIVER", CUDA_DOUBLE)
    cuda_double.install(functools.partial(monkeypatch.setattr, raising=False))
    monkeypatch.setattr(preload, "for_objects", lambda *_: ["cuda_double"])
    cuda_double.forget_contexts()
    yield cuda_double.Machine()
    gc.collect()
    # A dropped iterator's blocks are kept until its workers have let go of them.
    eventually(lambda: pools.release_kept() or not pools._kept)
    torch.cuda.empty_cache()
    assert cuda_double.driver().double_take_violations() == 0
    assert cuda_double.driver().double_live_memory() == 0


@pytest.fixture
def _new_probes(monkeypatch):
    monkeypatch.setattr(routes, "_problems", {})


def calls(name):
    return cuda_double.driver().double_calls(name.encode())


@pytest.mark.usefixtures("_new_probes")
@pytest.mark.parametrize(
    ("flags", "route"),
    [
        ("", "vmm"),
        ("zero-on-export", "vmm"),
        ("no-vmm zero-on-export", "legacy"),
        ("no-vmm cuda-11", "legacy"),
        ("blind-vmm", "legacy"),
        ("no-vmm no-legacy", "staging"),
        ("no-vmm blind-legacy", "staging"),
    ],
)
def test_a_round_trip_of_bytes_picks_the_route(flags, route, machine, monkeypatch):
    monkeypatch.setenv("CUDA_DOUBLE", flags)
    assert routes.choose(0) == route
    if route != "vmm":
        monkeypatch.setenv(routes.VARIABLE, "vmm")
        with pytest.raises(RuntimeError, match=r"vmm does not work on this machine: .*(not support|came back)"):
            routes.choose(0)
    monkeypatch.setenv(routes.VARIABLE, "pigeon")
    with pytest.raises(ValueError, match="one of vmm, legacy, staging"):
        routes.choose(0)


@pytest.mark.usefixtures("_new_probes")
@pytest.mark.parametrize("process", ["trainer", "probe"])
def test_a_probe_that_ran_out_of_memory_is_made_again(process, machine, monkeypatch):
    with monkeypatch.context() as patch:
        if process == "probe":
            patch.setenv("CUDA_DOUBLE", "no-room-to-open")
        else:
            cuda_double.driver().double_limit_memory(ctypes.c_int64(0))
        try:
            assert routes.choose(0) == "staging"
        finally:
            cuda_double.driver().double_limit_memory(ctypes.c_int64(-1))
    assert routes.choose(0) == "vmm"


def test_a_dataset_that_does_not_fit_is_read_in_the_trainer(machine):
    held = picture(0).to(machine.ordinal)
    routes.choose(machine.ordinal)
    cuda_double.driver().double_limit_memory(ctypes.c_int64(0))
    try:
        with pytest.warns(PerformanceWarning, match="in this process.*no room on cuda:1 for the workers"):
            [batch] = loader_of(lambda _: held.cpu(), 1, 1)
        assert torch.equal(batch, picture(0))
    finally:
        cuda_double.driver().double_limit_memory(ctypes.c_int64(-1))


def test_uploading_to_one_device_makes_no_context_on_another(machine):
    assert len(list(loader_of(picture, 3, device="cuda:1"))) == 3
    assert [torch._C._cuda_hasPrimaryContext(ordinal) for ordinal in (0, 1)] == [False, True]


@pytest.mark.many_starts
def test_many_tensors_take_few_blocks_and_overlapping_views_few_copies(machine):
    routes.choose(machine.ordinal)
    large = [torch.full((300_000,), index, dtype=torch.int32).to(machine.ordinal) for index in range(40)]
    signal = torch.arange(500_000).to(machine.ordinal)
    windows = [signal[start : start + 400_000] for start in range(0, 100_000, 5000)]
    blocks, copies = calls("cuMemCreate"), calls("cuMemcpy")
    ends = in_worker(lambda: [int(each[-1:].cpu()) for each in (*large, *windows)])
    assert ends == [*range(40), *range(399_999, 499_999, 5000)]
    assert calls("cuMemCreate") - blocks <= 14
    assert calls("cuMemcpy") - copies <= 42


@pytest.mark.many_starts
def test_a_worker_may_drop_a_tensor_that_the_device_still_reads(machine):
    held = [picture(0).to(machine.ordinal)]

    def replace():
        held[0] = held[0].clone()
        gc.collect()
        return held[0].cpu(), cuda_double.driver().double_take_violations()

    values, violations = in_worker(replace)
    assert torch.equal(values, picture(0))
    assert violations == 0


@pytest.mark.many_starts
def test_the_self_tests_cuda_checks_pass_and_see_a_wrong_byte(machine, monkeypatch):
    assert self_test.device()["batches"] == self_test.route("legacy")["batches"] == 24
    copy = _native.Uploader.copy
    monkeypatch.setattr(
        _native.Uploader, "copy", lambda self, to, source, size, segment: copy(self, to + 1, source, size - 1, segment)
    )
    with pytest.raises(CheckFailed, match="an uploaded batch was wrong"):
        self_test.device()


def test_a_handle_is_opened_once_for_each_block_and_no_device_memory_is_no_fault(machine):
    routes.choose(1)

    def sample(index):
        return (picture(0) + index).to(machine.ordinal), calls("cuMemImport")

    cuda_double.driver().double_fail(b"cuMemGetAllocationGranularity", 0)
    batches = list(loader_of(sample, 60, 1))
    assert cuda_double.driver().double_fail(b"", -1) == 0
    assert 1 <= batches[-1][1] <= 5
    assert all(torch.equal(tensor.cpu(), picture(0) + index) for index, (tensor, _) in enumerate(batches))


@pytest.mark.parametrize(
    ("flags", "driver", "complaint"),
    [("old", CUDA_DOUBLE, "too old"), ("no-device", CUDA_DOUBLE, "no GPU"), ("", "absent", "no NVIDIA driver")],
)
def test_a_driver_that_cannot_serve_says_why(flags, driver, complaint):
    code = "from spawnloader import _native; _native.Device(0)"
    assert complaint in run_python("-c", code, code=1, env={"CUDA_DOUBLE": flags, "SPAWNLOADER_CUDA_DRIVER": driver})[1]
