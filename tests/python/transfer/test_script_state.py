"""The script's definitions and effects reach workers, and one loader's workers leave no trace for the next."""

import collections.abc
import csv
import ctypes
import decimal
import importlib
import importlib.util
import logging
import os
import sys
import types
import warnings

import numpy as np
import pytest
import torch

import spawnloader
from spawnloader._compat import torch_internals
from spawnloader._transfer import packages
from support import WINDOWS, in_worker, loader_of, run_as_main, write

pytestmark = pytest.mark.usefixtures("folder")


def test_an_unguarded_script_runs_once_and_its_definitions_travel(folder):
    script = run_as_main("""
        import abc, collections, dataclasses, enum, functools, typing
        from random import random
        from support import in_worker, loader_of

        with open("starts", "a") as file:
            file.write("x")
        SCALE, T = 10, typing.TypeVar("T")
        Point = collections.namedtuple("Point", "x y")
        Kind = enum.Enum("Kind", "A B")
        registry = {}

        class Base(abc.ABC, typing.Generic[T]):
            def __init_subclass__(cls, *, key):
                registry[key] = cls.title

        @dataclasses.dataclass(frozen=True)
        class Row(Base[int], key="row"):
            title: typing.ClassVar = "Row"
            point: Point
            kind: Kind = Kind.B

            @functools.cached_property
            def size(self):
                return helper(self.point.x)

        class Slotted:
            __slots__ = ("value",)

        @functools.lru_cache
        def helper(value):
            return value * SCALE if value < 2 else helper(value - 1)

        def counter():
            count = 0
            def bump():
                nonlocal count
                count += 1
            return bump, lambda: count

        bump, read = counter()
        def sample():
            bump()
            return Row(Point(3, 0)), Row(Point(3, 0)).size, registry, read(), helper, Slotted, globals()["SCALE"]

        first = in_worker(sample)
        SCALE = 100
        second = in_worker(sample)
        draws = list(loader_of(lambda _: random(), 2))
    """)
    row = script["Row"](script["Point"](3, 0))
    assert script["first"][:4] == (row, 10, {"row": "Row"}, 1)
    assert script["first"][5:] == (script["Slotted"], 10)
    assert script["first"][4](1) == 100
    assert script["second"][1] == 100
    assert len(set(script["draws"])) == 2
    assert (folder / "starts").read_text() == "x"


def test_a_guarded_scripts_top_level_runs_in_workers_without_its_effects(folder, capfd):
    script = run_as_main("""
        import codecs, os, subprocess, sys, uuid, zlib
        from support import in_worker

        print("starting")
        RUN = uuid.uuid4().hex
        os.mkdir("run")
        with open("log", "a") as log:
            log.write("x")
        subprocess.run([sys.executable, "-c", "open('log', 'a').write('y')"])
        ALIAS = "unset"
        codecs.register(lambda name: codecs.lookup("cp437") if name == ALIAS else None)
        native = zlib.compressobj()

        class Holder:
            def __init__(self):
                self.native = native

        def sample(holder):
            return RUN, "ü".encode("old_terminal"), holder.native is native, zlib.decompress(native.copy().flush())

        if __name__ == "__main__":
            ALIAS = "old_terminal"
            holder = Holder()
            results = [in_worker(lambda: sample(holder)) for _ in range(2)]
    """)
    assert script["results"] == [(script["RUN"], b"\x81", True, b"")] * 2
    assert (folder / "log").read_text() == "xy"
    assert capfd.readouterr().out.count("starting") == 1
    with pytest.raises(LookupError, match="unknown encoding"):  # A later script does not inherit the registration.
        in_worker(lambda: "ü".encode("newer_terminal"))


def test_a_script_that_trains_outside_its_guard_is_not_run_again():
    script = run_as_main("""
        import sys
        from support import in_worker

        if __name__ == "__mp_main__":
            sys.ran_again = True
        ran_again = in_worker(lambda: hasattr(sys, "ran_again"))

        if __name__ == "__main__":
            pass
    """)
    assert script["ran_again"] is False


def test_a_global_that_cannot_travel_matters_only_when_used():
    script = run_as_main("""
        import pytest
        from support import in_worker, loader_of

        lines = (line for line in "ab")
        next(lines)
        def sample(use):
            return next(lines) if use else "fine"

        unused = in_worker(lambda: sample(False))
        with pytest.warns(RuntimeWarning, match="global lines .a gen.*worker_init_fn"):
            used = list(loader_of(lambda _: sample(True), 1, 1))
    """)
    assert (script["unused"], script["used"]) == ("fine", ["b"])


SETTINGS = """
    import functools, os, zlib
    with open("imports.log", "a") as log:
        log.write("x")
    del log
    ROOT, OPTIONS, _language, UNSET = "nowhere", {"gain": 1}, "en", object()
    native = zlib.compressobj()

    class Audio:
        rate = 8000
        def name(self):
            return "audio"

    def set_language(language):
        global _language
        _language = language

    @functools.lru_cache
    def cached_root():
        return ROOT

    def describe(marker=UNSET, calls=[]):
        calls.append(1)
        settings = cached_root(), OPTIONS["gain"], _language
        return *settings, Audio.rate, Audio().name(), marker is UNSET, len(calls), bool(native)
"""


def load(name, source):
    write(f"{name}.py", source)
    importlib.invalidate_caches()
    return importlib.import_module(name)


def test_the_state_of_the_users_modules_travels(folder):
    settings = load("settings_a", SETTINGS)
    settings.ROOT, settings.OPTIONS["gain"], settings.Audio.rate = "clips", 5, 16000
    settings.set_language("de")
    settings.Audio.name = lambda self: "patched"
    expected = ("clips", 5, "de", 16000, "patched", True, 1, True)
    assert in_worker(lambda: settings.describe()) == expected
    assert in_worker(lambda: sys.modules["settings_a"].describe() if settings else None) == expected
    assert (folder / "imports.log").read_text() == "x"


@pytest.mark.parametrize("reuse", [True, False])
@pytest.mark.many_starts
def test_nothing_that_a_worker_did_reaches_the_next_loader(reuse, light_hosts):
    settings = load("settings_b", SETTINGS)
    write("late.py", "count = 0")

    def look_and_meddle():
        import textwrap

        import late

        seen = (settings.describe(), hasattr(settings, "extra"), late.count, os.environ.get("MEDDLED"), os.getcwd())
        seen += (
            hasattr(textwrap, "meddled"),
            len(sys.path),
            logging.root.level,
            len(warnings.filters),
            csv.field_size_limit(),
        )
        settings.extra, settings.ROOT, settings.Audio.rate, textwrap.meddled = 1, "meddled", 1, True
        settings.OPTIONS["gain"] += 1
        late.count += 1
        os.environ["MEDDLED"] = "yes"
        os.chdir("..")
        sys.path.append("meddled")
        logging.root.setLevel(1)
        warnings.filterwarnings("ignore", "meddled")
        csv.field_size_limit(5)
        return seen

    first, second = (in_worker(look_and_meddle, reuse_workers=reuse) for _ in range(2))
    assert first == second
    assert first[:5] == (settings.describe(), False, 0, None, os.getcwd())


def test_a_global_that_pickles_but_does_not_load_is_used_in_the_trainer():
    module = load(
        "brittle",
        """
        class Brittle:
            size = 3
            def __reduce__(self):
                return int, ("not a number",)
        TOOLS, SCALE = [Brittle()], 1
        """,
    )
    module.SCALE = 10
    with pytest.warns(RuntimeWarning, match="not a number"):
        assert list(loader_of(lambda _: module.TOOLS[0].size * module.SCALE, 1, 1)) == [30]


@pytest.mark.many_starts
def test_an_edit_is_ignored_until_the_module_is_reloaded(light_hosts):
    module = load("edited", "def value():\n    return 1")
    write("edited.py", "def value():\n    return 22")
    assert in_worker(module.value) == in_worker(module.value, reuse_workers=False) == 1
    importlib.reload(module)
    assert in_worker(module.value) == 22


@pytest.mark.parametrize("registered", [True, False])
def test_a_module_loaded_from_a_path(registered):
    path = write("exp-01.py", "SIZE = 6\nclass Data:\n    def size(self):\n        return SIZE")
    spec = importlib.util.spec_from_file_location("configs.experiment", path)
    module = importlib.util.module_from_spec(spec)
    if registered:
        sys.modules[spec.name] = module
    spec.loader.exec_module(module)
    module.SIZE = 7
    data = module.Data()
    assert in_worker(lambda: (data.size(), module.SIZE, module.Data)) == (7, 7, module.Data)


def test_a_package_with_relative_imports_and_data():
    write("shop/__init__.py", "from .prices import price")
    write("shop/tax.txt", "3")
    write(
        "shop/prices.py",
        "from importlib import resources\nfrom . import stock\ndef price():\n"
        "    return stock.base + int((resources.files('shop') / 'tax.txt').read_text())",
    )
    write("shop/stock.py", "base = 1")
    importlib.invalidate_caches()
    shop = importlib.import_module("shop")
    shop.stock.base = 10
    assert in_worker(shop.price) == 13


def test_a_module_that_trains_while_it_is_imported_is_not_run_again():
    module = load(
        "trains", "from support import in_worker\nSIZE = 3\ndef size():\n    return SIZE\nresult = in_worker(size)"
    )
    assert module.result == 3


def test_changes_to_installed_packages_travel_and_are_taken_back():
    script = run_as_main("""
        import functools, math, textwrap
        import PIL.Image
        from PIL import ImageFile
        from support import in_worker
        from torch.utils.data import default_collate
        from torch.utils.data._utils.collate import default_collate_fn_map

        dedent, floor = textwrap.dedent, math.floor

        @functools.wraps(dedent)
        def shouting(text):
            return dedent(text).upper()

        def look():
            extensions = PIL.Image.EXTENSION.get(".sensor"), PIL.Image.MAX_IMAGE_PIXELS
            patched = textwrap.dedent(" a"), math.floor(1.5)
            return ImageFile.LOAD_TRUNCATED_IMAGES, *patched, extensions, default_collate([1j])

        limit = PIL.Image.MAX_IMAGE_PIXELS
        ImageFile.LOAD_TRUNCATED_IMAGES = True
        setattr(PIL.Image, "MAX_IMAGE_PIXELS", 5)
        textwrap.dedent = shouting
        math.floor = lambda value: floor(value) + 100
        PIL.Image.register_extension("SENSOR", ".sensor")
        default_collate_fn_map[complex] = lambda batch, **_: "complex"
        try:
            patched = in_worker(look)
        finally:
            ImageFile.LOAD_TRUNCATED_IMAGES, PIL.Image.MAX_IMAGE_PIXELS = False, limit
            textwrap.dedent, math.floor = dedent, floor
            del PIL.Image.EXTENSION[".sensor"], default_collate_fn_map[complex]
    """)
    assert script["patched"] == (True, "A", 101, ("SENSOR", 5), "complex")

    def look():
        modules = sys.modules
        seen = modules["PIL.ImageFile"].LOAD_TRUNCATED_IMAGES, ".sensor" in modules["PIL.Image"].EXTENSION
        return (
            *seen,
            modules["textwrap"].dedent(" a"),
            complex in modules["spawnloader._compat.torch_internals"].collators,
        )

    assert in_worker(look) == (False, False, "a", False)


def test_settings_in_a_thread_local_or_behind_a_property_travel_and_are_taken_back(monkeypatch):
    source = """
        import threading
        _local, _hidden = threading.local(), [1]

        def _config():
            return vars(_local).setdefault("config", {"output": "plain"})

        def set_config(output):
            _config()["output"] = output

        class Flags:
            level = property(lambda self: _hidden[0], lambda self, value: _hidden.__setitem__(0, value))

        flags = Flags()
    """
    write("libs/configured.py", source)
    write("libs/configured-1.dist-info/RECORD", "configured.py,,")
    monkeypatch.syspath_prepend("libs")
    script = run_as_main("""
        import configured
        from support import in_worker
        configured.set_config("table")
        configured.flags.level = 7
        seen = in_worker(lambda: (configured._config()["output"], configured.flags.level))
    """)
    assert script["seen"] == ("table", 7)
    look = lambda library: (library._config()["output"], library.flags.level)
    library = script["configured"]
    library.set_config("plain")
    library.flags.level = 1
    assert in_worker(lambda: look(library)) == ("plain", 1)


@pytest.mark.many_starts
def test_directory_environment_and_paths_are_those_at_iter(folder, monkeypatch, light_hosts):
    loader = loader_of(lambda _: (os.getcwd(), os.environ.get("SPLIT"), sys.path[0], sys.argv), 1, 1)
    assert next(iter(loader))[1] is None
    (folder / "données").mkdir()
    monkeypatch.chdir("données")
    monkeypatch.setenv("SPLIT", "vál")
    monkeypatch.syspath_prepend("vendor")
    assert list(loader) == [(os.getcwd(), "vál", sys.path[0], sys.argv)]
    monkeypatch.chdir(folder)
    (folder / "données").rmdir()  # On Windows this fails if a host is still there.


def modes():
    autocast = torch.is_autocast_enabled("cpu")
    return (
        torch.is_grad_enabled(),
        torch.is_inference_mode_enabled(),
        autocast,
        torch.get_default_dtype(),
        np.geterr()["divide"],
        decimal.getcontext().prec,
    )


def test_native_modes_travel():
    usual = modes()
    torch.set_default_dtype(torch.float64)
    try:
        with (
            torch.inference_mode(),
            torch.autocast("cpu"),
            np.errstate(divide="raise"),
            decimal.localcontext(decimal.Context(prec=5)),
        ):
            assert in_worker(modes) == modes() == (False, True, True, torch.float64, "raise", 5)
    finally:
        torch.set_default_dtype(torch.float32)
    assert in_worker(modes) == usual
    assert in_worker(torch.get_num_threads) == 1


def test_a_worker_knows_its_rank_and_a_collective_raises():
    import torch.distributed as dist

    def ask():
        with pytest.raises(RuntimeError):
            dist.all_reduce(torch.ones(1))
        return dist.is_initialized(), dist.get_rank(), dist.get_world_size(), dist.get_backend()

    undo = torch_internals.pretend_distributed(2, 5, "gloo")
    try:
        assert in_worker(ask) == (True, 2, 5, "gloo")
    finally:
        undo()
    assert in_worker(dist.is_initialized) is False


def test_all_hosts_hash_alike():
    assert len(set(loader_of(lambda _: hash("word")))) == 1


def test_output_comes_before_its_batch(capsys):
    for index in loader_of(
        lambda index: print("out", index, end="") or print("é", file=sys.stderr) or index, 3, 1, prefetch_factor=1
    ):
        print(f"<{index}>", end="")
    out, err = capsys.readouterr()
    assert all(out.index(f"out {index}") < out.index(f"<{index}>") for index in range(3))
    assert err == "é\n" * 3


def test_warnings_follow_the_trainers_filters():
    class Odd(UserWarning):
        pass

    with pytest.warns(Odd, match="replaced"):
        in_worker(lambda: warnings.warn("replaced", Odd, stacklevel=1))
    with warnings.catch_warnings(), pytest.raises(FutureWarning):
        warnings.simplefilter("error", FutureWarning)
        in_worker(lambda: warnings.warn("old", FutureWarning, stacklevel=1))


def test_log_records_reach_the_trainers_handlers(caplog, capfd):
    log = logging.getLogger("words")

    def sample():
        log.debug("hidden")
        log.info("read %s", (n for n in ()), extra={"shard": 3})
        try:
            raise KeyError("inner")
        except KeyError:
            logging.exception("failed")

    with caplog.at_level(logging.INFO, "words"):
        in_worker(sample)
    first, second = caplog.records
    assert (first.name, first.shard, first.getMessage()[:15]) == ("words", 3, "read <generator")
    assert "KeyError: 'inner'" in second.exc_text
    assert capfd.readouterr() == ("", "")


def test_the_dataset_is_dropped_before_the_epoch_ends(folder):
    class Writes:
        file = None

        def __call__(self, index):
            self.file = self.file or open("written", "w")
            self.file.write(str(index))
            self.cycle = self

    list(loader_of(Writes(), 3, 1))
    assert (folder / "written").read_text() == "012"
    (folder / "written").unlink()


@pytest.mark.many_starts
def test_a_host_is_retired_when_a_thread_or_child_survives(light_hosts):
    import subprocess
    import threading
    import time

    from support import eventually, is_gone

    def start_thread():
        threading.Thread(target=time.sleep, args=(3600,), daemon=True).start()
        return os.getpid()

    def start_child():
        return subprocess.Popen([sys.executable, "-c", "import time; time.sleep(3600)"]).pid

    for leftover in (in_worker(start_thread), in_worker(start_child)):
        eventually(lambda: is_gone(leftover))


@pytest.mark.many_starts
def test_a_host_that_ran_worker_init_fn_serves_others_without_its_effects(light_hosts):
    def ids(**options):
        return set(loader_of(lambda _: (os.getpid(), hasattr(csv, "mark")), 2, **options))

    first = ids(worker_init_fn=lambda _: setattr(csv, "mark", 1))
    assert {mark for _, mark in first} == {True} and ids() == {(pid, False) for pid, _ in first}


def test_a_umask_that_is_set_after_the_hosts_started_travels():
    def mode_of_new_file(name):
        os.close(os.open(name, os.O_CREAT | os.O_WRONLY, 0o666))
        return os.stat(name).st_mode

    usual = in_worker(lambda: mode_of_new_file("before"))
    before = os.umask(0o222)
    try:
        assert in_worker(lambda: mode_of_new_file("theirs")) == mode_of_new_file("ours") != usual
    finally:
        os.umask(before)
    assert in_worker(lambda: mode_of_new_file("after")) == usual


@pytest.mark.skipif(WINDOWS, reason="Windows has no such limit")
def test_the_limit_on_open_files_travels():
    import resource

    limits = lambda: resource.getrlimit(resource.RLIMIT_NOFILE)
    before = in_worker(limits)
    resource.setrlimit(resource.RLIMIT_NOFILE, (before[0] - 1, before[1]))
    try:
        assert in_worker(limits) == limits() != before
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)


def test_a_class_keeps_the_abstract_classes_that_it_was_registered_with():
    class Row:
        pass

    collections.abc.Mapping.register(Row)
    kinds = (collections.abc.Mapping, collections.abc.MutableMapping, collections.abc.Sequence)
    assert in_worker(lambda: [isinstance(Row(), each) for each in kinds]) == [True, False, False]


def test_the_programs_own_globals_travel_although_they_are_named_like_the_interpreters():
    write("versioned.py", "__version__ = '1'")
    script = run_as_main("""
        import __main__, versioned
        from support import in_worker

        __version__, versioned.__version__, SIZE = "2", "3", 4
        seen = in_worker(lambda: (__version__, versioned.__version__, __main__.SIZE, __name__))
    """)
    assert script["seen"] == ("2", "3", 4, "__main__")


def test_a_file_that_workers_read_through_linecache_is_read_again_in_each_epoch():
    import linecache

    for text in ("first", "second"):
        path = str(write("labels.txt", text))
        assert in_worker(lambda path=path: linecache.getline(path, 1)) == f"{text}\n"


def test_an_import_in_a_sample_leaves_the_order_of_a_librarys_set(monkeypatch):
    write("libs/ordered.py", "members = {304, 648, 6016, 1, 2}")
    write("libs/bystander.py", "")
    write("libs/ordered-1.dist-info/RECORD", "ordered.py,,\nbystander.py,,")
    monkeypatch.syspath_prepend(os.path.abspath("libs"))
    script = run_as_main("""
        import importlib, bystander, ordered
        from support import in_worker

        def grow():
            ordered.members.update(range(0, 400, 16))
            importlib.import_module("by" + "stander".lower())
            return str(ordered.members)

        ordered.members.discard(1)
        seen, expected = in_worker(grow), grow()
        bystander.__name__
        """)
    assert script["seen"] == script["expected"]


def test_opencv_has_one_thread_in_each_worker_whatever_an_earlier_worker_set():
    import cv2

    def count_and_raise(_):
        return cv2.getNumThreads(), cv2.setNumThreads(3)

    loader = spawnloader.DataLoader([0], num_workers=1, collate_fn=count_and_raise)
    assert [count for _ in range(2) for count, _ in loader] == [1, 1]


def test_a_library_of_the_system_does_not_count_as_a_packages_native_code(monkeypatch):
    system, own = (ctypes.CDLL("kernel32" if sys.platform == "win32" else "libc.so.6") for _ in range(2))
    own._name = "libreader.so"
    for name, library in (("calls_the_system", system), ("has_a_library", own)):
        monkeypatch.setitem(sys.modules, name, module := types.ModuleType(name))
        module.library = library
    assert not packages.has_native_code("calls_the_system") and packages.has_native_code("has_a_library")
