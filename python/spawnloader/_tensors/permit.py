"""What the trainer tells a host that may use light tensors. A host reads it before it can import NumPy."""

from typing import Any, NamedTuple

PACKAGES = ("torch", "torchvision")


class Permit(NamedTuple):
    """Facts about the trainer's torch."""

    tensor_names: frozenset[str]
    module_names: frozenset[str]
    module_attributes: dict[str, Any]
    rounding: tuple[bool, bool]
    sum_keeps_size: bool
    empty_is_filled: bool
    torchvision_folder: str  # Empty unless the code uses torchvision.
    chains: bytes = b""  # The native forms of the dataset's transforms.
