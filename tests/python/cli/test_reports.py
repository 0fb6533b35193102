"""The options of `run`."""

import json
from pathlib import Path

import pytest

from spawnloader._cli import run
from support import run_python, write

pytestmark = pytest.mark.usefixtures("folder")


@pytest.mark.parametrize(
    ("ours", "program"),
    [
        ([], ["train.py", "--stats", "--help"]),
        (["--stats", "--no-native"], ["-m", "train", "--trace"]),
        (["--trace", "a b.json", "--stats"], ["-u", "-c", "--stats"]),
        (["--trace=a.json"], ["--", "--odd.py"]),
    ],
)
def test_only_the_leading_options_are_ours(ours, program):
    chosen, rest = run._parse([*ours, *program])
    assert (rest, chosen.stats, chosen.no_native) == (program, "--stats" in ours, "--no-native" in ours)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name a script"),
        (["--stats", "-m"], "name a script"),
        (["--stat", "train.py"], "unrecognized arguments: --stat"),
        (["--trace"], "expected one argument"),
        (["--trace", "train.py", "--epochs", "3"], "unrecognized arguments: --epochs"),
        (["--trace", "train.py", "data"], "ends in .json"),
        (["--trace", "missing/trace.json", "train.py"], "cannot write the trace"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(arguments, message, capsys):
    script = write("train.py", "kept")
    with pytest.raises(SystemExit, match="2"):
        run._parse(arguments)
    assert message in capsys.readouterr().err
    assert script.read_text() == "kept"


SCRIPT = """
    import multiprocessing, os, sys, warnings
    from torch.utils import data

    warnings.simplefilter("ignore")

    class Own(data.dataloader._BaseDataLoaderIter):
        def _next_data(self):
            return self._next_index()

    class Foreign(data.DataLoader):
        def _get_iterator(self):
            return Own(self)

    def child():
        list(data.DataLoader(range(9)))

    kept = data.DataLoader(range(6), 2, num_workers=1, persistent_workers=True)
    for _ in range(2):
        list(kept)
    list(data.DataLoader([1, 2]))
    list(Foreign(range(2), num_workers=1))
    data.DataLoader("never iterated")
    os.chdir("..")
    process = multiprocessing.Process(target=child)
    process.start()
    process.join()
    print(process.pid)
    sys.exit(3)
"""


@pytest.mark.many_starts
def test_each_loader_of_a_script_and_of_its_children_is_reported():
    flags = ["--stats", "--trace", "tráce.json"]
    child, errors = run_python("-m", "spawnloader", "run", *flags, write("train.py", SCRIPT), code=3, errors="replace")
    child = child.strip()
    for expected in (
        f"loader 1, DataLoader over range, in process {child}, in its latest epoch\n9 batches",
        "loader 1, DataLoader over range, in its latest epoch\n3 batches",
        "loader 2, DataLoader over list, in its latest epoch\n2 batches",
        "loader 3, Foreign over range, has no figures: it has an iterator of its own, Own",
    ):
        assert errors.count(expected) == 1, errors
    assert "loader 4" not in errors
    events = json.loads(Path("tráce.json").read_text())["traceEvents"]
    assert [each["args"]["name"] for each in events if each["ph"] == "M"] == [
        "loader 1, DataLoader over range: trainer",
        "loader 1, DataLoader over range: worker 0",
        "loader 2, DataLoader over list: trainer",
    ]
    assert [each["args"]["epoch"] for each in events if each["name"] == "samples"] == [0, 0, 0, 1, 1, 1]
    assert len(json.loads(Path(f"tráce.{child}.json").read_text())["traceEvents"]) == 9 + 1
