"""Finds the statements of a top level that change a library's state, which a host can get only by running them.

A call of a library counts if its name says that it registers or sets something, or if it is native and takes only
constants. A call of the user's own function counts if that function holds such a statement.
"""

import ast
import re
import sys
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from spawnloader._core.introspection import is_a, lookup
from spawnloader._transfer.code import sources
from spawnloader._transfer.code.statements import DEFINITIONS, Statement, dotted
from spawnloader._transfer.code.top_level import TopLevel

_REGISTERS = re.compile(r"register|load_?library|cdll|custom_op|add_dll", re.IGNORECASE)
SETTING_VERBS = frozenset(
    [
        *("activate", "add", "allow", "config", "configure", "define", "disable", "enable", "impl", "install", "limit"),
        *("override", "patch", "set", "setattr", "setlocale", "setrlimit", "tzset", "umask", "update", "use"),
    ]
)
# A call with one of these words acts on the world or waits, or would undo the worker's own seed.
_OTHER_WORDS = frozenset(
    [
        *("connect", "dump", "exit", "imshow", "imwrite", "load", "log", "print", "read", "save", "seed", "show"),
        *("synchronize", "trace", "wait", "write"),
    ]
)
# Their state is carried as data, or belongs to one process.
_NEVER = (
    *(
        "atexit",
        "builtins.print",
        "faulthandler",
        "logging",
        "loguru",
        "mlflow",
        "multiprocessing",
        "os.environ",
        "signal",
    ),
    *(
        "sys.argv",
        "sys.path",
        "sys.std",
        "torch.cuda",
        "torch.distributed",
        "torch.multiprocessing",
        "wandb",
        "warnings",
    ),
)
_SYSTEM_MODULES = ("builtins", "nt", "os", "posix", "sys", "time")


def words_of(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+", name)}


def is_setter_name(name: str) -> bool:
    words = words_of(name)
    return bool(_REGISTERS.search(name)) or (not SETTING_VERBS.isdisjoint(words) and _OTHER_WORDS.isdisjoint(words))


class Search:
    """Collects line numbers for each file: those of registrations, and those of calls that lead to one."""

    def __init__(self, catalogue: sources.Catalogue, file_of: Callable[[FunctionType], TopLevel | None]) -> None:
        self._catalogue, self._file_of = catalogue, file_of
        self._functions: dict[FunctionType, bool] = {}
        self.lines: dict[str, dict[int, bool]] = {}  # True for a call of the user's function.

    def add(self, file: TopLevel, statements: list[Statement], namespace: dict[str, Any]) -> bool:
        imported = {name: path for each in statements if each.is_import for name, path in _imports(each.node)}
        found = False
        for statement in statements:
            if (
                leads_to_one := self._classify(statement.node, namespace, file.imported | imported.keys(), imported)
            ) is not None:
                self.lines.setdefault(file.path, {})[statement.node.lineno] = leads_to_one
                found = True
        return found

    def _classify(
        self, node: Any, namespace: dict[str, Any], imported: frozenset[str], local: dict[str, str]
    ) -> bool | None:
        if isinstance(node, DEFINITIONS):
            names = [(dotted(each) or ("",))[-1] for each in node.decorator_list]
            return False if any(map(is_setter_name, names)) else None
        if isinstance(node, ast.Assign | ast.AugAssign):
            for target in getattr(node, "targets", None) or [node.target]:  # type: ignore[union-attr]
                path = () if isinstance(target, ast.Name) else dotted(target)
                if path and path[0] in imported and self._library_name(path, namespace, local):
                    return False
        call = getattr(node, "value", None)
        if not isinstance(call, ast.Call) or not (path := dotted(call)):
            return None
        function = _follow(path, namespace, local)[1]
        if type(function) is FunctionType and self._catalogue.is_users(function):
            return True if self._holds_one(function) else None
        if path == ("setattr",) and call.args:
            path = (*dotted(call.args[0]), "setattr")
        if path[0] not in imported or not (name := self._library_name(path, namespace, local)):
            return None
        if not isinstance(node, ast.Expr):
            return False if _REGISTERS.search(path[-1]) and "cdll" not in path[-1].lower() else None
        takes_constants = all(isinstance(each, ast.Constant) for each in call.args)
        is_native = is_a(function, BuiltinFunctionType) and name.partition(".")[0] not in _SYSTEM_MODULES
        may_set = is_native and takes_constants and _OTHER_WORDS.isdisjoint(words_of(path[-1]))
        return False if may_set or is_setter_name(path[-1]) else None

    def _library_name(self, path: tuple[str, ...], namespace: dict[str, Any], local: dict[str, str]) -> str:
        """The full name of what the path reaches, or nothing if that is the user's own or never counts."""
        root = _follow(path[:1], namespace, local)[0]
        module = root.__name__ if is_a(root, ModuleType) else getattr(root, "__module__", None) or type(root).__module__
        if root is None or self._catalogue.kind(str(module)) is not sources.Kind.INSTALLED:
            return ""
        name = ".".join((local.get(path[0], str(module)), *path[1:]))
        return "" if name.startswith(_NEVER) else name

    def _holds_one(self, function: FunctionType) -> bool:
        if function not in self._functions:
            self._functions[function] = False  # It may call itself.
            file = self._file_of(function)
            if file and (block := file.body_of(function.__code__)):
                self._functions[function] = self.add(file, block[1].statements, function.__globals__)
        return self._functions[function]


def _imports(node: Any) -> list[tuple[str, str]]:
    """Each name that an absolute import binds, with the full name of its value."""
    if isinstance(node, ast.ImportFrom):
        return [(each.asname or each.name, f"{node.module}.{each.name}") for each in node.names if not node.level]
    top = [(each, each.name.partition(".")[0]) for each in node.names]
    return [(each.asname, each.name) if each.asname else (name, name) for each, name in top]


def _follow(path: tuple[str, ...], namespace: dict[str, Any], local: dict[str, str]) -> tuple[Any, Any]:
    """The values of the path's first name and of the whole path."""
    root = namespace.get(path[0])
    if root is None and (name := local.get(path[0])):
        module, _, attribute = name.rpartition(".")
        root = sys.modules.get(name) or getattr(sys.modules.get(module), attribute, None)
    value = root
    for name in path[1:]:
        value = lookup(value, name)
    return root, value
