"""Compares generated projects with fork."""

import dataclasses
import hashlib
import re
from pathlib import Path

import runs
from project_kinds import KINDS
from project_writer import CALLERS, Project

RECORD = runs.HERE / "generated.txt"  # A digest of each project's output under fork, for systems that have no fork.
RECORDED = range(200)


@dataclasses.dataclass
class Result:
    seed: int
    difference: str
    checked: bool  # The trainer made samples too.
    fell_back: bool  # The trainer made all of an epoch's samples, or warned.
    errors: str

    @property
    def summary(self):
        """The first line that differs, without the project's own names and numbers."""
        lines = [line for line in self.difference.splitlines()[2:] if line.startswith("+")] or [self.difference]
        labelled = re.search(r"\((\w+ in [^)]*)\):", lines[0])
        return labelled[1] if labelled else re.sub(r"\d+", "N", lines[0])[:150]


def digest(output):
    return hashlib.sha256(output.encode()).hexdigest()[:12]


def write_projects(seeds, root, kinds=tuple(KINDS)):
    return [Project(seed, kinds).write(Path(root).resolve() / "projects" / str(seed)) for seed in seeds]


def under_fork(scripts, root, side="bare-fork"):
    found = runs.run_together(side, scripts, root)
    for script, run in zip(scripts, found):
        if run.errors or "the script raised" in run.output:
            raise RuntimeError(f"project {script.parent.name} is faulty under fork:\n{run.errors}")
    return [run.output for run in found]


def digests_under_fork():
    with runs.scratch_folder() as root:
        return [digest(output) for output in under_fork(write_projects(RECORDED, root), root)]


def compare(seeds, kinds=tuple(KINDS)):
    """Returns a Result for each seed. Without fork, only recorded seeds can be compared."""
    with runs.scratch_folder() as root:
        scripts = write_projects(seeds, root, kinds)
        ours = runs.run_together("spawnloader", scripts, root)
        if runs.HAS_FORK:
            differences = [run.difference(output) for run, output in zip(ours, under_fork(scripts, root))]
        else:
            record = RECORD.read_text().split()
            same = [digest(run.output) == record[seed] for seed, run in zip(seeds, ours)]
            differences = ["" if equal else f"not as recorded:\n{run.output}" for equal, run in zip(same, ours)]
        return [_result(*each) for each in zip(seeds, differences, ours)]


def _result(seed, difference, run):
    path = run.folder / CALLERS
    trainer, *callers = path.read_text().split() if path.exists() else [""]
    fell_back = bool(run.warnings) or set(callers) == {trainer}
    return Result(seed, difference, trainer in callers and not fell_back, fell_back, run.errors)
