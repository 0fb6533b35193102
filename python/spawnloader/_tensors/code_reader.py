"""Finds, in one function's bytecode, the ways in which it could tell a light value from torch's."""

import functools
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

from spawnloader._core import bytecode
from spawnloader._core.bytecode import Chain, Step

_OWN = ("self", "cls")
# A light tensor becomes a real one over the same items, but with another history and a storage that cannot grow.
STORAGE = frozenset(
    "storage untyped_storage _typed_storage storage_offset as_strided as_strided_ resize_ resize_as_ set_ _base "  # noqa: SIM905
    "_version requires_grad_".split()
)
_UNSAFE_TO_SET = ("data", "requires_grad")


class Facts(NamedTuple):
    findings: list[tuple[int, str]]  # The line, and what the code does there.
    names: set[str]  # The methods that it may call without naming them.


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
    names: set[str] = set()
    return Facts([each for part in bytecode.nested(code) for each in _findings(bytecode.steps_of(part), names)], names)
