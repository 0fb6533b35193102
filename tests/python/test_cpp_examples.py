"""examples/cpp, which dev.py builds as a separate project against an install that it has moved."""

import re
import subprocess

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import datasets
from torchvision.transforms import functional

from spawnloader import DataLoader, NativeDataset
from support import EXAMPLES, FASHION_MNIST, PRESET

needs_jpeg = pytest.mark.skipif(PRESET == "msvc", reason="dev.py has libjpeg-turbo only for Linux and MinGW")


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


@needs_jpeg
def test_the_image_folder_matches_torchvision_on_the_same_crop(folder):
    files = {
        "b/plain.jpg": (photo(500, 375), {}),
        "b/SHOUTED.JPEG": (photo(1300, 900), {"subsampling": 0}),
        "b/deeper/progressive.jpg": (photo(333, 401), {"progressive": True}),
        "ä 猫/grey é.jpg": (photo(300, 200).convert("L"), {}),
        "ä 猫/cmyk.jpg": (photo(301, 200).convert("CMYK"), {}),
        "a/tiny.jpg": (photo(1, 1), {}),
        "a/strip.jpg": (photo(900, 7), {}),
    }
    for name, (picture, options) in files.items():
        (path := folder / "données" / name).parent.mkdir(parents=True, exist_ok=True)
        picture.save(path, **options)
    (folder / "données/a/notes.txt").touch()
    theirs = datasets.ImageFolder(folder / "données")
    loader = DataLoader(NativeDataset(EXAMPLES / "image_folder", folder / "données"), len(files), num_workers=1)
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(2, 3, 1, 1)
    torch.manual_seed(0)
    flips = set()
    for _ in range(6):
        [batch] = loader
        assert batch["label"].tolist() == theirs.targets
        for (picture, _), image, (*box, flip) in zip(theirs, batch["image"], batch["crop"].tolist(), strict=True):
            expected = functional.to_tensor(functional.resized_crop(picture, *box, [224, 224]))
            # Pillow rounds to bytes after each of its two passes.
            assert ((image * deviation + mean) - (expected.flip(-1) if flip else expected)).abs().max() < 2.5 / 255
            flips.add(flip)
    assert flips == {0, 1}


@needs_jpeg
@pytest.mark.parametrize(
    ("name", "cause"), [("cut.jpg", "truncated"), ("other.png", "Not a JPEG"), ("empty.jpg", "Empty")]
)
def test_the_image_folder_refuses_a_bad_file_by_name(name, cause, folder):
    (path := folder / "class" / name).parent.mkdir()
    photo(300, 300).save(path)
    if name != "other.png":
        path.write_bytes(path.read_bytes()[: -300 if name == "cut.jpg" else 0])
    with pytest.raises(RuntimeError, match=f"{name}: .*{cause}"):
        list(DataLoader(NativeDataset(EXAMPLES / "image_folder", folder), num_workers=1))
