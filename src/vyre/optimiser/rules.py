"""The optimiser's rules, in the notation of patterns.py.

Each holds for every input at each of its types, with wrapping, flooring division, x // 0 == 0 and
x % 0 == 0. The tests prove this from these tables. Floats have no rules.
"""

from __future__ import annotations

from vyre.ir.types import I32, ScalarType
from vyre.optimiser.patterns import Bounds
from vyre.optimiser.patterns import Rewrite as R


def _any(T: ScalarType) -> bool:
    return True


def _signed(T: ScalarType) -> bool:
    return T.is_signed


def _unsigned(T: ScalarType) -> bool:
    return T.kind == "u"


def _halving(T: ScalarType, S: ScalarType) -> bool:
    return (T.bits, S.bits) == (32, 64)


def _wide(T: ScalarType, S: ScalarType) -> bool:
    return T.bits == 64 and S is I32


def _logarithm(c: int) -> dict[str, int] | None:
    return {"s": c.bit_length() - 1} if c > 0 else None


def _reciprocal(T: ScalarType, a: Bounds, c: int) -> dict[str, int] | None:
    """The smallest m and s for which m / 2**s is near enough to 1 / c."""
    for s in range(T.bits if c > 0 else 0):
        m = -(-(1 << s) // c)
        if (m * c - (1 << s)) * a.high < 1 << s:
            return {"m": m, "s": s}
    return None


def _odd_part(c: int) -> dict[str, int] | None:
    s = (c & -c).bit_length() - 1
    return {"k": c >> s, "s": s} if c else None


def _ratio(c: int, d: int) -> dict[str, int] | None:
    return {"k": c // d} if d else None


ORDER = (
    *(
        R(f"commute-{op}", f"({op} ?a ?b)", f"({op} ?b ?a)")
        for op in ("add", "mul", "min", "max", "eq", "ne")
    ),
    *(
        R(f"commute-{op}", f"({op} ?a ?b)", f"({op} ?b ?a)", types=_any)
        for op in ("and", "or", "xor")
    ),
    *(
        R(f"regroup-{op}", f"({op} ({op} ?a ?b) ?c)", f"({op} ?a ({op} ?b ?c))", explores=True)
        for op in ("add", "mul", "and", "or", "xor")
    ),
    R("subtract-first", "(sub (add ?a ?b) ?c)", "(add ?a (sub ?b ?c))", explores=True),
    R("subtract-last", "(add ?a (sub ?b ?c))", "(sub (add ?a ?b) ?c)", explores=True),
    R("distribute-add", "(mul (add ?a ?b) #c)", "(add (mul ?a #c) (mul ?b #c))", explores=True),
    R("distribute-sub", "(mul (sub ?a ?b) #c)", "(sub (mul ?a #c) (mul ?b #c))", explores=True),
)

FOLDING = (
    *(R(f"{op}-zero", f"({op} ?a 0)", "?a") for op in ("add", "shl", "shr")),
    *(R(f"{op}-zero", f"({op} ?a 0)", "?a", types=_any) for op in ("or", "xor")),
    R("divide-by-one", "(floordiv ?a 1)", "?a"),
    R("mul-one", "(mul ?a 1)", "?a"),
    R("and-ones", "(and ?a -1)", "?a", types=_any),
    R("and-zero", "(and ?a 0)", "0", types=_any),
    R("or-ones", "(or ?a -1)", "-1", types=_any),
    R("sub-constant", "(sub ?a #c)", "(add ?a (neg #c))"),
    *(
        R(f"join-{op}", f"({op} ({op} ?a #c) #d)", f"({op} ?a ({op} #c #d))")
        for op in ("add", "mul", "and", "or", "xor", "min", "max")
    ),
    R("scale-offset", "(mul (add ?a #c) #d)", "(add (mul ?a #d) (mul #c #d))"),
    R("select-true", "(select true ?a ?b)", "?a"),
    R("select-false", "(select false ?a ?b)", "?b"),
    R("select-same", "(select ?p ?a ?a)", "?a"),
)

CANCELLATION = (
    *(R(f"{op}-self", f"({op} ?a ?a)", "0") for op in ("sub", "xor")),
    *(R(f"{op}-self", f"({op} ?a ?a)", "?a") for op in ("and", "or", "min", "max")),
    *(R(f"{op}-twice", f"({op} ({op} ?a))", "?a") for op in ("neg", "not")),
    R("add-then-sub", "(sub (add ?a ?b) ?b)", "?a"),
    R("sub-then-add", "(add (sub ?a ?b) ?b)", "?a"),
    R("sub-twice", "(sub ?a (sub ?a ?b))", "?b"),
    R("sub-sum", "(sub ?a (add ?a ?b))", "(neg ?b)"),
    R("sub-common", "(sub (add ?a ?b) (add ?a ?c))", "(sub ?b ?c)"),
    R("add-neg", "(add ?a (neg ?b))", "(sub ?a ?b)"),
    R("sub-neg", "(sub ?a (neg ?b))", "(add ?a ?b)"),
    R("xor-twice", "(xor (xor ?a ?b) ?b)", "?a"),
    R("and-absorbs", "(and ?a (or ?a ?b))", "?a", types=_any),
    R("or-absorbs", "(or ?a (and ?a ?b))", "?a", types=_any),
    R("min-plus-max", "(add (min ?a ?b) (max ?a ?b))", "(add ?a ?b)"),
)

FACTORING = (
    *(
        R(
            f"factor-{inner}-{outer}",
            f"({outer} ({inner} ?a ?b) ({inner} ?a ?c))",
            f"({inner} ?a ({outer} ?b ?c))",
        )
        for inner, outer in [
            *(("mul", "add"), ("mul", "sub"), ("and", "or")),
            *(("and", "xor"), ("or", "and"), ("min", "max"), ("max", "min")),
        ]
    ),
    R("one-more", "(add (mul ?a #c) ?a)", "(mul ?a (add #c 1))"),
    R("one-fewer", "(sub (mul ?a #c) ?a)", "(mul ?a (sub #c 1))"),
    R("shl-to-mul", "(shl ?a #s)", "(mul ?a (shl 1 #s))"),
    R(
        "mul-to-shl",
        "(mul ?a #c)",
        "(shl ?a #s)",
        lambda c, s: (c == 1 << s,),
        _logarithm,
    ),
)

BITS = (
    *(
        R(
            f"rotate-{op}",
            f"({op} (shl ?a #s) (shr ?a #t))",
            "(rotl ?a #s)",
            lambda T, s, t: (s > 0, t > 0, s + t == T.bits),
            types=_unsigned,
        )
        for op in ("or", "xor", "add")
    ),
    R(
        "rotate-left",
        "(or (shl ?a ?n) (shr ?a (sub BITS ?n)))",
        "(rotl ?a ?n)",
        lambda T, n: (n.high <= T.bits,),
        types=_unsigned,
    ),
    R(
        "rotate-right",
        "(or (shr ?a ?n) (shl ?a (sub BITS ?n)))",
        "(rotl ?a (neg ?n))",
        lambda T, n: (n.high <= T.bits,),
        types=_unsigned,
    ),
    *(
        R(
            f"choose-{op}",
            f"({op} (and ?a ?b) (and (not ?a) ?c))",
            "(xor ?c (and ?a (xor ?b ?c)))",
        )
        for op in ("or", "xor")
    ),
    R(
        "join-shr",
        "(shr (shr ?a #s) #t)",
        "(shr ?a (add #s #t))",
        lambda T, s, t: (s + t < T.bits,),
    ),
    R("clear-low-bits", "(shl (shr ?a #s) #s)", "(and ?a (shl -1 #s))"),
    R("join-fields", "(add (and ?a #c) (and ?a #d))", "?a", lambda T, c, d: (c + d == T.wrap(-1),)),
    R("shr-fields", "(shr (or ?a ?b) #s)", "(or (shr ?a #s) (shr ?b #s))"),
    R("mask-fields", "(and (or ?a ?b) #c)", "(or (and ?a #c) (and ?b #c))"),
    R("mask-below", "(and (shl ?a #s) #c)", "0", lambda s, c: (c >= 0, c < 1 << s)),
    R(
        "shl-then-shr",
        "(shr (shl ?a #s) #t)",
        "(shl ?a (sub #s #t))",
        lambda T, a, s, t: (t <= s, a.low >= 0, a.high * (1 << s) <= T.max),
    ),
    R(
        "needless-mask",
        "(and ?a #c)",
        "?a",
        lambda a, c, s: (a.low >= 0, a.high < 1 << s, (c + 1) & ((1 << s) - 1) == 0),
        lambda a: {"s": a.high.bit_length()},
    ),
)

DIVISION = (
    R("recombine", "(add (mul (floordiv ?a ?b) ?b) (mod ?a ?b))", "?a", lambda b: (b.nonzero,)),
    R(
        "mod-by-quotient",
        "(mod ?a ?b)",
        "(sub ?a (mul (floordiv ?a ?b) ?b))",
        lambda b: (b.nonzero,),
    ),
    R("needless-mod", "(mod ?a ?b)", "?a", lambda a, b: (a.low >= 0, a.high < b.low)),
    R(
        "mod-by-subtracting",
        "(mod ?a #c)",
        "(select (lt ?a #c) ?a (sub ?a #c))",
        lambda a, c: (a.low >= 0, a.high < 2 * c),
    ),
    R(
        "mod-twice",
        "(mod (mod ?a #c) #d)",
        "(mod ?a #d)",
        lambda c, d, k: (d > 0, k > 0, c == k * d),
        _ratio,
    ),
    R(
        "divide-twice",
        "(floordiv (floordiv ?a #c) #d)",
        "(floordiv ?a (mul #c #d))",
        lambda T, c, d: (c > 0, d > 0, c * d <= T.max),
    ),
    R(
        "divide-multiple",
        "(floordiv (mul ?a #c) #d)",
        "(mul ?a #k)",
        lambda T, a, c, d, k: (d > 0, k > 0, c == k * d, a.low * c >= T.min, a.high * c <= T.max),
        _ratio,
    ),
    R(
        "row-of-index",
        "(floordiv (add (mul ?a #c) ?b) #c)",
        "(add ?a (floordiv ?b #c))",
        lambda T, a, b, c: (c > 0, a.low >= 0, b.low >= 0, a.high * c + b.high <= T.max),
    ),
    R(
        "column-of-index",
        "(mod (add (mul ?a #c) ?b) #c)",
        "(mod ?b #c)",
        lambda T, a, b, c: (c > 0, a.low >= 0, b.low >= 0, a.high * c + b.high <= T.max),
    ),
    R(
        "compare-quotient",
        "(lt (floordiv ?a #c) #d)",
        "(lt ?a (mul #c #d))",
        lambda T, c, d: (c > 0, c * d >= T.min, c * d <= T.max),
    ),
    R(
        "divide-by-multiplying",
        "(floordiv ?a #c)",
        "(shr (mul ?a #m) #s)",
        lambda T, a, c, m, s: (
            *(c > 0, m > 0, a.low >= 0, a.high * m <= T.max),
            *(m * c >= 1 << s, (m * c - (1 << s)) * a.high < 1 << s),
        ),
        _reciprocal,
    ),
    # A smaller dividend may then be divided by multiplying.
    R(
        "shift-then-divide",
        "(floordiv ?a #c)",
        "(floordiv (shr ?a #s) #k)",
        lambda c, k, s: (s > 0, k > 0, c == k * (1 << s)),
        _odd_part,
    ),
    R(
        "divide-from-zero",
        "(floordiv ?a #c)",
        "(sub (floordiv (add ?a (mul #k #c)) #c) #k)",
        lambda T, a, c, k: (
            *(c > 0, a.low < 0, a.low + k * c >= 0),
            *(k * c <= T.max, a.high + k * c <= T.max),
        ),
        lambda a, c: {"k": -(a.low // c)} if c else None,
        _signed,
    ),
    # For a negative a, a // c is ~(~a // c). The mask shows later passes that no sign is left.
    R(
        "divide-without-sign",
        "(floordiv ?a #c)",
        "(xor (floordiv (and (xor ?a (shr ?a LAST)) MAX) #c) (shr ?a LAST))",
        lambda a, c: (c > 0, a.low < 0),
        types=_signed,
    ),
    *(
        R(
            f"narrow-{op}",
            f"({op} ?a ?b)",
            f"(T<S ({op} (S<T ?a) (S<T ?b)))",
            lambda S, a, b: (a.low >= S.min, a.high <= S.max, b.low >= 0, b.high <= S.max),
            types=_wide,
        )
        for op in ("floordiv", "mod")
    ),
)

COMPARISON = (
    R("always-less", "(lt ?a ?b)", "true", lambda a, b: (a.high < b.low,)),
    R("never-less", "(lt ?a ?b)", "false", lambda a, b: (b.high <= a.low,)),
    R("always-at-most", "(le ?a ?b)", "true", lambda a, b: (a.high <= b.low,)),
    R("never-at-most", "(le ?a ?b)", "false", lambda a, b: (b.high < a.low,)),
    R("never-equal", "(eq ?a ?b)", "false", lambda a, b: (a.high < b.low,)),
    R("always-unequal", "(ne ?a ?b)", "true", lambda a, b: (a.high < b.low,)),
    R("needless-min", "(min ?a ?b)", "?a", lambda a, b: (a.high <= b.low,)),
    R("needless-max", "(max ?a ?b)", "?b", lambda a, b: (a.high <= b.low,)),
    R("needless-abs", "(abs ?a)", "?a", lambda a: (a.low >= 0,)),
    *(R(f"{op}-difference", f"({op} (sub ?a ?b) 0)", f"({op} ?a ?b)") for op in ("eq", "ne")),
    *(R(f"{op}-min", f"(select ({op} ?a ?b) ?a ?b)", "(min ?a ?b)") for op in ("lt", "le")),
    *(R(f"{op}-max", f"(select ({op} ?a ?b) ?b ?a)", "(max ?a ?b)") for op in ("lt", "le")),
    R("select-abs", "(select (lt ?a 0) (neg ?a) ?a)", "(abs ?a)"),
)

CONVERSION = (
    R(
        "convert-back",
        "(T<S (S<T ?a))",
        "?a",
        types=lambda T, S: T is not S and 8 <= T.bits <= S.bits,
    ),
    R(
        "needless-narrowing",
        "(T<S (S<T ?a))",
        "?a",
        lambda S, a: (a.low >= S.min, a.high <= S.max),
        types=lambda T, S: 8 <= S.bits < T.bits,
    ),
    R(
        "convert-once",
        "(T<S (S<U ?a))",
        "(T<U ?a)",
        types=lambda T, S, U: _halving(T, S) and U.is_integer and U not in (T, S),
    ),
    *(
        R(f"narrow-{op}", f"(T<S ({op} ?a ?b))", f"({op} (T<S ?a) (T<S ?b))", types=_halving)
        for op in ("add", "sub", "mul", "and", "or", "xor")
    ),
    R(
        "high-product",
        "(T<S (shr (mul (S<T ?a) (S<T ?b)) 32))",
        "(mulhi ?a ?b)",
        types=lambda T, S: _halving(T, S) and T.kind == S.kind,
    ),
)

RULES = (*ORDER, *FOLDING, *CANCELLATION, *FACTORING, *BITS, *DIVISION, *COMPARISON, *CONVERSION)
