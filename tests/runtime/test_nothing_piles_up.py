"""What a long-lived process drops is let go of. benchmarks/endurance.py measures the bytes."""

import gc
import weakref

import numpy as np
import pytest
from kernel_text import kernel

import vyre as vy
from vyre.devices.cpu import binary, jit
from vyre.runtime.lru import Lru

VALUE = 0


def alive(references):
    gc.collect()
    return sum(reference() is not None for reference in references)


@pytest.fixture
def engines(monkeypatch):
    """A reference to each piece of machine code that is loaded. The process keeps only the last."""
    kernel("out: Out[i32]", "out[0] = 1")[1](np.zeros(1, "i4"))
    made, load = [], jit.Loaded.__init__

    def recorded(self, *args):
        load(self, *args)
        made.append(weakref.ref(self))

    monkeypatch.setattr(jit.Loaded, "__init__", recorded)
    monkeypatch.setattr(binary, "_loaded", Lru(1))
    return made


def test_dropped_kernels_and_programs_unload_their_code(engines):
    out = np.zeros(1, "i4")
    for k in range(3):
        kernel("out: Out[i32]", f"out[0] = {k}")[1](out)
        assert vy.program(lambda x, k=k: x * 3)(out, k) == 3 * k
    assert len(engines) == 6 and alive(engines) == 1


def test_a_captured_value_that_keeps_changing_keeps_few_versions(engines, monkeypatch):
    @vy.kernel
    def fill(out: vy.Out[vy.i32]):
        out[0] = VALUE

    out = np.zeros(1, "i4")
    for k in range(10):
        monkeypatch.setitem(globals(), "VALUE", k)
        fill[1](out)
        assert out[0] == k
    assert len(engines) == 10 and alive(engines) <= 4


@pytest.mark.parametrize(
    ("function", "passed"),
    [
        (lambda g, x: x + g.num_nodes, lambda g: g),
        (lambda gs, x: x + gs[0].num_nodes, lambda g: (g,)),
        (lambda g, x: vy.graph.bfs(g, x)[-1] + 1, lambda g: g),
    ],
    ids=["size", "in a tuple", "query"],
)
def test_a_program_keeps_no_graph_alive(function, passed):
    program, references = vy.program(function), []
    for n in (2, 3):  # The second graph may have the address of the first.
        g = vy.graph.Graph.from_edges(np.arange(n - 1), np.arange(1, n))
        assert [program(passed(g), np.zeros(1, "i4")).item() for _ in range(2)] == [n, n]
        references += weakref.ref(g), weakref.ref(g._out.targets)
        del g
    assert alive(references) == 0


def test_an_entry_goes_with_an_object_that_its_key_names():
    entries, named = Lru(4), {1}
    entries.put("weak", 1, [named])
    entries.put("kept", 2, [[]])
    assert (entries.get("weak"), entries.get("kept")) == (1, 2)
    del named
    assert (entries.get("weak"), entries.get("kept")) == (None, 2)
