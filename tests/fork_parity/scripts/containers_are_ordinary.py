"""Long containers keep their types, their order and the identity of their items."""

import bisect
import collections
import json
import marshal
import random

import numpy as np
from _workers import show

MISSING = object()
records = [{"id": number, "tags": [number % 3]} for number in range(12_000)]
by_id = {record["id"]: record for record in records}
lengths = list(range(0, 60_000, 3))
speakers = set(random.Random(1).sample(range(10**6), 300))
speakers -= set(sorted(speakers)[::2])
names = {f"speaker {number}" for number in range(40)}
orders = list(speakers), list(names), hash("speaker 1")
gaps = [np.nan, MISSING, None, Ellipsis, float] * 2_500
queue = collections.deque(records[:3], maxlen=3)


def types():
    return type(lengths) is list, lengths.__class__.__name__, len(marshal.dumps(lengths)) > 0, json.dumps(lengths)[:9]


def identities():
    records[5]["tags"].append("seen")
    same = records[7] is by_id[7], queue[1] is records[1], gaps[0] is np.nan, gaps[6] is MISSING, gaps.index(np.nan)
    return by_id[5], same, len({id(record) for record in records})


def changes():
    bisect.insort(lengths, 4)
    random.Random(0).shuffle(records)
    return lengths[:4], records[0]["id"], int(np.array(lengths).sum())


def order():
    return list(speakers) == orders[0], list(names) == orders[1], hash("speaker 1") == orders[2]


for _ in range(2):
    for function in (types, identities, changes, order):
        show(function)
    records[5]["tags"].append("edited")
    lengths[1] = 2
