"""A kernel runs the code that Python loaded, or is refused, whatever its file holds by now."""

import importlib.util
import os

import numpy as np
import pytest

import vyre as vy

FACTORY = """
import vyre as vy

def make():
    @vy.kernel
    def fill(out: vy.Out[vy.f32]):
        value: vy.f32 = 1.5
        out[0] = value + 1
    return fill
"""


METHODS = """
from typing import NamedTuple
import vyre as vy

class Pair(NamedTuple):
    x: float

    def __add__(self, other):
        return self.x * other.x

@vy.kernel
def fill(out: vy.Out[vy.f32]):
    out[0] = Pair(2.0) + Pair(3.0)
"""


def loaded(path, text):
    path.write_text(text)
    os.utime(path, (1e9, 1e9))
    spec = importlib.util.spec_from_file_location("factory", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.fixture
def factory(tmp_path):
    return loaded(path := tmp_path / "factory.py", FACTORY).make, path


def result(kernel):
    with vy.device("reference"):
        kernel[1](out := np.zeros(1, np.float32))
    return out[0]


EDITS = [("1.5", "2.5"), ("+ 1", "- 1"), ("import", "\nimport"), ("return fill", "return (")]


@pytest.mark.parametrize(("old", "new"), EDITS)
def test_a_factory_that_first_runs_after_an_edit_is_refused(factory, old, new):
    make, path = factory
    path.write_text(FACTORY.replace(old, new))
    with pytest.raises(vy.CompileError, match="edited since Python loaded it"):
        result(make())
    path.write_text(FACTORY + "\n" * 9)
    assert result(make()) == 2.5


@pytest.mark.parametrize(("old", "new"), [*EDITS, ("vy.f32 = ", "vy.i32 = ")])
def test_a_factory_that_was_used_before_an_edit_keeps_the_loaded_code(factory, old, new):
    make, path = factory
    assert result(make()) == 2.5
    path.write_text(FACTORY.replace(old, new))
    assert result(make()) == 2.5


def test_edits_that_leave_the_function_alone_do_no_harm(factory):
    make, path = factory
    path.write_text(FACTORY.replace("        out[0]", "        # Why.\n        out[0]") + "x = 1\n")
    assert result(make()) == 2.5


def test_a_cell_that_is_run_apart_from_the_files_imports_is_not_an_edit(tmp_path):
    cell = """
@vy.kernel
def fill(out: vy.Out[vy.f32]):
    for k in range(3):
        if vy.global_id() == 0:
            out[0] = vy.fma(2.0, 3.0, 1.0)
"""
    module = loaded(path := tmp_path / "cells.py", "import vyre as vy" + cell)
    exec(compile(cell, path, "exec"), vars(module))
    assert result(module.fill) == 7


def test_the_sign_of_a_zero_is_an_edit(tmp_path):
    module = loaded(path := tmp_path / "factory.py", FACTORY.replace("1.5", "0.0"))
    path.write_text(FACTORY.replace("1.5", "-0.0"))
    with pytest.raises(vy.CompileError, match="edited since Python loaded it"):
        result(module.make())


@pytest.mark.parametrize(("old", "new"), [("class", "# Why.\nclass"), (" * ", "  -  ")])
def test_a_method_beside_its_kernel_keeps_the_loaded_code(tmp_path, old, new):
    module = loaded(path := tmp_path / "methods.py", METHODS)
    path.write_text(METHODS.replace(old, new))
    assert result(module.fill) == 6
