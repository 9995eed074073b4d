"""Inlining, folding, common subexpressions, dead code and unrolling."""

import pytest
from passes.lowered import counts, lowered, optimised, printed

from vyre import ir
from vyre.ir import ops
from vyre.passes.aliases import merge_aliases
from vyre.passes.inline import inline_calls
from vyre.passes.pipeline import optimise

HELPERS = """
@vy.func
def fetch(a, k):
    return a[k]

@vy.func
def pair(a, k):
    return fetch(a, k) + fetch(a, k + 1)
"""


def test_calls_are_inlined_and_keep_the_lines_of_the_helper():
    before = lowered("y[i] = pair(x, i) * pair(x, n)", HELPERS)
    after = inline_calls(before)
    assert (counts(before)["call"], counts(after)["call"]) == (2, 0)
    assert [op.location.line for op in after.body.walk() if op.code is ops.LOAD] == [3] * 4


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("(n - n + 2147483647) + 1", -(2**31)),
        ("(n * 0 - 7) // 2", -4),
        ("((n ^ n) + 1) << 32", 0),
        ("(n + 5) - n", 5),
        ("4 if n == n else n", 4),
    ],
)
def test_a_known_result_becomes_a_constant(expression, value):
    assert printed(optimised(f"print({expression})")) == ir.Const(ir.I32, value)


@pytest.mark.parametrize(
    ("expression", "left"),
    [
        ("n + 1 + 2 - 4", {"add": 1}),
        ("n // 8", {"shr": 1}),
        ("n % 8", {"and": 1}),
        ("r / 4", {"mul": 1}),
        ("not n < i", {"le": 1, "global_id": 1}),
        ("i32(i64(n))", {}),
        ("f32(f64(r))", {}),
        # Each of these would be wrong for some number, if it were simplified.
        ("r / 3", {"div": 1}),
        ("r + 0.0", {"add": 1}),
        ("r * 0.0", {"mul": 1}),
        ("r - r", {"sub": 1}),
        ("r + 1.0 + 2.0", {"add": 2}),
        ("not r < 1.0", {"lt": 1, "not": 1}),
        ("i32(i8(n))", {"cast": 2}),
        ("i32(f32(n))", {"cast": 2}),
    ],
)
def test_only_exact_identities_are_applied(expression, left):
    assert counts(optimised(f"print({expression})")) == {"print": 1, **left}


@pytest.mark.parametrize(
    ("body", "branches"),
    [
        ("s = n ;if i > 0: s = n * 3 ;print(s)", 0),
        ("s = n ;if i > 0: s = x[i] ;print(s)", 1),
        ("s = n ;if i > 0: s = n // i ;print(s)", 1),
        ("c = i > n ;if c: ;  if c: y[i] = 1", 1),
        ("c = i > n ;if c: y[i] = 1 ;if c: z[i] = 1", 2),
    ],
)
def test_a_branch_stays_only_if_it_guards_something(body, branches):
    assert counts(optimised(body))["if"] == branches


@pytest.mark.parametrize(
    ("body", "name", "count"),
    [
        ("print(i * n, n * i)", "mul", 1),
        ("print(i - n, n - i)", "sub", 2),
        ("print(x[i], x[i])", "load", 1),
        ("print(x[i], x[i])", "check_index", 1),
        ("print(y[i]) ;z[i] = 1 ;print(y[i])", "load", 1),
        ("y[i] = n ;print(y[i])", "load", 0),
        ("y[i] = n ;y[n] = 1 ;print(y[i])", "load", 1),
        ("print(y[i]) ;if n > 0: y[n] = 1 ;print(y[i])", "load", 2),
        ("print(y[i]) ;vy.atomic_add(y, n, 1) ;print(y[i])", "load", 2),
        ("print(y[i]) ;for k in range(n): ;  print(y[i]) ;  y[k] = 0", "load", 2),
        ("if n > 0: print(x[i]) ;print(x[i])", "load", 2),
        ("print(vy.atomic_add(y, 0, 1), vy.atomic_add(y, 0, 1))", "atomic", 2),
    ],
)
def test_work_is_shared_unless_memory_may_have_changed(body, name, count):
    assert counts(optimised(body))[name] == count


def test_a_load_is_repeated_after_a_barrier():
    body = "y[i] = 1 ;vy.barrier() ;print(y[i], x[i]) ;vy.barrier() ;print(y[i], x[i])"
    loads = [op for op in optimised(body, "", "workgroup=64").body.ops if op.code is ops.LOAD]
    assert [op.args[0].name for op in loads] == ["y", "x", "y"]


@pytest.mark.parametrize(("aliases", "loads"), [({}, 0), ({2: 1}, 1)])
def test_a_store_is_not_forwarded_past_a_store_to_an_alias(aliases, loads):
    kernel = merge_aliases(lowered("y[i] = n ;z[n] = 1 ;print(y[i])"), aliases)
    assert counts(optimise(kernel))["load"] == loads


@pytest.mark.parametrize(
    ("body", "left"),
    [
        ("s = n * n + 1", {}),
        ("s = 0 ;for k in range(n): s += k", {}),
        ("s = x[n]", {"dim": 1, "check_index": 1}),
        ("s = 1 // n", {"check_divisor": 1}),
        ("s = vy.atomic_add(y, 0, 1)", {"dim": 1, "check_index": 1, "atomic": 1}),
        (
            "s = t = n ;for k in range(n): ;  s *= t ;  t += i32(k) ;print(t)",
            {"for", "add", "print"},
        ),
    ],
)
def test_dead_code_goes_but_its_faults_and_effects_stay(body, left):
    assert counts(optimised(body)) == dict.fromkeys(left, 1)


def test_a_loop_that_may_not_end_is_not_dead():
    assert counts(optimised("s = n ;while s != 1: s *= 3"))["loop"] == 1


def test_a_short_loop_is_unrolled_and_folded():
    kernel = optimised(
        "s = 0 ;for a in range(3): ;  for b in range(5, 0, -2): s += a * b ;print(s)"
    )
    assert printed(kernel) == ir.Const(ir.I64, 27)


@pytest.mark.parametrize(
    "body",
    [
        "for k in range(17): y[k] = 1",
        "for k in range(n): y[k] = 1",
        "for k in range(4): ;  if x[k] > 0: break ;  y[k] = 1",
        "for k in range(4): vy.barrier()",
    ],
)
def test_a_long_loop_or_one_with_an_exit_or_barrier_is_not_unrolled(body):
    assert counts(optimised(body, "", "workgroup=64"))["for"] == 1


def test_unrolling_adds_a_bounded_number_of_operations():
    loops = counts(optimised("for k in range(16): y[i] += k ;" * 100))["for"]
    assert 50 < loops < 100
