"""The doctor, and installations that cannot work."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import torch
from torchvision.datasets import ImageFolder

import pictures
import spawnloader
from spawnloader import _native, _vision
from spawnloader.__main__ import main
from spawnloader._compat import torch_internals
from support import BUILT, WINDOWS, run_python


@pytest.fixture(autouse=True)
def _no_driver(monkeypatch):
    """The driver double cannot be unloaded, and other tests may have loaded it."""

    def refuse():
        raise _native.CudaError("there is no NVIDIA driver")

    monkeypatch.setattr(_native, "describe_driver", refuse)


@pytest.mark.usefixtures("light_hosts")
def test_it_moves_a_batch_and_reports(capsys):
    assert main(["doctor", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["problems"], report["torch"]) == ([], torch.__version__)
    assert report["workers_that_fit"] > 1 < report["worker_memory_mb"]
    assert {"hosted_by", "driver", "headroom_mb"} < report.keys()
    assert report["native_pipelines"].endswith("JPEG files by libjpeg-turbo")


def test_a_problem_comes_with_its_fix(capsys, monkeypatch):
    monkeypatch.setattr(_native, "memory_headroom", lambda: 0)
    monkeypatch.setattr("os.cpu_count", lambda: 8)
    if WINDOWS:  # Its paging file may still grow.
        monkeypatch.setattr(_native, "commit_headroom", lambda: 50 << 30)
        assert main(["doctor"]) == 0
        monkeypatch.setattr(_native, "commit_headroom", lambda: 0)
    assert main(["doctor"]) == 1
    assert "Problem: only 1 workers fit" in (text := capsys.readouterr().out)
    assert "Fix: close other programs" in text


def test_a_build_without_simd_for_jpeg_is_a_problem(capsys, monkeypatch):
    monkeypatch.setattr(_vision, "jpeg_has_simd", lambda: False)
    assert main(["doctor"]) == 1
    assert "Fix: install NASM" in capsys.readouterr().out


def test_a_build_without_simd_for_jpeg_warns_once_and_loads(tmp_path, monkeypatch):
    monkeypatch.setattr(_vision, "jpeg_has_simd", lambda: False)
    root = pictures.write_folder(tmp_path, [pictures.encoded(pictures.picture(30, 30))] * 2)
    loader = spawnloader.DataLoader(ImageFolder(root, pictures.training()), batch_size=2)
    with pytest.warns(spawnloader.PerformanceWarning, match="lacks its SIMD code") as caught:
        assert len([*loader, *loader]) == 2
    assert len(caught) == 1


def test_a_python_whose_gil_stays_off_is_refused(monkeypatch):
    monkeypatch.setattr(sys, "_is_gil_enabled", lambda: False, raising=False)
    with pytest.raises(ImportError, match="spawnloader needs the GIL"):
        spawnloader.__getattr__("DataLoader")


def test_an_extension_that_does_not_load_names_the_missing_library(folder):
    package = shutil.copytree(Path(spawnloader.__file__).parent, folder / "spawnloader")
    shutil.copy(BUILT / f"needs_helper.{'dll' if WINDOWS else 'so'}", package / Path(_native.__file__).name)
    [problem] = json.loads(run_python("-m", "spawnloader", "doctor", "--json", code=1)[0])["problems"]
    assert "lost_helper" in problem["problem"]
    assert "lost_helper" in run_python("-c", "from spawnloader import DataLoader", code=1)[1].splitlines()[-1]


def test_a_torch_whose_private_parts_have_moved_gets_a_message(monkeypatch):
    monkeypatch.delattr(torch.utils.data._utils.collate, "collate_tensor_fn")
    with pytest.raises(
        ImportError, match=r"works with torch 2.1 to .* lacks torch.utils.data._utils.collate.collate_tensor_fn"
    ):
        exec(Path(torch_internals.__file__).read_text(), {})
    monkeypatch.setattr(torch_internals.BaseIterator, "__init__", lambda self, loader: None)
    with pytest.raises(ImportError, match="lacks the iterator's"):
        iter(spawnloader.DataLoader(range(3), num_workers=1))
