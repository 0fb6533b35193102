"""timm's transforms. They draw from Python's and NumPy's generators, so their own code makes each choice."""

import copy
import dataclasses
import random
import sys
from collections.abc import Callable
from typing import Any

from PIL import Image

from spawnloader import _vision
from spawnloader._pipelines.engine import library_probes, steps, unchanged
from spawnloader._pipelines.engine.chosen import Chosen
from spawnloader._pipelines.engine.draft import Draft
from spawnloader._pipelines.engine.image_types import PILLOW
from spawnloader._pipelines.engine.recipe import Unsupported
from spawnloader._pipelines.libraries.registry import translates
from spawnloader._pipelines.libraries.torchvision import arguments, augment, values

_PACKAGE = "timm.data."
_AUGMENTATIONS = "timm.data.auto_augment"

# For anything but a tensor, these do the same as torchvision's.
translates("MaybeToTensor", "MaybePILToTensor", package=_PACKAGE)(values.to_tensor)


@dataclasses.dataclass
class _Crop(Chosen):
    get_params: Callable[[Any, Any, Any], tuple[int, ...]] = dataclasses.field(repr=False)
    area: steps.Range
    ratio: steps.Range
    scales: tuple[steps.Scale, ...]  # One for each interpolation.
    draws_scale: bool
    draws_in_python = True

    def choose(self, size: steps.Size, generator: _vision.Generator) -> list[Any]:
        box = self.get_params(Image.new("1", size[::-1], None), self.area, self.ratio)
        return [steps.Crop(box), random.choice(self.scales) if self.draws_scale else self.scales[0]]


@translates("RandomResizedCropAndInterpolation", package=_PACKAGE)
def _crop(draft: Draft, transform: Any, v2: bool) -> Draft | None:
    if draft.form != PILLOW:
        return None
    draws_scale = isinstance(transform.interpolation, tuple | list)
    names = map(arguments.interpolation, transform.interpolation if draws_scale else [transform.interpolation])
    size = arguments.size(transform.size)
    scales = tuple(steps.Scale(size, name, library_probes.pillow_resizer(name)) for name in names)
    area, ratio = arguments.bounds("scale", transform.scale), arguments.bounds("ratio", transform.ratio, 1e-6)
    if not scales:
        raise arguments.unusual("interpolation", transform.interpolation)
    return draft.with_steps(_Crop(transform.get_params, area, ratio, scales, draws_scale))


class _Recorder:
    """It goes through an augmentation in the place of an image, and lists what would be done to one."""

    def __init__(self, size: steps.Size) -> None:
        self.size = size[::-1]
        self.operations: list[Any] = []

    def add(self, operation: Any) -> "_Recorder":
        self.operations.append(operation)
        return self

    def transform(self, size: Any, method: int, matrix: Any, **options: Any) -> "_Recorder":
        if size != self.size or method != Image.Transform.AFFINE:
            raise arguments.unusual("method", method)
        return self.add(_blank_affine(**options)._replace(matrix=matrix))

    def rotate(self, degrees: float, **options: Any) -> "_Recorder":
        if degrees % 360 and not degrees % 90:
            raise Unsupported("Pillow may transpose the image instead")
        return self.add(augment.rotation(degrees, _blank_affine(**options)))


def _blank_affine(resample: Any, fillcolor: Any) -> steps.Affine:
    if type(fillcolor) is not tuple or max(arguments.lengths("fill", fillcolor, (3,), 0)) > 255:
        raise arguments.unusual("fill", fillcolor)
    return steps.Affine((1.0, 0.0, 0.0, 0.0, 1.0, 0.0), arguments.interpolation(int(resample)), fillcolor)


# These of timm's functions only call `transform` or `rotate`.
_MOVES = ("rotate", "shear_x", "shear_y", *(f"translate_{axis}_{kind}" for axis in "xy" for kind in ("abs", "rel")))
# For the others, the operation that follows from the strength.
_OPERATIONS: dict[str, Callable[..., Any]] = {
    "auto_contrast": lambda: steps.Tone("autocontrast"),
    "equalize": lambda: steps.Tone("equalize"),
    "invert": lambda: steps.Tone("solarize", 0),
    "solarize": lambda threshold: steps.Tone("solarize", threshold),
    "solarize_add": lambda added: steps.Tone("brighten_dark", arguments.length("add", added, 0)),
    "posterize": lambda bits: steps.Tone("posterize", arguments.length("bits", bits, -8)) if bits < 8 else None,
    "color": lambda factor: steps.Enhance("saturation", factor),
    "contrast": lambda factor: steps.Enhance("contrast", factor),
    "brightness": lambda factor: steps.Enhance("brightness", factor),
    "sharpness": lambda factor: steps.Enhance("sharpness", factor),
}


class _RecordingOperation:
    """It stands for an `AugmentOp`, whose attributes it reads at each call: schedules change them."""

    def __init__(self, operation: Any) -> None:
        self._operation = operation
        self._checked()

    def _checked(self) -> str:
        """The name of its function."""
        module, operation = sys.modules[_AUGMENTATIONS], self._operation
        if type(operation) is not module.AugmentOp or unchanged.is_foreign(operation.level_fn):
            raise Unsupported("it has an operation of its own")
        name = getattr(operation.aug_fn, "__name__", "")
        if getattr(module, name, None) is not operation.aug_fn or not (name in _OPERATIONS or name in _MOVES):
            raise Unsupported(f"its operation {operation.name} has no native form")
        return name

    def __call__(self, recorder: _Recorder) -> Any:
        twin = copy.copy(self._operation)
        if make := _OPERATIONS.get(self._checked()):
            twin.aug_fn = lambda _, *strength, **__: recorder.add(make(*strength))
        return twin(recorder)


def _recording(operations: Any) -> Any:
    is_list = type(operations) in (list, tuple)
    return [_recording(each) for each in operations] if is_list else _RecordingOperation(operations)


@dataclasses.dataclass
class _Augment(Chosen):
    description: str
    twin: Callable[[_Recorder], Any] = dataclasses.field(repr=False)  # The transform, with operations that record.
    draws_in_python = True

    def choose(self, size: steps.Size, generator: _vision.Generator) -> list[Any]:
        self.twin(recorder := _Recorder(size))
        return recorder.operations


@translates("RandAugment", "AutoAugment", package=_PACKAGE)
def _augment(draft: Draft, transform: Any, v2: bool) -> Draft | None:
    if (draft.form, draft.channels) != (PILLOW, 3):
        return None
    module = sys.modules[_AUGMENTATIONS]
    code = unchanged.check_module(module), unchanged.check_class(module.AugmentOp)
    twin, name = copy.copy(transform), "ops" if hasattr(transform, "ops") else "policy"
    setattr(twin, name, _recording(getattr(transform, name)))
    return draft._replace(code=(*draft.code, *code)).with_steps(_Augment(repr(transform), twin))
