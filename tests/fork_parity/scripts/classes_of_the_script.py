"""Batches hold the script's own types, which must come back as the trainer's."""

import abc
import dataclasses
import enum
import functools
import typing

from torch.utils.data import DataLoader

Item = typing.TypeVar("Item")


class Split(str, enum.Enum):
    TRAIN = "train"
    TEST = "test"


class Span(typing.NamedTuple):
    start: int
    end: int = -1


@typing.runtime_checkable
class Sized(typing.Protocol):
    def size(self) -> int: ...


class Row(typing.TypedDict, total=False):
    split: typing.Literal["train", "test"]


@functools.total_ordering
@dataclasses.dataclass(frozen=True, slots=True)
class Example(typing.Generic[Item]):
    item: Item
    span: Span = Span(0)

    def __lt__(self, other):
        return self.item > other.item

    def size(self):
        return self.span.end - self.span.start


class Source(abc.ABC):
    class Settings:
        step = 2

    @abc.abstractmethod
    def read(self, index): ...

    def __len__(self):
        return 3

    def __getitem__(self, index):
        return self.read(index)


class Corpus(Source):
    @functools.singledispatchmethod
    def width(self, value):
        return 0

    @width.register
    def _(self, value: int):
        return value * self.Settings.step

    def read(self, index):
        example = Example(index, Span(1, self.width(index)))
        match example:
            case Example(0, _):
                return example, Split.TEST, isinstance(example, Sized), Corpus.Settings
        return example, Split("train"), Row(split="train"), typing.get_type_hints(Row)["split"].__args__


for step in (2, 5):
    Source.Settings.step = step
    [batch] = DataLoader(Corpus(), batch_size=3, num_workers=1, collate_fn=sorted)
    print([(example.item, example.size(), split.name, third) for example, split, third, _ in batch])
    example, split, _, settings = batch[-1]
    print(type(example) is Example, type(example.span) is Span, split is Split.TEST, settings is Source.Settings)
