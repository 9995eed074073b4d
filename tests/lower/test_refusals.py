import numpy as np
import pytest
from program_samples import floats, insist, mirror, smooth, square, through

import vyre as vy
from vyre import In, InOut, Out, f32, i32
from vyre.lower.plan import Reason


@vy.kernel
def count(x: In[f32], bins: InOut[i32]):
    vy.atomic_add(bins, i32(x[vy.global_id()]) % 4, 1)


@vy.kernel(workgroup=4)
def grouped(x: In[f32], out: Out[f32]):
    out[vy.global_id()] = x[vy.global_id()] + vy.local_id()


def unrelated_grids(x, y):
    square[4](x, t := vy.zeros(4))
    return t, x + 1


def returned_and_shifted(x, y):
    t = np.exp(x)
    return t, through(smooth, t)


def read_in_a_loop_too(x, y):
    t, flag = x * 2, vy.zeros(1, i32)
    out = through(smooth, t)
    vy.while_loop(flag, lambda: square[t.size](t, y), max_steps=1)
    return out


def another_workgroup(x, y):
    return through(grouped, x) + 1


def scattered(x, y):
    return through(mirror, x) + 1


def counted(x, y):
    count[x.size](x, bins := vy.zeros(4, i32))
    return bins


def written_back(x, y):
    y[:] = through(smooth, x)


def around_a_scatter(x, y):
    t = np.exp(x)
    return t + through(mirror, t)


def too_long(x, y):
    for _ in "." * 500:
        x = x + 1
    return x


def costly_before_a_stencil(x, y):
    return through(smooth, np.exp(x))


def checked_then_stored(x, y):
    y[:] = through(insist, x)


PROGRAMS = {
    "not a producer and consumer": unrelated_grids,
    "the value outlives the program": returned_and_shifted,
    "other consumers": read_in_a_loop_too,
    "different grid or workgroup": another_workgroup,
    "reads what another invocation wrote": scattered,
    "a barrier or atomic": counted,
    "would form a cycle": around_a_scatter,
    "a device limit": too_long,
    "not profitable": costly_before_a_stencil,
    "would change what a fault does": checked_then_stored,
    "the budget was spent": lambda x, y: x * 2 + y,
}


@pytest.mark.parametrize("reason", Reason)
def test_each_reason_has_a_program_that_is_refused_for_it(reason):
    budget = vy.Budget(candidates=1 if reason is Reason.BUDGET else 3)
    program = vy.program(PROGRAMS[reason])
    artifact = vy.compile(program, floats(8), floats(8), budget=budget, optimise=False)
    assert reason in [rejection.reason for rejection in artifact.plan.rejected]
    assert f": {reason}" in artifact.explain()


def test_one_view_passed_twice_may_keep_steps_apart():
    plan = vy.compile(vy.program(written_back), x := floats(8), x).plan
    assert (plan.launches, plan.rejected[0].reason) == (2, "not a producer and consumer")


@pytest.mark.parametrize(("fuse", "step"), [(True, 1), (True, 2), (False, 1)])
def test_a_fault_finds_earlier_steps_done_and_later_ones_not_begun(device, fuse, step):
    @vy.program
    def careful(x, before, after):
        before[:] = 1
        checked = through(insist, x)
        after[:] = 2
        return checked

    args = np.array([1, -1, 1], f32), np.zeros(3 * step, f32)[::step], np.zeros(3, f32)
    with pytest.raises(AssertionError) as expected:
        insist[3](args[0], np.empty(3, f32))
    with pytest.raises(AssertionError) as caught:
        vy.compile(careful, *args, fuse=fuse)(*args)
    assert str(caught.value) == str(expected.value)
    assert args[1].tolist() == [1, 1, 1]
    assert args[2].tolist() == [0, 0, 0]
