"""Runs many scripts for one import of torch: `interpreter.py SIDE SECONDS LIST`.

Each line of LIST is a script and its working directory, separated by a tab. The script's streams go to `stdout.txt` and
`stderr.txt` beside that directory, and `ended` appears there afterwards. The sides are:

- `spawnloader`: all scripts run in this process, one after another, and share its warm hosts.
- `fork`: each script runs in a fork of this process, with torch's own loader.
- `bare-fork`: the same with `fork_loader.py` in place of torch, which makes a fork ten times cheaper.
"""

import faulthandler
import gc
import importlib
import os
import signal
import sys
import traceback
import types
import warnings
from pathlib import Path


def run_script(script, folder):
    """Runs it as `python script` would, and then forgets its modules, path and environment."""
    saved = sys.modules["__main__"], sys.argv, sys.path[:], sys.stdout, sys.stderr
    environment, start = dict(os.environ), os.getcwd()
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    main.__file__, main.__builtins__ = str(script), sys.modules["builtins"]
    sys.argv, sys.path[0] = [str(script)], str(script.parent)
    streams = [open(folder.parent / name, "a", 1, encoding="utf-8") for name in ("stdout.txt", "stderr.txt")]
    sys.stdout, sys.stderr = streams
    known = set(sys.modules)
    os.chdir(folder)
    try:
        with warnings.catch_warnings():
            exec(compile(script.read_bytes(), str(script), "exec"), vars(main))
    except BaseException as error:
        traceback.print_exc()
        print(f"the script raised {type(error).__name__}: {str(error).strip().splitlines()[-1:]}", file=streams[0])
    os.chdir(start)
    sys.modules["__main__"], sys.argv, sys.path[:], sys.stdout, sys.stderr = saved
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]
    os.environ.update(environment)
    for name in sys.modules.keys() - known:
        names = getattr(sys.modules[name], "__dict__", {})
        if str(names.get("__file__")).startswith((str(script.parent), str(folder))):
            del sys.modules[name]
    del main
    gc.collect()
    gc.freeze()  # Otherwise each later collection would look at all of torch again.
    for stream in streams:
        stream.close()
    (folder.parent / "ended").touch()


def run_in_forks(jobs, seconds):
    for script, folder in jobs:
        if pid := os.fork():
            os.waitpid(pid, 0)
            (folder.parent / "ended").touch()
            continue
        try:
            signal.alarm(seconds)
            run_script(script, folder)
            for child in sys.modules["multiprocessing"].active_children():
                child.kill()
        finally:
            os._exit(0)


def run_on_warm_hosts(jobs, seconds):
    from spawnloader._core import errors

    for script, folder in jobs:
        faulthandler.dump_traceback_later(seconds, exit=True, file=sys.__stderr__)
        errors._warned.clear()
        run_script(script, folder)


def main(side, seconds, listing):
    jobs = [[*map(Path, line.split("\t"))] for line in Path(listing).read_text(encoding="utf-8").splitlines()]
    if side == "spawnloader":
        importlib.import_module("spawnloader").install()
    if side == "bare-fork":
        importlib.import_module("fork_loader").replace_torch()
    else:
        importlib.import_module("torch.utils.data")
        warnings.filterwarnings("ignore", "This DataLoader will create")
    if side != "spawnloader":
        importlib.import_module("multiprocessing").set_start_method("fork")
    gc.freeze()
    (run_on_warm_hosts if side == "spawnloader" else run_in_forks)(jobs, int(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
