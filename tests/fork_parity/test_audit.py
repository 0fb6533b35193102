import re

import pytest

import runs
from support import run_python, write

SCRIPT = """
    import os
    import string

    import numpy as np
    from torch.utils.data import DataLoader

    class Letters:
        def __len__(self):
            return 2

        def __getitem__(self, index):
            return np.array([ord(string.digits[index])])

    def differs_in_each_process(worker):
        string.Template.marks = {"last": [os.urandom(8).hex()]}

    string.digits = "abc"
    list(DataLoader(Letters(), num_workers=2, worker_init_fn=differs_in_each_process))
"""


@pytest.mark.skipif(not runs.HAS_FORK, reason="needs fork")
def test_the_audit_finds_a_planted_difference_and_no_other(folder):
    _, report = run_python(runs.HERE, "audit", write("train.py", SCRIPT), code=3)
    assert re.findall(r"(\d+) differences", report) == ["1"], report
    assert "string.Template.marks['last'][0]: " in report
