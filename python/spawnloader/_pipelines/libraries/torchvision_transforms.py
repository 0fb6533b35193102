"""Turns torchvision's transforms into steps and a table, one transform at a time."""

from typing import Any, NamedTuple

import numpy as np
import torch

from spawnloader import _native
from spawnloader._compat import vision_internals
from spawnloader._pipelines.engine import image_types, library_probes, rounding, steps, timm_crop, unchanged
from spawnloader._pipelines.engine.image_types import ARRAY, PILLOW, TENSOR, TV_IMAGE, ImageType
from spawnloader._pipelines.engine.recipe import ITEMS, Recipe, Unsupported
from spawnloader._pipelines.libraries import torchvision_arguments as arguments
from spawnloader._pipelines.libraries import torchvision_augment as augment

_CONVERSIONS = ("ToTensor", "PILToTensor", "ToImage")
# These map each value of a tensor by itself, so torch can compute a table for them.
_POINTWISE = ("Normalize", "ToDtype", "ConvertImageDtype", "ToImage", "ToPureTensor")
CONTAINERS = ("Compose", "RandomApply")
NAMES = frozenset(
    [
        *(*_CONVERSIONS, *_POINTWISE, *CONTAINERS, "ToPILImage", "Identity", "RandomErasing"),
        *("Resize", "CenterCrop", "RandomCrop", "RandomResizedCrop", "Pad"),
        *("RandomHorizontalFlip", "RandomVerticalFlip", "Grayscale", "RandomGrayscale", "RGB", "ColorJitter"),
        *("TrivialAugmentWide", "RandAugment", "RandomRotation", "RandomAffine"),
    ]
)
# For anything but a tensor, the first two do the same as torchvision's.
_OF_TIMM = {"MaybeToTensor": "ToTensor", "MaybePILToTensor": "PILToTensor", timm_crop.NAME: timm_crop.NAME}
_PAD_MODES = ("constant", "edge", "reflect", "symmetric")


class Draft(NamedTuple):
    """The translation of the transforms so far."""

    form: str
    channels: int
    steps: tuple[Any, ...] = ()
    # Once there is a tensor: what the values 0 to 255 have become, followed by the value of each erasure.
    values: Any = None
    code: tuple[unchanged.Code, ...] = ()  # It tells the classes' code from other code, for remembering probes.

    @classmethod
    def of(cls, kind: ImageType, code: unchanged.Code) -> "Draft":
        if kind.form in (PILLOW, ARRAY):
            return cls(kind.form, kind.channels, code=(code,))
        return cls(kind.form, kind.channels, (steps.BecomeTensor(),), _ramp(kind), (code,))

    def with_steps(self, *more: Any) -> "Draft":
        return self._replace(steps=self.steps + more)

    def recipe(self) -> Recipe:
        if (uniform := rounding.find_uniform()) is None:
            raise Unsupported("this torch draws random numbers in an unknown way")
        if self.values is None:
            return Recipe(self.steps, bytes(range(256)) * self.channels, ITEMS["uint8"], uniform)
        erasures = iter(range(256, self.values.shape[2]))
        finished = tuple(
            step._replace(value=_bytes(self.values[:, :, next(erasures)])) if isinstance(step, steps.Erase) else step
            for step in self.steps
        )
        item = ITEMS[str(self.values.dtype).removeprefix("torch.")]
        return Recipe(finished, _bytes(self.values[:, :, :256]), item, uniform)


def name_of(transform: Any) -> str:
    """The name of a transform that may have a native form, and "" for anything else."""
    cls = type(transform)
    if cls.__name__ in _OF_TIMM:
        return _OF_TIMM[cls.__name__] if unchanged.library_name(cls, "timm.data.") else ""
    return unchanged.library_name(cls, "torchvision.transforms.") if cls.__name__ in NAMES else ""


def extend(draft: Draft, transform: Any) -> Draft:
    """Adds a transform, or raises `Unsupported`."""
    cls = type(transform)
    if not (name := name_of(transform)):
        base = next((each.__name__ for each in cls.__mro__[1:] if each.__name__ in NAMES), "")
        raise Unsupported(f"it is a subclass of {base}" if base else "it has no native form")
    code = unchanged.check_class(cls)
    if vision_internals.has_hooks(transform):
        raise Unsupported("it has a hook")
    if replaced := [key for key, value in vars(transform).items() if callable(value) and hasattr(cls, key)]:
        raise Unsupported(f"its {replaced[0]} has been replaced")
    if name != "Compose":  # Its code is replaced by ours while a batch is fetched.
        draft = draft._replace(code=(*draft.code, code))
    try:
        return _translate(draft, transform, name, ".v2." in cls.__module__)
    except Unsupported:
        raise
    except Exception as error:
        raise Unsupported(f"it raises {type(error).__name__} for {draft.form}") from None


def _translate(draft: Draft, transform: Any, name: str, v2: bool) -> Draft:
    if name in CONTAINERS:
        return _container(draft, transform, name, v2)
    if name == "Identity":
        return draft
    if name == timm_crop.NAME:
        return _timm_crop(draft, transform)
    if draft.values is None and name in _CONVERSIONS:
        return _with_values(draft, transform(_ramp(ImageType(draft.form, draft.channels)))).with_steps(
            steps.BecomeTensor()
        )
    if draft.form == ARRAY and name == "ToPILImage" and transform.mode is None:
        return draft._replace(form=PILLOW)
    if draft.values is not None and name in _POINTWISE:
        if name == "Normalize":
            _require_one_per_channel(transform)
        return _with_values(draft, transform(draft.values.clone()))
    if draft.values is not None and name == "RandomErasing":
        return _erasing(draft, transform, v2)
    if any(isinstance(step, steps.Erase) for step in draft.steps):
        raise Unsupported("it follows RandomErasing")
    if draft.form != ARRAY and (found := _geometry(draft, transform, name, v2)):
        return draft.with_steps(*found)
    if draft.form == PILLOW and (coloured := _colour(draft, transform, name, v2)):
        return coloured
    raise Unsupported(f"it has no native form for {draft.form}")


def _ramp(kind: ImageType) -> Any:
    return image_types.make(kind, np.arange(256, dtype=np.uint8).repeat(kind.channels).reshape(1, 256, kind.channels))


def _bytes(tensor: Any) -> bytes:
    return bytes(_native.bytes_of(tensor.as_subclass(torch.Tensor).contiguous()))


def _with_values(draft: Draft, values: Any) -> Draft:
    shape = (draft.channels, 1, 256) if draft.values is None else draft.values.shape
    if type(values) not in (torch.Tensor, image_types.tv_image_type()) or values.shape != shape or values.requires_grad:
        raise Unsupported("it changes the shape or the type of the image")
    if values.dtype.is_complex or values.dtype is torch.bool or str(values.dtype).removeprefix("torch.") not in ITEMS:
        raise arguments.unusual("dtype", values.dtype)
    return draft._replace(form=TENSOR if type(values) is torch.Tensor else TV_IMAGE, values=values)


def _require_one_per_channel(transform: Any) -> None:
    for value in (transform.mean, transform.std):
        if isinstance(value, torch.Tensor) and value.is_shared():
            raise Unsupported("another process may change its mean or std")
        if (shape := torch.as_tensor(value).shape)[1:] not in ((), (1, 1)):
            raise Unsupported(f"its mean or std has the shape {tuple(shape)}")


def _container(draft: Draft, transform: Any, name: str, v2: bool) -> Draft:
    if not (children := vision_internals.children_of(transform)):
        raise Unsupported("its transforms are not a list")
    inner = draft
    for child in children:
        try:
            inner = extend(inner, child)
        except Unsupported as error:
            raise Unsupported(f"{type(child).__name__} in it runs in Python: {error}") from None
    if name == "Compose":
        return inner
    if inner.values is not draft.values or (inner.form, inner.channels) != (draft.form, draft.channels):
        raise Unsupported("it changes the type, the channels or the values of only some images")
    added = inner.steps[len(draft.steps) :]
    if added and isinstance(added[0], timm_crop.TimmCrop):
        raise Unsupported("it holds timm's crop")
    return inner._replace(
        steps=(*draft.steps, steps.Maybe(arguments.number("p", transform.p), len(added), not v2), *added)
    )


def _maybe(transform: Any) -> steps.Maybe:
    return steps.Maybe(arguments.number("p", transform.p), 1)


def _erasing(draft: Draft, transform: Any, v2: bool) -> Draft:
    if transform.value is None or isinstance(transform.value, str):
        raise arguments.unusual("value", "random")
    if transform.inplace and draft.values.dtype is torch.uint8:
        raise Unsupported("it writes to its input")
    given = transform.value if type(transform.value) in (list, tuple) else [transform.value]
    plain = draft.values.as_subclass(torch.Tensor)
    values = torch.cat([plain, plain[:, :, :1]], 2)
    values[:, :, -1:] = torch.tensor([arguments.number("value", each) for each in given])[:, None, None]
    erase = steps.Erase(arguments.bounds("scale", transform.scale), arguments.log_ratio(transform, v2), b"")
    return draft._replace(values=values.as_subclass(type(draft.values))).with_steps(_maybe(transform), erase)


def _has_bytes(draft: Draft) -> bool:
    """Whether the image still has its 8-bit values."""
    return draft.values is None or _bytes(draft.values) == bytes(range(256)) * draft.channels


def _keeps_black(draft: Draft) -> bool:
    return draft.values is None or not any(_bytes(draft.values[:, :, 0]))


def _pad(draft: Draft, transform: Any, v2: bool, sides: list[int], is_used: bool = True) -> steps.Pad:
    if (mode := transform.padding_mode) not in _PAD_MODES:
        raise arguments.unusual("padding_mode", mode)
    fill = arguments.fill(transform, v2, draft.channels, draft.form == PILLOW)
    if is_used and mode == "constant" and not _has_bytes(draft) and (transform.fill or not _keeps_black(draft)):
        raise Unsupported("it pads with a value that no 8-bit value becomes")
    left, top, right, bottom = sides
    return steps.Pad(left, top, right, bottom, mode, fill)


def _resizing(draft: Draft, transform: Any, v2: bool) -> tuple[str, str]:
    """The filter and the resizer."""
    name = arguments.interpolation(transform.interpolation)
    if transform.antialias is False or (draft.form != PILLOW and transform.antialias is not True):
        raise arguments.unusual("antialias", transform.antialias)
    if draft.form == PILLOW:
        return name, library_probes.pillow_resizer(name)
    if not (v2 and name in ("bilinear", "bicubic") and _has_bytes(draft) and draft.values.dtype is torch.uint8):
        raise Unsupported("of tensors, only v2's bilinear and bicubic resizing of uint8 has a native form")
    return name, library_probes.torch_resizer(name)


def _geometry(draft: Draft, transform: Any, name: str, v2: bool) -> list[Any]:
    match name:
        case "RandomHorizontalFlip" | "RandomVerticalFlip":
            return [_maybe(transform), steps.Flip(name == "RandomHorizontalFlip")]
        case "CenterCrop":
            return [steps.CenterCrop(arguments.size(transform.size), _keeps_black(draft))]
        case "Pad":
            return [_pad(draft, transform, v2, arguments.padding(transform.padding))]
        case "RandomCrop":
            return _random_crop(draft, transform, v2)
        case "RandomResizedCrop":
            scale = steps.Scale(arguments.size(transform.size), *_resizing(draft, transform, v2))
            area, ratio = arguments.bounds("scale", transform.scale), arguments.bounds("ratio", transform.ratio)
            return [steps.RandomResizedCrop(area, arguments.log_ratio(transform, v2), ratio, scale)]
        case "Resize":
            size, longest = arguments.lengths("size", transform.size, (1, 2)), transform.max_size
            if len(size) == 2 and longest is None:
                return [steps.Scale((size[0], size[1]), *_resizing(draft, transform, v2))]
            if len(size) == 2:
                raise arguments.unusual("max_size", longest)
            longest = 0 if longest is None else arguments.length("max_size", longest, size[0] + 1)
            return [steps.ScaleShortSide(size[0], longest, *_resizing(draft, transform, v2))]
    return []


def _timm_crop(draft: Draft, transform: Any) -> Draft:
    if draft.form != PILLOW or draft.steps:
        raise Unsupported("it has a native form only as the first step for a Pillow image")
    draws_scale = isinstance(transform.interpolation, tuple | list)
    names = map(arguments.interpolation, transform.interpolation if draws_scale else [transform.interpolation])
    size = arguments.size(transform.size)
    scales = tuple(steps.Scale(size, name, library_probes.pillow_resizer(name)) for name in names)
    area, ratio = arguments.bounds("scale", transform.scale), arguments.bounds("ratio", transform.ratio, 1e-6)
    if not scales:
        raise arguments.unusual("interpolation", transform.interpolation)
    return draft.with_steps(timm_crop.TimmCrop(transform.get_params, area, ratio, scales, draws_scale))


def _random_crop(draft: Draft, transform: Any, v2: bool) -> list[Any]:
    size, if_needed = arguments.size(transform.size), bool(transform.pad_if_needed)
    crop = steps.RandomCrop(size, _pad(draft, transform, v2, [0] * 4, if_needed), if_needed, v2)
    if transform.padding is None:
        return [crop]
    if not v2:
        return [_pad(draft, transform, v2, arguments.padding(transform.padding)), crop]
    left, right, top, bottom = arguments.lengths("padding", transform.padding, (4,), 0)
    return [crop._replace(pad=_pad(draft, transform, v2, [left, top, right, bottom]))]


def _affine(draft: Draft, transform: Any, name: str, v2: bool) -> Any:
    for key in ("center", "expand"):
        if (value := getattr(transform, key, None)) is not None and value is not False:
            raise arguments.unusual(key, value)
    degrees = arguments.bounds("degrees", transform.degrees, -1e6)
    blank = arguments.blank_affine(transform, v2, draft.channels)
    if name == "RandomRotation":
        return steps.RandomRotation(degrees, blank)
    translate, scale, shear = transform.translate, transform.scale, transform.shear
    if translate is not None:
        across, down = (arguments.bounds("translate", (0, each), 0, 1)[1] for each in translate)
        translate = across, down
    shears = [] if shear is None else [shear[:2], shear[2:]] if len(shear) == 4 else [shear]
    shear_x, shear_y, *_ = *(arguments.bounds("shear", each, -1e6) for each in shears), None, None
    scale = None if scale is None else arguments.bounds("scale", scale)
    return steps.RandomAffine(degrees, translate, scale, shear_x, shear_y, blank, v2)


def _colour(draft: Draft, transform: Any, name: str, v2: bool) -> Draft | None:
    match name:
        case "Grayscale" if transform.num_output_channels in image_types.MODES:
            channels = int(transform.num_output_channels)
            return draft._replace(channels=channels).with_steps(steps.Grayscale(channels))
        case "RandomGrayscale":
            return draft.with_steps(_maybe(transform), steps.Grayscale(draft.channels))
        case "RGB" if draft.channels == 3:
            return draft
        case "ColorJitter":
            limits = {"brightness": (0, 1e3), "contrast": (0, 1e3), "saturation": (0, 1e3), "hue": (-0.5, 0.5)}
            given = {key: getattr(transform, key) for key in limits}
            ranges = (
                None if value is None else arguments.bounds(key, value, *limits[key]) for key, value in given.items()
            )
            return draft.with_steps(steps.ColorJitter(tuple(ranges)))
        case "RandomRotation" | "RandomAffine":
            return draft.with_steps(_affine(draft, transform, name, v2))
        case "TrivialAugmentWide" | "RandAugment":
            return draft.with_steps(*augment.translate(transform, v2, draft.channels))
    return None
