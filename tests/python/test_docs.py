"""The manual's code runs, its links lead somewhere, and it explains every message."""

import ast
import re

import pytest

from spawnloader._transfer import registry
from support import EXAMPLES, ROOT, run_as_main

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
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
def test_the_python_runs(page, folder, monkeypatch):
    monkeypatch.setattr(registry, "_users", {})
    monkeypatch.setattr(registry, "states", [])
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


def messages_in(path):
    """The text of each error and warning, with "{}" where it varies."""
    # These are Python's or torch's own messages, or never reach the user.
    familiar = ("AssertionError", "AttributeError", "EOFError", "IndexError")
    # A reducer's refusal is quoted as the reason in another message.
    familiar += ("TransferError", "TypeError") if path.parent.name == "reducers" else ()
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Call) and node.args and isinstance(text := node.args[0], ast.Constant | ast.JoinedStr):
            name = ast.unparse(node.func)
            if name.endswith(("Error", "warn", "warn_once", "notices.append", "unloadable")) and name not in familiar:
                parts = getattr(text, "values", [text])
                yield "".join(part.value if type(part) is ast.Constant else "{}" for part in parts)


def test_troubleshooting_quotes_every_error_and_warning():
    page = (ROOT / "docs/troubleshooting.md").read_text(encoding="utf-8")
    quotes = [part.strip() for span in re.findall("`(.*?)`", page) for part in span.split("...")]
    quotes = [each for each in quotes if len(each) >= 14 and " " in each]
    sources = [path for path in (ROOT / "python/spawnloader").rglob("*.py") if "_cli" not in path.parts]
    messages = [text for path in sources for text in messages_in(path) if text.count(" ") >= 3]
    assert len(messages) > 50
    # Two of these repeat Python's words, and the package catches the third.
    quotes += ["write() argument must be", "list indices must be", "needs torch for"]
    assert [text for text in messages if not any(quote in text for quote in quotes)] == []
