"""Hides from the garbage collector what outlives an iterator, so that a host's collections stay short.

Freezing takes every object, also the present iterator's, whose cycles are then never freed. So it is done only when
the host has gained modules or large containers.
"""

import gc

from spawnloader._transfer.imports import loaded_modules

_modules = 0  # How many were loaded at the latest freeze. It is 0 if another is due.


def freeze_if_due() -> None:
    global _modules
    if len(loaded_modules.REAL) > _modules:
        _modules = len(loaded_modules.REAL)
        gc.freeze()


def make_due() -> None:
    global _modules
    _modules = 0


def unfreeze() -> None:
    gc.unfreeze()
    make_due()
