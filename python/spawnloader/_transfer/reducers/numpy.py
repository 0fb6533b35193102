"""Reduces NumPy arrays to views of snapshots, of files or of memory that is meant to be shared."""

import array as array_module
import gc
import mmap
import os
import sys
from multiprocessing.shared_memory import SharedMemory
from typing import Any

import numpy as np

from spawnloader import _native
from spawnloader._core.errors import TransferError
from spawnloader._core.pickling import Call, with_attributes
from spawnloader._transfer import context, registry, snapshots
from spawnloader._transfer.reducers import file_paths

# A copy-on-write map may hold changes that its file does not. Up to this size it is copied, to be sure.
_LARGEST_COPIED_MAP = 256 << 20
_LARGEST_WHOLE_BASE = 1 << 20


def _address(array: Any) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


def _is_view_type(kind: Any) -> bool:
    """Whether an instance is only a view and its attributes. A subclass with its own way to pickle keeps that way."""
    if not issubclass(kind, np.ndarray):
        return False
    hooks = ("__reduce__", "__reduce_ex__", "__getstate__", "__setstate__")
    owners = {base.__name__ for base in kind.__mro__ if not vars(base).keys().isdisjoint(hooks)}
    return owners <= {"object", "ndarray", "MaskedArray"}


def _root_and_owner(array: Any) -> tuple[Any, Any]:
    """The last array in the chain of bases, and the object that gave it its memory."""
    root, owner = array, array.base
    while True:
        if isinstance(owner, np.ndarray):
            root, owner = owner, owner.base
        elif isinstance(owner, memoryview):
            owner = owner.obj
        elif type(owner).__name__ == "DummyArray":  # as_strided puts one between a view and its base.
            owner = owner.base
        else:
            return root, owner


class _Arrays:
    """Reduces the arrays of one pickle."""

    def __init__(self) -> None:
        self._spans = context.current().spans
        self._object_roots: dict[int, tuple[Any, Call]] = {}

    def reduce(self, array: Any) -> Any:
        if array.size == 0 or array.itemsize == 0:
            return array.__reduce__()
        root, owner = _root_and_owner(array)
        address = _address(array)
        span = snapshots.span_of(address, array.shape, array.strides, array.itemsize)
        attributes = {name: value for name, value in getattr(array, "__dict__", {}).items() if name != "_mmap"}
        if array.dtype.hasobject:
            is_view = array.dtype == root.dtype == object and root.flags.forc and not attributes
            return self._reduce_objects(array, root, span) if is_view else array.__reduce__()
        if shared := _shared_bytes(root, owner):
            source, start = shared
        else:
            self._spans.add(span, array)
            if context.current().is_late and root.nbytes <= _LARGEST_WHOLE_BASE:  # Another view of it may follow.
                self._spans.add(snapshots.span_of(_address(root), root.shape, root.strides, root.itemsize), root)
            source, start = span, span[0]
        where = (address - start, array.shape, array.strides)
        return with_attributes(_view, (type(array), source, array.dtype, where, array.flags.writeable), attributes)

    def _reduce_objects(self, array: Any, root: Any, span: snapshots.Range) -> Any:
        """Views of one root share an empty copy of it, and each fills in the objects that it can reach."""
        if id(root) not in self._object_roots:
            self._object_roots[id(root)] = root, Call(np.empty, root.size, object)
        first, end = ((bound - _address(root)) // array.itemsize for bound in span)
        position = (_address(array) - _address(root)) // array.itemsize
        view = (type(array), self._object_roots[id(root)][1], position, array.shape, array.strides)
        repeats_items = array.size > end - first
        source = np.asarray(root).ravel("K")[first:end] if repeats_items else np.asarray(array).ravel()
        items = source.tolist()
        state = (view[1], first if repeats_items else None, items, array.flags.writeable)
        return _object_view, view, state, None, None, _fill_objects


def _object_view(kind: Any, root: Any, position: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
    view = np.lib.stride_tricks.as_strided(root[position:], shape, strides)
    return view if kind is np.ndarray else view.view(kind)


def _fill_objects(view: Any, state: tuple[Any, ...]) -> None:
    root, first, items, writeable = state
    objects = np.fromiter(items, object, len(items))  # np.array would take lists apart.
    if first is None:
        np.asarray(view)[...] = objects.reshape(view.shape)
    else:
        root[first : first + len(items)] = objects
    if not writeable:
        view.flags.writeable = False


def _shared_bytes(root: Any, owner: Any) -> tuple[Any, int] | None:
    """An object that travels without a copy and holds the array, with the address of its first byte."""
    if hasattr(owner, "_wrapper"):  # multiprocessing's Array
        return owner, _native.address_of(owner)
    if type(owner) in (bytearray, array_module.array):
        context.current().buffers.append(owner)
    if (torch := sys.modules.get("torch")) and isinstance(owner, torch.Tensor) and owner.is_shared():
        return owner.untyped_storage(), owner.untyped_storage().data_ptr()
    if not isinstance(owner, mmap.mmap):
        return None
    if isinstance(root, np.memmap) and root.filename is not None:
        if root.mode == "c" and root.nbytes <= _LARGEST_COPIED_MAP:
            return None
        if root.mode == "c":
            context.current().notices.append(
                f"workers do not see what this process has changed in its copy-on-write map of {root.filename}"
            )
        path = file_paths.of_mapping(owner) or os.fspath(root.filename)
        if not os.path.exists(path):
            return None
        mode = "r+" if root.mode == "w+" else root.mode
        return Call(np.memmap, path, "u1", mode, root.offset, (root.nbytes,)), _address(root)
    for referrer in gc.get_referrers(owner):
        for candidate in gc.get_referrers(referrer) if isinstance(referrer, dict) else [referrer]:
            if isinstance(candidate, SharedMemory):
                return candidate, _native.address_of(owner)
    return (owner, _native.address_of(owner)) if file_paths.of_mapping(owner) else None


def _view(kind: Any, source: Any, dtype: Any, where: tuple[Any, ...], writeable: bool) -> Any:
    keep = None
    if type(source) is tuple:
        source = snapshots.memory_of(source)
    elif isinstance(source, SharedMemory):
        source, keep = source.buf, source
    elif (torch := sys.modules.get("torch")) and isinstance(source, torch.UntypedStorage):
        from spawnloader._compat import torch_internals

        source = torch_internals.storage_bytes(source).numpy()
    offset, shape, strides = where
    if keep is not None:
        source = np.frombuffer(source, "u1").view(_Keeper)
        source.keep = keep  # SharedMemory unmaps itself when it is collected.
    array = np.ndarray.__new__(kind, shape, dtype, source, offset, strides)
    if kind is np.memmap:
        array._mmap = getattr(source, "_mmap", None)
    if not writeable:
        array.flags.writeable = False
    return array


class _Keeper(np.ndarray):
    keep: object


def _reduce_archive(archive: Any) -> Any:
    if archive.zip is None:
        raise TransferError("it is closed")
    options = {name: getattr(archive, name) for name in ("allow_pickle", "pickle_kwargs", "max_header_size")}
    return _open_archive, (type(archive), archive.zip.fp, options)


def _open_archive(kind: Any, file: Any, options: dict[str, Any]) -> Any:
    return kind(file, own_fid=True, **options)


def _reduce_dtype(dtype: Any) -> Any:
    """NumPy's own pickle makes a copy, for which `dtype is np.dtype("f4")` is false."""
    return (np.dtype, (dtype.char,)) if dtype.isbuiltin == 1 else NotImplemented


def _reduce_array(array: Any) -> Any:
    return context.current().part(_Arrays).reduce(array)


registry.register_rule(
    lambda kind: registry.Entry(_reduce_array, "shared") if _is_view_type(kind) else None, is_first=True
)
registry.register(np.dtype, _reduce_dtype)
registry.register("numpy.NpzFile", _reduce_archive, "reopened")
