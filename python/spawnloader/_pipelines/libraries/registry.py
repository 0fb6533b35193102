"""One record for each transform that has a native form. The modules that `translation` names fill it."""

from collections.abc import Callable
from typing import Any, NamedTuple

from spawnloader._pipelines.engine.draft import Draft

# It is given the transform, and whether that is of v2. It returns None if it has no native form for the draft's image,
# and raises `Unsupported` for any other reason.
Translate = Callable[[Draft, Any, bool], Draft | None]


class Record(NamedTuple):
    package: str  # The start of the name of its class's module.
    translate: Translate
    may_follow_erasing: bool


_records: dict[tuple[str, str], Record] = {}  # By the library's name and the class's.


def record_of(cls: type) -> Record | None:
    return _records.get((str(cls.__module__).partition(".")[0], cls.__name__))


def translates(
    *names: str, package: str = "torchvision.transforms.", may_follow_erasing: bool = False
) -> Callable[[Translate], Translate]:
    def add(translate: Translate) -> Translate:
        for name in names:
            _records[package.partition(".")[0], name] = Record(package, translate, may_follow_erasing)
        return translate

    return add
