"""Reduces a sound file that is open for reading to a way of opening it again, at the same frame."""

import os
from typing import Any

import soundfile

from spawnloader._core.errors import TransferError
from spawnloader._transfer import registry
from spawnloader._transfer.reducers import file_paths


def _reduce(sound: Any) -> Any:
    if sound.closed or sound.mode.strip("b") != "r" or not sound.seekable() or isinstance(sound.name, int):
        raise TransferError("it is not a seekable file that is open for reading")
    source = file_paths.of_name(sound.name) if isinstance(sound.name, str | bytes | os.PathLike) else sound.name
    # Only a file without a header may be given these.
    names = ("samplerate", "channels", "subtype", "endian", "format") if sound.format == "RAW" else ()
    return _open, (source, {name: getattr(sound, name) for name in names}, sound.tell())


def _open(source: Any, options: dict[str, Any], frame: int) -> Any:
    if not isinstance(source, str):
        source.seek(0)
    sound = soundfile.SoundFile(source, **options)
    sound.seek(frame)
    return sound


registry.register(soundfile.SoundFile, _reduce, "reopened")
