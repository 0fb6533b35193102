"""The dataset reaches the script's names only through strings."""

import importlib
import inspect
import pickle
import pydoc
import sys
from pathlib import Path

import _options
from _workers import show

GAIN = 3


class Stored:
    def value(self):
        return self.number * GAIN


def louder(value):
    return value * GAIN


def softer(value):
    return value / GAIN


class Step:
    pass


class Reverse(Step):
    pass


stored = Stored()
stored.number = 5
Path("sample.pickle").write_bytes(pickle.dumps(stored))
Path("names.txt").write_text("louder softer GAIN RATE __main__.louder")
del stored


def by_globals():
    return globals()[Path("names.txt").read_text().split()[0]](1)


def by_module():
    names = Path("names.txt").read_text().split()
    found = getattr(sys.modules[__name__], names[1])(6), getattr(importlib.import_module("_options"), names[3])
    return found, pydoc.locate(names[4])(2), hasattr(sys.modules[__name__], "absent")


def by_eval():
    return eval(Path("names.txt").read_text().split()[2] + " + 1")


def by_unpickling():
    return pickle.loads(Path("sample.pickle").read_bytes()).value()


def by_listing():
    settings = {name: value for name, value in vars(_options).items() if name.isupper()}
    classes = [name for name, _ in inspect.getmembers(sys.modules[__name__], inspect.isclass)]
    return settings, classes, [kind.__name__ for kind in Step.__subclasses__()]


for function in (by_globals, by_module, by_eval, by_unpickling, by_listing):
    show(function)
    GAIN += 1
    _options.RATE += 1
