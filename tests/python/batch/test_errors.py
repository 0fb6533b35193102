"""Exceptions from the user's code, and limits."""

import pickle
import time
import traceback

import pytest
import torch

import spawnloader
from calls import Calls
from spawnloader._trainer.group import timeout
from support import eventually, in_worker, loader_of


def raised(error_maker):
    def fail():
        raise error_maker()

    with pytest.raises(Exception) as caught:
        in_worker(fail)
    return caught.value


def shown(error):
    return "".join(traceback.format_exception(error))


def test_an_exception_comes_at_its_batch_and_iteration_goes_on():
    def sample(index):
        if index == 2:
            raise ValueError("no label")
        return index

    batches = iter(loader_of(sample, 5))
    assert [next(batches), next(batches)] == [0, 1]
    with pytest.raises(ValueError, match="Caught ValueError in DataLoader worker process 0") as caught:
        next(batches)
    assert caught.value.args == ("no label",)
    assert 'raise ValueError("no label")' in str(caught.value)
    assert "no label" in str(pickle.loads(pickle.dumps(caught.value)))
    assert list(batches) == [3, 4]


def test_an_exception_keeps_its_type_and_attributes_whatever_its_constructor():
    class Odd(KeyError):
        __slots__ = ("slot",)

        def __init__(self, *, index):
            super().__init__(index, "extra")
            self.slot, self.data = index, torch.ones(5000)

        def __str__(self):
            return f"odd {self.slot}"

    error = raised(lambda: Odd(index=4))
    assert (type(error), error.args, error.slot, error.data.sum(), str(error)) == (Odd, (4, "extra"), 4, 5000, "odd 4")
    assert "in fail" in shown(error)


def test_built_in_exceptions_keep_their_fields():
    with pytest.raises(FileNotFoundError) as caught:
        in_worker(lambda: open("no such file"))
    assert (caught.value.errno, caught.value.filename) == (2, "no such file")
    with pytest.raises(UnicodeDecodeError) as caught:
        in_worker(b"a\xff".decode)
    assert caught.value.start == 1


def test_what_cannot_travel_arrives_as_text():
    error = raised(lambda: ValueError("equals", (n for n in ())))
    assert type(error) is ValueError
    assert "generator" in error.args[1]

    def made_in_the_worker():
        return type("Homemade", (ArithmeticError,), {})("the reason")

    error = raised(made_in_the_worker)
    assert type(error) is ArithmeticError
    assert "Homemade: the reason" in shown(error)


def test_an_exception_that_cannot_be_loaded_arrives_as_text():
    class Breaks:
        def __reduce__(self):
            return int, ("not a number",)

    assert "ValueError: ('the reason'" in str(raised(lambda: ValueError("the reason", Breaks())))


def test_a_cause_is_in_the_traceback():
    def chained():
        try:
            return {}["first"]
        except KeyError as error:
            raise RuntimeError("second") from error

    with pytest.raises(RuntimeError, match=r"(?s)KeyError: 'first'.*second"):
        in_worker(chained)


def test_worker_init_fn_failures_come_at_the_first_batch():
    batches = iter(loader_of(int, worker_init_fn=lambda worker_id: 1 / worker_id))
    with pytest.raises(ZeroDivisionError):
        next(batches)
    assert next(batches) == 1


def test_a_dataset_that_fails_to_load_is_read_in_the_trainer():
    class Fragile(Calls):
        def __setstate__(self, state):
            raise OSError("no such device")

    with pytest.warns(spawnloader.PerformanceWarning, match="is loaded in this process.*no such device"):
        assert list(spawnloader.DataLoader(Fragile(int, 2), None, num_workers=1)) == [0, 1]


def test_a_result_that_cannot_be_sent_raises_at_its_batch():
    batches = iter(loader_of(lambda index: (n for n in ()) if index == 0 else torch.ones(3000) * index, 2, 1))
    with pytest.raises(TypeError, match="generator"):
        next(batches)
    assert next(batches).sum() == 3000
    with pytest.raises(RuntimeError, match="detach"):
        in_worker(lambda: torch.ones(1, requires_grad=True) * 2)


def test_samples_of_different_sizes_say_so():
    with pytest.raises(RuntimeError, match="equal size"):
        list(spawnloader.DataLoader(Calls(lambda i: torch.ones(3000 + i)), 2, num_workers=1))


def test_limits_are_refused_clearly():
    def nest(depth):
        value = []
        for _ in range(depth):
            value = [value]
        return value

    def contains_itself(_index):
        sample = []
        sample.append(sample)
        return sample

    assert in_worker(lambda: nest(200)) == nest(200)
    with pytest.raises(RecursionError, match="nested too deeply"):
        in_worker(lambda: nest(100_000))
    with pytest.raises(RecursionError, match="contains itself"):
        list(spawnloader.DataLoader(Calls(contains_itself), num_workers=1))
    with pytest.raises(RuntimeError, match="at most 64 dimensions"):
        in_worker(lambda: torch.ones([1] * 65))


def test_a_samplers_exception_is_raised_and_the_loader_still_works():
    class Fails:
        armed = True

        def __iter__(self):
            yield from range(6)
            if self.armed:
                raise OSError("index file is gone")

    loader = loader_of(int, sampler=Fails())
    with pytest.raises(OSError, match="index file"):
        list(loader)
    loader.sampler.armed = False
    assert list(loader) == list(range(6))


def waits_for(path):
    def sample(index):
        if index == 3:
            print("still here")
            eventually(path.exists)
        return index

    return sample


def test_a_timeout_shows_each_worker_and_can_be_waited_out(tmp_path):
    batches = iter(loader_of(waits_for(tmp_path / "go"), batch_size=2, timeout=1))
    assert next(batches) == [0, 1]
    with pytest.raises(RuntimeError, match="DataLoader timed out after 1 seconds") as caught:
        next(batches)
    assert f"worker 0 (pid {batches._workers[0].pid}) is waiting for work" in str(caught.value)
    assert "is fetching sample 3, in the batch with indices [2, 3]" in str(caught.value)
    (tmp_path / "go").touch()
    assert list(batches) == [[2, 3]]


def test_a_long_stall_is_reported_once_and_waited_out(monkeypatch, capsys):
    monkeypatch.setattr(timeout, "STALL_SECONDS", 0.2)
    assert list(loader_of(lambda index: time.sleep(0.8) or index, 2, 1)) == [0, 1]
    report = capsys.readouterr().err
    assert report.count("still waiting") == 1
    assert "worker 0" in report
