"""Applies a permit."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from spawnloader._compat import light_module
from spawnloader._tensors import promotion, stand_ins, table, tensor, torchvision_copy, values
from spawnloader._tensors.operations import creation, draws
from spawnloader._tensors.permit import Permit

__all__ = ["applied", "table"]  # Importing the table gives tensors their methods.


def _borrow(module: Any, name: str) -> Any:
    found = getattr(promotion.require(f"the code uses Module.{name}").nn.Module, name)
    return functools.partial(promotion.call, found.__get__(module)) if callable(found) else found


@contextlib.contextmanager
def applied(permit: Permit) -> Iterator[None]:
    """Meanwhile `stand_ins.find` gives the light form of torch's and torchvision's names."""
    tensor.attributes, values.sum_keeps_size = permit.tensor_names, permit.sum_keeps_size
    creation.empty_is_filled, draws.rounding = permit.empty_is_filled, permit.rounding
    creation.warned.clear()
    draws.default.device_seeds.clear()
    base = light_module.make_class(permit.module_attributes, permit.module_names, _borrow)
    copies = [torchvision_copy.Copy(permit.torchvision_folder).find] * bool(permit.torchvision_folder)
    with stand_ins.finding(dict.fromkeys(light_module.NAMES, base).get, *copies):
        yield
