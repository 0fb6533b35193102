"""torch's modes, which a forked worker inherits from the thread that made its iterator."""

import contextlib
import operator
from typing import Any

import torch
import torch.distributed as dist

from spawnloader._compat import torch_internals
from spawnloader._transfer import undo
from spawnloader._transfer.state import serving_thread

# Under torch.backends. Setting one changes some of those after it. The fp32_precision attributes are new in torch 2.9.
_BACKEND_FLAGS = (
    *("cuda.matmul.allow_tf32", "cudnn.allow_tf32", "fp32_precision", "cudnn.fp32_precision"),
    *("mkldnn.fp32_precision", "cuda.matmul.fp32_precision", "cudnn.conv.fp32_precision", "cudnn.rnn.fp32_precision"),
    *("mkldnn.matmul.fp32_precision", "mkldnn.conv.fp32_precision", "mkldnn.rnn.fp32_precision"),
    *("mkldnn.enabled", "mkldnn.deterministic", "cudnn.enabled", "cudnn.benchmark", "cudnn.deterministic"),
    "quantized.engine",
    *("cuda.matmul.allow_fp16_reduced_precision_reduction", "cuda.matmul.allow_bf16_reduced_precision_reduction"),
)


def _matmul_precision() -> str | None:
    try:
        return torch.get_float32_matmul_precision()
    except RuntimeError:  # torch refuses to answer when a backend's own setting disagrees.
        return None


def _backend_flag(path: str) -> bool | str | None:
    try:
        value: bool | str = operator.attrgetter(path)(torch.backends)
    except (AssertionError, AttributeError, RuntimeError):  # torch 2.1 raises the first for a name that it lacks.
        return None
    return value


def _apply_backends(matmul: str | None, flags: dict[str, bool | str | None]) -> None:
    if _matmul_precision() != matmul:
        torch.set_float32_matmul_precision(matmul or "highest")
    for path, value in flags.items():
        if value is not None and _backend_flag(path) != value:
            owner, _, name = f"backends.{path}".rpartition(".")
            setattr(operator.attrgetter(owner)(torch), name, value)


def capture() -> dict[str, Any]:
    """As plain values, so that reading them does not import torch."""
    distributed = dist.is_available() and dist.is_initialized()
    return {
        "grad": torch.is_grad_enabled(),
        "inference": torch.is_inference_mode_enabled(),
        "autocast": str(autocast) if (autocast := torch_internals.cpu_autocast()) else None,
        "dtype": str(torch.get_default_dtype()),
        # A forked worker cannot use an accelerator, and a spawned one never had it as its default.
        "meta": torch_internals.default_device() == "meta",
        "deterministic": torch.get_deterministic_debug_mode(),
        "backends": (_matmul_precision(), {path: _backend_flag(path) for path in _BACKEND_FLAGS}),
        "sharing": torch.multiprocessing.get_sharing_strategy(),
        "group": (dist.get_rank(), dist.get_world_size(), str(dist.get_backend())) if distributed else None,
    }


def workers_device() -> contextlib.AbstractContextManager[Any]:
    """For the trainer, while it reads samples in a worker's place: the default device that a worker has."""
    return contextlib.nullcontext() if torch_internals.default_device() in ("cpu", "meta") else torch.device("cpu")


def _dtype(name: str) -> Any:
    return getattr(torch, name.removeprefix("torch."))


def apply(state: dict[str, Any]) -> None:
    torch.set_num_threads(1)
    torch.set_default_dtype(_dtype(state["dtype"]))
    if torch_internals.default_device() != "cpu":
        torch.set_default_device(None)
    # Each of these is set only if it differs, because the first call imports much of the compiler.
    if torch.get_deterministic_debug_mode() != state["deterministic"]:
        torch.set_deterministic_debug_mode(state["deterministic"])
    _apply_backends(*state["backends"])
    torch.multiprocessing.set_sharing_strategy(state["sharing"])
    if state["group"] and not dist.is_initialized():
        undo.later(torch_internals.pretend_distributed(*state["group"]))
    serving_thread.run(lambda: _enter_modes(state))


def _enter_modes(state: dict[str, Any]) -> None:
    modes = contextlib.ExitStack()
    undo.later(modes.close)
    if state["inference"]:
        modes.enter_context(torch.inference_mode())
    modes.enter_context(torch.set_grad_enabled(state["grad"]))
    if state["autocast"]:
        modes.enter_context(torch.autocast("cpu", _dtype(state["autocast"])))
    if state["meta"]:
        modes.enter_context(torch.device("meta"))
