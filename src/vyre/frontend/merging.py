"""Where two paths meet, give what they hold one type and one set of IR values."""

from __future__ import annotations

from vyre.errors import Code, CompileError
from vyre.frontend import conversions
from vyre.frontend.context import Context
from vyre.frontend.values import (
    AS_INTEGER,
    Array,
    Choice,
    Conflict,
    Literal,
    Number,
    Scalar,
    Static,
    Term,
    Tuple,
    describe,
    leaves,
    shape_of,
)
from vyre.guards import fingerprint
from vyre.ir import ops
from vyre.ir.nodes import Const, Undefined, Value
from vyre.ir.types import BOOL, I32, ScalarType


def join(ctx: Context, a: Term | None, b: Term | None, what: str) -> Term:
    """A pattern that can stand for both terms. None is a path on which the term is never read."""
    if a is None or b is None or a is b:
        known = a or b
        assert known is not None
        return known
    match a, b:
        case Conflict(), _:
            return a
        case _, Conflict():
            return b
        case Tuple(), Tuple() if len(a.items) == len(b.items) and a.named is b.named:
            items = [join(ctx, x, y, what) for x, y in zip(a.items, b.items, strict=True)]
            conflicts = (item for item in items if isinstance(item, Conflict))
            return next(conflicts, Tuple(tuple(items), a.named))
        case Array(), Array() if a.value is b.value:
            return a
        case Static(), Static() if shape_of(a) == shape_of(b):
            return a
        case Literal() | Choice() | Scalar(), Literal() | Choice() | Scalar():
            try:
                return _join_numbers(ctx, a, b, what)
            except CompileError as error:
                return Conflict(error)
    if type(a) is type(b) and not isinstance(a, Tuple):
        message = f"which array or function {what} is cannot depend on a run-time value"
        fix = "use it inside each branch instead."
    else:
        message = f"{what} is {describe(a)} on one path and {describe(b)} on another"
        fix = "give it the same kind of value on every path."
    return Conflict(CompileError(Code.CONFLICTING_TYPES, message, fix))


def _join_numbers(ctx: Context, a: Number, b: Number, what: str) -> Term:
    if not isinstance(a, Scalar) and not isinstance(b, Scalar):
        options = tuple({fingerprint(o): o for o in a.options + b.options}.values())
        if len(options) == 1:
            return Literal(options[0])
        choice = Choice(Undefined(I32), options)
        return Scalar(Undefined(BOOL)) if conversions.default_type(choice) is BOOL else choice
    inference = ctx.inference
    home = frozenset().union(*(t.home for t in (a, b) if isinstance(t, Scalar)))
    for assigned, older in ((a, b), (b, a)):
        if isinstance(assigned, Scalar) and isinstance(older, Scalar) and not older.literal:
            if _adopts(assigned, older.type):
                inference.confirmed |= assigned.home & inference.doubts.keys()
                return Scalar(Undefined(older.type), older.origins, older.home)
    if isinstance(a, Scalar) and isinstance(b, Scalar) and not conversions.meet(a.type, b.type):
        signed, unsigned = conversions.signed_first(a, b)
        if not signed.home & signed.origins:
            raise CompileError(
                Code.CONFLICTING_TYPES,
                f"{what} is {a.type} on one path and {b.type} on another",
                f"convert one whose value fits, as in {a.type}(...) or {b.type}(...).",
            )
        type = unsigned.type
    else:
        type = conversions.common_type(ctx, [a, b], "choose between")
    origins = conversions.origins([a, b], type)
    for term in (a, b):
        if not isinstance(term, Scalar):
            if not conversions.fits(term, type):
                raise conversions.does_not_fit(term, type)
        elif term.type is not type and term.type.is_float == type.is_float:
            inference.retype(term.home, type)
    inference.confirm(home - origins)
    if home and any(isinstance(t, Scalar) and t.type.is_float != type.is_float for t in (a, b)):
        home |= {AS_INTEGER}
    return Scalar(Undefined(type), origins, home)


def _adopts(assigned: Scalar, type: ScalarType) -> bool:
    literal = assigned.literal
    if literal is None or not conversions.fits(literal, type):
        return False
    default = conversions.default_type(literal)
    return type.is_float or not (default.is_float or (type is BOOL and default is not BOOL))


def keeps_type(term: Term, pattern: Term) -> bool:
    """Whether conforming `term` to `pattern` would at most give a literal its variable's type."""
    match term, pattern:
        case Scalar(literal=Literal() | Choice()), Scalar():
            return term.type.is_float == pattern.type.is_float
        case Tuple(), Tuple():
            return all(map(keeps_type, term.items, pattern.items))
    return shape_of(term) == shape_of(pattern)


def conform(ctx: Context, term: Term | None, pattern: Term) -> list[Value]:
    """The leaves of `term`, converted to those of `pattern`."""
    match term, pattern:
        case Scalar(literal=Literal() | Choice() as literal), Scalar():
            return [conversions.convert(ctx, literal, pattern.type)]
        case Literal() | Choice() | Scalar(), Scalar():
            return [conversions.convert(ctx, term, pattern.type)]
        case Literal() | Choice(), Choice():
            keys = [fingerprint(option) for option in pattern.options]
            positions = [Const(I32, keys.index(fingerprint(o))) for o in term.options]
            index: Value = positions.pop()
            if isinstance(term, Choice):
                for old, new in enumerate(positions):
                    is_old = ctx.emit(ops.EQ, term.index, Const(I32, old))
                    index = ctx.emit(ops.SELECT, is_old, new, index)
            return [index]
        case Tuple(), Tuple() if len(term.items) == len(pattern.items):
            pairs = zip(term.items, pattern.items, strict=True)
            return [leaf for item, part in pairs for leaf in conform(ctx, item, part)]
    return [Undefined(leaf.scalar) for leaf in leaves(pattern)]
