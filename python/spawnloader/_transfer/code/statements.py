"""Finds which statements of a block are needed for a result, from their syntax alone."""

import ast
import copy
import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeGuard

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")
_JUMPS = (ast.Break, ast.Continue, ast.Return, ast.Global)
_WORK = (ast.Call, ast.For, ast.While, ast.With, ast.comprehension)


def is_main_guard(statement: ast.AST) -> TypeGuard[ast.If]:
    return isinstance(statement, ast.If) and any(
        isinstance(node, ast.Compare)
        and isinstance(node.ops[0], ast.Eq | ast.Is | ast.In)
        and any(isinstance(part, ast.Name) and part.id == "__name__" for part in ast.walk(node))
        and any(isinstance(part, ast.Constant) and part.value == "__main__" for part in ast.walk(node))
        for node in ast.walk(statement.test)
    )


def dotted(node: ast.AST) -> tuple[str, ...]:
    """The names in `a.b[0].c()`, or nothing if it does not start with a name."""
    if isinstance(node, ast.Attribute):
        return (start := dotted(node.value)) and (*start, node.attr)
    if isinstance(node, ast.Subscript | ast.Call):
        return dotted(node.func if isinstance(node, ast.Call) else node.value)
    return (node.id,) if isinstance(node, ast.Name) else ()


def _evaluated(node: ast.AST, annotations: bool, is_start: bool = True) -> Iterator[ast.AST]:
    """The nodes that run with this one. That leaves out functions' bodies, and the blocks of the first node."""
    yield node
    for field, value in ast.iter_fields(node):
        is_later = field == "body" and isinstance(node, _FUNCTIONS)
        is_block = is_start and field in _BLOCKS and not isinstance(node, ast.ClassDef)
        if not (is_later or is_block or (field in ("annotation", "returns") and not annotations)):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST):
                    yield from _evaluated(child, annotations, False)


def names_in(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _changed_names(nodes: Iterable[ast.AST]) -> Iterator[str]:
    """The names whose objects these nodes may change: by a store into them, or by a call whose result is unused."""
    for node in nodes:
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            yield from dotted(node)[:1]
        elif isinstance(node, ast.Expr) and isinstance(call := node.value, ast.Call) and dotted(call) != ("print",):
            yield from dotted(call)[:1] if isinstance(call.func, ast.Attribute) else ()
            yield from (each.id for each in call.args if isinstance(each, ast.Name))
        elif isinstance(node, ast.Global):
            yield from node.names


@dataclasses.dataclass(eq=False)
class Statement:
    """A simple statement, a definition, or the header of a compound statement."""

    node: Any
    position: int
    parents: tuple["Statement", ...]
    binds: set[str]
    changes: set[str]
    reads: set[tuple[str, ...]]  # Each is a name and the attributes that follow it.
    calls: set[str]  # The names that it calls or passes to a call.
    does_work: bool

    @property
    def is_import(self) -> bool:
        return isinstance(self.node, ast.Import | ast.ImportFrom)

    @property
    def is_definition(self) -> bool:
        return isinstance(self.node, DEFINITIONS)


class Block:
    """A module's top level without its main guard, or a function's body."""

    def __init__(self, body: list[Any], evaluates_annotations: bool = True, is_function: bool = False) -> None:
        self.body, self._is_function = body, is_function
        self.statements: list[Statement] = []
        self._annotations = evaluates_annotations
        self._add(body, ())
        self._definitions = {each.node.name: each.node for each in self.statements if each.is_definition}
        self._imported = {name for each in self.statements if each.is_import for name in each.binds}
        self._providers: dict[str, list[Statement]] = {}
        for statement in self.statements:
            for called in self._called_definitions(statement):
                statement.changes.update(_changed_names(ast.walk(called)))
            # What was done to a definition or to an import arrives with the trainer's values.
            for name in statement.binds | (statement.changes - self._definitions.keys() - self._imported):
                self._providers.setdefault(name, []).append(statement)

    def _add(self, body: list[Any], parents: tuple[Statement, ...]) -> None:
        for node in body:
            nodes = list(_evaluated(node, self._annotations))
            inner = {
                id(each.value)
                for each in nodes
                if isinstance(each, ast.Attribute) and not isinstance(each.value, ast.Call | ast.Subscript)
            }
            outermost = [each for each in nodes if isinstance(each, ast.Name | ast.Attribute) and id(each) not in inner]
            reads = {dotted(each) for each in outermost if not _is_stored_name(each) or isinstance(node, ast.AugAssign)}
            called = [each for each in nodes if isinstance(each, ast.Call | ast.keyword)]
            called += [part for each in nodes for part in getattr(each, "decorator_list", ())]
            statement = Statement(
                *(node, len(self.statements), parents, _bound_names(node, nodes)),
                changes=set() if isinstance(node, DEFINITIONS) else set(_changed_names(nodes)),
                reads=reads - {()},
                calls={name for each in called for name in names_in(each)},
                does_work=any(isinstance(each, _WORK) for each in nodes),
            )
            self.statements.append(statement)
            for field in () if statement.is_definition else _BLOCKS:
                if not (field == "body" and is_main_guard(node)):
                    self._add(getattr(node, field, []), (*parents, statement))

    def _called_definitions(self, statement: Statement) -> list[ast.AST]:
        names, found = list(statement.calls), {}
        while names:
            if (name := names.pop()) in self._definitions and name not in found:
                found[name] = self._definitions[name]
                names += names_in(found[name])
        return list(found.values())

    def providers(self, name: str, reader: Statement | None = None) -> list[Statement]:
        """The statements that give the name the value that it has at the reader, or at the end."""
        found = []
        parents = reader.parents if reader else ()
        loops = {each for each in (*parents, reader) if each and isinstance(each.node, ast.For | ast.While)}
        for each in reversed(self._providers.get(name, [])):
            if reader is None or each.position < reader.position or not loops.isdisjoint(each.parents):
                found.append(each)
                is_certain = not each.parents or (each.parents == parents and isinstance(parents[-1].node, ast.With))
                if name in each.binds and is_certain and not each.is_import:
                    break
        return found

    def needed(self, wanted: Iterable[Statement], shallow: Iterable[Statement] = ()) -> set[Statement]:
        """These statements and all that they depend on. For a shallow one, the functions that it calls do not count."""
        found: set[Statement] = set()
        waiting = list(wanted)
        for statement in (shallow := list(shallow)):
            waiting += self._dependencies(statement, [])
        while waiting:
            if (statement := waiting.pop()) not in found:
                found.add(statement)
                waiting += self._dependencies(statement, self._called_definitions(statement))
        return found

    def _dependencies(self, statement: Statement, called: list[ast.AST]) -> Iterator[Statement]:
        yield from statement.parents
        yield from self.providers("*", statement)
        for name in {path[0] for path in statement.reads}.union(*map(names_in, called)):
            yield from self.providers(name, statement)
        # A closure reads the function's variables later, when it is called.
        for node in _evaluated(statement.node, False) if self._is_function else ():
            for name in names_in(node) if isinstance(node, _FUNCTIONS) else ():
                yield from self.providers(name)
        # Jumps decide how far a loop runs, and imports decide which branch of a `try` is taken.
        if isinstance(statement.node, ast.For | ast.While | ast.Try):
            for each in self.statements:
                decides = each.is_import or isinstance(each.node, (*_JUMPS, ast.ExceptHandler))
                if decides and statement in each.parents:
                    yield each


def _is_stored_name(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)


def _bound_names(node: Any, evaluated: list[ast.AST]) -> set[str]:
    if isinstance(node, DEFINITIONS):
        return {node.name}
    if isinstance(node, ast.Import | ast.ImportFrom):
        return {alias.asname or alias.name.partition(".")[0] for alias in node.names}
    own = {id(name) for each in evaluated if isinstance(each, ast.comprehension) for name in ast.walk(each.target)}
    return {
        each.id for each in evaluated if isinstance(each, ast.Name) and _is_stored_name(each) and id(each) not in own
    }


def pruned(body: list[Any], replace: Callable[[Any], Any]) -> list[Any]:
    """A copy of the body in which each node is replaced by `replace(node)`, or dropped if that is None."""
    kept = []
    for node in body:
        if (new := replace(node)) is None and not isinstance(node, ast.match_case):
            continue
        new = copy.copy(new or node)
        for field in () if isinstance(node, DEFINITIONS) else _BLOCKS:
            if block := getattr(new, field, None):
                empty = [] if field == "handlers" else [ast.copy_location(ast.Pass(), block[0])]
                setattr(new, field, pruned(block, replace) or empty)
        kept.append(new)
    return kept
