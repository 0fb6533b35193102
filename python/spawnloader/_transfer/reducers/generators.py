"""Reduces a generator that has not started to the call that made it."""

import gc
import inspect
from collections.abc import Iterator
from types import CellType, FunctionType, GeneratorType
from typing import Any

from spawnloader._core.errors import TransferError
from spawnloader._transfer import registry


def _reduce(generator: Any) -> Any:
    state = inspect.getgeneratorstate(generator)
    if state == inspect.GEN_CLOSED:
        return _finished, ()
    if state != inspect.GEN_CREATED:
        raise TransferError("it has started")
    code, values = generator.gi_code, dict(generator.gi_frame.f_locals)
    positional, named = code.co_argcount, code.co_argcount + code.co_kwonlyargcount
    args = [values[name] for name in code.co_varnames[:positional]]
    kwargs = {name: values[name] for name in code.co_varnames[positional:named]}
    if code.co_flags & inspect.CO_VARARGS:
        args += values[code.co_varnames[named]]
        named += 1
    if code.co_flags & inspect.CO_VARKEYWORDS:
        kwargs |= values[code.co_varnames[named]]
    return _call, (_function_of(generator), tuple(args), kwargs)


def _function_of(generator: Any) -> FunctionType:
    code, frame = generator.gi_code, generator.gi_frame
    parts = gc.get_referents(generator)
    if function := next((each for each in parts if type(each) is FunctionType and each.__code__ is code), None):
        return function
    # Before Python 3.11 a frame does not keep its function. Its last cells are those of the closure.
    cells = [each for each in gc.get_referents(frame) if type(each) is CellType]
    return FunctionType(code, frame.f_globals, None, None, tuple(cells[len(cells) - len(code.co_freevars) :]))


def _call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return function(*args, **kwargs)


def _finished() -> Iterator[Any]:
    yield from ()


registry.register(GeneratorType, _reduce, "made anew")
