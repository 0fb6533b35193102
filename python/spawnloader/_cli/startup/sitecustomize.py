"""Python imports this at start-up under `python -m spawnloader run`, which puts its folder on PYTHONPATH."""

import importlib
import importlib.util
import os
import sys

_folder = os.path.normcase(os.path.dirname(__file__))
sys.path[:] = [entry for entry in sys.path if os.path.normcase(entry) != _folder]

# The environment may have a module of this name too.
_this = sys.modules.pop(__name__)
if importlib.util.find_spec(__name__):
    importlib.import_module(__name__)
else:
    sys.modules[__name__] = _this

# A child may be another Python, which does not have the package.
if importlib.util.find_spec("spawnloader"):
    importlib.import_module("spawnloader._cli.run").start()
