"""Lists the self-test's checks, and runs them in the process that `self_test` starts for them."""

import faulthandler
import gc
import importlib
import json
import sys
import traceback
import warnings
from typing import Any

from spawnloader._cli.doctor.outcomes import CheckFailed, CheckSkipped

# A line of output that starts with this holds a check's result.
MARK = "spawnloader-self-test: "
# For each name: the module, the function and its arguments. The leak check is last, because it ends the warm hosts.
CHECKS: dict[str, tuple[str, ...]] = {
    "installation": ("installation", "check"),
    "light-hosts": ("batch_checks", "light_hosts"),
    "parity": ("batch_checks", "parity"),
    "native-pipelines": ("batch_checks", "native_pipelines"),
    "image-cache": ("batch_checks", "image_cache"),
    "benchmark": ("batch_checks", "benchmark"),
    "killed-worker": ("fault_checks", "killed_worker"),
    "killed-trainer": ("fault_checks", "killed_trainer"),
    "cuda-device": ("cuda_checks", "device"),
    "cuda-pin-memory": ("cuda_checks", "pin_memory"),
    "cuda-vmm": ("cuda_checks", "route", "vmm"),
    "cuda-legacy": ("cuda_checks", "route", "legacy"),
    "cuda-staging": ("cuda_checks", "route", "staging"),
    "leaks": ("fault_checks", "leaks"),
}


def _result_of(name: str) -> dict[str, Any]:
    module, function, *arguments = CHECKS[name]
    try:
        check = getattr(importlib.import_module(f"{__package__}.{module}"), function)
        return {"status": "passed", "facts": check(*arguments)}
    except CheckSkipped as skip:
        return {"status": "skipped", "reason": str(skip)}
    except CheckFailed as failure:
        return {"status": "failed", "reason": str(failure), "facts": failure.facts}
    except Exception as error:
        summary = f"{type(error).__name__}: {error}".strip().partition("\n")[0]
        return {"status": "failed", "reason": summary, "traceback": traceback.format_exc().splitlines()}


def main() -> None:
    faulthandler.enable()
    warnings.filterwarnings("ignore", "This DataLoader will create")
    for name in sys.argv[1:]:
        result = _result_of(name)
        gc.collect()
        sys.stderr.flush()
        print(f"\n{MARK}{json.dumps(result)}", flush=True)
