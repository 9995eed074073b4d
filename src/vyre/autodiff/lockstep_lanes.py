"""Arithmetic on what all the invocations of a grid hold at once.

An integer that is a polynomial in the ids is kept as a size for as long as possible, because an
index of that form makes a view, and a comparison of two may be decided without running anything.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import TypeAlias

from vyre import ir
from vyre.array import primitives as p
from vyre.array.builder import FALSE, TRUE, Builder
from vyre.array.facts import Facts
from vyre.array.functions import FUNCTIONS
from vyre.array.nodes import Const, Value
from vyre.array.sizes import ONE, ZERO, Placeholder, Shape, Size, axis
from vyre.array.views import IndexMap, identity
from vyre.errors import Location
from vyre.ir import ops
from vyre.ir.limits import MAX_ELEMENTS
from vyre.ir.ops import OpCode
from vyre.ir.types import BOOL, I32, I64, U64, ScalarType
from vyre.passes.identities import evaluated

# A scalar if all invocations agree, or else an array of the grid's shape; or a size in the ids.
Held: TypeAlias = Value | Size

_POLYNOMIAL = {
    ops.ADD: Size.__add__,
    ops.SUB: Size.__sub__,
    ops.MUL: Size.__mul__,
    ops.NEG: Size.__neg__,
    ops.CAST: lambda value: value,
}
_COMPARISONS = ops.LT, ops.LE, ops.EQ, ops.NE
# On integers that fit 32 bits, these give the same in 32 bits, which vectors do much faster.
_NARROWABLE = *_COMPARISONS, ops.MIN, ops.MAX, ops.FLOORDIV, ops.MOD
_MAX_TERMS = 8
_NOTHING = {"add": -0.0, "sub": 0.0}  # The operands that change no bit.


class Unread(Const):
    """What a variable holds on a path that never reads it."""

    __slots__ = ()


def varies(held: Held) -> bool:
    if isinstance(held, Value):
        return held.rank > 0
    return any(isinstance(symbol, Placeholder) for symbol in held.symbols)


class Lanes(Builder):
    """`facts` hold in every invocation, whether or not it takes the current branch."""

    def __init__(self, grid: Shape, args: Iterable[Value]) -> None:
        super().__init__()
        self.grid, self.ids, self.facts = grid, identity(grid).indices, Facts()
        # Whether something that was emitted is right only if the grid is not empty.
        self.needs_an_invocation = False
        for length in (*grid, *(length for arg in args for length in arg.shape)):
            self.facts.learn(length, MAX_ELEMENTS - length)
        for k, length in enumerate(grid):
            self.facts.learn_index(axis(k), length)

    def value(self, held: Held, type: ScalarType) -> Value:
        if isinstance(held, Unread):
            return Const(type, 0)
        if isinstance(held, Value):
            return self.cast(held, type)
        if not varies(held):
            return self.cast(self.scalar(held), type)
        return self.cast(self.emit(p.IOTA, attr=IndexMap(self.grid, (held,))), type)

    def spread(self, value: Value) -> Value:
        return self.broadcast(value, self.grid)

    def alike(self, args: Sequence[Value]) -> Sequence[Value]:
        """A uniform float is spread, so that its gradient is one reduction for all of its uses."""
        if not any(arg.rank for arg in args):
            return args
        return [x if type(x) is Const or not x.element.is_float else self.spread(x) for x in args]

    def as_size(self, held: Held) -> Size | None:
        if isinstance(held, Size):
            return held
        if held.rank or not held.element.is_integer or held.element is U64:
            return None
        if (cast := held.made_by(p.CAST)) and cast.args[0].element is I64:
            if self.fits(source := p.size_of(cast.args[0]), held.element):
                return source
        return p.size_of(self.cast(held, I64))

    def fits(self, value: Size, type: ScalarType) -> bool:
        """The least signed number is left out, since its negation wraps."""
        return self.facts.proves(value - type.min - type.is_signed, min(type.max, I64.max) - value)

    # Masks.

    def both(self, a: Value, b: Value) -> Value:
        if a == FALSE or b in (TRUE, a):
            return a
        return b if a == TRUE or b == FALSE else self.map("and", a, b)

    def negated(self, mask: Value) -> Value:
        made = mask.made_by(p.MAP)
        return made.args[0] if made and made.attr.name == "not" else self.map("not", mask)

    def in_any(self, mask: Value) -> Value:
        return self.reduce("or", mask, range(mask.rank)) if mask.rank else mask

    def choose(self, mask: Value, a: Held, b: Held, type: ScalarType) -> Held:
        if isinstance(mask, Const):
            return a if mask.value else b
        if isinstance(a, Unread) or isinstance(b, Unread) or a == b:
            return b if isinstance(a, Unread) else a
        a, b = self.value(a, type), self.value(b, type)
        a, b = TRUE if a is mask else a, FALSE if b is mask else b
        if type is BOOL and isinstance(a, Const):
            mask, a, b = self.negated(mask), b, a
        if b == FALSE:
            return self.both(mask, a)
        if b == TRUE:
            return self.negated(self.both(mask, self.negated(a)))
        # The terms of a sum under masks then do not depend on each other's masks on the way back.
        if type.is_float and (total := a.made_by(p.MAP)) and total.args[0] == b:
            if (zero := _NOTHING.get(total.attr.name)) is not None:
                term = self.map("select", mask, total.args[1], Const(type, zero))
                return self.map(total.attr.name, b, term)
        return self.map("select", mask, a, b)

    def select(self, mask: Value, a: Value, b: Value) -> Value:
        return self.value(self.choose(mask, a, b, a.element), a.element)

    # Operations.

    def apply(self, op: ir.nodes.Op, args: Sequence[Held]) -> Held:
        """The result of one of the kernel IR's pure operations."""
        code, type, source = op.code, op.result.scalar, op.args[-1].scalar
        if code is ops.SELECT:
            return self.choose(self.value(args[0], BOOL), args[1], args[2], type)
        if source.is_integer and (code in _POLYNOMIAL or code in _NARROWABLE):
            sizes = [found for arg in args if (found := self.as_size(arg)) is not None]
            if len(sizes) == len(args) and (known := self._of_sizes(op, sizes)) is not None:
                return known
        values = [self.value(held, arg.scalar) for held, arg in zip(args, op.args, strict=True)]
        if code is ops.CAST:
            return self.cast(values[0], type)
        if code is ops.NOT and type is BOOL:
            return self.negated(values[0])
        if code.name in FUNCTIONS:
            return self.map(code.name, *self.alike(values))
        return self.launched(code, values, type)

    def _of_sizes(self, op: ir.nodes.Op, sizes: Sequence[Size]) -> Held | None:
        code, type = op.code, op.result.scalar
        if code in _POLYNOMIAL and type.is_integer:
            total: Size = _POLYNOMIAL[code](*sizes)  # type: ignore[operator]
            factors = total.terms.values()
            if len(factors) > _MAX_TERMS or any(abs(factor) > I32.max for factor in factors):
                return None
            is_widened = code is ops.CAST and type.holds(op.args[0].scalar)
            is_exact = is_widened or (op.attr == ops.CHECKED and type is not U64)
            return total if is_exact or self.fits(total, type) else None
        if code in _COMPARISONS and (truth := self._decided(code, sizes[1] - sizes[0])):
            return truth
        if (code in _NARROWABLE or code is ops.CAST) and all(self.fits(s, I32) for s in sizes):
            narrow = [self.value(each, I32) for each in sizes]
            return self.cast(narrow[0] if code is ops.CAST else self.map(code.name, *narrow), type)
        return None

    def _decided(self, code: OpCode, gap: Size) -> Value | None:
        proves = self.facts.proves
        if code in (ops.LT, ops.LE):
            gap -= code is ops.LT
            return TRUE if proves(gap) else FALSE if proves(-gap - 1) else None
        if gap == 0 or proves(gap - 1) or proves(-gap - 1):
            return Const(BOOL, (gap == 0) == (code is ops.EQ))
        return None

    def launched(self, code: OpCode, args: Sequence[Value], type: ScalarType) -> Value:
        """An operation that the array IR lacks, as a kernel that fuses like any other map."""
        constants = [arg.scalar for arg in args if isinstance(arg, Const)]
        if len(constants) == len(args) and (folded := evaluated(code, constants, type)):
            return Const(type, folded.value)
        is_uniform = not any(arg.rank for arg in args)
        grid = (ONE,) if is_uniform else self.grid
        operands = tuple((arg.element, arg.rank) for arg in args)
        step = p.Launch(_mapping(code, operands, type, len(grid), self.location), grid)
        result = self.emit(p.LAUNCH, *args, self.empty(type, grid), attr=step)
        return self.view(result, IndexMap((), (ZERO,))) if is_uniform else result


@lru_cache(maxsize=256)
def _mapping(
    code: OpCode,
    operands: tuple[tuple[ScalarType, int], ...],
    type: ScalarType,
    rank: int,
    location: Location | None,
) -> ir.Kernel:
    params = [ir.Value(ir.ArrayType(t, (None,) * r, "in") if r else t) for t, r in operands]
    b = ir.Builder(*params, out := ir.Value(ir.ArrayType(type, (None,) * rank, "out")))
    b.location = location
    ids = [b.emit(ops.GLOBAL_ID, attr=k) for k in range(rank)]
    args = [b.emit(ops.LOAD, x, *ids) if isinstance(x.type, ir.ArrayType) else x for x in params]
    b.do(ops.STORE, out, *ids, b.emit(code, *args, type=type))
    return ir.Kernel(code.name, b.body, rank)
