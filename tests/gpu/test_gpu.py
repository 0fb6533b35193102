"""The CUDA checks on a real GPU. Without one they fail."""

import contextlib

import pytest
import torch

import spawnloader
from cuda_checks import *  # noqa: F403
from cuda_checks import picture
from spawnloader._cuda import gpu
from support import loader_of


class Machine:
    def __init__(self):
        self.ordinal = torch.cuda.device_count() - 1

    def stall(self):
        with torch.cuda.device(self.ordinal):
            torch.cuda._sleep(20_000_000)

    @contextlib.contextmanager
    def memory_taken_by_torch(self):
        """Leaves all but a little of the free device memory in torch's cache."""
        held, size = [], 1 << 30
        for _ in range(10):  # Windows lets allocations spill into system memory, so stop at what is free.
            while torch.cuda.mem_get_info(self.ordinal)[0] > size + (2 << 20):
                held.append(torch.empty(size, dtype=torch.uint8, device=self.ordinal))
            size //= 2
        del held
        yield
        torch.cuda.empty_cache()


@pytest.fixture
def machine():
    gpu.require()
    return Machine()


def test_pinned_batches_survive_a_late_non_blocking_copy(machine):
    copies = []
    for batch in loader_of(picture, 60, pin_memory=True):
        assert batch.is_pinned()
        machine.stall()
        copies.append(batch.to(machine.ordinal, non_blocking=True))
    assert all(torch.equal(copy.cpu(), picture(index)) for index, copy in enumerate(copies))


def test_an_uploading_loader_does_not_make_other_batches_look_pinned(machine):
    pairs = zip(loader_of(picture, 30, device="cuda"), loader_of(picture, 30))
    assert not any(plain.is_pinned() for _, plain in pairs)


def test_dead_workers_leak_no_device_memory(machine):
    def free_after_a_death():
        batches = iter(loader_of(lambda _: torch.ones(1 << 24, device=machine.ordinal), 20))
        with pytest.raises(spawnloader.WorkerDied):
            for step, _ in enumerate(batches):
                if step == 8:
                    batches._workers[0].kill()
        spawnloader.shutdown()
        torch.cuda.empty_cache()
        return torch.cuda.mem_get_info(machine.ordinal)[0]

    before = free_after_a_death()
    assert free_after_a_death() > before - (64 << 20)
