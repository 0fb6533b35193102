"""Runs the few things of the user's that give a host native state, and the hooks that a forked child would run."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from spawnloader._core.import_hooks import when_imported
from spawnloader._transfer import packages, undo
from spawnloader._transfer.imports import deferred
from spawnloader._transfer.remote import fetching, placeholder

# For each iterator: runs a function without its effects on files and on Python's state. A failure is a doubt.
run_guarded: Callable[[Callable[[], Any], str], list[Any]] = lambda _function, _place: []  # noqa: E731


def call_again(package: str, function: Callable[[], Any], place: str) -> None:
    if packages.is_standard(package):
        deferred.module_named(package)
    undo.later(when_imported(package, lambda: run_guarded(function, place)))


def make_again(function: Callable[[], Any], place: str, number: int) -> Any:
    """If that fails, the trainer serves its own object."""
    made = run_guarded(function, place)
    return made[0] if made else placeholder.for_left_object(number)


def bound(function: Callable[[Any], object], owner: Any) -> Callable[[], object]:
    return functools.partial(function, owner)


class ForkHooks(NamedTuple):
    users: list[Callable[[], object]]
    packages: list[str]  # For each of the trainer's hooks, its package, or "" if it is among the user's.

    def run(self, report: Callable[[str], object]) -> None:
        """As after a fork, a hook's exception does not end the worker."""

        def call(find: Callable[[], Callable[[], object]]) -> None:
            try:
                find()()
            except Exception as error:
                report(f"a function that runs after a fork failed in a worker: {error!r}")

        for number, package in enumerate(self.packages):
            if package:
                find = functools.partial(fetching.fetch, fetching.FORK_HOOK, number)
                undo.later(when_imported(package, functools.partial(call, find)))
        for hook in self.users:
            call(lambda: hook)  # noqa: B023
