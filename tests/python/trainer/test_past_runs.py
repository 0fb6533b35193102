"""Hosts start and import beside the trainer, as far as the script's last run says that they will be needed."""

import json
import os
import time

import pytest

from calls import Calls
from spawnloader import _native
from spawnloader._trainer.hosts import past_runs, preload
from spawnloader._trainer.hosts.past_runs import PastRun
from support import run_python, write

HAS_SPARE_CORE = _native.usable_cores() > 1


@pytest.fixture(autouse=True)
def cache(folder, monkeypatch):
    monkeypatch.setenv(past_runs.FOLDER_VARIABLE, str(folder / "cáche"))
    return folder / "cáche"


def test_a_record_is_kept_for_a_week(cache):
    run = PastRun(3, "signature", ("torch",), 5)
    past_runs.write("a.py", run)
    assert (past_runs.read("a.py"), past_runs.read("b.py")) == (run, None)
    [file] = cache.iterdir()
    others = write(cache / "start-notes.json", "")
    for each in (file, others):
        os.utime(each, (0, time.time() - 8 * 24 * 3600))
    assert past_runs.read("a.py") is None
    past_runs.write("b.py", run)
    assert others.exists() and not file.exists()


@pytest.mark.parametrize("text", ["", "{", "[]", "7", '{"workers": 1}', '{"packages": 1}', "\xff"])
def test_a_damaged_record_is_none(cache, text):
    past_runs.write("a.py", PastRun())
    next(cache.iterdir()).write_bytes(text.encode("latin-1"))
    assert past_runs.read("a.py") is None


def test_a_folder_that_cannot_be_written_or_is_turned_off_keeps_nothing(cache, monkeypatch):
    for chosen in (write("file", "") / "inside", "off"):
        monkeypatch.setenv(past_runs.FOLDER_VARIABLE, str(chosen))
        past_runs.write("a.py", PastRun())
        assert past_runs.read("a.py") is None
    assert not os.path.exists("off")


def test_the_signature_follows_code_and_switches_but_not_data():
    signature = lambda function=abs, **attributes: preload.signature_of(Calls(function, **attributes))
    assert signature(length=5, root="/a/b", mode="cv2") == signature(length=9, root="/c/d", mode="cv2")
    others = [signature(), signature(mode="cv2"), signature(mode="pil"), signature(lambda index: index + 1)]
    assert len(set(others)) == 4


def hosts_at_torchs_import(install=""):
    # This stands for the first line of torch's import.
    write("torch.py", "from spawnloader._core import pools\nprint(len(pools.pool().view()[0]))\nraise SystemExit")
    script = f"import spawnloader\nspawnloader.install({install})\nif False: dict(num_workers=8)\nimport torch"
    return int(run_python(write("script.py", script))[0])


def test_hosts_start_with_torchs_import_unless_the_script_is_known_to_have_no_workers():
    assert hosts_at_torchs_import() in ((1, 2) if HAS_SPARE_CORE else (0,))
    assert hosts_at_torchs_import() == 0
    assert hosts_at_torchs_import("num_workers=1") == HAS_SPARE_CORE


LIBRARY = """
    import os, pathlib
    SETTING = os.environ.get("SETTING")
    pathlib.Path(os.environ["MARKS"], str(os.getpid())).touch()
"""
SCRIPT = """
    import json, os, sys, time
    import torch
    sys.path.insert(0, os.path.abspath("site-packages"))
    os.environ["SETTING"] = "late"
    import library

    class Unused:
        def __getitem__(self, index):
            return torch.ones(1)

    class Uses:
        def __getitem__(self, index):
            return library.SETTING

    class Plain:
        def __getitem__(self, index):
            return ""

    def collate(samples):
        return samples[0], os.getpid()

    kind, awaited = sys.argv[1:]
    deadline = time.monotonic() + 100
    while len(os.listdir(os.environ["MARKS"])) < int(awaited) and time.monotonic() < deadline:
        time.sleep(0.01)
    early = os.listdir(os.environ["MARKS"])
    [(value, worker)] = torch.utils.data.DataLoader(
        globals()[kind](), sampler=[0], num_workers=1, collate_fn=collate
    )
    print(json.dumps([value, os.path.exists(os.path.join(os.environ["MARKS"], str(worker))), str(worker) in early]))
"""


@pytest.mark.many_starts
def test_in_a_later_run_hosts_import_what_they_needed_when_the_trainer_does(folder):
    write("site-packages/library.py", LIBRARY)
    script = write("train.py", SCRIPT)

    def run(kind, awaited):
        (marks := folder / f"marks-{kind}-{awaited}").mkdir()
        return json.loads(run_python("-m", "spawnloader", "run", script, kind, awaited, env={"MARKS": str(marks)})[0])

    assert run("Uses", 0) == ["late", True, False]
    assert past_runs.read(str(script)).packages == ("library",)
    assert run("Uses", 1 + HAS_SPARE_CORE) == ["late", True, HAS_SPARE_CORE]
    assert run("Plain", 1 + HAS_SPARE_CORE) == ["", False, False]
    assert past_runs.read(str(script)).packages == ()
