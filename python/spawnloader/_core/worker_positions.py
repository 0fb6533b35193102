"""A position says how far a worker is in its epoch, so that another process can continue from there.

It is a dict, and each key is optional:

    count      how many batches of an iterable dataset it has made
    ended      whether that dataset has run out
    dataset    the dataset's state_dict(). Once it has run out, the last one before that: many reset themselves then
    iterator   the same, of the dataset's iterator
    random     the states of those global generators that a map-style dataset has drawn from
    before     until there is a state, the position of the epoch before, whose effects a persistent dataset keeps

With each batch a worker sends only the keys that have changed.
"""

from typing import Any

WorkerPosition = dict[str, Any]
STATES = ("dataset", "iterator")


def is_stateful(thing: Any) -> bool:
    return callable(getattr(type(thing), "state_dict", None)) and callable(
        getattr(type(thing), "load_state_dict", None)
    )


def has_state(position: WorkerPosition) -> bool:
    return any(key in position for key in STATES)


def advanced(position: WorkerPosition, changes: WorkerPosition) -> WorkerPosition:
    merged = position | changes
    if "random" in position and "random" in changes:
        merged["random"] = position["random"] | changes["random"]
    if has_state(changes):
        merged.pop("before", None)
    return merged


def for_next_epoch(position: WorkerPosition) -> WorkerPosition:
    if has_state(position):
        return {"before": {key: value for key, value in position.items() if key != "random"}}
    return {"before": position["before"]} if "before" in position else {}
