"""A dataset around any function. This module imports no torch, so that light hosts can use it."""

import os
import random
import sys
import zlib
from pathlib import Path


class Calls:
    def __init__(self, function, length=4, **attributes):
        self.function, self.length = function, length
        vars(self).update(attributes)

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.function(index)


def same(value):
    return value


def pid(_index):
    return os.getpid()


def die_once(folder, name):
    """Ends the first process that gets here with this name."""
    try:
        Path(folder, str(name)).touch(exist_ok=False)
    except FileExistsError:
        return
    os._exit(9)


def drawn(index):
    return index, random.random()


def deadly_at_five(index):
    return os._exit(3) if index == 5 else index


def imported(*names):
    loaded = set(sys.modules)  # Asking for one name would give the trainer's answer.
    return {name for name in names if name in loaded}


def checksum_of_image(paths, index):
    from PIL import Image

    return zlib.crc32(Image.open(paths[index]).tobytes())
