"""A dataset may read and write pickles of the script's classes, although its code never names them."""

import pytest

from spawnloader import PerformanceWarning
from support import run_as_main

pytestmark = pytest.mark.usefixtures("folder")
SCRIPT = """
import dataclasses, pickle, socket, sys
import numpy as np
import torch
from support import in_worker, loader_of

TABLE = np.arange(4)
connection = socket.socket()

@dataclasses.dataclass
class Record:
    index: int

    def look_up(self):
        return int(TABLE[self.index])

    def family(self):
        return int(connection.family)

class Model(torch.nn.Module):
    pass

with open("record.pickle", "wb") as file:
    pickle.dump(Record(2), file)

def read():
    with open("record.pickle", "rb") as file:
        return pickle.load(file)
"""


def run(*lines):
    script = run_as_main("\n".join([SCRIPT, *lines]))
    script["connection"].close()
    return script


def test_an_instance_from_a_file_has_its_methods_and_comes_back_as_the_trainers_class():
    script = run("seen = [in_worker(lambda: (read().look_up(), read(), type(read()) is type(read()))) for _ in 'ab']")
    assert script["seen"] == [(2, script["Record"](2), True)] * 2


def test_only_the_class_that_a_file_names_is_sent():
    script = run(
        "import gc",
        "names = lambda: {each.__name__ for each in gc.get_objects() if type(each) is type}",
        "seen = in_worker(lambda: (read().index, 'Record' in names(), 'Model' in names()))",
    )
    assert script["seen"] == (2, True, False)


def test_a_class_that_the_dataset_holds_is_the_one_that_pickle_finds():
    script = run(
        "held = [Record(1)]",
        "seen = pickle.loads(in_worker(lambda: pickle.dumps(held))), in_worker(lambda: type(read()) is type(held[0]))",
    )
    assert script["seen"] == (script["held"], True)


def test_a_global_of_such_a_class_that_cannot_be_sent_is_used_in_the_trainer():
    with pytest.warns(PerformanceWarning, match="is loaded in this process"):
        script = run("seen = list(loader_of(lambda _: read().family(), 1, 1))")
    assert script["seen"] == [int(script["connection"].family)]


def test_a_class_that_is_looked_up_in_another_way_is_fetched():
    script = run("import pkgutil", "seen = in_worker(lambda: pkgutil.resolve_name('__main__:Record')(3).look_up())")
    assert script["seen"] == 3
