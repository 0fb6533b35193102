"""The code that depends on the version of Python. It needs no build, so the `pythons` stage runs it on each."""

import ast
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from spawnloader._compat import class_internals
from spawnloader._core import bytecode
from spawnloader._transfer.imports import statements
from spawnloader._transfer.reducers import generators


def compiled(source):
    return compile(textwrap.dedent(source), "<test>", "exec")


@pytest.mark.parametrize("padding", [0, 300], ids=["short", "with EXTENDED_ARG"])
def test_imports(padding):
    found = bytecode.of(
        compiled(
            "".join(f"name{number} = {number}.5\n" for number in range(padding))
            + "import a.b\nimport c.d.e as f\nfrom g import h as i, j\nfrom ..k import m\nfrom n import *"
        )
    )
    assert [each[:2] for each in found.imports] == [
        *(("a.b", ()), ("c.d.e", ()), ("g", ("h", "j")), ("..k", ("m",)), ("n", ("*",)))
    ]
    assert found.imports[3].resolved_in({"__package__": "top.inner"}) == "top.k"


def test_chains_of_attributes_in_every_kind_of_scope():
    found = bytecode.of(
        compiled("""
        top.flag = 1
        def function(value, other):
            called.method(value).result
            return [inner.part for _ in other], lambda: late.part
        class Class:
            member = in_class.part
        """)
    )
    assert {each[:2] for each in found.chains} >= {
        *(("top", ("flag",)), ("called", ("method",))),
        *((name, ("part",)) for name in ("inner", "late", "in_class")),
    }
    assert found.globals >= {"called", "inner", "late"}


def test_what_a_function_loads_whichever_branch_it_takes():
    def function(index):
        value = abs(index)
        if index > 5:
            value = min(value, 2) + value
        value = value + 1
        return max(value, 1)

    def stream():
        yield abs(1)

    certain = lambda it: [each.root for each in bytecode.of(it.__code__).chains if each.is_certain]
    assert (certain(function), certain(stream)) == (["abs", "max"], ["abs"])


def test_the_statements_that_a_value_needs():
    lines = ["import a", "b = a.f()", "c = work()", "def g(x=b): return c", "h = g", "i = h"]
    needed = statements.needed(ast.parse("\n".join(lines)).body, ["h"], with_annotations=True)
    assert sorted(each.lineno for each in needed) == [1, 2, 3, 4, 5]


def test_a_generator_that_has_not_started_is_made_again():
    step = 3

    def numbers(first, *more, scale=1, **named):
        yield from (scale * each + step for each in (first, *more, *named.values()))

    for make in (lambda: numbers(1, 2, scale=10, last=3), lambda: (each + step for each in [1, 2])):
        call, arguments = generators._reduce(make())
        assert list(call(*arguments)) == list(make())
    next(started := numbers(1))
    with pytest.raises(TypeError, match="started"):
        generators._reduce(started)


def test_a_thread_local_is_read_as_another_thread_has_it():
    class WithDefault(threading.local):
        def __init__(self):
            self.name = "default"

    used, unused = threading.local(), WithDefault()
    used.name = unused.name = "maker"

    def use():
        used.name = "other"
        return class_internals.ThreadLocals()

    with ThreadPoolExecutor(1) as other, ThreadPoolExecutor(1) as reader:
        for owner, names in [
            (other.submit(use).result(), ["other", "default"]),
            (class_internals.ThreadLocals(), ["maker", "maker"]),
        ]:
            assert [each["name"] for each in reader.map(owner.attributes_of, (used, unused))] == names
