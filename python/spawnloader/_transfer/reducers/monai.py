"""Makes MONAI's transforms record the ids that they have in the trainer, as forked ones do.

`inverse` finds each step of a sample's history by the `id()` of the transform that made it.
"""

import builtins
import sys
from typing import Any

from spawnloader._transfer import registry, undo

# In a worker: from the id of each transform to the transform, and the id of its original.
_originals: dict[int, tuple[Any, int]] = {}
_patched: set[str] = set()


def _reduce(transform: Any) -> Any:
    make, arguments, *rest = transform.__reduce_ex__(5)
    return _make, (make, arguments, hex(_id(transform))), *rest


def _make(make: Any, arguments: tuple[Any, ...], original: str) -> Any:
    transform = make(*arguments)
    if not _originals:
        undo.later(_originals.clear)
        undo.later(_patched.clear)
    _originals[id(transform)] = transform, int(original, 16)
    for name in {"monai.transforms.inverse", *(base.__module__ for base in type(transform).__mro__)} - _patched:
        _patched.add(name)
        if name.startswith("monai.") and name in sys.modules:
            undo.replace(sys.modules[name], "id", _id)
    return transform


def _id(value: Any) -> int:
    own = builtins.id(value)
    return _originals[own][1] if own in _originals else own


def _rule(kind: type) -> registry.Entry | None:
    is_transform = any(base.__module__.startswith("monai.transforms.") for base in kind.__mro__)
    return registry.Entry(_reduce) if is_transform and not issubclass(kind, type) else None


registry.register_rule(_rule, is_first=True)
