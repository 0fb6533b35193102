"""Hosts get light tensors only where no code could tell them from torch's."""

import gc
import textwrap

import pytest
import torch
import torchvision

from spawnloader._core.messages import UserObjects
from spawnloader._transfer.send import light_tensors, payload
from support import run_as_main, write

pytestmark = pytest.mark.usefixtures("folder")

SCRIPT = """
import functools, inspect, operator, sys
import numpy as np
import torch, torchvision, psutil
import torch.nn.functional as F
from torchvision import transforms
from torchvision.transforms import v2

BRAIN = torch.bfloat16

def exact(value):
    return type(value) is torch.Tensor

class Samples(torch.utils.data.Dataset):
    def __init__(self):
        self.data, self.storage = torch.zeros(4, 2), None
        assert exact(self.data) and psutil

    def __len__(self):
        return 4

    def unused(self):
        return exact(torch.nn.Linear(1, 1))

    def __getitem__(self, index):
        x = self.data[index]
{}
        return x

dataset = Samples()
{}
"""
LINE = SCRIPT.splitlines().index("{}") + 1


def why_not(sample="pass", setup=""):
    dataset = run_as_main(SCRIPT.format(textwrap.indent(sample, " " * 8), setup))["dataset"]
    objects = UserObjects(dataset, torch.utils.data.default_collate, None)
    attempt, _ = payload.write(objects, 1, True, [])
    return light_tensors.decide(objects, attempt, attempt.hints.bulk or ()).refused


@pytest.mark.parametrize(
    "sample",
    [
        "assert isinstance(x, (list, torch.Tensor)) and torch.is_tensor(x) and x is not None",
        "assert type(index) == int or type(x) in (list, tuple) or type(x) is np.ndarray or type(x) == torch.Tensor",
        "if index > 9: raise TypeError('got {} and {}'.format(type(x), x.__class__))",
        "name = f'{type(x)} {type(x).__name__} {self.__class__.__name__}'",
        "self.data = self.storage or np.lib.stride_tricks.as_strided(x.numpy())",
        "x = F.interpolate(torch.fft.rfft(x).real) if index > 9 else x.to(torch.bfloat16)",
        "x = transforms.Normalize([0], [1])(transforms.functional.hflip(x))",
    ],
)
def test_code_that_cannot_tell_is_permitted(sample):
    assert why_not(sample) == ""


@pytest.mark.parametrize(
    ("sample", "reason"),
    [
        ("kind = type(x)", "asks for a value's exact type"),
        ("same = type(x) == type(self.data)", "asks for a value's exact type"),
        ("kinds = set(map(type, [x]))", "asks for a value's exact type"),
        ("kind = [each.__class__ for each in x]", "asks for a value's exact type"),
        ("same = x.dtype is torch.float32", "uses torch.float32"),
        ("same = x.dtype is self.data.dtype", "compares two values with `is`"),
        ("same = operator.is_(x, x)", "uses operator.is_"),
        ("x.untyped_storage()", "uses `untyped_storage`"),
        ("getattr(x, 'resize_')(3)", "uses `resize_`"),
        ("x.requires_grad = True", "sets `requires_grad`"),
        ("import torch as t", "imports torch"),
        ("library = torch.nn", "uses torch.nn"),
        ("torch.backends.cudnn.deterministic = True", "sets torch.backends.cudnn.deterministic"),
        ("torch.distributions.Normal(x, 1).log_prob(x)", "uses torch.distributions.Normal"),
        ("x.to(BRAIN)", "uses BRAIN"),
        ("torch.Tensor.__neg__(x)", "uses torch.Tensor.__neg__"),
        ("torch.vmap(abs)(x)", "uses torch.vmap"),
        ("v2.functional.hflip(x)", "uses v2.functional.hflip"),
        ("psutil.Process(x)", "uses psutil, which may need torch's own tensors"),
        ("sys.modules['torch']", "uses sys.modules"),
        ("eval('x')", "uses eval"),
        ("functools.singledispatch(abs)", "uses functools.singledispatch"),
        ("inspect.getmro(x)", "uses inspect, which may need torch's own tensors"),
        ("class Own(torch.Tensor): pass", "uses torch.Tensor"),
    ],
)
def test_code_that_could_tell_is_refused_by_its_line(sample, reason):
    assert why_not(sample).endswith(f"script.py, line {LINE}, {reason}")


@pytest.mark.parametrize(
    ("sample", "setup"),
    [
        ("exact(x)", ""),
        ("Samples()", ""),
        ("type(self)()", ""),
        ("self.unused()", ""),
        ("getattr(self, self.storage)()", ""),
        ("pass", "dataset.check = exact"),
        ("pass", "dataset.checks = {'a': [functools.partial(exact)]}"),
        ("pass", "dataset.check = dataset.unused"),
        ("pass", "dataset.check = (lambda inner: lambda x: inner(x))(exact)"),
        ("helpers.check(x)", "import helpers"),
        ("self.helpers.check(x)", "import helpers; dataset.helpers = helpers"),
    ],
)
def test_every_way_to_reach_a_function_is_followed(sample, setup):
    write("helpers.py", "def check(value):\n    return type(value)")
    assert ", line " in why_not(sample, setup)


@pytest.mark.parametrize(
    ("held", "reason"),
    [
        ("torch.nn.ReLU()", "torch.nn"),
        ("torch.Generator()", "torch"),
        ("torch.ones(2, dtype=torch.bfloat16)", "a tensor or a device that has no light form"),
        ("torch.ones(2).share_memory_()", "a tensor or a device that has no light form"),
        ("torch.ones(2, requires_grad=True)", "a tensor or a device that has no light form"),
        ("torch.device('meta')", "a tensor or a device that has no light form"),
        ("torch", "torch"),
        ("v2.ToImage()", "torchvision.transforms.v2"),
        ("psutil.virtual_memory()", "an object of psutil"),
    ],
)
def test_what_the_dataset_holds_is_judged_too(held, reason):
    assert why_not(setup=f"dataset.held = {held}").startswith(f"the dataset holds {reason}")


def test_a_changed_torch_or_torchvision_is_refused(monkeypatch):
    resize = "transforms.Resize(3)"
    for owner, name, sample, reason in [
        (torch.Tensor, "flip", "pass", "Tensor.flip has been patched"),
        (torch, "load", "torch.load(x)", "uses torch.load"),
        (torchvision.transforms.functional, "crop", resize, "torchvision.transforms.functional.crop has been changed"),
        (torchvision.transforms.Pad, "forward", resize, "torchvision.transforms.transforms.Pad has been changed"),
    ]:
        with monkeypatch.context() as patches:
            patches.setattr(owner, name, lambda *args: None)
            assert why_not(sample).endswith(reason)
    torch.set_default_dtype(torch.float64)
    try:
        assert why_not() == "the default dtype is not float32"
    finally:
        torch.set_default_dtype(torch.float32)


def test_records_of_a_long_list_are_not_searched_again_through_an_index(monkeypatch):
    searched, referents = [], gc.get_referents
    monkeypatch.setattr(gc, "get_referents", lambda *values: searched.extend(values) or referents(*values))
    setup = """
import collections
dataset.records = [{"box": [number]} for number in range(3000)]
dataset.by_image = collections.defaultdict(list, {0: dataset.records[:1000]})
"""
    assert why_not(setup=setup) == ""
    assert 0 < len(searched) < 100
    assert "uses torch.Tensor" in why_not(setup=setup + "dataset.by_image[0].append({'box': exact})")
