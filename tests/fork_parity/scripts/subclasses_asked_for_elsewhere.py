"""Code that the dataset does not hold asks for the subclasses of the script's classes. It may warn."""

import importlib
import sys
from pathlib import Path

from torch.utils.data import DataLoader

ASKS = "def names(cls):\n    return [each.__name__ for each in cls.__subclasses__()]\n"
Path("site-packages").mkdir()
Path("site-packages/registry_library.py").write_text(ASKS)
Path("only_in_workers.py").write_text(ASKS)
sys.path += [str(Path("site-packages").resolve()), str(Path.cwd())]
importlib.invalidate_caches()
registry_library = importlib.import_module("registry_library")


class Step:
    pass


class Flip(Step):
    pass


class Crop(Step):
    pass


def by_a_library(_):
    return registry_library.names(Step)


def by_a_module_that_only_workers_import(_):
    made = type("MadeInTheWorker", (Step,), {})
    import only_in_workers

    return only_in_workers.names(Step), made.__name__


for collate in (by_a_module_that_only_workers_import, by_a_library):
    print(*DataLoader([0], num_workers=1, collate_fn=collate))
del sys.modules["registry_library"]
