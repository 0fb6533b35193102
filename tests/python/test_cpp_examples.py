"""examples/cpp, which dev.py builds as a separate project against an install that it has moved."""

import re
import subprocess

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import datasets
from torchvision import transforms as v1

import pictures
import png_files
from spawnloader import DataLoader, NativeDataset
from spawnloader._pipelines.cache import owner
from support import BUILT, EXAMPLES, FASHION_MNIST, PRESET


def run(program, *arguments):
    done = subprocess.run([EXAMPLES / program, *arguments], input="", capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_shortest_program(folder):
    assert run("shortest").split() == [str(number**2) for number in range(10)]


@pytest.mark.skipif(PRESET != "linux", reason="MinGW cannot link MSVC's libtorch")
def test_libtorch_learns_fashion_mnist():
    assert float(re.search(r"epoch 3: accuracy ([\d.]+)", run("train", FASHION_MNIST))[1]) > 0.8


def photo(width, height):
    coarse = np.random.default_rng(width).integers(0, 256, (height // 9 + 1, width // 9 + 1, 3), np.uint8)
    return Image.fromarray(coarse).resize((width, height))


def test_the_image_folder_gives_torchvisions_bytes(folder):
    files = {
        "b/plain.jpg": (photo(500, 375), {}),
        "b/SHOUTED.JPEG": (photo(1300, 900), {"subsampling": 0}),
        "b/deeper/progressive.jpg": (photo(333, 401), {"progressive": True}),
        "ä 猫/grey é.jpg": (photo(300, 200).convert("L"), {}),
        "ä 猫/cmyk.jpg": (photo(301, 200).convert("CMYK"), {}),
        "a/alpha.PNG": (photo(210, 150).convert("RGBA"), {}),
        "a/tiny.jpg": (photo(1, 1), {}),
        "a/strip.jpg": (photo(900, 7), {}),
    }
    for name, (picture, options) in files.items():
        (path := folder / "données" / name).parent.mkdir(parents=True, exist_ok=True)
        picture.save(path, **options)
    (folder / "données/a/notes.txt").touch()
    jitter = [v1.ColorJitter(0.4, 0.4, 0.4, 0.1), v1.Resize((60, 61), v1.InterpolationMode.NEAREST)]
    steps = [
        *(v1.Resize(90, v1.InterpolationMode.BICUBIC), v1.CenterCrop((100, 80)), v1.Pad(3, padding_mode="reflect")),
        *(v1.RandomCrop((70, 90), pad_if_needed=True), v1.RandomVerticalFlip()),
        *(v1.RandomRotation(20, v1.InterpolationMode.BILINEAR), v1.RandomAffine(10, (0.1, 0.2), (0.8, 1.2), 5)),
        *(v1.Resize(75, v1.InterpolationMode.LANCZOS), v1.RandomApply(jitter, 0.7)),
        *(v1.RandomApply([v1.Grayscale(3)], 0.1), v1.RandomGrayscale(0.2), v1.RandomResizedCrop((32, 40))),
        *(v1.RandomHorizontalFlip(), v1.ToTensor(), v1.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])),
        v1.RandomErasing(),
    ]
    theirs = datasets.ImageFolder(folder / "données", v1.Compose(steps))
    loader = DataLoader(NativeDataset(BUILT / "every_transform", folder / "données"), len(files), num_workers=1)
    torch.manual_seed(0)
    stored = []
    for epoch in range(6):
        [batch] = loader
        assert batch["label"].tolist() == theirs.targets
        for index, (image, seed) in enumerate(zip(batch["image"], batch["seed"].tolist(), strict=True)):
            torch.manual_seed(seed)
            assert torch.equal(image, theirs[index][0]), theirs.samples[index]
        stored.append(owner.counters())
        if epoch == 3:
            photo(500, 376).save(folder / "données/b/plain.jpg")
    # The small results are stored in the second epoch and found in the next two. So is the new file.
    assert 0 == stored[0].used < stored[1].used == stored[3].used < stored[5].used < 500 * 375 * 3
    assert stored[1].offered == stored[3].offered
    [batch] = DataLoader(NativeDataset(EXAMPLES / "image_folder", folder / "données"), len(files), num_workers=1)
    assert batch["image"].shape == (len(files), 3, 224, 224)


def test_the_image_folders_perspective_and_blur_are_torchvisions_but_for_rare_roundings(folder):
    root = pictures.write_folder(folder / "warped", [pictures.encoded(photo(90 + each, 70)) for each in range(40)])
    steps = [v1.Resize((64, 80)), v1.RandomPerspective(0.6, 0.8), v1.GaussianBlur(9), v1.PILToTensor()]
    theirs = datasets.ImageFolder(root, v1.Compose(steps))
    torch.manual_seed(0)
    [batch] = DataLoader(NativeDataset(BUILT / "every_transform", root), 40, num_workers=1)
    expected = [torch.manual_seed(seed) and theirs[index][0] for index, seed in enumerate(batch["seed"].tolist())]
    errors = (batch["image"].int() - torch.stack(expected)).abs()
    assert errors.max() <= 1 and errors.count_nonzero() < errors.numel() / 10_000


def test_the_image_folder_reads_every_kind_of_png_file_as_pillow_does(folder):
    root = pictures.write_folder(folder / "as they are", {f"{name}.png": data for name, data in png_files.every_kind()})
    theirs = datasets.ImageFolder(root, v1.PILToTensor())
    for index, sample in enumerate(DataLoader(NativeDataset(BUILT / "every_transform", root), num_workers=1)):
        assert torch.equal(sample["image"][0], theirs[index][0]), theirs.samples[index]
    assert index == len(theirs) - 1 > 50


@pytest.mark.parametrize("cache_bytes", [None, 0])
def test_the_image_folder_keeps_whole_images_for_random_crops(cache_bytes, folder):
    files = [pictures.encoded(photo(90, 70).convert(mode), kind) for mode in ("L", "RGB") for kind in ("JPEG", "PNG")]
    dataset = NativeDataset(EXAMPLES / "image_folder", pictures.write_folder(folder, files))
    loader, epochs = DataLoader(dataset, 4, num_workers=1, cache_bytes=cache_bytes), []
    for _ in range(4):
        torch.manual_seed(0)
        epochs += [batch["image"] for batch in loader]
    assert len(epochs) == 4 and all(torch.equal(each, epochs[0]) for each in epochs)
    assert owner.counters().used // (90 * 70) == (0 if cache_bytes == 0 else 1 + 1 + 3 + 3)


@pytest.mark.parametrize(
    ("mistake", "complaint"), [("size", "out of range"), ("order", "follow to_tensor"), ("deviation", "deviation of 0")]
)
def test_transforms_refuse_a_mistake(mistake, complaint):
    with pytest.raises(OSError, match=complaint):
        NativeDataset(BUILT / "every_transform", mistake)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("cut.jpg", "truncated"), ("cut.png", "truncated"), ("other.bmp", "neither"), ("empty.jpg", "neither")],
)
def test_the_image_folder_refuses_a_bad_file_by_name(name, cause, folder):
    (path := folder / "class" / name).parent.mkdir()
    photo(300, 300).save(path)
    if name != "other.bmp":
        path.write_bytes(path.read_bytes()[: -300 if name.startswith("cut") else 0])
    with pytest.raises(RuntimeError, match=f"{name}: .*{cause}"):
        list(DataLoader(NativeDataset(EXAMPLES / "image_folder", folder), num_workers=1))
