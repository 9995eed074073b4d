"""Where two paths meet, give what they hold one type and one set of IR values."""

from __future__ import annotations

from vyre.errors import Code, CompileError
from vyre.frontend import complex_numbers, conversions, halves, views
from vyre.frontend.context import Context
from vyre.frontend.values import (
    Array,
    Choice,
    Complex,
    Composite,
    Conflict,
    Half,
    Literal,
    Number,
    Origin,
    Scalar,
    Static,
    Term,
    Tuple,
    View,
    describe,
    leaves,
    number,
    rebuild,
    shape_of,
)
from vyre.guards import fingerprint
from vyre.ir import ops
from vyre.ir.nodes import Const, Undefined, Value
from vyre.ir.types import BOOL, F32, F64, I32

# A total before its first item. It becomes the zero of whatever it meets.
NOTHING = Static(object())

_ANY_NUMBER = Literal, Choice, Scalar, Half, Complex


def join(a: Term | None, b: Term | None, what: str) -> Term:
    """A pattern that can stand for both terms. None is a path on which the term is never read."""
    if a is None or b is None or a is b:
        known = a or b
        assert known is not None
        return known
    if a is NOTHING or b is NOTHING:
        return b if a is NOTHING else a
    match a, b:
        case Conflict(), _:
            return a
        case _, Conflict():
            return b
        case (View(), Array() | View()) | (Array(), View()):
            if joined := _join_views(views.as_view(a), views.as_view(b), what):
                return joined
        case Composite(), Composite() if a.is_like(b):
            items = [join(x, y, what) for x, y in zip(a.items, b.items, strict=True)]
            return next((item for item in items if isinstance(item, Conflict)), a.holding(items))
        case Array(), Array() if a.value is b.value:
            return a
        case Static(), Static() if shape_of(a) == shape_of(b):
            return a
        case Literal() | Choice() | Scalar(), Literal() | Choice() | Scalar():
            try:
                return _join_numbers(a, b, what)
            except CompileError as error:
                return Conflict(error)
        case _ if isinstance(a, _ANY_NUMBER) and isinstance(b, _ANY_NUMBER):
            return _join_lifted(a, b, what)
    are_arrays = isinstance(a, Array | View) and isinstance(b, Array | View)
    if are_arrays or (type(a) is type(b) and not isinstance(a, Tuple)):
        message = f"which array or function {what} is cannot depend on a run-time value"
        fix = "use it inside each branch instead."
    else:
        message = f"{what} is {describe(a)} on one path and {describe(b)} on another"
        fix = "give it the same kind of value on every path."
    return Conflict(CompileError(Code.CONFLICTING_TYPES, message, fix))


def _join_views(a: View, b: View, what: str) -> View | None:
    """A whole axis becomes a slice if it meets one."""
    if not a.is_like(b):
        return None
    a, b = views.sliced_like(a, b), views.sliced_like(b, a)
    items = [join(x, y, what) for x, y in zip(a.items, b.items, strict=True)]
    return None if any(isinstance(item, Conflict) for item in items) else a.holding(items)


def _join_lifted(a: Term, b: Term, what: str) -> Term:
    """A small float or a complex number, and a number of another kind."""
    if isinstance(a, Complex) or isinstance(b, Complex):
        return join(Complex(complex_numbers.parts(a)), Complex(complex_numbers.parts(b)), what)
    is_computed = any(isinstance(t, Scalar) and t.origin >= Origin.COMPUTED for t in (a, b))
    if not is_computed and (half := halves.common_type([a, b])):
        return Half((Scalar(Undefined(F32)),), half)
    return join(number(a), number(b), what)


def _join_numbers(a: Number, b: Number, what: str) -> Term:
    if not isinstance(a, Scalar) and not isinstance(b, Scalar):
        options = tuple({fingerprint(o): o for o in a.options + b.options}.values())
        if len(options) == 1:
            return Literal(options[0])
        choice = Choice(Undefined(I32), options)
        return Scalar(Undefined(BOOL)) if conversions.type_of(choice) is BOOL else choice
    for assigned, older in ((a, b), (b, a)):
        if isinstance(older, Scalar) and adopts(assigned, older):
            return Scalar(Undefined(older.type))
    try:
        kind = conversions.common_kind([a, b], "choose between")
    except CompileError:
        first, second = describe(a), describe(b)
        raise CompileError(
            Code.CONFLICTING_TYPES,
            f"{what} is {first} on one path and {second} on another",
            f"convert one whose value fits, as in {first}(...) or {second}(...).",
        ) from None
    origins = [t.origin if isinstance(t, Scalar) else Origin.LITERAL for t in (a, b)]
    if set(origins) == {Origin.LITERAL} and kind.unnamed:
        kind = kind._replace(origin=Origin.LITERAL)
    elif kind.type is F32 and max(origins) >= Origin.COMPUTED:
        # The path that never met the f32 must lose nothing for it.
        kind = conversions.Kind(F64, max(origins))
    for term in map(conversions.as_written, (a, b)):
        if not isinstance(term, Scalar) and not conversions.fits(term, kind.type):
            raise conversions.does_not_fit(term, kind.type)
    return kind.of(Undefined(kind.type))


def adopts(assigned: Term | None, older: Scalar) -> bool:
    """Whether a branch put a literal in a variable of a named type, which the literal takes."""
    literal = assigned.literal if isinstance(assigned, Scalar) else None
    if literal is None or older.unnamed or older.type is BOOL:
        return False
    is_float = conversions.type_of(literal).is_float
    return conversions.fits(literal, older.type) and (older.type.is_float or not is_float)


def keeps_type(term: Term, pattern: Term) -> bool:
    """Whether conforming `term` to `pattern` would at most give a literal its variable's type."""
    match term, pattern:
        case Scalar(literal=Literal() | Choice()), Scalar():
            return term.type.is_float == pattern.type.is_float
        case Composite(), Composite() if term.is_like(pattern):
            return all(map(keeps_type, term.items, pattern.items))
    return shape_of(term) == shape_of(pattern)


def conform(ctx: Context, term: Term | None, pattern: Term) -> list[Value]:
    """The leaves of `term`, converted to those of `pattern`."""
    match term, pattern:
        case Scalar(literal=Literal() | Choice() as literal), Scalar():
            return [conversions.promote(ctx, literal, pattern.type)]
        case Literal() | Choice() | Scalar(), Scalar():
            return [conversions.promote(ctx, term, pattern.type)]
        case Literal() | Choice(), Choice():
            keys = [fingerprint(option) for option in pattern.options]
            positions = [Const(I32, keys.index(fingerprint(o))) for o in term.options]
            index: Value = positions.pop()
            if isinstance(term, Choice):
                for old, new in enumerate(positions):
                    is_old = ctx.emit(ops.EQ, term.index, Const(I32, old))
                    index = ctx.emit(ops.SELECT, is_old, new, index)
            return [index]
        case _ if term is NOTHING:
            return [Const(leaf.scalar, 0) for leaf in leaves(pattern)]
        case Literal() | Choice() | Scalar() | Half(), Half():
            return leaves(halves.rounded(ctx, term, pattern.named))
        case Literal() | Choice() | Scalar() | Half(), Complex():
            return conform(ctx, Complex(complex_numbers.parts(term)), pattern)
        case Array() | View(), View() if (view := views.as_view(term)).is_like(pattern):
            axes = views.sliced_like(view, pattern, ctx).axes
            return conform(ctx, Tuple(axes), Tuple(pattern.axes))
        case Half(), Scalar():
            return conform(ctx, number(term), pattern)
        case Composite(), Composite() if len(term.items) == len(pattern.items):
            pairs = zip(term.items, pattern.items, strict=True)
            return [leaf for item, part in pairs for leaf in conform(ctx, item, part)]
    return [Undefined(leaf.scalar) for leaf in leaves(pattern)]


def select(ctx: Context, condition: Value, then: Term, otherwise: Term) -> Term:
    """One of two terms that have both been evaluated."""
    pattern = join(then, otherwise, "this value")
    if isinstance(pattern, Conflict):
        raise pattern.error
    pairs = zip(conform(ctx, then, pattern), conform(ctx, otherwise, pattern), strict=True)
    return rebuild(pattern, iter([ctx.emit(ops.SELECT, condition, *pair) for pair in pairs]))
