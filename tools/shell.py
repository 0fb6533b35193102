"""Runs set-up steps: once, one at a time, and never on the caller's stdout."""

import contextlib
import hashlib
import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DEV = ROOT / ".dev"
WINDOWS = sys.platform == "win32"

Command = Sequence[str | Path]


class SetupError(Exception):
    """Something that dev.py needs could not be installed or built."""


def say(text: str) -> None:
    print(f"[dev] {text}", file=sys.stderr, flush=True)


def quietly(command: Command, *, env: Mapping[str, str] | None = None, cwd: Path = ROOT) -> None:
    """Runs a command and shows its output only if it fails."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(
            words, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
    except OSError as error:
        raise SetupError(f"cannot run {words[0]}: {error}") from error
    if done.returncode:
        raise SetupError(f"{' '.join(words)} failed:\n{done.stdout.decode(errors='replace')}")


def files(*places: str) -> list[Path]:
    """The files in these folders of the checkout. A place may also be a file."""
    found = [ROOT / place for place in places if (ROOT / place).is_file()]
    for place in places:
        found += (path for path in (ROOT / place).rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return sorted(found)


def fingerprint(paths: Iterable[Path]) -> str:
    return repr([(str(path), (stat := path.stat()).st_mtime_ns, stat.st_size) for path in paths])


def once(name: str, inputs: str, action: Callable[[], object]) -> None:
    """Runs the action unless it has already succeeded with these inputs."""
    stamp = DEV / "stamps" / name.replace(" ", "-")
    digest = hashlib.sha256(inputs.encode()).hexdigest()

    def current() -> bool:
        return stamp.exists() and stamp.read_text() == digest

    if current():
        return
    with locked(stamp.with_suffix(".lock")):
        if not current():
            say(f"preparing {name}")
            stamp.unlink(missing_ok=True)
            action()
            stamp.write_text(digest)


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        if sys.platform == "win32":
            import msvcrt

            while True:
                with contextlib.suppress(OSError):  # LK_LOCK gives up after ten seconds.
                    msvcrt.locking(file.fileno(), msvcrt.LK_LOCK, 1)
                    break
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def with_path(folder: Path) -> dict[str, str]:
    """The environment, with a folder in front on the PATH."""
    return {**os.environ, "PATH": f"{folder}{os.pathsep}{os.environ.get('PATH', '')}"}
