"""Keeps the answer to a host's first request for library state, which later iterators mostly repeat."""

import dataclasses
import weakref
from typing import Any

from spawnloader._transfer.send.differences import Pairing

Key = tuple[Any, ...]  # The request, and what of the dataset's program bears on the answer.


@dataclasses.dataclass(eq=False)
class Kept:
    """It lasts while the loader that last used it holds it."""

    pairing: Pairing
    answer: Any
    version: int  # Of the trainer's libraries.


_recent: "weakref.WeakValueDictionary[Key, Kept]" = weakref.WeakValueDictionary()


def all_kept() -> list[Kept]:
    return list(_recent.values())


def keep(key: Key, pairing: Pairing, answer: Any) -> Kept | None:
    """None if the answer depends on something whose change would not show."""
    if not pairing.sees_all_changes or any(map(pairing.graph.has_changed, pairing.visited)):
        return None
    kept = _recent[key] = Kept(pairing, answer, pairing.libraries.version)
    return kept


def find(key: Key) -> Kept | None:
    if (kept := _recent.get(key)) is None:
        return None
    pairing = kept.pairing
    changed = pairing.libraries.changed_since(kept.version)
    return None if any(node in pairing.visited or pairing.partner_of(node) is not None for node in changed) else kept
