"""What a host runs again of a top level, and that it never changes the user's files."""

import importlib
import os
import sqlite3
import sys
import zipfile
from pathlib import Path

import pytest
import torch

import spawnloader
from spawnloader._transfer import modules
from spawnloader._transfer.receive import write_guard
from support import in_worker, run_as_main, write

pytestmark = pytest.mark.usefixtures("folder")


def load(name, source):
    write(f"{name}.py", source)
    importlib.invalidate_caches()
    return importlib.import_module(name)


WORK = """
    import codecs, os, sqlite3, sys, torch

    def count(step):
        with open("steps.txt", "a") as file:
            print(step, file=file)

    def set_up():
        count("inside")
        torch.save(0, "checkpoint.pt")

    DATA = [count("load")]
    for epoch in range(2):
        count("train")
    set_up()
    codecs.register(lambda asked: codecs.lookup("cp437") if asked == "%s" else None)
    with sqlite3.connect("runs.db") as runs:
        runs.execute("create table if not exists runs (name)")
        runs.execute("insert into runs values (1)")

    def look():
        with open("steps.txt") as file:
            return file.read().split(), DATA, "ü".encode("%s")
"""


@pytest.mark.parametrize("is_script", [True, False])
def test_only_the_registrations_of_a_top_level_run_again(is_script):
    codec = f"terminal_{is_script:d}"
    source = WORK % (codec, codec)
    if is_script:
        namespace = run_as_main(
            source
            + """
    if __name__ == "__main__":
        from support import in_worker
        torch.save(7, "checkpoint.pt")
        seen = in_worker(look)
"""
        )
    else:
        namespace = vars(load("works", source))
        torch.save(7, "checkpoint.pt")
        namespace["seen"] = in_worker(namespace["look"])
    assert namespace["seen"] == (["load", "train", "train", "inside"], [None], b"\x81")
    assert (torch.load("checkpoint.pt"), namespace["runs"].execute("select count(*) from runs").fetchone()) == (7, (1,))
    namespace["runs"].close()


def test_no_source_is_run_to_get_a_definition():
    module = load(
        "must_run",
        """
        import contextlib, os, sqlite3, subprocess, sys, tempfile, torch
        SQL = "create table if not exists t (n); insert into t values (1)"

        def size():
            for write in (
                lambda: torch.save(0, "checkpoint.pt"),
                lambda: sqlite3.connect("runs.db").executescript(SQL).connection.close(),
                lambda: os.remove("scratch"),
                lambda: os.replace("draft", "final"),
                lambda: subprocess.run([sys.executable, "-c", "open('log', 'a').write('x')"]),
            ):
                with contextlib.suppress(Exception):
                    write()
            with tempfile.TemporaryFile() as file:
                return file.write(b"abc")

        def sample(count=size()):
            return count
        """,
    )
    torch.save(7, "checkpoint.pt")
    for name in ("scratch", "draft", "final"):
        Path(name).write_text(name)
    before = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
    assert in_worker(module.sample) == 3
    assert {path: path.read_bytes() for path in Path().iterdir() if path.is_file()} == before
    assert in_worker(lambda: Path("later").write_text("workers may write")) == 17


def test_the_guard_lets_a_statement_read_and_is_lifted_afterwards():
    with sqlite3.connect("rows.db") as setup:
        setup.execute("create table t as select 1 as n")
    setup.close()
    refused = spawnloader._native.refused_writes()
    with write_guard.guarding():
        connection = sqlite3.connect("rows.db")
        assert connection.execute("select n from t").fetchall() == [(1,)]
        connection.close()
        with open(os.devnull, "w"), pytest.raises(PermissionError):
            Path("rows.db").write_text("gone")
    assert spawnloader._native.refused_writes() > refused
    Path("rows.db").write_text("gone")


def test_definitions_get_the_values_that_they_were_made_with():
    load("sizes", "def measure():\n    return 3\nSIZE = measure()\nOTHER = measure() + 1\ndef get():\n    return OTHER")
    module = load(
        "shapes",
        """
        import collections, sizes
        from sizes import *
        WIDTH = len("ab")
        def first(width=WIDTH, size=SIZE, other=sizes.get()):
            return width, size, other
        WIDTH = 9
        Point = collections.namedtuple("Point", "x")
        for name in ("Made",):
            globals()[name] = type(name, (), {"__module__": __name__})
        """,
    )
    assert in_worker(lambda: (module.first(), module.Point(1), module.Made)) == (
        (2, 3, 4),
        module.Point(1),
        module.Made,
    )


def test_a_case_that_the_script_adds_to_a_modules_dispatch_travels():
    load("formats", "import functools\n@functools.singledispatch\ndef show(value):\n    return 'other'")
    script = run_as_main("""
        import formats
        from support import in_worker
        formats.show.register(int, lambda value: "number")
        seen = in_worker(lambda: formats.show(1))
    """)
    assert script["seen"] == "number"


LIBRARY = """
    class Entry:
        def __init__(self, size):
            self.size = size
    class Registry:
        def __init__(self):
            self.entries = {"small": Entry(1)}
    TABLE, _registry = {"kept": Entry(1), "replaced": Entry(2), "removed": Entry(3)}, Registry()
    def _put(name, entry):
        _registry.entries[name] = entry
    def register(name, size):
        _put(name, Entry(size))
    def sizes():
        return {name: entry.size for name, entry in (TABLE | _registry.entries).items()}
"""


def test_a_target_install_is_a_library_whose_changed_registries_travel(monkeypatch):
    write("libs/catalogue/__init__.py", LIBRARY)
    write("libs/catalogue-1.dist-info/RECORD", "catalogue/__init__.py,,")
    monkeypatch.syspath_prepend("libs")
    script = run_as_main("""
        import catalogue
        from support import in_worker
        catalogue.TABLE["replaced"] = catalogue.Entry(20)
        catalogue.TABLE.pop("removed")
        catalogue.register("small", 10)
        seen = in_worker(catalogue.sizes)
    """)
    assert not modules.is_users("catalogue")
    assert script["seen"] == {"kept": 1, "replaced": 20, "small": 10}


@pytest.mark.parametrize("how", ["__name__", "'swap' + 'ped2'"])
def test_a_vendored_package_that_imports_itself_again_works(how):
    name = "swapped" if how == "__name__" else "swapped2"
    write(f"{name}/inner/{name}.py", "def answer():\n    return 42")
    write(
        f"{name}/__init__.py",
        f"""
        import importlib, os, sys
        def bootstrap():
            outer = sys.modules.pop({how})
            sys.path.insert(0, os.path.join(os.path.dirname(__file__), "inner"))
            inner = importlib.import_module(__name__)
            del sys.path[0]
            sys.modules[{how}] = outer
            globals()["answer"] = inner.answer
        bootstrap()
        """,
    )
    importlib.invalidate_caches()
    package = importlib.import_module(name)
    assert in_worker(lambda: package.answer()) == 42


def test_a_zipped_package_is_imported_as_it_is(monkeypatch):
    with zipfile.ZipFile("libs.zip", "w") as archive:
        archive.writestr("zipped/__init__.py", "VALUES = []\nVALUES.append(len('abc'))")
    monkeypatch.syspath_prepend("libs.zip")
    package = importlib.import_module("zipped")
    try:
        assert in_worker(lambda: package.VALUES) == [3]
    finally:
        del sys.modules["zipped"]


@pytest.mark.filterwarnings("ignore::spawnloader.PerformanceWarning")
def test_a_librarys_own_state_that_main_has_set_reaches_workers(monkeypatch):
    library = """
        class Flags:
            size = 1
            def __getstate__(self):
                raise TypeError("it does not pickle")
        class Base:
            _entries = {}
        class Config:
            @staticmethod
            def register_new(name, function):
                Config.register(name, function)
            @staticmethod
            def register(name, function):
                Base._entries[name] = function
        FLAGS = Flags()
        def parse():
            FLAGS.size = 5
        def resolve(name):
            return Base._entries[name]()
    """
    write("libs/options.py", library)
    write("libs/options-1.dist-info/RECORD", "options.py,,")
    monkeypatch.syspath_prepend("libs")
    script = run_as_main("""
        import options
        from support import in_worker
        FLAGS = options.FLAGS
        if __name__ == "__main__":
            options.parse()
            options.Config.register_new("home", lambda: "here")
            seen = in_worker(lambda: (FLAGS.size, options.resolve("home")))
    """)
    assert script["seen"] == (5, "here")


def test_a_plugins_entries_outlast_the_loader_that_first_brought_them(monkeypatch):
    write("libs/viewer/__init__.py", "FORMATS = []\ndef formats():\n    import viewer.png\n    return FORMATS")
    write("libs/viewer/png.py", "import viewer\nif 'png' not in viewer.FORMATS:\n    viewer.FORMATS.append('png')")
    write("libs/viewer-1.dist-info/RECORD", "viewer/__init__.py,,")
    monkeypatch.syspath_prepend("libs")
    start = "import viewer\nfrom support import in_worker\nviewer.formats()\n"
    for change in ("viewer.FORMATS.sort()\n", ""):
        assert run_as_main(f"{start}{change}seen = in_worker(lambda: viewer.formats())")["seen"] == ["png"]
