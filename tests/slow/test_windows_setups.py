"""Windows as people have it. The wheel stage runs these on the oldest and the newest Python."""

import ctypes
import json
import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest

import spawnloader
import venvs
from support import WINDOWS

pytestmark = [
    pytest.mark.skipif(not WINDOWS, reason="these are Windows' own"),
    pytest.mark.usefixtures("folder"),
    pytest.mark.timeout(900),
]
PACKAGE = Path(spawnloader.__file__).parent
# The workers need no torch for this, which halves the time.
SCRIPT = """\
import json, multiprocessing, os, subprocess, sys
import spawnloader
import helper

def describe(text):
    command = [sys.executable, "-c", "import sys; print(ascii(sys.prefix))"]
    child = subprocess.run(command, input=b"", capture_output=True, check=True).stdout.decode()
    print(ascii(text))
    return {
        "text": helper.decorate(text) + "数据 é",
        "pythons": [sys.executable, sys._base_executable, sys.prefix, sys.base_prefix, child],
        "library": os.__file__,
        "package": spawnloader.__file__,
        "place": [os.getcwd(), os.path.expanduser("~")],
        "encodings": [sys.getfilesystemencoding(), open(os.devnull).encoding, sys.flags.utf8_mode],
    }

def fail(text):
    raise KeyError(text)

[theirs] = spawnloader.DataLoader(["图"], None, num_workers=1, collate_fn=describe, timeout=300)
try:
    list(spawnloader.DataLoader(["错"], None, num_workers=1, collate_fn=fail, timeout=300))
except KeyError as error:
    raised = error.args[0]
programs = sorted({os.path.basename(program) for _, _, program in spawnloader._core.pools.pool().view()[0]})
with open(os.environ["RESULT"], "a") as file:
    json.dump({"worker": theirs, "trainer": describe("图"), "raised": raised, "programs": programs}, file)
"""
HELPER = 'def decorate(text):\n    return f"«{text}»"\n'


def project(place, encode=str.encode):
    place.mkdir(parents=True, exist_ok=True)
    (place / "helper.py").write_bytes(encode(HELPER))
    (script := place / "训练 train.py").write_bytes(encode(SCRIPT))
    return script


def train(python, script, **variables):
    """Checks that a worker in spawnloader-host saw what its trainer did, and returns that."""
    result = Path("result.json").absolute()
    environment = {**os.environ, "RESULT": str(result), **{name: str(value) for name, value in variables.items()}}
    done = subprocess.run([python, script], input=b"", capture_output=True, timeout=800, env=environment)
    assert (done.returncode, done.stderr.decode(errors="replace")) == (0, "")
    seen = json.loads(result.read_text())  # It would hold two if the script had run again.
    assert seen["worker"] == seen["trainer"]
    assert (seen["worker"]["text"], seen["programs"]) == ("«图»数据 é", ["spawnloader-host.exe"])
    assert "错" in seen["raised"]
    return seen["worker"]


@pytest.mark.parametrize("maker", venvs.MAKERS)
def test_a_redirecting_python_in_a_project_with_spaces_and_chinese_letters(maker, folder):
    seen = train(venvs.make(maker, place := folder / "我的 项目" / ".venv"), project(place.parent))
    assert Path(seen["pythons"][2]) == place


def test_conda_without_a_venv_and_a_script_saved_with_a_bom_and_crlf(folder):
    train(sys.executable, project(folder, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")))


def test_a_read_only_user_install_under_a_user_name_with_spaces_and_chinese_letters(folder):
    home = folder / "Users" / "张 三"
    roaming = home / "AppData/Roaming"
    package = roaming / "Python" / "Python{}{}".format(*sys.version_info) / "site-packages/spawnloader"
    shutil.copytree(PACKAGE, package)
    (temporary := home / "AppData/Local/Temp").mkdir(parents=True)
    listing = lambda: {path: path.stat().st_mtime_ns for path in package.rglob("*.*") if path.suffix != ".pyc"}
    files = listing()
    for path in files:
        path.chmod(stat.S_IREAD)
    try:
        seen = train(sys.executable, project(home / "桌面"), APPDATA=roaming, USERPROFILE=home, TEMP=temporary)
        assert listing() == files
    finally:
        for path in files:
            path.chmod(stat.S_IWRITE)
    assert (Path(seen["package"]).parent, Path(seen["place"][1])) == (package, home)


def test_pythonw(folder):
    script = project(folder, lambda text: ("import sys; sys.stdout = sys.stderr = None\n" + text).encode())
    assert train(Path(sys.executable).with_name("pythonw.exe"), script)["pythons"][0].endswith("pythonw.exe")


def test_a_legacy_code_page_and_sources_saved_in_another(folder):
    encode = lambda text: ("# coding: gb18030\n" + text).encode("gb18030")
    seen = train(sys.executable, project(folder / "数据", encode), PYTHONUTF8=0, PYTHONIOENCODING="cp437")
    assert seen["encodings"][1] == f"cp{ctypes.windll.kernel32.GetACP()}" != "cp65001"


def test_modules_past_260_characters(folder):
    deep = folder.joinpath(*["long name " * 5 + "x"] * 6)
    project(deep)
    # Not the script too: from such a one, `import torch` itself fails under Wine.
    script = project(
        folder, lambda text: text.replace("import helper", f"sys.path.append({str(deep)!r})\nimport helper").encode()
    )
    (folder / "helper.py").unlink()
    assert len(str(deep)) > 260
    train(sys.executable, script)


def test_a_trainer_in_a_job_that_lets_nothing_leave(folder):
    join = """\
import ctypes
kernel = ctypes.WinDLL("kernel32")
job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))
assert kernel.AssignProcessToJobObject(job, ctypes.c_void_p(-1))
"""
    train(sys.executable, project(folder, lambda text: text.replace("import helper", join + "import helper").encode()))
