"""Tests that run both on the driver double and on a real GPU. Each of those modules defines the fixture `machine`."""

import collections
import contextlib
import dataclasses

import pytest
import torch

from calls import die_once
from spawnloader._cuda import routes
from support import assert_same, in_worker, loader_of

Pair = collections.namedtuple("Pair", "image label")


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    inner: object


def picture(index):
    """Every byte depends on the index, and the size grows."""
    return torch.arange((6000 + 300 * index) * 3, dtype=torch.int32).mul(2654435761 % 2**31).add(index).view(3, -1)


def home(machine, tensor):
    assert tensor.device == torch.device("cuda", machine.ordinal)
    return tensor.cpu()


def side_stream(machine):
    return torch.cuda.stream(torch.cuda.Stream(machine.ordinal))


@pytest.mark.filterwarnings("ignore:spawnloader. restart")
@pytest.mark.parametrize("route", routes.ROUTES)
def test_cuda_tensors_cross_both_ways_past_a_stalled_reader_and_a_killed_worker(route, machine, monkeypatch, tmp_path):
    monkeypatch.setenv(routes.VARIABLE, route)
    held = [picture(index).to(machine.ordinal) for index in (1, 2)]

    class Dies:
        def __reduce__(self):  # While the batch's other tensors are being copied.
            die_once(tmp_path, "once")
            return int, ()

    def sample(index):
        made = [each.to(machine.ordinal) for each in (picture(index), picture(index).t(), torch.ones(0))]
        return *made, held[index % 2], Dies() if index == 15 else 0

    with loader_of(sample, 30, 1, max_restarts=1, persistent_workers=True) as loader, side_stream(machine):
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

    with side_stream(machine) if stream == "side" else contextlib.nullcontext():
        copies = []
        for batch in loader_of(sample, 40, device=f"cuda:{machine.ordinal}"):
            machine.stall()
            turned, text = batch["deep"][0].inner
            assert (type(batch["pair"]), type(batch["deep"][0]), text) == (Pair, Frozen, "text")
            assert not torch.from_numpy(batch["array"]).is_pinned()
            copies.append([each.clone() for each in (*batch["pair"], turned)])
        for index, tensors in enumerate(copies):
            assert_same(
                [home(machine, each) for each in tensors], [picture(index), torch.tensor(index), picture(index).t()]
            )


def test_an_object_that_moves_itself_without_blocking_is_not_overwritten(machine):
    class Custom:
        def __init__(self, moved, kept):
            self.moved, self.kept = moved, kept

        def to(self, device):
            machine.stall()
            return Custom(self.moved.to(device, non_blocking=True), self.kept)

    sample = lambda index: (Custom(picture(0) + index, picture(0) - index), picture(0))
    copies = []
    for custom, _ in loader_of(sample, 40, device=f"cuda:{machine.ordinal}"):
        copies.append([custom.moved, custom.kept.to(machine.ordinal, non_blocking=True)])
    for index, tensors in enumerate(copies):
        assert_same([home(machine, each) for each in tensors], [picture(0) + index, picture(0) - index])


def test_later_epochs_reserve_no_more_device_memory(machine):
    reserved = []
    for _ in range(4):
        batches = list(loader_of(lambda _: torch.ones(1 << 19), 6, device=f"cuda:{machine.ordinal}"))
        del batches
        torch.cuda.synchronize(machine.ordinal)
        reserved.append(torch.cuda.memory_reserved(machine.ordinal))
    assert reserved == reserved[:1] * 4


@pytest.mark.many_starts
def test_a_workers_tensors_are_ready_on_the_stream_that_takes_the_batch(machine):
    class Opaque:
        def __init__(self, tensor):
            self.tensor = tensor

        def to(self, _device):
            return self

    def sample(index):
        return (picture(0) + index).to(machine.ordinal), Opaque((picture(0) - index).to(machine.ordinal))

    batches, copies = iter(loader_of(sample, 30, 1, device=f"cuda:{machine.ordinal}")), []
    streams = [torch.cuda.Stream(machine.ordinal) for _ in range(3)]
    for index in range(30):
        with torch.cuda.stream(streams[index % 3]):
            machine.stall()
            tensor, opaque = next(batches)
            copies.append([tensor.clone(), opaque.tensor.clone()])
    torch.cuda.synchronize(machine.ordinal)
    for index, tensors in enumerate(copies):
        assert_same([home(machine, each) for each in tensors], [picture(0) + index, picture(0) - index])


@pytest.mark.parametrize("route", ["vmm", "staging"])
@pytest.mark.many_starts
def test_views_in_a_dataset_share_their_base_and_keep_their_strides(route, machine, monkeypatch):
    monkeypatch.setenv(routes.VARIABLE, route)
    views_of = lambda base: [base, base[1], base[:, 5::7], base.t()[100:], base.view(torch.uint8)[2, 3:], base[:0]]
    views = views_of(picture(0).to(machine.ordinal))

    def describe():
        machine.stall()
        return [each.cpu() for each in views], [(v.data_ptr() - views[0].data_ptr(), v.stride()) for v in views[:-1]]

    values, places = in_worker(describe)
    assert all(map(torch.equal, values, views_of(picture(0))))
    assert places == describe()[1]


@pytest.mark.many_starts
def test_a_dataset_fits_in_memory_that_torch_has_only_cached(machine):
    held = torch.arange(2 << 20).to(machine.ordinal)
    routes.choose(machine.ordinal)
    with machine.memory_taken_by_torch():
        assert_same(in_worker(lambda: held.cpu()), torch.arange(2 << 20))


def test_an_error_keeps_its_place_among_uploaded_batches(machine):
    batches = iter(loader_of(lambda index: torch.tensor(6 // (index - 2)), 5, device=f"cuda:{machine.ordinal}"))
    assert [int(home(machine, next(batches))) for _ in range(2)] == [-3, -6]
    with pytest.raises(ZeroDivisionError):
        next(batches)
    assert [int(home(machine, batch)) for batch in batches] == [6, 3]


def test_a_worker_that_does_not_use_cuda_gets_no_context(machine):
    assert in_worker(lambda: torch.cuda.is_initialized(), device=f"cuda:{machine.ordinal}") is False
