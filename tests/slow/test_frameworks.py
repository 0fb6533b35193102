"""Real frameworks under install(), whose batches our hosts must serve."""

import sys

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, get_worker_info

import spawnloader
from support import WINDOWS, assert_same, in_worker, run_python, write

pytestmark = [pytest.mark.usefixtures("folder"), pytest.mark.timeout(900)]


@pytest.fixture(autouse=True)
def _installed():
    spawnloader.install()


def in_host():
    return sys.modules["spawnloader._core.pools"].is_host and get_worker_info() is not None


class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return 24

    def __getitem__(self, index):
        assert in_host()
        return {"x": torch.rand(4) + index, "labels": torch.tensor(index)}


def test_torchvision_keeps_its_tensor_types():
    from torchvision import datasets, tv_tensors
    from torchvision.transforms import v2

    def boxed(picture):
        boxes = tv_tensors.BoundingBoxes([[1, 2, 3, 4]], format="XYXY", canvas_size=(64, 64))
        return *v2.RandomHorizontalFlip(1)(v2.ToImage()(picture), boxes), in_host()

    batch = next(
        iter(DataLoader(datasets.FakeData(4, (3, 64, 64), transform=boxed), 2, num_workers=2, collate_fn=list))
    )
    image, boxes, hosted = batch[0][0]
    assert (type(image), boxes.canvas_size, boxes.tolist(), hosted) == (
        tv_tensors.Image,
        (64, 64),
        [[61, 2, 63, 4]],
        True,
    )


def fit(make_loader, checkpoint=None):
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer, self.seen = torch.nn.Linear(4, 1), []

        def training_step(self, batch):
            self.seen.append(batch["x"].clone())
            return self.layer(batch["x"]).sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    saver = lightning.pytorch.callbacks.ModelCheckpoint("saved", "{step}", save_top_k=-1, every_n_train_steps=2)
    trainer = lightning.Trainer(
        max_epochs=3, logger=False, enable_progress_bar=False, callbacks=[saver], accelerator="cpu"
    )
    trainer.fit(model := Model(), make_loader(), ckpt_path=checkpoint)
    return model.seen


def test_lightning_trains_on_a_stock_loader():
    assert len(fit(lambda: DataLoader(Rows(), 4, num_workers=2, persistent_workers=True))) == 18


@pytest.mark.parametrize("step", [8, 6], ids=["mid-epoch", "on the last batch"])
def test_a_lightning_checkpoint_resumes_at_the_next_batch(step):
    make = lambda: spawnloader.StatefulDataLoader(Rows(), 4, shuffle=True, num_workers=2, seeding="batch")
    whole = fit(make)
    assert_same(fit(make, f"saved/step={step}.ckpt"), whole[step:])


def test_a_loop_of_the_users_under_fabric_gets_the_empty_rest_of_its_epoch():
    import lightning

    first, second = (spawnloader.StatefulDataLoader(range(4), 2) for _ in range(2))
    batches = iter(first)
    next(batches), next(batches)
    fabric = lightning.Fabric(accelerator="cpu")
    fabric.save("fabric.ckpt", {"loader": first})
    fabric.load("fabric.ckpt", {"loader": second})
    assert [len(list(second)) for _ in range(2)] == [0, 2]


def test_lightning_gets_a_whole_epoch_from_a_loader_that_was_resumed_before_fit():
    first, second = (spawnloader.StatefulDataLoader(Rows(), 12, num_workers=2) for _ in range(2))
    batches = iter(first)
    next(batches), next(batches)
    second.load_state_dict(first.state_dict())
    first.close()
    assert len(fit(lambda: second)) == 6


def test_accelerate_rebuilds_the_loader():
    import accelerate

    accelerator = accelerate.Accelerator(cpu=True)
    loader = accelerator.prepare(DataLoader(Rows(), 4, num_workers=2))
    assert [int(batch["labels"][0]) for batch in accelerator.skip_first_batches(loader, 4)] == [16, 20]


def test_the_transformers_trainer():
    import transformers

    class Model(torch.nn.Linear):
        def forward(self, x, labels):
            return {"loss": super().forward(x).square().mean()}

    arguments = transformers.TrainingArguments(
        "out", per_device_train_batch_size=4, num_train_epochs=2, dataloader_num_workers=2, use_cpu=True, report_to=[]
    )
    assert transformers.Trainer(Model(4, 1), arguments, train_dataset=Rows()).train().global_step == 12


def test_hugging_face_datasets_map_and_stream():
    import datasets

    table = datasets.Dataset.from_dict({"n": list(range(40))})
    mapped = table.with_transform(lambda rows: {"n": [n * in_host() for n in rows["n"]]})
    assert torch.cat([batch["n"] for batch in DataLoader(mapped, 8, num_workers=2)]).tolist() == list(range(40))
    stream = table.to_iterable_dataset(4).shuffle(0, buffer_size=5)
    loader, orders = DataLoader(stream, 4, num_workers=2, persistent_workers=True), []
    for epoch in range(2):
        stream.set_epoch(epoch)
        orders.append(torch.cat([batch["n"] for batch in loader]).tolist())
    assert sorted(orders[0]) == sorted(orders[1]) == list(range(40))
    assert orders[0] != orders[1]


@pytest.mark.parametrize("workers", [0, 2])
def test_a_streaming_dataset_resumes_and_its_next_epoch_is_whole(workers):
    import datasets

    def make():
        stream = datasets.Dataset.from_dict({"n": list(range(41))}).to_iterable_dataset(4)
        return spawnloader.StatefulDataLoader(stream, 3, num_workers=workers, persistent_workers=workers > 0)

    first, whole, states = make(), [], []
    for batch in first:
        whole.append(batch)
        torch.save(first.state_dict(), "state.pt")
        states.append(torch.load("state.pt", weights_only=True))
    first.close()
    for stop in (0, 6, len(whole) - 1):
        with make() as second:
            second.load_state_dict(states[stop])
            assert_same(list(second), whole[stop + 1 :])
            assert_same(list(second), whole)


def test_timms_loader_that_never_ends():
    from timm.data.loader import MultiEpochsDataLoader

    loader = MultiEpochsDataLoader(Rows(), 8, num_workers=2)
    assert [int(batch["labels"][0]) for _ in range(2) for batch in loader] == [0, 8, 16] * 2


def test_torchdatas_samplers_are_honoured():
    from torchdata.stateful_dataloader.sampler import RandomSampler, StatefulDistributedSampler

    for sampler in (lambda: RandomSampler(range(24)), lambda: StatefulDistributedSampler(range(24), 2, 1)):
        first, second = (spawnloader.StatefulDataLoader(Rows(), 5, sampler=sampler(), num_workers=2) for _ in range(2))
        next(batches := iter(first))
        second.load_state_dict(first.state_dict())
        assert_same([*second, *second], [*batches, *first])


def test_hdf5_lmdb_and_a_data_frame_opened_in_the_trainer():
    import h5py
    import lmdb
    import pandas

    with h5py.File("data.h5", "w") as file:
        file["values"] = np.arange(5)
    with lmdb.open("db", map_size=1 << 20) as environment, environment.begin(write=True) as transaction:
        transaction.put(b"key", b"value")
    frame = pandas.DataFrame({"number": np.arange(10**6), "text": "a"})
    with (
        h5py.File("data.h5") as file,
        lmdb.open("db", readonly=True, lock=False) as environment,
        environment.begin() as reader,
    ):
        values = file["values"]

        def read():
            frame.loc[0, "number"] += 7
            return int(values[3]), reader.get(b"key"), int(frame.loc[0, "number"]), frame.loc[5, "text"]

        assert in_worker(read) == in_worker(read) == (3, b"value", 7, "a")


def test_a_transaction_of_a_named_lmdb_database_is_served_by_the_trainer():
    import lmdb

    with lmdb.open("db", map_size=1 << 20, max_dbs=1) as environment:
        with environment.begin(own := environment.open_db(b"own"), write=True) as writer:
            writer.put(b"key", b"value")
        with environment.begin(own) as reader, pytest.warns(spawnloader.PerformanceWarning, match="named database"):
            assert in_worker(lambda: reader.get(b"key")) == b"value"


def test_a_jupyter_kernel_shows_a_workers_output_and_uses_the_newest_class():
    import nbclient
    from nbformat import v4

    define = "class Data(list):\n    def __getitem__(self, i):\n        {}\n"
    load = "print(list(DataLoader(Data([0, 0]), None, num_workers=1)))"
    cells = [
        "import warnings\nfrom spawnloader import DataLoader",
        define.format("return i") + load,
        define.format("print('said'); warnings.warn('warned'); return i + 5") + load,
        define.format("raise KeyError('lost')") + load,
    ]
    notebook = v4.new_notebook(cells=[v4.new_code_cell(cell) for cell in cells])
    nbclient.NotebookClient(
        notebook, kernel_name="python3", timeout=300, startup_timeout=300, allow_errors=True
    ).execute()
    shown = [str(cell.outputs) for cell in notebook.cells]
    assert "[0, 1]" in shown[1]
    assert all(text in shown[2] for text in ("said", "warned", "[5, 6]"))
    assert "raise KeyError" in shown[3]


RANKS = """
    import os, sys, torch, torch.distributed as dist

    class Shard(torch.utils.data.IterableDataset):
        def __iter__(self):
            assert sys.modules["spawnloader._core.pools"].is_host
            return (torch.tensor([float(n)]) for n in range(dist.get_rank(), 8, dist.get_world_size()))

    def train(rank):
        store = "file:///" + os.path.abspath("store").lstrip("/")
        dist.init_process_group("gloo", init_method=store, rank=rank, world_size=2)
        batches = list(torch.utils.data.DataLoader(Shard(), 2, num_workers=1))
        assert torch.cat(batches).flatten().tolist() == list(range(rank, 8, 2))
        if sys.platform != "win32":  # Collectives hang under Wine, with or without a loader.
            model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
            for batch in batches:
                model(batch).sum().backward()
            assert model.module.weight.grad == 14
        print("rank ok", flush=True)

    if __name__ == "__main__":
        train(int(os.environ["RANK"])) if "RANK" in os.environ else torch.multiprocessing.spawn(train, nprocs=2)
"""


@pytest.mark.parametrize(
    "launcher", ["spawn", pytest.param("torchrun", marks=pytest.mark.skipif(WINDOWS, reason="its store needs libuv"))]
)
def test_each_rank_gets_the_runtime(launcher):
    torchrun = (
        ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
        if launcher == "torchrun"
        else []
    )
    assert run_python("-m", "spawnloader", "run", *torchrun, write("ranks.py", RANKS))[0].count("rank ok") == 2


def test_a_loader_inside_a_daemonic_pool_worker():
    script = """
        import multiprocessing, os, torch

        def load(_):
            [pid] = torch.utils.data.DataLoader([0], num_workers=1, collate_fn=lambda _: os.getpid())
            return pid != os.getpid()

        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(pool.map(load, [0]))
    """
    assert run_python("-m", "spawnloader", "run", write("pool.py", script))[0].strip() == "[True]"
