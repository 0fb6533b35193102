"""Hosts import only what their dataset uses, and the batches are the same as when they import everything."""

import os
import random
import sys

import psutil
import pytest
import torch

import spawnloader
from spawnloader import _native
from support import assert_same, eventually, host_pids, host_states, in_worker, run_as_main, write

pytestmark = pytest.mark.usefixtures("folder", "own_pool")

SCRIPT = """
import collections, random, sys
import numpy as np
import torch, torchvision
import torch.nn.functional as F
from torch.utils.data import ConcatDataset, Dataset, Subset, TensorDataset, get_worker_info
from torchvision import datasets, transforms
from spawnloader import DataLoader

device = torch.device("cpu")

class Numbers(Dataset):
    def __len__(self):
        return 1100

    def __getitem__(self, index) -> tuple[torch.Tensor, int]:
        info = get_worker_info()
        own = {"id": info.id, "seed": info.seed, "name": str(index), "flag": index > 3}
        return np.random.rand(3, 2).astype("f4").T, random.random(), own

class Late(Numbers):
    def __getitem__(self, index):
        drawn = F.relu(torch.randn(1, device=device)).item() if index >= 1000 else 0.0
        return *super().__getitem__(index), drawn

def load(dataset, **options):
    generator = torch.Generator().manual_seed(3)
    loader = DataLoader(dataset, 50, num_workers=1, generator=generator, **options)
    return [*loader, *loader]
"""


def has_torch(pid):
    return any("torch_cpu" in each.path for each in psutil.Process(pid).memory_maps())


def check(script, dataset, needs_torch, **options):
    light = script["load"](dataset, **options)
    assert [has_torch(pid) for pid in host_pids()] == [needs_torch] * len(host_pids()) != []
    return light


@pytest.mark.many_starts
def test_numpy_samples_and_native_pipelines_need_no_torch(monkeypatch):
    from PIL import Image

    for number in range(4):
        Image.effect_noise((40, 30), 50).convert("RGB").save(write(f"photos/{number % 2}/{number}.jpg", ""))
    script = run_as_main(
        SCRIPT
        + """
steps = [transforms.RandomResizedCrop(16), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
cases = [
    ConcatDataset([Subset(Numbers(), range(70)), Subset(Numbers(), [5, 2])]),
    datasets.ImageFolder("photos", transforms.Compose(steps)),
    TensorDataset(torch.randn(200, 5), torch.arange(200)),
]
"""
    )
    options = [{"shuffle": True}, {"shuffle": True, "seeding": "batch"}, {"persistent_workers": True}]
    cases = [(dataset, each) for dataset in script["cases"] for each in options]
    monkeypatch.setitem(sys.modules, "__main__", main_with(script))
    light = [check(script, dataset, False, **each) for dataset, each in cases]
    assert_same(light, [script["load"](dataset, light_hosts=False, native=False, **each) for dataset, each in cases])
    assert any(map(has_torch, host_pids()))


def test_a_break_while_workers_wait_for_memory_does_not_make_them_import_torch():
    dataset = torch.utils.data.TensorDataset(torch.zeros(40, 30_000))
    with spawnloader.DataLoader(dataset, 4, num_workers=2, max_shared_bytes=1) as loader:
        batches = iter(loader)
        for _ in range(3):
            next(batches)
        eventually(lambda: _native.LEASING in [batches.group.activity(worker).stage for worker in range(2)])
        pids = host_pids()
    eventually(lambda: set(host_states()) == {"idle"})
    assert pids <= host_pids() and not any(map(has_torch, pids))


def main_with(namespace):
    module = type(sys)("__main__")
    vars(module).update(namespace)
    return module


@pytest.mark.many_starts
@pytest.mark.parametrize("seeding", ["worker", "batch"])
def test_torchs_generator_is_the_same_when_the_thousandth_sample_first_uses_it(seeding):
    script = run_as_main(
        SCRIPT
        + f"""
loader = DataLoader(Late(), 50, num_workers=1, seeding={seeding!r}, generator=torch.Generator().manual_seed(3))
light = [*loader, *loader]
imports = loader.explain()["imports"]
whole = load(Late(), seeding={seeding!r}, light_hosts=False)
"""
    )
    assert_same(script["light"], script["whole"])
    assert script["light"][-1][-1].sum() > 0
    assert any("torch" in each["packages"] and "the code uses" in each["reason"] for each in script["imports"])


def test_an_import_for_its_effect_is_made_and_an_unused_one_is_not(monkeypatch):
    for name, source in {
        "adds_codec": "import codecs\ncodecs.register(lambda name: codecs.lookup('cp437') if name == 'old' else None)",
        "only_defines": "def double(value):\n    return 2 * value",
    }.items():
        write(f"libs/{name}.py", source)
        write(f"libs/{name}-1.dist-info/RECORD", f"{name}.py,,")
    monkeypatch.syspath_prepend(os.path.abspath("libs"))
    script = run_as_main("""
        import adds_codec, only_defines, torch
        from calls import imported
        from spawnloader import DataLoader

        def sample(indices):
            before = imported("only_defines", "torch")
            return "ü".encode("old"), before, only_defines.double(4) if indices[0] else None

        loader = DataLoader([0, 1], num_workers=1, collate_fn=sample)
        seen, found = list(loader), loader.explain()
    """)
    assert script["seen"] == [(b"\x81", set(), None), (b"\x81", set(), 8)]
    reasons = {name: each["reason"] for each in script["found"]["imports"] for name in each["packages"]}
    assert (reasons["adds_codec"], reasons["only_defines"]) == ("the dataset needs it", "the code uses only_defines")
    assert "torch" not in reasons


@pytest.mark.many_starts
def test_a_late_torch_has_the_trainers_modes_and_one_thread():
    script = run_as_main("""
        import torch
        from calls import imported
        from spawnloader import DataLoader

        def sample(indices):
            if indices[0]:
                return torch.zeros(1).dtype, torch.is_grad_enabled(), torch.get_num_threads(), torch.initial_seed()
            return bool(imported("torch")), torch.utils.data.get_worker_info().seed

        torch.set_default_dtype(torch.float64)
        try:
            with torch.no_grad():
                seen = list(DataLoader([0, 1], num_workers=1, collate_fn=sample))
        finally:
            torch.set_default_dtype(torch.float32)
    """)
    (had_torch, seed), modes = script["seen"]
    assert (had_torch, modes) == (False, (torch.float64, False, 1, seed))


@pytest.mark.many_starts
def test_threads_of_a_sample_may_be_the_first_to_use_torch():
    script = run_as_main("""
        import torch
        from concurrent.futures import ThreadPoolExecutor
        from calls import imported
        from spawnloader import DataLoader

        def sample(indices):
            if not indices[0]:
                return imported("torch")
            with ThreadPoolExecutor(3) as threads:
                sums = list(threads.map(lambda value: torch.full((2,), value).sum().item(), range(3)))
            print("still heard")
            return sums, torch.is_grad_enabled()

        import contextlib, io
        with torch.no_grad(), contextlib.redirect_stdout(io.StringIO()) as output:
            seen = list(DataLoader([0, 1], num_workers=1, collate_fn=sample))
    """)
    assert (script["seen"], script["output"].getvalue()) == ([set(), ([0, 2, 4], False)], "still heard\n")


def test_a_loop_of_persistent_loaders_keeps_no_more_hosts_than_workers():
    script = run_as_main("""
        import os
        from spawnloader import DataLoader
        from support import eventually, host_states
        pids = set()
        for _ in range(4):
            loader = DataLoader(range(4), num_workers=2, persistent_workers=True, collate_fn=lambda _: os.getpid())
            pids.update(loader)
            eventually(lambda: len(host_states()) == 2)
    """)
    assert len(script["pids"]) == 2
    script["loader"].close()
    spawnloader.shutdown()


def test_a_module_that_also_makes_the_loader_needs_no_torch():
    source = """
        from calls import imported
        from spawnloader import DataLoader

        def sample(_):
            return imported("torch")

        def load():
            return list(DataLoader([0], num_workers=1, collate_fn=sample))
    """
    write("makes_loader.py", source)
    assert run_as_main("import makes_loader\nseen = makes_loader.load()")["seen"] == [set()]


def test_a_frameworks_seeding_function_comes_without_the_framework(monkeypatch):
    from spawnloader._transfer import packages

    source = """
        import random
        STEP, calls = 7, 0
        def _mix(worker):
            return worker + STEP
        def seed(worker):
            random.seed(_mix(worker))
        def count(worker):
            global calls
            calls += 1
    """
    write("libs/large_framework.py", source)
    write("libs/large_framework-1.dist-info/RECORD", "large_framework.py,,")
    monkeypatch.syspath_prepend("libs")
    monkeypatch.setattr(packages, "_WITHOUT_EFFECTS", packages._WITHOUT_EFFECTS | {"large_framework"})
    script = run_as_main("""
        import random, large_framework
        from calls import imported
        from support import in_worker
        large_framework.STEP = 8
        look = lambda: (random.random(), imported("large_framework"))
        seen = [in_worker(look, worker_init_fn=each) for each in (large_framework.seed, large_framework.count)]
    """)
    assert script["seen"][0] == (random.Random(8).random(), set())
    assert script["seen"][1][1] == {"large_framework"}


def test_a_variable_of_weights_that_were_held_back_has_their_values():
    model = torch.nn.Module()
    model.register_buffer("basis", torch.ones(1 << 19))
    assert in_worker(lambda: torch.autograd.Variable(model.basis).sum().item()) == 1 << 19
