"""What a dataset may hold."""

import bz2
import concurrent.futures
import dataclasses
import gzip
import logging
import mmap
import multiprocessing
import multiprocessing.shared_memory
import pickle
import queue
import socket
import sqlite3
import sys
import tarfile
import threading
import weakref
import zipfile
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import spawnloader
from calls import Calls
from spawnloader import SharedList, WorkerDied, _native
from support import assert_same, in_worker, loader_of, open_handles

pytestmark = pytest.mark.usefixtures("folder")


def test_things_of_one_process_are_made_anew():
    class Target:
        name = "target"

    target, local, held = Target(), threading.local(), threading.Lock()
    local.value = 3
    held.acquire()
    things = (threading.RLock(), threading.Condition(), threading.Event(), queue.Queue(), logging.getLogger("x"))
    executor, reference, proxy = concurrent.futures.ThreadPoolExecutor(1), weakref.ref(target), weakref.proxy(target)
    marker = dataclasses.MISSING

    def use():
        with held, things[0], things[1]:
            things[3].put(1)
        return (
            local.value,
            executor.submit(abs, -2).result(),
            reference().name,
            proxy.name,
            marker is dataclasses.MISSING,
        )

    assert in_worker(use) == (3, 2, "target", "target", True)


def test_wrappers_that_delegate_attributes():
    class Wrapper:
        def __init__(self, inner):
            self.inner = inner

        def __getattr__(self, name):
            return getattr(self.inner, name)

    class Config(dict):
        __getattr__ = dict.__getitem__

    class OwnDict(dict):
        def __init__(self):
            self.__dict__ = self

    wrapper, config, own = Wrapper("text"), Config(size=3), OwnDict()

    def use():
        own.added = 1
        return wrapper.upper(), config.size, own["added"]

    assert in_worker(use) == ("TEXT", 3, 1)


@pytest.mark.parametrize("newline", [None, "", "\n", "\r\n"])
def test_each_worker_reads_a_text_file_from_where_it_was(newline, monkeypatch):
    Path("lines").write_bytes("head\r\nünë\r\ntwo\nthree\r".encode("utf-16"))
    with open("lines", encoding="utf-16", newline=newline) as file:
        file.readline()
        monkeypatch.chdir("..")
        seen = list(loader_of(lambda _: file.readlines(), 2))
        assert seen == [file.readlines()] * 2


def test_files_archives_and_maps_are_opened_again():
    Path("raw").write_bytes(b"0123456789")
    with zipfile.ZipFile("a.zip", "w", zipfile.ZIP_DEFLATED) as archive, tarfile.open("a.tgz", "w:gz") as tape:
        archive.write("raw")
        tape.add("raw")
    Path("raw.bz2").write_bytes(bz2.compress(b"0123456789"))
    Path("raw.gz").write_bytes(gzip.compress(b"0123456789"))
    with (
        open("raw", "rb") as raw,
        open("log", "a") as log,
        zipfile.ZipFile("a.zip") as archive,
        tarfile.open("a.tgz") as tape,
        bz2.open("raw.bz2") as bzipped,
        gzip.open("raw.gz") as gzipped,
        mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_READ) as mapping,
    ):
        streams = [raw, bzipped, gzipped, mapping]
        for stream in streams:
            stream.read(4)
        log.write("trainer ")

        def read():
            log.write("worker")
            return [archive.read("raw")[4:], tape.extractfile("raw").read()[4:], *(stream.read() for stream in streams)]

        assert in_worker(read) == [b"456789"] * 6
    assert Path("log").read_text() == "trainer worker"


@pytest.mark.parametrize("place", ["rows.db", ":memory:"])
def test_sqlite(place):
    connection = sqlite3.connect(place, detect_types=sqlite3.PARSE_DECLTYPES)
    sqlite3.register_converter("backwards", lambda text: text[::-1])
    connection.row_factory = sqlite3.Row
    connection.executescript("create table t (word backwards); insert into t values ('abc')")
    cursor = connection.cursor()
    assert in_worker(lambda: cursor.execute("select * from t").fetchone()["word"]) == b"cba"
    connection.close()


def test_multiprocessings_objects_stay_live():
    value, array, results = multiprocessing.Value("i", 0), multiprocessing.RawArray("i", 4), multiprocessing.Queue()
    event, (ours, theirs), view = multiprocessing.Event(), multiprocessing.Pipe(), np.frombuffer(array, np.int32)[1:]
    gain = torch.ones(()).share_memory_()
    gain_view = gain.numpy()
    memory = multiprocessing.shared_memory.SharedMemory(create=True, size=8)
    named = np.ndarray(2, np.int32, memory.buf)

    def sample(index):
        for _ in range(200):
            with value.get_lock():
                value.value += 1
        view[index] += 1
        named[index] += 1
        results.put(index)
        theirs.send(index) if index else event.set()
        return gain.item() + gain_view.item()

    with loader_of(sample, 2, persistent_workers=True) as loader:
        for epoch in (1, 2):
            gain.fill_(epoch)
            assert list(loader) == [2 * epoch] * 2
    assert list(loader) == [4, 4]
    assert (value.value, array[:], named.tolist(), event.is_set()) == (1200, [0, 3, 3, 0], [3, 3], True)
    assert sorted(results.get(timeout=30) for _ in range(6)) == [0, 0, 0, 1, 1, 1]
    assert [ours.recv() for _ in range(3)] == [1, 1, 1]
    memory.unlink()


def test_shared_memory_that_a_worker_opens_by_name_is_left_to_the_trainer():
    memory = multiprocessing.shared_memory.SharedMemory(create=True, size=8)
    memory.buf[0], name = 7, memory.name

    def read():
        own = multiprocessing.shared_memory.SharedMemory(name)
        # A resource tracker of the host's own would unlink the memory when the host exits.
        commands = [str(child.as_dict(["cmdline"])) for child in psutil.Process().children()]
        return own.buf[0], [each for each in commands if "resource_tracker" in each]

    assert [in_worker(read) for _ in range(2)] == [(7, [])] * 2
    memory.close()
    memory.unlink()


def test_a_managers_proxy_and_a_socket_stay_live():
    ours, theirs = socket.socketpair()
    with multiprocessing.Manager() as manager, ours, theirs:
        cache = manager.dict()
        for _ in range(2):
            list(loader_of(lambda index: theirs.send(b"x") and cache.update({index: cache.get(index, 0) + 1}), 2))
        assert (dict(cache), ours.recv(4, socket.MSG_WAITALL)) == ({0: 2, 1: 2}, b"xxxx")


if sys.platform != "win32":

    def test_fork_locks_share_a_descriptor_and_a_forked_childs_are_its_own():
        context = multiprocessing.get_context("fork")
        before = open_handles().total()
        semaphores = [context.Semaphore(number % 3) for number in range(1500)]
        assert open_handles().total() <= before + 2
        assert in_worker(lambda: [each.get_value() for each in semaphores]) == [0, 1, 2] * 500
        go = context.Event()
        child = context.Process(target=lambda: go.wait() and context.Semaphore(7))
        child.start()
        own = context.Semaphore(1)
        go.set()
        child.join()
        assert (child.exitcode, own.get_value()) == (0, 1)

    def test_a_fork_lock_from_before_our_import_keeps_the_loader_in_the_trainer():
        from spawnloader._compat import fork_locks

        lock = multiprocessing.get_context("fork").Lock()
        del fork_locks.places[lock]
        with pytest.warns(spawnloader.PerformanceWarning, match=r"dataset\.lock .*import spawnloader first"):
            assert list(spawnloader.DataLoader(Calls(int, 2, lock=lock), None, num_workers=1)) == [0, 1]


@pytest.mark.parametrize("rows", [4, 100_000])
def test_arrays_keep_aliasing_and_strides_and_a_workers_writes_are_its_own(rows):
    tensor, array = torch.arange(rows * 16.0).view(rows, 16), np.arange(rows * 16.0).reshape(rows, 16)
    views = (tensor.t()[1:], array[::-1, ::2], np.asfortranarray(array))
    frozen = np.broadcast_to(array[0], (3, 16))

    def sample(_index):
        before = tensor[0, 1].item(), array[-1, 0]
        tensor[0, 1] = array[-1, 0] = -1
        return (
            before,
            views[0][0, 0].item(),
            views[1][0, 0],
            views[0].stride(),
            views[1].strides,
            views[2].strides,
            frozen.flags.writeable,
        )

    loader = loader_of(sample, 2)
    for change in (0, 0, 5):
        tensor.numpy()[0, 1] += change  # No version counter sees this.
        before = tensor[0, 1].item(), array[-1, 0]
        assert list(loader) == [(before, -1, -1, views[0].stride(), views[1].strides, views[2].strides, False)] * 2
    assert not tensor.is_shared()


def test_a_large_array_exists_once_and_is_not_rewritten_under_a_live_iterator():
    array = np.zeros(8_000_000)
    loader = loader_of(lambda _: array[-1], 8)
    first = iter(loader)
    next(first)
    mapped = _native.shared_memory_usage()[2]
    assert next(iter(loader_of(lambda _: array[-1], 1, 1))) == 0
    assert _native.shared_memory_usage()[2] - mapped < array.nbytes / 2
    array[-1] = 1
    assert list(loader_of(lambda _: array[-1], 1, 1)) == [1]
    assert list(first) == [0] * 7


@pytest.mark.parametrize("size", [1 << 20, (16 << 20) + 1, (32 << 20) - 1, (50 << 20) + 3])
def test_threads_that_share_a_copy_or_a_comparison_miss_no_byte(size):
    data = np.random.default_rng(size).integers(1, 256, size, np.uint8)
    segment = _native.Segment(size + 2)
    segment.write(1, data)
    copy = np.frombuffer(segment, np.uint8)
    assert np.array_equal(copy[1 : size + 1], data) and copy[0] == copy[size + 1] == 0
    assert segment.equals(1, data)
    seams = {0, size, 16 << 20, 32 << 20, size // 2 + 1, size // 3 + 1}
    for place in {seam + step for seam in seams for step in (-1, 0) if 0 <= seam + step < size}:
        data[place] ^= 1
        assert not segment.equals(1, data), place
        data[place] ^= 1


def test_a_small_view_travels_without_its_base():
    rows = np.zeros(8_000_000)[:10], torch.zeros(8_000_000)[:10]
    batches = iter(loader_of(lambda _: len(rows[0]) + len(rows[1]), 2, 1))
    sent = batches.group._protocol.payload
    assert 0 < sum(each.segment.size for each in sent.copies) + sent.plan.program.length < 4_000_000
    assert list(batches) == [20, 20]


@pytest.mark.many_starts
def test_without_commit_for_private_views_arrays_are_read_only_and_a_write_says_why(monkeypatch, light_hosts):
    monkeypatch.setattr(_native, "commit_headroom", lambda: 1000)
    array, tensor = np.ones(100_000), torch.ones(100_000)
    assert in_worker(lambda: array.sum() + tensor.sum().item()) == 200_000
    with pytest.raises(ValueError, match="commit limit"):
        in_worker(lambda: array.fill(0))
    with pytest.raises(WorkerDied, match="commit limit"):
        in_worker(lambda: tensor.zero_())


@pytest.mark.parametrize("mode", ["r", "r+", "c"])
def test_memory_maps_are_opened_again(mode):
    np.save("rows.npy", np.arange(2_000_000))
    whole = np.load("rows.npy", mmap_mode=mode)
    part = whole[10::2]
    if mode != "r":
        whole[10] = -10

    def sample():
        if part.flags.writeable:
            part[1] = -12
        return type(part), int(part[0]), part.flags.writeable

    assert in_worker(sample) == (np.memmap, 10 if mode == "r" else -10, mode != "r")
    assert whole[12] == (-12 if mode == "r+" else 12)


def test_models_and_odd_tensors():
    model = torch.nn.Linear(2, 1)
    held = [
        model.weight * 2,
        torch.eye(2).to_sparse(),
        torch.ones(0),
        torch.ones(3).bfloat16(),
        torch.tensor([1j]).conj(),
    ]
    inputs = torch.ones(2)
    with torch.no_grad():
        outputs, copies = in_worker(lambda: (model(inputs), [each.detach() for each in held]))
        assert_same(outputs, model(inputs))
    assert_same(copies, [each.detach() for each in held])


ITEMS = st.recursive(
    st.none() | st.integers() | st.text(st.characters(), max_size=5) | st.binary(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=3),
    max_leaves=5,
)


@settings(max_examples=100)
@given(st.lists(ITEMS, max_size=8), st.slices(8))
def test_a_shared_list_reads_like_a_list(items, part):
    shared = SharedList(iter(items))
    assert (list(shared), len(shared), shared[part]) == (items, len(items), items[part])
    assert [shared[np.int64(index)] for index in range(-len(items), 0)] == items
    assert list(pickle.loads(pickle.dumps(shared))) == items
    with pytest.raises(IndexError):
        shared[len(items)]


def test_a_shared_list_of_a_tensors_rows_holds_each_row_once():
    rows = torch.arange(100_000.0).reshape(1000, 100)
    before = _native.shared_memory_usage()[0]
    shared = spawnloader.SharedList(list(rows))
    assert _native.shared_memory_usage()[0] - before < 4 * rows.nbytes
    assert torch.equal(shared[999], rows[999])


def test_a_shared_list_is_mapped_by_workers_and_may_hold_local_classes():
    @dataclasses.dataclass
    class Note:
        text: str

    shared = SharedList([Note("first"), *(f"path {n}" for n in range(200_000)), "\ud800"])
    batches = iter(spawnloader.DataLoader(shared, None, sampler=[0, 200_000, -1], num_workers=2))
    assert batches.group._protocol.payload.plan.program.length < shared._segment.size / 5
    assert list(batches) == [Note("first"), "path 199999", "\ud800"]
    with pytest.raises(TypeError, match="item 1 of a SharedList"):
        SharedList([1, (n for n in ())])
