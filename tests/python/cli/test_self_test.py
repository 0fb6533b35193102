"""How the self-test runs its checks and reports them. tests/slow has the real checks."""

import json
import os
import sys
from pathlib import Path

import pytest

from spawnloader.__main__ import main
from spawnloader._cli.doctor import privacy, self_test

pytestmark = pytest.mark.usefixtures("folder")
STAND_INS = """
import os, sys, time, types
from spawnloader._cli.doctor import checks, outcomes
def skip(): raise outcomes.CheckSkipped("no such thing here")
def crash(): os.write(1, "last words\\n".encode("utf-16-le")); os._exit(7)
module = sys.modules[checks.__package__ + ".stand_ins"] = types.ModuleType("stand_ins")
vars(module).update(
    installation=lambda: {"home": os.path.expanduser("~/My Data/a.jpg")}, parity=crash, benchmark=skip,
    leaks=lambda: 1 / 0, **{"killed-worker": lambda: time.sleep(600)},
)
checks.CHECKS = {name: ("stand_ins", name) for name in checks.CHECKS}
checks.main()
"""


def report_of(monkeypatch, *names, code):
    monkeypatch.setattr(self_test, "_START", STAND_INS)
    assert main(["doctor", "--self-test", *names]) == code
    return json.loads(Path("spawnloader-self-test.json").read_text())


def test_a_crash_or_an_error_fails_one_check_and_the_others_run(monkeypatch, capsys):
    report = report_of(monkeypatch, "leaks", "installation", "parity", "benchmark", code=1)
    checks = report["checks"]
    assert [each["status"] for each in checks.values()] == ["passed", "failed", "skipped", "failed"]
    assert (report["result"], checks["parity"]["output"]) == ("failed", ["last words"])
    assert checks["parity"]["reason"].endswith("code 7")
    assert checks["leaks"]["reason"].startswith("ZeroDivisionError")
    assert checks["installation"]["facts"]["home"].replace("\\", "/") == "<home>/a.jpg"
    assert "[ 3/4] benchmark         skipped" in capsys.readouterr().err


def test_a_check_that_hangs_fails(monkeypatch):
    monkeypatch.setattr(self_test, "CHECK_SECONDS", 1)
    assert "did not end" in report_of(monkeypatch, "killed-worker", code=1)["checks"]["killed-worker"]["reason"]


def test_a_skipped_check_is_no_failure(monkeypatch):
    assert report_of(monkeypatch, "benchmark", code=0)["result"] == "passed"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--self-test", "speed"], "invalid choice"),
        (["--self-test", "--report", "absent/report.json"], "cannot write the report"),
        (["--report", "report.json"], "needs --self-test"),
    ],
)
def test_bad_arguments_are_refused_at_once(arguments, complaint, capsys):
    with pytest.raises(SystemExit):
        main(["doctor", *arguments])
    assert complaint in capsys.readouterr().err


@pytest.mark.parametrize(
    "text",
    [
        r'File "D:\Clients\Secret Project\train.py", line 3',
        repr(r"C:\Users\张 三\Secret\train.py"),
        r"cannot load \\server\Secret share\train.py: denied",
        "No such file: '/mnt/Secret data/train.py'",
        "c:/users/someone/Secret/train.py",
    ],
)
def test_no_folder_of_a_path_is_reported(text):
    scrubbed = privacy.scrub({"lines": [text]})["lines"][0]
    assert "train.py" in scrubbed
    assert not any(word in scrubbed for word in ("Secret", "Clients", "张", "server", "someone", "mnt"))


def test_names_go_and_what_helps_stays(monkeypatch):
    monkeypatch.setenv("LOGNAME", "jdoe")
    monkeypatch.setattr("platform.node", lambda: "JDOE-LAPTOP")
    assert privacy.scrub("JDoe on jdoe-laptop: 3 GB/s, 1/2") == "<name> on <name>: 3 GB/s, 1/2"
    assert privacy.scrub(privacy.__file__) == os.path.join("<packages>", "spawnloader", "_cli", "doctor", "privacy.py")
    assert privacy.scrub(sys.executable).startswith("<python>")
