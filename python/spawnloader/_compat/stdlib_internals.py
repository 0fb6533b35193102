"""Single private names of the standard library. It imports little, since `run` loads it before the script."""

import subprocess
import sys
from typing import Any


def interpreter_flags() -> list[str]:
    """The options that give a new Python this one's settings."""
    return subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined, no-any-return]


def log_level_names() -> dict[int, str]:
    return dict(sys.modules["logging"]._levelToName)


def executor_arguments(executor: Any) -> tuple[Any, ...]:
    """Those that a `ThreadPoolExecutor` was made with."""
    initializer = getattr(executor, "_initializer", None), getattr(executor, "_initargs", ())
    return executor._max_workers, executor._thread_name_prefix, *initializer


def let_fork_mean_spawn() -> None:
    """Call it once multiprocessing is imported."""
    contexts = sys.modules["multiprocessing.context"]._concrete_contexts
    for name in ("fork", "forkserver"):
        contexts.setdefault(name, contexts["spawn"])
