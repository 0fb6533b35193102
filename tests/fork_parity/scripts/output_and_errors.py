"""Workers print, log, warn and raise."""

import builtins
import logging
import sys
import warnings
from pathlib import Path

from _workers import results, show
from torch.utils.data import DataLoader

log = logging.getLogger("reader.errors")
handler = logging.FileHandler("run.log")
handler.setFormatter(logging.Formatter("%(levelname)s %(name)s %(message)s"))
log.addHandler(handler)
log.setLevel(logging.INFO)


def talks():
    print("from the worker", flush=True)
    log.debug("hidden")
    log.info("read %d files", 3)


def warns():
    try:
        warnings.warn("odd size", UserWarning, stacklevel=1)
    except UserWarning:
        return "raised"


class Unreadable(OSError):
    pass


class Files:
    def __len__(self):
        return 3

    def __getitem__(self, index):
        if index == 1:
            raise Unreadable("second file")
        return index


results(talks)
plain = builtins.print
builtins.print = lambda *words, **options: plain("[rank 0]", *words, **options)
try:
    results(talks)
finally:
    builtins.print = plain
log.removeHandler(handler)
handler.close()
sys.stdout.write(Path("run.log").read_text())
warnings.filterwarnings("error", "odd size")
show(warns)
batches = iter(DataLoader(Files(), num_workers=2, collate_fn=list))
for _ in range(3):
    try:
        print(next(batches))
    except Unreadable as error:
        print(type(error) is Unreadable, "second file" in str(error))
