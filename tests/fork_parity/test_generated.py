import pytest

import generated
import runs
from project_kinds import KINDS
from project_writer import Project

ONCE_DIFFERENT = (
    *(1078, 1096, 2079, 2269, 2271, 2277, 2317, 3132, 3228, 3245, 4545, 4908, 4951, 5154, 5708, 5764, 7287, 9451),
    *(9842, 13146, 16163, 720, 1298, 19791, 19915),
)
needs_fork = pytest.mark.skipif(not runs.HAS_FORK, reason="needs fork")


@pytest.mark.timeout(900)
def test_projects_equal_fork_and_need_no_help_from_the_trainer():
    results = generated.compare(generated.RECORDED if runs.HAS_FORK else generated.RECORDED[:25])
    assert {result.seed: result.difference + result.errors for result in results if result.difference} == {}
    # A host's `__subclasses__()` cannot be vouched for, so that kind alone raises a doubt.
    helped = [result for result in results if result.checked or result.fell_back]
    kinds = lambda result: {state.kind.name for state in Project(result.seed).states}
    assert {result.seed: result.errors for result in helped if "subclasses" not in kinds(result)} == {}


@needs_fork
def test_projects_that_once_differed_equal_fork():
    results = generated.compare(ONCE_DIFFERENT)
    assert {result.seed: result.difference + result.errors for result in results if result.difference} == {}


def test_the_recorded_projects_use_every_kind():
    assert {state.kind.name for seed in generated.RECORDED for state in Project(seed).states} == set(KINDS)


@needs_fork
def test_the_record_is_that_of_a_real_fork():
    assert generated.digests_under_fork() == generated.RECORD.read_text().split()


@needs_fork
def test_the_bare_fork_loader_agrees_with_torchs(tmp_path):
    scripts = generated.write_projects(range(10), tmp_path)
    assert generated.under_fork(scripts, tmp_path) == generated.under_fork(scripts, tmp_path, "fork")
