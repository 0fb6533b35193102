"""The manual's code runs, and its links lead somewhere."""

import re

import pytest

from support import EXAMPLES, ROOT, run_as_main

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
# What a reader is taken to have.
PREAMBLE = f"""
import torch
dataset = torch.utils.data.TensorDataset(torch.rand(200, 8), torch.arange(200))
build = {str(EXAMPLES)!r}
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


# The blocks of two pages are whole scripts, which tests/slow runs.
WITH_PYTHON = [page for page in PAGES if blocks(page, "python") and page.stem not in ("frameworks", "tutorial")]


@pytest.mark.parametrize("page", WITH_PYTHON, ids=lambda page: page.stem)
def test_the_python_runs(page, folder):
    # With the two hosts that are warm, in place of eight new ones.
    code = "\n".join(blocks(page, "python")).replace("num_workers=8", "num_workers=2")
    assert run_as_main(PREAMBLE + code).keys() & {"loader", "DataLoader"}


def test_the_cpp_is_that_of_the_examples():
    words = lambda text: " ".join(text.split())
    sources = [words(path.read_text()) for path in (ROOT / "examples/cpp").rglob("*.[ct][px][pt]")]
    quoted = [block for page in PAGES for language in ("cpp", "cmake") for block in blocks(page, language)]
    assert quoted
    for part in (part for block in quoted for part in block.split("\n\n")):
        assert any(words(part) in source for source in sources), part


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
