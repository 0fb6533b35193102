import gc
import os
import signal
import sys
import types

import hypothesis
import pytest
import torch

import spawnloader
from spawnloader._core import errors, pools
from spawnloader._pipelines.cache import owner
from support import eventually, host_states

pytest.register_assert_rewrite("fault_table")
hypothesis.settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(hypothesis.HealthCheck)
)
hypothesis.settings.load_profile("seeded")

# No test may depend on an earlier run, or write to the user's cache.
os.environ["SPAWNLOADER_CACHE_DIR"] = "off"

# A shell starts its background jobs with Ctrl+C ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def _quick_collections():
    torch.set_num_threads(1)
    gc.collect()
    gc.freeze()
    yield
    gc.unfreeze()  # Otherwise the frozen objects outlive the interpreter, and extensions report them as leaks.


@pytest.fixture(autouse=True)
def _leaves_nothing():
    """Fails a test that leaves a worker at work or a block in use."""
    yield
    spawnloader.uninstall()
    errors._warned.clear()
    owner.free()
    sys.last_value = sys.last_traceback = sys.last_exc = None
    gc.collect()
    eventually(lambda: not {"serving", "draining"} & set(host_states()) and pools.pool().view()[2] == 0)


@pytest.fixture
def light_hosts(monkeypatch, own_pool):
    """A pool of its own, whose new hosts have imported nothing for earlier tests."""
    monkeypatch.setitem(sys.modules, "__main__", types.ModuleType("__main__"))


@pytest.fixture
def own_pool():
    """A pool for this test alone."""
    shared, pools._pools = pools._pools, {}
    yield
    gc.collect()
    pools.close()
    pools._pools = shared


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working directory, whose modules are forgotten afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]
