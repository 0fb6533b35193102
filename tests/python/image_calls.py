"""Files of every format, and random sequences of calls on their images, for comparing the cache with `native=False`."""

import copy
import io
import pickle
import random

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFilter, ImageOps, PngImagePlugin, features
from torchvision import transforms as v1
from torchvision.transforms import functional

import pictures
import png_files
import spawnloader
from pictures import encoded, picture
from support import assert_same

FILTERS = list(Image.Resampling)
MODES = {
    "JPEG": ["RGB", "RGB", "L", "CMYK"],
    "PNG": ["RGB", "RGB", "RGBA", "L", "LA", "P", "1", "I;16"],
    "BMP": ["RGB", "L", "P"],
    "GIF": ["P", "L"],
    "PCX": ["RGB", "P"],
    "PPM": ["RGB", "L"],
    "SGI": ["RGB"],
    "TGA": ["RGB", "RGBA", "P"],
    "TIFF": ["RGB", "RGBA", "L", "P", "F", "I;16"],
    **({"WEBP": ["RGB", "RGBA"]} if features.check("webp") else {}),
    **({"JPEG2000": ["RGB", "L"]} if features.check("jpg_2000") else {}),
    **({"AVIF": ["RGB"]} if "avif" in features.get_supported_modules() else {}),
}


def in_mode(image, mode):
    if mode == "I;16":
        return Image.fromarray(np.asarray(image.convert("L")).astype(np.uint16) * 200)
    converted = image.quantize(40) if mode == "P" else image.convert(mode)
    if mode in ("LA", "RGBA"):
        converted.putalpha(image.getchannel(1))
    return converted


def random_file(chance, kind=None):
    kind = kind or chance.choice([*MODES, *["JPEG", "PNG"] * 4])
    mode, exif = chance.choice(MODES[kind]), Image.Exif()
    image = in_mode(picture(chance.randint(48, 150), chance.randint(48, 150), chance.getrandbits(30)), mode)
    exif[274] = chance.randint(1, 8)
    options = {"exif": exif.tobytes()} if kind in ("JPEG", "PNG", "WEBP") and chance.random() < 0.4 else {}
    if kind in ("PNG", "GIF") and mode in ("P", "L") and chance.random() < 0.4:
        options["transparency"] = bytes(range(40)) if (kind, mode) == ("PNG", "P") and chance.random() < 0.5 else 3
    if kind in ("PNG", "GIF", "TIFF", "WEBP") and chance.random() < 0.1:
        options |= {"save_all": True, "append_images": [image.transpose(0)]}
    if kind == "TIFF":
        options |= {"compression": chance.choice([None, "tiff_lzw"]), "tiffinfo": {274: chance.choice([1, 1, 6])}}
    if kind == "TGA":
        options["rle"] = chance.random() < 0.7
    if kind == "JPEG":
        options["progressive"] = chance.random() < 0.2
    if kind == "PNG" and chance.random() < 0.3:
        options["pnginfo"] = PngImagePlugin.PngInfo()
        options["pnginfo"].add_itxt("Title", "写真", "ja")
    data = encoded(image, kind, **options)
    if kind == "PNG" and chance.random() < 0.3:  # Pillow reads these only when it loads the pixels.
        data = data[:-12] + png_files.chunk(b"tEXt", b"late\0text") + png_files.chunk(b"prVt", b"private") + data[-12:]
    if chance.random() < 0.08:
        return data[: chance.randrange(len(data) // 2, len(data))]
    if chance.random() < 0.08 and kind in ("JPEG", "PNG"):
        place = chance.randrange(len(data) // 2, len(data))
        return data[:place] + chance.randbytes(1) + data[place + 1 :]
    return data


def _box(chance, image, margin=0):
    left, top = (chance.randint(-margin, side - 1) for side in image.size)
    return left, top, chance.randint(left + 1, image.width + margin), chance.randint(top + 1, image.height + margin)


def _size(chance):
    return chance.randint(1, 90), chance.randint(1, 160)


def _then(action):
    """Makes a call of one that works in place."""

    def call(image, chance):
        action(image, chance)
        return image

    return call


def _draw_through_access(image, _):
    pixels = image.load()
    pixels[0, 0] = pixels[image.width - 1, image.height - 1]


def _fill(chance):
    return chance.choice([None, None, 200, (1, 2, 3), "red"])


def _rotate(image, chance):
    angle, centre = chance.choice([0, 90, 180, 33, chance.uniform(-400, 400)]), chance.choice([None, None, (3, 7.5)])
    return image.rotate(angle, chance.choice([0, 2, 3]), chance.random() < 0.3, centre, fillcolor=_fill(chance))


def _transform(image, chance):
    near = lambda value, spread: chance.choice([value, value + chance.uniform(-spread, spread)])
    data = [near(*pair) for pair in ((1, 2), (0, 1), (0, 40), (0, 1), (1, 2), (0, 40), (0, 0.02), (0, 0.02))]
    method = chance.choice([0, 0, 0, 1, 2, 2, 2, 3])  # Affine, extent, perspective and quad.
    if chance.random() < 0.1:
        data[chance.randrange(6)] = chance.choice([40000, 1e12, None])
    size, data = chance.choice([image.size, _size(chance)]), data[:4] if method == 1 else data
    return image.transform(size, method, data, chance.choice([0, 0, 2, 2, 3, 3, 1]), fillcolor=_fill(chance))


CALLS = [
    *[lambda image, chance: image.convert("RGB")] * 4,
    *[lambda image, chance: image.resize(_size(chance), chance.choice(FILTERS))] * 5,
    *[lambda image, chance: image.crop(_box(chance, image))] * 2,
    lambda image, chance: image.convert(chance.choice(["L", "L", "RGBA", "P", "1", "F", "HSV", "wrong", None])),
    lambda image, chance: image.resize(
        _size(chance), box=_box(chance, image, 1), reducing_gap=chance.choice([None, 1])
    ),
    lambda image, chance: image.resize((0, -1)),
    lambda image, chance: image.crop(_box(chance, image, 9)),
    lambda image, chance: image.reduce(chance.randint(1, 4)),
    lambda image, chance: image.transpose(chance.randrange(7)),
    *[_rotate, _transform] * 2,
    _then(lambda image, chance: image.putpalette(chance.randbytes(30))),
    lambda image, chance: image.filter(ImageFilter.BLUR),
    lambda image, chance: chance.choice([copy.copy, copy.deepcopy, lambda image: image.copy()])(image),
    lambda image, chance: pickle.loads(pickle.dumps(image)),
    lambda image, chance: Image.fromarray(np.array(image)),
    lambda image, chance: ImageOps.exif_transpose(image),
    lambda image, chance: v1.Compose([v1.Resize(_size(chance)), v1.RandomHorizontalFlip(), v1.CenterCrop(9)])(image),
    _then(lambda image, chance: image.load()),
    _then(lambda image, chance: image.getexif()),
    _then(lambda image, chance: image.draft(chance.choice(["RGB", "L"]), (20, 20))),
    _then(lambda image, chance: image.thumbnail((30, 30))),
    _then(lambda image, chance: image.seek(chance.randrange(2))),
    _then(lambda image, chance: image.info.update(label=chance.randrange(3))),
    _then(lambda image, chance: ImageDraw.Draw(image).line((0, 0, 30, 30), 1)),
    _then(lambda image, chance: image.paste(image.crop((0, 0, 9, 9)), (3, 3))),
    _then(_draw_through_access),
]
ENDINGS = [
    lambda image: image,
    lambda image: np.array(image),
    lambda image: functional.to_tensor(image),
    lambda image: functional.pil_to_tensor(image),
    lambda image: v1.Compose([v1.Resize(20), v1.RandomCrop(15, pad_if_needed=True), v1.ToTensor()])(image),
    lambda image: v1.Compose([v1.RandomResizedCrop(12), v1.ToTensor()])(image),
]


def described(value):
    """All that the user's code can see of an image."""
    if not isinstance(value, Image.Image):
        return value
    pixels, file = value.tobytes(), getattr(value, "fp", None)
    return [
        *(type(value).__name__, value.mode, value.size, pixels, repr(value.info), value.getpalette(None)),
        *(value.palette and value.palette.mode, bool(value.readonly), file is None, getattr(value, "tile", None) or []),
        *(repr(getattr(value, "private_chunks", None)), value.text if value.format == "PNG" else None),
        dict(value.getexif()) if value.format != "TIFF" else sorted(value.tag_v2),
    ]


class RandomCalls(torch.utils.data.Dataset):
    """Each file gets calls of its own. The first few are the same in every epoch, and the rest are not."""

    def __init__(self, paths, seed):
        self.paths, self.seed = paths, seed

    def __len__(self):
        return len(self.paths) * 2

    def __getitem__(self, index):
        chance, path = random.Random(self.seed * 1000 + index), self.paths[index % len(self.paths)]
        first = image = Image.open(chance.choice([path, str(path), io.BytesIO(path.read_bytes())]))
        fixed, varying = chance.choices(CALLS, k=chance.randint(0, 3)), chance.choices(CALLS, k=chance.randint(0, 2))
        ending, looks_at_first, closes = chance.choice(ENDINGS), chance.random() < 0.4, chance.random() < 0.2
        for call in fixed:
            image = call(image, chance)
        for call in varying:
            image = call(image, random)
        if closes and image is not first:
            first.close()
        return described(ending(image)), looks_at_first and not closes and described(first)


def outcomes(dataset, native, epochs=3, between=lambda epoch: None, **options):
    """Those of several epochs, and the cache's figures for each."""
    options = {"batch_size": None, "collate_fn": lambda sample: sample, **options}
    loader, results, figures = spawnloader.DataLoader(dataset, native=native, **options), [], []
    for epoch in range(epochs):
        between(epoch)
        results.append(pictures.outcome_of(loader, epoch))
        figures.append(loader.stats()["cache"] or {"hits": 0, "misses": 0, "bytes": 0})
    return results, figures


def assert_epochs_as_stock(dataset, **options):
    ours, figures = outcomes(dataset, True, **options)
    assert_same(ours, outcomes(dataset, False, **options)[0])
    return figures


def check_random_case(seed, root, **options):
    """Draws files and calls, and rewrites a file before the last epoch. Returns the number of hits."""
    chance = random.Random(seed)
    files = [random_file(chance) for _ in range(6)]
    paths = sorted(pictures.write_folder(root, files[:5]).glob("*/*"))
    rewrite = lambda epoch: paths[0].write_bytes(files[5 if epoch == 3 else 0])
    try:
        figures = assert_epochs_as_stock(RandomCalls(paths, seed), epochs=4, between=rewrite, **options)
    except AssertionError as error:
        raise AssertionError(f"case {seed} differs") from error
    return sum(each["hits"] for each in figures)
