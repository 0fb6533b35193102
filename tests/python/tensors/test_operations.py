"""Light tensors equal torch's, in this process. tests/python/tensor_programs.py runs any number of programs."""

import collections
import pickle
import zipfile

import numpy as np
import pytest
import torch

import tensor_programs
from spawnloader._tensors import probes, stand_ins, table
from spawnloader._tensors.operations import loading
from spawnloader._tensors.tensor import Tensor


def light_forms():
    """For each line of the table, the cells that hold its light form."""
    for names, _, probe in table.OPERATIONS:
        found = []
        for each in names.split():
            name = each.lstrip(".+@")
            found += [getattr(vars(Tensor)[name], "fget", vars(Tensor)[name])] if each[0] in ".+@" else []
            found += [stand_ins.known[f"torch.{name}"]] if each[0] not in ".@" else []
        if probe:
            yield names, [each.__closure__[each.__code__.co_freevars.index("light")] for each in found]


def test_drawn_programs_give_torchs_values_strides_aliasing_errors_and_draws(monkeypatch):
    succeeded = collections.Counter()
    for names, cells in light_forms():
        for cell in cells:

            def counting(*args, _light=cell.cell_contents, _names=names, **kwargs):
                result = _light(*args, **kwargs)
                succeeded[_names] += 1
                return result

            monkeypatch.setattr(cell, "cell_contents", counting)
    differences, counts = tensor_programs.run_programs(range(1000))
    assert differences == []
    assert counts["light"] > counts["all"] / 2 and counts["imported"] > 300
    assert [names for names, _ in light_forms() if not succeeded[names]] == []


def test_programs_that_once_differed_equal_torch():
    assert tensor_programs.run_programs([210433, 216184, 218547, 239079, 3006715, 5003702, 5029530])[0] == []


def test_every_probe_passes_and_leaves_the_generator_alone():
    before = torch.get_rng_state()
    assert probes.first_failure(None) is None
    assert torch.equal(before, torch.get_rng_state())


def test_a_probe_finds_an_operation_that_differs(monkeypatch):
    stack = torch.stack
    monkeypatch.setattr(probes, "_passes", probes._agrees)
    monkeypatch.setattr(torch, "stack", lambda *args: stack(*args).mT.contiguous().mT)
    assert probes.first_failure({"stack", "float"}) == "stack"
    assert probes.first_failure({"float"}) is None


def test_c_code_takes_neither_kind_of_tensor_for_a_sequence():
    for tensor in (torch.arange(2), stand_ins.known["torch.arange"](2)):
        with pytest.raises(TypeError):
            np.ndarray(shape=tensor)


def test_a_file_of_plain_tensors_loads_with_its_strides_and_shared_memory(tmp_path):
    whole = torch.arange(24.0).reshape(2, 3, 4)
    saved = collections.OrderedDict(
        all=whole, part=whole[1].t(), more=[(torch.zeros(0, 4), torch.tensor(True)), "é", 1.5]
    )
    torch.save(saved, path := tmp_path / "données.pt")
    loaded = loading.load(path, "cpu")
    assert type(loaded) is collections.OrderedDict
    assert probes.describe(dict(loaded)) == probes.describe(dict(torch.load(path)))
    loaded["part"][0, 0] = -1
    assert loaded["all"][1, 0, 0].item() == -1


class Called:
    count = 0

    def __reduce__(self):
        return called, ()


def called():
    Called.count += 1


@pytest.mark.parametrize(
    ("value", "options"),
    [
        (Called(), {}),
        (torch.ones(2, requires_grad=True), {}),
        (torch.ones(2, dtype=torch.bfloat16), {}),
        (torch.nn.Parameter(torch.ones(2)), {}),
        (torch.float32, {}),
        (np.ones(2), {}),
        (torch.ones(2), {"_use_new_zipfile_serialization": False}),
        (torch.ones(2), {"pickle_protocol": 4}),
    ],
)
def test_any_other_file_is_left_to_torch_before_anything_in_it_runs(tmp_path, value, options):
    torch.save([value], path := tmp_path / "other.pt", **options)
    with pytest.raises((loading.values.InexactError, KeyError, pickle.UnpicklingError, zipfile.BadZipFile)):
        loading.load(path)
    assert Called.count == 0
