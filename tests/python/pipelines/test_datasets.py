"""Recognised datasets make whole batches, in the trainer, in workers, and in a process without torch."""

import collections
import pickle
import sys
import time

import numpy as np
import pytest
import torch
from torch.utils.data import ConcatDataset, Subset, TensorDataset, default_collate
from torchvision import transforms as v1
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import pictures
import spawnloader
from pictures import OwnDataset, array_dataset, assert_as_stock, encoded, picture, python_steps, training, write_folder
from spawnloader import _pipelines
from spawnloader._pipelines.engine.generators import OwnGenerator
from support import assert_same, run_python, write

NAMES = ["CIFAR10", "CIFAR100", "MNIST", "FashionMNIST", "KMNIST", "EMNIST", "QMNIST", "SVHN", "STL10"]


def augmenting(module=v1):
    steps = [module.RandomCrop(16, padding=2), module.RandomHorizontalFlip(), *pictures.to_floats(module)]
    return module.Compose([*steps, module.Normalize([0.4], [0.2])])


def table():
    grid = torch.arange(12 * 24).reshape(12, 4, 6)
    columns = [grid, grid.float().transpose(1, 2), grid[:, 1, ::2].bfloat16(), grid[:, 0, 0].to(torch.complex128)]
    return TensorDataset(*columns, torch.ones(1, 3000).expand(12, 3000), grid.to(torch.uint8)[:, 2, 2])


@pytest.fixture
def photos(tmp_path):
    return write_folder(tmp_path / "photos", [encoded(picture(40 + seed, 50, seed)) for seed in range(8)])


@pytest.fixture
def nested(photos):
    inner = ConcatDataset([ImageFolder(photos, training(v2, 16)), Subset(array_dataset("SVHN", augmenting()), [3, -1])])
    parts = [Subset(inner, np.arange(9, 0, -1)), array_dataset("CIFAR10", v1.ToTensor())]
    return Subset(ConcatDataset(parts), torch.arange(20).flip(0))


@pytest.mark.parametrize("name", NAMES)
def test_dataset_of_torchvision_makes_whole_batches(name, renders):
    dataset = array_dataset(name, augmenting(v2 if len(name) % 2 else v1))
    assert_as_stock(dataset, batch_size=5, shuffle=True)
    assert renders["batches"] == 3 and python_steps(dataset) == {}


def test_subsets_and_concatenations_nest(nested, renders):
    assert_as_stock(nested, batch_size=7, shuffle=True)
    assert renders["batches"] == 3


def test_tensor_dataset_is_gathered(renders):
    dataset = table()
    assert_as_stock(dataset, batch_size=5, shuffle=True)
    assert_as_stock(dataset, batch_sampler=[[np.int64(1), np.int64(-2)], torch.tensor([3, 4]).unbind()])
    assert renders["batches"] == 5
    dataset.tensors[0].resize_(1000, 4, 6)  # numpy() would have forbidden this.


@pytest.mark.parametrize(
    "make",
    [
        lambda: TensorDataset(torch.ones(12, 2, requires_grad=True)),
        lambda: TensorDataset(torch.ones(12, 0), torch.arange(12)),
        lambda: TensorDataset(torch.full((12, 2), 1j).conj()),
        lambda: ConcatDataset([TensorDataset(torch.ones(3)), TensorDataset(torch.arange(9))]),
        lambda: ConcatDataset([TensorDataset(torch.ones(3)), TensorDataset(torch.ones(9), torch.ones(9))]),
        lambda: ConcatDataset([array_dataset("MNIST", v1.ToTensor(), 3), array_dataset("CIFAR10", v1.ToTensor())]),
        lambda: Subset(array_dataset("MNIST", augmenting()), [0, 1, 2, 99, 3, 4]),
        lambda: Subset(array_dataset("CIFAR10", augmenting()), [0, 1.5, 2, True, "3"]),
        lambda: array_dataset("CIFAR10", v1.RandomCrop(20)),
        lambda: array_dataset("CIFAR10", None),
    ],
)
def test_what_cannot_be_gathered_gives_stocks_result_or_error(make):
    assert assert_as_stock(make(), batch_size=4)


def test_target_transform_runs_and_shares_the_random_stream(renders):
    dataset = array_dataset("CIFAR10", augmenting(), target_transform=lambda label: label + torch.rand(1))
    assert_as_stock(dataset, batch_size=6)
    assert python_steps(dataset) == {"CIFAR10": "its target_transform does more than compute or look up an integer"}
    assert renders["samples"] > 6


def test_changed_collation_is_used(monkeypatch):
    monkeypatch.setitem(torch.utils.data._utils.collate.default_collate_fn_map, int, lambda batch, **_: sum(batch))
    assert type(assert_as_stock(array_dataset("CIFAR10", augmenting()), batch_size=6)[0][1]) is int


def test_change_between_batches_arrives_without_workers():
    dataset = array_dataset("CIFAR10", augmenting())
    batches = iter(spawnloader.DataLoader(dataset, batch_size=4))
    next(batches)
    dataset.targets, dataset.transform.transforms[0].size = [77] * 12, (5, 5)
    images, labels = next(batches)
    assert images.shape == (4, 3, 5, 5) and labels.tolist() == [77] * 4


def test_workers_give_stocks_batches_and_errors(nested, photos):
    own = OwnDataset(sorted(photos.glob("*/*")) * 2, training())
    for dataset in (nested, own, table(), Subset(array_dataset("MNIST", augmenting()), [0, 1, 2, 3, 99])):
        assert_as_stock(dataset, batch_size=4, shuffle=True, num_workers=2)
    assert_as_stock(nested, batch_size=4, num_workers=2, seeding="batch")


def test_resumed_loader_goes_on_with_the_same_draws(nested):
    def make():
        return spawnloader.StatefulDataLoader(nested, batch_size=3, num_workers=1, generator=torch.Generator())

    loader = make()
    batches = iter(loader)
    next(batches), next(batches), next(batches)
    resumed = make()
    resumed.load_state_dict(loader.state_dict())
    assert_same(list(resumed), list(batches))


@pytest.mark.parametrize("workers", [0, 2])
def test_stats_split_the_time_and_name_the_python_step(photos, workers):
    def slow_step(image):
        time.sleep(0.1)
        return image

    loader = spawnloader.DataLoader(ImageFolder(photos, training()), batch_size=2, num_workers=workers)
    list(loader)
    parts = loader.stats()["pipeline"]
    assert min(parts[f"{name}_seconds"] for name in ("read", "decode", "transform")) > 0 and not parts["python_steps"]
    loader.dataset.transform.transforms.insert(1, slow_step)
    list(loader), list(loader)  # The first of these waits mostly for the hosts' imports.
    assert "slow_step keeps the pipeline in Python, because it has no native form" in loader.stats()["advice"]
    assert "in Python: slow_step" in repr(loader.stats())


def test_pipeline_with_no_native_step_is_soon_left_alone_and_still_in_the_stats():
    original, hooked = v1.Compose.__call__, []

    def slow_step(value):
        hooked.append(v1.Compose.__call__ is not original)
        time.sleep(0.002)
        return value

    loader = spawnloader.DataLoader(OwnDataset(range(100), v1.Compose([slow_step]), int))
    list(loader)
    [step] = loader.stats()["pipeline"]["python_steps"]
    assert sum(hooked) == 5 and step["step"] == "slow_step"
    assert step["seconds"] > 0.002 * sum(hooked) * 2


def test_description_has_paths_and_never_calls_the_dataset(photos):
    own = OwnDataset([], {"train": v1.Compose([v1.Resize(9), v1.RandomInvert(), v1.ToTensor()])}, load=pytest.fail)
    assert [tuple(step) for step in _pipelines.describe(Subset(own, []), default_collate, True)] == [
        ("dataset", "Subset", False, "OwnDataset has no native form"),
        ("dataset.dataset.transform['train'].transforms[0]", "Resize", True, ""),
        ("dataset.dataset.transform['train'].transforms[1]", "RandomInvert", False, "it has no native form"),
        ("dataset.dataset.transform['train'].transforms[2]", "ToTensor", True, ""),
    ]
    steps = _pipelines.describe(ImageFolder(photos, training()), default_collate, False)
    assert {(step.is_native, step.reason) for step in steps} == {(False, "native=False")}


def test_standalone_needs_no_torch(nested, tmp_path):
    indices = [[0, 19, 5, 13], [12, 14, 15, 2]]
    (tmp_path / "sent").write_bytes(pickle.dumps(_pipelines.standalone(nested, default_collate)))
    script = """
        import pickle, sys
        from spawnloader._pipelines.engine.generators import OwnGenerator

        class Session:
            leaves = []
            enter = note = discard_leaves = lambda *_: None

            def new_leaf(self, kind, size, shape):
                self.leaves.append(bytearray(size * __import__("math").prod(shape)))
                return memoryview(self.leaves[-1])

        random = OwnGenerator(7)
        fetcher = pickle.load(open(sys.argv[1], "rb")).start(Session(), random)
        for indices in eval(sys.argv[2]):
            fetcher.fetch(indices)
        assert not {"torch", "torchvision", "PIL"} & sys.modules.keys()
        print(b"".join([*Session.leaves, random.get_state()]).hex())
    """
    output, _ = run_python(write(tmp_path / "host.py", script), tmp_path / "sent", repr(indices))
    torch.manual_seed(7)
    tensors = [tensor for each in indices for tensor in default_collate([nested[index] for index in each])]
    assert bytes.fromhex(output) == b"".join(each.numpy().tobytes() for each in [*tensors, torch.get_rng_state()])


def test_standalone_raises_stocks_errors_and_goes_on(nested, photos):
    min(photos.glob("1/*")).write_bytes(b"broken")
    batches = [[0, 1], [14, 15, 16], [2, 25], [3, 4]]
    for dataset in (nested, table(), array_dataset("MNIST", augmenting())):
        fetcher = pickle.loads(pickle.dumps(_pipelines.standalone(dataset, default_collate))).start(
            None, OwnGenerator(3)
        )
        expected = pictures.outcome(dataset, False, 3, batch_sampler=batches, generator=torch.Generator())[0]
        for indices, stock in zip(batches, expected):
            if isinstance(stock, tuple):
                with pytest.raises(stock[0]) as raised:
                    fetcher.fetch(indices)
                assert str(raised.value) == stock[1]
            else:
                assert_same(fetcher.fetch(indices), [tensor for tensor, _ in stock])
        assert any(isinstance(stock, tuple) for stock in expected)


def test_only_a_pipeline_that_is_native_throughout_stands_alone():
    assert _pipelines.standalone(table(), default_collate) is not None
    assert _pipelines.standalone(table(), list) is None
    assert _pipelines.standalone(TensorDataset(torch.ones(3).share_memory_()), default_collate) is None
    assert _pipelines.standalone(array_dataset("MNIST", v1.Compose([v1.ToTensor(), abs])), default_collate) is None


def test_extension_that_does_not_load_warns_and_leaves_the_pipeline_to_python(monkeypatch):
    monkeypatch.setitem(sys.modules, "spawnloader._vision", None)
    with pytest.warns(spawnloader.PerformanceWarning, match="does not load"):
        assert len(list(spawnloader.DataLoader(table(), batch_size=6))) == 2
    assert "does not load" in python_steps(table())["TensorDataset"]


NEW_LABELS, COUNTER = {0: 7, 1: 8, 2: 9}, collections.Counter()
RELABELLINGS = {
    "sum": (lambda label: label + 1 if label else -1, True),
    "table": (lambda label: NEW_LABELS[label], True),
    "get": (NEW_LABELS.get, True),
    "member": (lambda label, chosen=(1, 2): int(label in chosen), True),
    "missing": (lambda label: (5,)[label], True),
    "a bool later": (lambda label: label == 1 if label else 0, True),
    "truth": (lambda label: label > 0, False),
    "tensor": (lambda label: torch.tensor(label), False),
    "draw": (lambda label: int(torch.randint(9, ())), False),
    "subclass": (lambda label: COUNTER[label], False),
}


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("name", RELABELLINGS)
def test_target_transform_that_only_computes_keeps_the_batch_whole(name, workers, tmp_path):
    function, is_whole = RELABELLINGS[name]
    for label in range(3):
        (tmp_path / str(label)).mkdir()
        picture(50, 60, label).save(tmp_path / str(label) / "a.jpg")
    folder = ImageFolder(tmp_path, training(), function)
    assert_as_stock(folder, batch_size=2, num_workers=workers)
    assert ("ImageFolder" not in python_steps(folder)) == is_whole
