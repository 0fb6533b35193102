"""The registry of reducers and states, and the reducers of the standard library, NumPy and Pillow."""

import collections
import contextlib
import copyreg
import dataclasses
import functools
import os
import queue
import sqlite3
import sys
import threading
import types
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import spawnloader
from spawnloader._transfer import registry
from support import in_worker, loader_of, write

pytestmark = [pytest.mark.usefixtures("folder"), pytest.mark.filterwarnings("error::spawnloader.PerformanceWarning")]


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_users", {})
    monkeypatch.setattr(registry, "states", [])


def test_the_users_reducer_comes_first_then_copyreg_then_ours(monkeypatch):
    class Local(threading.local):
        pass

    value = Local()
    # The check would not let a reducer change the value, but it disregards a field that is random.
    look = lambda: f"{value if isinstance(value, str) else type(value).__name__} {os.urandom(8).hex()}"
    seen = lambda: in_worker(look).split()[0]
    assert seen() == "Local"
    monkeypatch.setitem(copyreg.dispatch_table, Local, lambda _: (str, ("copyreg",)))
    assert seen() == "copyreg"
    spawnloader.register_reducer(threading.local, lambda _: (str, ("user",)))
    assert seen() == "user"
    spawnloader.register_reducer(Local, lambda _: NotImplemented)
    assert seen() == "user"


def test_a_reducer_may_be_registered_by_name_and_for_an_array():
    spawnloader.register_reducer("numpy.ndarray", lambda array: (list, (array.tolist(),)))
    array = np.arange(3)
    assert in_worker(lambda: repr(array)) == "[0, 1, 2]"


@pytest.mark.parametrize("arguments", [("Reader", repr), (3, repr), (dict, repr), (Path, None)])
def test_a_bad_registration_is_refused(arguments):
    with pytest.raises(TypeError, match=r"must be|takes no reducer"):
        spawnloader.register_reducer(*arguments)


def test_a_registered_state_reaches_workers_and_is_taken_back():
    usual = sys.getswitchinterval()
    spawnloader.register_state(sys.getswitchinterval, sys.setswitchinterval)
    sys.setswitchinterval(0.0625)
    try:
        assert in_worker(sys.getswitchinterval) == 0.0625
    finally:
        sys.setswitchinterval(usual)
    registry.states.clear()
    assert in_worker(sys.getswitchinterval) == usual


def test_a_library_registers_through_its_entry_point(folder):
    write("shelf.py", "class Book:\n    def __reduce__(self):\n        raise TypeError")
    write(
        "shelf_hooks.py",
        "import shelf, spawnloader\ndef register():\n"
        "    spawnloader.register_reducer(shelf.Book, lambda _: (str, ('copy',)))",
    )
    write("shelf-1.dist-info/METADATA", "Name: shelf\nVersion: 1")
    write("shelf-1.dist-info/entry_points.txt", "[spawnloader.transfer]\nshelf = shelf_hooks:register")
    registry._entry_points.cache_clear()
    try:
        in_worker(int)
        assert "shelf_hooks" not in sys.modules
        book = __import__("shelf").Book()
        assert in_worker(lambda: book) == "copy"
    finally:
        registry._entry_points.cache_clear()


def test_views_follow_their_owner():
    plain, ordered, data = {"a": 1}, collections.OrderedDict(a=1), bytearray(b"ab")
    views = [view() for each in (plain, ordered) for view in (each.keys, each.values, each.items)]
    proxy, words = types.MappingProxyType(plain), memoryview(np.arange(3, dtype=np.int16))

    def look():
        plain["b"] = ordered["b"] = 2
        return (
            [(type(view).__name__, list(view)) for view in views],
            dict(proxy),
            words.format,
            words.tolist(),
            bytes(data),
        )

    assert in_worker(look) == look()


def test_a_queue_keeps_its_items_and_a_tensor_its_gradient():
    items, weight = queue.SimpleQueue(), torch.ones(2, requires_grad=True)
    items.put("first")
    weight.sum().backward()
    assert in_worker(lambda: (items.get_nowait(), weight.grad.tolist())) == ("first", [1, 1])
    assert items.qsize() == 1


def test_generators_that_have_not_started_travel():
    scale, finished = 10, (n for n in ())
    list(finished)

    def count(start, /, step, *rest, unit="m", **more):
        yield start * scale, step, rest, unit, more

    class Owner:
        def __init__(self):
            self.stream = self.numbers()

        def numbers(self):
            yield self.stream is not None

    streams = [count(1, 2, 3, unit="s", extra=4), (n * scale for n in [1, 2]), finished, Owner().stream]
    assert in_worker(lambda: [list(each) for each in streams]) == [list(each) for each in streams]


def test_a_local_singledispatch_function_keeps_its_cases():
    describe = functools.singledispatch(lambda _: "other")
    describe.register(int, lambda _: "number")
    assert in_worker(lambda: (describe(1), describe("a"), int in describe.registry)) == ("number", "other", True)


@dataclasses.dataclass(eq=False)
class Node:
    name: int
    links: object = None


class Slotted:
    __slots__ = ("links", "name")


class Restored(Node):
    def __setstate__(self, state):
        vars(self).update(state)


@settings(max_examples=12)
@given(
    st.sampled_from([Node, Slotted, Restored, dict]),
    st.sampled_from([list, tuple, set, collections.deque]),
    st.booleans(),
)
def test_linked_objects_travel_at_any_depth(kind, container, is_cyclic):
    count = 5000
    nodes = [kind.__new__(kind) for _ in range(count)]
    get, put = (dict.get, dict.__setitem__) if kind is dict else (getattr, setattr)
    for number, node in enumerate(nodes):
        put(node, "name", number)
        following = nodes[(number + 1) % count :][:1] if is_cyclic or number + 1 < count else []
        put(node, "links", (list if kind is dict and container is set else container)(following))
    first = nodes[0]

    def walk():
        names, node = [], first
        while node is not None and not (names and node is first):
            names.append(get(node, "name"))
            node = next(iter(get(node, "links")), None)
        return names, node is first

    assert in_worker(walk) == (list(range(count)), is_cyclic)


def test_deeply_nested_lists_and_tuples_travel():
    lists = tuples = None
    for _ in range(20_000):
        lists, tuples = [lists], (tuples,)

    def depth(value):
        count = 0
        while value is not None:
            value, count = value[0], count + 1
        return count

    assert in_worker(lambda: (depth(lists), depth(tuples))) == (20_000, 20_000)


@pytest.mark.parametrize("name", ["rows.db", "données #1 100%.db"])
def test_sqlite_keeps_its_settings(name):
    with contextlib.closing(sqlite3.connect(name)) as setup:
        setup.executescript("create table t (word); insert into t values ('Cat'), ('cat')")
    before = Path(name).read_bytes()
    read_only = sqlite3.connect(f"{Path(name).absolute().as_uri()}?mode=ro", uri=True)
    read_only.executescript("pragma case_sensitive_like = on; pragma foreign_keys = on; pragma cache_size = 77")
    read_only.execute("attach ':memory:' as extra").execute("create table extra.more as select 5 as n")
    writable = sqlite3.connect(name)

    def look():
        questions = (
            "select count(*) from t where word like 'c%'",
            "pragma foreign_keys",
            "pragma cache_size",
            "select n from more",
        )
        with pytest.raises(sqlite3.OperationalError, match="readonly"):
            read_only.execute("delete from t")
        read_only.rollback()
        changed = writable.execute("delete from t").rowcount
        writable.rollback()
        return [read_only.execute(each).fetchone()[0] for each in questions], changed

    with contextlib.closing(read_only), contextlib.closing(writable):
        if sys.version_info >= (3, 11):
            assert in_worker(look) == ([1, 1, 77, 5], 2)
        else:
            with pytest.raises(spawnloader.PerformanceWarning, match=r"Python 3\.11"):
                in_worker(look)
    assert Path(name).read_bytes() == before


def test_a_connection_with_its_own_function_stays_in_the_trainer():
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        connection.create_function("twice", 1, lambda n: 2 * n)
        with pytest.warns(spawnloader.PerformanceWarning, match="functions, collations"):
            assert list(loader_of(lambda n: connection.execute("select twice(?)", (n,)).fetchone()[0])) == [0, 2, 4, 6]


def test_an_archive_of_arrays_is_opened_again():
    np.savez_compressed("rows.npz", a=np.arange(5), b=np.array([{}], object))
    with np.load("rows.npz", allow_pickle=True) as archive:
        assert list(loader_of(lambda n: (int(archive["a"][n]), archive.f.b[0]))) == [(n, {}) for n in range(4)]


def test_a_lazily_opened_image_is_opened_again_with_its_frames_and_draft():
    noise = np.random.default_rng(0).integers(0, 256, (3, 64, 64, 3), np.uint8)
    frames = [Image.fromarray(each) for each in noise]
    frames[0].save("stack.tiff", save_all=True, append_images=frames[1:])
    frames[0].save("photo.jpg")
    with Image.open("stack.tiff") as stack, Image.open("photo.jpg") as photo:
        stack.seek(1)
        photo.draft("L", (16, 16))

        def read():
            current = stack.tobytes()
            stack.seek(2)
            return current, stack.tobytes(), photo.format, photo.size, photo.tobytes()

        seen = in_worker(read)
        assert photo.tile  # The trainer has decoded nothing.
        assert seen == read()


def test_fonts_draw_the_same():
    from PIL import Image, ImageDraw, ImageFont

    fonts = [ImageFont.load_default(18), ImageFont.load_default_imagefont()]

    def draw(font):
        ImageDraw.Draw(image := Image.new("L", (60, 30))).text((2, 2), "word", fill=255, font=font)
        return image.tobytes()

    assert in_worker(lambda: list(map(draw, fonts))) == list(map(draw, fonts))
    assert all(any(draw(font)) for font in fonts)


def test_an_object_whose_reduction_is_a_name_that_leads_nowhere_stays_in_the_trainer():
    double = np.frompyfunc(lambda value: value * 2, 1, 1)
    with pytest.warns(spawnloader.PerformanceWarning, match="a ufunc"):
        assert in_worker(lambda: double(np.arange(3)).tolist()) == [0, 2, 4]
