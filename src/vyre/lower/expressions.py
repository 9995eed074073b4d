"""Expressions for one element, in terms of buffers and of sizes.

Equal expressions are one object, so work that repeats is shared. An expression is also a symbol,
which lets a size hold an integer that was read from memory, as the index of a gather is.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

from vyre.array.functions import FUNCTIONS
from vyre.array.nodes import Op
from vyre.array.primitives import Literal
from vyre.array.sizes import Call, Shape, Size, SizeLike, Symbol, cached, size
from vyre.ir.nodes import Const, Kernel
from vyre.ir.types import I32, I64, ScalarType


@dataclass(eq=False)
class Buffer:
    """Memory for one array, or for a scalar. It is dense and in C order, unless it is an input."""

    element: ScalarType
    shape: Shape = ()
    name: str = ""
    # At most one of these: the position of an input or of a result, or constant contents.
    input: int | None = None
    result: int | None = None
    contents: Literal | None = None
    is_dense: bool = True
    has_dense_rows: bool = True
    is_shared: bool = False  # Of one that a kernel defines: whether a workgroup has just one.

    @property
    def is_temporary(self) -> bool:
        return self.input is None and self.result is None and self.contents is None


_LEAVES = Symbol, Buffer
_NOTHING: frozenset[Symbol | Buffer] = frozenset()
_made: WeakValueDictionary[tuple[Any, ...], Any] = WeakValueDictionary()


class _Interned(type):
    def __call__(cls, *fields: Any) -> Any:
        if (expr := _made.get((cls, *fields))) is None:
            expr = super().__call__(*fields)
            Symbol.__init__(expr)
            expr = _made.setdefault((cls, *fields), expr)
        return expr


class Expr(Symbol, metaclass=_Interned):
    __match_args__: tuple[str, ...] = ()

    @property
    def type(self) -> ScalarType:
        raise NotImplementedError

    @property
    def fields(self) -> tuple[Any, ...]:
        return tuple([getattr(self, name) for name in self.__match_args__])

    @cached
    def parts(self) -> tuple[Symbol | Buffer, ...]:
        """The expressions, other symbols and buffers that it mentions directly."""
        return tuple(dict.fromkeys(mentioned(self.fields)))

    @cached
    def free(self) -> frozenset[Symbol | Buffer]:
        """The buffers that it reads, and the symbols that it does not bind itself."""
        found = free_in(self.parts)
        if isinstance(self, Window):
            return found - set(self.axes)
        return found - {self.index} if isinstance(self, Reduce | Fold) else found


def mentioned(part: Any, found: list[Symbol | Buffer] | None = None) -> list[Symbol | Buffer]:
    """In a fixed order, without looking inside expressions. They are added to `found`."""
    found = [] if found is None else found
    for item in part if isinstance(part, tuple) else (part,):
        if type(item) is Size:
            found += item.ordered_symbols
        elif isinstance(item, _LEAVES):
            found.append(item)
        elif isinstance(item, tuple):
            mentioned(item, found)
        elif type(item) is Call:
            mentioned((item.left, item.right), found)
    return found


def free_in(part: Any) -> frozenset[Symbol | Buffer]:
    each = [item.free if isinstance(item, Expr) else (item,) for item in mentioned(part)]
    return _NOTHING.union(*each)


def subexpressions(part: Any) -> list[Expr]:
    """Each once, outermost first."""
    queue = list(dict.fromkeys([item for item in mentioned(part) if isinstance(item, Expr)]))
    seen = set(queue)
    for expr in queue:
        for item in expr.parts:
            if item not in seen and isinstance(item, Expr):
                seen.add(item)
                queue.append(item)
    return queue


@dataclass(eq=False)
class Number(Expr):
    constant: Const

    @property
    def type(self) -> ScalarType:
        return self.constant.scalar


@dataclass(eq=False)
class Argument(Expr):
    """A scalar input that the host has."""

    element: ScalarType
    symbol: Symbol

    @property
    def type(self) -> ScalarType:
        return self.element


@dataclass(eq=False)
class Index(Expr):
    """A size as an i64."""

    size: Size

    @property
    def type(self) -> ScalarType:
        return I64


@dataclass(eq=False)
class Length(Index):
    """A size that fits in 32 bits. As a symbol, it is never multiplied out."""


@dataclass(eq=False)
class Load(Expr):
    buffer: Buffer
    indices: tuple[Size, ...]

    @property
    def type(self) -> ScalarType:
        return self.buffer.element


@dataclass(eq=False)
class Apply(Expr):
    """`function` is "cast", "shuffle", "round_tf32", or the name of one of the array IR's."""

    function: str
    element: ScalarType
    args: tuple[Expr, ...]

    @property
    def type(self) -> ScalarType:
        return self.element


@dataclass(eq=False)
class Either(Expr):
    """Unlike `select`, it computes only the side that it gives."""

    condition: Expr
    then: Expr
    otherwise: Expr

    @property
    def type(self) -> ScalarType:
        return self.then.type


@dataclass(eq=False)
class Reduce(Expr):
    """The total of `term` over `range(count)`, in the order of array/orders.py."""

    function: str
    index: Symbol
    count: Size
    term: Expr
    origin: Op

    @property
    def type(self) -> ScalarType:
        return self.term.type


@dataclass(eq=False)
class Fold(Expr):
    """For `index` in `range(0, stop, step)`, the total becomes `function(*terms, total)`.

    If `below` has two sizes, a step is skipped unless the first is less than the second.
    """

    function: str
    first: Expr
    index: Symbol
    stop: Size
    step: int
    below: tuple[Size, ...]
    terms: tuple[Expr, ...]

    @property
    def type(self) -> ScalarType:
        return self.first.type


class FastFold(Fold):
    """Of a product under `fast_math`, which tensor cores may take."""


@dataclass(eq=False)
class Across(Expr):
    """`first`, and then the `value` of each lane of the subgroup, folded from the left."""

    function: str
    first: Expr
    value: Expr

    @property
    def type(self) -> ScalarType:
        return self.first.type


@dataclass(eq=False)
class Fragment(Expr):
    """One of the results of the operation in ir/tensor_cores.py."""

    operands: tuple[Expr, ...]
    part: int

    @property
    def type(self) -> ScalarType:
        return self.operands[-1].type


@dataclass(eq=False)
class Window(Expr):
    """An array that a user's kernel takes and that has no buffer: it has `element` at `axes`.

    If the kernel writes it, the element is a load.
    """

    axes: tuple[Symbol, ...]
    shape: Shape
    element: Expr

    @property
    def type(self) -> ScalarType:
        return self.element.type


@dataclass(eq=False)
class Invoke(Expr):
    """What one invocation of a user's kernel stores in its own element of parameter `output`.

    An operand is a scalar, the invocation's own element of an array, a window or a whole buffer.
    It is None for an array that is only written.
    """

    kernel: Kernel
    grid: Shape
    ids: tuple[Size, ...]
    operands: tuple[Expr | Buffer | None, ...]
    may_fault: bool
    output: int

    @property
    def type(self) -> ScalarType:
        return self.kernel.params[self.output].array.element


def number(type: ScalarType, value: float) -> Expr:
    return Number(Const(type, value))


def apply(function: str, *args: Expr) -> Expr:
    return Apply(function, FUNCTIONS[function].result or args[-1].type, args)


def cast(value: Expr, to: ScalarType) -> Expr:
    return value if value.type is to else Apply("cast", to, (value,))


def is_below(a: SizeLike, b: SizeLike) -> Expr:
    """Of two sizes that fit in 32 bits."""
    return apply("lt", cast(as_expr(a), I32), cast(as_expr(b), I32))


def is_positive(value: Size) -> Expr:
    return apply("lt", as_expr(0), as_expr(value))


def as_size(value: Expr) -> Size:
    if isinstance(value, Number):
        return size(value.constant.value)
    return value.size if type(value) is Index else size(value)


def as_expr(value: SizeLike) -> Expr:
    value = size(value)
    if value.constant is not None:
        return number(I64, value.constant)
    return value.atom if isinstance(value.atom, Expr) else Index(value)


def length(value: Size) -> Size:
    is_named = value.constant is not None or isinstance(value.atom, Length)
    return value if is_named else size(Length(value))
