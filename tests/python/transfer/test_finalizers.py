"""A forked worker never finalizes what it inherited, so a worker's copy must not remove the trainer's files."""

import collections
import gc
import os
import sys
import tempfile

import pytest

import spawnloader
from spawnloader._transfer import registry
from spawnloader._transfer.send import bulk
from support import in_worker


def owner_of(base=object, **members):
    return type("Owner", (base,), {"__del__": lambda self: self.path and os.remove(self.path), **members})


def chain_to(value):
    for _ in range(sys.getrecursionlimit() * 10):
        value = [value]
    return value


KINDS = {
    "plain": owner_of,
    "slots": lambda: owner_of(__slots__=("path",)),
    "container": lambda: owner_of(collections.OrderedDict),
    "delegating": lambda: owner_of(__getattr__=lambda self, name: getattr(self.path, name)),
    "trimmed state": lambda: owner_of(__getstate__=lambda self: {"path": self.path}),
    "own state": lambda: owner_of(__setstate__=lambda self, state: vars(self).update(state)),
    "own reduction": lambda: owner_of(__reduce__=lambda self: (type(self), (), vars(self))),
}


def read_twice(held):
    """A host finishes with one iterator before it serves the next."""
    return [in_worker(lambda: len(held)) for _ in range(2)]


@pytest.mark.parametrize("kind", KINDS)
def test_a_copy_is_not_finalized_and_the_original_is(kind, tmp_path):
    held = [KINDS[kind]()()]
    path = held[0].path = tmp_path / "cache"
    path.touch()
    assert read_twice(held) == [1, 1]
    assert path.exists()
    held.clear()
    gc.collect()
    assert not path.exists()


@pytest.mark.parametrize("place", ["large list", "deep chain"])
def test_nor_is_one_in_a_special_place(place, tmp_path):
    kind = owner_of(path=None)
    owners = [kind() for _ in range(bulk.SHORTEST if place == "large list" else 1)]
    path = owners[0].path = tmp_path / "cache"
    path.touch()
    held = owners if place == "large list" else chain_to(owners)
    assert [in_worker(lambda: bool(held[0])) for _ in range(2)] == [True, True]
    assert path.exists()
    owners[0].path = None


def test_an_object_that_the_worker_makes_is_finalized(tmp_path):
    kind, path = owner_of(path=None), tmp_path / "own"
    inherited = kind()

    def use():
        own = type(inherited)()
        own.path = path
        path.touch()
        del own
        return path.exists()

    assert in_worker(use) is False


def test_nor_is_one_that_the_users_reducer_makes(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_users", {})
    held = [owner_of()()]
    path = held[0].path = tmp_path / "cache"
    path.touch()
    spawnloader.register_reducer(type(held[0]), lambda owner: (type(owner), (), vars(owner)))
    assert read_twice(held) == [1, 1]
    assert path.exists()


def test_a_named_temporary_file_outlives_the_workers():
    with tempfile.NamedTemporaryFile() as file:
        assert read_twice([file]) == [1, 1]
        assert os.path.exists(file.name)
