"""Long comparisons of native pipelines with stock. Rare roundings show only in very many draws."""

import random

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms as v1
from torchvision.datasets import ImageFolder

import pictures
from spawnloader import _pipelines, _vision
from spawnloader._pipelines.engine import files
from support import assert_same

CASES_PER_PATH = 150
CROPS_PER_PART = 250_000


@pytest.mark.parametrize("path", _vision.vector_paths())
def test_many_random_chains(path, tmp_path):
    first = 1000 + _vision.vector_paths().index(path) * CASES_PER_PATH
    _vision.use_vector_path(path)
    try:
        for seed in range(first, first + CASES_PER_PATH):
            pictures.check_random_case(seed, tmp_path / str(seed))
    finally:
        _vision.use_vector_path(_vision.vector_paths()[0])


@pytest.mark.parametrize("part", range(4))
def test_a_million_crops_are_in_stocks_places(part):
    """The images are large, because the last bit of torch's `exp` then moves a crop more often."""
    crop = v1.RandomResizedCrop(1, interpolation=v1.InterpolationMode.BILINEAR)
    dataset = pictures.array_dataset("CIFAR10", v1.Compose([crop, v1.ToTensor()]))
    standalone = _pipelines.standalone(dataset, torch.utils.data.default_collate)
    recipe = standalone.source.recipe
    # Half of the parts use the table of exp, and half ask torch.
    program = recipe.program(standalone.exp_tables if part % 2 else None)
    height, width = 3000 + part, 4000
    image, generator = Image.new("1", (width, height)), _vision.Generator(part)
    torch.manual_seed(part)
    for number in range(CROPS_PER_PART):
        top, left, high, wide = crop.get_params(image, crop.scale, crop.ratio)
        assert program.draw((3, height, width), files.most_pixels(), generator), number
        assert program.source_box() == (left, top, left + wide, top + high), number
    assert generator.state() == bytes(torch.get_rng_state().numpy())


@pytest.mark.parametrize("part", range(10))
def test_a_million_crops_of_files_have_stocks_pixels(part, tmp_path):
    """Stock's side decodes each file once, which halves the time."""
    chance = random.Random(part)
    crop = v1.RandomResizedCrop(9, interpolation=pictures.FILTERS[part % 3])
    root = pictures.write_folder(tmp_path, [pictures.random_jpeg(chance, 70) for _ in range(500)])
    folder = ImageFolder(root, v1.Compose([crop, v1.PILToTensor()]))
    images = [folder.loader(path) for path, _ in folder.samples]
    standalone = _pipelines.standalone(folder, torch.utils.data.default_collate)
    generator, program = _vision.Generator(part), standalone.source.recipe.program(standalone.exp_tables)
    contents, out = [files.read(path) for path, _ in folder.samples], bytearray(3 * 9 * 9)
    torch.manual_seed(part)
    for number in range(100_000):
        jpeg = _vision.open_jpeg(contents[number % 500], 70 * 70)
        expected = crop(images[number % 500]).tobytes()
        assert program.draw((3, *jpeg.shape[1:]), files.most_pixels(), generator), number
        assert program.render(jpeg, out, True, (), 0) is not None and out == expected, number
    assert generator.state() == bytes(torch.get_rng_state().numpy())


@pytest.mark.parametrize("path", _vision.vector_paths())
def test_hue_of_every_colour(path):
    numbers = np.arange(1 << 24, dtype="<u4").view(np.uint8).reshape(4096, 4096, 4)
    image = Image.fromarray(np.ascontiguousarray(numbers[..., :3]))
    _vision.use_vector_path(path)
    try:
        for hue in (-0.31, 0.07):
            jitter = v1.Compose([v1.ColorJitter(hue=(hue, hue))])
            dataset = pictures.OwnDataset([image], jitter, lambda each: each)
            assert list(pictures.python_steps(dataset)) == ["OwnDataset"]
            pictures.assert_samples_as_stock(dataset)
    finally:
        _vision.use_vector_path(_vision.vector_paths()[0])


@pytest.mark.parametrize(
    ("options", "in_python"),
    [
        ({}, set()),
        ({"is_training": True, "interpolation": "random"}, set()),
        ({"is_training": True, "interpolation": "bicubic", "use_prefetcher": True}, set()),
        ({"is_training": True, "auto_augment": "rand-m9-mstd0.5", "re_prob": 0.5}, {"RandomErasing"}),
        ({"is_training": True, "auto_augment": "rand-m9-mstd0.5-inc1", "interpolation": "random"}, set()),
        ({"is_training": True, "auto_augment": "rand-m20-mmax30-n4-mstd101", "interpolation": "nearest"}, set()),
        ({"is_training": True, "auto_augment": "rand-m7-tweights"}, set()),
        ({"is_training": True, "auto_augment": "original-mstd0.5"}, set()),
        ({"is_training": True, "auto_augment": "v0", "interpolation": "bicubic"}, set()),
        ({"is_training": True, "auto_augment": "3a"}, {"AutoAugment"}),
    ],
)
def test_timms_transforms(options, in_python, tmp_path):
    from timm.data import create_transform

    chance = random.Random(0)
    root = pictures.write_folder(tmp_path, [pictures.random_jpeg(chance) for _ in range(100)])
    transform = create_transform(64, **options)
    own = pictures.OwnDataset(sorted(root.glob("*/*")), transform)
    state = random.getstate()
    assert pictures.python_steps(own).keys() - {"RandomHorizontalFlip"} == {"OwnDataset", *in_python}
    assert random.getstate() == state
    pictures.assert_samples_as_stock(own)
    folder = ImageFolder(root, transform)
    assert bool(pictures.python_steps(folder)) == bool(in_python)
    pictures.assert_as_stock(folder, batch_size=10, shuffle=True)
    pictures.assert_as_stock(pictures.array_dataset("CIFAR10", transform, 40), batch_size=10)
    # A batch that Pillow must make after all starts again from the same states of the generators.
    next(root.glob("1/*")).write_bytes(pictures.encoded(pictures.picture(40, 40))[:-99])
    pictures.assert_as_stock(folder, batch_size=50)


def test_changes_to_timms_operations_are_followed():
    from timm.data import rand_augment_transform

    augment = rand_augment_transform("rand-m1-n3")

    def load(seed):
        for operation in augment.ops:
            operation.magnitude = seed % 11
        if seed == 60:
            augment.ops[0].aug_fn = lambda image, **_: image.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
        return pictures.picture(30, 40, seed)

    transform, first = v1.Compose([augment, v1.ToTensor()]), augment.ops[0].aug_fn
    dataset = pictures.OwnDataset(range(120), transform, load)
    assert list(pictures.python_steps(dataset)) == ["OwnDataset"]
    outcomes = []
    for native in (True, False):
        augment.ops[0].aug_fn = first
        outcomes.append(pictures.outcome(dataset, native, batch_size=8))
    assert_same(*outcomes)


def test_timms_crop_in_any_place(tmp_path):
    from timm.data.transforms import RandomResizedCropAndInterpolation

    for seed in range(40):
        chance = random.Random(seed)
        size, scale = (chance.randint(1, 50), chance.randint(1, 50)), (chance.uniform(0.001, 1), 1)
        crop = RandomResizedCropAndInterpolation(size, scale, (0.3, 2), chance.choice(["random", "nearest", "lanczos"]))
        before = chance.choice([[crop], [v1.Resize(40), crop], [v1.RandomApply([crop])], [v1.Compose([crop]), crop]])
        root = pictures.write_folder(tmp_path / str(seed), [pictures.random_jpeg(chance) for _ in range(8)])
        transform = v1.Compose([*before, *pictures.random_chain(chance).transforms])
        pictures.assert_samples_as_stock(pictures.OwnDataset(sorted(root.glob("*/*")), transform), seed)
