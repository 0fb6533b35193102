"""A dataset may read and write pickles of the script's classes, although its code never names them."""

import pytest

from support import run_as_main

pytestmark = pytest.mark.usefixtures("folder")
SCRIPT = """
import dataclasses, pickle, socket, sys
import numpy as np
import torch
from support import in_worker

TABLE = np.arange(4)
connection = socket.socket()

@dataclasses.dataclass
class Record:
    index: int

    def look_up(self):
        return int(TABLE[self.index])

    def send(self):
        connection.send(b"")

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
    script = run("seen = in_worker(lambda: (read().index, 'Model' in vars(__import__('__main__'))))")
    assert script["seen"] == (2, False)


def test_a_class_that_the_dataset_holds_is_the_one_that_pickle_finds():
    script = run(
        "held = [Record(1)]",
        "seen = pickle.loads(in_worker(lambda: pickle.dumps(held))), in_worker(lambda: type(read()) is type(held[0]))",
    )
    assert script["seen"] == (script["held"], True)


def test_a_global_of_such_a_class_that_cannot_be_sent_raises_when_it_is_used():
    with pytest.raises(Exception, match="a socket cannot be sent to a worker"):
        run("with connection: in_worker(lambda: read().send())")


def test_a_class_that_is_looked_up_in_another_way_gives_advice():
    with pytest.raises(AttributeError, match="name it in the dataset's code"):
        run(
            "import pkgutil",
            "from calls import Calls",
            "from spawnloader import DataLoader",
            "dataset = Calls(lambda _: pkgutil.resolve_name('__main__:Record'))",
            "with connection: list(DataLoader(dataset, num_workers=1))",
        )
