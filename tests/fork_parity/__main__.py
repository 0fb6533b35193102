"""Compares spawnloader with a real fork."""

import argparse
import collections
import os
import sys
from pathlib import Path

import generated
import runs
import written
from project_kinds import KINDS
from project_writer import Project

# Hosts keep each project's installed package, so an interpreter serves only this many.
_PROJECTS_FOR_AN_INTERPRETER = 250


def compare_scripts(options):
    scripts = [path.resolve() for path in options.paths] or written.SCRIPTS
    with runs.scratch_folder() as root:
        if options.paths:
            expected = [run.output for run in runs.run_together("fork", scripts, root)]
        else:
            expected = [written.recorded(script) for script in scripts]
        if options.alone:
            folders = [Path(root, script.stem) for script in scripts]
            ours = (folder.mkdir() or runs.run_alone(script, folder) for script, folder in zip(scripts, folders))
        else:
            ours = runs.run_together("spawnloader", scripts, root)
        failed = 0
        for script, output, run in zip(scripts, expected, ours):
            difference = run.difference(output) or ("it fails under fork too" if "the script raised" in output else "")
            failed += bool(difference)
            print("DIFFERS" if difference else "equal  ", script.stem, *run.warnings, flush=True)
            if difference:
                print(difference, run.errors[-3000:], sep="\n")
    print(f"{len(scripts) - failed} of {len(scripts)} equal fork")
    return bool(failed)


def compare_generated(options):
    kinds = [name for name in options.only or KINDS if name not in options.without]
    seeds = range(options.first, options.first + options.count)
    if options.write:
        print(Project(options.first, kinds).write(options.write))
        return False
    if not runs.HAS_FORK and (seeds[-1] not in generated.RECORDED or kinds != list(KINDS)):
        sys.exit(f"without fork, only the first {len(generated.RECORDED)} projects can be compared, with all kinds")
    groups, done = collections.defaultdict(list), 0
    for start in range(0, len(seeds), _PROJECTS_FOR_AN_INTERPRETER):
        for result in generated.compare(seeds[start : start + _PROJECTS_FOR_AN_INTERPRETER], kinds):
            done += 1
            if result.difference:
                groups[f"differ: {result.summary}"].append(result.seed)
            if result.checked or result.fell_back:
                groups["were checked" if result.checked else "fell back to the trainer"].append(result.seed)
            if options.verbose and (result.difference or result.errors):
                print(f"seed {result.seed}", *result.difference.splitlines()[:12], result.errors[-3000:], sep="\n")
        differ = sum(len(found) for name, found in groups.items() if name.startswith("differ"))
        checked, fell_back = (len(groups.get(name, ())) for name in ("were checked", "fell back to the trainer"))
        print(f"{done} projects: {differ} differ, {checked} were checked, {fell_back} fell back", flush=True)
    for name, found in sorted(groups.items(), key=lambda group: -len(group[1])):
        print(f"{len(found):5} {name}; seeds", *found[:10])
    return bool(differ)


def record(_):
    written.record()
    generated.RECORD.write_text("\n".join(generated.digests_under_fork()) + "\n")


def audit(options):
    command = [sys.executable, str(runs.HERE / "audit.py"), *options.program]
    os.execve(sys.executable, command, {"PYTHONHASHSEED": "0", **os.environ})


def parser():
    top = argparse.ArgumentParser(prog="dev.py parity", description=__doc__)
    commands = top.add_subparsers(required=True)

    def command(name, function, summary):
        added = commands.add_parser(name, help=summary, description=summary)
        added.set_defaults(function=function)
        return added.add_argument

    option = command("scripts", compare_scripts, "compare the output of scripts")
    option("paths", nargs="*", type=Path, help="default: those in scripts/, with their recorded output")
    option("--alone", action="store_true", help="give each script a new interpreter and new hosts")
    option = command("generated", compare_generated, "compare generated projects")
    option("--first", type=int, default=0, help="the first seed")
    option("--count", type=int, default=200, help="how many projects")
    option("--only", nargs="+", choices=KINDS, metavar="KIND", help="use only these kinds of state")
    option("--without", nargs="+", choices=KINDS, metavar="KIND", default=[], help="leave these kinds out")
    option("--write", type=Path, metavar="FOLDER", help="only write the first seed's project there")
    option("-v", "--verbose", action="store_true", help="print each difference and warning")
    if runs.HAS_FORK:
        command("record", record, "record the output of scripts and generated projects under fork")
        option = command("audit", audit, "compare the modules of a script's workers with those of forked workers")
        option("program", nargs=argparse.REMAINDER, help="a script and its arguments")
    return top


if __name__ == "__main__":
    chosen = parser().parse_args()
    sys.exit(int(bool(chosen.function(chosen))))
