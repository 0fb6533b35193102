"""Workers change libraries, the environment and the process. The next epoch's workers must not see that."""

import builtins
import csv
import decimal
import fnmatch
import logging
import os
import shlex
import sys
import warnings
from pathlib import Path

import numpy as np
from _installer import install
from _workers import show

install(
    "memo",
    __init__="""
        import functools, itertools
        tickets = itertools.count()
        @functools.lru_cache
        def read(path):
            with open(path) as file:
                return file.read()
        def remember(item, seen=[]):
            seen.append(item)
            return len(seen)
        class Reader:
            opened = 0
    """,
)

import memo


def in_libraries():
    memo.Reader.opened += 1
    before = hasattr(shlex, "marker"), hasattr(builtins, "marker"), fnmatch.fnmatch("a", "a")
    shlex.marker = builtins.marker = 1
    fnmatch.fnmatch = lambda *_: "replaced"
    return memo.read("labels.txt"), next(memo.tickets), memo.remember(0), memo.Reader.opened, before


def in_the_process():
    before = [os.environ.get("STAGE"), os.path.isdir("inner"), "added" in sys.path, np.geterr()["divide"]]
    before += [np.get_printoptions()["precision"], decimal.getcontext().rounding, "piped" in csv.list_dialects()]
    before += [logging.getLogger("reader").level, len(warnings.filters) - filters, sys.getrecursionlimit() == limit]
    os.environ["STAGE"] = "worker"
    os.chdir("inner")
    sys.path.append("added")
    np.seterr(divide="raise")
    np.set_printoptions(precision=2)
    decimal.getcontext().rounding = decimal.ROUND_UP
    csv.register_dialect("piped", delimiter="|")
    logging.getLogger("reader").setLevel(5)
    warnings.filterwarnings("ignore", "from a worker")
    sys.setrecursionlimit(limit + 1)
    return before


os.mkdir("inner")
for epoch in range(2):
    Path("labels.txt").write_text(f"round {epoch}")
    show(in_libraries, 2)
for _ in range(2):
    filters, limit = len(warnings.filters), sys.getrecursionlimit()
    show(in_the_process)
