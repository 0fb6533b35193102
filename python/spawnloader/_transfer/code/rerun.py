"""Runs, in a host, those statements of a user's top level that a worker needs.

They are the definitions, the imports, the registrations with libraries, and whatever makes a value that the trainer
cannot send. Other values come from the trainer. A statement that needs a deferred package waits for that import.
"""

import __future__

import ast
import contextlib
import functools
import importlib.util
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from spawnloader._core import random_state
from spawnloader._core.import_hooks import when_imported
from spawnloader._core.introspection import ABSENT, is_dunder
from spawnloader._transfer.code import deferred, rebuild, sources, top_level, write_guard
from spawnloader._transfer.code.baseline import Baseline
from spawnloader._transfer.code.deferred import Deferred
from spawnloader._transfer.code.statements import Statement, pruned
from spawnloader._transfer.plan import Source

# Rewritten statements reach this module by this expression.
_THIS = f"__import__('sys').modules[{__name__!r}]"
_MOST_RETRIES = 50

by_path: dict[str, "Rerun"] = {}
registrations: dict[str, dict[int, bool]] = {}  # As `registrations.Search` finds them.
failures: list[tuple[str, str]] = []  # The file or module, and what failed.
_imports: list[tuple["Rerun", Any]] = []


class Rerun:
    """One top level, for the life of the host."""

    def __init__(self, source: Source, module: ModuleType) -> None:
        self._file = top_level.TopLevel(source.path, source.text or "", deferred.packages)
        self._module, self._namespace = module, vars(module)
        self._is_script = source.name == "__main__"
        self._done: set[Statement] = set()
        self._wanted: set[str] | None = None
        self._is_running = False
        by_path[source.path] = self
        rebuild.remember_lines(source.path, self._file.text)
        module.__doc__ = ast.get_docstring(self._file.tree, clean=False)
        self.baseline = Baseline(module)
        if not self._is_script:
            # Other code gets what it asks this module for, also a value that was skipped or a definition that waits.
            module.__class__ = type("module", (ModuleType,), {"__getattr__": lambda _, name: self.provide(name)})

    def run(self, wanted: Iterable[str]) -> None:
        """Call it for each iterator. It runs only what it has not run before."""
        if self._wanted is not None and self._wanted.issuperset(wanted):
            return
        self._wanted, file = {*(self._wanted or ()), *wanted}, self._file
        self._run(*file.needed(self._is_script, self._wanted, registrations.get(file.path, {})))
        made_by_no_statement = {name for name in self._wanted if not (is_dunder(name) or file.block.providers(name))}
        if missing := made_by_no_statement - self._namespace.keys():
            failures.append((file.path, f"all of {file.path} ran again, to make {min(missing)}"))
            self._run(set(file.block.statements), set())

    def provide(self, name: str) -> Any:
        """Runs what gives a global its value, after all."""
        block = self._file.block
        if name not in self._namespace and not is_dunder(name):
            # In a circular import, a name whose turn has not come is missing in the trainer too.
            is_circular = self._is_running and not self._is_script
            providers = [each for each in block.providers(name) if not (is_circular and each.is_import)]
            self._run(block.needed(providers), set())
            # `import *` has bound only what the other module had made by then.
            for each in () if providers or name.startswith("_") else block.providers("*"):
                if (source := sys.modules.get(self._source_of(each.node))) and _exports(source, name):
                    self._namespace[name] = getattr(source, name)
                    break
        if name not in self._namespace:
            raise AttributeError(f"module {self._module.__name__!r} has no attribute {name!r}")
        return self._namespace[name]

    def _source_of(self, node: ast.ImportFrom) -> str:
        return importlib.util.resolve_name("." * node.level + (node.module or ""), self._module.__package__)

    def _run(self, whole: set[Statement], partial: set[Statement]) -> None:
        """For a statement in `partial`, only the registrations of the function that it calls are run."""
        whole, partial = whole - self._done, partial - whole - self._done
        chosen = whole | partial
        nodes = {each.node: _partial_call(each.node) for each in partial} | {each.node: each.node for each in whole}
        nodes |= {parent.node: parent.node for each in chosen for parent in each.parents}
        groups: dict[Statement, list[Statement]] = {}
        for each in sorted(chosen, key=lambda each: each.position):
            groups.setdefault((*each.parents, each)[0], []).append(each)
        with self._own_values() if chosen else contextlib.nullcontext():
            for outermost, statements in groups.items():
                # Running an earlier one may have provided this one.
                if not self._done.issuperset(statements):
                    self._done.update(statements)
                    [node] = pruned([outermost.node], lambda node: self._lazily(nodes.get(node)))
                    if not self._defer(node, statements):
                        self._execute(node)

    @contextlib.contextmanager
    def _own_values(self) -> Iterator[None]:
        """Lets statements see the top level's own values, and afterwards puts the trainer's back."""
        if self._is_running:
            yield
            return
        namespace, own = self._namespace, self.baseline.globals
        others = {name: value for name, value in namespace.items() if own.get(name, ABSENT) is not value}
        namespace.update({name: own[name] for name in others.keys() & own.keys()})
        before, self._is_running = dict(namespace), True
        try:
            with deferred.muted(), random_state.preserved():
                yield
        finally:
            self._is_running = False
            self.baseline.add(
                {name: value for name, value in namespace.items() if before.get(name, ABSENT) is not value}
            )
            for name, value in others.items():
                if type(value) is not Deferred or name not in own:
                    deferred.hold(namespace, name, value)

    def _lazily(self, node: Any) -> Any:
        """Replaces an import by a call that binds stand-ins where it can."""
        if not (isinstance(node, ast.Import | ast.ImportFrom) and deferred.packages and node.names[0].name != "*"):
            return node
        _imports.append((self, node))
        return _parse_at(f"{_THIS}.run_import({len(_imports) - 1})", node)

    def _import(self, node: Any) -> None:
        for alias in node.names:
            name = alias.asname or alias.name.partition(".")[0]
            if isinstance(node, ast.ImportFrom):
                module = self._source_of(node)
                single: Any = ast.ImportFrom(node.module, [alias], node.level)
                waits = (
                    deferred.is_deferred(module, alias.name)
                    or type(vars(deferred.module_named(module)).get(alias.name)) is Deferred
                )
                target = module, alias.name
            else:
                single, waits = ast.Import([alias]), deferred.is_deferred(alias.name)
                target = alias.name if alias.asname else name, ""
            if waits:
                deferred.hold(self._namespace, name, deferred.reference(*target))
            else:
                exec(self.compile(ast.copy_location(single, node)), self._namespace)

    def _defer(self, node: Any, statements: list[Statement]) -> bool:
        """Puts off a statement that needs a deferred package, if it will give the same result later."""
        reads = {path for each in statements for path in each.reads}
        needs = frozenset[str]().union(*(deferred.needs_of(self._namespace.get(path[0]), path[1:]) for path in reads))
        binds = {name for each in statements for name in each.binds}
        if not needs or (binds and not isinstance(node, ast.ClassDef | ast.FunctionDef)):
            return False
        if self._file.is_rebound(binds | {path[0] for path in reads}):
            return False
        pending = [node]

        def run_now() -> None:
            if pending and self._namespace.get("__file__") == self.baseline.globals.get("__file__"):
                with self._own_values():
                    self._execute(pending.pop())
                    made = {name: self._namespace.get(name) for name in binds}
                for name, value in made.items():
                    if value is not stand_ins[name]:
                        deferred.settle(stand_ins[name], value)
                        if not self._is_script:
                            delattr(type(self._module), name)

        def load(name: str) -> Any:
            for package in sorted(needs):
                deferred.module_named(package)
            run_now()
            if stand_ins[name]._value is ABSENT:
                raise NameError(f"{name} could not be defined in the worker")
            return stand_ins[name]._value

        stand_ins = {
            name: Deferred(f"{self._module.__name__}.{name}", needs, functools.partial(load, name)) for name in binds
        }
        for name, stand_in in stand_ins.items():
            deferred.hold(self._namespace, name, stand_in)
            if not self._is_script:
                setattr(type(self._module), name, _resolving_property(name))
        for package in needs:
            when_imported(package, lambda: run_now() if needs <= sys.modules.keys() else None)
        return True

    def compile(self, node: Any) -> Any:
        flags = __future__.annotations.compiler_flag * self._file.postpones_annotations
        return sources.compile_quietly(ast.Module([node], []), self._file.path, flags)

    def _execute(self, node: Any) -> None:
        code = self.compile(node)
        for _ in range(_MOST_RETRIES):
            try:
                with write_guard.guarding():
                    exec(code, self._namespace)
            except BaseException as error:
                if supply(error):
                    continue
                failures.append((self._file.path, f"{self._file.path}, line {node.lineno}: {error!r}"))
            return


def _exports(module: ModuleType, name: str) -> bool:
    return name in vars(module).get("__all__", [name]) and hasattr(module, name)


def _resolving_property(name: str) -> property:
    return property(
        lambda module: deferred.resolved(vars(module)[name]), lambda module, value: vars(module).update({name: value})
    )


def supply(error: BaseException) -> bool:
    """Provides what the error says is missing. Returns whether the statement is worth another try."""
    if type(error) in (ImportError, OSError) and deferred.is_deferred("torch"):
        return bool(deferred.module_named("torch"))  # An extension may rely on torch's libraries being loaded.
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    if not (trace and isinstance(error, NameError) and error.name) or error.name in trace.tb_frame.f_globals:
        return False
    namespace = trace.tb_frame.f_globals
    for rerun in (each for each in by_path.values() if each._namespace is namespace):
        with contextlib.suppress(AttributeError):
            namespace[error.name] = rerun.provide(error.name)
            return True
    return False


def _parse_at(text: str, place: Any) -> Any:
    statement = ast.parse(text).body[0]
    for node in ast.walk(statement):
        ast.copy_location(node, place)
    return statement


def _partial_call(node: Any) -> Any:
    statement = _parse_at(f"{_THIS}.registrations_of(0)()", node)
    call = statement.value
    call.func.args, call.args, call.keywords = [node.value.func], node.value.args, node.value.keywords
    return statement


def run_import(number: int) -> None:
    rerun, node = _imports[number]
    rerun._import(node)


def registrations_of(function: Any) -> Any:
    """A copy of a user's function that makes only its registrations."""
    function = deferred.resolved(function)
    code = function.__code__
    rerun = by_path.get(code.co_filename)
    if rerun is None or code.co_freevars or not (found := rerun._file.body_of(code)):
        return function
    definition, block = found
    direct, partial = top_level.split(block, registrations.get(code.co_filename, {}))
    last = max((each.position for each in (*direct, *partial)), default=0)
    returns = [each for each in block.statements[:last] if isinstance(each.node, ast.Return)]
    declarations = [each for each in block.statements if isinstance(each.node, ast.Global)]
    whole = block.needed([*direct, *declarations, *(parent for each in returns for parent in each.parents)], partial)
    nodes = {each.node: _partial_call(each.node) for each in partial} | {each.node: each.node for each in whole}
    nodes |= {each.node: ast.copy_location(ast.Return(), each.node) for each in returns}
    copy = _parse_at(f"def {code.co_name}(): pass", definition)
    copy.args, copy.body = definition.args, pruned(definition.body, nodes.get) or copy.body
    codes = (each for each in rerun.compile(copy).co_consts if isinstance(each, CodeType))
    part = FunctionType(next(each for each in codes if each.co_name == code.co_name), function.__globals__)
    part.__defaults__, part.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    return part
