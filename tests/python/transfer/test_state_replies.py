"""A later iterator gets the earlier answer about library state, unless anything that it rests on has changed."""

import importlib
import itertools

import pytest

from spawnloader._transfer.send import supplier
from support import loader_of, write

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


@pytest.mark.parametrize("case", CASES)
def test_a_change_after_unchanged_epochs_arrives(case, folder, monkeypatch):
    prepare, change, read = CASES[case]
    name = f"kept_state_{list(CASES).index(case)}"
    write(f"libs/{name}.py", LIBRARY)
    write(f"libs/{name}-1.dist-info/RECORD", f"{name}.py,,")
    monkeypatch.syspath_prepend(folder / "libs")
    library = importlib.import_module(name)
    fill(library, folder / "data")
    if prepare:
        prepare(library)
    comparisons, pairing = [], supplier.Pairing
    monkeypatch.setattr(supplier, "Pairing", lambda *arguments: comparisons.append(1) or pairing(*arguments))
    loader, before = loader_of(lambda _, library=library: repr(read(library)), 1, 1), repr(read(library))

    counts = []
    for _ in range(6):
        assert list(loader) == [before]
        counts.append(len(comparisons))
    assert prepare or any(earlier == later for earlier, later in itertools.pairwise(counts))
    change(library)
    assert list(loader) == [repr(read(library))] != [before]
    if hasattr(library, "file"):
        library.file.close()
