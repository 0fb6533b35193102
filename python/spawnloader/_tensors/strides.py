"""The strides that torch gives to a result. They are in bytes, as NumPy's are."""

import functools
import math
from collections.abc import Sequence

Shape = tuple[int, ...]
Layout = tuple[Shape, Shape, int]  # The shape, the strides and the size of an item.
_cached = functools.lru_cache(maxsize=512)


def in_order(shape: Shape, order: Sequence[int], item: int) -> Shape:
    """Dense strides. The order starts with the dimension whose stride is the smallest."""
    strides = [0] * len(shape)
    for dim in order:
        strides[dim] = item
        item *= max(shape[dim], 1)
    return tuple(strides)


def contiguous(shape: Shape, item: int) -> Shape:
    return in_order(shape, range(len(shape))[::-1], item)


def _is_dense_in(layout: Layout, order: Sequence[int]) -> bool:
    shape, strides, item = layout
    return all(shape[dim] == 1 or strides[dim] == each for dim, each in enumerate(in_order(shape, order, item)))


def is_dense(layout: Layout) -> bool:
    """Whether the items fill their memory, with no gap and no overlap."""
    return 0 in layout[0] or _is_dense_in(layout, sorted(range(len(layout[0])), key=layout[1].__getitem__))


def _channels_last(count: int) -> Shape:
    return (1, *range(count - 1, 1, -1), 0)


def may_be_channels_last(layout: Layout) -> bool:
    """True for every tensor that torch takes for channels-last when it chooses the format of a result."""
    shape, strides, _ = layout
    if len(shape) not in (4, 5):
        return False
    least = strides[1]
    for dim in _channels_last(len(shape)):
        if strides[dim] < least or (dim == 0 and least == strides[1]):
            return False
        least = strides[dim] * shape[dim]
    return True


def _order(shape: Shape, operands: Sequence[Shape]) -> list[int]:
    """Sorts the dimensions by stride. The first operand that tells two apart decides, and a stride of 0 tells nothing.

    That is no total order, so the result depends on the algorithm, which must be this insertion sort.
    """

    def compare(first: int, second: int) -> int:
        for strides in operands:
            if strides[first] and strides[second]:
                if strides[first] != strides[second]:
                    return strides[first] - strides[second]
                if shape[first] > shape[second]:
                    return 1
        return 0

    order = list(range(len(shape)))[::-1]
    for moving in range(1, len(shape)):
        for place in reversed(range(moving)):
            if (difference := compare(order[place], order[moving])) < 0:
                break
            if difference:
                order[place], order[moving], moving = order[moving], order[place], place
    return order


@_cached
def preserved(layout: Layout, item: int) -> Shape:
    """For a copy with items of this size."""
    shape, strides, old_item = layout
    if is_dense(layout):
        return tuple(each // old_item * item for each in strides)
    return in_order(shape, _order(shape, [strides]), item)


@_cached
def elementwise(shape: Shape, operands: tuple[Layout, ...], item: int) -> Shape:
    count = len(shape)
    if all(each[0] == shape for each in operands):
        if 0 in shape or all(_is_dense_in(each, range(count)[::-1]) for each in operands):
            return contiguous(shape, item)
        if count == 4 and all(_is_dense_in(each, _channels_last(4)) for each in operands):
            return in_order(shape, _channels_last(4), item)
        if all(map(is_dense, operands)) and len({preserved(each, 1) for each in operands}) == 1:
            return preserved(operands[0], item)
    broadcast = [
        (0,) * (count - len(own)) + tuple(step * (own[dim] == shape[dim - len(own)]) for dim, step in enumerate(steps))
        for own, steps, _ in operands
    ]
    order = _order(shape, broadcast)
    if order == sorted(order, reverse=True):
        return contiguous(shape, item)
    return tuple(item * math.prod(shape[each] for each in order[: order.index(dim)]) for dim in range(count))


@_cached
def viewed(layout: Layout, shape: Shape) -> Shape | None:
    """For a view with another shape and as many items, or None if there is no such view."""
    old_shape, old_strides, item = layout
    if not old_shape or 0 in shape:
        return old_strides if shape == old_shape else contiguous(shape, item)
    strides, dim = [0] * len(shape), len(shape) - 1
    # Each run of old dimensions that is dense in itself must be covered by a run of new ones.
    step, old_count, count = old_strides[-1], 1, 1
    for old in reversed(range(len(old_shape))):
        old_count *= old_shape[old]
        if old == 0 or (old_shape[old - 1] != 1 and old_strides[old - 1] != old_count * step):
            while dim >= 0 and (count < old_count or shape[dim] == 1):
                strides[dim], count, dim = count * step, count * shape[dim], dim - 1
            if count != old_count:
                return None
            step, old_count, count = old_strides[old - 1], 1, 1
    return tuple(strides) if dim < 0 else None
