"""Code in a host sees the process that python.exe would give it."""

import ctypes
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import spawnloader
from support import WINDOWS, in_worker

pytestmark = [pytest.mark.skipif(not WINDOWS, reason="these are Windows' own"), pytest.mark.usefixtures("light_hosts")]


def test_the_host_program_starts_this_python_with_the_trainers_string_hashes():
    def program_and_hashes():
        path = ctypes.create_unicode_buffer(2000)
        ctypes.windll.kernel32.GetModuleFileNameW(None, path, len(path))
        return Path(path.value).name, hash("__name__"), hash("a new string")

    assert list(in_worker(program_and_hashes)) == ["spawnloader-host.exe", hash("__name__"), hash("a new string")]


@pytest.mark.timeout(90)
def test_a_failed_assert_in_native_code_is_a_death_and_not_a_dialog(capfd):
    def fail():
        runtime = ctypes.CDLL("ucrtbase")
        if runtime._query_app_type() == 1:  # With any other type, a real desktop would wait for a click here.
            runtime._wassert("size > 0", "reader.c", 7)

    with pytest.raises(spawnloader.WorkerDied, match="fetching sample 0"):
        in_worker(fail)


def test_a_child_of_a_worker_follows_a_redirected_descriptor(tmp_path):
    def redirect():
        with open(tmp_path / "log", "wb") as log:
            os.dup2(log.fileno(), 2)
        return subprocess.call([sys.executable, "-c", "import os; os.write(2, b'heard')"], stdout=subprocess.DEVNULL)

    assert in_worker(redirect, reuse_workers=False) == 0
    assert (tmp_path / "log").read_bytes() == b"heard"


def test_a_worker_sets_no_dll_directory_for_its_children_to_inherit():
    def dll_directory():
        folder = ctypes.create_unicode_buffer(2000)
        ctypes.windll.kernel32.GetDllDirectoryW(len(folder), folder)
        return folder.value

    assert in_worker(dll_directory) == ""


def test_the_legacy_dll_search_covers_pythons_folder_and_the_working_directory(folder, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(os.environ["SYSTEMROOT"], "System32")))
    beside_python = Path(sysconfig.get_config_var("installed_base"), "python3.dll")
    shutil.copy(beside_python, "in_directory.dll")

    def search():
        found = ctypes.create_unicode_buffer(2000)
        ctypes.windll.kernel32.SearchPathW(None, beside_python.name, None, len(found), found, None)
        return found.value, ctypes.windll.kernel32.LoadLibraryW("in_directory.dll") != 0

    found, loaded = in_worker(search, reuse_workers=False)
    assert (Path(found), loaded) == (beside_python, True)


def test_a_child_that_asks_to_leave_the_job_may():
    command = [sys.executable, "-c", "raise SystemExit(5)"]
    assert in_worker(lambda: subprocess.call(command, creationflags=subprocess.CREATE_BREAKAWAY_FROM_JOB)) == 5
