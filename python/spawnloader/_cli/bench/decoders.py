"""The other ways to load JPEG files quickly, each rewritten as its own documentation advises, and the limit.

All deliver normalised float32 batches of 3x224x224 on the CPU, with as many threads or processes as we have workers.
"""

import importlib
import math
import os
import random
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch

from spawnloader import _pipelines, _vision
from spawnloader._cli.bench import photos, sides
from spawnloader._cli.bench.measure import RATE
from spawnloader._pipelines.engine import files

BATCH_SIZE = 64
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
JITTER = "jitter"
Samples = list[tuple[str, int]]


def augmentations(recipe: str, module: Any) -> list[Any]:
    if recipe == "validation":
        return [module.Resize(256, antialias=True), module.CenterCrop(224)]
    steps = [module.RandomResizedCrop(224, antialias=True), module.RandomHorizontalFlip()]
    return [*steps, module.ColorJitter(0.4, 0.4, 0.4, 0.1)] if recipe == JITTER else steps


class _TorchvisionIo(torch.utils.data.Dataset[Any]):
    def __init__(self, samples: Samples, recipe: str) -> None:
        from torchvision.transforms import v2

        last = [v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD, inplace=True)]
        self._samples, self._transform = samples, v2.Compose([*augmentations(recipe, v2), *last])

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, index: int) -> Any:
        from torchvision import io

        path, label = self._samples[index]
        return self._transform(io.decode_jpeg(io.read_file(path), io.ImageReadMode.RGB)), label


class _SpdlIo:
    """FFmpeg decodes, crops and scales. It has no filter like ColorJitter, and its batches are channels-last."""

    def __init__(self, samples: Samples, recipe: str, workers: int) -> None:
        self._batches = [samples[start : start + BATCH_SIZE] for start in range(0, len(samples), BATCH_SIZE)]
        self._recipe, self._workers = recipe, workers
        self._scale = (1 / (255 * torch.tensor(STD))).repeat(224, 1)  # For a whole row, so that torch vectorises.
        self._offset = -(torch.tensor(MEAN) / torch.tensor(STD)).repeat(224, 1)
        self._load(self._batches[0][:1])  # This raises if FFmpeg is missing.

    def _filters(self, width: int, height: int) -> str:
        if self._recipe == "validation":
            side = min(width, height) * 224 // 256
            return f"crop={side}:{side},scale=224:224:flags=bilinear,format=rgb24"
        area, ratio = width * height * random.uniform(0.08, 1), math.exp(random.uniform(-0.288, 0.288))
        wide, high = min(width, round(math.sqrt(area * ratio))), min(height, round(math.sqrt(area / ratio)))
        crop = f"crop={wide}:{high}:{random.randint(0, width - wide)}:{random.randint(0, height - high)}"
        return f"{crop},scale=224:224:flags=bilinear{',hflip' * random.randrange(2)},format=rgb24"

    def _load(self, samples: Samples) -> Any:
        from spdl import io

        batch = torch.empty(len(samples), 224, 224, 3)
        for out, (path, _) in zip(batch, samples, strict=True):
            packets = io.demux_image(path)
            frames = io.decode_packets(packets, filter_desc=self._filters(packets.width, packets.height))
            out.copy_(io.to_torch(io.convert_frames(frames))).mul_(self._scale).add_(self._offset)
        return batch.permute(0, 3, 1, 2), torch.tensor([label for _, label in samples])

    def __iter__(self) -> Iterator[Any]:
        from spdl.pipeline import PipelineBuilder

        builder = PipelineBuilder().add_source(self._batches).pipe(self._load, concurrency=self._workers)
        pipeline = builder.add_sink(2 * self._workers).build(num_threads=self._workers)
        with pipeline.auto_stop():
            yield from pipeline


class _Dali:
    def __init__(self, samples: Samples, recipe: str, workers: int) -> None:
        from nvidia.dali import Pipeline, fn, types

        self._length = len(samples) // BATCH_SIZE
        self._pipeline = Pipeline(BATCH_SIZE, workers, device_id=None)
        with self._pipeline:
            paths, labels = map(list, zip(*samples, strict=True))
            data, label = fn.readers.file(files=paths, labels=labels, random_shuffle=True)
            if recipe == "validation":
                image, mirror = fn.resize(fn.decoders.image(data), resize_shorter=256), 0
            else:
                image = fn.decoders.image_random_crop(data, random_area=[0.08, 1], random_aspect_ratio=[3 / 4, 4 / 3])
                image, mirror = fn.resize(image, size=[224, 224]), fn.random.coin_flip()
            if recipe == JITTER:
                factors = {
                    name: fn.random.uniform(range=[0.6, 1.4]) for name in ("brightness", "contrast", "saturation")
                }
                image = fn.color_twist(image, hue=fn.random.uniform(range=[-36, 36]), **factors)
            mean, std = ([255 * value for value in values] for values in (MEAN, STD))
            image = fn.crop_mirror_normalize(
                image, crop=[224, 224], mean=mean, std=std, mirror=mirror, dtype=types.FLOAT
            )
            self._pipeline.set_outputs(image, label)
        self._pipeline.build()

    def __iter__(self) -> Iterator[Any]:
        for _ in range(self._length):
            yield [torch.from_numpy(np.asarray(each.as_tensor())) for each in self._pipeline.run()]


def peers(samples: Samples, recipe: str, workers: int) -> dict[str, Iterable[Any]]:
    """Those that are installed."""
    stock = sides.loaders(workers)[sides.STOCK]
    found = {"torchvision.io": stock(_TorchvisionIo(samples, recipe), BATCH_SIZE, True, persistent_workers=True)}
    for name, module, make in (("spdl.io", "spdl.io", _SpdlIo), ("dali", "nvidia.dali", _Dali)):
        try:
            if not (make is _SpdlIo and recipe == JITTER):
                importlib.import_module(module)
                found[name] = make(samples, recipe, workers)
        except (ImportError, RuntimeError) as error:
            print(f"  {name} is not run: {str(error).splitlines()[0]}", flush=True)
    return found


def limits(folder: Any, workers: int) -> dict[str, Callable[[], dict[str, float]]]:
    """Decoding alone, on as many cores as there are workers: ours of the needed parts, and Pillow's of whole files."""
    from PIL import Image

    standalone = _pipelines.standalone(folder, torch.utils.data.default_collate)
    assert standalone
    recipe = standalone.source.recipe  # type: ignore[union-attr]
    contents = [files.read(path) for path, _ in folder.samples[: 3 * BATCH_SIZE]]

    def needed_parts(seed: int) -> float:
        program, generator, seconds = recipe.program(), _vision.Generator(seed), 0.0
        out = bytearray(3 * 224 * 224 * 4)
        for data in contents:
            start = time.perf_counter()
            jpeg = _vision.open_jpeg(data, files.most_pixels())
            seconds += time.perf_counter() - start
            assert jpeg
            program.draw(jpeg.shape, files.most_pixels(), generator)
            seconds += program.render(jpeg, out, False, (), 0) or 0
        return seconds

    def whole_files(_: int) -> float:
        # A decoder that is fed directly parses nothing in Python, and releases the GIL.
        image, start = Image.new("RGB", photos.SIZE), time.perf_counter()
        for data in contents:
            image.frombytes(data, "jpeg", "RGB", "")
        return time.perf_counter() - start

    def rate(decode: Callable[[int], float]) -> dict[str, float]:
        count = min(workers, os.cpu_count() or 1)
        with ThreadPoolExecutor(count) as threads:
            return {RATE: sum(len(contents) / BATCH_SIZE / seconds for seconds in threads.map(decode, range(count)))}

    return {"the limit": lambda: rate(needed_parts), "libjpeg-turbo alone": lambda: rate(whole_files)}
