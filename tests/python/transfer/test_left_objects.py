"""Objects that do not pickle: placeholders, and the calls that the trainer serves."""

import bz2
import codecs
import ctypes
import ctypes.util
import hmac
import io
import os
import sys
import threading
import time
import warnings
import zlib
from collections.abc import Iterator, Sized
from pathlib import Path

import numpy as np
import pytest
import torch

import spawnloader
from calls import Calls, die_once
from spawnloader import PerformanceWarning, TransferError
from support import host_pids, in_worker, loader_of, run_as_main, snapshot_bytes

pytestmark = [pytest.mark.usefixtures("folder"), pytest.mark.filterwarnings("ignore::spawnloader.PerformanceWarning")]


class Reader:
    """It has a position, and refuses to pickle, as a native reader does."""

    def __init__(self):
        self.position, self.is_closed, self.threads = 0, False, set()

    def __reduce__(self):
        raise TypeError("no pickling")

    def __len__(self):
        return 7

    def __getitem__(self, key):
        return {"a": 1}[key]

    def seek(self, position):
        self.threads.add((os.getpid(), threading.get_ident()))
        self.position = position

    def read(self, size=1):
        return np.full(size, self.position)

    def read_into(self, out, names):
        out[:] = self.position
        names.append("read")

    def records(self):
        yield from range(3)

    def child(self):
        return Reader()

    def close(self):
        self.is_closed = True


def test_what_no_worker_uses_is_left_behind_without_a_word():
    started = (n for n in range(3))
    next(started)
    with open("log", "w") as log, warnings.catch_warnings():
        warnings.simplefilter("error")
        unused = {"log": log, "stream": started, "zip": zlib.compressobj(), "preview": iter(loader_of(int, workers=0))}
        assert list(spawnloader.DataLoader(Calls(int, 2, unused=unused), None, num_workers=1)) == [0, 1]


def test_a_placeholder_answers_as_its_object_would():
    reader, native = Reader(), zlib.compressobj()

    def look():
        kinds = (
            isinstance(reader, Reader),
            isinstance(reader, Sized),
            isinstance(reader, Iterator),
            isinstance(native, Sized),
        )
        with pytest.raises(KeyError):
            reader["b"]
        reader.position = 4
        return (
            kinds,
            bool(native),
            callable(reader),
            len(reader),
            reader["a"],
            hasattr(reader, "nothing"),
            reader.position,
        )

    assert in_worker(look) == ((True, True, False, False), True, False, 7, 1, False, 4)


def test_one_worker_at_a_time_holds_the_objects_until_its_batch_ends():
    reader = Reader()

    def sample(index):
        reader.seek(index)
        time.sleep(0.002)
        return reader.read(5000)

    with pytest.warns(PerformanceWarning, match=r"function\.<closure>\.reader \(a Reader\).*register_reducer") as said:
        batches = list(spawnloader.DataLoader(Calls(sample, 24), 3, num_workers=2))
    assert len(said) == 1
    assert torch.equal(torch.cat(batches), torch.arange(24)[:, None].expand(24, 5000))
    assert reader.threads == {(os.getpid(), threading.get_ident())}


def test_a_limit_on_memory_does_not_deadlock_the_holder():
    reader = Reader()

    def sample(index):
        time.sleep(0.2 * (index == 0))  # The second worker gets the objects first, and then has to wait for memory.
        reader.seek(index)
        return reader.read(200_000)

    loader = spawnloader.DataLoader(Calls(sample, 4), num_workers=2, max_shared_bytes=1)
    assert [int(batch[0, 0]) for batch in loader] == [0, 1, 2, 3]


def test_arguments_are_filled_and_results_that_do_not_pickle_are_served_too():
    reader = Reader()
    reader.position = 3

    def use():
        out, names = np.zeros(2), []
        reader.read_into(out, names=names)
        child = reader.child()
        child.seek(9)
        return out.tolist(), names, list(reader.records()), int(child.read()[0])

    assert in_worker(use) == ([3, 3], ["read"], [0, 1, 2], 9)


def test_a_worker_does_not_close_the_trainers_object():
    class Owner(Calls):
        def __del__(self):
            self.reader.seek(-1)

    reader = Reader()
    dataset = Owner(lambda _: reader.close(), 1, reader=reader)
    list(spawnloader.DataLoader(dataset, None, num_workers=1, collate_fn=bool))
    assert (reader.is_closed, reader.position) == (False, 0)


def test_an_iterator_is_never_served_and_the_warning_names_its_path():
    class Source:
        def __init__(self):
            self._stream = (n for n in range(9))
            next(self._stream)

    class Reads(Calls):
        def __getitem__(self, index):
            return next(self.source._stream)

    loader = spawnloader.DataLoader(torch.utils.data.ConcatDataset([Reads(int, source=Source())]), num_workers=1)
    message = r"dataset\.datasets\[0\]\.source\._stream \(a generator\).*worker_init_fn"
    with pytest.warns(spawnloader.CompatibilityWarning, match=message):
        assert [batch.item() for batch in loader] == [1, 2, 3, 4]


def test_a_results_iterator_is_not_used_after_another_worker_has_used_its_source():
    reader = Reader()

    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            yield from reader.records()

    assert list(spawnloader.DataLoader(Stream(), None, num_workers=1)) == [0, 1, 2]
    loader = spawnloader.DataLoader(Stream(), None, num_workers=2, prefetch_factor=1)
    with pytest.warns(spawnloader.CompatibilityWarning, match="another worker"):
        assert list(loader) == [0, 0, 1, 1, 2, 2]


def test_a_dataset_that_does_not_pickle_is_loaded_in_the_trainer():
    with pytest.warns(PerformanceWarning, match=r"dataset \(a Reader\).*no pickling"):
        assert list(spawnloader.DataLoader(Reader(), None, sampler=["a"], num_workers=1)) == [1]


def test_writes_to_a_file_that_is_open_for_writing_arrive():
    with open("out", "w") as file:
        list(loader_of(lambda index: print(index, file=file), 3, 1))
    assert Path("out").read_text() == "0\n1\n2\n"


def test_a_native_function_is_served_but_never_with_a_workers_address():
    library = ctypes.CDLL("msvcrt" if sys.platform == "win32" else ctypes.util.find_library("c"))
    assert in_worker(lambda: library.abs(-3)) == 3
    measure = lambda _: library.strlen(ctypes.c_void_p((data := np.array([b"abc"], "S8")).ctypes.data)) + 0 * len(data)
    with pytest.warns(PerformanceWarning, match="is loaded in this process"):
        assert list(loader_of(measure, 1, 1)) == [3]


def test_a_librarys_wrapper_stays_whole():
    packer = bz2.BZ2File(io.BytesIO(), "w")
    stream = codecs.getincrementalencoder("zlib")()
    private = hmac.new(b"key", digestmod="sha256")  # It passes its private native part to native functions.
    items = spawnloader.DataLoader(Calls(int, packer=packer, stream=stream, private=private), num_workers=1).explain()[
        "items"
    ]
    left = {item["path"] for item in items if item["how"] == "left behind"}
    assert left == {"dataset.packer", "dataset.stream.compressobj", "dataset.private"}


@pytest.mark.many_starts
@pytest.mark.filterwarnings("ignore:spawnloader. restart")
def test_a_worker_that_dies_while_it_holds_the_objects_frees_them(folder, light_hosts):
    reader = Reader()

    def sample(index):
        reader.seek(index)
        if index == 2:
            die_once(folder, "died")
        return int(reader.read()[0])

    assert list(loader_of(sample, 6, max_restarts=1)) == list(range(6))


def test_dropping_the_iterator_wakes_a_worker_that_waits_for_a_call():
    reader = Reader()
    batches = iter(loader_of(lambda index: reader.seek(index), 50))
    next(batches)
    pids = [worker.pid for worker in batches._workers]
    batches.close()
    assert set(pids) <= host_pids()  # Neither had to be killed.


def test_an_object_that_fails_to_load_is_an_error_only_when_used():
    class Brittle:
        def __reduce__(self):
            return int, ("not a number",)

    brittle = [Brittle()]
    assert in_worker(lambda: len(brittle)) == 1
    with pytest.raises(TransferError, match="not a number"):
        in_worker(lambda: brittle[0].size)


@pytest.mark.parametrize("has_own_setter", [False, True])
def test_an_object_whose_state_fails_to_load_is_not_handed_out_half_built(has_own_setter):
    def set_state(_, state):
        int(state)

    class Brittle:
        size = 0
        __setstate__ = set_state

        def __reduce__(self):
            return Brittle, (), "not a number", None, None, set_state if has_own_setter else None

    brittle = [Brittle()] * 2
    assert in_worker(lambda: len(brittle)) == 2
    for place in (0, 1):
        loader = loader_of(lambda _, place=place: brittle[place].size, 1, 1)
        assert list(loader) == [0] and "not a number" in loader.explain()["reason"]


def test_a_native_global_of_a_guarded_script_is_the_workers_own_unless_the_guard_replaces_it():
    script = run_as_main("""
        import zlib
        from support import in_worker

        packer = zlib.compressobj()
        TOOLS = {"level": 1}
        replaced = zlib.compressobj()

        def look():
            print(type(packer).__name__, type(replaced).__name__.split()[0], file=open("seen", "a", 1))
            return TOOLS["level"]

        if __name__ == "__main__":
            TOOLS["level"], replaced = 2, zlib.compressobj()
            seen = in_worker(look)
    """)
    assert (script["seen"], Path("seen").read_text().split()[:2]) == (2, ["Compress", "placeholder"])


def test_a_models_weights_travel_only_when_a_worker_uses_them():
    model = torch.nn.Sequential(
        torch.nn.Linear(1000, 1000), torch.nn.utils.parametrizations.weight_norm(torch.nn.Linear(1000, 2))
    )
    model.pad, model.last = 9, model(torch.ones(1000))
    optimizer = torch.optim.SGD(model.parameters(), 0.1)

    def shared_bytes(function):
        [result] = loader = loader_of(function, 1, 1)
        return result, snapshot_bytes(loader)

    assert shared_bytes(lambda _: (model.pad, optimizer.param_groups[0]["lr"])) == ((9, 0.1), 0)

    def use(_):
        weight = model[0].weight
        return (
            model(torch.ones(1000)).tolist(),
            type(weight),
            weight.requires_grad,
            optimizer.param_groups[0]["params"][0] is weight,
        )

    with torch.no_grad():
        for _ in range(2):  # The second time they are sent at once.
            model[0].weight.add_(0.001)
            result, size = shared_bytes(use)
            assert result == (model(torch.ones(1000)).tolist(), torch.nn.Parameter, True, True)
            assert size > 4_000_000


def test_weights_that_changed_before_their_first_use_give_a_warning():
    model = torch.nn.Linear(1000, 1000)
    batches = iter(loader_of(lambda index: index == 3 and model.bias.sum().item(), 4, 1, prefetch_factor=1))
    next(batches)
    with torch.no_grad():
        model.bias.zero_()
    with pytest.warns(spawnloader.CompatibilityWarning, match="weights of a Linear"):
        list(batches)


def test_time_spent_on_calls_counts_as_waiting_and_the_advice_names_the_object():
    class Slow:
        def __reduce__(self):
            raise TypeError("it is native")

        def read(self):
            time.sleep(0.05)

    dataset = Calls(lambda _: dataset.reader.read(), 8, reader=Slow())
    loader = spawnloader.DataLoader(dataset, num_workers=1, collate_fn=len, prefetch_factor=1)
    list(loader)
    assert loader.stats()["waited_seconds"] >= 0.3
    assert "the trainer runs the calls on dataset.reader" in loader.stats()["advice"]


def test_a_class_that_a_worker_cannot_import_matters_only_when_used(monkeypatch):
    module = type(sys)("made_at_run_time")
    module.__spec__ = sys.__spec__  # With a spec it counts as installed.
    module.Gone = type("Gone", (), {"__module__": module.__name__})
    monkeypatch.setitem(sys.modules, module.__name__, module)
    holder = [module.Gone, 5]
    assert in_worker(lambda: holder[1]) == 5
    loader = loader_of(lambda _: type(holder[0]()).__name__, 1, 1)
    assert list(loader) == ["Gone"] and "made_at_run_time" in loader.explain()["reason"]


@pytest.mark.parametrize("place", ["before the call", "in the call"])
def test_an_interrupt_during_a_served_call_leaves_no_worker_waiting(place):
    from spawnloader._trainer.group import worker_group

    def interrupt(*_):
        monkeypatch.undo()
        raise KeyboardInterrupt

    reader = Reader()
    loader = loader_of(lambda index: reader.seek(index) or index, 8, persistent_workers=True, timeout=60)
    assert list(loader) == list(range(8))
    monkeypatch = pytest.MonkeyPatch()
    monkeypatch.setattr(*((Reader, "seek") if place == "in the call" else (worker_group.Server, "handle")), interrupt)
    batches = iter(loader)
    with pytest.raises(KeyboardInterrupt):
        list(batches)
    with pytest.raises(RuntimeError, match="iterate the loader again"):
        next(batches)
    assert list(loader) == list(range(8))
    loader.close()
