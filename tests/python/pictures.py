"""Images, datasets and random chains of transforms, and the comparison of native pipelines with `native=False`."""

import io
import random
import re
import warnings

import numpy as np
import torch
import torchvision
from PIL import Image
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode, v2

import spawnloader
from spawnloader import _pipelines
from spawnloader._pipelines.libraries.torchvision import blur
from support import assert_same

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
FILTERS = [InterpolationMode.NEAREST, InterpolationMode.BILINEAR, InterpolationMode.BICUBIC]
FILTERS_OF_PILLOW = [InterpolationMode.BOX, InterpolationMode.HAMMING, InterpolationMode.LANCZOS]
PAD_MODES = ["constant", "edge", "reflect", "symmetric"]


def picture(height, width, seed=0, mode="RGB"):
    """Smooth areas, sharp edges and noise, with saturated values."""
    generator = np.random.default_rng(seed)
    coarse = Image.fromarray(generator.integers(0, 256, (height // 9 + 1, width // 9 + 1, 3), dtype=np.uint8))
    pixels = np.asarray(coarse.resize((width, height), Image.Resampling.BICUBIC)).astype(int)
    pixels += generator.integers(-40, 40, pixels.shape) * (generator.random((height, width, 1)) < 0.3)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).convert(mode)


def encoded(image, kind="JPEG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def random_jpeg(chance, longest=120):
    image = picture(chance.randint(1, longest), chance.randint(1, longest), chance.getrandbits(30))
    options = {"quality": chance.randint(30, 100), "progressive": chance.random() < 0.2}
    options["optimize"] = chance.random() < 0.5  # Huffman tables of its own.
    if chance.random() < 0.2:
        options["restart_marker_blocks"] = chance.randint(1, 5)
    if chance.random() < 0.15:
        return encoded(image.convert("L"), **options)
    return encoded(image, subsampling=chance.randrange(3), **options)


def write_folder(root, files):
    """`files` are the contents of each, or a dict of them by name. They are spread over two classes."""
    named = files if isinstance(files, dict) else {f"{number:04}.jpg": data for number, data in enumerate(files)}
    for number, (name, data) in enumerate(named.items()):
        (root / str(number % 2)).mkdir(parents=True, exist_ok=True)
        (root / str(number % 2) / name).write_bytes(data)
    return root


def array_dataset(name, transform, length=12, side=16, target_transform=None):
    """One of torchvision's datasets, with made-up contents instead of a download."""
    generator = np.random.default_rng(length)
    images = generator.integers(0, 256, (length, side, side, 3), dtype=np.uint8)
    labels = generator.integers(0, 10, length)
    if name.startswith("CIFAR"):
        contents = {"data": np.ascontiguousarray(images.transpose(0, 3, 1, 2)).transpose(0, 2, 3, 1)}
        contents["targets"] = labels.tolist()
    elif name.endswith("MNIST"):
        contents = {"data": torch.tensor(images[..., 0]), "targets": torch.tensor(labels)}
        if name == "QMNIST":
            contents |= {"targets": torch.tensor(np.stack([labels, labels + 1], 1)), "compat": True}
    else:
        contents = {"data": images.transpose(0, 3, 1, 2), "labels": labels.astype("u1" if name == "STL10" else "i8")}
    dataset = object.__new__(getattr(torchvision.datasets, name))
    vars(dataset).update(contents, transform=transform, target_transform=target_transform)
    return dataset


class OwnDataset(torch.utils.data.Dataset):
    """The dataset that most people write."""

    def __init__(self, paths, transform, load=None):
        self.paths, self.transform, self.load = list(paths), transform, load

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        image = self.load(self.paths[index]) if self.load else Image.open(self.paths[index]).convert("RGB")
        return self.transform(image), index


def to_floats(module):
    return [v1.ToTensor()] if module is v1 else [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]


def training(module=v1, size=24, *more):
    crop = module.RandomResizedCrop(size, antialias=True)
    return module.Compose([crop, module.RandomHorizontalFlip(), *more, *to_floats(module), module.Normalize(MEAN, STD)])


def _geometry(chance, module, on_pillow):
    size = lambda: (chance.randint(1, 60), chance.randint(1, 60))
    resizing = {
        "interpolation": chance.choice(FILTERS + FILTERS_OF_PILLOW if on_pillow else FILTERS[1:]),
        "antialias": True,
    }
    padding = chance.choice([chance.randint(0, 6), *([chance.randint(0, 6) for _ in range(n)] for n in (1, 2, 4))])
    fill = {
        "fill": chance.choice([0, 0, 77, (9, 99, 199) if on_pillow else 255]),
        "padding_mode": chance.choice(PAD_MODES),
    }
    ratio = chance.choice([(3 / 4, 4 / 3), (1.0, 1.0), (0.2, 3.0)])
    makers = [
        lambda: module.Resize(size(), **resizing),
        lambda: module.Resize(chance.randint(2, 60), max_size=chance.choice([None, 70]), **resizing),
        lambda: module.RandomResizedCrop(size(), (chance.uniform(0.01, 0.9), 1.0), ratio, **resizing),
        lambda: module.CenterCrop(size()),
        lambda: module.RandomCrop(size(), chance.choice([None, padding]), chance.random() < 0.8, **fill),
        lambda: module.Pad(padding, **fill),
        lambda: module.RandomHorizontalFlip(chance.random()),
        lambda: module.RandomVerticalFlip(),
    ]
    return chance.choice(makers)()


def _on_pillow(chance, module):
    amounts = [chance.choice([0, chance.uniform(0, most)]) for most in (1.5, 1.5, 1.5, 0.5)]
    augmenting = {"interpolation": chance.choice(FILTERS), "fill": chance.choice([None, 128])}
    turning = {"interpolation": chance.choice(FILTERS), "fill": chance.choice([0, 128, (9, 99, 199)])}
    moving = [(chance.random(), 0.2), (0.5, 1.7), chance.choice([20, (-9, 5), (0, 9, -30, 4)])]
    blurring = lambda: module.GaussianBlur(chance.choice([1, 3, (5, 9), 23]), chance.choice([(0.1, 2.0), 7.0]))
    makers = [
        *[lambda: _geometry(chance, module, True)] * 6,
        *[lambda: module.ColorJitter(*amounts)] * 2,
        lambda: module.Grayscale(chance.choice([1, 3])),
        lambda: module.RandomGrayscale(0.4),
        lambda: module.RandomApply([_on_pillow(chance, module) for _ in range(2)], chance.random()),
        lambda: module.Compose([_on_pillow(chance, module)]),
        lambda: module.TrivialAugmentWide(**augmenting),
        lambda: module.RandAugment(chance.randint(1, 3), chance.randint(0, 30), **augmenting),
        lambda: module.RandomRotation(chance.choice([0, 15, 180, (90, 90), (-700, 10)]), **turning),
        lambda: module.RandomAffine(
            chance.choice([0, 30]), *(chance.choice([None, each]) for each in moving), **turning
        ),
        lambda: module.RandomPerspective(chance.choice([0.1, 0.5, 1.0]), 0.8, **turning),
        lambda: module.Compose([module.Resize(chance.choice([(33, 70), (9, 8)]), antialias=True), blurring()]),
        blurring,
        lambda: module.Lambda(lambda image: image.rotate(float(torch.rand(1)) * 20)),
    ]
    return chance.choice(makers)()


def random_chain(chance, last_size=None):
    """Most chains end in a tensor. With `last_size`, all do, and of that size."""
    module = chance.choice([v1, v2])
    some = lambda most, make: [make() for _ in range(chance.randint(0, most))]
    chain = some(3, lambda: _on_pillow(chance, module))
    if last_size:
        chain.append(module.RandomResizedCrop(last_size, antialias=True))
    elif chance.random() < 0.1:
        return module.Compose([*chain, module.Resize(20, antialias=True)])
    dtype = chance.choice([torch.float32] * 3 + [torch.float16, torch.bfloat16, torch.float64])
    convert = v1.ConvertImageDtype(dtype) if module is v1 else v2.ToDtype(dtype, scale=chance.random() < 0.8)
    on_tensors = lambda: module.RandomHorizontalFlip() if last_size else _geometry(chance, module, False)
    if chance.random() < 0.3:
        chain.append(v1.ToTensor())
    else:
        chain += [module.PILToTensor() if module is v1 or chance.random() < 0.3 else v2.ToImage(), *some(2, on_tensors)]
        if chance.random() < 0.15:
            return module.Compose(chain)
        chain.append(convert)
    erasing = lambda: module.RandomErasing(
        0.7, value=chance.choice([0, 0.25, -3, "random"]), inplace=chance.random() < 0.3
    )
    makers = [on_tensors, erasing, *[lambda: module.Normalize([chance.random()], [0.3], chance.random() < 0.3)] * 2]
    return module.Compose(chain + some(3, lambda: chance.choice(makers)()))


def _exactly(value):
    """Adds what `assert_same` does not look at."""
    if isinstance(value, Image.Image):
        return [type(value), value.mode, value.size, sorted(value.info), value.tobytes()]
    if isinstance(value, torch.Tensor):
        return [value, value.stride()]
    return [_exactly(each) for each in value] if isinstance(value, list | tuple) else value


def outcome(dataset, native, seed=0, **options):
    return outcome_of(spawnloader.DataLoader(dataset, native=native, **options), seed)


def outcome_of(loader, seed):
    """The batches or errors of an epoch, the warnings, and the generators' states afterwards."""
    torch.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed)
    results = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warnings.simplefilter("ignore", ResourceWarning)
        warnings.simplefilter("ignore", DeprecationWarning)  # Pillow 9.3 has one for constants that torchvision uses.
        batches = iter(loader)
        while True:
            try:
                results.append(_exactly(next(batches)))
            except StopIteration:
                break
            except Exception as error:
                results.append((type(error), re.sub("0x\\w+", "", str(error).strip().rpartition("\n")[2])))
    states = torch.get_rng_state(), repr(random.getstate()), np.random.get_state()[1:]
    return results, sorted(str(each.message) for each in caught), states


def assert_as_stock(dataset, seed=0, **options):
    ours = outcome(dataset, True, seed, **options)
    assert_same(ours, outcome(dataset, False, seed, **options))
    return ours[0]


def assert_samples_as_stock(dataset, seed=0, **options):
    return assert_as_stock(dataset, seed, batch_size=None, collate_fn=lambda sample: sample, **options)


def python_steps(dataset):
    """The reason for each step that is not native."""
    steps = _pipelines.describe(dataset, torch.utils.data.default_collate, True)
    return {step.step: step.reason for step in steps if not step.is_native}


def check_random_case(seed, root):
    """Draws files and two chains, and compares single samples and whole batches."""
    blur._blurs_alike.cache_clear()  # Its answers hold for one vector path.
    chance = random.Random(seed)
    files = [random_jpeg(chance) for _ in range(4)] + [encoded(picture(53, 50, seed), "PNG")]
    paths = sorted(write_folder(root, files).glob("*/*")) * 2
    loaders = [None, None, Image.open, lambda path: Image.open(path).convert("L")]
    chain = random_chain(chance)
    try:
        assert_samples_as_stock(OwnDataset(paths, chain, chance.choice(loaders)), seed)
        chain = random_chain(chance, (chance.randint(1, 40), chance.randint(1, 40)))
        assert_as_stock(torchvision.datasets.ImageFolder(root, chain), seed, batch_size=3)
        assert_as_stock(array_dataset(chance.choice(["CIFAR10", "MNIST", "SVHN"]), chain, 4), seed, batch_size=4)
    except AssertionError as error:
        raise AssertionError(f"case {seed} differs in {chain}") from error
