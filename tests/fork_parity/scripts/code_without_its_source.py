"""Modules are edited, deleted, reloaded and made in memory while the job runs."""

import importlib
import os
import sys
import types
from pathlib import Path

from _workers import show

sys.path.insert(0, os.getcwd())
Path("recipe.py").write_text("LEVEL = 1\nclass Step:\n    def run(self):\n        return 'old', LEVEL\n")
Path("gone.py").write_text("def run():\n    return 'still here'\n")
importlib.invalidate_caches()

import gone
import recipe

made = sys.modules["made_in_memory"] = types.ModuleType("made_in_memory")
exec("def run():\n    return __name__", vars(made))
early = recipe.Step()


def versions():
    import made_in_memory

    return early.run(), recipe.Step().run(), isinstance(early, recipe.Step), gone.run(), made_in_memory.run()


os.remove("gone.py")
Path("recipe.py").write_text("this is being edited (")
show(versions)
Path("recipe.py").write_text("LEVEL = 20\nclass Step:\n    def run(self):\n        return 'newer', LEVEL\n")
importlib.reload(recipe)
show(versions)
del sys.modules["made_in_memory"]
