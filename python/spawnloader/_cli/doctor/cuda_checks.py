"""The self-test's checks of a GPU. Each keeps its batches until the end, so that one that was overwritten shows."""

import functools
import os
from typing import Any
from unittest import mock

import torch

import spawnloader
from spawnloader import _native
from spawnloader._cli.doctor.outcomes import CheckSkipped, require
from spawnloader._cuda import gpu, routes

_BATCHES = 24


def _values(index: int) -> torch.Tensor:
    return torch.arange(100_000, dtype=torch.int32) * 7 + index


def _loader(collate: Any, **options: Any) -> Any:
    indices: Any = range(_BATCHES)
    return spawnloader.DataLoader(indices, None, num_workers=1, collate_fn=collate, **options)


def _require_cuda() -> None:
    try:
        gpu.require()
    except RuntimeError as error:
        raise CheckSkipped(str(error)) from None


def _are_right(tensors: list[torch.Tensor]) -> bool:
    return all(each.is_cuda and torch.equal(each.cpu(), _values(index)) for index, each in enumerate(tensors))


def device() -> dict[str, Any]:
    _require_cuda()
    copies = [batch.clone() for batch in _loader(_values, device="cuda")]
    require(_are_right(copies), "an uploaded batch was wrong")
    return {"batches": len(copies)}


def pin_memory() -> dict[str, Any]:
    _require_cuda()
    copies = []
    for batch in _loader(_values, pin_memory=True):
        require(batch.is_pinned(), "a batch was not pinned")
        copies.append(batch.to("cuda", non_blocking=True))
    require(_are_right(copies), "a pinned batch was wrong")
    return {"batches": len(copies), "gpu": torch.cuda.get_device_name()}


def _on_the_device(held: torch.Tensor, index: int) -> tuple[torch.Tensor, torch.Tensor]:
    return _values(index).to(held.device), held


def route(name: str) -> dict[str, Any]:
    """A route that the driver lacks is no fault, because the next one is then used."""
    if torch.version.hip is not None:
        raise CheckSkipped("the routes are for NVIDIA's driver, and this torch is built for ROCm")
    try:
        problem = "" if name == "staging" else routes.problem_with(0, name)
    except _native.CudaError as error:
        raise CheckSkipped(str(error)) from None
    if problem:
        raise CheckSkipped(f"this route is not used here: {problem}")
    _require_cuda()
    held = _values(0).to("cuda:0")
    with mock.patch.dict(os.environ, {routes.VARIABLE: name}):
        made, returned = zip(*(loader := _loader(functools.partial(_on_the_device, held))), strict=True)
    require(loader.stats()["cuda_route"] == name, "another route was used")
    require(_are_right(list(made)), "a worker's tensor arrived wrong")
    require(all(_are_right([each]) for each in returned), "the dataset's tensor reached the worker wrong")
    require(_are_right([held]), "the trainer's own tensor changed")
    return {"batches": len(made)}
