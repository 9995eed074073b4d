import math
import runpy
from pathlib import Path

import numpy as np
import pytest
from optimiser.optimised_cases import check_kernel, launcher, rewritten, verdicts

import vyre as vy
from vyre import In, InOut, Out, f32, i32, i64, u8, u32
from vyre.conform.programs import compare
from vyre.conform.programs.generator import generate
from vyre.ir import ops
from vyre.passes.pipeline import optimise

X = np.array([-(2**31), -1000, -7, -1, 0, 1, 6, 7, 999, 2**31 - 1] * 7, np.int32)
N = len(X)
CASES = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/optimiser/programs.py"))["CASES"]


def compiled(kernel, *args):
    """The artifact has run once."""
    artifact = vy.compile(launcher(kernel, N), *args)
    artifact(*args)
    return artifact


def count(kernel, *codes):
    return sum(op.code in codes for op in kernel.body.walk())


@pytest.mark.parametrize("name", ["dates", "hour_of_week", "fade_out", "grey", "skip_ahead"])
def test_realistic_programs_get_cheaper_and_keep_their_answers(name):
    program, inputs, answer = CASES[name]
    args = inputs(np.random.default_rng(1), 1001)
    artifact = vy.compile(program, *args)
    assert verdicts(artifact) == ["rewritten"]
    assert np.array_equal(artifact(*args), answer(*args))


@pytest.mark.parametrize("seed", [8, 9, 26])
def test_a_random_kernel_is_rewritten_and_agrees_with_the_reference(seed):
    assert check_kernel(seed, "cpu")


@pytest.mark.parametrize("seed", [8, 13])
def test_a_random_program_is_rewritten_and_agrees_with_its_steps(seed):
    case = generate(seed)
    artifact = vy.compile(compare.define(case.source), *case.calls[0].allocate()[0])
    assert "rewritten" in verdicts(artifact)
    assert compare.check_seed(seed, "cpu") is None


def test_each_kind_of_device_has_its_own_costs():
    @vy.kernel
    def scramble(x: In[u32], out: Out[u32]):
        i = vy.global_id()
        out[i] = ((x[i] << 5) | (x[i] >> 27)) * 9

    x = X.view(np.uint32)
    program = launcher(scramble, N)
    on_cpu = vy.compile(program, x, x.copy())
    on_gpu = vy.compile(program, x, x.copy(), targets=["cuda:sm_90"])
    assert verdicts(on_cpu) == ["no cheaper form"]
    assert count(rewritten(on_gpu), ops.ROTL) == 1
    assert "scramble, for gpu: cost" in on_gpu.explain()


def test_cancellation_across_fused_steps_leaves_a_copy():
    artifact = vy.compile(vy.program(lambda x, y: ((x + y) * 3 - y * 3) ^ y ^ y), X, X[::-1].copy())
    assert count(rewritten(artifact), ops.ADD, ops.SUB, ops.XOR) == 0
    assert np.array_equal(artifact(X, X + 5), X * 3)


def test_floats_are_left_as_they_are():
    @vy.kernel
    def mixed(x: In[i32], y: In[f32], out: Out[f32]):
        i = vy.global_id()
        out[i] = (y[i] + 1e10) - 1e10 + y[i] * 0.0 + f32(x[i] // 60 // 60)

    y, out = np.resize(np.array([np.inf, 1.5, -0.0], np.float32), N), np.zeros(N, np.float32)
    assert verdicts(compiled(mixed, X, y, out)) == ["rewritten"]
    with np.errstate(invalid="ignore"):
        expected = (y + 1e10) - 1e10 + y * 0.0 + (X // 3600).astype(np.float32)
    assert np.array_equal(out, expected, equal_nan=True)


@pytest.mark.parametrize("sign", [1.0, -1.0])
def test_a_constant_nan_keeps_its_sign_through_the_caches(sign):
    nan = math.copysign(math.nan, sign)

    @vy.kernel
    def signed(x: In[i32], out: Out[f32]):
        i = vy.global_id()
        out[i] = math.copysign(1.0, nan if x[i] // 60 // 60 > 0 else 1.0)

    assert verdicts(compiled(signed, X, out := np.zeros(N, np.float32))) == ["rewritten"]
    assert np.array_equal(out, np.where(X >= 3600, sign, 1))


def test_wide_arithmetic_is_narrowed_where_only_its_low_half_is_used():
    @vy.kernel
    def mix(x: In[i32], out: Out[i32]):
        i = vy.global_id()
        out[i] = i32(i64(x[i]) * 6364136223846793005 + 1442695040888963407)

    kernel = rewritten(compiled(mix, X, out := np.zeros_like(X)))
    assert all(v.type.bits == 32 for op in kernel.body.walk() for v in op.results)
    exact = (x * 6364136223846793005 + 1442695040888963407 for x in X.tolist())
    assert out.view(np.uint32).tolist() == [value % 2**32 for value in exact]


@pytest.mark.parametrize("checks", ["fault", "quiet"])
def test_a_zero_divisor_keeps_its_meaning(checks):
    @vy.kernel(checks=checks)
    def split(x: In[i32], d: i32, out: Out[i32]):
        i = vy.global_id()
        out[i] = x[i] // d * d + x[i] % d

    artifact = compiled(split, X, -7, out := np.zeros_like(X))
    assert np.array_equal(out, X)
    if checks == "quiet":
        artifact(X, 0, out)
        assert not out.any()
        return
    assert count(rewritten(artifact), ops.FLOORDIV, ops.MOD) == 0
    with pytest.raises(ZeroDivisionError) as raised:
        artifact(X, 0, out)
    with pytest.raises(ZeroDivisionError) as plain:
        split[N](X, 0, out)
    assert str(raised.value) == str(plain.value)


def test_a_certain_fault_that_is_not_reached_changes_nothing():
    @vy.kernel
    def guarded(x: In[i32], never: vy.bool, out: Out[i32]):
        i = vy.global_id()
        a = x[i]
        out[i] = a // 60 // 60
        if never:
            out[i] = a % ((i & 7) >> 3)

    compiled(guarded, X, False, out := np.zeros_like(X))
    assert np.array_equal(out, X // 3600)


def test_a_load_whose_value_cancels_still_faults():
    @vy.kernel
    def cancel(x: In[i32], out: Out[i32]):
        i = vy.global_id()
        far = x[i + 1]
        out[i] = (i ^ far) * 7 - (far ^ i) * 5 - (i ^ far) * 2

    artifact = compiled(cancel, np.resize(X, N + 1), out := np.ones_like(X))
    assert verdicts(artifact) == ["rewritten"] and not out.any()
    with pytest.raises(IndexError):
        artifact(X, out)


def test_a_view_that_is_passed_twice_sees_its_own_writes():
    @vy.kernel
    def twice(x: In[i32], y: InOut[i32]):
        i = vy.global_id()
        y[i] = x[i] // 10
        y[i] = x[i] // 10 // 7

    artifact = compiled(twice, X, y := X.copy())
    assert verdicts(artifact) == ["rewritten"] and np.array_equal(y, X // 70)
    artifact(same := X.copy(), same)
    assert np.array_equal(same, X // 700)


def test_a_term_is_not_used_outside_the_scope_of_its_leaves():
    @vy.kernel
    def branches(x: In[i32], y: In[i32], out: Out[i32]):
        i = vy.global_id()
        a = x[i]
        b = a // 100
        if a > 0:
            inner = y[i]
            out[i] = (a + inner) + (b - inner)
        else:
            out[i] = (a + b) * 2

    assert verdicts(compiled(branches, X, X[::-1].copy(), out := np.zeros_like(X))) == ["rewritten"]
    assert np.array_equal(out, (X + X // 100) * np.where(X > 0, 1, 2).astype(np.int32))


def test_work_stays_out_of_loops_and_shared_values_stay_shared():
    @vy.kernel
    def rounds(x: In[i32], n: i32, out: Out[i32]):
        i = vy.global_id()
        h = x[i]
        for _ in range(12):  # As a tree, this has thousands of nodes.
            h = (h ^ (h >> 3)) * h
        total, scaled = i32(0), h * 5 // 1000
        for k in range(n):
            total ^= (scaled + x[k]) - x[k] + i32(k)
        out[i] = total

    kernel = rewritten(compiled(rounds, X, 3, out := np.zeros_like(X)))
    (loop,) = (op for op in kernel.body.walk() if op.is_loop)
    assert [op.code for op in loop.body.ops if op.code.meaning] == [ops.ADD, ops.XOR]
    assert count(kernel, ops.MUL) == 13
    rounds[N](X, 3, expected := np.zeros_like(X))
    assert np.array_equal(out, expected)


def test_an_index_keeps_the_range_that_removes_its_check():
    @vy.kernel
    def digits(x: In[u8], y: In[i32], out: Out[i32]):
        i = vy.global_id()
        seen = vy.local(i32, 10)
        seen[i32(x[i]) % 10] = y[i] // 60 // 60
        out[i] = seen[3]

    x = np.arange(N, dtype=np.uint8)
    kernel = optimise(rewritten(compiled(digits, x, X, out := np.zeros_like(X))))
    checked = [op.attr[0] for op in kernel.body.walk() if op.code is ops.CHECK_INDEX]
    assert checked == ["y", "x", "out"]
    assert np.array_equal(out, np.where(x % 10 == 3, X // 3600, 0))


def test_a_barrier_stays_uniform(host_device):
    @vy.kernel(workgroup=10)
    def passes(x: In[i32], n: i32, out: Out[i32]):
        i, lane = vy.global_id(), vy.local_id()
        tile = vy.shared(i32, 10)
        tile[lane] = (x[i] + n * 3) - x[i] + x[i] // 10 // 10
        for _ in range(n * 3):
            vy.barrier()
        out[i] = tile[9 - lane]

    assert verdicts(compiled(passes, X, 1, out := np.zeros_like(X))) == ["rewritten"]
    assert np.array_equal(out, (3 + X // 100)[::-1])


def test_a_very_large_kernel_is_left_to_the_plain_passes():
    steps = "    h = h * 3 ^ i\n" * 2000
    head = "@vy.kernel\ndef long(out: Out[i32]):\n    i = vy.global_id()\n    h = i\n"
    kernel = vy.from_source(f"{head}{steps}    out[i] = h\n")
    assert "Optimiser: 1 too large" in vy.compile(launcher(kernel, N), X.copy()).explain()
