"""Native transforms give stock's values, types, strides and random draws. These run in the trainer, which is quick."""

import functools
import threading
import types

import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance, ImageOps
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import pictures
import spawnloader
from pictures import MEAN, STD, OwnDataset, assert_as_stock, assert_samples_as_stock, picture, python_steps, training
from spawnloader import _vision
from spawnloader._compat import torch_internals
from spawnloader._pipelines.engine import rounding, unchanged
from spawnloader._pipelines.libraries.torchvision import blur

CASES_PER_PATH = 12


def in_memory(transform, load=lambda seed: picture(45, 60, seed), length=8):
    return OwnDataset(range(length), transform, load)


@pytest.mark.parametrize("path", _vision.vector_paths())
def test_random_chains_on_each_vector_path(path, tmp_path, renders):
    first = _vision.vector_paths().index(path) * CASES_PER_PATH
    _vision.use_vector_path(path)
    try:
        for seed in range(first, first + CASES_PER_PATH):
            pictures.check_random_case(seed, tmp_path / str(seed))
    finally:
        _vision.use_vector_path(_vision.vector_paths()[0])
    assert renders["samples"] > 5 * CASES_PER_PATH and renders["batches"] > CASES_PER_PATH


RECIPES = {
    "training v1": lambda: training(v1),
    "training v2": lambda: training(v2),
    "jitter v1": lambda: training(v1, 24, v1.ColorJitter(0.4, 0.4, 0.4, 0.1)),
    "jitter v2": lambda: training(v2, 24, v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.4, 0.1)]), v2.RandomGrayscale()),
    "validation": lambda: v1.Compose([v1.Resize(32), v1.CenterCrop(28), v1.ToTensor(), v1.Normalize(MEAN, STD)]),
    "tensors as mean": lambda: v1.Compose([v1.ToTensor(), v1.Normalize(torch.tensor(MEAN), np.array(STD))]),
    "v2 on uint8": lambda: v2.Compose([v2.ToImage(), *training(v2).transforms, v2.ToPureTensor()]),
    "reference": lambda: v1.Compose([*training(v1, 24, v1.TrivialAugmentWide()).transforms, v1.RandomErasing(0.5)]),
    "RandAugment": lambda: training(v2, 24, v2.RandAugment(interpolation=v2.InterpolationMode.BILINEAR)),
    "perspective v1": lambda: training(v1, 24, v1.RandomPerspective(p=0.9)),
    "perspective v2": lambda: training(v2, 24, v2.RandomPerspective(0.7, 0.9, fill=(1, 2, 3))),
}


def resizes_bytes_as_floats():
    """torchvision does so without AVX2, and in version 0.16 also with AVX-512. That has no native form."""
    image = v1.PILToTensor()(picture(45, 60))
    resize = v2.Resize((20, 20), antialias=True)
    return torch.equal(resize(image), resize(image.float()).round().byte())


@pytest.mark.parametrize("name", RECIPES)
def test_usual_recipe_is_native_throughout(name, renders):
    dataset = in_memory(RECIPES[name](), length=16)
    by_floats = ["RandomResizedCrop"] if name == "v2 on uint8" and resizes_bytes_as_floats() else []
    assert list(python_steps(dataset)) == ["OwnDataset", *by_floats]
    assert_samples_as_stock(dataset)
    assert renders["samples"] >= 8


@pytest.mark.parametrize(
    ("load", "first"),
    [
        (lambda seed: np.array(picture(45, 60, seed)), [v1.ToPILImage(), *training(v1).transforms]),
        (lambda seed: np.array(picture(45, 60, seed, "L")), [v1.ToTensor(), v1.Normalize(0.5, 0.5)]),
        (lambda seed: v1.PILToTensor()(picture(45, 60, seed)), training(v2).transforms),
        (lambda seed: tv_tensors.Image(picture(45, 60, seed)).clone(), training(v2).transforms),
    ],
    ids=["array to Pillow", "grey array", "tensor", "tv image"],
)
def test_arrays_and_tensors_as_input(load, first, renders):
    assert_samples_as_stock(in_memory(v2.Compose(first), load))
    assert renders["samples"] >= 4


@pytest.mark.parametrize("mode", ["RGBA", "P", "1", "I;16", "F", "CMYK", "LA"])
def test_other_modes_are_left_to_pillow(mode):
    load = lambda seed: picture(20, 30, seed, "L").convert(mode)
    assert_samples_as_stock(in_memory(v1.Compose([v1.Resize(9), v1.ToTensor()]), load, 2))


def test_unknown_step_runs_in_python_between_native_ones(renders):
    noisy = lambda image: ImageEnhance.Color(image).enhance(float(torch.rand(1)))
    dataset = in_memory(v1.Compose([v1.RandomResizedCrop(20), noisy, v1.RandomHorizontalFlip(), v1.ToTensor()]))
    assert python_steps(dataset).keys() == {"OwnDataset", "<lambda>"}
    assert_samples_as_stock(dataset)
    assert renders["samples"] > len(dataset)


def test_image_keeps_the_exif_that_a_later_step_reads():
    def load(seed):
        image = picture(30, 40, seed)
        image.getexif()[274] = 6
        image.info["exif"] = image.getexif().tobytes()
        return image

    batches = assert_samples_as_stock(in_memory(v1.Compose([v1.Resize((9, 20)), ImageOps.exif_transpose]), load, 2))
    assert batches[0][0][2] == (9, 20)


class Inverted(v1.RandomHorizontalFlip):
    def forward(self, image):
        return ImageOps.invert(image)


def invert(*arguments, **_):
    return ImageOps.invert(next(each for each in arguments if isinstance(each, Image.Image)))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda steps, _: steps.__setitem__(1, Inverted()), "subclass"),
        (lambda steps, _: setattr(steps[1], "forward", invert), "replaced"),
        (lambda steps, _: steps[1].register_forward_hook(lambda _, __, image: invert(image)), "hook"),
        (lambda _, patch: patch.setattr(v1.RandomHorizontalFlip, "forward", invert), "patched"),
        (
            lambda _, patch: patch.setattr(
                v1.functional, "hflip", functools.wraps(v1.functional.hflip)(lambda i: invert(i))
            ),
            "patched",
        ),
        (lambda _, patch: patch.setattr(Image.Image, "transpose", invert), "patched"),
        (lambda _, patch: patch.setattr(v1.Compose, "__call__", lambda _, image: v1.ToTensor()(image)), "patched"),
    ],
    ids=["subclass", "instance", "hook", "class", "function", "Pillow", "Compose"],
)
def test_changed_code_runs_as_written(change, reason, monkeypatch):
    transform = training(v1)
    dataset = pictures.array_dataset("CIFAR10", transform)
    before = assert_as_stock(dataset, batch_size=12)
    change(transform.transforms, monkeypatch)
    after = assert_as_stock(dataset, batch_size=12)
    assert not torch.equal(before[0][0][0], after[0][0][0])
    assert any(reason in each for each in python_steps(dataset).values())


def test_a_patch_is_noticed_at_the_address_of_a_library_function_that_was_freed(monkeypatch):
    original, addresses = v1.Compose.__call__, set()
    monkeypatch.setattr(v1.Compose, "__call__", original)
    for _ in range(20):
        v1.Compose.__call__ = types.FunctionType(original.__code__, original.__globals__)
        addresses.add(id(v1.Compose.__call__))
        unchanged.check_class(v1.Compose)
    v1.Compose.__call__ = original
    patches = [types.FunctionType(invert.__code__, globals()) for _ in range(10_000)]
    v1.Compose.__call__ = next(each for each in patches if id(each) in addresses)
    assert any("patched" in each for each in python_steps(in_memory(training(v1))).values())


def test_step_that_fails_its_probe_warns_and_runs_in_python(monkeypatch):
    monkeypatch.setattr(v1.functional, "hflip", v1.functional.vflip)
    dataset = in_memory(training(v1))
    with pytest.warns(spawnloader.PerformanceWarning, match="RandomHorizontalFlip gives other results"):
        assert "other results" in python_steps(dataset)["RandomHorizontalFlip"]
    assert_samples_as_stock(dataset)


def test_probes_leave_the_generator_as_it_was():
    state = torch.get_rng_state()
    assert python_steps(pictures.array_dataset("CIFAR10", training(v1, 13))) == {}
    assert torch.equal(state, torch.get_rng_state())


def test_arguments_that_change_between_samples_are_followed():
    transform = v1.Compose([v1.Resize([8, 8]), v1.ToTensor(), v1.Normalize(torch.zeros(3), STD)])

    def load(seed):
        transform.transforms[0].size[0] = 8 + seed // 2
        transform.transforms[2].mean[1] = seed // 3
        return picture(20, 20, seed)

    batches = assert_samples_as_stock(in_memory(transform, load, 48))
    assert batches[-1][0][0].shape == (3, 31, 8)


def test_compose_made_for_each_sample_is_native(renders):
    assert_samples_as_stock(in_memory(lambda image: training(v2)(image)))
    assert renders["samples"] >= 4


def test_default_dtype_is_followed():
    torch.set_default_dtype(torch.float64)
    try:
        batches = assert_as_stock(pictures.array_dataset("CIFAR10", training(v1)), batch_size=12)
    finally:
        torch.set_default_dtype(torch.float32)
    assert batches[0][0][0].dtype is torch.float64


def test_classes_are_unchanged_outside_a_fetch_and_other_threads_get_stock(renders):
    originals = v1.Compose.__call__, v2.Compose.forward
    transform, results = training(v1), []

    def in_thread(image):
        thread = threading.Thread(target=lambda: results.append(transform(image)))
        thread.start()
        thread.join()
        return results.pop()

    assert_samples_as_stock(in_memory(in_thread))
    assert renders["samples"] == 0 and (v1.Compose.__call__, v2.Compose.forward) == originals


def test_table_of_exp_agrees_with_single_calls_to_torch():
    uniform, bounds = rounding.find_uniform(), tuple(torch.tensor([3 / 4, 4 / 3]).log().tolist())
    from_table = rounding.exp_reader(_vision.TorchMath(*uniform), {bounds: rounding.exp_table(uniform, bounds)})
    numbers = (torch.rand(3000, generator=torch.Generator().manual_seed(5)) * 2**24).long().tolist()
    generator = torch.Generator().manual_seed(5)
    for number in numbers:
        ratio = torch.exp(torch.empty(1).uniform_(*bounds, generator=generator))
        assert from_table(bounds, number) == bool(ratio.view(torch.int32) & 1)


@pytest.mark.parametrize("path", _vision.vector_paths())
def test_convolution_adds_up_its_terms_in_order(path):
    chance = np.random.default_rng(0)
    _vision.use_vector_path(path)
    try:
        for planes, height, width, channels, *window in chance.integers(1, (3, 5, 130, 4, 6, 6), (40, 6)):
            # Products of such numbers are exact, so that only the sums round, with a fused multiplication or without.
            source = chance.integers(0, 4096, (planes, height + window[0] - 1, width + window[1] - 1, channels))
            weights, out = (
                chance.integers(0, 4096, window).astype("f"),
                np.empty((planes, height, width, channels), "f"),
            )
            expected = np.zeros_like(out)
            for (y, x), weight in np.ndenumerate(weights):
                expected += source[:, y : y + height, x : x + width].astype("f") * weight
            _vision.convolve(source.astype("f"), weights, out)
            assert np.array_equal(out, expected)
    finally:
        _vision.use_vector_path(_vision.vector_paths()[0])


@pytest.mark.parametrize("is_right", [True, False])
@pytest.mark.parametrize("module", [v1, v2])
def test_blur_gives_torchs_bits_whether_or_not_the_extension_does(module, is_right, monkeypatch):
    convolve, runs = _vision.convolve, []

    def counted(source, weights, out):
        runs.append(convolve(source, weights, out))
        out.flat[-1] += not is_right

    monkeypatch.setattr(_vision, "convolve", counted)
    step = module.GaussianBlur((5, 7))
    for steps in ([step, v1.ToTensor()], [v1.ToTensor(), step], [v1.Grayscale(), v1.PILToTensor(), step]):
        assert_samples_as_stock(in_memory(module.Compose(steps), lambda seed: picture(70, 90, seed)))
    assert len(runs) >= 3 if is_right else len(runs) == 3
    assert "convolution is native" in python_steps(in_memory(module.Compose([step])))["GaussianBlur"]


def test_a_failure_of_the_native_convolution_costs_only_time_and_is_shown(monkeypatch):
    monkeypatch.setattr(_vision, "convolve", lambda *_: 1 / 0)
    dataset = in_memory(v1.Compose([v1.ToTensor(), v1.GaussianBlur(5)]), lambda seed: picture(70, 90, seed))
    assert_samples_as_stock(dataset)
    loader = spawnloader.DataLoader(dataset, 2)
    list(loader)
    assert "conv2d 0.000 s, because the native one failed: ZeroDivisionError" in str(loader.stats())


@pytest.mark.parametrize("module", [v1, v2])
def test_folder_with_perspective_and_blur_is_made_in_whole_batches(module, tmp_path, renders):
    blur._blurs_alike.cache_clear()
    more = module.RandomPerspective(0.8), module.RandomApply([module.GaussianBlur(9)])
    root = pictures.write_folder(tmp_path, [pictures.encoded(picture(80, 90, seed)) for seed in range(48)])
    folder = ImageFolder(root, training(module, 64, *more), target_transform=lambda label: label + 1)
    assert_as_stock(folder, batch_size=12)
    # Whether torch convolves as the extension does depends on the processor.
    if blur._blurs_alike(module is v2, (64, 64, 3), (9, 9), torch_internals.convolution_settings()):
        assert python_steps(folder) == {} and renders["batches"] == 4
    else:
        assert "in another way" in python_steps(folder)["RandomApply"]
    assert_as_stock(folder, batch_size=12, num_workers=1)


def test_blur_of_an_unexpected_size_is_left_to_torch():
    transform = v1.Compose([v1.Resize((20, 30)), v1.RandomApply([v1.Pad(1)], 0.02), v1.GaussianBlur(5), v1.ToTensor()])
    samples = assert_samples_as_stock(in_memory(transform, length=200))
    assert {sample[0][0].shape for sample in samples} == {(3, 20, 30), (3, 22, 32)}
