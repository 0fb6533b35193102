"""What arrives, and whose memory it is."""

import copy
import ctypes
import io
import time

import numpy as np
import pytest
import torch
from torch.utils.data import default_collate

import spawnloader
from calls import Calls
from samples import Told
from spawnloader import _native
from spawnloader._compat import torch_internals
from spawnloader._core import pools
from support import assert_same, eventually, in_worker, loader_of


def image(index):
    return torch.full((3, 64, 64), float(index))


def levels(batches):
    return [row.unique().item() for batch in batches for row in batch]


def test_kept_batches_stay_right_after_everything_is_closed(light_hosts):
    with spawnloader.DataLoader(Calls(image, 40), 2, num_workers=1, persistent_workers=True) as loader:
        kept = list(loader)
        views = [batch.numpy()[:, 0] for batch in loader]
        for batch in loader:
            batch.zero_()
    spawnloader.shutdown()
    assert pools.pool().view()[0] == []
    pools.close()
    assert levels(kept) == levels(map(torch.from_numpy, views)) == list(range(40))


def test_a_steady_state_batch_makes_no_kernel_object_or_mapping():
    def collate(samples):
        return default_collate(samples), _native.shared_memory_usage()[0]

    made = []
    loader = spawnloader.DataLoader(Calls(lambda i: (image(i), i), 8000), 32, num_workers=2, collate_fn=collate)
    for (images, _), in_the_worker in loader:
        assert not images.is_shared()
        made.append((_native.shared_memory_usage()[0], in_the_worker))
    # A worker maps a segment when it is first leased a block there.
    assert len({trainer for trainer, _ in made[50:]}) == 1
    assert {worker for _, worker in made[150::2]} == {made[-2][1]}


@pytest.mark.parametrize(
    "sample", [image, lambda i: image(i).numpy(), int, float], ids=["tensor", "array", "int", "float"]
)
def test_default_collate_writes_straight_into_shared_memory(sample):
    def collate(samples):
        if isinstance(samples[0], bytes):
            return samples[0]
        batch = default_collate(samples)
        return batch, batch.data_ptr()

    size = 2000 if sample in (int, float) else 2
    dataset = Calls(lambda index: sample(index) if index < size else ctypes.string_at(index, 8))
    told = Told()
    told.batches = [range(size)]
    with spawnloader.DataLoader(
        dataset, batch_sampler=told, num_workers=1, collate_fn=collate, persistent_workers=True
    ) as loader:
        [(batch, address)] = loader
        assert_same(batch, default_collate([sample(index) for index in range(size)]))
        # What we write here, the worker reads where it had collated.
        batch.view(-1).view(torch.uint8)[:8] = 7
        told.batches = [[address]]
        assert list(loader) == [bytes([7] * 8)]


def test_a_batch_that_the_worker_keeps_is_not_changed_by_it():
    class MixesWithTheLast:
        last = None

        def __call__(self, samples):
            if self.last is not None:
                self.last.fill_(-1)
            self.last = default_collate(samples)
            return self.last

    assert levels(
        list(spawnloader.DataLoader(Calls(image, 12), 2, num_workers=1, collate_fn=MixesWithTheLast()))
    ) == list(range(12))


def test_leaves_are_ordinary_base_tensors():
    [(images, labels)] = spawnloader.DataLoader(Calls(lambda i: (image(i), i)), 4, num_workers=1)
    for leaf in (images, labels):
        assert leaf._base is None
        assert leaf.untyped_storage().nbytes() == leaf.nbytes
        file = io.BytesIO()
        torch.save(leaf.detach_(), file)
        assert_same(torch.load(io.BytesIO(file.getvalue())), leaf)
        assert_same(copy.deepcopy(leaf), leaf.share_memory_())


def test_kept_labels_do_not_pin_their_images():
    dataset = Calls(lambda i: (torch.ones(256), torch.tensor([i, -i])), 100_000)
    collate = lambda samples: (default_collate([row for row, _ in samples]), [label for _, label in samples])
    kept = []
    for rows, labels in spawnloader.DataLoader(dataset, 500, num_workers=2, collate_fn=collate):
        kept += labels
        del rows
    assert torch.stack(kept)[:, 0].tolist() == list(range(100_000))
    assert pools.pool().view()[2] == 0


class Tagged(torch.Tensor):
    pass


def unusual(size):
    grid = torch.arange(6.0 * size).reshape(size, 6)
    tagged = grid.as_subclass(Tagged)
    tagged.tag = "kept"
    return {
        "transposed": grid.t(),
        "channels last": grid.reshape(1, 3, size, 2).contiguous(memory_format=torch.channels_last),
        "expanded": grid[0].expand(size, 6),
        "empty": grid[:0],
        "scalar": grid[1, 1],
        "conjugate": torch.complex(grid, grid).conj(),
        "negative": torch.complex(grid, grid).conj().imag.contiguous(),
        "float8": grid.to(torch.float8_e5m2),
        "uint16": grid.to(torch.uint16),
        "sparse": grid.to_sparse(),
        "parameter": torch.nn.Parameter(grid.clone()),
        "needs grad": grid.clone().requires_grad_(),
        "subclass": tagged,
        "fortran": np.asfortranarray(grid.numpy()),
        "records": np.zeros(size, "i4,f8"),
        "dates": np.arange(size).astype("datetime64[s]"),
        "objects": np.array([None, "x"] * size),
        "bytes": bytes(size * 300),
    }


@pytest.mark.parametrize("size", [4, 3000])
def test_unusual_values_arrive_intact(size):
    arrived = in_worker(lambda: unusual(size))
    assert_same(arrived, unusual(size))
    assert arrived["subclass"].tag == "kept"


@pytest.mark.parametrize("name", ["conjugate", "float8", "uint16", "subclass", "empty", "scalar", "transposed"])
def test_unusual_tensors_are_collated(name):
    [batch] = spawnloader.DataLoader(Calls(lambda _: unusual(3000)[name], 2), 2, num_workers=1)
    assert_same(batch, default_collate([unusual(3000)[name]] * 2))


def test_the_negative_bit_and_quantization_survive():
    negative, quantized = in_worker(
        lambda: (
            torch.tensor([1 + 2j]).conj().imag,
            torch.quantize_per_tensor(torch.tensor([1.5]), 0.5, 3, torch.quint8),
        )
    )
    assert (negative.item(), quantized.dequantize().item()) == (-2, 1.5)


@pytest.mark.parametrize("size", [4, 3000])
def test_views_of_one_tensor_still_share_memory(size):
    def views():
        grid = torch.zeros(size, 6)
        return grid, grid, grid[1], grid.t()

    grid, again, row, transposed = in_worker(views)
    grid[1, 2] = 5
    assert again is grid
    assert row[2] == transposed[2, 1] == 5


def test_a_column_does_not_bring_its_matrix():
    column = in_worker(lambda: torch.arange(4_000_000).view(2000, 2000)[:, 7])
    assert column.tolist() == list(range(7, 4_000_000, 2000))
    assert pools.pool().view()[2] == 16_000


def test_max_shared_bytes_limits_what_is_in_flight():
    dataset = Calls(lambda i: torch.full((250_000,), float(i)), 40)
    for index, batch in enumerate(
        spawnloader.DataLoader(dataset, 1, num_workers=2, prefetch_factor=8, max_shared_bytes=2e6)
    ):
        time.sleep(0.005)
        assert levels([batch]) == [index]
        assert pools.pool().view()[2] <= 4_100_000  # Besides the limit: our batch, and the oldest task's.


def test_a_batch_larger_than_max_shared_bytes_still_comes():
    assert levels(spawnloader.DataLoader(Calls(image, 12), 2, num_workers=2, max_shared_bytes=1)) == list(range(12))


def test_out_of_order_passes_a_stuck_worker(tmp_path):
    def sample(index):
        if index == 0:
            eventually((tmp_path / "go").exists)
        return index

    batches = iter(loader_of(sample, 10, in_order=False))
    early = [next(batches) for _ in range(6)]
    (tmp_path / "go").touch()
    assert 0 not in early
    assert sorted(early + list(batches)) == list(range(10))


def test_any_index_reaches_the_dataset():
    class Key:
        def __init__(self, name):
            self.name = name

    indices = ["a", (1, 2), 2**80, True, np.int32(4), torch.arange(9)[3], None, b"I12345678", [[1], 2], Key("k")]
    *arrived, key = loader_of(lambda index: index, sampler=indices)
    assert_same(arrived, indices[:-1])
    assert (type(key), key.name) == (Key, "k")


def test_getitems_fetches_whole_batches():
    class Batched:
        def __getitems__(self, indices):
            return [(index, len(indices)) for index in indices]

    loader = spawnloader.DataLoader(Batched(), batch_sampler=[[4, 5, 6], [1]], num_workers=2, collate_fn=list)
    assert list(loader) == [[(4, 3), (5, 3), (6, 3)], [(1, 1)]]


class Pinnable:
    def pin_memory(self):
        return "pinned"


def test_pin_memory_pins_when_there_is_an_accelerator(monkeypatch):
    loader = loader_of(lambda _: {"x": Pinnable()}, 2, pin_memory=True)
    if not torch.accelerator.is_available():
        with pytest.warns(UserWarning, match="no accelerator"):
            assert isinstance(next(iter(loader))["x"], Pinnable)
        monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
        monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda: torch.device("cuda"))
        monkeypatch.setattr(torch_internals, "device_setter", lambda: int)
    assert list(loader) == [{"x": "pinned"}] * 2


def test_the_profiler_sees_the_wait():
    with torch.autograd.profiler.profile() as profile:
        assert list(loader_of(int)) == [0, 1, 2, 3]
    assert any(event.name.startswith("enumerate(DataLoader)") for event in profile.function_events)
