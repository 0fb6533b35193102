"""Every private name of torchvision, Pillow and `torch.nn` that native pipelines use. It imports none of them."""

import sys
from collections.abc import Iterator
from typing import Any

_V2 = "torchvision.transforms.v2"
_TRANSFORM_MODULES = (
    *(f"torchvision.transforms.{name}" for name in ("transforms", "autoaugment", "functional")),
    *(f"torchvision.transforms._functional_{name}" for name in ("pil", "tensor")),
    *(f"{_V2}.{name}" for name in ("functional", "_utils", "_transform")),
    *(f"{_V2}.functional._{name}" for name in ("augment", "color", "geometry", "meta", "misc", "type_conversion")),
    *("PIL.ImageEnhance", "PIL.ImageOps"),
)
# Libraries add their own members to these namespaces, so only the ones that transforms call are listed.
_TRANSFORM_NAMES = {
    "torch": "rand randint randperm empty exp log linspace from_numpy round",
    "torch.nn.functional": "interpolate pad",
    "PIL.Image": "new blend merge fromarray",
    "PIL.Image:Image": "convert copy crop filter histogram load paste point resize rotate split tobytes transform "
    "transpose __array_interface__",
}
WARP_METHOD = "_Image__transformer"  # Of `Image`. `transform` calls it on the new image.
BLURRING_MODULES = ("torchvision.transforms._functional_tensor", f"{_V2}.functional._misc")  # Of v1 and v2.
_IMAGE_NAMES = {
    "PIL.Image": "frombytes new _getdecoder _getencoder",
    "PIL.Image:Image": "convert copy crop frombytes load reduce resize tobytes transform transpose im _crop _new "
    + WARP_METHOD,
    "PIL.ImageFile:ImageFile": "__init__ load load_prepare load_end",
}
_JPEG_NAMES = {"PIL.JpegImagePlugin:JpegImageFile": "convert load load_read load_prepare load_end"}
_OPENING_NAMES = {
    "builtins": "open",
    "PIL.Image": "open _decompression_bomb_check",
    "PIL.JpegImagePlugin:JpegImageFile": "__init__ _open",
    "torchvision.datasets.folder": "default_loader pil_loader",
}
OPEN_METHOD = "_open"  # Of an image file's class.
# The attributes of an image file that do not follow from its content, or that are made on first use.
LOADED_APART = frozenset(["im", "_im", "fp", "_fp", "_exclusive_fp", "filename", "map", "_exif"])
_DRAFT = ("tile", "decoderconfig", "mode", "_mode", "_size")
_OPERATORS = ("decode_image", "decode_jpeg", "decode_png", "decode_webp", "decode_gif")
_MODULE_CALL = ("__call__", "_call_impl", "_wrapped_call_impl", "__getattr__")
_HOOKS = ("forward_hooks", "forward_pre_hooks", "backward_hooks", "backward_pre_hooks")


def _named(table: dict[str, str]) -> Iterator[tuple[str, dict[str, Any]]]:
    for place, names in table.items():
        module, _, cls = place.partition(":")
        if (owner := sys.modules.get(module)) is not None:
            namespace = vars(getattr(owner, cls) if cls else owner)
            yield place.replace(":", "."), {name: namespace.get(name) for name in names.split()}


def transform_code() -> Iterator[tuple[str, dict[str, Any]]]:
    for name in _TRANSFORM_MODULES:
        if (module := sys.modules.get(name)) is not None:
            yield name, {key: value for key, value in vars(module).items() if callable(value)}
    yield from _named(_TRANSFORM_NAMES)


def image_code() -> Iterator[tuple[str, dict[str, Any]]]:
    return _named(_IMAGE_NAMES)


def folder_code() -> Iterator[tuple[str, dict[str, Any]]]:
    yield from _named(_IMAGE_NAMES | _JPEG_NAMES)
    yield from _named(_OPENING_NAMES)
    yield "PIL.Image.OPEN", {"JPEG": sys.modules["PIL.Image"].OPEN.get("JPEG", [None])[0]}


def members_of(cls: type) -> dict[str, Any]:
    """The members that a call to an instance may reach. Frameworks add methods to `nn.Module` that none does."""
    if cls.__module__ == "torch.nn.modules.module":
        return {name: vars(cls).get(name) for name in _MODULE_CALL}
    return {name: value for name, value in vars(cls).items() if name not in ("__init__", "__repr__", "download")}


def has_hooks(transform: Any) -> bool:
    attributes = vars(transform)
    return any(attributes.get(f"_{name}") for name in _HOOKS) or attributes.get("_compiled_call_impl") is not None


def has_global_hooks() -> bool:
    hooks = vars(sys.modules["torch.nn.modules.module"])
    return bool(hooks["_global_forward_hooks"] or hooks["_global_forward_pre_hooks"])


def keeps_tensor_subclass() -> bool:
    """Whether `tv_tensors.set_return_type` has made operations on an `Image` return an `Image`."""
    helpers = sys.modules.get("torchvision.tv_tensors._torch_function_helpers")
    return helpers is not None and bool(helpers._must_return_subclass())


def children_of(container: Any) -> list[Any] | None:
    """The transforms of a `Compose` or `RandomApply`, or None if iterating them may run the user's code."""
    children: Any = getattr(container, "transforms", None)
    return list(children) if type(children) in (list, tuple, sys.modules["torch.nn"].ModuleList) else None


def v2_fill(transform: Any) -> dict[Any, Any]:
    return dict(transform._fill)


def v2_log_ratio(transform: Any) -> Any:
    return transform._log_ratio


def augmentation_space(transform: Any, v2: bool, side: int) -> dict[str, tuple[Any, bool]]:
    """For each effect, its strengths for a square image (None if it has none), and whether it has a sign."""
    bins = transform.num_magnitude_bins
    if v2:
        return {
            name: (make(bins, side, side), signed) for name, (make, signed) in transform._AUGMENTATION_SPACE.items()
        }
    size = [(side, side)] if hasattr(transform, "num_ops") else []
    space = transform._augmentation_space(bins, *size)
    return {name: (strengths if strengths.ndim else None, signed) for name, (strengths, signed) in space.items()}


def inverse_shear_matrix(degrees: list[float]) -> list[float]:
    functional = sys.modules["torchvision.transforms.functional"]
    return list(functional._get_inverse_affine_matrix([0.0, 0.0], 0.0, [0.0, 0.0], 1.0, degrees))


def perspective_coefficients(starts: list[list[int]], ends: list[list[int]]) -> list[float]:
    return list(sys.modules["torchvision.transforms.functional"]._get_perspective_coeffs(starts, ends))


def blur_weights(v2: bool, window: tuple[int, int], sigma: float) -> Any:
    """A contiguous float32 tensor of the window's height and width."""
    torch = sys.modules["torch"]
    make = sys.modules[BLURRING_MODULES[v2]]._get_gaussian_kernel2d
    return make([window[1], window[0]], [sigma, sigma], dtype=torch.float32, device=torch.device("cpu")).contiguous()


def core_attribute() -> str:
    """The name of the attribute in which an image of Pillow holds its pixels."""
    return "_im" if "_im" in vars(sys.modules["PIL.Image"].Image()) else "im"


def image_over(core: Any) -> Any:
    """An image that has this core image for its pixels."""
    return sys.modules["PIL.Image"].Image()._new(core)


def is_core_of(core: Any, image: Any) -> bool:
    return type(core).__name__ == "ImagingCore" and (core.mode, core.size) == (image.mode, image.size)


def draft_of(jpeg: Any) -> dict[str, Any]:
    """The attributes that `draft` sets."""
    return {name: value for name, value in vars(jpeg).items() if name in _DRAFT}


def load_without_pixels(png: Any) -> None:
    """Has Pillow go through a PNG file's chunks, but decode only one pixel of nonsense."""
    [tile] = png.tile
    parts = ("raw", (0, 0, 1, 1), tile[2], (png.mode, 0, 1))
    png.tile = [parts if type(tile) is tuple else type(tile)(*parts)]
    png.im = sys.modules["PIL.Image"].core.new(png.mode, (1, 1))
    png.load()


def keeps_file(image: Any) -> bool:
    """Whether `load` leaves `fp` as it is, which it does for the user's own file if libtiff decodes it."""
    return bool(getattr(image, "use_load_libtiff", False)) and not image._exclusive_fp


def let_go_of_file(image: Any) -> None:
    """As `load` does at its end."""
    if image._exclusive_fp and image._close_exclusive_fp_after_loading:
        image.fp.close()
    image.map = None
    if not keeps_file(image):
        image.fp = None


def decoding_operators() -> list[str]:
    """The names in `torch.ops.image` that the CPU decoders of `torchvision.io` call."""
    return [name for name in _OPERATORS if hasattr(sys.modules["torch"].ops.image, name)]
