"""An image is decoded once, and nothing but the time and the memory tells."""

import functools
import io
import os
import random
import threading
import time
import types
import warnings
import zlib

import cv2
import numpy as np
import pytest
import torchvision.io
from cv2 import imread
from PIL import Image, ImageFile
from torchvision import transforms as v1
from torchvision.datasets import ImageFolder
from torchvision.io import read_image

import image_calls
import pictures
import png_files
import spawnloader
from calls import Calls, checksum_of_image
from image_calls import assert_epochs_as_stock, described, in_mode, outcomes
from pictures import OwnDataset, encoded, picture, training, write_folder
from spawnloader import _native, _vision
from spawnloader._cli import run
from spawnloader._pipelines.cache import owner
from spawnloader._pipelines.lazy import images
from spawnloader._pipelines.lazy.calls import Call
from spawnloader._pipelines.lazy.images import CORE
from spawnloader._trainer import iterator
from support import assert_same, eventually, host_pids

CASES_PER_PATH = 8
PIXELS = 100 * 120 * 3


def photos(root, count=4, kind="PNG", size=(100, 120)):
    files = {f"{seed:04}.{kind.lower()}": encoded(picture(*size, seed), kind) for seed in range(count)}
    return sorted(write_folder(root, files).glob("*/*"))


def loading(paths, load):
    return OwnDataset(paths, lambda value: value, load)


def counts(figures):
    return [(each["hits"], each["misses"]) for each in figures]


def by_pillow(path):
    return np.array(Image.open(path))


def by_imdecode(path):
    return cv2.imdecode(np.frombuffer(path.read_bytes(), np.uint8), cv2.IMREAD_UNCHANGED)


READERS = {
    "Pillow": by_pillow,
    "file object": lambda path: np.array(Image.open(io.BytesIO(path.read_bytes())).convert("RGB")),
    "imread": lambda path: cv2.imread(str(path)),
    "imread by its own name": lambda path: imread(str(path)),
    "imread in grey": lambda path: cv2.imread(str(path), flags=cv2.IMREAD_GRAYSCALE),
    "imdecode": by_imdecode,
    "read_image": lambda path: read_image(str(path)),
    "decode_image": lambda path: torchvision.io.decode_image(
        torchvision.io.read_file(str(path)), torchvision.io.ImageReadMode.GRAY
    ),
}


@pytest.mark.parametrize("path", _vision.vector_paths())
def test_random_files_calls_and_rewrites_on_each_vector_path(path, tmp_path):
    first = _vision.vector_paths().index(path) * CASES_PER_PATH
    _vision.use_vector_path(path)
    try:
        seeds = range(first, first + CASES_PER_PATH)
        assert sum(image_calls.check_random_case(seed, tmp_path / str(seed)) for seed in seeds) > 10 * len(seeds)
        assert image_calls.check_random_case(first, tmp_path / "uncached", cache_bytes=0) == 0
    finally:
        _vision.use_vector_path(_vision.vector_paths()[0])


@pytest.mark.parametrize("kind", image_calls.MODES)
def test_each_format_is_decoded_once(kind, tmp_path):
    is_raw = kind in ("BMP", "PPM")  # Pillow maps the other modes of these into memory.
    options = {"TIFF": {"compression": "tiff_lzw"}, "TGA": {"rle": True}}.get(kind, {})
    modes = ["RGB"] if is_raw else dict.fromkeys(image_calls.MODES[kind])
    files = [encoded(in_mode(picture(60, 70), mode), kind, **options) for mode in modes]
    dataset = loading(sorted(write_folder(tmp_path, files).glob("*/*")), lambda path: described(Image.open(path)))
    assert counts(assert_epochs_as_stock(dataset, epochs=2)) == [(0, len(files)), (len(files), 0)]


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("reader", READERS)
def test_each_reader_is_served_and_gets_pixels_of_its_own(reader, kind, tmp_path):
    def load(path):
        pixels = READERS[reader](path)
        before = pixels * 1
        pixels[...] = 7
        return before, pixels

    figures = assert_epochs_as_stock(loading(photos(tmp_path, kind=kind), load))
    assert counts(figures) == [(0, 4), (4, 0), (4, 0)]


@pytest.mark.parametrize("reader", READERS)
def test_file_rewritten_with_the_same_size_and_time_is_seen(reader, tmp_path):
    contents = [encoded(picture(60, 70, seed), "PNG", compress_level=0) for seed in range(2)]
    assert len(contents[0]) == len(contents[1])
    path = tmp_path / "same.png"

    def rewrite(epoch):
        path.write_bytes(contents[epoch // 2])
        os.utime(path, (1e9, 1e9))

    figures = assert_epochs_as_stock(loading([path], READERS[reader]), epochs=4, between=rewrite)
    assert counts(figures) == [(0, 1), (1, 0)] * 2


def test_file_that_changes_while_opencv_reads_it_is_not_kept(tmp_path, monkeypatch):
    [path], other = photos(tmp_path, 1), encoded(picture(60, 70, 9), "PNG")
    first, calls = path.read_bytes(), []

    def read(name):
        calls.append(data := type(path)(name).read_bytes())
        if len(calls) == 1:
            path.write_bytes(other)
        return data

    monkeypatch.setattr("spawnloader._pipelines.engine.files.read", read)
    loader = spawnloader.DataLoader(loading([path], READERS["imread"]), batch_size=None)
    assert next(iter(loader))[0].shape == (60, 70, 3)
    path.write_bytes(first)
    assert next(iter(loader))[0].shape == (100, 120, 3)


@pytest.mark.skipif("WEBP" not in image_calls.MODES, reason="this Pillow has no WebP")
def test_buffer_that_is_reused_after_a_webp_file_was_opened():
    def load(seed):
        buffer = io.BytesIO(encoded(picture(60, 70, seed), "WEBP"))
        image = Image.open(buffer)
        buffer.seek(0)
        buffer.write(encoded(picture(60, 70, seed + 1), "WEBP"))
        return np.array(image)

    assert counts(assert_epochs_as_stock(loading(range(2), load)))[-1] == (2, 0)


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("how", ["call", "Compose", "ImageFolder"])
def test_only_the_result_of_fixed_steps_is_kept(how, kind, tmp_path):
    paths = photos(tmp_path, kind=kind)
    transform = v1.Compose([v1.Resize((20, 30)), v1.RandomHorizontalFlip(), v1.ToTensor()])
    dataset = {
        "call": loading(paths, lambda path: np.array(Image.open(path).convert("RGB").resize((30, 20)))),
        "Compose": OwnDataset(paths, transform),
        "ImageFolder": ImageFolder(tmp_path, transform),
    }[how]
    options = {"batch_size": 2, "collate_fn": None} if how == "ImageFolder" else {}
    outcomes(dataset, True, 1, cache_bytes=0, **options)  # The first sample of a Compose runs in Python.
    # To store these files at their first sight would slow a native batch.
    second = (0, 4) if (how, kind) == ("ImageFolder", "JPEG") else (4, 0)
    assert counts(assert_epochs_as_stock(dataset, **options)) == [(0, 4), second, (4, 0)]
    assert owner.counters().used < PIXELS


def test_native_batch_stores_a_much_smaller_result_at_once(tmp_path):
    photos(tmp_path)
    folder = ImageFolder(tmp_path, v1.Compose([v1.Resize((9, 9)), v1.ToTensor()]))
    assert counts(assert_epochs_as_stock(folder, batch_size=2, collate_fn=None)) == [(0, 4), (4, 0), (4, 0)]


def test_second_epoch_has_room_from_its_start_for_what_the_first_left_to_store(tmp_path):
    transform = v1.Compose([v1.RandomResizedCrop(9), v1.ToTensor()])
    dataset = OwnDataset(photos(tmp_path, 12), transform, open_slowly)
    assert counts(assert_epochs_as_stock(dataset, num_workers=2))[-1] == (12, 0)


def test_resizing_that_varies_ends_with_the_whole_image_in_the_cache(tmp_path):
    dataset = loading(photos(tmp_path), lambda path: np.array(Image.open(path).resize((random.randint(9, 99), 9))))
    assert counts(assert_epochs_as_stock(dataset, epochs=4))[2:] == [(4, 0)] * 2


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_whole_image_is_still_there_when_only_a_small_one_was_kept(kind, tmp_path, monkeypatch):
    epoch = [0]

    def load(path):
        with Image.open(path) as image:
            small = np.array(image.resize((9, 9)))
        return small, epoch[0] == 2 and np.array(image)

    assert_epochs_as_stock(loading(photos(tmp_path, kind=kind), load), between=lambda now: epoch.__setitem__(0, now))


def test_truncated_file_follows_the_setting_of_each_epoch(tmp_path, monkeypatch):
    files = [encoded(picture(90, 90), kind)[:-900] for kind in ("JPEG", "PNG")]
    dataset = loading(sorted(write_folder(tmp_path, files).glob("*/*")), by_pillow)
    between = lambda epoch: monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", epoch != 2)
    assert counts(assert_epochs_as_stock(dataset, epochs=4, between=between)) == [(0, 2), (2, 0), (0, 0), (2, 0)]


def test_each_warning_comes_once_in_each_epoch_although_a_batch_falls_back(tmp_path):
    palette = encoded(picture(60, 60).quantize(16), "PNG", transparency=bytes(range(16)))
    late = palette[:-12] + png_files.chunk(b"acTL", bytes(8)) + palette[-12:]  # `load` warns of it.
    folder = ImageFolder(write_folder(tmp_path, {"a.png": palette, "b.png": late, "c.png": b""}), training())
    for batch_size in (1, 3):
        results, _ = outcomes(folder, True, batch_size=batch_size, collate_fn=None)
        assert_same(results, outcomes(folder, False, batch_size=batch_size, collate_fn=None)[0])
        assert len(results[-1][1]) == (3 if batch_size == 1 else 1)


def test_warning_that_has_been_shown_is_not_shown_again(tmp_path):
    files = [encoded(picture(60, 60, seed).quantize(16), "PNG", transparency=bytes(range(16))) for seed in range(4)]
    loader = spawnloader.DataLoader(ImageFolder(write_folder(tmp_path, files), training()), 2)
    pictures.outcome_of(loader, 0)  # Probes import modules, which may change the filters.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        list(loader)
    assert [os.path.basename(each.filename) for each in caught] == ["Image.py"]


def test_images_that_outlive_their_batch_are_ordinary_and_pillow_is_as_before(tmp_path, own_pool):
    before, kept = [dict(vars(each)) for each in (Image.Image, ImageFile.ImageFile, cv2)], []

    def load(path):
        kept.append(Image.open(path).convert("RGB").resize((30, 30)))
        return 0

    paths = photos(tmp_path)
    outcomes(loading(paths, load), True)
    spawnloader.shutdown()
    assert [dict(vars(each)) for each in (Image.Image, ImageFile.ImageFile, cv2)] == before
    expected = [Image.open(path).convert("RGB").resize((30, 30)) for path in paths] * 3
    assert [vars(image).keys() for image in kept] == [vars(image).keys() for image in expected] and kept == expected


def test_copy_of_a_lazy_images_attributes_stays_usable(tmp_path):
    def load(path):
        copy = Image.Image()
        vars(copy).clear()
        vars(copy).update(vars(Image.open(path).convert("RGB")))
        return copy

    paths = photos(tmp_path)
    loader = spawnloader.DataLoader(loading(paths, load), batch_size=None, collate_fn=lambda sample: sample[0])
    assert list(loader) == [Image.open(path).convert("RGB") for path in paths]
    outcomes(loading(paths, by_pillow), True, 1)
    assert CORE not in vars(Image.Image)


def test_lazy_image_may_be_used_by_other_threads(tmp_path):
    def load(path):
        image, results = Image.open(path).convert("RGB").resize((50, 50)), {}
        use = lambda number: results.__setitem__(number, np.array(image.rotate(number)))
        threads = [threading.Thread(target=use, args=(number,)) for number in range(4)]
        for action in (threading.Thread.start, threading.Thread.join):
            list(map(action, threads))
        return dict(sorted(results.items()))

    assert counts(assert_epochs_as_stock(loading(photos(tmp_path), load)))[-1] == (4, 0)


@pytest.mark.parametrize("name", ["resize", "load_end", "imread"])
def test_patched_code_runs_for_every_sample(name, tmp_path, monkeypatch):
    place = {"resize": Image.Image, "load_end": image_calls.PngImagePlugin.PngImageFile, "imread": cv2}[name]
    original, calls, paths = getattr(place, name), [], photos(tmp_path)
    monkeypatch.setattr(place, name, lambda *arguments: calls.append(1) or original(*arguments))
    load = lambda path: (np.array(Image.open(path).resize((9, 9))), cv2.imread(str(path)))
    outcomes(loading(paths, load), True)
    assert len(calls) == 12


def test_budget_is_kept_and_stats_name_one_that_holds_everything(tmp_path, own_pool):
    dataset = loading(photos(tmp_path, 20), by_pillow)
    *_, last = assert_epochs_as_stock(dataset, cache_bytes=5.5 * PIXELS)
    assert (last["hits"], last["misses"], last["bytes"]) == (5, 15, 5.5 * PIXELS)
    assert 20 * PIXELS < last["needed_bytes"] < 23 * PIXELS
    spawnloader.shutdown()
    assert counts(outcomes(dataset, True, cache_bytes=last["needed_bytes"])[1])[-1] == (20, 0)


def test_no_budget_takes_no_memory_and_shutdown_frees_the_cache(tmp_path, own_pool):
    dataset = loading(photos(tmp_path), by_pillow)
    spawnloader.shutdown()
    before = _native.shared_memory_usage()[1:]
    loader = spawnloader.DataLoader(dataset, cache_bytes=0)
    list(loader)
    assert loader.stats()["cache"] is None and _native.shared_memory_usage()[1:] == before
    loader.cache_bytes = None
    list(loader)
    assert "cache: 0 hits and 4 misses" in repr(loader.stats()) and _native.shared_memory_usage()[1:] > before
    spawnloader.shutdown()
    assert _native.shared_memory_usage()[1:] == before
    list(loader)
    assert loader.stats()["cache"]["misses"] == 4


@pytest.mark.parametrize(("value", "error"), [(-1, ValueError), ("1 GB", TypeError), (True, TypeError)])
def test_bad_budget_is_refused(value, error):
    with pytest.raises(error, match="cache_bytes"):
        spawnloader.DataLoader([], cache_bytes=value)


@pytest.mark.parametrize(("text", "budget"), [("0", 0), ("2GB", 2 * 10**9)])
def test_run_takes_a_budget(text, budget):
    assert run._parse(["--cache-bytes", text, "train.py"])[0].cache_bytes == budget


def test_default_budget_is_shared_among_the_ranks(tmp_path, monkeypatch):
    monkeypatch.setattr(_native, "memory_headroom", lambda: 64 << 30)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    growth = owner.Growth()
    growth.begin_epoch(None, 0, 0)
    assert growth.budget == 4 << 30


def test_cache_shrinks_when_memory_is_short_and_results_stay_right(tmp_path, monkeypatch, own_pool):
    plenty = _native.memory_headroom
    between = lambda epoch: monkeypatch.setattr(_native, "memory_headroom", plenty if epoch != 2 else lambda: 1 << 20)
    figures = assert_epochs_as_stock(loading(photos(tmp_path), by_pillow), epochs=5, between=between)
    assert counts(figures) == [(0, 4), (4, 0), (0, 4), (0, 4), (4, 0)] and figures[2]["bytes"] == 0


@pytest.mark.skipif(not hasattr(_native, "inject_memory_failures"), reason="a wheel has no test hooks")
@pytest.mark.parametrize("skipped", [0, 1])
def test_refused_memory_costs_only_the_cache(skipped, tmp_path):
    dataset = loading(photos(tmp_path), by_pillow)
    _native.inject_memory_failures(skipped, 1000)
    try:
        assert sum(each["hits"] for each in assert_epochs_as_stock(dataset)) == 0
    finally:
        _native.inject_memory_failures(0, 0)


def open_slowly(path):
    time.sleep(0.01)
    return Image.open(path)


def slowly(path):
    time.sleep(0.01)  # So that the trainer waits, however busy the machine is.
    return by_pillow(path)


@pytest.mark.parametrize("persistent", [False, True])
def test_one_cache_serves_all_hosts_and_loaders_and_the_trainer(persistent, tmp_path):
    dataset = loading(photos(tmp_path, 12), slowly)
    options = {"num_workers": 2, "shuffle": True, "persistent_workers": persistent}
    assert counts(assert_epochs_as_stock(dataset, **options))[-1] == (12, 0)
    assert counts(assert_epochs_as_stock(dataset, epochs=1)) == [(12, 0)]
    transform = v1.Compose([v1.RandomResizedCrop(9), v1.ToTensor()])
    options = {"num_workers": 2, "batch_size": 3, "collate_fn": None, "epochs": 2}
    assert counts(assert_epochs_as_stock(ImageFolder(tmp_path, transform), **options))[-1] == (12, 0)


def test_loader_that_never_keeps_the_trainer_waiting_fills_nothing(tmp_path, monkeypatch):
    steps = []  # Each takes an hour by the trainer's clock, so that no real wait counts.
    clock = types.SimpleNamespace(**vars(time) | {"perf_counter": lambda: time.perf_counter() + 3600 * len(steps)})
    for module in (owner, iterator):
        monkeypatch.setattr(module, "time", clock)
    loader = spawnloader.DataLoader(loading(photos(tmp_path, 4), by_pillow), num_workers=1)
    for _ in range(2):
        for batch in loader:
            steps.append(batch)
    assert loader.stats()["cache"] | {"needed_bytes": 0} == {"hits": 0, "misses": 4, "bytes": 0, "needed_bytes": 0}


@pytest.mark.filterwarnings("ignore:spawnloader. restart")
def test_random_kills_during_a_fill_leave_right_data(tmp_path, light_hosts):
    # Storing one of these takes about as long as decoding it.
    files = [encoded(Image.new("RGB", (600, 500), (number, 1, 2)), "BMP") for number in range(60)]
    paths = sorted(write_folder(tmp_path, files).glob("*/*"))
    expected = [zlib.crc32(Image.open(path).tobytes()) for path in paths]
    dataset, chance = Calls(functools.partial(checksum_of_image, paths), len(paths)), random.Random(3)
    loader = spawnloader.DataLoader(dataset, None, num_workers=2, max_restarts=9, persistent_workers=True)
    found, batches = [], iter(loader)
    for step, value in enumerate(batches):
        found.append(value)
        if step % 12 == 9:
            victim = chance.choice(batches._workers)
            eventually(lambda: victim.pid in host_pids())
            pid = victim.pid
            time.sleep(chance.uniform(0, 0.002))
            victim.kill()
            eventually(lambda: pid not in host_pids())
    assert found == expected and loader.stats()["restarts"] >= 3
    assert list(loader) == list(loader) == expected and loader.stats()["cache"]["hits"] > 50
    loader.close()


@pytest.mark.parametrize("in_memory", [False, True])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_rotations_and_transforms_need_no_pillow(mode, in_memory, tmp_path, monkeypatch):
    paths = sorted(write_folder(tmp_path, [encoded(picture(130, 140, 0, mode), "PNG")]).glob("*/*"))

    def load(path):
        image = picture(130, 140, 0, mode) if in_memory else Image.open(path)
        image = image.rotate(random.uniform(-40, 40), Image.BICUBIC, True, fillcolor="grey")
        return described(v1.RandomPerspective(p=1)(v1.functional.affine(image, 9, [1, 2], 1.1, [3])))

    warps, run = [], Call.by_pillow
    monkeypatch.setattr(Call, "by_pillow", lambda *arguments: warps.append("Pillow") or run(*arguments))
    warped = images.LazyCore.warped
    monkeypatch.setattr(images.LazyCore, "warped", lambda *arguments: warps.append(warped(*arguments)) or warps[-1])
    assert_epochs_as_stock(loading(paths, load))
    assert list(map(type, warps)) == [images.LazyCore] * 9


def test_only_the_small_mask_is_kept_and_it_has_its_palette(tmp_path):
    files = [encoded(picture(100, 120, seed).quantize(9), "PNG", transparency=3) for seed in range(4)]

    def load(path):
        mask = Image.open(path).resize((30, 20), Image.NEAREST).transpose(0).rotate(random.randrange(30))
        return described(mask), described(mask.convert("RGBA"))

    figures = assert_epochs_as_stock(loading(sorted(write_folder(tmp_path, files).glob("*/*")), load))
    assert counts(figures) == [(0, 4), (4, 0), (4, 0)] and owner.counters().used < 100 * 120
