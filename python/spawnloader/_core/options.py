"""The arguments that spawnloader adds to torch's."""

import dataclasses
import operator
import os
from typing import Any

# `run --no-native` sets this variable. It also holds for loaders that the script makes with `native=True`.
NO_NATIVE = "SPAWNLOADER_NO_NATIVE"
NO_LIGHT_HOSTS = "SPAWNLOADER_NO_LIGHT_HOSTS"  # The same, for `run --no-light-hosts`.


@dataclasses.dataclass(frozen=True)
class Options:
    device: Any = None
    seeding: str = "worker"
    max_restarts: int = 0
    max_shared_bytes: int | None = None
    reuse_workers: bool = True
    native: bool = True
    light_hosts: bool = True
    cache_bytes: int | None = None

    def __post_init__(self) -> None:
        if self.device is not None:
            object.__setattr__(self, "device", _device(self.device))
        if self.seeding not in ("worker", "batch"):
            raise ValueError(f'seeding must be "worker" or "batch", but got {self.seeding!r}')
        if (restarts := _whole_number("max_restarts", self.max_restarts)) < 0:
            raise ValueError(f"max_restarts must not be negative, but got {restarts}")
        if self.max_shared_bytes is not None:
            size = _whole_number("max_shared_bytes", self.max_shared_bytes)
            if size <= 0:
                raise ValueError(f"max_shared_bytes must be positive, or None for no limit, but got {size}")
            object.__setattr__(self, "max_shared_bytes", min(size, 2**63))
        if self.cache_bytes is not None:
            size = _whole_number("cache_bytes", self.cache_bytes)
            if size < 0:
                raise ValueError(f"cache_bytes must not be negative, but got {size}")
            object.__setattr__(self, "cache_bytes", min(size, 2**63))
        for name in ("reuse_workers", "native", "light_hosts"):
            if not isinstance(value := getattr(self, name), bool):
                raise TypeError(f"{name} must be True or False, but got {value!r}")
        for name, variable in (("native", NO_NATIVE), ("light_hosts", NO_LIGHT_HOSTS)):
            if os.environ.get(variable) == "1":
                object.__setattr__(self, name, False)

    @property
    def cache_budget(self) -> int | None:
        """None stands for the default."""
        return self.cache_bytes if self.native else 0

    @property
    def uploads(self) -> bool:
        """Whether batches go through NVIDIA's driver. A ROCm build of torch also calls its devices "cuda"."""
        if self.device is None or self.device.type != "cuda":
            return False
        import torch

        return torch.version.cuda is not None or not torch.cuda.is_available()

    @classmethod
    def of(cls, loader: Any) -> "Options":
        return cls(**{field.name: getattr(loader, field.name) for field in dataclasses.fields(cls)})


def saves_state(loader: Any) -> bool:
    """Whether it is a StatefulDataLoader."""
    return getattr(loader, "_saves_state", False)


def _device(value: Any) -> Any:
    import torch

    try:
        return torch.device("cuda", value) if type(value) is int else torch.device(value)
    except (RuntimeError, TypeError) as error:
        raise ValueError(f'device must be like "cuda", "cuda:1" or "cpu", but got {value!r}') from error


def _whole_number(name: str, value: Any) -> int:
    if isinstance(value, float) and value.is_integer():  # As in 2e9.
        return int(value)
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be a whole number, but got {value!r}")
    return operator.index(value)
