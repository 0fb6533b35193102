import pytest

from support import ROOT, run_python


@pytest.mark.timeout(3600)
def test_scripts_equal_fork_on_new_hosts():
    run_python(ROOT / "tests/fork_parity", "scripts", "--alone", seconds=3500)
