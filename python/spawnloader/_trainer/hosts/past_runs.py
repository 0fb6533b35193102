"""Remembers in the user's cache folder which hosts a script's first loader needed, for its next run.

A record only decides what is imported ahead of need. A missing, stale or damaged one costs time and changes no result.
"""

import contextlib
import hashlib
import json
import os
import sys
import time
from pathlib import Path
from typing import NamedTuple

FOLDER_VARIABLE = "SPAWNLOADER_CACHE_DIR"
# A host that has imported a package ahead cannot tell whether it is still used, so a record is learnt again after this.
_LIFE_SECONDS = 7 * 24 * 3600


class PastRun(NamedTuple):
    workers: int = 0
    signature: str = ""  # That of the loader's dataset.
    packages: tuple[str, ...] = ()  # Those that its workers imported.
    host_bytes: int = 0


def _file_for(script: str) -> Path | None:
    if (chosen := os.environ.get(FOLDER_VARIABLE)) == "off":
        return None
    base = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME")
    folder = Path(chosen) if chosen else Path(base or os.path.expanduser("~/.cache"), "spawnloader")
    if not (chosen or folder.is_absolute()):  # The user has no home.
        return None
    key = ascii((os.path.normcase(script), sys.executable)).encode()
    return folder / f"start-{hashlib.sha256(key).hexdigest()[:24]}.json"


def _has_expired(file: Path) -> bool:
    return abs(time.time() - file.stat().st_mtime) > _LIFE_SECONDS


def read(script: str) -> PastRun | None:
    """`script` is an absolute path."""
    with contextlib.suppress(OSError, ValueError, TypeError, LookupError, OverflowError):
        if (file := _file_for(script)) and not _has_expired(file):
            found = json.loads(file.read_bytes())
            packages = tuple(name for name in found["packages"] if isinstance(name, str) and name.isidentifier())
            workers, host_bytes = (min(max(int(found[key]), 0), 1 << 40) for key in ("workers", "host_bytes"))
            return PastRun(workers, str(found["signature"]), packages, host_bytes)
    return None


def write(script: str, run: PastRun) -> None:
    with contextlib.suppress(OSError):
        if file := _file_for(script):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(run._asdict()), encoding="ascii")  # Half of it reads as no record.
            for other in filter(_has_expired, file.parent.glob("start-" + "[0-9a-f]" * 24 + ".json")):
                other.unlink()
