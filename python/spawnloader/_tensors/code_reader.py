"""Finds, in one function's bytecode, the names that it uses and the ways in which it could tell a light value."""

import dis
import functools
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

_SKIPPED = ("EXTENDED_ARG", "RESUME", "NOP", "CACHE", "NOT_TAKEN")
_OWN = ("self", "cls")
# A light tensor becomes a real one over the same items, but with another history and a storage that cannot grow.
STORAGE = frozenset(
    "storage untyped_storage _typed_storage storage_offset as_strided as_strided_ resize_ resize_as_ set_ _base "  # noqa: SIM905
    "_version requires_grad_".split()
)
_UNSAFE_TO_SET = ("data", "requires_grad")


class Chain(NamedTuple):
    """`root.a.b`. The root is a global's name."""

    root: str
    attributes: tuple[str, ...]
    line: int
    is_certain: bool  # Whether no branch can skip it.
    is_stored: bool = False
    # Whether its identity is compared, or it is used where only a real class will do.
    is_exposed: bool = False


class Step(NamedTuple):
    name: str
    value: object
    line: int
    effect: int  # On the depth of the stack.


class Facts(NamedTuple):
    chains: list[Chain]
    imports: list[tuple[str, int, tuple[str, ...], int]]  # The module, the level, the members and the line.
    names: set[str]  # Attributes and strings.
    findings: list[tuple[int, str]]  # The line, and what the code does there.


def _steps(code: CodeType) -> list[Step]:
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
        elif (
            name in ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR")
            and isinstance(last.value, Chain)
            and not last.value.is_stored
        ):
            chain = last.value._replace(attributes=(*last.value.attributes, value), is_stored=name == "STORE_ATTR")
            steps[-1] = last._replace(value=chain, effect=last.effect + effect)
        elif name not in _SKIPPED:
            # Where branches join, the step before tells nothing of the operand.
            steps.append(Step("JOINED_IS_OP" if each.is_jump_target and name == "IS_OP" else name, value, line, effect))
    return steps


def _is_own(step: Step) -> bool:
    value = step.value[-1] if type(step.value) is tuple and step.value else step.value  # Two loads may be one step.
    return "LOAD_" in step.name and ("FAST" in step.name or "DEREF" in step.name) and value in _OWN


def _is_no_tensor(earlier: Step, step: Step) -> bool:
    """Whether the step gives a constant, a global (which is judged by its value), `self` or its class."""
    return step.name in ("LOAD_CONST", "CHAIN") or _is_own(step) or (_is_own(earlier) and step.value == "__class__")


def _compares_self(earlier: Step, step: Step) -> bool:
    """Whether these two steps load `self` and then a variable, as a dataclass's `__eq__` does from Python 3.13."""
    if not step.name.startswith("LOAD_FAST"):
        return False
    return step.value[0] in _OWN if type(step.value) is tuple else _is_own(earlier)


def _after_call(steps: list[Step], start: int) -> int | None:
    """Where the result of calling the value at `start` is used."""
    depth = 0
    for place in range(start, len(steps)):
        depth += steps[place].effect
        if depth < 1 or "JUMP" in steps[place].name:
            return None
        if depth == 1 and steps[place].name.startswith("CALL"):
            return place + 1
    return None


def _type_is_harmless(rest: list[Step]) -> bool:
    """Whether these steps only name the class before them, or compare it with classes that they name."""
    names = [each.name for each in rest]
    if names[0] == "LOAD_ATTR" and rest[0].value in ("__name__", "__module__", "__qualname__"):
        return True
    if _is_own(rest[0]) and ("IS_OP" in names[1:2] or (rest[1].value == "__class__" and names[2] == "IS_OP")):
        return True
    count = next(place for place, name in enumerate(names) if name != "CHAIN")
    following = names[count + names[count].startswith("BUILD_")]
    if (count and following in ("COMPARE_OP", "IS_OP", "CONTAINS_OP")) or names[0].startswith(("FORMAT_", "CONVERT_")):
        return True
    ends = (
        name for name in names if "JUMP" in name or name.startswith(("STORE", "RAISE", "RETURN", "POP_TOP", "YIELD"))
    )
    return next(ends, "") == "RAISE_VARARGS"


def _class_use(steps: list[Step], place: int) -> tuple[bool, int | None] | None:
    """If the step asks for a value's class: whether that is `self`, and where the class is used, if that is known."""
    step = steps[place]
    if step.name in ("LOAD_ATTR", "LOAD_METHOD") and step.value == "__class__":
        return _is_own(steps[place - 1]), place + 1
    if not isinstance(step.value, Chain):
        return None
    if step.value.attributes[-1:] == ("__class__",):
        return False, place + 1
    if step.value.root != "type" or step.value.attributes:
        return None
    end = _after_call(steps, place)
    arguments = [each for each in steps[place + 1 : end] if not each.name.startswith(("PRECALL", "CALL", "PUSH"))]
    return len(arguments) == 1 and _is_own(arguments[0]), end


def _findings(steps: list[Step], names: set[str]) -> Iterator[tuple[int, str]]:
    for place, step in enumerate(steps):
        before, value = steps[place - 1], step.value
        if use := _class_use(steps, place):
            is_own, end = use
            if end is None or not (is_own or _type_is_harmless(steps[end:])):
                yield step.line, "asks for a value's exact type"
            elif is_own and steps[end].name != "IS_OP" and not _type_is_harmless(steps[end:]):
                names.add("__init__")  # It may make another instance.
        elif step.name == "JOINED_IS_OP" or (
            step.name == "IS_OP"
            and not any(holds(steps[place - 2], before) for holds in (_is_no_tensor, _compares_self))
        ):
            yield step.line, "compares two values with `is`"
        elif step.name == "STORE_ATTR" and value in _UNSAFE_TO_SET and not _is_own(before):
            yield step.line, f"sets `{value}`"
        elif (step.name in ("LOAD_ATTR", "LOAD_METHOD") and value in STORAGE and not _is_own(before)) or (
            step.name == "LOAD_CONST" and type(value) is str and value in STORAGE - {"storage"}
        ):
            yield step.line, f"uses `{value}`"


@functools.lru_cache(maxsize=2048)
def read(code: CodeType) -> Facts:
    """It includes the functions inside this one."""
    facts, steps = Facts([], [], set(), []), _steps(code)
    needs_classes = any(each.name in ("MATCH_CLASS", "LOAD_BUILD_CLASS") for each in steps)
    for place, step in enumerate(steps):
        if isinstance(step.value, Chain):
            facts.chains.append(step.value._replace(is_exposed=needs_classes or steps[place + 1].name == "IS_OP"))
            facts.names.update(step.value.attributes)
        elif step.name == "IMPORT_NAME":
            level, members = steps[place - 2].value, steps[place - 1].value
            facts.imports.append((step.value, level, members or (), step.line))  # type: ignore[arg-type]
        elif "_ATTR" in step.name or step.name in ("LOAD_METHOD", "LOAD_CONST"):
            facts.names.update(
                each for each in (step.value if type(step.value) is tuple else [step.value]) if type(each) is str
            )
    if code.co_name == "__init__":
        facts.names.discard("__init__")  # It calls that of a base.
    facts.findings.extend(_findings(steps, facts.names))
    for inner in (read(each) for each in code.co_consts if isinstance(each, CodeType)):
        facts.chains.extend(inner.chains)
        facts.imports.extend(inner.imports)
        facts.names.update(inner.names)
        facts.findings.extend(inner.findings)
    return facts
