"""A call that is like an earlier one skips checks, and must still notice what has changed."""

import gc
import operator
import weakref
from dataclasses import dataclass

import numpy as np
import pytest

import vyre as vy
from vyre.api import staged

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
    update(ones(8)[::2], ones(), scale=1.0)
    update(cpu.array(ones()), cpu.array(ones()))
    frozen, freed = ones(), cpu.array(ones())
    frozen.flags.writeable = False
    freed.free()
    with pytest.raises(vy.ArgumentError, match="read-only"):
        update(frozen, ones(), scale=1.0)
    with pytest.raises(vy.ArgumentError, match="share memory"):
        update(np.lib.stride_tricks.as_strided(ones(), (4,), (0,)), ones(), scale=1.0)
    with pytest.raises(vy.ArgumentError, match="freed"):
        update(cpu.array(ones()), freed)


def test_a_float_that_is_constant_is_not_reused():
    @vy.program
    def scaled(x, factor: vy.Const):
        return x * factor

    assert [scaled(ones(), factor)[0] for factor in (2.0, 3.0)] == [2, 3]


def test_a_callable_that_is_passed_in_is_seen_to_change():
    @dataclass
    class Scale:
        factor: float

        def __call__(self, x):
            return x * self.factor

    scale = Scale(2.0)
    given = vy.program(lambda x, f: f(x))
    in_a_tuple = vy.program(lambda x, fs: fs[0](x))
    steps = (scale,)
    for scale.factor in 2.0, 2.0, 3.0:
        assert given(ones(), scale)[0] == in_a_tuple(ones(), steps)[0] == scale.factor


def test_a_call_like_the_last_skips_the_binder_at_any_size(monkeypatch, device):
    weights = {"gain": 2.0}

    @vy.program
    def layer(params, x, *more, steps=2):
        for _ in range(steps):
            x = x * params["w"] * weights["gain"] + more[0]
        return x, x.sum()

    def call(place, n):
        y, total = layer({"w": place(ones(n))}, place(ones(n)), 1.0, steps=n)
        assert np.asarray(y).tolist() == [2 ** (n + 1) - 1] * n == [float(total) / n] * n

    for place in (np.asarray, device.array):
        call(place, 3)
        with monkeypatch.context() as patch:
            patch.setattr(staged, "Arguments", None)
            call(place, 3), call(place, 5), call(place, 9)


def test_the_order_of_keywords_is_part_of_a_call():
    stacked = vy.program(lambda **columns: np.stack(list(columns.values())))
    a, b = ones(1), ones(1) * 2
    assert stacked(a=a, b=b).tolist() == [[1], [2]]
    assert stacked(b=b, a=a).tolist() == [[2], [1]]


def test_sizes_that_a_shortcut_does_not_suit_are_traced_for():
    add = vy.program(lambda x, y: x + y)
    for n, m in [(3, 3), (3, 1), (1, 3), (4, 4), (0, 1), (4, 1)]:
        assert add(ones(n), ones(m)).tolist() == (ones(n) + ones(m)).tolist()
    with pytest.raises(ValueError, match="broadcast"):
        add(ones(3), ones(4))


def test_a_captured_array_is_read_at_each_call_and_may_not_overlap_a_written_one():
    table = ones(5)

    @vy.program
    def add(x):
        x += table[: len(x)]
        return x

    assert add(ones())[0] == add(ones())[0] == 2
    table[0] = 5
    assert add(ones())[0] == 6
    table = np.arange(6, dtype=np.float32)
    assert add(ones()).tolist() == [1, 2, 3, 4]
    with pytest.raises(vy.ArgumentError, match="overlap"):
        add(table[1:])
    assert add(table).tolist() == [0, 2, 4, 6, 8, 10]
    table = np.arange(6, dtype=np.int8)
    assert add(ones()).tolist() == [1, 2, 3, 4]


def test_out_is_filled_and_checked_on_every_call(device):
    pair = vy.program(lambda x: (x[::-1] * 2, x + 1))
    for place in (np.asarray, device.array):
        for _ in range(2):
            x, out = place(np.arange(3.0)), (place(np.zeros(3)), place(np.zeros(3)))
            assert all(map(operator.is_, pair(x, out=out), out))
            assert np.asarray(out).tolist() == [[4, 2, 0], [1, 2, 3]]
        pair(x, out=(x, out[1]))
        assert np.asarray(x).tolist() == [4, 2, 0]
        with pytest.raises(vy.ArgumentError, match=r"out must be float64 of shape \(3,\)"):
            pair(x, out=(place(np.zeros(2)), out[1]))
        with pytest.raises(vy.ArgumentError, match="two arrays of out overlap"):
            pair(x, out=(out[0], out[0]))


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
