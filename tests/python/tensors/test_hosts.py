"""Workers with light tensors give the batches of those with torch, and import torch only when a sample needs it."""

import psutil
import pytest

from support import assert_same, host_pids, run_as_main

pytestmark = pytest.mark.usefixtures("folder", "own_pool")

SCRIPT = """
import collections, copy, dataclasses, os, random
import numpy as np
import torch
import torch.nn.functional as F
import torchvision.transforms.functional as TF
from PIL import Image
from torch import from_numpy, nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import Dataset, IterableDataset, Subset, default_collate, get_worker_info
from torchvision import datasets, transforms as T
from spawnloader import DataLoader, StatefulDataLoader

Pair = collections.namedtuple("Pair", "first second")
DEVICE, KIND = torch.device("cpu"), torch.FloatTensor
torch.manual_seed(0)
for number in range(6):
    os.makedirs(f"photos/{number % 2}", exist_ok=True)
    pixels = np.random.default_rng(number).integers(0, 255, (70 + number, 90, 3), np.uint8)
    Image.fromarray(pixels).save(f"photos/{number % 2}/{number}.{'jpg' if number < 4 else 'png'}")
torch.save({"rows": torch.randn(8, 3).t()}, "rows.pt")

@dataclasses.dataclass
class Batch:
    ids: torch.Tensor
    about: tuple

class Net(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return nn.Linear(1, 1)(x)

class Samples(Dataset):
    def __init__(self, make, **held):
        self.make, self.model = make, Net.__name__
        vars(self).update(held)

    def __len__(self):
        return 8

    def __getitem__(self, index) -> torch.Tensor:
        return self.make(self, index)

def photo(index, mode="RGB"):
    return Image.open(f"photos/{index % 2}/{index % 4}.jpg").convert(mode)

def load(dataset, options, kind=DataLoader, **more):
    options = {"batch_size": 4, "generator": torch.Generator().manual_seed(3), **options, **more}
    loader = kind(dataset, num_workers=1, **options)
    return [*loader, *loader], loader
"""
LIGHT = """
table = torch.randn(3000, 6)

def held(self, index):
    self.column[index] += 1
    return self.table[index], self.small[index % 2].to(self.dtype), self.list[index], self.none

def wrapped(self, index):
    image = from_numpy(np.random.randint(0, 255, (60, 50, 3), np.uint8)).permute(2, 0, 1)
    fields = {"label": torch.tensor(index, device=DEVICE), "name": str(index), "size": image.shape}
    return image.type(KIND) / 255, Pair(torch.rand(2), np.float32(index)), fields, copy.deepcopy(image)[:, ::2]

def pad(samples):
    ids = pad_sequence(samples, batch_first=True)
    return Batch(ids, (ids.shape, ids.dtype, ids.device, (ids != 0).t(), ids[:0], default_collate([(1, ids[0])] * 2)))

def seed(_):
    np.random.seed(torch.initial_seed() % 2**32)
    torch.manual_seed(5)
    torch.cuda.manual_seed_all(5)

class Stream(IterableDataset):
    def __iter__(self):
        for index in torch.randperm(9):
            yield F.pad(torch.arange(index), (0, 9 - int(index))), get_worker_info().id

class Scale(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner, self.factor = T.Normalize([0.5], [0.25]), 2

    def forward(self, x):
        return self.inner(x) * self.factor

def functions(self, index):
    image = TF.resize(photo(index), random.randint(40, 60), TF.InterpolationMode.NEAREST)
    image = TF.hflip(TF.crop(image, *T.RandomCrop.get_params(image, (32, 32))))
    return TF.normalize(TF.to_tensor(image), [0.5] * 3, [0.2] * 3), TF.pil_to_tensor(image.convert("L"))

def composed(self, index):
    self.steps.transforms[0].size = 48 + index // 6
    return self.steps(photo(index, self.mode))[:, :32, :32], torch.rand(1)

usual = [T.RandomResizedCrop(32), T.RandomHorizontalFlip(), T.ColorJitter(0.2, 0.2, 0.2, 0.1), T.ToTensor()]
mixed = [T.Resize(48), T.RandomAffine(10, (0.1, 0.1)), lambda x: x.rotate(3), T.RandomCrop(40), T.ToTensor(), Scale()]
cases = [
    (Samples(held, table=table, column=table[:, 2], small=torch.ones(2, 2).t(), dtype=torch.half,
             list=[torch.tensor([n]) for n in range(8)], none=torch.zeros(0, 4)), {"shuffle": True}),
    (Subset(Samples(wrapped), range(7)), {}),
    (Samples(wrapped), {"seeding": "batch"}),
    (Samples(wrapped), {"batch_size": None, "worker_init_fn": seed}),
    (Samples(wrapped), {"collate_fn": lambda samples: tuple(zip(*samples))}),
    (Samples(lambda self, index: torch.LongTensor(range(index + 1))), {"collate_fn": pad}),
    (Samples(lambda self, index: torch.load("rows.pt")["rows"][:, index]), {}),
    (Stream(), {}),
    (Samples(functions), {}),
    (Samples(composed, steps=T.Compose(mixed), mode="RGB"), {}),
    (Samples(composed, steps=T.Compose(mixed), mode="L"), {"native": False}),
    (Samples(lambda self, index: (self.steps(photo(index)), torch.rand(1)), steps=T.Compose(usual)), {}),
    (datasets.ImageFolder("photos", T.Compose(mixed)), {"shuffle": True}),
]
"""
LATE = """
class Late(Dataset):
    def __init__(self):
        self.rows, self.dtype, self.calls = torch.arange(16.0).reshape(8, 2), torch.float64, []
        self.first = self.rows[0]

    def __len__(self):
        return 8

    def __getitem__(self, index):
        self.calls.append(index)
        before, row, kind = torch.rand(1), self.rows[index], self.rows.dtype
        if index == 6:
            row = torch.cat([row[:1], torch.randn(1).to(self.dtype).exp().to(kind) + before])
            self.first.sin_().add_(1)
        is_tensor = isinstance(row, torch.Tensor) and isinstance(before, torch.FloatTensor) and torch.is_tensor(row)
        image = T.Normalize([0.5], [0.5])(T.ToTensor()(photo(0, "L")))
        return Pair(row, before), self.rows[0].clone(), is_tensor, len(self.calls), image, torch.randint(9, (1,))
"""


def hosts_with_torch():
    return [any("torch_cpu" in each.path for each in psutil.Process(pid).memory_maps()) for pid in host_pids()]


def test_datasets_that_only_wrap_index_and_transform_need_no_torch():
    script = run_as_main(SCRIPT + LIGHT)
    light = []
    for number, case in enumerate(script["cases"]):
        batches, loader = script["load"](*case)
        assert set(hosts_with_torch()) == {False}, (
            number,
            loader.explain()["light_tensors"],
            loader.explain()["imports"],
        )
        light.append(batches)
        loader.close()
    for batches, case in zip(light, script["cases"]):
        whole, loader = script["load"](*case, light_hosts=False, native=False)
        assert_same(batches, whole)
        loader.close()


def test_a_sample_that_needs_torch_goes_on_with_the_same_values_memory_and_generator():
    script = run_as_main(SCRIPT + LATE)
    dataset = script["Late"]()
    batches, loader = script["load"](dataset, {})
    report = loader.explain()
    assert [each["reason"] for each in report["imports"] if "torch" in each["packages"]] == [
        "the code uses torch.randn"
    ]
    assert "torch.randn" in report["light_tensors"]["refused"]
    assert hosts_with_torch() == [True]
    assert_same(batches, script["load"](dataset, {}, light_hosts=False)[0])
    assert batches[1][1].tolist()[3][0] == 1 and batches[1][3].tolist() == [5, 6, 7, 8]


@pytest.mark.many_starts
def test_a_saved_state_holds_the_light_generator():
    script = run_as_main(SCRIPT + "dataset = Samples(lambda self, index: torch.rand(2))")
    make = lambda: script["StatefulDataLoader"](script["dataset"], 2, num_workers=1, seeding="worker")
    batches = iter(first := make())
    next(batches), next(batches)
    state, rest = first.state_dict(), list(batches)
    assert hosts_with_torch() == [False]
    (second := make()).load_state_dict(state)
    assert_same(list(second), rest)


@pytest.mark.many_starts
def test_a_persistent_worker_keeps_its_generator_and_its_changes_across_the_import():
    script = run_as_main(SCRIPT + LATE)
    batches = [
        script["load"](script["Late"](), {}, persistent_workers=True, light_hosts=each)[0] for each in (True, False)
    ]
    assert_same(*batches)


@pytest.mark.many_starts
def test_an_error_is_torchs_own():
    script = run_as_main(SCRIPT + "dataset = Samples(lambda self, index: torch.zeros(index // 3))")
    with pytest.raises(RuntimeError, match=r"stack expects each tensor to be equal size|resize storage"):
        script["load"](script["dataset"], {})
