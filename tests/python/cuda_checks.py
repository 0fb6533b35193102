"""Tests that run both on the driver double and on a real GPU. Each of those modules defines the fixture `machine`."""

import collections
import contextlib
import dataclasses

import pytest
import torch

from calls import die_once
from spawnloader._cuda import gpu, routes
from support import assert_same, in_worker, loader_of

Pair = collections.namedtuple("Pair", "image label")


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    inner: object


def picture(index):
    """Every byte depends on the index, and the size grows."""
    return torch.arange((6000 + 300 * index) * 3, dtype=torch.int32).mul(2654435761 % 2**31).add(index).view(3, -1)


def home(machine, tensor):
    assert gpu.ordinal_of(tensor) == machine.ordinal
    return gpu.to_host(tensor)


@pytest.mark.filterwarnings("ignore:spawnloader. restart")
@pytest.mark.parametrize("route", routes.ROUTES)
def test_cuda_tensors_cross_both_ways_past_a_stalled_reader_and_a_killed_worker(route, machine, monkeypatch, tmp_path):
    monkeypatch.setenv(routes.VARIABLE, route)
    held = [gpu.to_device(picture(index), machine.ordinal) for index in (1, 2)]

    class Dies:
        def __reduce__(self):  # While the batch's other tensors are being copied.
            die_once(tmp_path, "once")
            return int, ()

    def sample(index):
        made = [gpu.to_device(each, machine.ordinal) for each in (picture(index), picture(index).t(), torch.ones(0))]
        return *made, held[index % 2], Dies() if index == 15 else 0

    with loader_of(sample, 30, 1, max_restarts=1, persistent_workers=True) as loader, machine.side_stream():
        next(iter(loader))  # An epoch that is left early, with blocks still lent.
        kept = []
        for batch in loader:
            machine.stall()
            kept.append(batch)
        assert (loader.stats()["cuda_route"], loader.stats()["restarts"]) == (route, 1)
        loader.close()
        for index, batch in enumerate(kept):
            expected = [picture(index), picture(index).t(), torch.ones(0), picture(1 + index % 2)]
            assert_same([home(machine, each) for each in batch[:4]], expected)


@pytest.mark.parametrize("stream", ["default", "side"])
def test_device_gives_whole_batches_to_a_stalled_reader(stream, machine):
    def sample(index):
        image = picture(index)
        return {"pair": Pair(image, torch.tensor(index)), "deep": [Frozen((image.t(), "text"))], "array": image.numpy()}

    with contextlib.ExitStack() as stack:
        if stream == "side":
            stack.enter_context(machine.side_stream())
        copies = []
        for batch in loader_of(sample, 40, device=f"cuda:{machine.ordinal}"):
            machine.stall()
            turned, text = batch["deep"][0].inner
            assert (type(batch["pair"]), type(batch["deep"][0]), text) == (Pair, Frozen, "text")
            assert batch["array"].flags.owndata
            copies.append([machine.copy(each) for each in (*batch["pair"], turned)])
        for index, tensors in enumerate(copies):
            assert_same(
                [home(machine, each) for each in tensors], [picture(index), torch.tensor(index), picture(index).t()]
            )


def test_an_error_keeps_its_place_among_uploaded_batches(machine):
    batches = iter(loader_of(lambda index: torch.tensor(6 // (index - 2)), 5, device=f"cuda:{machine.ordinal}"))
    assert [int(home(machine, next(batches))) for _ in range(2)] == [-3, -6]
    with pytest.raises(ZeroDivisionError):
        next(batches)
    assert [int(home(machine, batch)) for batch in batches] == [6, 3]


def test_a_worker_that_does_not_use_cuda_gets_no_context(machine):
    assert in_worker(lambda: machine.has_context(), device=f"cuda:{machine.ordinal}") is False
