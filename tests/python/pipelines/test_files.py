"""Files as people have them give stock's pixels, or stock's error and warnings."""

import copy
import io
import itertools
import pickle
import random
import struct

import numpy as np
import pytest
from PIL import Image, ImageFile, features
from torchvision import transforms as v1
from torchvision.datasets import ImageFolder

import pictures
import png_files
from pictures import OwnDataset, assert_as_stock, assert_samples_as_stock, encoded, picture, training, write_folder
from spawnloader import _vision
from spawnloader._pipelines.engine import library_probes, steps
from support import WINDOWS


def with_segment(data, marker, body):
    return data[:2] + struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body + data[2:]


def with_sampling(data, factors):
    """Changes the luma's sampling factors to others with as many blocks, which scrambles a valid picture."""
    place = data.index(b"\xff\xc0") + 11
    return data[:place] + bytes([factors]) + data[place + 1 :]


def without_huffman_tables(data):
    """As in a frame of Motion JPEG, which implies the standard's tables."""
    return data[: data.index(b"\xff\xc4")] + data[data.index(b"\xff\xda") :]


def odd_files():
    image, exif = picture(64, 64), Image.Exif()
    exif[274] = 6
    plain = encoded(image, quality=90)
    palette = image.quantize(16)
    return {
        "plain.jpg": plain,
        "UPPER.JPEG": plain,
        "bild é 写真.jpg": plain,
        "grey.jpg": encoded(image.convert("L")),
        "cmyk.jpg": encoded(image.convert("CMYK")),
        "progressive.jpg": encoded(image, progressive=True),
        "422.jpg": encoded(image, subsampling=1),
        "440.jpg": with_sampling(encoded(image, subsampling=1), 0x12),
        "411.jpg": with_sampling(encoded(image, subsampling=2), 0x41),
        "restarts.jpg": encoded(image, restart_marker_blocks=2),
        "own tables.jpg": encoded(image, quality=100, optimize=True),
        "no tables.jpg": without_huffman_tables(plain),
        "coarse tables.jpg": encoded(image, qtables=[[300] * 64] * 2),
        "fill bytes.jpg": plain[:-2] + b"\xff\xff\xff\xd9",
        "short scan.jpg": plain[: len(plain) * 3 // 4].rstrip(b"\xff") + b"\xff\xd9",
        "rotated.jpg": encoded(image, exif=exif),
        "profile.jpg": encoded(image, icc_profile=b"x" * 70000),
        "two pictures.jpg": encoded(image, "MPO", save_all=True, append_images=[picture(8, 8)]),
        "bad exif.jpg": with_segment(plain, 0xE1, b"Exif\0\0II*\0\x08\0\0\0\x09\0broken"),
        "bad profile.jpg": with_segment(plain, 0xE2, b"ICC_PROFILE\0"),
        "trailing bytes.jpg": plain + b"\0" * 100,
        "png.jpg": encoded(image, "PNG"),
        "palette.png": encoded(palette, "PNG"),
        "transparent.png": encoded(palette, "PNG", transparency=bytes(range(16))),
        "alpha.png": encoded(image.convert("RGBA"), "PNG"),
        "deep.png": encoded(Image.fromarray(np.arange(4096, dtype=np.uint16).reshape(64, 64)), "PNG"),
        "image.bmp": encoded(image, "BMP"),
        "image.tiff": encoded(image, "TIFF"),
        "rotated.tiff": encoded(picture(40, 64), "TIFF", exif=exif),
        **({"image.webp": encoded(image, "WEBP")} if features.check("webp") else {}),
        "one pixel.jpg": encoded(picture(1, 1)),
        "truncated.jpg": plain[: len(plain) * 3 // 4],
        "no end.jpg": plain[:-2],
        "truncated progressive.jpg": encoded(image, progressive=True)[:900],
        "only a header.jpg": plain[:200],
        "empty.jpg": b"",
        "text.jpg": b"<html>404</html>",
    }


def both_kinds(root, transform):
    folder = ImageFolder(root, transform)
    paths = [path for path, _ in folder.samples]
    # A good file between the others keeps the loader from giving up on native batches.
    good = next(sample for sample in folder.samples if sample[0].endswith(("plain.jpg", "0000.jpg")))
    folder.samples = [sample for each in folder.samples for sample in (good, each)]
    return folder, OwnDataset([each for path in paths for each in (good[0], path)], transform)


@pytest.mark.parametrize("allows_truncation", [False, True])
def test_odd_files(tmp_path, monkeypatch, renders, allows_truncation):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", allows_truncation)
    folder, own = both_kinds(write_folder(tmp_path, odd_files()), training())
    results = assert_as_stock(folder, batch_size=1)
    errors = sum(isinstance(each, tuple) for each in results)
    assert errors >= (3 if allows_truncation else 6) and renders["batches"] == len(folder) - errors
    renders.clear()
    assert_samples_as_stock(own, cache_bytes=0)
    assert renders["deferred files"] > len(own) / 2
    assert_samples_as_stock(own)
    own.load = Image.open
    assert_samples_as_stock(own)


def test_damaged_files(tmp_path, renders):
    chance = random.Random(1)
    files = [pictures.random_jpeg(chance, 60) for _ in range(150)]
    for number, data in enumerate(map(bytearray, files[1:]), 1):
        place = chance.randrange(len(data) // 2 * (number % 2), len(data))
        data[place : place + chance.choice([0, 1, 1, 9])] = chance.randbytes(chance.choice([0, 1, 1, 2]))
        files[number] = data
    folder, own = both_kinds(write_folder(tmp_path, files), training())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Image, "MAX_IMAGE_PIXELS", 100_000)  # A damaged header may claim any size.
        assert_as_stock(folder, batch_size=1)
        assert_samples_as_stock(own)
    assert renders["batches"] > len(files) and renders["deferred files"] > len(files)


@pytest.mark.parametrize("limit", [6000, 3000])
def test_too_many_pixels_warn_or_raise_as_in_pillow(tmp_path, monkeypatch, limit):
    folder, own = both_kinds(write_folder(tmp_path, [encoded(picture(20, 20)), encoded(picture(90, 90))]), training())
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", limit)
    for dataset in (folder, own):
        results, warnings, _ = pictures.outcome(dataset, True, batch_size=1)
        assert "decompression bomb" in (warnings[0] if limit == 6000 else results[-1][1])
        assert_as_stock(dataset, batch_size=1)


def test_long_path_and_missing_file(tmp_path, renders):
    root = type(tmp_path)(("\\\\?\\" if WINDOWS else "") + str(tmp_path), *["d" * 100] * 3)
    folder = ImageFolder(write_folder(root, [encoded(picture(20, 20))] * 2), training())
    folder.samples.append((str(tmp_path / "gone.jpg"), 0))
    assert assert_as_stock(folder, batch_size=1)[-1][0] is FileNotFoundError
    assert renders["batches"] == 2


def in_closed_file(path):
    with open(path, "rb") as file:
        return Image.open(file).convert("RGB")


def source_after_closing(path):
    with Image.open(path) as image:
        image.convert("RGB")
    return image.rotate(3)


def drawn_on(path):
    image = Image.open(path).convert("RGB")
    image.paste((1, 2, 3), (0, 0, 30, 30))
    return image


def drafted(path):
    image = Image.open(path)
    image.draft("RGB", (20, 20))
    return image.convert("RGB")


def closed_too_soon(path):
    with open(path, "rb") as file:
        image = Image.open(file)
    return image.convert("RGB")


@pytest.mark.parametrize(
    "load",
    [
        *(in_closed_file, source_after_closing, drawn_on, drafted, closed_too_soon),
        lambda path: Image.open(io.BytesIO(path.read_bytes())).convert(mode="RGB"),
        lambda path: Image.fromarray(np.array(Image.open(path).convert("RGB"))[::-1]),
        lambda path: pickle.loads(pickle.dumps(Image.open(path).convert("RGB"))),
        lambda path: copy.copy(Image.open(path).convert("RGB")),
    ],
)
def test_users_code_cannot_tell_that_decoding_is_deferred(tmp_path, load):
    paths = sorted(write_folder(tmp_path, [encoded(picture(50, 60, seed)) for seed in range(4)]).glob("*/*"))
    transform = training()
    assert_samples_as_stock(OwnDataset(paths, lambda image: (transform(image), transform(image), image), load))


def test_usual_files_are_decoded_natively():
    files = odd_files()
    native = {name for name, data in files.items() if _vision.open_jpeg(data, 10**6)}
    assert {"plain.jpg", "grey.jpg", "progressive.jpg", "422.jpg", "restarts.jpg", "rotated.jpg"} <= native
    assert {"own tables.jpg", "no tables.jpg", "coarse tables.jpg"} <= native
    assert not {"cmyk.jpg", "png.jpg", "truncated.jpg", "no end.jpg", "empty.jpg"} & native


@pytest.mark.parametrize("path", _vision.vector_paths())
def test_every_kind_of_coefficient_is_decoded_natively(path):
    """Noise at the highest quality has the longest codes and full blocks. Flat pictures have codes of one bit."""
    noise = np.random.default_rng(0).integers(0, 2, (40, 72, 3), dtype=np.uint8) * 255
    waves = np.outer(*[np.cos(np.arange(0.5, side) * 7 * np.pi / 8) for side in (40, 72)]) * 100 + 128
    images = [Image.fromarray(noise), Image.fromarray(waves.astype(np.uint8)), Image.new("RGB", (72, 40), "teal")]
    _vision.use_vector_path(path)
    try:
        for image, quality, optimize in itertools.product(images, (3, 75, 100), (False, True)):
            data = encoded(image, quality=quality, optimize=optimize)
            jpeg = _vision.open_jpeg(data, 10**6)
            cropped = library_probes.run_step(steps.CenterCrop((8, 20), False), jpeg, jpeg.shape)
            assert cropped == Image.open(io.BytesIO(data)).crop((26, 16, 46, 24)).tobytes(), (quality, optimize)
    finally:
        _vision.use_vector_path(_vision.vector_paths()[0])


@pytest.mark.parametrize("path", _vision.vector_paths())
def test_png_files_of_every_kind_and_filter(path, tmp_path):
    files = dict(png_files.every_kind(len(path)))
    _vision.use_vector_path(path)
    try:
        for name, samples in (("0-8-0-67", 1), ("3-8-0-67", 1), ("4-8-0-67", 2), ("2-8-0-67", 3), ("6-8-0-67", 4)):
            assert _vision.decode_png(files[name], samples, 49, 67) == Image.open(io.BytesIO(files[name])).tobytes()
        dataset = OwnDataset(sorted(write_folder(tmp_path, files).glob("*/*")), np.array, Image.open)
        assert not any(isinstance(each, tuple) for each in assert_samples_as_stock(dataset))
    finally:
        _vision.use_vector_path(_vision.vector_paths()[0])


def test_patched_open_and_own_loader_are_used(tmp_path, monkeypatch):
    root = write_folder(tmp_path, [encoded(picture(30, 30))] * 2)
    original = Image.open
    own_loader = ImageFolder(root, v1.Compose([v1.ToTensor()]), loader=lambda path: original(path).rotate(9))
    assert "loader" in pictures.python_steps(own_loader)["ImageFolder"]
    assert_as_stock(own_loader, batch_size=2)
    monkeypatch.setattr(Image, "open", lambda file: original(file).rotate(9))
    assert "PIL.Image.open has been patched" in pictures.python_steps(ImageFolder(root, training()))["ImageFolder"]
    assert_as_stock(ImageFolder(root, training()), batch_size=2)
