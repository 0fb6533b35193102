"""A view of an array or a tensor costs no more than the memory that it spans, and still aliases in the worker."""

import random

import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view

from support import in_worker, loader_of, snapshot_bytes

ITEMS = 4 * 6 * 8 * 50


def sent_bytes(function):
    loader = loader_of(lambda _: function(), 1, 1)
    [result] = loader
    return result, snapshot_bytes(loader)


def make_base(draw):
    data = np.arange(ITEMS, dtype="i4")
    owners = [
        lambda: data,
        lambda: torch.arange(ITEMS, dtype=torch.int32),
        lambda: torch.arange(ITEMS, dtype=torch.int32).numpy(),
        lambda: torch.from_numpy(data),
        lambda: np.frombuffer(bytearray(data), "i4"),
        lambda: np.asarray(memoryview(data)),
    ]
    base = draw.choice(owners)().reshape(4, 6, 8, 50)
    if draw.random() < 0.3 and isinstance(base, np.ndarray):
        return base.transpose(0, 3, 1, 2).astype("i4")  # It owns its memory, in neither C nor Fortran order.
    return base


def one_step(draw, view):
    is_array = isinstance(view, np.ndarray)
    axis = draw.randrange(view.ndim)
    size = view.shape[axis]
    match draw.choice(["slice", "slice", "permute", "repeat", "windows", "convert"]):
        case "slice":
            start = draw.randrange(size)
            step = draw.choice([1, 2, 3, *([-1, -2] if is_array else [])])
            stop = draw.randrange(start, size) + 1 if step > 0 else None
            return view[(slice(None),) * axis + (slice(start, stop, step),)]
        case "permute":
            order = draw.sample(range(view.ndim), view.ndim)
            return view.transpose(order) if is_array else view.permute(order)
        case "repeat":
            return np.broadcast_to(view, (3, *view.shape)) if is_array else view.expand(3, *view.shape)
        case "windows":
            width = draw.randint(1, min(size, 3))
            return sliding_window_view(view, width, axis) if is_array else view.unfold(axis, width, 1)
    if not is_array:
        return view.numpy()
    return torch.from_numpy(view) if view.flags.writeable and min(view.strides) >= 0 else view


def as_array(view):
    return view if isinstance(view, np.ndarray) else view.numpy()


def addresses(view):
    array = as_array(view)
    offsets = sum(index * stride for index, stride in zip(np.indices(array.shape, "i8", sparse=True), array.strides))
    return array.ctypes.data + offsets


def observe(views):
    """Writes through each view in turn, and reads through all."""
    seen = [(type(view), tuple(view.shape), as_array(view).strides, as_array(view).flags.writeable) for view in views]
    for number, array in enumerate(map(as_array, views)):
        seen.append([as_array(view).tobytes() for view in views])
        if array.flags.writeable:
            array[...] = -number
    return seen, [as_array(view).tobytes() for view in views]


@pytest.mark.parametrize("seed", range(4))
def test_random_chains_of_views_keep_values_strides_and_aliasing_and_cost_their_span(seed):
    draw, groups = random.Random(seed), []
    for _ in range(25):
        base, views = make_base(draw), []
        for _ in range(3):
            view = draw.choice([base, *views])
            for _ in range(draw.randint(0, 3)):
                view = one_step(draw, view)
            views.append(view)
        groups.append(views)

    seen, sent = sent_bytes(lambda: [observe(views) for views in groups])

    spanned = set()
    for view in (view for views in groups for view in views):
        spanned.update(range(addresses(view).min(), addresses(view).max() + 1, 4))
    assert seen == [observe(views) for views in groups]
    assert 4 * len(spanned) <= sent <= 4 * len(spanned) + 64 * 3 * len(groups)


class Tagged(np.ndarray):
    pass


class Marked(torch.Tensor):
    pass


def test_subclasses_and_lazy_views_cost_their_span():
    tagged = sliding_window_view(np.arange(1e6)[:2000].view(Tagged), 1000, subok=True)
    tagged.unit = "m"
    masked = np.ma.masked_less(np.arange(1e6), 1, copy=False)[:3]
    marked = torch.arange(1e6)[:2000].unfold(0, 1000, 1).as_subclass(Marked)
    conjugate = torch.full((1_000_000,), 2j)[:3].conj()
    negated = conjugate.imag

    def look():
        kinds = [type(each) for each in (tagged, masked, marked)]
        return (
            kinds,
            tagged.unit,
            tagged[9, 9],
            masked.tolist(),
            int(marked[9, 9]),
            conjugate[0].item(),
            int(negated[0]),
        )

    seen, sent = sent_bytes(look)
    assert seen == ([Tagged, np.ma.MaskedArray, Marked], "m", 18, [None, 1, 2], 18, -2j, -2)
    assert sent < 30_000


def test_windows_over_a_memory_map_are_not_copied(folder):
    np.save("series.npy", np.arange(1_000_000))
    windows = sliding_window_view(np.load("series.npy", mmap_mode="r"), 5000)[::-1]
    assert sent_bytes(lambda: int(windows[0, 0])) == (995_000, 0)


def test_views_of_objects_alias_and_leave_the_rest_of_their_base_behind():
    names = np.array([[n] for n in range(3000)] + [(n for n in ())], object)
    first, second, windows = names[:5], names[4:1:-1], sliding_window_view(names[:3000], 1500)

    def look():
        first[4] = "changed"
        return second.tolist(), second.strides, windows[1, 3], windows[1500, 1499], windows.flags.writeable

    assert in_worker(look) == (["changed", [3], [2]], (-8,), "changed", [2999], False)


def test_a_tensor_and_its_views_share_a_storage_and_a_small_tensor_can_grow():
    whole, small = torch.arange(10_000), torch.ones(2)
    part = whole[100:200]

    def look():
        shared = part.untyped_storage().data_ptr() == whole.untyped_storage().data_ptr()
        return shared, part.storage_offset(), len(small.resize_(50))

    assert in_worker(look) == (True, 100, 50)
