"""The trainer's half of a worker's result: a pickle, and the leaves whose bytes have stayed out of it."""

import pickle
from typing import Any

# Stands in the pickle for each leaf. Unpickling hands over the next item of `buffers` in its place, whatever its type.
LEAF = pickle.PickleBuffer(bytearray(1))


def load(structure: bytes, leaves: list[Any]) -> Any:
    return pickle.loads(structure, buffers=leaves)
