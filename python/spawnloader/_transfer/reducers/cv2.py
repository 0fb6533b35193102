"""Reduces OpenCV's equaliser and video reader to a way of making them again."""

import os
from typing import Any

import cv2

from spawnloader._core.errors import TransferError
from spawnloader._transfer import context, registry
from spawnloader._transfer.reducers import file_paths

_VIDEO_ENDINGS = (
    ".3gp",
    ".avi",
    ".flv",
    ".gif",
    ".m4v",
    ".mkv",
    ".mov",
    ".mp4",
    ".mpeg",
    ".mpg",
    ".mts",
    ".ogv",
    ".ts",
    ".webm",
    ".wmv",
)
_IDENTIFYING = (
    cv2.CAP_PROP_FRAME_COUNT,
    cv2.CAP_PROP_FRAME_WIDTH,
    cv2.CAP_PROP_FRAME_HEIGHT,
    cv2.CAP_PROP_FPS,
    cv2.CAP_PROP_FOURCC,
    cv2.CAP_PROP_BITRATE,
)
_SETTINGS = (cv2.CAP_PROP_CONVERT_RGB, cv2.CAP_PROP_ORIENTATION_AUTO)


def _reduce_equaliser(equaliser: Any) -> Any:
    shift = equaliser.getBitShift() if hasattr(equaliser, "getBitShift") else None
    return _equaliser, (equaliser.getClipLimit(), equaliser.getTilesGridSize(), shift)


def _equaliser(limit: float, grid: tuple[int, int], shift: int | None) -> Any:
    equaliser: Any = cv2.createCLAHE(limit, grid)
    if shift is not None:
        equaliser.setBitShift(shift)
    return equaliser


def _identity(capture: Any) -> tuple[float, ...]:
    return tuple(map(capture.get, _IDENTIFYING))


def _open_videos() -> dict[tuple[float, ...], list[str]]:
    """A capture does not tell its file, so it is looked for among this process's open files."""
    videos: dict[tuple[float, ...], list[str]] = {}
    for path in file_paths.open_files():
        if os.path.splitext(path)[1].lower() in _VIDEO_ENDINGS:
            videos.setdefault(_identity(cv2.VideoCapture(path)), []).append(path)
    return videos


def _reduce_capture(capture: Any) -> Any:
    if not capture.isOpened():
        return _capture, ("", 0, {}, 0)
    paths = context.current().part(_open_videos).get(_identity(capture), [])
    if len(paths) != 1 or capture.get(cv2.CAP_PROP_FRAME_COUNT) <= 0:
        raise TransferError("its file cannot be told from the other open ones" if paths else "it reads no video file")
    backend, frame = (int(capture.get(each)) for each in (cv2.CAP_PROP_BACKEND, cv2.CAP_PROP_POS_FRAMES))
    return _capture, (paths[0], backend, {each: capture.get(each) for each in _SETTINGS}, frame)


def _capture(path: str, backend: int, settings: dict[int, float], frame: int) -> Any:
    capture = cv2.VideoCapture()
    if path and not capture.open(path, backend):
        raise OSError(f"OpenCV cannot open {path} again")
    for setting, value in settings.items():
        if capture.get(setting) != value:
            capture.set(setting, value)
    if frame:
        capture.set(cv2.CAP_PROP_POS_FRAMES, frame)
    return capture


registry.register(cv2.CLAHE, _reduce_equaliser, "made anew")
registry.register(cv2.VideoCapture, _reduce_capture, "reopened")
