"""A half-run module of torch has all that its functions read, in versions of torch that are not known yet too."""

import sys

import pytest

from spawnloader._compat import torch_names
from spawnloader._transfer.imports import early_torch
from support import write

WORKER = """
from __future__ import annotations
import collections, threading
import torch

_local = threading.local()
_names = collections.deque(["main"])
_device = torch.device("cpu")

def _describe():
    return %s

def get_worker_info() -> torch.Tensor:
    return getattr(_local, "info", _describe())
"""


@pytest.fixture
def half_run(folder, monkeypatch):
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    monkeypatch.setitem(torch_names.EARLY_DEFINITIONS, "later_worker", ("get_worker_info",))
    return lambda result: early_torch._HalfRun("later_worker", str(write("worker.py", WORKER % result))).module


def test_globals_that_only_a_function_reads_are_made(half_run):
    module = half_run("_names[0]")
    assert module.get_worker_info() == "main"
    assert not {"torch", "_device"} & vars(module).keys()


@pytest.mark.parametrize("result", ["_device", "torch.zeros(1)"])
def test_it_gives_up_if_a_function_needs_torch(half_run, result):
    with pytest.raises(ImportError, match="needs torch"):
        half_run(result)
