"""Long comparisons of native pipelines with stock. Rare roundings show only in very many draws."""

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms as v1

import pictures
from spawnloader import _pipelines, _vision
from spawnloader._pipelines import files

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


@pytest.mark.parametrize("options", [{}, {"is_training": True, "auto_augment": "rand-m9-mstd0.5", "re_prob": 0.5}])
def test_timms_transforms(options, tmp_path):
    from timm.data import create_transform

    paths = sorted(pictures.write_folder(tmp_path, [pictures.encoded(pictures.picture(90, 120))] * 8).glob("*/*"))
    dataset = pictures.OwnDataset(paths, create_transform(64, **options))
    assert not {"MaybeToTensor", "Normalize", "Resize"} & pictures.python_steps(dataset).keys()
    pictures.assert_as_stock(dataset, batch_size=4)
