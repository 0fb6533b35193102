"""Reduces open sqlite, HDF5 and LMDB databases to a way of opening them again."""

import ctypes
import os
import sys
from typing import Any

from spawnloader._core.errors import TransferError
from spawnloader._transfer import paths

_WORD = ctypes.sizeof(ctypes.c_void_p)


def reduce_sqlite(connection: Any) -> Any:
    sqlite3 = sys.modules["sqlite3"]
    cursor = sqlite3.Cursor(connection)
    cursor.row_factory = None
    databases = {os.fsdecode(name): os.fsdecode(path) for _, name, path in cursor.execute("pragma database_list")}
    databases.pop("temp", None)
    image = None
    if not databases["main"] or connection.in_transaction:
        if not hasattr(connection, "serialize"):
            raise TransferError("it is in memory or in a transaction: commit to a file, or use Python 3.11")
        has_pages = cursor.execute("pragma page_count").fetchone()[0]
        image, databases["main"] = connection.serialize() if has_pages else None, ":memory:"
    settings = {name: getattr(connection, name) for name in ("row_factory", "text_factory", "isolation_level")}
    converters = dict(sqlite3.converters)
    return _connect, (type(connection), databases, image, _detected_types(sqlite3, cursor), converters, settings)


def _detected_types(sqlite3: Any, cursor: Any) -> int:
    """No attribute gives `detect_types`, so see which converters a query calls."""
    saved = dict(sqlite3.converters)
    try:
        sqlite3.converters.update(INT=lambda _: Ellipsis, PROBE=lambda _: Ellipsis)
        by_name = cursor.execute('select 1 as "x [probe]"').fetchall() == [(Ellipsis,)]
        declared = cursor.execute("select rootpage from sqlite_master limit 1").fetchall() == [(Ellipsis,)]
    finally:
        sqlite3.converters.clear()
        sqlite3.converters.update(saved)
    return int(by_name * sqlite3.PARSE_COLNAMES | declared * sqlite3.PARSE_DECLTYPES)


def _connect(
    kind: type, databases: dict[str, str], image: bytes | None, types: int, converters: Any, settings: dict[str, Any]
) -> Any:
    import sqlite3

    sqlite3.converters.update(converters)
    connection: Any = sqlite3.Connection.__new__(kind)
    sqlite3.Connection.__init__(connection, databases.pop("main"), detect_types=types, check_same_thread=False)
    if image is not None:
        connection.deserialize(image)
    for name, path in databases.items():
        connection.execute("attach database ? as ?", (path, name))
    for name, value in settings.items():
        setattr(connection, name, value)
    return connection


def reduce_cursor(cursor: Any) -> Any:
    return (
        type(cursor),
        (cursor.connection,),
        (None, {"row_factory": cursor.row_factory, "arraysize": cursor.arraysize}),
    )


def reduce_hdf5(node: Any) -> Any:
    if not node.id.valid:
        return type(None), ()
    file = node.file
    if file.driver not in ("sec2", "windows", "stdio", "core") or not os.path.isfile(path := _hdf5_path(file)):
        raise TransferError("its HDF5 file is not an ordinary file on disk")
    writable = file.mode != "r"
    if writable:
        file.flush()
    name = None if isinstance(node, sys.modules["h5py"].File) else node.name
    return _open_hdf5, (path, name, writable, bool(file.swmr_mode))


def _hdf5_path(file: Any) -> str:
    # On Windows the descriptor may belong to another C runtime.
    if sys.platform != "win32" and file.driver == "sec2":
        return paths.of_descriptor(file.id.get_vfd_handle()) or ""
    return str(os.path.abspath(file.filename))


def _open_hdf5(path: str, name: str | None, locked_by_trainer: bool, swmr: bool) -> Any:
    file = __import__("h5py").File(path, "r", swmr=swmr, **({"locking": False} if locked_by_trainer else {}))
    return file if name is None else file[name]


def reduce_lmdb(environment: Any) -> Any:
    flags = environment.flags()
    options = {name: flags[name] for name in ("subdir", "readonly", "lock", "readahead", "meminit")}
    options |= {"max_readers": environment.max_readers(), "map_size": environment.info()["map_size"], "max_dbs": 128}
    if not os.path.exists(path := os.path.abspath(environment.path())):
        raise TransferError(f"{environment.path()} is not there any more: open it by an absolute path")
    return _open_lmdb, (path, options)


def _open_lmdb(path: str, options: dict[str, Any]) -> Any:
    return __import__("lmdb").open(path, create=False, **options)


def reduce_lmdb_transaction(transaction: Any) -> Any:
    environment = _member(transaction, sys.modules["lmdb"].Environment)
    if environment is not None and transaction.id() > environment.info()["last_txnid"]:
        raise TransferError("it is a write transaction: commit it, and begin one that only reads")
    # Nothing tells which database it reads, but a named one does not start and end as the main one does.
    if environment is None or _ends(transaction.cursor()) != _ends(transaction.cursor(environment.open_db())):
        raise TransferError("it reads a named database: keep the environment, and begin a transaction in __getitem__")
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
        if _read_word(address + object.__basicsize__ - _WORD) == id(kind):
            return ctypes.cast(address, ctypes.py_object).value
    return None


def _read_word(address: int) -> int | None:
    """Through the kernel, because most of those words are not addresses at all."""
    word = ctypes.c_size_t()
    if sys.platform == "win32":
        arguments = (ctypes.c_void_p(-1), ctypes.c_void_p(address), ctypes.byref(word), ctypes.c_size_t(_WORD), None)
        return word.value if ctypes.windll.kernel32.ReadProcessMemory(*arguments) else None
    try:
        with open("/proc/self/mem", "rb", buffering=0) as memory:
            memory.seek(address)
            return word.value if memory.readinto(word) == _WORD else None
    except (OSError, OverflowError):
        return None
