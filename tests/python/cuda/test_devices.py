"""device= and pin_memory=, as far as they need no driver."""

import threading
import time

import pytest
import torch

import spawnloader
from calls import drawn
from cuda_checks import Frozen, Pair, picture
from spawnloader._compat import torch_internals
from spawnloader._core import random_state
from support import assert_same, loader_of


def test_a_device_that_is_not_there_is_refused_when_the_loader_is_made(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(RuntimeError, match="CUDA is not available: "):
        loader_of(int, device="cuda")
    with pytest.raises(ValueError, match="device must be like"):
        loader_of(int, device="gpu")


@pytest.mark.parametrize("workers", [0, 2])
def test_a_rocm_build_moves_batches_without_nvidias_driver(monkeypatch, workers):
    monkeypatch.setattr(torch.version, "cuda", None)
    monkeypatch.setattr(torch.version, "hip", "6.4")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(RuntimeError, match="built for ROCm, and finds no GPU"):
        loader_of(int, device="cuda")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)

    class Batch:
        def to(self, device):
            return str(device)

    assert list(loader_of(lambda _: Batch(), 2, workers, device="cuda:1")) == ["cuda:1"] * 2


@pytest.mark.parametrize(
    "options", [{"seeding": "batch"}, {"num_workers": "auto"}, {"num_workers": 2, "persistent_workers": True}]
)
@pytest.mark.parametrize("kind", [spawnloader.DataLoader, spawnloader.StatefulDataLoader])
def test_another_default_device_leaves_the_seeds_as_they_are(kind, options):
    def two_epochs():
        torch.manual_seed(0)
        with kind(range(4), None, collate_fn=drawn, **{"seeding": "batch"} | options) as loader:
            return [*loader, *loader]

    expected = two_epochs()
    with torch.device("meta"):  # As with CUDA, a CPU generator cannot fill a tensor there.
        assert two_epochs() == expected


def test_a_seed_is_drawn_on_the_generators_device():
    class Generator(torch.Generator):
        device = torch.device("cuda", 1)

    class OnTheDevice(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, _types, args=(), kwargs=None):
            if function is torch.empty:
                self.device = kwargs["device"]
                return torch.tensor(7)
            return args[0] if function is torch.Tensor.random_ else function(*args, **kwargs or {})

    with OnTheDevice() as mode:
        assert random_state.draw_seed(Generator()) == 7
    assert mode.device == Generator.device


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
    monkeypatch.setattr(torch_internals, "device_setter", lambda: int)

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
