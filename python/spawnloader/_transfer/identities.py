"""Makes `id()` in a worker give each object's id in the trainer, as in a forked worker. Programs keep ids as keys."""

import builtins
from typing import Any, NamedTuple

from spawnloader._transfer import undo


class Identities(NamedTuple):
    modules: list[str]  # Those whose code calls id().
    originals: dict[int, int]  # For each place in the pickle's memo, the id of its object.

    def apply(self, memo: dict[int, Any]) -> None:
        known = {
            id(memo[place]): (original, memo[place]) for place, original in self.originals.items() if place in memo
        }

        def original_id(value: Any, /) -> int:
            own = builtins.id(value)
            return known[own][0] if own in known else own

        undo.later(known.clear)
        undo.shadow_builtin(self.modules, "id", original_id)
