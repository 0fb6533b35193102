"""Finds which statements of a module's top level some of its names need, from their syntax alone."""

import ast
from collections.abc import Iterable, Iterator


def _bound_names(node: ast.stmt) -> set[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return {node.name}
    if isinstance(node, ast.Import | ast.ImportFrom):
        return {alias.asname or alias.name.partition(".")[0] for alias in node.names}
    if isinstance(node, ast.Assign | ast.AnnAssign):
        return {each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
    return set()


def _read_names(node: ast.AST, with_annotations: bool) -> Iterator[str]:
    """Also those that its functions read when they are called."""
    if isinstance(node, ast.Name):
        yield node.id
    for field, value in ast.iter_fields(node):
        if with_annotations or field not in ("annotation", "returns"):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST):
                    yield from _read_names(child, with_annotations)


def needed(body: list[ast.stmt], names: Iterable[str], with_annotations: bool) -> set[ast.stmt]:
    """Raises NameError if a name is bound inside an `if` or the like."""
    providers: dict[str, list[ast.stmt]] = {}
    conditional: set[str] = set()
    for node in body:
        for name in _bound_names(node):
            providers.setdefault(name, []).append(node)
        if not isinstance(node, ast.FunctionDef | ast.ClassDef):
            inner = (each for each in ast.walk(node) if isinstance(each, ast.stmt) and each is not node)
            conditional.update(*map(_bound_names, inner))
    found: set[ast.stmt] = set()
    waiting, seen = list(names), set()
    while waiting:
        if (name := waiting.pop()) in conditional:
            raise NameError(name)
        if name not in seen:
            seen.add(name)
            for node in providers.get(name, ()):
                found.add(node)
                waiting += _read_names(node, with_annotations)
    return found
