import pytest

import runs
import written

each_script = pytest.mark.parametrize("script", written.SCRIPTS, ids=lambda script: script.stem)


def run_all(side):
    with runs.scratch_folder() as root:
        return dict(zip(written.SCRIPTS, runs.run_together(side, written.SCRIPTS, root)))


@pytest.fixture(scope="module")
def ours():
    return run_all("spawnloader")


@pytest.mark.timeout(900)
@each_script
def test_script_prints_what_it_does_under_fork(script, ours):
    run = ours[script]
    assert not run.difference(written.recorded(script)), run.errors
    assert written.may_warn(script) or not run.warnings


@pytest.mark.skipif(not runs.HAS_FORK, reason="needs fork")
def test_the_records_are_those_of_a_real_fork():
    outputs = {script.stem: run.output for script, run in run_all("fork").items()}
    assert outputs == {script.stem: written.recorded(script) for script in written.SCRIPTS}
