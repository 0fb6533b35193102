"""The scripts in scripts/, and their recorded output."""

import runs

SCRIPTS = sorted((runs.HERE / "scripts").glob("[!_]*.py"))


def _record_of(script):
    return runs.HERE / "recorded" / f"{script.stem}.txt"


def recorded(script):
    return _record_of(script).read_text(encoding="utf-8")


def may_warn(script):
    """Whether its docstring allows that the loader is slow and says so."""
    return "It may warn" in script.read_text(encoding="utf-8")


def record():
    with runs.scratch_folder() as root:
        for script, run in zip(SCRIPTS, runs.run_together("fork", SCRIPTS, root)):
            if not run.output or "the script raised" in run.output:
                raise RuntimeError(f"{script.name} fails under fork:\n{run.errors}")
            _record_of(script).write_text(run.output, encoding="utf-8")
