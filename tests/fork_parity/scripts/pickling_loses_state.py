"""The script's types and a library's leave things out when they are pickled. It may warn."""

import array
import collections

from _installer import install
from _workers import show

install(
    "spatial",
    __init__="""
        class Index:
            def __init__(self, dimensions):
                self.dimensions, self.points = dimensions, []
            def __reduce__(self):
                return Index, (self.dimensions,)
    """,
)

import spatial


class Vocabulary:
    def __init__(self):
        self.words, self.unknown = {"a": 1}, 0

    def __getstate__(self):
        return {"words": self.words}

    def __setstate__(self, state):
        self.words, self.unknown = state["words"], -1


class Secret:
    value = 4

    def __reduce__(self):
        raise TypeError("not to be saved")


class Counts(collections.Counter):
    total_seen = 0


class Samples(array.array):
    pass


index, vocabulary, secret, counts, samples = spatial.Index(2), Vocabulary(), Secret(), Counts("aab"), Samples("h", [1])
counts.total_seen, samples.rate = 3, 8000
index.points.append((1, 2))


def own_types():
    return vocabulary.unknown, secret.value, counts.total_seen, samples.rate


def library_type():
    return index.points


for _ in range(2):
    show(own_types, 2, 2)
    show(library_type, 2, 2)
    index.points.append((3, 4))
