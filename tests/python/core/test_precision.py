"""A worker has the trainer's float32 precision, whichever of torch's settings chose it."""

import contextlib

import pytest
import torch

from support import in_worker

SETTINGS = [
    "torch.backends.fp32_precision = 'tf32'",
    "torch.backends.cuda.matmul.fp32_precision = 'tf32'",
    "torch.backends.mkldnn.matmul.fp32_precision = 'bf16'",
    "torch.set_float32_matmul_precision('medium')",
    "torch.set_float32_matmul_precision('medium'); torch.backends.cuda.matmul.allow_tf32 = True",
    "torch.set_float32_matmul_precision('high'); torch.backends.cuda.matmul.allow_tf32 = False",
    "torch.backends.cudnn.allow_tf32 = False",
]


def answers():
    backends, found = torch.backends, {}
    owners = (backends, backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul, backends.mkldnn.conv)
    for name, ask in {
        "backends": lambda: [owner.fp32_precision for owner in owners],
        "matmul": torch.get_float32_matmul_precision,
        "cublas": lambda: backends.cuda.matmul.allow_tf32,
        "cudnn": lambda: backends.cudnn.allow_tf32,
    }.items():
        with contextlib.suppress(RuntimeError):
            found[name] = ask()
    return found


@pytest.mark.parametrize("setting", SETTINGS)
def test_a_worker_answers_as_the_trainer_does_and_a_warm_one_forgets(setting):
    before, saved = answers(), torch.backends._get_fp32_precision_state()
    try:
        exec(setting)
        assert in_worker(answers) == answers() != before
    finally:
        torch.backends._set_fp32_precision_state(saved)
    assert in_worker(answers) == answers() == before
