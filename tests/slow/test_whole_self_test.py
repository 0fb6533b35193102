"""`doctor --self-test` passes on a sound package, and fails on one with a fault."""

import json
import os
import shutil
from pathlib import Path

import pytest

import spawnloader
from support import run_python

pytestmark = [pytest.mark.usefixtures("folder"), pytest.mark.timeout(900)]
_ON_EACH_BATCH = "_load, kept = load, []\ndef load(structure, leaves):\n    {}\n    return _load(structure, leaves)"
# For the check that must notice each fault: the module that it is added to, its code, and the reason to be given.
FAULTS = {
    "parity": ("_batch/decoder.py", _ON_EACH_BATCH.format("leaves[0].view(-1)[-1] += 1"), "differ from the stock"),
    "leaks": ("_batch/decoder.py", _ON_EACH_BATCH.format("kept[:] = leaves"), "blocks are in use"),
    "killed-worker": ("_trainer/group/diagnosis.py", "def death(*_):\n    return StopIteration()", "was not reported"),
}


def report_of(*names, code):
    run_python("-m", "spawnloader", "doctor", "--self-test", *names, code=code, seconds=850)
    return Path("spawnloader-self-test.json").read_text()


def test_it_passes_and_names_no_folder():
    text = report_of(code=0)
    statuses = {name: each["status"] for name, each in json.loads(text)["checks"].items()}
    assert {status for name, status in statuses.items() if not name.startswith("cuda")} == {"passed"}
    for folder in (os.getcwd(), os.path.expanduser("~"), str(Path(spawnloader.__file__).parent)):
        assert json.dumps(folder)[1:-1] not in text


@pytest.mark.parametrize("check", FAULTS)
def test_it_fails_when_a_fault_is_put_in(check, folder):
    module, code, reason = FAULTS[check]
    package = shutil.copytree(Path(spawnloader.__file__).parent, folder / "spawnloader")
    with (package / module).open("a") as file:
        file.write(f"\n{code}\n")
    assert reason in json.loads(report_of(check, code=1))["checks"][check]["reason"]
