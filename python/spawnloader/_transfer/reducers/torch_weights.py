"""Sends the weights of a large model only when a worker first uses one.

A collator often holds the model for its settings alone. Its weights would cost a copy and a comparison in each epoch,
and on a GPU a CUDA context in each worker.
"""

import functools
import itertools
import threading
import weakref
from collections.abc import Iterable
from typing import Any

import torch

from spawnloader._compat import torch_internals
from spawnloader._core import errors
from spawnloader._core.pickling import with_attributes
from spawnloader._cuda import gpu
from spawnloader._transfer import context, undo
from spawnloader._transfer.remote import fetching

_SMALLEST_BYTES = 1 << 20
# The models and optimizers whose weights a worker has asked for. Later iterators send them at once.
_used: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()


class Weights:
    """In the trainer, for one pickle."""

    def __init__(self) -> None:
        self._context = context.current()
        self._seen_modules: set[int] = set()
        self._held_back: set[int] = set()

    def add_model(self, model: torch.nn.Module) -> None:
        if id(model) not in self._seen_modules:
            modules = list(model.modules())
            self._seen_modules.update(map(id, modules))
            attributes = (each for module in modules for each in vars(module).values())
            self._add(model, itertools.chain(model.parameters(), model.buffers(), attributes))

    def add_optimizer(self, optimizer: torch.optim.Optimizer) -> None:
        parameters = (each for group in optimizer.param_groups for each in group["params"])
        states = (each for state in optimizer.state.values() if isinstance(state, dict) for each in state.values())
        self._add(optimizer, itertools.chain(parameters, states))

    def _add(self, owner: Any, values: Iterable[Any]) -> None:
        if not self._context.is_light or _used.get(id(owner)) is owner:
            return
        tensors = [
            each for each in values if type(each) in (torch.Tensor, torch.nn.Parameter) and each.layout is torch.strided
        ]
        on_gpu = [each for each in tensors if gpu.ordinal_of(each) is not None]
        tensors = on_gpu + [each for each in tensors if torch_internals.is_plain(each) and not each.is_shared()]
        if on_gpu or sum(each.nbytes for each in tensors) >= _SMALLEST_BYTES:
            self._held_back.update(map(id, tensors))
            versions = list(map(torch_internals.version_of, tensors))
            self._context.before_request.append(functools.partial(_note_use, owner, tensors, versions))

    def reduce(self, tensor: torch.Tensor) -> Any:
        """None unless the tensor is held back."""
        if id(tensor) not in self._held_back:
            return None
        requested = self._context.on_request
        requested.append(_Contents(tensor))
        return with_attributes(_stand_in, (type(tensor) is not torch.Tensor, len(requested) - 1), vars(tensor))


class _Contents:
    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor = tensor

    def __reduce__(self) -> Any:
        tensor = self.tensor
        return tuple, ((tensor.detach(), tensor.requires_grad, tensor.grad if tensor.is_leaf else None),)


def _note_use(owner: Any, tensors: list[torch.Tensor], versions: list[int]) -> None:
    _used[id(owner)] = owner
    if versions != list(map(torch_internals.version_of, tensors)):
        errors.warn_once(
            f"a worker first used the weights of a {type(owner).__name__} after training had changed them, so in this "
            "epoch it sees newer ones than a forked worker would. With light_hosts=False they are sent at iter()"
        )


def with_gradient(tensor: torch.Tensor, gradient: torch.Tensor | None) -> torch.Tensor:
    tensor.grad = gradient
    return tensor


# In a worker: the stand-ins, by their position in what the trainer sends on request.
_stand_ins: dict[int, Any] = {}
_fetching = threading.Lock()


class _Unfetched:
    @classmethod
    def __torch_function__(cls, function: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        _fetch()
        return function(*args, **(kwargs or {}))


class _UnfetchedTensor(_Unfetched, torch.Tensor):
    real_class: Any = torch.Tensor


class _UnfetchedParameter(_Unfetched, torch.nn.Parameter):
    real_class: Any = torch.nn.Parameter


def _stand_in(is_parameter: bool, position: int) -> Any:
    if not _stand_ins:
        undo.later(_stand_ins.clear)
        undo.replace(type(torch.autograd.Variable), "__call__", _make_variable)
    _stand_ins[position] = torch_internals.empty_of_class(_UnfetchedParameter if is_parameter else _UnfetchedTensor)
    return _stand_ins[position]


def _make_variable(cls: type, *args: Any, **kwargs: Any) -> Any:
    """This constructor reads a tensor without asking its class."""
    _fetch()
    return type.__call__(cls, *args, **kwargs)


def _fetch() -> None:
    """Turns every stand-in into the tensor that it stands for."""
    with _fetching, torch.inference_mode(False):
        if not _stand_ins:
            return
        contents = fetching.fetch(fetching.HELD_BACK)
        for position, tensor in _stand_ins.items():
            data, requires_grad, gradient = contents[position]
            tensor.__class__ = type(tensor).real_class
            tensor.data = data
            with_gradient(tensor.requires_grad_(requires_grad), gradient)
        _stand_ins.clear()
