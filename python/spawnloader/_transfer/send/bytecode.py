"""What a piece of code names, read from its bytecode."""

import dataclasses
import dis
import functools
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple


class Import(NamedTuple):
    module: str
    level: int


class Chain(NamedTuple):
    """`root.a.b`, where the root is a global's name or an imported module."""

    root: str | Import
    attributes: tuple[str, ...]


@dataclasses.dataclass
class CodeNames:
    globals: set[str] = dataclasses.field(default_factory=set)
    attributes: set[str] = dataclasses.field(default_factory=set)
    strings: set[str] = dataclasses.field(default_factory=set)
    # With the names in `from module import names`, which may be modules too.
    imports: dict[tuple[Import, tuple[str, ...]], None] = dataclasses.field(default_factory=dict)
    chains: set[Chain] = dataclasses.field(default_factory=set)
    matches_classes: bool = False
    stores_globals: bool = False

    @property
    def reads_any_global(self) -> bool:
        by_call = not self.globals.isdisjoint(("globals", "eval", "exec"))
        return by_call or not self.attributes.isdisjoint(("f_globals", "__globals__"))

    @property
    def reads_any_attribute(self) -> bool:
        return not self.globals.isdisjoint(("getattr", "vars", "dir")) or "__dict__" in self.attributes


def nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


@functools.lru_cache(maxsize=4096)
def of(code: CodeType) -> CodeNames:
    names = CodeNames()
    for part in nested(code):
        _Reader(names).read(part)
    return names


def always_loaded(code: CodeType) -> Iterator[str]:
    """The globals that are loaded before the first return, outside any branch."""
    skipped_until = 0
    for step in dis.get_instructions(code):
        if step.opname.startswith("RETURN_") and step.opname != "RETURN_GENERATOR":
            return
        if "JUMP" in step.opname:
            skipped_until = max(skipped_until, step.argval)
        elif step.opname == "LOAD_GLOBAL" and step.offset >= skipped_until:
            yield step.argval


class _Reader:
    def __init__(self, names: CodeNames) -> None:
        self._names = names
        self._local_aliases: dict[str, Chain] = {}
        self._chain: Chain | None = None
        self._imported: Chain | None = None  # What the next store binds.
        self._source: Import | None = None  # The module of a `from` import.

    def read(self, code: CodeType) -> None:
        steps = [step for step in dis.get_instructions(code) if step.opname not in ("EXTENDED_ARG", "PUSH_NULL")]
        for position, step in enumerate(steps):
            if step.opname in ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR"):
                self._attribute(step.argval, step.opname == "STORE_ATTR")
                continue
            self._end_chain()
            self._names.matches_classes |= step.opname == "MATCH_CLASS"
            self._names.stores_globals |= step.opname in ("STORE_GLOBAL", "DELETE_GLOBAL")
            if step.opname == "IMPORT_NAME":
                self._import(Import(step.argval, steps[position - 2].argval), steps[position - 1].argval)
            elif step.opname == "IMPORT_FROM":
                base = Chain(self._source, ()) if self._source else self._imported
                self._imported = base and Chain(base.root, (*base.attributes, step.argval))
            elif step.opname == "LOAD_CONST" and isinstance(step.argval, str) and len(step.argval) < 200:
                self._names.strings.add(step.argval)
            elif step.opname.endswith(("_GLOBAL", "_NAME", "_GLOBALS")):
                self._global(step)
            elif "_FAST" in step.opname or step.opname.endswith("_DEREF"):
                self._local(step)
        self._end_chain()

    def _end_chain(self) -> None:
        if self._chain:
            self._names.chains.add(self._chain)
        self._chain = None

    def _attribute(self, name: str, stored: bool) -> None:
        self._names.attributes.add(name)
        if self._chain:
            self._chain = Chain(self._chain.root, (*self._chain.attributes, name))
        if stored:
            self._end_chain()

    def _import(self, module: Import, names: tuple[str, ...] | None) -> None:
        self._names.imports[module, tuple(names or ())] = None
        self._source = module if names else None
        self._imported = None if names else Chain(Import(module.module.partition(".")[0], 0), ())

    def _global(self, step: dis.Instruction) -> None:
        self._names.globals.add(step.argval)
        if step.opname.startswith("LOAD"):
            self._chain = Chain(step.argval, ())
        self._imported = None

    def _local(self, step: dis.Instruction) -> None:
        # Newer Pythons fuse two instructions into one, with a pair of names.
        names = step.argval if isinstance(step.argval, tuple) else (step.argval,)
        if step.opname.startswith("STORE") and self._imported:
            self._local_aliases[names[0]], self._imported = self._imported, None
        if "LOAD" in step.opname:
            self._chain = self._local_aliases.get(names[-1])
