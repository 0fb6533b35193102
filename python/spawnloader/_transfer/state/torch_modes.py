"""torch's modes, which a forked worker inherits from the thread that made its iterator."""

import contextlib
from typing import Any

import torch
import torch.distributed as dist

from spawnloader._compat import torch_internals
from spawnloader._transfer import undo
from spawnloader._transfer.state import serving_thread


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
        "matmul": torch.get_float32_matmul_precision(),
        "sharing": torch.multiprocessing.get_sharing_strategy(),
        "group": (dist.get_rank(), dist.get_world_size(), str(dist.get_backend())) if distributed else None,
    }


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
    if torch.get_float32_matmul_precision() != state["matmul"]:
        torch.set_float32_matmul_precision(state["matmul"])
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
