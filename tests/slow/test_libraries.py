"""Objects of real packages, opened in the trainer. Each is read in a worker, and the trainer serves none of them."""

import os

import numpy as np
import pytest
import torch

import spawnloader
from support import assert_same, in_worker, run_python, write

pytestmark = [
    pytest.mark.usefixtures("folder"),
    pytest.mark.timeout(900),
    pytest.mark.filterwarnings("error::spawnloader.PerformanceWarning"),
]
PIXELS = np.random.default_rng(0).integers(0, 256, (256, 256, 3), np.uint8)


def check(read):
    """The worker goes first, because reading may move the trainer's position."""
    assert_same(in_worker(read), read())


def test_rasterio():
    import rasterio

    profile = {"driver": "GTiff", "width": 256, "height": 256, "count": 1, "dtype": "uint8"}
    with rasterio.open("höhe.tif", "w", transform=rasterio.Affine.scale(2), **profile) as file:
        file.write(PIXELS[..., 0], 1)
        file.build_overviews([2])
    with rasterio.open("höhe.tif") as whole, rasterio.open("höhe.tif", overview_level=0) as half:
        check(lambda: (whole.read(1, window=((3, 9), (0, 5))), half.read(1), tuple(half.transform)))


def test_openslide():
    import openslide
    import rasterio

    profile = {"width": 256, "height": 256, "count": 3, "dtype": "uint8", "tiled": True, "photometric": "RGB"}
    with rasterio.open("slide.tif", "w", "GTiff", transform=rasterio.Affine.scale(2), **profile) as file:
        file.write(PIXELS.transpose(2, 0, 1))
    with openslide.OpenSlide("slide.tif") as slide:
        assert_same(in_worker(lambda: np.array(slide.read_region((4, 2), 0, (8, 6)))[..., :3]), PIXELS[2:8, 4:12])


def test_netcdf_keeps_its_masking_and_scaling():
    import netCDF4

    with netCDF4.Dataset("air.nc", "w") as file:
        group = file.createGroup("surface")
        group.createDimension("time", 3)
        variable = group.createVariable("heat", "i2", ("time",))
        variable.scale_factor = 0.5
        variable[:] = [1, 2, 3]
    with netCDF4.Dataset("air.nc") as file:
        variable = file["surface/heat"]
        variable.set_auto_maskandscale(False)
        assert in_worker(lambda: (variable[:].tolist(), file["surface/heat"] is variable)) == ([2, 4, 6], True)


def test_soundfile_keeps_its_position():
    import soundfile

    soundfile.write("tön.flac", np.linspace(-1, 1, 1000), 8000)
    with soundfile.SoundFile("tön.flac") as sound:
        sound.seek(400)
        check(lambda: (sound.read(10), sound.samplerate))


def test_opencv():
    import cv2

    writer = cv2.VideoWriter("clip.avi", cv2.VideoWriter_fourcc(*"MJPG"), 10, (256, 256))
    for shift in range(5):
        writer.write(np.roll(PIXELS, 9 * shift, 0))
    writer.release()
    capture, equaliser = cv2.VideoCapture("clip.avi"), cv2.createCLAHE(3.0, (4, 2))
    capture.set(cv2.CAP_PROP_POS_FRAMES, 2)
    check(lambda: (capture.read()[1], equaliser.apply(PIXELS[..., 0] // 4)))
    capture.release()


def test_the_top_level_does_not_write_again_through_hdf5_opencv_or_arrow():
    write(
        "prepares.py",
        """
        import contextlib, cv2, h5py, numpy as np, pyarrow, pyarrow.parquet

        def prepare():
            for write in (
                lambda: h5py.File("a.h5", "w").close(),
                lambda: cv2.imwrite("a.png", np.zeros((2, 2), "u1")),
                lambda: pyarrow.parquet.write_table(pyarrow.table({"a": [1]}), "a.parquet"),
            ):
                with contextlib.suppress(Exception):
                    write()
            return 3

        class Data:
            size = prepare()
        """,
    )
    import prepares

    names = ("a.h5", "a.png", "a.parquet")
    assert all(map(os.path.getsize, names))
    paths = [write(name, "newer") for name in names]
    assert in_worker(lambda: prepares.Data().size) == 3
    assert [path.read_text() for path in paths] == ["newer"] * 3


def test_opencv_works_from_a_target_install():
    import shutil

    import cv2

    home = os.path.dirname(os.path.dirname(cv2.__file__))
    for name in os.listdir(home):
        if name == "cv2" or name.startswith("opencv_"):
            shutil.copytree(os.path.join(home, name), os.path.join("libs", name))
    script = """
        import cv2, numpy as np, spawnloader
        sample = lambda _: (cv2.resize(np.ones((4, 4), "u1"), (2, 3)).shape, "libs" in cv2.__file__)
        print(*spawnloader.DataLoader([0], num_workers=1, collate_fn=sample))
    """
    assert run_python(write("script.py", script), env={"PYTHONPATH": os.path.abspath("libs")})[0] == "((3, 2), True)\n"


def test_monai_inverts_a_batch_from_workers():
    from monai import data, transforms

    spawnloader.install()
    steps = transforms.Compose([transforms.RandFlipd("image", 1.0, 0), transforms.SpatialPadd("image", (6, 6))])
    images = [{"image": data.MetaTensor(torch.rand(1, 4, 4))} for _ in range(2)]
    [batch] = data.DataLoader(data.Dataset(images, steps), batch_size=2, num_workers=1)
    assert batch["image"].shape == (2, 1, 6, 6)
    for item, original in zip(data.decollate_batch(batch), images):
        assert torch.equal(steps.inverse(item)["image"], original["image"])


def test_a_data_frames_object_columns_arrive_and_so_do_changes():
    import pandas

    paths = pandas.Series([f"{number}.jpg" for number in range(50_000)], dtype=object)
    frame = pandas.DataFrame({"path": paths, "label": np.arange(50_000)})
    for text in ("7.jpg", "changed"):
        frame.loc[7, "path"] = text
        assert in_worker(lambda: (frame.iloc[7]["path"], frame["path"].dtype.kind)) == (text, "O")
