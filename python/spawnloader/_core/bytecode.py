"""What a piece of code names, read from its bytecode."""

import dataclasses
import dis
import functools
import importlib.util
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

_SKIPPED = ("EXTENDED_ARG", "RESUME", "NOP", "CACHE", "NOT_TAKEN")


class Chain(NamedTuple):
    """`root.a.b`. The root is a global's name."""

    root: str
    attributes: tuple[str, ...]
    line: int
    is_certain: bool  # Whether no branch can skip it.
    is_stored: bool = False
    # Whether its identity is compared, or it is used where only a real class will do.
    is_exposed: bool = False


class Import(NamedTuple):
    module: str  # As it is written, with the dots of a relative import.
    members: tuple[str, ...]
    line: int

    def resolved_in(self, namespace: dict[str, Any]) -> str:
        try:
            return importlib.util.resolve_name(self.module, namespace.get("__package__"))
        except (ImportError, TypeError):
            return self.module.lstrip(".")


class Step(NamedTuple):
    name: str
    value: Any
    line: int
    effect: int  # On the depth of the stack.


@dataclasses.dataclass
class CodeNames:
    globals: set[str] = dataclasses.field(default_factory=set)
    names: set[str] = dataclasses.field(default_factory=set)  # Attributes and strings.
    chains: list[Chain] = dataclasses.field(default_factory=list)
    imports: list[Import] = dataclasses.field(default_factory=list)
    stores_globals: bool = False

    @property
    def reads_any_global(self) -> bool:
        by_call = not self.globals.isdisjoint(("globals", "eval", "exec"))
        return by_call or not self.names.isdisjoint(("f_globals", "__globals__"))

    @property
    def reads_any_attribute(self) -> bool:
        return not self.globals.isdisjoint(("getattr", "vars", "dir")) or "__dict__" in self.names


def nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def steps_of(code: CodeType) -> list[Step]:
    """A global and the attributes after it make one step, named "CHAIN"."""
    lines = {offset: line for start, end, line in code.co_lines() for offset in range(start, end, 2)}
    steps: list[Step] = []
    skipped_until = 0
    for each in dis.get_instructions(code):
        name, value, line = each.opname, each.argval, lines.get(each.offset) or code.co_firstlineno
        effect = dis.stack_effect(each.opcode, each.arg)
        if "JUMP" in name or name in ("RETURN_VALUE", "RETURN_CONST"):
            skipped_until = max(skipped_until, value if "JUMP" in name else len(code.co_code))
        last = steps[-1] if steps and not each.is_jump_target else Step("", None, 0, 0)
        if name in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"):
            steps.append(Step("CHAIN", Chain(value, (), line, each.offset >= skipped_until), line, effect))
        elif name in ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR") and last.name == "CHAIN" and not last.value.is_stored:
            chain = last.value._replace(attributes=(*last.value.attributes, value), is_stored=name == "STORE_ATTR")
            steps[-1] = last._replace(value=chain, effect=last.effect + effect)
        elif name not in _SKIPPED:
            # Where branches join, the step before tells nothing of the operand.
            steps.append(Step("JOINED_IS_OP" if each.is_jump_target and name == "IS_OP" else name, value, line, effect))
    return steps


@functools.lru_cache(maxsize=4096)
def of(code: CodeType) -> CodeNames:
    """It includes the functions inside this one."""
    found = CodeNames()
    for part in nested(code):
        steps, names = steps_of(part), set[str]()
        needs_classes = any(each.name in ("MATCH_CLASS", "LOAD_BUILD_CLASS") for each in steps)
        for place, (name, value, line, _) in enumerate(steps):
            if name == "CHAIN":
                found.chains.append(value._replace(is_exposed=needs_classes or steps[place + 1].name == "IS_OP"))
                found.globals.add(value.root)
                names.update(value.attributes)
            elif name in ("STORE_GLOBAL", "DELETE_GLOBAL"):
                found.globals.add(value)
                found.stores_globals = True
            elif name == "IMPORT_NAME":
                found.imports.append(Import("." * steps[place - 2].value + value, steps[place - 1].value or (), line))
            elif "_ATTR" in name or name in ("LOAD_METHOD", "LOAD_CONST"):
                names.update(each for each in (value if type(value) is tuple else [value]) if type(each) is str)
        found.names |= names - {"__init__"} if part.co_name == "__init__" else names  # That only calls a base's.
    return found
