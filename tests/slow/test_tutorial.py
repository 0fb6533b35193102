"""Follows docs/tutorial.md as a reader does, and compares what each command prints with what the page shows."""

import re
import shlex
from pathlib import Path

import pytest

from support import HAS_FORK, ROOT, run_python, write

pytestmark = [pytest.mark.usefixtures("folder"), pytest.mark.timeout(900)]

BLOCKS = re.findall(r"(?ms)^```(\w+)\n(.*?)^```", (ROOT / "docs/tutorial.md").read_text("utf-8"))
WITH_METHOD = (
    "import multiprocessing, runpy; multiprocessing.set_start_method(%r); runpy.run_path('train.py', None, '__main__')"
)


def assert_shown(excerpt, output):
    """The excerpt has "..." where it leaves something out, and may break its lines elsewhere."""
    parts = (re.escape(" ".join(part.split())) for part in excerpt.split("..."))
    assert re.search(".*".join(parts), " ".join(output.split())), output


def apply(diff, path):
    before, after = ("".join(line[1:] for line in diff.splitlines(True) if line[0] != other) for other in "+-")
    text = path.read_text()
    assert text.count(before) == 1
    path.write_text(text.replace(before, after))


def test_each_step_prints_what_the_page_shows():
    (_, make_data), (_, train), *steps = BLOCKS
    run_python(write("make_data.py", make_data))
    write("train.py", train)
    if HAS_FORK:
        assert "epoch 2" in run_python("-c", WITH_METHOD % "fork")[0]
    output = "".join(run_python("-c", WITH_METHOD % "spawn", code=1))
    for language, text in steps:
        if language == "text":
            assert_shown(text, output)
        elif language == "diff":
            apply(text, Path("train.py"))
        else:
            output = "".join(run_python(*shlex.split(text)[1:]))
            assert float(re.search(r"epoch 2: loss (\S+)", output)[1]) < 0.1
    assert "Warning" not in output
