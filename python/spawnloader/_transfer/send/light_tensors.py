"""Asks whether the hosts of an iterator may use light tensors."""

from collections.abc import Callable, Iterable, Sequence
from types import ModuleType
from typing import Any, NamedTuple

from spawnloader._batch import collate
from spawnloader._compat import torch_internals
from spawnloader._core.introspection import attributes_of, is_a
from spawnloader._tensors import permission
from spawnloader._tensors.permit import Permit
from spawnloader._tensors.reachable import Travelling
from spawnloader._transfer import modules
from spawnloader._transfer.send.bulk import Bulk
from spawnloader._transfer.send.writer import Writer

_MOST_OBJECTS_FOR_A_GUESS = 1000
Prepare = Callable[[list[Any]], bytes]  # It gives the native forms of these objects of torchvision.


class Decision(NamedTuple):
    permit: Permit | None
    refused: str = ""  # Why there is no permit.


def _is_users(value: Any) -> bool:
    if is_a(value, ModuleType):
        return modules.is_users_namespace(attributes_of(value))
    return modules.is_users_definition(value)


def decide(roots: Iterable[Any], writer: Writer, bulk: Sequence[Bulk], prepare: Prepare | None = None) -> Decision:
    if not writer.context.is_light:
        return Decision(None, "light_hosts=False")
    if any(module.startswith("spawnloader._pipelines") for module, _ in writer.code.installed):
        return Decision(None)  # A pipeline that is native from end to end makes no tensors.
    if writer.context.needs_torch:
        return Decision(None, "the dataset holds a tensor or a device that has no light form")
    added = torch_internals.collators.keys() - torch_internals.stock_collators.keys()
    if not collate.is_stock() or any(not is_a(each, type) or issubclass(each, tuple) for each in added):
        return Decision(None, "default_collate has been changed")
    # Large containers hold no code but that of their records' classes.
    roots = [*roots, *(record for each in bulk for record, _ in each.records)]

    def is_plain(value: Any) -> bool:
        return any(each.native.has_copied(value) for each in bulk)

    try:
        permit, code = permission.decide(Travelling(roots, is_plain, writer.code.installed, _is_users))
        if prepare and permit.torchvision_folder:
            permit = permit._replace(chains=prepare(code.held))
    except permission.Refused as reason:
        return Decision(None, str(reason))
    except Exception as error:  # An error here must cost memory, and not the loader.
        return Decision(None, f"the code could not be read: {error!r}")
    return Decision(permit)


def are_likely(roots: Iterable[Any]) -> bool:
    """Whether workers will probably do without torch."""
    return permission.may_do_without_torch(Travelling(roots, lambda _: False, (), _is_users, _MOST_OBJECTS_FOR_A_GUESS))
