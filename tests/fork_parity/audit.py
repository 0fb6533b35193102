"""Runs a script on spawnloader, and audits each of its loaders: `audit.py SCRIPT ARGUMENTS...`.

When a loader with workers is first iterated, a worker and a real fork of the same trainer each make one batch. Then
each writes down its dataset and its modules. Whatever the worker has loaded must equal the fork's.
If it does not, the exit code is 3.
"""

import collections
import marshal
import os
import re
import runpy
import sys
import tempfile
import types
import weakref
from pathlib import Path

HERE = Path(__file__).resolve().parent
# The worker gets this as text, so that the audit adds nothing to what the dataset is found to reach.
COLLATE = """
def collate(samples, inner, *arguments):
    batch = inner(samples)
    __import__("runpy").run_path(arguments[0])["write_once"](*arguments[1:])
    return batch
"""


def write_once(trainer, path, modules):
    if os.getpid() != trainer and not os.path.exists(path):
        torch = sys.modules.get("torch.utils.data")
        roots = {"dataset": torch.get_worker_info().dataset} if torch and torch.get_worker_info() else {}
        runpy.run_path(str(HERE / "state_graph.py"))["write"](path, roots, modules)


def graph_of_a_worker(loader, indices, modules):
    """None if no worker made the batch."""
    import functools

    import torch
    from torch.utils.data import DataLoader

    options = {"batch_size": loader.batch_size}
    if indices is not None:
        options = {"batch_sampler": indices} if loader._auto_collation else {"sampler": indices, "batch_size": None}
    with tempfile.TemporaryDirectory() as folder:
        path, names = os.path.join(folder, "graph"), {"__name__": "audit_probe"}
        exec(COLLATE, names)
        arguments = loader.collate_fn, __file__, os.getpid(), path, modules
        collate = functools.partial(eval("lambda arguments, samples: collate(samples, *arguments)", names), arguments)
        options |= {"collate_fn": collate, "worker_init_fn": loader.worker_init_fn, "num_workers": 1}
        next(iter(DataLoader(loader.dataset, generator=torch.Generator().manual_seed(0), **options)), None)
        return marshal.loads(Path(path).read_bytes()) if os.path.exists(path) else None


def differences(ours, forked, expected):
    """Yields each path that differs, with the worker's value and the fork's. Each pair of objects is visited once."""
    (our_starts, our_nodes), (starts, nodes) = ours, forked
    waiting = collections.deque((name, edges, starts[name]) for name, edges in our_starts.items() if name in starts)
    seen = set()
    while waiting:
        path, our_edges, edges = waiting.popleft()
        # The user's modules hold only what the dataset reaches, and fetch other names at their first use.
        partial = path in starts and not re.search(r"-packages|/python3", str(edges.get(".__file__", "/python3")))
        for key in {**edges, **our_edges}:
            pair = our_edges.get(key), edges.get(key)
            if pair in seen or (pair[0] is None and partial):
                continue
            if type(pair[0]) is type(pair[1]) is int:
                seen.add(pair)
            mine, our_next = our_nodes[pair[0]] if type(pair[0]) is int else (pair[0] or "nothing", {})
            theirs, their_next = nodes[pair[1]] if type(pair[1]) is int else (pair[1] or "nothing", {})
            if (mine == theirs and not our_next and not their_next) or expected(path + key, mine, theirs):
                continue
            if mine != theirs:
                yield path + key, mine, theirs
            else:
                waiting.append((path + key, our_next, their_next))


def audit(loader):
    """Prints its findings, and returns whether there were any."""
    import torch

    import spawnloader

    is_stream = isinstance(loader.dataset, torch.utils.data.IterableDataset)
    with torch.random.fork_rng([]):
        indices = None if is_stream else [next(iter(loader._index_sampler))]
    title = f"audit: {type(loader.dataset).__name__}:"
    if (ours := graph_of_a_worker(loader, indices, None)) is None:
        print(title, "no worker made a batch", file=sys.stderr)
        return False
    spawnloader.uninstall()
    try:
        forked = graph_of_a_worker(loader, indices, set(ours[0]))
    finally:
        spawnloader.install()
    found = list(differences(ours, forked, runpy.run_path(str(HERE / "expected_differences.py"))["is_expected"]))
    print(title, f"{len(ours[0])} modules, {len(ours[1])} objects, {len(found)} differences", file=sys.stderr)
    by_container = collections.defaultdict(list)
    for difference in found:
        by_container[re.split(r"[\[{]", difference[0])[0]].append(difference)
    for (path, mine, theirs), *others in by_container.values():
        more = f" (and {len(others)} more in that container)" if others else ""
        print(f"  {path}: {mine} in the worker, but {theirs} under fork{more}", file=sys.stderr)
    return bool(found)


def audit_new_loaders(outcomes):
    from torch.utils.data import DataLoader

    original, audited = DataLoader._get_iterator, weakref.WeakSet()

    def get_iterator(loader):
        DataLoader._get_iterator = original  # Otherwise this function would be state that workers need.
        try:
            if loader.num_workers and loader not in audited:
                audited.add(loader)
                outcomes.append(audit(loader))
            return original(loader)
        finally:
            DataLoader._get_iterator = get_iterator

    DataLoader._get_iterator = get_iterator


def main(script, *arguments):
    import multiprocessing

    import spawnloader

    multiprocessing.set_start_method("fork")
    spawnloader.install()
    audit_new_loaders(outcomes := [])
    sys.argv, sys.path[0] = [script, *arguments], os.path.dirname(os.path.abspath(script))
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    module.__file__ = os.path.abspath(script)
    try:
        exec(compile(Path(script).read_bytes(), module.__file__, "exec"), vars(module))
    except SystemExit as ended:
        if ended.code:
            raise
    if not outcomes:
        sys.exit("audit: the script iterated no DataLoader with workers")
    sys.exit(3 * any(outcomes))


if __name__ == "__main__":
    main(*sys.argv[1:])
