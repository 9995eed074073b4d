"""That fusion and scheduling happen: launches and bytes are counted, and results compared."""

import numpy as np
import pytest
from lower.building import Writer, agree, array, i0, i1, launches, length, noise, on

import vyre as vy
from vyre import In, InOut, Out, f32
from vyre.array import Const, Region, Type, Value
from vyre.array import primitives as p
from vyre.array.builder import TRUE
from vyre.array.functions import FUNCTIONS
from vyre.array.sizes import maximum, size
from vyre.ir import BOOL, F32, I32, I64
from vyre.lower import Compiled


def stored_bytes(compiled, *inputs):
    return compiled.explain(inputs).memory["bytes"]


def reasons(compiled, *inputs):
    return [rejection.reason for rejection in compiled.explain(inputs).plan.rejected]


def test_maps_views_and_gathers_fuse_into_a_reduction():
    b = Writer(x := array(), places := array(I64))
    picked = b.emit(p.GATHER, x, b.part(places, places.shape, places.shape[0] - 1 - i0))
    compiled = b.finish(b.reduce("add", b.op("mul", b.op("add", picked, 1), picked), [0]))
    inputs = noise(50), np.arange(4096) % 50
    assert launches(compiled, *inputs) == 2
    assert stored_bytes(compiled, *inputs) == 32 * 4


def test_cheap_values_are_computed_again_and_costly_ones_are_not():
    b = Writer(x := array())
    centred = b.op("sub", x, b.reduce("add", x, [0]))
    assert (
        stored_bytes(b.finish(b.op("div", centred, b.reduce("max", centred, [0]))), noise(4096))
        < 999
    )
    b = Writer(x := array())
    powers = b.op("exp", x)
    compiled = b.finish(b.op("div", powers, b.reduce("add", powers, [0])))
    assert stored_bytes(compiled, noise(4096)) > 4096 * 4
    assert set(reasons(compiled, noise(4096))) == {
        "other consumers",
        "reads what another invocation wrote",
    }


def test_siblings_share_a_launch_and_keep_what_they_share_in_registers():
    b = Writer(x := array())
    root = b.op("sqrt", b.op("div", b.op("abs", x), 3))
    compiled = b.finish(b.op("add", root, 1), b.op("mul", root, 2))
    assert (launches(compiled, noise(99)), stored_bytes(compiled, noise(99))) == (1, 0)
    b = Writer(x := array())
    assert launches(b.finish(b.reduce("min", x, [0]), b.reduce("max", x, [0])), noise(992)) == 2


def test_an_update_is_in_place_unless_it_overlaps():
    n = length()

    def copied(shift):
        b = Writer(x := array(F32, n, n))
        rows = b.part(x, [n - 1, n], *shift)
        new = b.op("add", b.part(x, [n - 1, n], i0 + 1, i1), rows)
        compiled = b.finish(writes={x: b.put(x, [n - 1, n], [i0 + 1, i1], new)}, requires=(n - 2,))
        agree(compiled, noise(9, 9))
        return stored_bytes(compiled, noise(9, 9)) // 4

    assert copied([i0 + 1, i1]) == copied([0, i1]) == 0
    assert copied([1, i1]) == 9
    assert copied([i0, i1]) == 8 * 9


def test_an_old_version_survives_an_update():
    b = Writer(x := array())
    doubled = b.op("mul", x, 2)
    cleared = b.put(x, x.shape, [i0], Const(F32, 0))
    agree(b.finish(doubled, x, b.put(x, [], [0], Const(F32, 5)), writes={x: cleared}), noise(9))


def test_temporaries_share_memory_and_a_repeated_call_allocates_none():
    b = Writer(x := array())
    for _ in range(6):
        x = b.scan("add", b.part(x, x.shape, x.shape[0] - 1 - i0))
    compiled, cpu = b.finish(x), vy.device("cpu")
    memory = compiled.explain([noise(200)]).memory
    assert (memory["unshared_bytes"], memory["bytes"]) == (5 * 800, 2 * 800)
    agree(compiled, noise(200))
    before = cpu.stats.allocations
    for n in (200, 30, 199):
        agree(compiled, noise(n))
    assert cpu.stats.allocations == before


def test_independent_iterations_become_a_grid():
    m, n = length(), length()
    b = Writer(x := array(F32, m, n))

    def cell(i, j, out):
        return [b.put(out, [], [i, j], b.op("mul", b.part(x, [], i, j), b.part(out, [], i, j)))]

    (squares,) = b.loop(m, [x], lambda i, out: b.loop(n, [out], lambda j, out: cell(i, j, out)))
    compiled = b.finish(squares)
    agree(compiled, noise(5, 7))
    assert [stage["grid"] for stage in compiled.explain([noise(5, 7)]).as_record()["stages"]] == [
        (35,)
    ]


def test_small_dependent_steps_become_one_kernel(device):
    n = length()
    b = Writer(a := array(F32, n, n), x := array(F32, n))

    def substitute(i, x):
        dot = b.reduce("add", b.op("mul", b.part(a, [i], i, i0), b.part(x, [i], i0)), [0])
        return [b.put(x, [], [i], b.op("sub", b.part(x, [], i), dot))]

    compiled = b.finish(writes={x: b.loop(n, [x], substitute)[0]})
    assert launches(compiled, noise(40, 40) / 9, noise(40)) == 1


def test_other_loops_launch_without_waiting(device):
    b = Writer(x := array(), steps := Value(Type(I64)))

    def smooth(_, u):
        return [b.op("add", u, b.part(u, u.shape, maximum(i0 - 1, 0)))]

    compiled = b.finish(*b.loop(steps, [x], smooth))
    for count in (3, 20, 20):
        before = device.stats.downloads
        assert launches(compiled, noise(500), np.int64(count)) == count + 2
        assert device.stats.downloads - before <= 2


def test_a_while_loop_stays_on_the_device(device):
    b = Writer(x := array(), limit := Value(Type(I64)), scale := Value(Type(F32)))
    with b.inside(Region((Value(Type(I64)), Value(Type(BOOL)), Value(x.type)))) as body:
        less = b.op("mul", body.params[2], scale)
        body.yields = b.map("lt", Const(F32, 1), b.reduce("max", less, [0])), less
    compiled = b.finish(*b.append(p.WHILE, [TRUE, x], size(limit), [body]))
    for most, factor in ((0, 0.5), (2, 0.5), (99, 0.5), (99, 0.25), (99, 0.75)):
        before = device.stats.downloads
        agree(compiled, noise(50) * 99, np.int64(most), np.float32(factor))
        assert device.stats.downloads - before <= 2 or not device.capabilities.runs_scripts


def test_a_gpu_counts_with_atomics(device):
    b = Writer(counts := array(I32), places := array(I64))
    how = p.Scatter(FUNCTIONS["add"])
    compiled = b.finish(writes={counts: b.emit(p.SCATTER, counts, Const(I32, 1), places, attr=how)})
    inputs = np.zeros(7, np.int32), np.arange(500) ** 2 % 7
    agree(compiled, *inputs)
    (stage,) = compiled.explain(inputs).as_record()["stages"]
    assert stage["grid"] == ((500,) if device.capabilities.is_gpu else ())


@vy.kernel
def square(x: In[f32], out: Out[f32]):
    i = vy.global_id()
    out[i] = x[i] * x[i]


@vy.kernel
def raise_to(floor: f32, x: InOut[f32]):
    i = vy.global_id()
    if x[i] < floor:
        x[i] = floor


@vy.kernel
def next_one(values: In[f32], out: Out[f32]):
    i = vy.global_id()
    out[i] = values[i + 1]


@vy.kernel
def count_above(level: f32, x: In[f32], count: InOut[vy.i32]):
    if x[vy.global_id()] > level:
        vy.atomic_add(count, 0, 1)


@on("cpu", "reference", "webgpu")
def test_users_kernels_fuse_with_the_rest(device):
    b = Writer(x := array())
    (squares,) = b.launch(square, x.shape, b.op("add", x, 1), b.empty(F32, x.shape))
    (raised,) = b.launch(raise_to, x.shape, Const(F32, 1), squares)
    compiled = b.finish(b.reduce("add", b.op("mul", raised, x), [0]))
    assert (launches(compiled, noise(992)), stored_bytes(compiled, noise(992))) == (2, 128)


@on("cpu", "webgpu")
def test_a_kernel_that_is_no_map_takes_scalars_from_the_device(device):
    b = Writer(x := array(), count := array(I32))
    level = b.op("div", b.reduce("max", x, [0]), 2)
    compiled = b.finish(writes={count: b.launch(count_above, x.shape, level, x, count)[0]})
    before = device.stats.downloads
    agree(compiled, noise(99), np.zeros(1, np.int32))
    assert device.stats.downloads - before <= 1


def test_a_fused_kernel_faults_at_its_own_line_before_anything_is_written(host_device):
    b = Writer(x := array(), y := array())
    (later,) = b.launch(next_one, y.shape, x, b.empty(F32, y.shape))
    compiled, data = b.finish(writes={y: b.put(y, y.shape, [i0], later)}), noise(40)
    with pytest.raises(IndexError, match="index 40 is out of range for values") as caught:
        compiled([noise(40) + 1, data])
    assert caught.value.location.file == __file__ and np.array_equal(data, noise(40))
    assert reasons(compiled, data, data) == ["would change what a fault does"]


def test_a_budget_bounds_fusion_and_changes_no_result():
    b = Writer(x := array())
    for _ in range(6):
        x = b.op("mul", x, 3)
    program, data = b.finish(x).program, noise(9)
    budgets = None, vy.Budget(candidates=1), vy.Budget(work=2), vy.Budget()
    versions = [Compiled(program, budget) for budget in budgets]
    assert [launches(compiled, data) for compiled in versions] == [6, 6, 5, 1]
    stops = [compiled.explain([data]).plan.stop_reason for compiled in versions]
    assert stops == ["fusion is off", "candidates", "work", "exhausted"]
    assert set(reasons(versions[2], data)) == {"the budget was spent"}
