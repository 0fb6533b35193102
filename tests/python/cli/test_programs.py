"""Whole programs, each in a process of its own."""

import json
import re
import sys

import psutil
import pytest

from spawnloader._cli.demo import images
from support import eventually, is_gone, run_python, start_python, write

pytestmark = pytest.mark.usefixtures("folder")

# Only the trainer then imports torch, which halves the time.
BUSY = """
    import ctypes, os, subprocess, sys, threading, time
    import spawnloader
    from calls import Calls, same

    def sample(index):
        if index >= 2:
            # In native code, holding the GIL.
            ctypes.PyDLL("kernel32").Sleep(3600_000) if sys.platform == "win32" else ctypes.PyDLL(None).sleep(3600)
        return os.getpid(), subprocess.Popen([sys.executable, "-c", "import time; time.sleep(3600)"]).pid

    def start():
        batches = iter(spawnloader.DataLoader(Calls(sample), None, num_workers=2, collate_fn=same))
        print(*next(batches), *next(batches), flush=True)
        return batches
"""


def test_a_killed_trainer_takes_its_whole_tree_along_and_spares_another_trainer():
    script = write("busy.py", BUSY + "\n    next(start())")
    with start_python(script) as first, start_python(script) as second:
        try:
            trees = [[int(pid) for pid in process.stdout.readline().split()] for process in (first, second)]
            assert [len(tree) for tree in trees] == [4, 4]
            first.kill()
            eventually(lambda: all(map(is_gone, trees[0])))
            assert not any(map(is_gone, trees[1]))
        finally:
            first.kill()
            second.kill()


def test_exit_with_busy_workers_neither_blocks_nor_prints():
    ending = """
    batches = start()
    threading.Thread(target=next, args=(start(),), daemon=True).start()
    """
    output, errors = run_python(write("busy.py", BUSY + ending))
    assert errors == ""
    eventually(lambda: all(is_gone(int(pid)) for pid in output.split()))


def test_ctrl_c_reaches_the_trainer_alone():
    ending = """
    batches = start()
    if sys.platform == "win32":
        # Wine sends no console events without a terminal. This is the signal that the C runtime makes of one.
        import signal
        threading.Timer(0.2, signal.raise_signal, (signal.SIGINT,)).start()
    else:
        threading.Timer(0.2, os.killpg, (0, 2)).start()
    try:
        next(batches)
    except KeyboardInterrupt:
        print("alive", *(worker.is_alive() for worker in batches._workers))
    """
    output, errors = run_python(write("busy.py", BUSY + ending), start_new_session=True)
    assert (output.splitlines()[-1], errors) == ("alive True True", "")


@pytest.mark.many_starts
def test_run_serves_an_unguarded_script_and_its_other_children(folder):
    write("sitecustomize.py", "import sys; sys.customised = True")
    script = write(
        "with space/tráin.py",
        """
        import multiprocessing, os, subprocess, sys
        assert "torch" not in sys.modules and sys.customised and __name__ == "__main__"
        with open("starts", "a") as file:
            file.write("x")

        class Point:
            def __init__(self, x):
                self.x = x * SCALE

        SCALE = 10
        multiprocessing.set_start_method("spawn")
        with multiprocessing.Manager() as manager, multiprocessing.Pool(1) as pool:
            points = pool.map(Point, [1, 2])
            assert [(type(point), point.x) for point in points] == [(Point, 10), (Point, 20)]
            cache = manager.dict()

            def collate(index):
                cache[index] = hash("word")
                return os.getpid()

            from torch.utils.data import DataLoader
            assert os.getpid() not in list(DataLoader(range(2), None, num_workers=1, collate_fn=collate))
            assert dict(cache) == dict.fromkeys([0, 1], hash("word"))
        is_installed = "import sys; assert sys.modules['spawnloader._api.install']._defaults"
        subprocess.run([sys.executable, "-c", is_installed], check=True)
        print(sys.argv[1:], os.path.basename(sys.path[0]))
        sys.exit(7)
        """,
    )
    output, errors = run_python(
        "-m", "spawnloader", "run", script, "--help", "a b", code=7, env={"PYTHONPATH": str(folder)}
    )
    assert (output.strip(), errors) == ("['--help', 'a b'] with space", "")
    assert (folder / "starts").read_text() == "x"


PROGRAM = """
import string, torch.utils.data
string.LOUD = True
SCALE = 10
collate = lambda i: (i * SCALE, string.LOUD)
load = lambda: list(torch.utils.data.DataLoader(range(2), None, num_workers=1, collate_fn=collate))
first = load()
SCALE = 20
print("got", first, load())
"""


@pytest.mark.parametrize("way", ["-m", "-c", "prompt"])
@pytest.mark.many_starts
def test_run_takes_modules_commands_and_a_prompt(way):
    write("program.py", PROGRAM)
    prompt = "import spawnloader; spawnloader.install()\n" + PROGRAM
    arguments = {
        "-m": ["-m", "spawnloader", "run", "-m", "program"],
        "-c": ["-I", "-m", "spawnloader", "run", "-c", PROGRAM],
    }
    output, _ = run_python(*arguments.get(way, ["-i"]), given=prompt if way == "prompt" else None)
    assert "got [(0, True), (10, True)] [(0, True), (20, True)]" in output


if sys.platform != "win32":

    def test_running_out_of_descriptors_at_any_step_is_an_os_error():
        script = """
            import errno, gc, itertools, os, resource, numpy, spawnloader
            table = numpy.zeros(1 << 18)
            collate = lambda i: numpy.full(1_000_000, table[i])
            load = lambda: list(spawnloader.DataLoader(range(12), None, num_workers=2, collate_fn=collate))
            load()
            limits = resource.getrlimit(resource.RLIMIT_NOFILE)
            for spare in itertools.count():
                gc.collect()
                spawnloader.shutdown()
                resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/proc/self/fd")) + spare, limits[1]))
                try:
                    load()
                    break
                except OSError as error:
                    assert error.errno == errno.EMFILE, error
                finally:
                    resource.setrlimit(resource.RLIMIT_NOFILE, limits)
            print(spare)
        """
        assert int(run_python("-W", "ignore", write("limited.py", script))[0]) > 10

    def test_256_descriptors_are_enough_for_many_workers_and_kept_batches():
        script = """
            import resource, spawnloader
            resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
            collate = lambda i: __import__("numpy").full(20_000, i)
            kept = list(spawnloader.DataLoader(range(2000), None, num_workers=8, collate_fn=collate))
            assert [batch.max() for batch in kept] == list(range(2000))
        """
        assert run_python("-W", "ignore", write("limited.py", script)) == ("", "")


@pytest.mark.many_starts
def test_the_demo_gives_the_same_accuracy_both_ways(capsys):
    from spawnloader.__main__ import main

    assert main(["demo", "--workers", "1", "--epochs", "1", "--samples", "4000"]) == 0
    output, bars = capsys.readouterr()
    stock, ours = map(float, re.findall(r"accuracy: ([\d.]+)%", output))
    assert stock == ours > 50
    assert "epoch 1" not in bars  # The stream is no terminal.


def test_the_demo_draws_pictures_when_it_finds_none(monkeypatch, folder):
    monkeypatch.setattr(images, "_DEBIAN", folder / "absent")
    name, train, test = images.load(None, 50)
    assert (name, len(train), test[0][0].shape) == ("drawn stripes", 50, (1, 28, 28))


def idx(*shape, extra=0):
    size = 1
    for length in shape:
        size *= length
    return bytes([0, 0, 8, len(shape)]) + b"".join(n.to_bytes(4, "big") for n in shape) + bytes(size + extra)


@pytest.mark.parametrize(
    ("pictures", "complaint"),
    [
        (idx(2, 28, 28), None),
        (idx(2, 28, 28, extra=-1), "not a whole"),
        (b"", "not a whole"),
        (b"\x1f\x8bxx", "damaged"),
        (idx(3, 28, 28), "one label"),
        (None, "has no"),
    ],
    ids=["good", "short", "empty", "gzip", "count", "missing"],
)
def test_the_demo_reads_a_folder_or_says_what_is_wrong(pictures, complaint, folder):
    (raw := folder / "FashionMNIST/raw").mkdir(parents=True)
    for part in ("train", "t10k") if pictures is not None else ():
        (raw / f"{part}-images-idx3-ubyte").write_bytes(pictures)
        (raw / f"{part}-labels.idx1-ubyte").write_bytes(idx(2))
    if complaint:
        with pytest.raises(ValueError, match=complaint):
            images.load(folder, None)
    else:
        assert len(images.load(folder, None)[1]) == 2


def test_the_benchmark_reports_every_side_and_refuses_different_data(folder, monkeypatch):
    from spawnloader.__main__ import main
    from spawnloader._cli.bench import measure, sides, workloads

    quick = {
        name: side for name, side in sides.everyone(1).items() if name in ("spawnloader", "stock fork", "no workers")
    }
    monkeypatch.setattr(sides, "everyone", lambda _: quick)
    monkeypatch.setattr(sides, "loaders", lambda _: {"spawnloader": quick["spawnloader"]})
    monkeypatch.setitem(workloads.WORKLOADS, "rows", workloads.WORKLOADS["rows"]._replace(batches=5))
    assert main(["bench", "rows", "start", "--rounds", "1", "--json", "figures.json"]) == 0
    cases = json.loads((folder / "figures.json").read_text())["cases"]
    assert cases["rows"]["sides"].keys() == quick.keys()
    assert cases["start"]["sides"]["spawnloader"]["ms to the first batch of a later epoch"]["median"] > 0
    with pytest.raises(RuntimeError, match="different data"):
        measure.require_same_data({"honest": [1, 2], "cheat": [1]})


def test_the_benchmark_outlives_a_failure_of_another_loader_but_not_of_ours(capsys):
    from spawnloader._cli.bench import measure

    def lasting(*rates):
        left = list(rates)
        return lambda: {"rate": left.pop()}

    table = measure.interleaved({"spawnloader": lasting(7, 8, 9), "stock spawn": lasting(2)}, 3)
    assert table["spawnloader"]["rate"] == {"median": 8, "lowest": 7, "highest": 9, "rounds": 3}
    assert table["stock spawn"]["rate"] == {"median": 2, "lowest": 2, "highest": 2, "rounds": 1}
    assert capsys.readouterr().out.count("stock spawn failed") == 1
    with pytest.raises(IndexError):
        measure.interleaved({"spawnloader": lasting(7)}, 2)


def test_the_benchmark_does_not_take_its_own_memory_for_a_starting_workers():
    from spawnloader._cli.bench import scripts

    program = "import subprocess, sys\nfor _ in range(30): subprocess.call([sys.executable, '-S', '-c', ''])"
    _, sizes = scripts._run_and_watch([sys.executable, "-c", program], 0.001)
    own = psutil.Process().memory_info().rss >> 20  # It has torch, which the program lacks.
    assert 0 < sizes[scripts.MEMORY] < own / 2
