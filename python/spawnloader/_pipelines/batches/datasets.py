"""Recognises the datasets whose batches can be made natively from end to end."""

import contextlib
import sys
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from spawnloader import _native
from spawnloader._batch.tensors import PORTABLE
from spawnloader._compat import torch_internals
from spawnloader._pipelines.batches import described, relabelling
from spawnloader._pipelines.engine import unchanged
from spawnloader._pipelines.engine.recipe import ITEMS, Item, Recipe, Unsupported

if TYPE_CHECKING:
    from spawnloader._pipelines.chains.recognition import Recogniser

_FOLDERS = ("ImageFolder", "DatasetFolder", "ImageNet")
# For each dataset that holds an array of images, the class that reads its samples in the same way.
_FAMILIES = {
    **dict.fromkeys(("CIFAR10", "CIFAR100"), "CIFAR10"),
    **dict.fromkeys(("MNIST", "FashionMNIST", "KMNIST", "EMNIST", "QMNIST"), "MNIST"),
    **dict.fromkeys(("SVHN", "STL10"), "SVHN"),
}
_OF_TORCH = ("Subset", "ConcatDataset", "TensorDataset")
_DEEPEST = 32


def name_of(dataset: Any) -> str:
    """The name of a dataset's class if it is one of those that are recognised, and otherwise ""."""
    cls = type(dataset)
    if cls.__name__ in _OF_TORCH:
        return unchanged.library_name(cls, "torch.utils.data.")
    is_known = cls.__name__ in _FOLDERS or cls.__name__ in _FAMILIES
    return unchanged.library_name(cls, "torchvision.datasets.") if is_known else ""


def check_collation(collate_fn: Any) -> None:
    """Raises `Unsupported` unless the function stacks tensors and integers as stock does."""
    if not torch_internals.is_default_collate(collate_fn):
        raise Unsupported("the loader has a collate_fn of its own, or no batch_size")
    image = getattr(sys.modules.get("torchvision.tv_tensors"), "Image", torch.Tensor)
    claimed = [key for key, collate in torch_internals.collators.items() if unchanged.is_foreign(collate)]
    has_claim = any(issubclass(kind, key) for key in claimed for kind in (tuple, list, int, np.int64, image))
    if has_claim or not torch_internals.collates_by_its_table():
        raise Unsupported("default_collate has been changed")


class DatasetReader:
    """Its `read` raises `Unsupported` with the reason. It imports Pillow only for a dataset of torchvision."""

    def __init__(self, recogniser: "Recogniser | None" = None) -> None:
        self.has_shared_tensors = False  # Whether another process may write to the data.
        self.decoding_obstacle: str | None = None  # Why Pillow decodes all files, once a folder has been read.
        self._recogniser = recogniser

    def read(self, dataset: Any, depth: int = 0) -> described.Source:
        if not (name := name_of(dataset)):
            raise Unsupported(f"{type(dataset).__name__} has no native form")
        unchanged.check_class(type(dataset))
        if depth > _DEEPEST or "__getitems__" in vars(dataset):
            raise Unsupported(f"the {name} has been changed")
        try:
            if name == "Subset":
                inner, indices = self.read(dataset.dataset, depth + 1), self._integers(dataset.indices, "indices")
                return described.Selection(inner, indices, isinstance(dataset.indices, torch.Tensor))
            if name == "ConcatDataset":
                parts = tuple(self.read(each, depth + 1) for each in dataset.datasets)
                return described.Concatenation(parts, list(dataset.cumulative_sizes))
            if name == "TensorDataset":
                return self._rows(dataset.tensors)
            return self._files(dataset) if name in _FOLDERS else self._images(dataset, name)
        except AttributeError as error:
            raise Unsupported(f"the {name} has been changed: {error}") from None

    def _array(self, tensor: Any) -> tuple[Any, Item]:
        """A view of the tensor's memory. Unlike `numpy()`, this leaves the tensor resizable."""
        is_plain = type(tensor) is torch.Tensor and torch_internals.is_plain(tensor) and tensor.dtype in PORTABLE
        if (
            not is_plain
            or tensor.requires_grad
            or tensor.is_conj()
            or tensor.is_neg()
            or any(getattr(tensor, "names", ()))
        ):
            raise Unsupported("it holds something other than a plain CPU tensor")
        if not (tensor.ndim and tensor.numel()):
            raise Unsupported("it holds an empty tensor, or one without rows")
        self.has_shared_tensors |= tensor.is_shared()
        item = ITEMS[str(tensor.dtype).removeprefix("torch.")]
        dtype = "uint16" if item.name == "bfloat16" else item.name
        strides = [stride * item.size for stride in tensor.stride()]
        return np.ndarray(tensor.shape, dtype, _native.bytes_of(tensor), 0, strides), item

    def _rows(self, tensors: Any) -> described.Rows:
        if type(tensors) not in (tuple, list) or not tensors:
            raise Unsupported("it holds no tensors")
        arrays, items = zip(*map(self._array, tensors), strict=True)
        # torch.stack would keep a channels-last layout of such rows.
        if any(array.ndim > 4 and not array.flags.c_contiguous for array in arrays):
            raise Unsupported("it holds a tensor of five or more dimensions that is not contiguous")
        return described.Rows(arrays, items)

    def _integers(self, values: Any, what: str, exactly_int64: bool = False) -> Any:
        if isinstance(values, torch.Tensor) and values.dtype is not torch.bfloat16:
            values = self._array(values)[0]
        if type(values) is np.ndarray:
            has_type = (
                values.dtype == np.int64 if exactly_int64 else values.dtype.kind in "iu" and values.dtype.isnative
            )
            if has_type and values.ndim == 1:
                return values
        elif _is_list(values) and (what == "indices" or not len(values) or type(values[0]) is int):
            return values
        raise Unsupported(f"its {what} are not a list or an array of integers")

    def _recipe(self, transform: Any, channels: int) -> Recipe:
        from spawnloader._pipelines.chains import recognition
        from spawnloader._pipelines.engine import image_types

        if transform is None:
            raise Unsupported("it has no transform")
        self._recogniser = self._recogniser or recognition.Recogniser()
        match = self._recogniser.match([transform], image_types.ImageType(image_types.PILLOW, channels))
        if match.chain is None or match.chain.form == image_types.PILLOW:
            raise Unsupported("its transform is not native from a Pillow image to a tensor")
        return match.chain.recipe

    def _files(self, dataset: Any) -> described.Files:
        from spawnloader._pipelines.engine import library_probes

        folder = sys.modules["torchvision.datasets.folder"]
        is_default = dataset.loader is folder.default_loader and sys.modules["torchvision"].get_image_backend() == "PIL"
        if not (is_default or dataset.loader is folder.pil_loader):
            raise Unsupported("it has a loader of its own")
        unchanged.check_folder_code()
        samples = dataset.samples
        if not _is_list(samples) or (len(samples) and not _is_labelled(samples[0])):
            raise Unsupported("its samples are not a list of paths with integer labels")
        recipe = self._recipe(dataset.transform, 3)
        if self.decoding_obstacle is None:
            try:
                library_probes.check_decoding()
                self.decoding_obstacle = ""
            except Unsupported as error:
                self.decoding_obstacle = str(error)
        relabel = _target_transform(dataset, samples[0][1] if len(samples) else 0)
        return described.Files(samples, recipe, not self.decoding_obstacle, dataset.transform, relabel)

    def _images(self, dataset: Any, name: str) -> described.Images:
        family, data = _FAMILIES[name], dataset.data
        labels = dataset.labels if family == "SVHN" else dataset.targets
        if name == "QMNIST":
            if not dataset.compat:
                raise Unsupported("its labels are not single integers")
            labels = labels[:, 0]
        # CIFAR hands on its labels as they are, and the others pass them through int().
        labels = self._integers(labels, "labels", exactly_int64=family == "CIFAR10")
        if family == "MNIST":
            data = self._array(data)[0][:, None]
        if type(data) is not np.ndarray or data.dtype != np.uint8 or data.ndim != 4:
            raise Unsupported("its data are not an array of 8-bit images")
        images = data.transpose(0, 3, 1, 2) if family == "CIFAR10" else data
        if family != "MNIST" and images.shape[1] != 3:
            raise Unsupported("its data are not RGB images")
        relabel = _target_transform(dataset, int(labels[0]) if len(labels) else 0)
        recipe = self._recipe(dataset.transform, images.shape[1])
        return described.Images(images, labels, recipe, family, dataset.transform, relabel)


def _target_transform(dataset: Any, label: int) -> Any:
    if (function := dataset.target_transform) is None:
        return None
    with contextlib.suppress(Exception):
        if relabelling.only_computes(function) and type(function(label)) is int:
            return function
    raise Unsupported("its target_transform does more than compute or look up an integer")


def _is_list(values: Any) -> bool:
    """Whether indexing it runs none of the user's code."""
    cls = type(values)
    return cls in (list, tuple, range) or (
        cls.__module__.partition(".")[0] == "spawnloader" and hasattr(cls, "__len__")
    )


def _is_labelled(sample: Any) -> bool:
    return type(sample) in (tuple, list) and len(sample) == 2 and type(sample[1]) is int
