"""Every private name of torch that spawnloader uses."""

import contextlib
import functools
import importlib
from collections.abc import Callable
from typing import Any, cast

import numpy as np
import torch
import torch.distributed as dist

from spawnloader import _native

_KNOWN = "torch 2.1 to 2.16"


def _unknown(lack: str) -> ImportError:
    return ImportError(
        f"spawnloader works with {_KNOWN}, and torch {torch.__version__} lacks {lack}: upgrade spawnloader, or install "
        "one of those versions"
    )


def _find(module: str, name: str = "") -> Any:
    try:
        return functools.reduce(getattr, filter(None, name.split(".")), importlib.import_module(f"torch.{module}"))
    except (ImportError, AttributeError) as error:
        raise _unknown(f"torch.{module}.{name}".rstrip(".")) from error


# Comparing versions would import `packaging`, which torch 2.1 does not install.
DLPACK_HAS_BOOLEANS = not torch.__version__.startswith("2.1.")
_native.use_dlpack(
    torch.Tensor,
    _find("utils.dlpack", "to_dlpack"),
    _find("_C", "_from_dlpack"),
    None if DLPACK_HAS_BOOLEANS else torch.bool,
)

BaseIterator: Any = _find("utils.data.dataloader", "_BaseDataLoaderIter")
StockIterator: Any = _find("utils.data.dataloader", "_MultiProcessingDataLoaderIter")
StockLocalIterator: Any = _find("utils.data.dataloader", "_SingleProcessDataLoaderIter")
_ITERABLE = _find("utils.data.dataloader", "_DatasetKind.Iterable")
_collate = _find("utils.data._utils.collate")
_stock_collate = _find("utils.data._utils.collate", "collate")
collators: dict[Any, Callable[..., Any]] = _find("utils.data._utils.collate", "default_collate_fn_map")
stock_collators: dict[Any, Callable[..., Any]] = {
    kind: _find("utils.data._utils.collate", f"collate_{name}_fn")
    for kind, name in {
        torch.Tensor: "tensor",
        np.ndarray: "numpy_array",
        (np.bool_, np.number, np.object_): "numpy_scalar",
        float: "float",
        int: "int",
        str: "str",
    }.items()
}
pin: Callable[[Any, Any], Any] = _find("utils.data._utils.pin_memory", "pin_memory")
is_profiling: Callable[[], bool] = _find("_C", "_autograd._profiler_enabled")
_worker = _find("utils.data._utils.worker")
_find("utils.data._utils.worker", "_worker_info")
_find("utils.data.dataloader", "_BaseDataLoaderIter._reset")
_find("utils.data.dataloader", "_BaseDataLoaderIter._next_index")
# torch plans to remove these classes, so they may be missing.
_DATAPIPES = tuple(
    getattr(torch.utils.data, name) for name in ("IterDataPipe", "MapDataPipe") if hasattr(torch.utils.data, name)
)
_MEMBERS = frozenset(
    f"_{name}"
    for name in (
        *(
            "auto_collation",
            "base_seed",
            "collate_fn",
            "dataset",
            "drop_last",
            "IterableDataset_len_called",
            "num_workers",
        ),
        *("num_yielded", "persistent_workers", "pin_memory", "sampler_iter", "timeout"),
    )
)


class _WithoutSampler:
    """Stands in for a loader, so that stock's iterator touches neither its sampler nor its generator.

    An EpochSampler owns the sampler, and has drawn the seed already.
    """

    _index_sampler = ()

    def __init__(self, loader: Any, seed: int) -> None:
        self._loader = loader
        self.generator = torch.Generator().manual_seed(seed)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)


def _on_the_cpu() -> contextlib.AbstractContextManager[Any]:
    """Stock draws seeds into a tensor on the default device, and `_WithoutSampler` has a CPU generator."""
    return contextlib.nullcontext() if default_device() == "cpu" else torch.device("cpu")


def real_loader(loader: Any) -> Any:
    return loader._loader if isinstance(loader, _WithoutSampler) else loader


class Members:
    """Stock's iterators without their processes. Frameworks test for their types and use their private members."""

    _dataset: Any
    _world_size: int
    _rank: int

    def set_up(self, loader: Any, seed: int | None) -> None:
        if seed is None:
            BaseIterator.__init__(self, loader)
        else:
            with _on_the_cpu():
                BaseIterator.__init__(self, _WithoutSampler(loader, seed))
        if missing := _MEMBERS - vars(self).keys():
            raise _unknown(f"the iterator's {min(missing)}")
        self._index_sampler = loader._index_sampler
        vars(self).setdefault("_pin_memory_device", None)
        vars(self).setdefault("_shared_seed", None)

    def reset_sampler(self, loader: Any, first_iter: bool, seed: int | None) -> None:
        if seed is None:
            BaseIterator._reset(self, loader, first_iter)
            return
        self._index_sampler = ()
        with _on_the_cpu():
            BaseIterator._reset(self, _WithoutSampler(loader, seed), first_iter)
        self._index_sampler, self._base_seed = loader._index_sampler, seed

    def shard_in_place(self) -> None:
        if isinstance(self._dataset, _DATAPIPES):
            _find("utils.data.graph_settings").apply_sharding(self._dataset, self._world_size, self._rank)

    def sharding(self, init: Callable[[int], None] | None) -> Callable[[int], None] | None:
        if not isinstance(self._dataset, _DATAPIPES):
            return init
        return functools.partial(
            _find("utils.data.dataloader", "_sharding_worker_init_fn"), init, self._world_size, self._rank
        )


def collates_by_its_table() -> bool:
    """False if the program has replaced a part of `default_collate`."""
    return _collate.collate is _stock_collate and _collate.default_collate_fn_map is collators


def is_default_collate(function: Any) -> bool:
    """Whether it is torch's `default_collate`, even if the program has given that name to a function of its own."""
    return getattr(function, "__globals__", None) is vars(_collate) and function.__name__ == "default_collate"


def default_collate() -> Callable[[Any], Any]:
    return cast(Callable[[Any], Any], _collate.default_collate)


def is_default_collation(function: Any, is_batched: bool) -> bool:
    """Whether it is the function that torch gives such a loader by default."""
    name = "default_collate" if is_batched else "default_convert"
    return getattr(function, "__globals__", None) is vars(_collate) and function is getattr(_collate, name)


def reduce_sparse(tensor: torch.Tensor) -> Any:
    reduce = getattr(_find("multiprocessing.reductions"), "reduce_sparse_tensor", None)
    return reduce(tensor) if reduce else tensor.__reduce_ex__(4)


def default_device() -> str:
    """The type of the default device. Before torch 2.3 there is no function that returns it."""
    if hasattr(torch, "get_default_device"):
        return torch.get_default_device().type
    return torch.device(getattr(getattr(torch, "_GLOBAL_DEVICE_CONTEXT", None), "device", "cpu")).type


def cpu_autocast() -> torch.dtype | None:
    if hasattr(torch, "get_autocast_dtype"):
        return torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else None
    return torch.get_autocast_cpu_dtype() if torch.is_autocast_cpu_enabled() else None


def is_iterable(loader_or_iterator: Any) -> bool:
    """Whether the dataset is read as a stream. fastai's is, without being an IterableDataset."""
    return bool(loader_or_iterator._dataset_kind == _ITERABLE)


def is_batched(loader: Any) -> bool:
    return bool(loader._auto_collation)


def index_sampler(loader: Any) -> Any:
    return loader._index_sampler


def device_setter() -> Callable[[], None]:
    """Returns a function that gives the thread that calls it this thread's current device."""
    if (accelerator := getattr(torch, "accelerator", None)) and accelerator.is_available():
        return functools.partial(accelerator.set_device_index, accelerator.current_device_index())
    return functools.partial(torch.cuda.set_device, torch.cuda.current_device() if torch.cuda.is_available() else -1)


def iterator_maker(kind: Any) -> Any:
    """The method with which this class of loader makes its iterators."""
    return kind._get_iterator


def new_iterator_next_time(loader: Any) -> None:
    loader._iterator = None


def set_worker_info(worker_id: int, num_workers: int, seed: int, dataset: Any) -> None:
    _worker._worker_info = _worker.WorkerInfo(id=worker_id, num_workers=num_workers, seed=seed, dataset=dataset)


def clear_worker_info() -> None:
    _worker._worker_info = None


def seed_datapipe(dataset: Any, seed: int) -> None:
    _find("utils.data.graph_settings").apply_random_seed(dataset, torch.Generator().manual_seed(seed))


def like(sample: torch.Tensor, out: torch.Tensor) -> torch.Tensor:
    """`out` with the type that stock's collation gives the batch of a tensor subclass."""
    return sample.new(out._typed_storage()).resize_(out.shape)


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether the tensor is only its dtype, shape, strides and bytes in this process's memory."""
    return tensor.is_cpu and tensor.layout is torch.strided and not (tensor.is_nested or tensor.is_quantized)


def convolution_settings() -> tuple[Any, ...]:
    """All that may change the bits of a convolution on the CPU, beside its arguments."""
    precision = getattr(getattr(torch.backends.mkldnn, "conv", None), "fp32_precision", None)
    modes = torch._C._is_any_autocast_enabled(), torch._C._len_torch_dispatch_stack()
    return torch.get_num_threads(), torch.backends.mkldnn.enabled, precision, *modes


def reduce_subclass(tensor: torch.Tensor) -> Any:
    """The subclass's own reduction, changed to hold a plain tensor in place of the whole storage."""
    reduced: Any = tensor.__reduce_ex__(4)
    plain = (torch._utils._rebuild_tensor_v2, getattr(torch._utils, "_rebuild_tensor_v3", None))
    if reduced[0] is not torch._tensor._rebuild_from_type_v2 or reduced[1][0] not in plain:
        return reduced
    with torch._C.DisableTorchFunctionSubclass():
        data = tensor.detach().requires_grad_(tensor.requires_grad)
    return _rebuild_subclass, (reduced[1][1], data, reduced[1][3])


def _rebuild_subclass(kind: type, data: torch.Tensor, state: Any) -> Any:
    # Not as_subclass, which would make the result a view.
    made: Any = torch.Tensor._make_subclass(kind, data.detach(), data.requires_grad)
    return torch._tensor._rebuild_from_type_v2(lambda: made, kind, (), state)


def storage_identity(storage: torch.UntypedStorage) -> int:
    return int(storage._cdata)


def is_resizable(storage: torch.UntypedStorage) -> bool:
    """False if NumPy or another library shares the memory. Older versions cannot tell."""
    return bool(storage.resizable()) if hasattr(storage, "resizable") else False


def base_of(tensor: torch.Tensor) -> torch.Tensor | None:
    return tensor._base


def version_of(tensor: torch.Tensor) -> int:
    """A count of the writes to the tensor. Those through `.data` or NumPy are missing."""
    return 0 if tensor.is_inference() else int(tensor._version)


def empty_of_class(kind: Any) -> Any:
    return torch.Tensor._make_subclass(kind, torch.empty(0, device="cpu"), False)


def negated_view(tensor: torch.Tensor) -> torch.Tensor:
    return torch._neg_view(tensor)


def untyped(storage: Any) -> torch.UntypedStorage:
    return cast(torch.UntypedStorage, storage._untyped_storage)


def typed(storage: torch.UntypedStorage, dtype: torch.dtype) -> Any:
    return torch.TypedStorage(wrap_storage=storage, dtype=dtype, _internal=True)


def storage_bytes(storage: torch.UntypedStorage) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage)


def tensor_over(
    storage: torch.UntypedStorage, dtype: torch.dtype, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]
) -> torch.Tensor:
    return torch.empty(0, dtype=dtype, device="cpu").set_(storage, offset, shape, strides)


def reinterpret(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return tensor_over(tensor.untyped_storage(), dtype, 0, tuple(tensor.shape), tensor.stride())


def pretend_distributed(rank: int, world_size: int, backend: str) -> Callable[[], None]:
    """Makes a default group that has no backend: queries answer, and collectives raise. Returns a way to undo it."""
    world: Any = dist.distributed_c10d._world
    store = dist.HashStore() if hasattr(dist, "HashStore") else None
    group = cast(Any, dist.ProcessGroup)(rank, world_size)
    entries = {
        "pg_map": (backend, store),
        "pg_names": "0",
        "pg_group_ranks": {each: each for each in range(world_size)},
        "pg_backend_config": backend,
    }
    world.default_pg = group
    for table, entry in entries.items():
        getattr(world, table)[group] = entry

    def undo() -> None:
        world.default_pg = None
        for table in entries:
            getattr(world, table).pop(group, None)

    return undo
