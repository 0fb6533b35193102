"""Reduces a netCDF dataset that is open for reading, and its groups and variables, to a way of opening it again."""

from collections.abc import Iterator
from typing import Any

import netCDF4

from spawnloader._core.errors import TransferError
from spawnloader._transfer import registry
from spawnloader._transfer.reducers import file_paths

# From each attribute of a variable that changes what reading gives, to its setter.
_SETTINGS = {
    "mask": "set_auto_mask",
    "scale": "set_auto_scale",
    "always_mask": "set_always_mask",
    "chartostring": "set_auto_chartostring",
}


def _variables(group: Any) -> Iterator[Any]:
    yield from group.variables.values()
    for inner in group.groups.values():
        yield from _variables(inner)


def _path_of(group: Any) -> str:
    while getattr(group, "parent", None) is not None:  # Only the root knows whether the file is open.
        group = group.parent
    if isinstance(group, netCDF4.MFDataset) or not group.isopen():
        raise TransferError("it is closed, or made of several files")
    if file_paths.is_open_for_writing(path := file_paths.of_name(group.filepath())):
        raise TransferError("it is open for writing")
    return path


def _reduce_group(group: Any) -> Any:
    path = _path_of(group)
    if group.parent is not None:
        return _member, (group.parent, "groups", group.name)
    settings = [{name: bool(getattr(each, name)) for name in _SETTINGS} for each in _variables(group)]
    return _open, (path, settings, bool(getattr(group, "auto_complex", False)))


def _reduce_member(collection: str, member: Any) -> Any:
    _path_of(member.group())
    return _member, (member.group(), collection, member.name)


def _member(group: Any, collection: str, name: str) -> Any:
    return getattr(group, collection)[name]


def _open(path: str, settings: list[dict[str, bool]], is_complex: bool) -> Any:
    dataset = netCDF4.Dataset(path, **({"auto_complex": True} if is_complex else {}))
    for variable, values in zip(_variables(dataset), settings, strict=True):
        for name, value in values.items():
            getattr(variable, _SETTINGS[name])(value)
    return dataset


registry.register(netCDF4.Dataset, _reduce_group, "reopened")
registry.register(netCDF4.Variable, lambda each: _reduce_member("variables", each), "reopened")
registry.register(netCDF4.Dimension, lambda each: _reduce_member("dimensions", each), "reopened")
