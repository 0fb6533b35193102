"""Stands in a worker for a global that could not travel."""

import warnings
from typing import Any, NoReturn

from spawnloader._core.errors import TransferError


class Missing:
    """Code may mention such a global on a path that workers never take, so only using it is an error."""

    __slots__ = ("_reason",)

    def __init__(self, reason: str) -> None:
        object.__setattr__(self, "_reason", reason)

    def __reduce__(self) -> tuple[Any, ...]:
        return Missing, (self._reason,)

    def __repr__(self) -> str:
        return f"<missing: {self._reason}>"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name.endswith("__"):
            raise AttributeError(name)  # Introspection is not use.
        return self._refuse()

    def _refuse(self, *_args: Any, **_kwargs: Any) -> NoReturn:
        # A warning too, because datasets often swallow every exception.
        warnings.warn(f"spawnloader: {self._reason}", RuntimeWarning, stacklevel=2)
        raise TransferError(self._reason)

    __call__ = __bool__ = __len__ = __iter__ = __next__ = __contains__ = __str__ = _refuse
    __getitem__ = __setitem__ = __setattr__ = __enter__ = __exit__ = __eq__ = __fspath__ = _refuse
    __hash__ = object.__hash__
