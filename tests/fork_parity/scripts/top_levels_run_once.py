"""The top levels of a guarded script and of its module write, move and remove files."""

import os
import shutil
from pathlib import Path

import numpy as np
from _journal import Store
from _workers import results

print("the top level runs")
np.save("means.npy", np.zeros(2))
Path("next.txt").write_text("first")
os.replace("next.txt", "current.txt")
shutil.copy("current.txt", "backup.txt")


def read():
    return Store().name() == expected, np.load("means.npy").tolist(), Path("current.txt").read_text()


if __name__ == "__main__":
    expected = Store.path
    np.save("means.npy", np.ones(2))
    Path("current.txt").write_text("second")
    os.mkdir("stale")
    for _ in range(2):
        print(results(read, 2, 2))
    print(sorted(os.listdir()), len(os.listdir("output")))
    print([Path(name).read_text() for name in ("journal.txt", "current.txt", "backup.txt")])
