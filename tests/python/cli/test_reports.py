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
        (["--explain", "--no-light-hosts"], ["train.py", "--explain"]),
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
        (["--workers", "many", "train.py"], "a whole number or auto"),
        (["--workers", "train.py"], "a whole number or auto"),
        (["--workers", "auto", "--seeding", "worker", "train.py"], "needs --seeding batch"),
        (["--max-shared-bytes", "0", "train.py"], "expected a size"),
        (["--device", "CUDA 0", "train.py"], "expected a device"),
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
    flags = ["--explain", "--stats", "--trace", "tráce.json"]
    child, errors = run_python("-m", "spawnloader", "run", *flags, write("train.py", SCRIPT), code=3, errors="replace")
    child = child.strip()
    for expected in (
        f"loader 1, DataLoader over range, in process {child}, in its latest epoch\n9 batches",
        "loader 1, DataLoader over range, in its latest epoch\n3 batches",
        "loader 2, DataLoader over list, in its latest epoch\n2 batches",
        "loader 3, Foreign over range, has no figures: it has an iterator of its own, Own",
        f"loader 1, DataLoader over range, in process {child}: served by the trainer itself",
        "loader 1, DataLoader over range: served by spawnloader, with 1 worker",
        "loader 3, Foreign over range: left to stock, because it has an iterator of its own, Own",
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


EXPLAINED = """
    import os, warnings, zlib
    import torch
    from torch.utils import data

    warnings.simplefilter("ignore")

    class Packs(data.Dataset):
        packer = zlib.compressobj()

        def __len__(self):
            return 2

        def __getitem__(self, index):
            return index + 0 * len(self.packer.compress(b""))

    class Fails(Packs):
        def __getitem__(self, index):
            raise KeyError(index)

    class Dies(Packs):
        def __reduce__(self):
            return os._exit, (5,)

    torch.manual_seed(0)
    loader = data.DataLoader(Packs(), None, shuffle=True, num_workers=1)
    print(list(loader), list(loader), list(data.DataLoader([1], None)), torch.rand(1).item())
    for dataset in (Fails(), Dies()):
        try:
            list(data.DataLoader(dataset, num_workers=1))
        except Exception as error:
            print(type(error).__name__)
"""


@pytest.mark.many_starts
def test_explain_reports_each_loader_once_even_if_it_fails_and_changes_no_result():
    script = write("train.py", EXPLAINED)
    output, errors = run_python("-m", "spawnloader", "run", "--explain", script)
    assert output == run_python("-m", "spawnloader", "run", script)[0]
    assert output.split()[-2:] == ["KeyError", "WorkerDied"]
    for expected in (
        "loader 1, DataLoader over Packs: served by spawnloader",
        "  served by the trainer  ",
        "loader 2, DataLoader over list: left to stock, because num_workers is 0",
        "loader 3, DataLoader over Fails: served by spawnloader",
        "loader 4, DataLoader over Dies: cannot be explained, because of WorkerDied",
    ):
        assert errors.count(expected) == 1, errors
    assert "Doubts and fallbacks" in errors


@pytest.mark.many_starts
def test_without_light_hosts_no_import_is_put_off():
    code = "import spawnloader; print(spawnloader.DataLoader([1], num_workers=1).explain()['deferred'])"
    assert run_python("-m", "spawnloader", "run", "--no-light-hosts", "-c", code)[0].splitlines()[-1] == "[]"


@pytest.mark.parametrize(
    ("text", "size"), [("2000", 2000), ("2e9", 2 * 10**9), ("500MB", 5 * 10**8), ("1.5GiB", 3 << 29)]
)
def test_a_size_may_have_a_unit(text, size):
    assert run._parse(["--max-shared-bytes", text, "train.py"])[0].max_shared_bytes == size


OVERRIDDEN = """
    import os, random
    import spawnloader, torch
    from torch.utils import data

    spawnloader.install(num_workers=5, max_restarts=1)
    trainer = os.getpid()
    torch.manual_seed(0)
    where = data.DataLoader(range(4), collate_fn=lambda _: os.getpid() != trainer)
    ours = spawnloader.DataLoader(range(4), shuffle=True, num_workers=8, collate_fn=lambda at: at[0] + random.random())
    print(list(where), where.num_workers, ours.num_workers, ours.seeding, ours.max_restarts, list(ours), list(ours))
"""


@pytest.mark.many_starts
def test_the_options_reach_every_loader_and_verify_changes_no_result():
    command = ["-m", "spawnloader", "run", "--workers", "1", "--seeding", "batch", "--max-restarts", "3"]
    script = write("train.py", OVERRIDDEN)
    output, errors = run_python(*command, "--verify", script)
    assert output.startswith("[True, True, True, True] 1 1 batch 3")
    assert output == run_python(*command, script)[0]
    for expected in ("Batch 0", "2 batches are the same", "gave other batches in a worker"):
        assert errors.count(expected) == 1, errors
