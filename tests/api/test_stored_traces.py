"""A trace from the disk cache is the one that tracing would give.

Each module is loaded afresh, so its functions and programs are new objects, as in a new process.
"""

import gc
import math
import textwrap
import types
import weakref

import numpy as np
import pytest

import vyre as vy
from vyre.api.program import Program
from vyre.array.primitives import LAUNCH
from vyre.dispatch import Arguments

X = np.arange(4.0)


@pytest.fixture
def traces(tmp_path):
    """The names of the programs that are traced, with an empty cache."""
    seen, trace = [], Program._trace

    def counted(self, *args):
        seen.append(self.__name__)
        return trace(self, *args)

    with pytest.MonkeyPatch.context() as patch, vy.device("reference"):
        patch.setenv("VYRE_CACHE_DIR", str(tmp_path / "cache"))
        patch.setattr(Program, "_trace", counted)
        yield seen


@pytest.fixture
def load(tmp_path):
    def load(text, name="mine", has_file=True, **names):
        module, path = types.ModuleType(name), tmp_path / f"{name}.py"
        vars(module).update(np=np, vy=vy, math=math, **names)
        if has_file:
            path.write_text(textwrap.dedent(text))
        exec(compile(textwrap.dedent(text), str(path), "exec"), vars(module))
        return module

    return load


KERNEL = """
@vy.func
def times(a):
    return a * K

@vy.kernel
def scale(x: vy.InOut[vy.f64]):
    x[vy.global_id()] = times(x[vy.global_id()])

def f(x):
    y = x.copy()
    scale[len(y)](y)
    return y
"""
WAYS_TO_A_NUMBER = {
    "global": "def f(x): return x * K",
    "tuple": "T = (1, (K,))\ndef f(x): return x * T[1][0]",
    "default": "def g(x, k=K): return x * k\ndef f(x): return g(x)",
    "cell": "def make(k): return lambda x: x * k\nf = make(K)",
    "comprehension": "def f(x): return [x * K for _ in range(2)][1]",
    "module": "def f(x): return other.g(x)",
    "passed module": "def g(m, x): return x * m.K\ndef f(x): return g(other, x)",
    "program": "g = vy.program(lambda x: x * K)\ndef f(x): return g(x)",
    "kernel": KERNEL,
}


@pytest.mark.parametrize("text", WAYS_TO_A_NUMBER.values(), ids=WAYS_TO_A_NUMBER)
def test_a_function_is_traced_again_only_if_what_it_reaches_differs(traces, load, text):
    for k in (2, 3, 2, 3):
        other = load("def g(x): return x * K", "other", K=k)
        assert vy.program(load(text, K=k, other=other).f)(X).tolist() == [0, k, 2 * k, 3 * k]
    assert len(traces) == 2


@pytest.mark.parametrize(
    "text",
    [
        "L = [K]\ndef f(x): return x * L[0]",
        "def g(x, *, k=K): return x * k\ndef f(x): return g(x)",
        "A = np.full(4, K)\ndef f(x): return x * A",
        "class C: k = K\ndef f(x): return x * C.k",
        "def f(x): return x * f.k\nf.k = K",
        "def f(x): return x * getattr(other, 'K')",
        "def f(x): return x * f.__globals__['K']",
        "import os\ndef f(x): return x * int(os.environ['NUMBER'])",
        "def f(x):\n    import os\n    return x * int(os.environ['NUMBER'])",
    ],
)
def test_what_cannot_be_described_is_traced_every_time(traces, load, text):
    with pytest.MonkeyPatch.context() as patch:
        for k in (2, 3, 2):
            patch.setenv("NUMBER", str(k))
            module = load(text, K=k, other=load("", "other", K=k))
            assert vy.program(module.f)(X)[1] == k
    assert len(traces) == 3


@pytest.mark.parametrize("has_file", [True, False])
def test_an_edit_is_seen(traces, load, has_file):
    for body, expected in [("x + 1", 4), ("x + 1.25", 4.25), ("x * 1", 3), ("np.square(x)", 9)]:
        text = f"def g(x): return {body}\ndef f(x): return g(x)"
        assert vy.program(load(text, has_file=has_file).f)(X)[3] == expected


def test_a_stored_trace_keeps_its_guards(traces, load):
    for _ in range(2):
        module = load(KERNEL, K=2)
        program = vy.program(module.f)
        assert program(X)[1] == program(X)[1] == 2
        module.K = 5
        assert program(X)[1] == 5
    assert len(traces) == 2


def test_a_replaced_builtin_or_library_function_is_seen(traces, load):
    text = "def f(x): return abs(x) + np.square(x)"
    assert vy.program(load(text).f)(X)[3] == 12
    assert vy.program(load(text, abs=np.negative).f)(X)[3] == 6
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(np, "square", np.negative)
        assert vy.program(load(text).f)(X)[3] == 0


def test_each_call_gets_a_trace_that_suits_it(traces, load):
    text = "def f(x, by, mode): return x * [1, 2, 3][round(by)] if mode == 'up' else -x"
    calls = [(1.0, "up", 2), (2.0, "up", 3), (1.2, "up", 2), (0, "up", 1), (1.0, "down", -1)]
    for by, mode, expected in calls * 2:
        assert vy.program(load(text).f)(X, by, mode)[1] == expected


def test_effects_happen_in_every_process(traces, load, capsys):
    for _ in range(2):
        vy.program(load("def f(x):\n    print('traced')\n    return x").f)(X)
        module = load("def f(x):\n    global N\n    N += 1\n    return x", N=0)
        vy.program(module.f)(X)
        assert (capsys.readouterr().out, module.N) == ("traced\n", 1)
        module = load("def g(): pass\ndef f(x): return g")
        assert vy.program(module.f)(X) is module.g


def test_a_stored_trace_serves_other_sizes_and_layouts_and_names_its_lines(traces, load):
    text = """
    def f(x, i):
        for k in range(1, len(x)):
            x[k] += x[k - 1]
        return {"tail": x[1:], "sorted": np.sort(-x), "item": x[i[0]]}
    """
    for _ in range(2):
        program, traced = vy.program(load(text).f), len(traces)
        for x in (np.ones(8)[::2], np.ones((5, 2))[:, 0], np.ones(12)[::-2]):
            found = program(x, np.array([2]))
            assert x.tolist() == list(range(1, len(x) + 1)) and found["item"] == 3
            assert np.shares_memory(found["tail"], x) and found["sorted"][0] == -len(x)
        with pytest.raises(IndexError) as caught:
            program(x, np.array([9]))
        assert caught.value.line == 5
    assert len(traces) == traced


def test_a_stored_kernel_still_shares_its_parameters_with_its_outline(traces, load):
    """A gradient reads the outline, and would find no store to the kernel's arrays in it."""
    for _ in range(2):
        program = vy.program(load(KERNEL, K=3).f)
        arguments = Arguments(program._parameters, [X], {})
        body = program._trace_for(arguments).program.body
        (kernel,) = (op.attr.kernel for op in body.walk() if op.primitive is LAUNCH)
        assert kernel.params == kernel.outline.params
    assert len(traces) == 1


@pytest.mark.parametrize(
    "use",
    [
        lambda module, x: vy.program(module.f)(x),
        lambda module, x: vy.program(module.f)(X, out=x),
        lambda module, x: module.scale[4](x),
        lambda module, x: vy.compile(vy.program(module.f), x, optimise=False)(x),
        lambda module, x: vy.grad(lambda x: module.f(x).sum())(x),
        lambda module, x: vy.ops.cumsum(x),
    ],
    ids=["program", "out", "kernel", "artifact", "gradient", "library"],
)
def test_no_first_call_keeps_its_argument_for_the_collector(traces, load, use):
    """Or `with mmap.mmap(...)` could not close the map."""
    gc.disable()
    try:
        for _ in range(2):
            alive = weakref.ref(x := X.copy())
            use(load(KERNEL, K=3), x)
            del x
            assert alive() is None
    finally:
        gc.enable()
