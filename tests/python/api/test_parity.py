"""spawnloader against the stock loader: with fork where there is one, and otherwise with spawn."""

import inspect
from collections.abc import Sequence
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils import data

import samples
import spawnloader
from support import HAS_FORK, STOCK_METHOD, assert_same, loader_of


def stock(dataset, **options):
    return data.DataLoader(dataset, multiprocessing_context=STOCK_METHOD, **options)


def epochs(make, dataset, count, stop=None, seeded=False, **options):
    """The batches, and the trainer's next random number after each: the loader must draw exactly when stock does."""
    torch.manual_seed(11)
    loader = make(dataset, generator=torch.Generator().manual_seed(3) if seeded else None, **options)
    seen = []
    for _ in range(count):
        for step, batch in enumerate(loader):
            seen.append((batch, torch.rand(1)))
            if step == stop:
                break
    return seen


@pytest.mark.parametrize("persistent", [pytest.param(False, marks=pytest.mark.many_starts), True])
def test_three_epochs_equal_stocks_bit_for_bit(persistent):
    options = {"batch_size": 4, "shuffle": True, "num_workers": 2, "persistent_workers": persistent}
    options["worker_init_fn"] = samples.burn_random_numbers
    ours = epochs(spawnloader.DataLoader, samples.Augmented(), 3, **options)
    assert len(ours) == 18
    assert_same(ours, epochs(stock, samples.Augmented(), 3, **options))


@pytest.mark.many_starts
def test_uneven_streams_equal_stocks_even_after_a_break():
    options = {"batch_size": 2, "num_workers": 2, "persistent_workers": True}
    loaders = [
        make(samples.Shards(), generator=torch.Generator().manual_seed(1), **options)
        for make in (spawnloader.DataLoader, stock)
    ]
    assert_same(*([next(iter(loader)), list(loader), list(loader)] for loader in loaders))


class Drawn(data.Sampler):
    """Draws from the global generator as it goes, so it shows when it is advanced."""

    def __iter__(self):
        return (int(torch.randint(22, ())) for _ in range(13))


@st.composite
def loader_options(draw, iterable):
    options = {"num_workers": draw(st.integers(1, 3)), "batch_size": draw(st.none() | st.integers(1, 7))}
    options |= {"prefetch_factor": draw(st.integers(1, 3)), "persistent_workers": draw(st.booleans())}
    options |= {"drop_last": options["batch_size"] is not None and draw(st.booleans()), "seeded": draw(st.booleans())}
    if not iterable:
        options |= draw(st.sampled_from([{}, {"shuffle": True}, {"sampler": Drawn()}]))
        options["stop"] = draw(st.none() | st.integers(0, 3))
    return options


# Each example starts stock's workers, which takes ten seconds with spawn.
@settings(max_examples=30 if HAS_FORK else 2)
@given(st.booleans().flatmap(lambda iterable: st.tuples(st.just(iterable), loader_options(iterable))))
@pytest.mark.many_starts
def test_any_options_give_stocks_batches(case):
    iterable, options = case
    dataset = samples.Shards() if iterable else samples.Augmented()
    assert_same(epochs(spawnloader.DataLoader, dataset, 2, **options), epochs(stock, dataset, 2, **options))


@pytest.mark.many_starts
@settings(max_examples=20)
@given(loader_options(iterable=False), st.none() | st.integers(1, 100_000))
def test_any_options_and_memory_limit_give_the_batches_of_no_workers(options, limit):
    dataset = data.TensorDataset(torch.arange(22 * 3000).view(22, 3000))
    options.pop("sampler", None)
    alone = {
        name: value
        for name, value in options.items()
        if name not in ("num_workers", "prefetch_factor", "persistent_workers")
    }
    ours = epochs(spawnloader.DataLoader, dataset, 1, max_shared_bytes=limit, **options)
    assert_same(ours, epochs(data.DataLoader, dataset, 1, **alone))


NUMPY_DTYPES = ["bool", "uint8", "int16", "int64", "float16", "float32", "float64", "complex64"]
SHAPES = st.lists(st.sampled_from([0, 1, 2, 3, 40]), max_size=3).map(tuple)
LEAVES = st.one_of(
    st.tuples(
        st.just("tensor"),
        st.sampled_from([*NUMPY_DTYPES, "bfloat16", "int8", "complex128"]),
        SHAPES,
        st.sampled_from(["plain", "permuted", "expanded"]),
    ),
    st.tuples(st.just("array"), st.sampled_from(NUMPY_DTYPES), SHAPES, st.sampled_from(["plain", "permuted"])),
    st.tuples(st.just("scalar"), st.sampled_from(list(samples.SCALARS))),
)
SPECS = st.recursive(
    LEAVES,
    lambda parts: st.tuples(
        st.sampled_from(["list", "tuple", "dict", "ordered", "pair"]), st.lists(parts, min_size=1, max_size=3)
    ),
    max_leaves=6,
)


def outcome(loader):
    try:
        return list(loader)
    except Exception as error:
        return type(error)


def test_any_nested_sample_arrives_as_stock_delivers_it():
    told = samples.Told()
    options = {
        "batch_sampler": told,
        "collate_fn": samples.collate_as_told,
        "num_workers": 1,
        "persistent_workers": True,
    }
    loaders = spawnloader.DataLoader(samples.Built(), **options), stock(samples.Built(), **options)
    # With default_collate itself, most samples are taken apart in C++.
    direct = spawnloader.DataLoader(samples.Bare(), **options | {"collate_fn": None})
    delivered = []

    @settings(max_examples=400)
    @given(SPECS, st.sampled_from(["default", "wrapped", "raw"]), st.integers(1, 5))
    def compare(spec, how, size):
        told.batches = [[(how, spec, start + number) for number in range(size)] for start in (0, 7)]
        ours, theirs = map(outcome, loaders)
        assert_same(ours, theirs)
        if how == "default":
            assert_same(outcome(direct), theirs)
        delivered.append(isinstance(ours, list))

    with loaders[0], direct:
        compare()
    assert sum(delivered) > 300


@pytest.mark.parametrize("kind", [list, dict, int, str, torch.Tensor, np.memmap, np.int64, Sequence, object], ids=str)
def test_a_collator_that_is_registered_half_way_is_used_from_then_on(kind):
    def sample(index):
        if index == 2:
            data._utils.collate.default_collate_fn_map[kind] = lambda batch, **_: "mine"
        return {"a": [torch.ones(2), index, "x"], "b": np.ones(3).view(np.memmap), "c": np.int64(index)}

    ours = list(loader_of(sample, 4, 1, batch_size=2, collate_fn=None))
    with mock.patch.dict(data._utils.collate.default_collate_fn_map):
        expected = [data.default_collate([sample(first), sample(first + 1)]) for first in (0, 2)]
    assert "mine" in repr(ours[1])
    assert_same(ours, expected)
    assert "mine" not in repr(list(loader_of(sample, 2, 1, batch_size=2, collate_fn=None)))


class Stream(data.IterableDataset):
    def __iter__(self):
        return iter(range(4))

    def __len__(self):
        return 4


@pytest.mark.parametrize(
    ("dataset", "options"),
    [
        (range(4), {"num_workers": -1}),
        (range(4), {"timeout": -1}),
        (range(4), {"prefetch_factor": 2}),
        (range(4), {"persistent_workers": True}),
        (range(4), {"batch_size": 0}),
        (range(4), {"batch_size": None, "drop_last": True}),
        (range(4), {"shuffle": True, "sampler": [0]}),
        (range(4), {"batch_sampler": [[0]], "batch_size": 2}),
        (range(4), {"multiprocessing_context": "spawn"}),
        (range(4), {"num_workers": 1, "multiprocessing_context": "threads"}),
        (range(4), {"num_workers": 1, "multiprocessing_context": 3}),
        (range(4), {"num_workers": 1, "prefetch_factor": 0}),
        (range(4), {"timeout": 1}),
        (Stream(), {"shuffle": True}),
        (Stream(), {"sampler": [0]}),
    ],
    ids=str,
)
def test_bad_arguments_get_stocks_errors(dataset, options):
    with pytest.raises((ValueError, TypeError, AssertionError)) as expected:
        iter(data.DataLoader(dataset, **options))
    with pytest.raises(expected.type) as raised:
        iter(spawnloader.DataLoader(dataset, **options))
    if str(expected.value):  # Older versions of torch have a bare assert for some.
        assert str(raised.value) == str(expected.value)


def test_the_signature_starts_as_stocks_does():
    describe = lambda cls: [
        (each.name, each.kind, each.default) for each in inspect.signature(cls.__init__).parameters.values()
    ]
    theirs = describe(data.DataLoader)
    assert describe(spawnloader.DataLoader)[: len(theirs)] == theirs


def test_a_stream_longer_than_its_length_warns():
    loader = spawnloader.DataLoader(Stream(), num_workers=2)
    assert len(loader) == 4
    with pytest.warns(UserWarning, match="was reported to be 4"):
        assert len([batch for batch in loader]) == 8  # noqa: C416


def test_datapipes_are_sharded_and_shuffled_alike_in_every_worker():
    pipe = data.datapipes.iter.IterableWrapper(range(20)).shuffle().sharding_filter()
    with spawnloader.DataLoader(pipe, None, num_workers=2, persistent_workers=True) as loader:
        first, second = list(loader), list(loader)
    assert sorted(first) == sorted(second) == list(range(20))
    assert first != second
