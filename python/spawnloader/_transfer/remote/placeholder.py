"""Stands in a worker for an object that stays in the trainer. Each use of it is a call that the trainer serves."""

import contextlib
import functools
import importlib
from typing import Any, NoReturn

from spawnloader._core.errors import TransferError
from spawnloader._core.introspection import is_dunder
from spawnloader._transfer import registry
from spawnloader._transfer.plan import LeftObject

FIX = "Make it in the worker instead (in worker_init_fn, or on first use), or see spawnloader.register_reducer"
_NOT_FORWARDED = frozenset(
    f"__{name}__"
    for name in (
        *("class", "class_getitem", "init_subclass", "subclasshook", "new", "init", "del", "get", "set", "delete"),
        *("getattribute", "getattr", "setattr", "delattr", "dir", "sizeof", "buffer", "release_buffer", "set_name"),
        *("reduce", "reduce_ex", "getstate", "setstate", "reduce_cython", "setstate_cython", "copy", "deepcopy"),
    )
)
# A forked worker would end only its own copy.
_ENDING_METHODS = ("close", "shutdown", "terminate")

# These are set for each iterator: the plan's objects, and the way to call the trainer.
left: list[LeftObject] = []
client: Any = None
_made: dict[int, "Placeholder"] = {}


@functools.lru_cache(maxsize=256)
def special_methods(kind: type) -> tuple[str, ...]:
    names = {name for base in kind.__mro__[:-1] for name, each in vars(base).items() if callable(each)}
    return tuple(sorted(name for name in names if is_dunder(name) and name not in _NOT_FORWARDED))


def describe(value: Any, path: str, error: Exception) -> LeftObject:
    kind: Any = type(value)
    can_be_served = not isinstance(error, registry.NotServed)
    return LeftObject(path, str(kind.__module__), kind.__qualname__, str(error), special_methods(kind), can_be_served)


class Placeholder:
    __slots__ = ("__weakref__", "_spawnloader")
    _spawnloader: tuple[int, LeftObject, set[str]]  # Its number, its description, and the names known to be methods.

    def __getattr__(self, name: str) -> Any:
        number, _, methods = self._spawnloader
        if is_dunder(name) and name not in ("__name__", "__qualname__"):
            raise AttributeError(name)  # Introspection is not use.
        if name not in methods:
            is_method, value = _call_trainer(number, "get", name, (), {})
            if not is_method:
                return value
            methods.add(name)
        return functools.partial(_call, self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        _call_trainer(self._spawnloader[0], "set", name, (value,), {})

    def __repr__(self) -> str:
        return f"<placeholder for {_name(self._spawnloader[1])}>"

    def __reduce_ex__(self, _protocol: Any) -> NoReturn:
        raise refusal(self._spawnloader[1], "it cannot be copied")

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """isinstance() asks for this."""
        about = self._spawnloader[1]
        with contextlib.suppress(ImportError, AttributeError):
            return functools.reduce(getattr, about.type_name.split("."), importlib.import_module(about.module))
        return type(self)


def _call_trainer(number: int, action: str, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if client is None or client.is_dropping:  # A __del__ must not act on the trainer's object.
        return (True, None) if action == "get" else None
    return client.call(number, action, name, args, kwargs)


def _call(target: Placeholder, name: str, /, *args: Any, **kwargs: Any) -> Any:
    number = target._spawnloader[0]
    return None if name in _ENDING_METHODS and number < len(left) else _call_trainer(number, "call", name, args, kwargs)


def _name(about: LeftObject) -> str:
    return f"{about.path} (a {about.type_name})"


def refusal(about: LeftObject, why_not_served: str) -> TransferError:
    return TransferError(f"{_name(about)} cannot be sent to a worker ({about.reason}), and {why_not_served}. {FIX}")


@functools.lru_cache(maxsize=256)
def _class_for(name: str, methods: tuple[str, ...]) -> Any:
    """It has only the special methods that the object has, so `callable` and truth tests answer alike.

    A native function that is given a placeholder names its class in the error.
    """
    forwarded = {each: functools.partialmethod(_call, each) for each in methods if each != "__repr__"}
    return type(f"placeholder for {name}", (Placeholder,), {"__slots__": (), "__hash__": object.__hash__, **forwarded})


def make(number: int, about: LeftObject) -> Placeholder:
    made: Placeholder = object.__new__(_class_for(_name(about), about.special_methods))
    object.__setattr__(made, "_spawnloader", (number, about, set()))
    return made


def for_left_object(number: int) -> Any:
    if number not in _made:
        _made[number] = make(number, left[number])
    return _made[number]


def forget() -> None:
    left.clear()
    _made.clear()


class Unloadable:
    """Stands for an object that was pickled, but failed to load."""

    __slots__ = ("_cause", "_reason")
    _cause: BaseException | None
    _reason: str

    def __getattr__(self, name: str) -> Any:
        if is_dunder(name):
            raise AttributeError(name)
        return self._refuse()

    def _refuse(self, *_args: Any, **_kwargs: Any) -> NoReturn:
        raise TransferError(f"{self._reason}. {FIX}") from self._cause

    __call__ = __bool__ = __len__ = __iter__ = __next__ = __contains__ = __str__ = __reduce_ex__ = _refuse
    __getitem__ = __setitem__ = __setattr__ = __enter__ = __exit__ = __eq__ = __fspath__ = _refuse
    __class__ = property(_refuse)
    __hash__ = object.__hash__


def unloadable(reason: str, cause: BaseException | None = None) -> Any:
    made = object.__new__(Unloadable)
    object.__setattr__(made, "_reason", reason)
    object.__setattr__(made, "_cause", cause)
    return made


def has_caused(error: BaseException) -> bool:
    """In the trainer: whether a worker's exception may come from using a placeholder where the object was needed."""
    with contextlib.suppress(Exception):
        return isinstance(error, TransferError) or "placeholder for " in str(error)
    return False


def raise_if_unloadable(value: Any) -> None:
    if is_unloadable(value):
        raise value._cause or TransferError(value._reason)


def is_unloadable(value: Any) -> bool:
    return type(value) is Unloadable
