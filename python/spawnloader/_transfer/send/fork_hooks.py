"""Finds the functions that a forked child would call first."""

import functools
import gc
import os
import sys
from typing import Any

from spawnloader._compat import mp_internals
from spawnloader._core.introspection import package_of
from spawnloader._transfer import modules, packages


@functools.cache
def _registered() -> list[Any]:
    """The interpreter's own list, which only the collector can find."""
    if sys.platform == "win32":
        return []
    mark = functools.partial(int)
    os.register_at_fork(after_in_child=mark)
    return next((each for each in gc.get_referrers(mark) if type(each) is list), [])


def _home_of(hook: Any) -> str:
    while isinstance(hook, functools.partial):
        hook = hook.func
    hook = getattr(hook, "__func__", hook)
    return str(getattr(hook, "__globals__", {}).get("__name__") or getattr(hook, "__module__", None) or "builtins")


def of_the_process() -> list[tuple[str, Any]]:
    """Each comes with its package, or with "" if it is the user's. Those of known packages only mend their locks."""
    homes = ((_home_of(hook), hook) for hook in list(_registered()))
    return [
        ("" if modules.is_users(home) else packages.top(home), hook)
        for home, hook in homes
        if modules.is_users(home) or not (packages.is_known(home) or packages.is_process_bound(home))
    ]


def of_objects() -> list[tuple[Any, Any]]:
    """Pairs of a function and its object, as `multiprocessing.util.register_after_fork` takes them."""
    return [pair for pair in mp_internals.after_fork_steps() if package_of(pair[0]) not in ("multiprocessing", "torch")]
