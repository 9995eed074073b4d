"""A call that is like an earlier one skips checks, and must still notice what has changed."""

import gc
import weakref
from dataclasses import dataclass

import numpy as np
import pytest

import vyre as vy

OFFSET = 1


def make_update():
    @vy.program
    def update(x, y, *, scale=1.0, shift=0):
        x += y * scale + shift + OFFSET
        return x

    return update


def ones(n=4):
    return np.ones(n, np.float32)


def test_each_call_sees_its_own_arrays_and_numbers(device):
    update = make_update()
    for place in (np.asarray, device.array):
        for scale, shift in [(2.0, 0), (3.0, 0), (np.float32(4), 0), (np.float32(5), 0), (3.0, 7)]:
            x = place(ones())
            assert update(x, place(ones()), shift=shift, scale=scale) is x
            assert np.asarray(x).tolist() == [2 + scale + shift] * 4


def test_a_captured_value_and_the_device_may_change(monkeypatch):
    update, reference = make_update(), vy.device("reference")
    assert update(ones(), ones())[0] == update(ones(), ones())[0] == 3
    monkeypatch.setitem(globals(), "OFFSET", 10)
    assert update(ones(), ones())[0] == 12
    before = reference.stats.launches
    with reference:
        update(ones(), ones())
    assert reference.stats.launches > before


@pytest.mark.parametrize("resident", [False, True])
def test_overlap_is_still_found(resident):
    update, place = make_update(), vy.device("cpu").array if resident else np.asarray
    update(place(ones()), place(ones()))
    both = place(ones(5))
    with pytest.raises(vy.ArgumentError, match="overlap"):
        update(both[1:], both[:-1])
    assert np.asarray(update(both[1:], both[1:])).tolist() == [3] * 4


def test_bad_arguments_are_still_refused():
    update, cpu = make_update(), vy.device("cpu")
    update(ones(), ones(), scale=1.0)
    update(cpu.array(ones()), cpu.array(ones()))
    frozen, freed = ones(), cpu.array(ones())
    frozen.flags.writeable = False
    freed.free()
    with pytest.raises(vy.ArgumentError, match="read-only"):
        update(frozen, ones(), scale=1.0)
    with pytest.raises(vy.ArgumentError, match="does not fit"):
        update(ones(), ones(), scale=1e300)
    with pytest.raises(vy.ArgumentError, match="freed"):
        update(cpu.array(ones()), freed)


def test_a_float_that_is_constant_is_not_reused():
    @vy.program
    def scaled(x, factor: vy.Const):
        return x * factor

    assert [scaled(ones(), factor)[0] for factor in (2.0, 3.0)] == [2, 3]


def test_a_constant_of_an_installed_class_is_traced_again_when_its_repr_changes():
    @dataclass
    class Scale:
        __module__ = "numpy"  # So that its insides are not watched.
        factor: float

        def __call__(self, x):
            return x * self.factor

    scale = Scale(2.0)
    given = vy.program(lambda x, f: f(x))
    in_a_tuple = vy.program(lambda x, fs: fs[0](x))
    steps = (scale,)
    for scale.factor in 2.0, 2.0, 3.0:
        assert given(ones(), scale)[0] == in_a_tuple(ones(), steps)[0] == scale.factor


def test_an_artifact_refuses_a_closure_that_has_changed_since_its_last_call():
    factor = 2
    steps = (lambda x: x * factor,)
    artifact = vy.compile(vy.program(lambda x, fs: fs[0](x)), ones(), steps)
    assert artifact(ones(), steps)[0] == 2
    factor = 3
    with pytest.raises(vy.ArgumentError, match="was compiled for"):
        artifact(ones(), steps)


def test_arguments_are_not_kept_alive():
    update, x = make_update(), ones()
    update(x, ones())
    alive = weakref.ref(x)
    del x
    gc.collect()
    assert alive() is None
