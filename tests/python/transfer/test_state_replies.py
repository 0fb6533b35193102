"""A later iterator gets the earlier answer about library state, unless anything that it rests on has changed."""

import importlib
import itertools
import os
import sys
from pathlib import Path
from unittest import mock

from spawnloader._transfer.send import supplier
from support import loader_of, run_python, write

LIBRARY = """
    import numpy as np
    class Options:
        size = 1
    options, table, names = Options(), np.zeros(2), []
"""


class Users:
    size = 1


def fill(library, path):
    path.write_bytes(b"abcdef")
    library.names.append("first")
    library.added = {"inner": [0], "array": library.np.zeros(2), "options": library.Options()}


# How to prepare the library, how to change it, and what a worker reads.
CASES = {
    "a global": (None, lambda it: setattr(it, "names", ["other"]), lambda it: it.names),
    "an attribute": (None, lambda it: setattr(it.options, "size", 2), lambda it: it.options.size),
    "an array": (None, lambda it: it.table.fill(2), lambda it: it.table.tolist()),
    "a list that was sent": (None, lambda it: it.added["inner"].append(1), lambda it: it.added["inner"]),
    "an array that was sent": (None, lambda it: it.added["array"].fill(3), lambda it: it.added["array"].tolist()),
    "an instance that was sent": (
        None,
        lambda it: setattr(it.added["options"], "size", 2),
        lambda it: it.added["options"].size,
    ),
    "the user's object": (
        lambda it: setattr(it, "own", Users()),
        lambda it: setattr(it.own, "size", 2),
        lambda it: it.own.size,
    ),
    "a file's position": (
        lambda it: setattr(it, "file", open("data", "rb")),
        lambda it: it.file.seek(3),
        lambda it: it.file.tell(),
    ),
}


def test_a_change_after_unchanged_epochs_arrives(folder):
    # It needs a new process: no answer is kept once any test has left one of its objects in a library.
    assert run_python(__file__)[0].splitlines() == list(CASES)


def check(case):
    prepare, change, read = CASES[case]
    name = f"kept_state_{list(CASES).index(case)}"
    write(f"libs{name}/{name}.py", LIBRARY)
    write(f"libs{name}/{name}-1.dist-info/RECORD", f"{name}.py,,")
    sys.path.insert(0, os.path.abspath(f"libs{name}"))
    library = importlib.import_module(name)
    fill(library, Path("data"))
    if prepare:
        prepare(library)
    loader, before = loader_of(lambda _, library=library: repr(read(library)), 1, 1), repr(read(library))

    counts = []
    with mock.patch.object(supplier, "Pairing", wraps=supplier.Pairing) as comparison:
        for _ in range(6):
            assert list(loader) == [before]
            counts.append(comparison.call_count)
    assert prepare or any(earlier == later for earlier, later in itertools.pairwise(counts))
    change(library)
    assert list(loader) == [repr(read(library))] != [before]
    if hasattr(library, "file"):
        library.file.close()


if __name__ == "__main__":
    for each in CASES:
        check(each)
        print(each)
