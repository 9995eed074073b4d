from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from numpy_programs.staged import Staged
from program_samples import energy, floats

import vyre as vy
from vyre import In, Out, f32
from vyre.array import interpret

pytestmark = pytest.mark.usefixtures("reference")


@pytest.fixture
def reference():
    with vy.device("reference"):
        yield


def test_a_program_is_traced_once_for_each_dtype_and_rank():
    shift = Staged(lambda x, k: x + k, interpret)
    for size in (3, 0, 7):
        for x in (floats(size), floats(size, 2), np.arange(size)):
            assert shift(x, size).tolist() == (x + size).tolist()
    assert len(shift.traces) == 3


def test_a_constant_parameter_is_a_python_value():
    @vy.program
    def doubled(x, times: vy.Const[int], mode="plain"):
        for _ in range(times):
            x = x * 2
        return -x if mode == "negated" else x

    assert doubled(floats(2), 3).tolist() == [0, 8]
    assert doubled(floats(2), times=1, mode="negated").tolist() == [0, -2]
    with pytest.raises(vy.ArgumentError, match="compiled for times=3"):
        vy.compile(doubled, floats(2), 3)(floats(2), 4, "plain")


def test_an_artifact_tells_apart_functions_that_share_a_name():
    def times(k):
        return lambda x: x * k

    applied = vy.program(lambda x, function: function(x))
    artifact = vy.compile(applied, floats(2), times(2))
    assert artifact(floats(2), times(2)).tolist() == [0, 2]
    with pytest.raises(vy.ArgumentError, match="was compiled for"):
        artifact(floats(2), times(3))


def test_a_call_sees_what_the_function_and_its_kernels_capture_now():
    offset = factor = 1

    @vy.kernel
    def scaled(x: In[f32], out: Out[f32]):
        out[vy.global_id()] = x[vy.global_id()] * factor

    @vy.program
    def inner(x):
        return x + offset

    @vy.program
    def outer(x):
        scaled[x.size](x, t := vy.empty_like(x))
        return inner(t)

    assert outer(floats(2)).tolist() == [1, 2]
    offset = 5
    assert outer(floats(2)).tolist() == [5, 6]
    factor = 3
    assert outer(floats(2)).tolist() == [5, 8]


@dataclass
class Settings:
    k: int = 2

    def get(self):
        return self.k

    @property
    def pair(self):
        return [self.k, 0]


@pytest.mark.parametrize(
    ("make", "read", "change"),
    [
        (lambda: {"k": 2}, lambda c: c["k"], lambda c: c.update(k=3)),
        (dict, lambda c: c.get("k", 2), lambda c: c.update(k=3)),
        (lambda: ([2],), lambda c: c[0][0], lambda c: c[0].insert(0, 3)),
        (lambda: np.array([2], f32), lambda c: c[0], lambda c: c.fill(3)),
        (lambda: SimpleNamespace(k=2), lambda c: c.k, lambda c: setattr(c, "k", 3)),
        (lambda: type("C", (), {"k": 2})(), lambda c: c.k, lambda c: setattr(type(c), "k", 3)),
        (Settings, lambda c: c.get(), lambda c: setattr(c, "k", 3)),
        (Settings, lambda c: c.pair[0], lambda c: setattr(c, "k", 3)),
    ],
)
def test_a_change_inside_a_captured_object_is_seen(make, read, change):
    held = make()
    direct = vy.program(lambda x: x * read(held))
    passed, getter = vy.program(lambda x, get: x * get()), lambda: read(held)
    assert direct(floats(2))[1] == passed(floats(2), getter)[1] == 2
    change(held)
    assert direct(floats(2))[1] == passed(floats(2), getter)[1] == 3


def test_programs_that_call_programs_fuse_as_one():
    twice = vy.program(lambda x: energy(x, x) + energy(x + 1, x))
    x = floats(4)
    assert twice(x) == (x**3 + 1).sum() + ((x + 1) ** 2 * x + 1).sum()
    assert vy.compile(twice, x).plan.launches == 1


def test_results_keep_their_structure():
    x = floats(2, 3)
    result = vy.program(lambda x: {"same": x, "sizes": [x.shape, x.size / 4], "none": None})(x)
    assert result.pop("same") is x
    assert result == {"sizes": [(2, 3), 1.5], "none": None}


def test_the_advice_for_a_bad_call_shows_keyword_only_parameters():
    with pytest.raises(vy.ArgumentError, match=r"cumsum\(a, dtype=\.\.\.\)"):
        vy.ops.cumsum(np.ones(2), 0)
