"""The guard against writes keeps the user's files as they are, and lets code use scratch space."""

import ctypes
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from spawnloader import _native
from spawnloader._transfer.receive import write_guard
from support import WINDOWS, run_python

pytestmark = [pytest.mark.usefixtures("folder"), pytest.mark.timeout(60)]


@pytest.fixture
def kept(folder):
    path = folder / "daten-ü" / "kept"
    path.parent.mkdir()
    path.write_text("the user's")
    yield path
    assert path.read_text() == "the user's"


@pytest.mark.parametrize("place", [None, ".", "daten-ü"])
def test_a_temporary_folder_can_be_filled_and_removed(kept, place):
    with write_guard.guarding():
        refused = _native.refused_writes()
        with tempfile.TemporaryDirectory(dir=place) as name:
            inner = Path(name, "a", "b")
            inner.mkdir(parents=True)
            shutil.copy2(kept, inner / "copy")
            (inner / "copy").replace(Path(name).resolve() / "moved")
            assert Path(os.path.relpath(name), "moved").write_text("changed") == 7
        assert _native.refused_writes() == refused
    assert not os.path.exists(name)


def test_only_what_is_really_new_becomes_writable(kept):
    with write_guard.guarding():
        with pytest.raises(FileExistsError):
            kept.parent.mkdir()
        with pytest.raises(FileExistsError):
            open(kept, "x")
        with pytest.raises(FileNotFoundError):
            os.mkdir("later/inner")
        os.mkdir("daten")
    os.makedirs("later/inner")
    with write_guard.guarding():
        for path in (kept, Path("daten", "..", "daten-ü", "kept"), Path("later/inner/file")):
            with pytest.raises(PermissionError):
                path.write_text("gone")
        for change in (shutil.rmtree, os.utime, lambda path: os.rename(path, "daten/taken")):
            with pytest.raises(PermissionError):
                change(kept.parent)


def test_a_new_file_does_not_free_its_namesake_in_another_folder(kept, monkeypatch):
    with write_guard.guarding():
        open("kept", "x").close()
    monkeypatch.chdir(kept.parent)
    with write_guard.guarding(), pytest.raises(PermissionError):
        os.remove("kept")


@pytest.mark.parametrize("spell", [str, os.path.relpath])
def test_an_atomic_save_does_not_replace_the_users_file(kept, spell):
    with write_guard.guarding():
        descriptor, draft = tempfile.mkstemp(dir=kept.parent)
        os.close(descriptor)
        for target in (kept, kept.with_name("other")):
            with pytest.raises(PermissionError):
                os.replace(draft, spell(target))
        os.remove(draft)
    assert os.listdir(kept.parent) == ["kept"]


@pytest.mark.skipif(not WINDOWS, reason="These are Windows' names and calls")
class TestWindows:
    @pytest.mark.parametrize("name", [r"\\.\NoSuchDriver", r"\\.\Global\NoSuchDriver", r"\\.\pipe\spawnloader-none"])
    def test_a_device_is_left_to_the_system(self, name):
        with write_guard.guarding(), pytest.raises(FileNotFoundError):
            os.open(name, os.O_RDWR)

    @pytest.mark.parametrize("prefix", ["\\\\.\\", "\\\\?\\", "\\\\?\\GLOBALROOT\\??\\"])
    def test_a_file_that_is_named_like_a_device_is_guarded(self, kept, prefix):
        with write_guard.guarding(), pytest.raises(PermissionError):
            open(prefix + str(kept), "w")

    def test_letter_case_and_short_names_do_not_matter(self, kept):
        short = ctypes.create_unicode_buffer(500)
        with write_guard.guarding():
            os.mkdir("A long näme")
            assert ctypes.windll.kernel32.GetShortPathNameW(os.path.abspath("A long näme"), short, len(short))
            assert [Path(name, "file").write_text("abc") for name in ("a LONG NÄME", short.value)] == [3, 3]

    def test_a_native_hard_link_is_refused(self, kept):
        with write_guard.guarding():
            assert not ctypes.windll.kernel32.CreateHardLinkW("link", str(kept), None)
        assert not os.path.exists("link")


def test_a_guard_without_effect_cannot_be_entered():
    output, _ = run_python(
        "-c",
        """if True:
        from spawnloader import _native
        from spawnloader._transfer.receive import write_guard
        real, _native.guard_writes = _native.guard_writes, lambda on: None
        for _ in range(2):
            try:
                with write_guard.guarding():
                    print("entered")
            except OSError as error:
                print(error)
        _native.guard_writes = real
        with write_guard.guarding():
            print(_native.refused_writes())
        """,
    )
    assert output.splitlines() == [
        "the guard against writes cannot be installed: it does not stop writing a file"
    ] * 2 + ["0"]


@pytest.mark.skipif(WINDOWS, reason="strict_windows_test.cpp has the same test")
def test_a_refused_patch_raises_and_leaves_the_guard_off():
    output, _ = run_python(
        "-c",
        """if True:
        import ctypes, struct
        from spawnloader._transfer.receive import write_guard
        # A seccomp filter: load the call's number, and answer mprotect (10) with EPERM.
        rules = [(0x20, 0, 0, 0), (0x15, 0, 1, 10), (0x06, 0, 0, 0x50001), (0x06, 0, 0, 0x7FFF0000)]
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
        prctl = ctypes.CDLL(None).prctl
        assert prctl(38, 1, 0, 0, 0) == prctl(22, 2, struct.pack("HP", len(rules), ctypes.addressof(code))) == 0
        try:
            with write_guard.guarding():
                print("entered")
        except OSError as error:
            print(error, file=open("result", "w"), flush=True)
        """,
    )
    assert not output
    assert "the guard against writes cannot be installed: mprotect" in Path("result").read_text()
