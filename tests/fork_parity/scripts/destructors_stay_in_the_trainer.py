"""Destructors, finalizers and exit handlers remove files. No worker may run them."""

import atexit
import contextlib
import gc
import os
import tempfile
import weakref
from pathlib import Path

from torch.utils.data import DataLoader


class Lease:
    def __init__(self, name):
        self.path = Path(name).resolve()
        self.path.write_text(name)

    def __reduce__(self):
        return object.__new__, (type(self),), vars(self)

    def __del__(self):
        self.path.unlink(missing_ok=True)


class Shards:
    def __init__(self):
        self.lease = Lease("leased")
        self.folder = tempfile.TemporaryDirectory(dir=".")
        self.stack = contextlib.ExitStack()
        for name in ("finalized", "stacked", "at_exit"):
            Path(name).write_text(name)
        self.finalizer = weakref.finalize(self, os.remove, os.path.abspath("finalized"))
        self.stack.callback(os.remove, "stacked")

    def __len__(self):
        return 2

    def __getitem__(self, index):
        names = ("leased", "finalized", "stacked", "at_exit")
        return [Path(name).read_text() for name in names], os.path.isdir(self.folder.name), self.lease.path.name


handler = atexit.register(lambda: os.remove("at_exit"))
shards = Shards()
for _ in range(3):
    print(list(DataLoader(shards, num_workers=2, collate_fn=list)))
    gc.collect()
atexit.unregister(handler)
shards.folder.cleanup()
del shards
gc.collect()
print(sorted(os.listdir()))
