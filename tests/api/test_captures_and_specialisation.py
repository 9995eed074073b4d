import importlib.util
import linecache
import sys
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import vyre as vy
from vyre import Const, In, Out, f32, f64, i32, u8
from vyre.frontend import lower as front_end

FACTOR = 2


def result(kernel, *args, dtype=f64):
    out = np.zeros(1, dtype)
    kernel[1](out, *args)
    return out[0]


def test_a_launch_sees_the_current_global(device, monkeypatch):
    @vy.kernel
    def main(out: Out[f64]):
        out[0] = 1 / f64(FACTOR * u8(200))

    seen = [result(main)]
    for value in (1, 2.0, 0.0, -0.0, np.int32(2), 2):
        monkeypatch.setitem(globals(), "FACTOR", value)
        seen.append(result(main))
    assert seen == [1 / 144, 1 / 200, 1 / 400, np.inf, -np.inf, 1 / 400, 1 / 144]
    monkeypatch.delitem(globals(), "FACTOR")
    with pytest.raises(vy.CompileError, match="FACTOR is not defined"):
        result(main)


def test_a_launch_sees_the_current_cell_attribute_and_helper(device):
    settings, offset = types.SimpleNamespace(inner=types.SimpleNamespace(scale=10)), 1

    @vy.func
    def step(x):
        return x + offset

    @vy.kernel
    def main(out: Out[f64]):
        out[0] = step(settings.inner.scale)

    seen = [result(main)]
    offset = 2
    seen.append(result(main))
    settings.inner.scale = 20
    seen.append(result(main))

    @vy.func
    def step(x):  # noqa: F811
        return -x

    assert [*seen, result(main)] == [11, 12, 22, -20]


def test_a_global_that_comes_to_hide_a_builtin_is_seen(device, monkeypatch):
    @vy.kernel
    def main(out: Out[f64]):
        out[0] = min(1, 2)

    assert result(main) == 1
    monkeypatch.setitem(globals(), "min", max)
    assert result(main) == 2


def test_closures_of_one_function_keep_their_own_values(device):
    def adding(dtype, amount):
        @vy.kernel
        def main(out: Out[f64], x: dtype):
            out[0] = x + amount

        return main

    kernels = [adding(u8, 100), adding(i32, 100), adding(i32, 1)]
    assert [result(main, 200) for main in kernels] == [44, 300, 201]


def test_each_value_of_a_const_parameter_has_its_own_code(device):
    @vy.func
    def twice(x):
        return 2 * x

    @vy.kernel
    def main(out: Out[f64], size: Const[int], dtype: Const, op: Const, flag: Const[bool]):
        table = vy.local(dtype, size)
        table[0] = 100
        out[0] = op(table[0] + table[0]) + len(table) if flag else -1

    assert result(main, 3, i32, twice, True) == 403
    assert result(main, np.int64(4), u8, twice, True) == 148
    assert result(main, 4, u8, abs, True) == 204
    assert result(main, 4, u8, abs, False) == -1
    for args in [(2.5, u8, abs, True), (4, [], abs, True), (4, u8, abs, 1)]:
        with pytest.raises(vy.ArgumentError, match="must be a constant"):
            result(main, *args)


def test_types_and_ranks_compile_but_sizes_and_values_do_not(device, monkeypatch):
    @vy.kernel
    def main(out: Out[f64], x: In, n: i32):
        out[0] = x.size * x.dtype.itemsize + n

    compiled, lower = [], front_end.lower_kernel
    monkeypatch.setattr(front_end, "lower_kernel", lambda *a: compiled.append(a) or lower(*a))
    assert [result(main, np.zeros(n, f32), n) for n in (0, 1, 5, 1000)] == [0, 5, 25, 5000]
    assert len(compiled) == 1
    assert result(main, np.zeros(5, u8), 0) == result(main, np.zeros((1, 5), u8), 0) == 5
    assert len(compiled) == 3


POSTPONED = """\
from __future__ import annotations
import vyre as vy

def make(dtype):
    @vy.func
    def double(x: dtype) -> dtype:
        return x + x

    @vy.kernel
    def main(out: vy.Out[vy.f64], x: dtype):
        out[0] = double(x)
    return main

@vy.kernel
def mistyped(out: vy.Out[vy.ff64]):
    pass
"""


def imported(path, text):
    path.write_text(text)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def test_postponed_annotations_may_name_enclosing_variables(device, tmp_path):
    module = imported(tmp_path / "postponed.py", POSTPONED)
    assert [result(module.make(dtype), 200) for dtype in (u8, i32)] == [144, 400]
    with pytest.raises(vy.CompileError, match="cannot evaluate the annotation") as caught:
        result(module.mistyped)
    assert caught.value.fix == "did you mean f64?"


CELL = "import vyre as vy\n@vy.kernel\ndef main(out: vy.Out[vy.f64]):\n    out[0] = 1\n"


def test_editing_a_file_does_not_change_a_kernel_that_is_defined(device, tmp_path):
    old = imported(tmp_path / "edited.py", CELL)
    new = imported(tmp_path / "edited.py", CELL.replace("= 1", "= 22"))
    assert (result(old.main), result(new.main)) == (1, 22)


def test_a_notebook_cell_is_read_from_linecache(device, monkeypatch):
    name, module = "<cell-3>", {}
    monkeypatch.setitem(linecache.cache, name, (len(CELL), None, CELL.splitlines(True), name))
    exec(compile(CELL, name, "exec"), module)
    assert result(module["main"]) == 1


def test_a_function_without_source_points_to_from_source(device):
    exec(compile(CELL, "<unknown>", "exec"), module := {})
    with pytest.raises(vy.CompileError, match=r"vy\.from_source"):
        result(module["main"])


def test_from_source_gives_the_last_kernel_with_the_public_names_in_scope(device):
    text = """
        @kernel
        def main(out: Out[f64]):
            out[0] = 1
        @vy.kernel
        def earlier(out: Out[f64]):
            out[0] = 2
        @kernel
        def main(out: Out[f64]):
            "A docstring."
            out[global_id()] = math.pi
    """
    assert result(vy.from_source(text)) == np.pi
    assert result(vy.from_source("\ufeff" + text.replace("\n", "\r\n"))) == np.pi


@pytest.mark.parametrize(
    ("text", "part"),
    [
        ("", "defines no kernel"),
        (b"x = 1", "needs text, not bytes"),
        ("x = 1\ndef f(:", ":2: invalid syntax"),
        ("x = '\0'", "null bytes"),
        ("@vy.kernal\ndef f(): pass", "did you mean kernel?"),
        ("@kernel\ndef f(x: Inn[f32]): pass", "did you mean In?"),
        ("x = 1 / 0", "ZeroDivisionError"),
        ("@kernel(workgroup=0)\ndef f(): pass", "workgroup cannot be 0"),
        ("@kernel(checks='off')\ndef f(): pass", '"fault" or "quiet"'),
        ("@kernel\ndef f(*args): pass", "*args and **kwargs"),
        ("@kernel\nasync def f(): pass", "as a plain def"),
        ("@kernel\ndef f(x: In[str]): pass", "an array cannot hold"),
    ],
)
def test_bad_text_is_a_compile_error(text, part):
    with pytest.raises(vy.CompileError) as caught:
        vy.from_source(text)[1]()
    assert part in str(caught.value)


def test_threads_may_define_the_same_text_at_once(monkeypatch):
    """One thread finishes while the other is still short of its decorator."""
    with ThreadPoolExecutor(1) as pool:
        waits = [lambda: None, lambda: pool.submit(vy.from_source, text).result()]
        monkeypatch.setitem(sys.modules, "waits", types.SimpleNamespace(pop=waits.pop))
        text = "import waits\nwaits.pop()()\n" + CELL
        with vy.device("reference"):
            assert result(vy.from_source(text)) == 1
