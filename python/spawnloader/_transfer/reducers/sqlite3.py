"""Reduces a sqlite connection to a way of opening it again, with its settings."""

import contextlib
import os
import pathlib
import sqlite3
from typing import Any

from spawnloader._core.errors import TransferError
from spawnloader._transfer import registry

# The pragmas that belong to a connection and can be read. `query_only` is last, because it forbids setting the others.
_PRAGMAS = (
    *("automatic_index", "busy_timeout", "cache_size", "cell_size_check", "defer_foreign_keys", "foreign_keys"),
    *("ignore_check_constraints", "legacy_alter_table", "mmap_size", "read_uncommitted", "recursive_triggers"),
    *("reverse_unordered_selects", "temp_store", "trusted_schema", "query_only"),
)
_ATTRIBUTES = ("row_factory", "text_factory", "isolation_level", "autocommit")


def _reduce_connection(connection: Any) -> Any:
    cursor = sqlite3.Cursor(connection)
    cursor.row_factory = None
    if _additions(cursor) != _additions_of_a_new_connection():
        raise TransferError("it has functions, collations or temporary tables of its own")
    paths = {os.fsdecode(name): os.fsdecode(path) for _, name, path in cursor.execute("pragma database_list")}
    paths.pop("temp", None)
    if connection.in_transaction and len(paths) > 1:
        raise TransferError("it is in a transaction over attached databases")
    pragmas = {name: row[0] for name in _PRAGMAS for row in cursor.execute(f"pragma {name}").fetchall()}
    databases = {name: _source(cursor, name, path, pragmas) for name, path in paths.items()}
    pragmas = {"case_sensitive_like": 1 - cursor.execute("select 'a' like 'A'").fetchone()[0], **pragmas}
    attributes = {name: getattr(connection, name) for name in _ATTRIBUTES if hasattr(connection, name)}
    arguments = (type(connection), databases, _detected_types(cursor), dict(sqlite3.converters), pragmas, attributes)
    return _connect, arguments, getattr(connection, "__dict__", None) or None


def _additions(cursor: Any) -> set[Any]:
    """What `create_function`, `create_collation` and `create temp` have added. None of it can be read back."""
    rows = cursor.execute("pragma function_list").fetchall()
    functions = {os.fsdecode(name) for name, is_built_in, *_ in rows if not is_built_in} - {"like"}
    collations = {os.fsdecode(name) for _, name in cursor.execute("pragma collation_list").fetchall()}
    return functions | collations | set(cursor.execute("select name from sqlite_temp_master").fetchall())


def _additions_of_a_new_connection() -> set[Any]:
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        return _additions(connection.cursor())


def _source(cursor: Any, name: str, path: str, pragmas: dict[str, int]) -> str | bytes:
    """The database's URI, or its bytes if the file does not hold all of it."""
    quoted = '"' + name.replace('"', '""') + '"'
    if path and not cursor.connection.in_transaction:
        # In a URI, the server's name in a UNC path must not be taken for an authority.
        uri = pathlib.Path(path).as_uri().replace("file://", "file:////" if path.startswith("\\\\") else "file://", 1)
        return uri + ("?mode=ro" if _is_read_only(cursor, quoted, pragmas) else "")
    if not hasattr(cursor.connection, "serialize"):
        raise TransferError("it is in memory or in a transaction, and only Python 3.11 or later can copy that")
    has_pages = cursor.execute(f"pragma {quoted}.page_count").fetchone()[0]
    image = bytearray(cursor.connection.serialize(name=name) if has_pages else b"")
    image[18:20] = b"\x01\x01"[: len(image)]  # A database in memory cannot be in WAL mode.
    return bytes(image)


def _is_read_only(cursor: Any, quoted_name: str, pragmas: dict[str, int]) -> bool:
    """Nothing tells, so it begins a write that changes nothing."""
    cursor.execute("pragma busy_timeout = 0").execute("pragma query_only = 0").execute("begin")
    try:
        cursor.execute(f"pragma {quoted_name}.incremental_vacuum(1)").fetchall()
    except sqlite3.OperationalError as error:
        return "readonly" in str(error)
    else:
        return False
    finally:
        if cursor.connection.in_transaction:
            cursor.execute("rollback")
        for name in ("busy_timeout", "query_only"):
            cursor.execute(f"pragma {name} = {pragmas[name]}").fetchall()


def _detected_types(cursor: Any) -> int:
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
    kind: type,
    databases: dict[str, str | bytes],
    types: int,
    converters: Any,
    pragmas: dict[str, int],
    attributes: dict[str, Any],
) -> Any:
    sqlite3.converters.update(converters)
    connection: Any = sqlite3.Connection.__new__(kind)
    for name, source in databases.items():
        place = source if isinstance(source, str) else ":memory:"
        if name == "main":
            sqlite3.Connection.__init__(connection, place, detect_types=types, check_same_thread=False, uri=True)
        else:
            connection.execute("attach database ? as ?", (place, name))
        if isinstance(source, bytes) and source:
            connection.deserialize(source, name=name)
    for name, value in pragmas.items():
        connection.execute(f"pragma {name} = {value}").fetchall()
    for name, value in attributes.items():
        setattr(connection, name, value)
    return connection


def _reduce_cursor(cursor: Any) -> Any:
    settings = {"row_factory": cursor.row_factory, "arraysize": cursor.arraysize}
    return type(cursor), (cursor.connection,), (getattr(cursor, "__dict__", None), settings)


registry.register(
    sqlite3.Connection, _reduce_connection, "reopened", "without its authorizer, trace and progress callbacks"
)
registry.register(sqlite3.Cursor, _reduce_cursor, "reopened", "without the rows that it has not fetched yet")
