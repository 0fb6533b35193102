"""The trainer's process-wide settings that no module attribute holds: a fixed list."""

import contextlib
import functools
import importlib
import locale
import logging
import multiprocessing
import os
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from spawnloader._compat import mp_internals, stdlib_internals
from spawnloader._core import dll_bindings, process_start
from spawnloader._core.import_hooks import when_imported
from spawnloader._core.introspection import is_constant
from spawnloader._transfer import modules, undo
from spawnloader._transfer.state import opencv_generator, serving_thread

if sys.platform != "win32":
    import resource

_added_dll_directories: set[str] = set()
_trainers_loggers: list[str] = []  # In a host. One that it has not made yet counts as having no level.


class Surroundings:
    """What imports depend on."""

    def __init__(self) -> None:
        self.path = list(sys.path)
        self.argv = list(sys.argv)
        try:
            self.directory: str | None = os.getcwd()
        except FileNotFoundError:
            self.directory = None
        self.dll_directories = list(process_start.dll_directories)
        self.dlls = dll_bindings.capture()
        self.authkey = bytes(multiprocessing.current_process().authkey)
        self.start_method = multiprocessing.get_start_method(allow_none=True)
        self.resource_tracker = mp_internals.resource_tracker_pipe()
        self.recursion_limit = sys.getrecursionlimit()
        self.time_zone = time.tzname
        self.locale = locale.setlocale(locale.LC_ALL)
        self.umask = os.umask(0o022)  # Only setting it reads it. The usual value does least harm to other threads.
        os.umask(self.umask)
        if sys.platform != "win32":
            self.most_open_files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]

    def apply(self, environment: dict[str, str]) -> None:
        set_environment(environment)
        if sys.platform != "win32" and time.tzname != self.time_zone:
            time.tzset()
        sys.path[:] = self.path
        sys.argv[:] = self.argv
        if self.directory is not None:
            os.chdir(self.directory)
        if sys.platform == "win32":
            for folder in set(self.dll_directories) - _added_dll_directories:
                with contextlib.suppress(OSError):
                    os.add_dll_directory(folder)
                    _added_dll_directories.add(folder)
        dll_bindings.apply(self.dlls)
        multiprocessing.current_process().authkey = self.authkey
        multiprocessing.set_start_method(self.start_method, force=True)
        sys.setrecursionlimit(self.recursion_limit)
        os.umask(self.umask)
        if sys.platform != "win32":
            hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(self.most_open_files, hard_limit), hard_limit))
        with contextlib.suppress(locale.Error):
            locale.setlocale(locale.LC_ALL, self.locale)


def set_environment(environment: dict[str, str]) -> None:
    if (current := dict(os.environ)) != environment:
        for name in current.keys() - environment.keys():
            del os.environ[name]
        os.environ.update({name: value for name, value in environment.items() if current.get(name) != value})


def _csv_state() -> Any:
    csv = sys.modules["csv"]
    dialects = {name: csv.get_dialect(name) for name in csv.list_dialects()}
    fields = [each for each in dir(type(csv.reader(()).dialect)) if not each.startswith("_")]
    return csv.field_size_limit(), {name: {key: getattr(it, key) for key in fields} for name, it in dialects.items()}


def _set_csv_state(state: Any) -> None:
    csv = sys.modules["csv"]
    csv.field_size_limit(state[0])
    for name in csv.list_dialects():
        csv.unregister_dialect(name)
    for name, fields in state[1].items():
        csv.register_dialect(name, **fields)


def _decimal_state() -> Any:
    context = sys.modules["decimal"].getcontext()
    fields = {name: getattr(context, name) for name in ("prec", "rounding", "Emin", "Emax", "capitals", "clamp")}
    return fields, [signal.__name__ for signal, is_trapped in context.traps.items() if is_trapped]


def _set_decimal_state(state: Any) -> None:
    def apply() -> None:
        context = sys.modules["decimal"].getcontext()
        for name, value in state[0].items():
            setattr(context, name, value)
        context.traps = {signal: signal.__name__ in state[1] for signal in context.traps}

    serving_thread.run(apply)


def _numpy_state() -> Any:
    numpy = sys.modules["numpy"]
    return numpy.geterr(), {name: value for name, value in numpy.get_printoptions().items() if is_constant(value)}


def _set_numpy_state(state: Any) -> None:
    numpy = sys.modules["numpy"]
    serving_thread.run(lambda: (numpy.seterr(**state[0]), numpy.set_printoptions(**state[1])))


def _opencv_state() -> Any:
    return sys.modules["cv2"].useOptimized(), opencv_generator.capture()


def _set_opencv_state(state: Any) -> None:
    cv2, threads = sys.modules["cv2"], os.environ.get("OPENCV_FOR_THREADS_NUM", "1")
    cv2.setUseOptimized(state[0])
    if threads.isdecimal() and cv2.getNumThreads() != int(threads):  # Its builds for Windows ignore the variable.
        cv2.setNumThreads(int(threads))
    serving_thread.run(lambda: opencv_generator.apply(state[1]))


Access = tuple[Callable[[], Any], Callable[[Any], object]]


def _by_functions(module: str, getter: str, setter: str) -> Access:
    load = functools.partial(importlib.import_module, module)
    return lambda: getattr(load(), getter)(), lambda state: getattr(load(), setter)(state)


# For each module, how to read its native state and how to set it.
_NATIVE: dict[str, Access] = {
    "csv": (_csv_state, _set_csv_state),
    "decimal": (_decimal_state, _set_decimal_state),
    "cv2": (_opencv_state, _set_opencv_state),
    "numpy": (_numpy_state, _set_numpy_state),
    "socket": _by_functions("socket", "getdefaulttimeout", "setdefaulttimeout"),
    "torch": _by_functions(f"{__package__}.torch_modes", "capture", "apply"),
}
if hasattr(sys, "get_int_max_str_digits"):
    _NATIVE["sys"] = _by_functions("sys", "get_int_max_str_digits", "set_int_max_str_digits")


def _log_levels() -> dict[str, int]:
    loggers = {"root": logging.root, **logging.root.manager.loggerDict}
    found = {name: each.level for name, each in loggers.items() if isinstance(each, logging.Logger)}
    return dict.fromkeys(_trainers_loggers, 0) | found


def _set_log_levels(wanted: dict[str, int]) -> None:
    """A package that has been imported since keeps the level that it gave its logger."""
    now = _log_levels()
    levels = {name: 0 for name in now if name in wanted or name.partition(".")[0] not in sys.modules}
    for name, level in (levels | {name: each for name, each in wanted.items() if each}).items():
        if now.get(name) != level:
            logging.getLogger(None if name == "root" else name).setLevel(level)


def _surroundings() -> tuple[dict[str, str], str, list[str], list[Any]]:
    return dict(os.environ), os.getcwd(), list(sys.path), list(warnings.filters)


def _set_surroundings(state: tuple[dict[str, str], str, list[str], list[Any]]) -> None:
    set_environment(state[0])
    if os.getcwd() != state[1]:
        os.chdir(state[1])
    sys.path[:] = state[2]
    warnings.filters[:] = state[3]  # type: ignore[index]


def cheap_modes() -> list[Access]:
    """Those that the trainer can read and set around each batch."""
    native = [_NATIVE[name] for name in ("csv", "decimal", "numpy") if name in sys.modules]
    return [(_log_levels, _set_log_levels), (_surroundings, _set_surroundings), *native]


@contextlib.contextmanager
def preserved() -> Iterator[None]:
    """For a host's late import. What that sets, it set in the trainer too, where the program may have changed it."""
    modes = cheap_modes() if threading.current_thread() is threading.main_thread() else []
    states = [read() for read, _ in modes]
    try:
        yield
    finally:
        for (_, write), state in zip(modes, states, strict=True):
            write(state)


class Registered(NamedTuple):
    """The states of `register_state`: for each its getter, its setter and the trainer's value."""

    states: list[tuple[Callable[[], Any], Callable[[Any], object], Any]]

    def apply(self) -> None:
        for get, put, value in self.states:
            undo.later(functools.partial(put, get()))
            put(value)


class Modes:
    """What samples depend on."""

    def __init__(self) -> None:
        self.native = {name: read() for name, (read, _) in _NATIVE.items() if name in sys.modules}
        self.levels = _log_levels()
        self.level_names = stdlib_internals.log_level_names()
        self.logging_floor = logging.root.manager.disable
        self.logging_is_configured = bool(logging.root.handlers)

    def apply(self) -> None:
        for name in _NATIVE:
            undo.later(when_imported(name, functools.partial(self._set, name)))
        for level, name in self.level_names.items():
            logging.addLevelName(level, name)
        _trainers_loggers[:] = self.levels
        _set_log_levels(self.levels)
        logging.disable(self.logging_floor)
        # With a handler there, basicConfig() does nothing, as in a forked worker.
        logging.root.handlers[:] = [logging.NullHandler()] if self.logging_is_configured else []

    def _set(self, name: str) -> None:
        """If the trainer has not imported the module, a forked worker would find it as an import leaves it."""
        read, write = _NATIVE[name]
        if name not in self.native and name not in _fresh:
            _fresh[name] = read()
        write(self.native[name] if name in self.native else _fresh[name])


_fresh: dict[str, Any] = {}


def warning_filters() -> list[tuple[Any, ...]]:
    """An installed category goes by name, so that a filter does not make the host import its package."""
    filters: Any = warnings.filters
    return [
        (action, message, each if modules.is_users_definition(each) else (each.__module__, each.__qualname__), *rest)
        for action, message, kinds, *rest in filters
        for each in (kinds if isinstance(kinds, tuple) else [kinds])  # `simplefilter` checks nothing.
        if isinstance(each, type)
    ]


def set_warning_filters(filters: list[tuple[Any, ...]]) -> None:
    warnings.resetwarnings()  # It also makes Python forget which warnings it has shown.
    found: Any = warnings.filters
    for action, message, kind, module, line in filters:
        if isinstance(kind, tuple):
            kind = getattr(sys.modules.get(kind[0]), kind[1], None) or _category_named(*kind)
        found.append((action, message, kind, module, line))


class _MatchesByName(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return any(
            (each.__module__, each.__qualname__) == (cls.__module__, cls.__qualname__) for each in category.__mro__
        )


def _category_named(module: str, name: str) -> type:
    """Takes the place in a filter of a category whose package is not imported yet."""
    return _MatchesByName(name, (Warning,), {"__module__": module, "__qualname__": name})
