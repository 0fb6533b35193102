"""Builds the manual and its reference into .dev/manual/site. Any warning is a failure."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tools import toolbox
from tools.shell import DEV, ROOT, WINDOWS, SetupError, once, quietly, say
from tools.targets import Native

_TOOLS = DEV / "docs-tools"
_FOLDER = DEV / "manual"
_PAGES = _FOLDER / "pages"
# It runs with the built package, and prints the public names and each command's help.
_ASK_THE_PACKAGE = """
import contextlib, io, json, os, spawnloader
from spawnloader.__main__ import _COMMANDS, main

os.environ.update(COLUMNS="100", NO_COLOR="1")
helps = {}
for command in _COMMANDS:
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        main([command, "--help"])
    helps[command] = text.getvalue()
print(json.dumps([spawnloader.__all__, helps]))
"""


def _prepare() -> None:
    requirements = ROOT / "tools/docs-requirements.txt"

    def install() -> None:
        quietly([toolbox.BIN / "uv", "venv", "--clear", "--python", sys.executable, _TOOLS])
        toolbox.uv_install("--python", _TOOLS, "-r", requirements)

    once("the documentation tools", requirements.read_text(), install)


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def _copy_pages() -> None:
    """The copy has the checkout's layout, so that the same links work in both."""
    for folder in ("docs", "examples", "licenses", "loader/include"):
        shutil.copytree(ROOT / folder, _PAGES / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("README.md", "CHANGELOG.md", "CONTRIBUTING.md", "LICENSE"):
        shutil.copy(ROOT / name, _PAGES)


def _write_python_reference(python: Path) -> None:
    names, helps = json.loads(subprocess.check_output([python, "-c", _ASK_THE_PACKAGE]))
    index = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    if missing := [name for name in (*names, *helps) if not re.search(rf"`{name}\b", index)]:
        raise SetupError(f"docs/reference.md does not list {', '.join(missing)}")
    entries = [f"::: spawnloader.{name}" for name in names] + ["::: spawnloader._trainer.stats.Stats"]
    _write(_PAGES / "reference/python.md", "\n\n".join(["# Python", *entries]) + "\n")
    sections = (f"## {command}\n\n```text\n{text}```\n" for command, text in helps.items())
    _write(_PAGES / "reference/commands.md", "\n".join(["# Commands\n", *sections]))


def _for_doxygen(source: str) -> str:
    """Marks a header's opening comment as the file's, and the plain comments of a C header as documentation."""
    opening = re.match(r"(//.*\n)+", source)
    assert opening, "an installed header begins with a comment"
    rest = source[opening.end() :]
    if "#pragma once" not in rest:
        rest = re.sub(r"(?m)^( *)// ", r"\1/// ", rest).replace(";  // ", ";  ///< ")
    text = re.sub(r"(?m)^//", "///", opening[0]) + "/// @file\n\n" + rest
    return re.sub(r"(?m)^///   ", "///     ", text)  # Markdown needs four spaces before an example.


def _write_cpp_reference() -> bool:
    for header in ROOT.glob("*/include/spawnloader/*"):
        _write(_FOLDER / "headers/spawnloader" / header.name, _for_doxygen(header.read_text(encoding="utf-8")))
    doxygen = shutil.which("doxygen") if WINDOWS else toolbox.conda("doxygen", False, "doxygen=1.13") / "bin/doxygen"
    if doxygen is None:
        raise SetupError("the reference of the C++ headers needs Doxygen on the PATH")
    return subprocess.call([doxygen, ROOT / "tools/Doxyfile"], cwd=_FOLDER) == 0


def _navigation() -> list[object]:
    """The pages in the order of the README's table, and then any others."""
    listed = re.findall(r"(?m)^\| \[[^]]+\]\(([^)#]+\.md)\)", (ROOT / "README.md").read_text(encoding="utf-8"))
    others = sorted(f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md"))
    reference = ["docs/reference.md", "reference/python.md", "reference/commands.md"]
    pages = [page for page in dict.fromkeys(["README.md", *listed, *others]) if page not in reference]
    return [*pages, {"Reference": [*reference, {"C++ headers": "reference/cpp/annotated.html"}]}]


def build() -> bool:
    native = Native()
    native.prepare()
    _prepare()
    shutil.rmtree(_FOLDER, ignore_errors=True)
    _copy_pages()
    _write_python_reference(native.python)
    if not _write_cpp_reference():
        return False
    settings = (ROOT / "tools/mkdocs.yml").read_text(encoding="utf-8")
    _write(_FOLDER / "mkdocs.yml", f"{settings}nav: {json.dumps(_navigation())}\n")
    mkdocs = _TOOLS / ("Scripts" if WINDOWS else "bin") / "mkdocs"
    # MkDocs counts only the warnings that it shows, so it must not be told to be quiet.
    done = subprocess.run([mkdocs, "build", "--strict"], cwd=_FOLDER, capture_output=True, text=True)
    if done.returncode:
        print(done.stdout, done.stderr, file=sys.stderr)
        return False
    say(f"the manual is at {_FOLDER / 'site/index.html'}")
    return True
