"""A DLL's name means the same file in a worker as in the trainer, although a worker imports in another order."""

import _ctypes
import ctypes
import shutil
import sys

import pytest

from support import BUILT, WINDOWS, in_worker

pytestmark = [pytest.mark.skipif(not WINDOWS, reason="these are Windows' own"), pytest.mark.usefixtures("light_hosts")]


@pytest.fixture
def load():
    """Loads a DLL into the trainer, until the test ends."""
    loaded = []
    yield lambda path: loaded.append(ctypes.WinDLL(str(path)))
    for library in reversed(loaded):
        _ctypes.FreeLibrary(library._handle)


def copy_to(folder, source, name=None):
    folder.mkdir(exist_ok=True)
    return str(shutil.copy(source, folder / (name or source.name)))


def bound_after_loading(path, name):
    import _winapi

    ctypes.WinDLL(path)
    find = ctypes.WinDLL("kernel32").GetModuleHandleW
    find.restype = ctypes.c_size_t
    return _winapi.GetModuleFileName(find(name)).lower(), "torch" in set(sys.modules)


def test_a_later_package_gets_the_copy_of_the_package_that_the_trainer_imported_first(tmp_path, load):
    helper = next(BUILT.parent.rglob("lost_helper.dll"))
    first, _ = (copy_to(tmp_path / package, helper) for package in ("first", "later"))
    extension = copy_to(tmp_path / "later", BUILT / "needs_helper.dll")
    load(first)
    load(extension)
    assert in_worker(lambda: bound_after_loading(extension, helper.name)) == (first.lower(), False)


def test_a_runtime_is_bound_before_a_package_that_only_the_worker_imports(tmp_path, load):
    name = "msvcp140_7.dll"
    first, later = (copy_to(tmp_path / package, BUILT / "no_symbol.dll", name) for package in ("first", "later"))
    load(first)
    assert in_worker(lambda: bound_after_loading(later, name)) == (first.lower(), False)
