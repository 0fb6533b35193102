"""Runs scripts on one side of the comparison, and collects what they wrote."""

import contextlib
import dataclasses
import difflib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
HAS_FORK = hasattr(os, "fork")
SECONDS = 280  # For one script.


@dataclasses.dataclass
class Run:
    output: str
    errors: str
    folder: Path

    @property
    def warnings(self):
        return [line.partition("Warning: ")[2] for line in self.errors.splitlines() if "Warning: spawnloader" in line]

    def difference(self, expected):
        lines = difflib.unified_diff(expected.splitlines(), self.output.splitlines(), "fork", "ours", n=0, lineterm="")
        return "\n".join(line for line in lines if not line.startswith("@@"))


def _read(path):
    return path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""


def _environment():
    return {**os.environ, "PYTHONHASHSEED": "0", "PYTHONUTF8": "1", "PYTHONDONTWRITEBYTECODE": "1"}


def scratch_folder():
    return tempfile.TemporaryDirectory(prefix="parity-", ignore_cleanup_errors=True)


def run_together(side, scripts, root):
    """Returns a Run for each script. A script that ends the interpreter fails alone: the rest get a new one."""
    root = Path(root).resolve() / side
    folders = [root / str(number) / "work" for number in range(len(scripts))]
    for folder in folders:
        folder.mkdir(parents=True)
    left = list(zip(scripts, folders))
    while left:
        (root / "list").write_text("".join(f"{script}\t{folder}\n" for script, folder in left), encoding="utf-8")
        command = [sys.executable, HERE / "interpreter.py", side, str(SECONDS), root / "list"]
        ended = subprocess.run(command, env=_environment(), stdin=subprocess.DEVNULL, capture_output=True)
        left = [(script, folder) for script, folder in left if not (folder.parent / "ended").exists()]
        if left:
            last = left.pop(0)[1].parent
            if not (last / "stdout.txt").exists():
                raise RuntimeError(f"the interpreter did not start:\n{ended.stderr.decode(errors='replace')}")
            with open(last / "stdout.txt", "a") as output, open(last / "stderr.txt", "ab") as errors:
                output.write(f"the interpreter ended with code {ended.returncode}\n")
                errors.write(ended.stderr)
    return [Run(_read(folder.parent / "stdout.txt"), _read(folder.parent / "stderr.txt"), folder) for folder in folders]


def run_alone(script, folder):
    """As a user would run it: in a new interpreter, with new hosts."""
    command = [sys.executable, "-u", "-m", "spawnloader", "run", script]
    options = {"stdin": subprocess.DEVNULL, "capture_output": True, "encoding": "utf-8", "timeout": SECONDS}
    with contextlib.suppress(subprocess.TimeoutExpired):
        ended = subprocess.run(command, env=_environment(), cwd=folder, **options)
        return Run(ended.stdout + (f"exit code {ended.returncode}\n" if ended.returncode else ""), ended.stderr, folder)
    return Run(f"no end in {SECONDS} s\n", "", folder)
