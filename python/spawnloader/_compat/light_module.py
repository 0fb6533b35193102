"""The base of transforms in a host without torch. It keeps the attributes of `torch.nn.Module`."""

import copy
from collections.abc import Callable, Collection
from typing import Any

NAMES = ("torch.nn.Module", "torch.nn.modules.Module", "torch.nn.modules.module.Module")
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks", "_compiled_call_impl")
_MEMBERS = ("_modules", "_parameters", "_buffers")


def make_class(attributes: dict[str, Any], names: Collection[str], borrow: Callable[[Any, str], Any]) -> type:
    """Takes the attributes of a new module, and the names of the real class. `borrow` binds one of its methods."""

    class Module:
        def __init__(self) -> None:
            vars(self).update({name: copy.copy(value) for name, value in attributes.items()})

        def __call__(self, *args: Any, **kwargs: Any) -> Any:
            run = borrow(self, "__call__") if any(map(vars(self).get, _HOOKS)) else self.forward
            return run(*args, **kwargs)

        def __getattr__(self, name: str) -> Any:
            for members in _MEMBERS:
                if name in vars(self).get(members, ()):
                    return vars(self)[members][name]
            if name in names and not name.startswith("__"):
                return borrow(self, name)
            raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")

        def __setattr__(self, name: str, value: Any) -> None:
            if isinstance(value, Module):
                vars(self).pop(name, None)
                vars(self)["_modules"][name] = value
            elif members := [each for each in _MEMBERS if name in vars(self).get(each, ())]:
                vars(self)[members[0]][name] = value
            else:
                object.__setattr__(self, name, value)

        def __setstate__(self, state: dict[str, Any]) -> None:
            vars(self).update(state)

        def __repr__(self) -> str:
            return str(borrow(self, "__repr__")())

    Module.__module__, Module.__qualname__ = NAMES[-1].rsplit(".", 1)
    return Module
