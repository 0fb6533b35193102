"""explain() says how a dataset reaches a worker, and verify() finds what did not."""

import bz2
import math
import multiprocessing.dummy
import os
import random
import sys
import zlib

import numpy as np
import pytest
import torch

import spawnloader
from calls import Calls
from spawnloader import DataLoader
from support import assert_same, run_as_main, write

pytestmark = [pytest.mark.usefixtures("folder"), pytest.mark.filterwarnings("ignore::spawnloader.PerformanceWarning")]


def test_each_part_is_listed_with_its_path_and_size(capsys):
    with open(write("rows.txt", "a")) as file:
        paths = [f"{number}.jpg" for number in range(50_000)]
        dataset = Calls(None, 2, table=np.zeros(10**6), files={"rows": file}, paths=paths, unused=zlib.decompressobj())
        dataset.packer = packer = zlib.compressobj()
        dataset.function = lambda _: len(packer.compress(b"a"))
        loader = DataLoader(dataset, num_workers=1)
        list(loader)
        items = {item["path"]: item for item in loader.explain()["items"]}
    assert {path: item["how"] for path, item in items.items() if path.startswith("dataset")} == {
        "dataset": "pickled",
        "dataset.table": "shared",
        "dataset.files['rows']": "reopened",
        "dataset.unused": "left behind",
        "dataset.packer": "served by the trainer",
    }
    assert items["dataset.table"]["size"] == 8 * 10**6
    assert 400_000 < items["dataset"]["size"] < 1_000_000
    assert "dataset.files['rows']" in capsys.readouterr().out


def test_it_lists_settings_and_statements_and_reads_no_sample():
    script = run_as_main("""
        import codecs, pathlib, spawnloader
        from PIL import ImageFile
        pathlib.Path("ran").touch()
        codecs.register(lambda name: None)

        class Data:
            def __len__(self):
                return 1
            def __getitem__(self, index):
                pathlib.Path("read").touch()
            parser = ImageFile.Parser()

        if __name__ == "__main__":
            before, ImageFile.LOAD_TRUNCATED_IMAGES = ImageFile.LOAD_TRUNCATED_IMAGES, True
            found = spawnloader.DataLoader(Data(), num_workers=1, worker_init_fn=Data().__getitem__).explain()
            ImageFile.LOAD_TRUNCATED_IMAGES = before
    """)
    found = script["found"]
    assert "PIL.ImageFile.LOAD_TRUNCATED_IMAGES" in found["settings"]
    [lines] = [each["lines"] for each in found["run_again"] if each["file"].endswith("script.py")]
    assert 5 in lines and 4 not in lines
    assert not os.path.exists("read")


def test_it_says_who_serves_the_loader():
    assert DataLoader([0]).explain()["served_by"] == "the trainer itself"
    threads = type("Threads", (multiprocessing.context.BaseContext,), {})()
    found = DataLoader([0], num_workers=1, multiprocessing_context=threads).explain()
    assert found["served_by"] == "torch's own workers" and "Threads" in found["reason"]


def test_verify_passes_random_samples_and_leaves_all_generators_alone():
    own = np.random.default_rng(0)
    sample = lambda index: (torch.rand(2), np.random.rand(), random.random(), own.random(), str(index))
    generator = torch.Generator().manual_seed(1)
    loader = DataLoader(Calls(sample, 12), 3, shuffle=True, generator=generator, num_workers=2)
    states = lambda: [
        *(torch.get_rng_state(), generator.get_state()),
        *(np.random.get_state(), random.getstate(), own.bit_generator.state),
    ]
    before = states()
    result = loader.verify(3)
    assert result and result.compared == 3
    assert_same(states(), before)


def test_verify_names_the_first_sample_and_field_that_differ(capsys):
    sample = lambda index: (index, {"boxes": torch.tensor([1, os.getpid() * (index >= 14)])})
    result = DataLoader(Calls(sample, 20), 3, sampler=range(10, 20), num_workers=2).verify()
    assert not result
    assert (result.batch, result.sample, result.field) == (1, 14, "[1]['boxes']")
    assert "sample 14" in capsys.readouterr().out


def test_verify_reports_an_error_that_only_a_worker_has():
    trainer = os.getpid()
    result = DataLoader(Calls(lambda _: 1 / (os.getpid() == trainer)), num_workers=1).verify()
    assert not result and "only a worker raised ZeroDivisionError" in result.detail


def test_verify_takes_a_stream_and_refuses_a_bad_count():
    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            yield from (torch.utils.data.get_worker_info().num_workers, 2, 3, os.getpid())

    loader = spawnloader.DataLoader(Stream(), 2, num_workers=2)
    assert (loader.verify(1).compared, loader.verify().batch, loader.verify().sample) == (1, 1, 1)
    with pytest.raises(ValueError, match="positive"):
        loader.verify(0)


def test_the_text_fits_a_screen_and_leads_with_what_to_act_on(light_hosts):
    write("site-packages/cheap.py", "class Part: pass")
    write("site-packages/dear/__init__.py", "import cheap, time\ntime.sleep(0.1)\nclass Scaler: pass")
    sys.path.insert(0, os.path.abspath("site-packages"))
    packer = bz2.BZ2Compressor()
    dataset = Calls(lambda _: len(packer.compress(b"a")), 2, packer=packer, scaler=__import__("dear").Scaler())
    vars(dataset).update({f"small{number}": np.zeros(6) for number in range(60)}, table=np.zeros(10**6), limit=math.inf)
    loader = DataLoader(dataset, num_workers=1)
    list(loader)
    found = loader.explain()
    text = str(found)
    places = [text.index(each) for each in ("dataset.packer", "dataset.scaler needs dear", "dataset.table")]
    assert places == sorted(places)
    assert len(text.splitlines()) <= 24 and "small" not in text and "limit" not in text
    assert "dataset.small59" in {item["path"] for item in found["items"]}
