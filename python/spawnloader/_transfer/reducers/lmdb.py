"""Reduces an LMDB environment or read transaction to a way of opening it again."""

import ctypes
import os
from typing import Any

import lmdb

from spawnloader import _native
from spawnloader._core.errors import TransferError
from spawnloader._transfer import registry

_WORD = 8


def _reduce_environment(environment: Any) -> Any:
    flags = environment.flags()
    options = {name: flags[name] for name in ("subdir", "readonly", "lock", "readahead", "meminit")}
    options |= {"max_readers": environment.max_readers(), "map_size": environment.info()["map_size"], "max_dbs": 128}
    if not os.path.exists(path := os.path.abspath(environment.path())):
        raise TransferError(f"{environment.path()} is not there any more")
    return _open, (path, options)


def _open(path: str, options: dict[str, Any]) -> Any:
    return lmdb.open(path, create=False, **options)


def _reduce_transaction(transaction: Any) -> Any:
    environment = _member(transaction, lmdb.Environment)
    if environment is not None and transaction.id() > environment.info()["last_txnid"]:
        raise TransferError("it is a write transaction")
    # Nothing tells which database it reads, but a named one does not start and end as the main one does.
    if environment is None or _ends(transaction.cursor()) != _ends(transaction.cursor(environment.open_db())):
        raise TransferError("it reads a named database")
    with transaction.cursor() as cursor:
        buffers = cursor.first() and isinstance(cursor.key(), memoryview)
    return _begin, (environment, buffers)


def _ends(cursor: Any) -> list[list[bytes]]:
    with cursor:
        return [[bytes(part) for part in cursor.item()] for move in (cursor.first, cursor.last) if move()]


def _begin(environment: Any, buffers: bool) -> Any:
    return environment.begin(buffers=buffers)


def _member(owner: Any, kind: type) -> Any:
    """The object of this type that a C structure points to. lmdb has no attribute for a transaction's environment."""
    for address in (ctypes.c_size_t * (type(owner).__basicsize__ // _WORD)).from_address(id(owner)):
        if _native.read_word(address + object.__basicsize__ - _WORD) == id(kind):
            return ctypes.cast(address, ctypes.py_object).value
    return None


registry.register(lmdb.Environment, _reduce_environment, "reopened")
registry.register(lmdb.Transaction, _reduce_transaction, "reopened", "it sees the latest commit")
