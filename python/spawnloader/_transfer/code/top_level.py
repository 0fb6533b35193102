"""A user's source file, parsed: which statements of its top level a host runs again."""

import ast
import collections
import functools
from collections.abc import Container, Iterable
from types import CodeType
from typing import Any

from spawnloader._transfer.code import sources
from spawnloader._transfer.code.statements import Block, Statement, names_in


class TopLevel:
    def __init__(self, path: str, text: str, deferred_packages: Container[str] = ()) -> None:
        self.path, self.text = path, text
        self.tree: ast.Module = sources.compile_quietly(text, path, ast.PyCF_ONLY_AST)
        self.postpones_annotations = any(
            isinstance(node, ast.ImportFrom) and node.module == "__future__" and alias.name == "annotations"
            for node in self.tree.body
            for alias in getattr(node, "names", ())
            if isinstance(alias, ast.alias)
        )
        if deferred_packages and not self.postpones_annotations:
            _quote_annotations(self.tree, deferred_packages)
        self.block = Block(self.tree.body, not self.postpones_annotations)
        self.imported = frozenset(name for each in self.block.statements if each.is_import for name in each.binds)

    def needed(
        self, is_script: bool, wanted: Iterable[str], registrations: dict[int, bool]
    ) -> tuple[set[Statement], set[Statement]]:
        """The statements to run, and the calls of which only the registrations are to be run.

        A script's definitions travel by value, so only a module's are run for their own sake.
        """
        block = self.block
        direct, partial = split(block, registrations)
        roots = [*direct, *(each for name in wanted for each in block.providers(name))]
        if is_script:
            return block.needed(roots, partial), partial
        whole = block.needed(
            [*roots, *(each for each in block.statements if each.is_import or each.is_definition)], partial
        )
        # Constants cost nothing, and code that reads globals() or uses `import *` then finds them.
        for each in block.statements:
            names = {path[0] for path in each.reads}
            is_ready = all(other in whole for name in names for other in block.providers(name, each))
            if (
                each.binds
                and not each.does_work
                and is_ready
                and whole.issuperset(each.parents)
                and names.isdisjoint(self.imported)
            ):
                whole.add(each)
        return whole, partial

    def makes(self, name: str) -> bool:
        """False for another name of a library's own object, which anything may have changed since."""
        return any(each.does_work for each in self.block.needed(self.block.providers(name)))

    def is_rebound(self, names: Iterable[str]) -> bool:
        """Whether any of these has different values at different places of the top level."""
        return any(self._bindings[name] > 1 for name in names)

    @functools.cached_property
    def _bindings(self) -> collections.Counter[str]:
        statements = self.block.statements
        return collections.Counter(
            [*self.imported, *(name for each in statements if not each.is_import for name in each.binds)]
        )

    def body_of(self, code: CodeType) -> tuple[Any, Block] | None:
        """The definition of a function of this file, and its body."""
        for node in ast.walk(self.tree):
            if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
                first_line = node.decorator_list[0].lineno if node.decorator_list else node.lineno
                if first_line == code.co_firstlineno:
                    return node, Block(node.body, False, is_function=True)
        return None


def split(block: Block, registrations: dict[int, bool]) -> tuple[list[Statement], set[Statement]]:
    """The block's registrations, and its calls of functions that hold one."""
    marked = [each for each in block.statements if each.node.__dict__.get("lineno") in registrations]
    marked = [
        each
        for each in marked
        if each.is_definition or isinstance(each.node, ast.Expr | ast.Assign | ast.AugAssign | ast.AnnAssign)
    ]
    partial = {
        each
        for each in marked
        if registrations[each.node.lineno] and isinstance(getattr(each.node, "value", None), ast.Call)
    }
    return [each for each in marked if not registrations[each.node.lineno]], partial


def _quote_annotations(tree: ast.Module, packages: Container[str]) -> None:
    """Keeps `def f(x: torch.Tensor)` from importing torch. A decorator may read annotations, so it gets real ones."""
    names = {
        alias.asname or alias.name.partition(".")[0]
        for node in tree.body
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
        if str(getattr(node, "module", alias.name)).partition(".")[0] in packages
    }
    members = [each for node in tree.body if isinstance(node, ast.ClassDef) for each in node.body]
    for function in (*tree.body, *members) if names else ():
        if not isinstance(function, ast.FunctionDef):
            continue
        if set().union(*map(names_in, function.decorator_list)) <= {"staticmethod", "classmethod", "property"}:
            arguments = [each for each in ast.walk(function.args) if isinstance(each, ast.arg)]
            for owner, field in [(function, "returns"), *((each, "annotation") for each in arguments)]:
                if (annotation := getattr(owner, field)) and names_in(annotation) & names:
                    setattr(owner, field, ast.copy_location(ast.Constant(ast.unparse(annotation)), annotation))


@functools.lru_cache(maxsize=1024)
def parsed(path: str, text: str) -> TopLevel:
    return TopLevel(path, text)
