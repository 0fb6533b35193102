"""The code that reads bytecode, syntax trees and frames. It needs no build, so the `pythons` stage runs it on each."""

import textwrap

import pytest
from spawnloader._transfer.code import bytecode, top_level
from spawnloader._transfer.code.bytecode import Chain, Import

from spawnloader._transfer.reducers import generators


def compiled(source):
    return compile(textwrap.dedent(source), "<test>", "exec")


@pytest.mark.parametrize("padding", [0, 300], ids=["short", "with EXTENDED_ARG"])
def test_imports_and_their_aliases(padding):
    found = bytecode.of(
        compiled(
            "".join(f"name{number} = {number}.5\n" for number in range(padding))
            + "import a.b\nimport c.d.e as f\nfrom g import h as i, j\nfrom ..k import m\nfrom n import *"
        )
    )
    assert list(found.imports) == [
        *((Import("a.b", 0), ()), (Import("c.d.e", 0), ()), (Import("g", 0), ("h", "j"))),
        *((Import("k", 2), ("m",)), (Import("n", 0), ("*",))),
    ]
    assert found.aliases == {
        "a": Chain(Import("a", 0), ()),
        "f": Chain(Import("c", 0), ("d", "e")),
        "i": Chain(Import("g", 0), ("h",)),
        "j": Chain(Import("g", 0), ("j",)),
        "m": Chain(Import("k", 2), ("m",)),
    }


def test_chains_of_attributes_in_every_kind_of_scope():
    found = bytecode.of(
        compiled("""
        top.flag = 1
        def function(value, other):
            import local.sub
            local.sub.flag = value
            from package import module
            module.flag = other
            called.method(value).result
            return [inner.part for _ in other], lambda: late.part
        class Class:
            member = in_class.part
        """)
    )
    assert found.chains >= {
        Chain("top", ("flag",), True),
        Chain(Import("local", 0), ("sub", "flag"), True),
        Chain(Import("package", 0), ("module", "flag"), True),
        Chain("called", ("method",)),
        *(Chain(name, ("part",)) for name in ("inner", "late", "in_class")),
    }
    assert found.inner_globals == {"called", "inner", "late"}


def test_stores_and_changes():
    found = bytecode.of(
        compiled("""
        def set_size(size):
            global SIZE, READY
            SIZE = size
            READY = True
            TABLE["key"] = size
        """)
    )
    assert (found.stored_globals, found.set_globals) == ({"SIZE", "READY"}, {"SIZE"})
    assert (found.mutates, found.deletes_items, "key" in found.strings) == (True, False, True)
    assert bytecode.of(compiled("del TABLE[key]")).deletes_items
    assert not bytecode.of(compiled("TABLE[key]")).mutates


def test_what_a_function_loads_whichever_branch_it_takes():
    def function(index):
        value = abs(index)
        if index > 5:
            value = min(value, 2) + value
        value = value + 1
        return max(value, 1)

    def stream():
        yield abs(1)

    assert list(bytecode.always_loaded(function.__code__)) == ["abs", "max"]
    assert list(bytecode.always_loaded(stream.__code__)) == ["abs"]


def test_the_statements_that_a_value_needs():
    lines = ["import a", "b = a.f()", "c = work()", "for d in b:", "    e = d", "def g(x=e): return c", "h = g"]
    whole, _ = top_level.TopLevel("<test>", "\n".join(lines)).needed(True, ["h"], {})
    assert sorted(each.node.lineno for each in whole) == [1, 2, 4, 5, 6, 7]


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
