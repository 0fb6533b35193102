"""A worker has the thread locals of the thread that iterates, also those that no code names."""

import importlib
import threading
from pathlib import Path

import _options
from _workers import show

_options.context = threading.local()
_options.context.split = "the main thread's"
named = threading.local()
named.split = "the main thread's"
Path("names.txt").write_text("_options context")


def splits():
    module, name = Path("names.txt").read_text().split()
    return importlib.import_module(module).__getattribute__("__dict__")[name].split, named.split


def validate():
    _options.context.split = named.split = "validation"
    show(splits)


thread = threading.Thread(target=validate)
thread.start()
thread.join()
show(splits)
