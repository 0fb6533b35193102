"""fastai under install(). It makes torch's iterator itself, from a stand-in for a loader."""

import sys
from pathlib import Path

import pytest
import torch

import spawnloader
from support import assert_same

pytestmark = [
    pytest.mark.usefixtures("folder"),
    pytest.mark.timeout(900),
    pytest.mark.filterwarnings("error::spawnloader.PerformanceWarning"),
]


def in_worker():
    """fastai's own ways to pickle are doubts, so the trainer makes some samples too, which must equal a host's."""
    if sys.modules["spawnloader._core.pools"].is_host:
        Path("a host was here").touch()
    return torch.utils.data.get_worker_info() is not None


@pytest.mark.parametrize("options", [{}, {"seeding": "batch"}, {"device": "cpu"}], ids=str)
def test_its_loader_gives_the_batches_that_it_gives_without_workers(options):
    from fastai.data.load import DataLoader
    from fastai.torch_core import set_seed

    def epochs(workers):
        set_seed(0)
        item = lambda number: torch.tensor([number, in_worker() == (workers > 0)])
        loader = DataLoader(range(11), bs=2, shuffle=True, num_workers=workers, after_item=item)
        return [list(loader) for _ in range(2)]

    expected = epochs(0)
    spawnloader.install(**options)
    assert_same(epochs(2), expected)
    assert_same(epochs(0), expected)
    assert Path("a host was here").exists()


def test_a_data_block_of_pictures_keeps_its_types_and_trains():
    from fastai.vision import all as fastai
    from PIL import Image

    for number in range(12):
        Image.new("RGB", (20, 20), (20 * number, 0, 0)).save(f"{number}.png")
    spawnloader.install()
    block = fastai.DataBlock(
        (fastai.ImageBlock, fastai.CategoryBlock),
        get_items=fastai.get_image_files,
        get_y=lambda path: "host" if in_worker() else ["host", "trainer"][int(path.stem) % 2],
        splitter=fastai.IndexSplitter(range(4)),
        item_tfms=fastai.Resize(8),
    )
    loaders = block.dataloaders(".", bs=4, num_workers=2, device="cpu")
    for images, labels in loaders.train:
        assert (type(images), images.shape) == (fastai.TensorImage, (4, 3, 8, 8))
        assert (type(labels), labels.tolist()) == (fastai.TensorCategory, [0] * 4)
    learner = fastai.Learner(loaders, torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(192, 2)))
    with learner.no_bar():
        learner.fit(1)
    assert learner.get_preds()[1].tolist() == [0] * 4 and Path("a host was here").exists()


def test_a_notebook_keeps_its_workers():
    import nbclient
    from nbformat import v4

    cells = [
        "import os, sys, spawnloader\nspawnloader.install()",
        "from fastai.data.load import DataLoader\nfrom fastcore.imports import IN_NOTEBOOK",
        "loader = DataLoader(range(4), bs=2, num_workers=1, after_item=lambda _: os.getpid())",
        "print(IN_NOTEBOOK, [os.getpid() in batch.tolist() for batch in loader])",
        "spawnloader.uninstall()\nprint(sys.modules['fastai.data.load'].IN_NOTEBOOK)",
    ]
    notebook = v4.new_notebook(cells=[v4.new_code_cell(cell) for cell in cells])
    nbclient.NotebookClient(notebook, kernel_name="python3", timeout=400, startup_timeout=300).execute()
    printed = [
        "".join(output.text for output in cell.outputs if output.get("name") == "stdout").strip()
        for cell in notebook.cells[3:]
    ]
    assert printed == ["True [False, False]", "True"]
