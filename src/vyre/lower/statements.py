"""Statements on buffers: the form of a program between the array IR and its script."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, TypeAlias, TypeVar, cast

from vyre.array.nodes import Op
from vyre.array.sizes import Call, Shape, Size, Symbol, apply, cached, size
from vyre.ir.nodes import Kernel
from vyre.lower.expressions import (
    Buffer,
    Expr,
    Invoke,
    Length,
    Load,
    as_expr,
    as_size,
    free_in,
    is_positive,
    length,
    subexpressions,
)

T = TypeVar("T")


class Statement:
    @property
    def operands(self) -> tuple[Any, ...]:
        """The expressions and sizes that it computes itself, and buffers that it reads whole."""
        return ()

    @property
    def targets(self) -> tuple[Buffer, ...]:
        """What it writes itself."""
        return ()

    @property
    def inner(self) -> Block:
        return ()

    def walk(self) -> Iterator[Statement]:
        yield self
        yield from walk(self.inner)

    @cached
    def expressions(self) -> list[Expr]:
        """All of them, in inner statements too."""
        return subexpressions(tuple(statement.operands for statement in self.walk()))

    @cached
    def reads(self) -> frozenset[Buffer]:
        own = frozenset(item for item in free_in(self.operands) if isinstance(item, Buffer))
        # Whatever uses a buffer depends on the scalars in its shape.
        sizes = free_in(tuple(buffer.shape for buffer in (*own, *self.targets)))
        own = own.union(item for item in sizes if isinstance(item, Buffer))
        return own.union(*(statement.reads for statement in self.inner))

    @cached
    def writes(self) -> frozenset[Buffer]:
        return frozenset(self.targets).union(*(statement.writes for statement in self.inner))

    @property
    def buffers(self) -> frozenset[Buffer]:
        return self.reads | self.writes

    @property
    def origins(self) -> list[Op]:
        """The operations of the array IR whose results it stores or checks."""
        found = (s.origin for s in self.walk() if isinstance(s, Store | Check | Launch))
        return list(dict.fromkeys(op for op in found if op))


Block: TypeAlias = tuple[Statement, ...]


def walk(block: Sequence[Statement]) -> Iterator[Statement]:
    for statement in block:
        yield from statement.walk()


@dataclass(frozen=True, eq=False)
class Define(Statement):
    """The buffer gets memory for its shape as that is now. What it held is lost."""

    buffer: Buffer

    @property
    def operands(self) -> tuple[Any, ...]:
        return self.buffer.shape

    @property
    def targets(self) -> tuple[Buffer, ...]:
        return (self.buffer,)


@dataclass(frozen=True, eq=False)
class Move(Statement):
    """The target takes over the source's memory and shape. Both are temporary arrays."""

    source: Buffer
    target: Buffer

    @property
    def operands(self) -> tuple[Any, ...]:
        return (self.source,)

    @property
    def targets(self) -> tuple[Buffer, ...]:
        return self.source, self.target


@dataclass(frozen=True, eq=False)
class Store(Statement):
    buffer: Buffer
    indices: tuple[Size, ...]
    value: Expr
    origin: Op | None = None

    @property
    def operands(self) -> tuple[Any, ...]:
        return self.indices, self.value

    @property
    def targets(self) -> tuple[Buffer, ...]:
        return (self.buffer,)


class Atomic(Store):
    """Its value applies a function to the element that it replaces and to one more operand."""


@dataclass(frozen=True, eq=False)
class Check(Statement):
    holds: Expr
    values: tuple[Expr, ...]
    origin: Op

    @property
    def operands(self) -> tuple[Any, ...]:
        return self.holds, self.values


@dataclass(frozen=True, eq=False)
class Prefetch(Statement):
    """A hint that an element of an argument will soon be read. It may be out of range."""

    element: Load

    @property
    def operands(self) -> tuple[Any, ...]:
        return (self.element,)


@dataclass(frozen=True, eq=False)
class Barrier(Statement):
    """Each invocation of a workgroup waits for the others, and then sees what they have written."""


@dataclass(frozen=True, eq=False)
class Grid(Statement):
    """Run the body for each position of `shape`, in any order or all at once."""

    axes: tuple[Symbol, ...]
    shape: Shape
    body: Block

    @property
    def operands(self) -> tuple[Any, ...]:
        return self.shape

    @property
    def inner(self) -> Block:
        return self.body


@dataclass(frozen=True, eq=False)
class Loop(Statement):
    """Run the body for each index from 0, while it is below `count` and `condition` holds.

    If the condition still holds at the end, the check `overrun` comes next, and fails.
    """

    index: Symbol
    count: Size | None
    body: Block
    condition: Expr | None = None
    overrun: Op | None = None

    @property
    def operands(self) -> tuple[Any, ...]:
        return self.count, self.condition

    @property
    def inner(self) -> Block:
        return self.body


@dataclass(frozen=True, eq=False)
class Branch(Statement):
    condition: Expr
    then: Block
    otherwise: Block = ()
    is_ours: bool = False  # Whether it only guards a form of the program's steps that a pass made.

    @property
    def operands(self) -> tuple[Any, ...]:
        return (self.condition,)

    @property
    def inner(self) -> Block:
        return self.then + self.otherwise


@dataclass(frozen=True, eq=False)
class Launch(Statement):
    """A user's kernel that is not a map. Each of its arrays is a buffer or a window."""

    kernel: Kernel
    grid: Shape
    args: tuple[Expr | Buffer, ...]
    origin: Op

    @property
    def operands(self) -> tuple[Any, ...]:
        return self.grid, self.args

    @property
    def written(self) -> list[Buffer | Load]:
        """Whole buffers, and the elements of windows."""
        found = (self.args[k] for k in self.origin.attr.writes)
        return [arg if isinstance(arg, Buffer) else cast(Any, arg).element for arg in found]

    @property
    def targets(self) -> tuple[Buffer, ...]:
        return tuple(each if isinstance(each, Buffer) else each.buffer for each in self.written)


def over(shape: Shape, body: Callable[[tuple[Size, ...]], Sequence[Statement]]) -> Block:
    """The statements that `body` gives for a position, for every position of `shape`."""
    axes = {k: Symbol() for k, count in enumerate(shape) if count != 1}
    place = tuple(Size({(axes[k],): 1} if k in axes else {}) for k in range(len(shape)))
    inner = tuple(body(place))
    return (Grid(tuple(axes.values()), tuple(shape[k] for k in axes), inner),) if axes else inner


def repeat(count: Size, body: Callable[[Size], Sequence[Statement]]) -> Statement:
    index = Symbol()
    return Loop(index, count, tuple(body(Size({(index,): 1}))))


def either(count: Size, then: Block, otherwise: Block) -> Block:
    """The first if `count` is above zero."""
    if count.constant is not None:
        return then if count.constant else otherwise
    return (Branch(is_positive(count), then, otherwise),)


def variable(first: Expr) -> tuple[Expr, Block]:
    """A new scalar, and the statements that give it its first value."""
    buffer = Buffer(first.type)
    return Load(buffer, ()), (Define(buffer), Store(buffer, (), first))


def assign(target: Expr, value: Expr, origin: Op | None = None) -> Statement:
    """Store `value` where `target` loads from."""
    assert isinstance(target, Load)
    return Store(target.buffer, target.indices, value, origin)


def with_blocks(statement: Statement, change: Callable[[Block], Sequence[Statement]]) -> Statement:
    if isinstance(statement, Branch):
        then, otherwise = (tuple(change(arm)) for arm in (statement.then, statement.otherwise))
        return replace(statement, then=then, otherwise=otherwise)
    if isinstance(statement, Grid | Loop):
        return replace(statement, body=tuple(change(statement.body)))
    return statement


class Substitution:
    """Copies statements, expressions and sizes, with sizes in place of some symbols.

    `change` sees each expression, the outermost first, and may give one that replaces it.
    `calls` are replaced too, wherever a size has them.
    """

    def __init__(
        self,
        sizes: Mapping[Symbol, Size],
        change: Callable[[Expr], Expr | None] | None = None,
        calls: Mapping[Call, Size] | None = None,
    ) -> None:
        self.sizes = sizes
        self.change = change
        self.calls = calls
        self.copies: dict[Expr, Expr] = {}

    def __call__(self, old: T) -> T:
        return cast(T, self._copy(old))

    def _copy(self, old: Any) -> Any:
        if isinstance(old, Expr):
            if not (self.change or self.calls) and old.free.isdisjoint(self.sizes):
                return old
            if old not in self.copies:
                self.copies[old] = (self.change and self.change(old)) or self._rebuilt(old)
            return self.copies[old]
        if isinstance(old, Size):
            if old.constant is not None:
                return old
            known = {s: self.sizes[s] for s in old.symbols if s in self.sizes}
            for inner in old.ordered_symbols:
                if isinstance(inner, Expr) and (new := self._copy(inner)) is not inner:
                    known[inner] = as_size(new)
            return (self._without_calls(old) if self.calls else old).substitute(known)
        if isinstance(old, Statement):
            return type(old)(*(self._copy(getattr(old, f.name)) for f in fields(cast(Any, old))))
        return tuple([self._copy(part) for part in old]) if type(old) is tuple else old

    def _without_calls(self, old: Size) -> Size:
        replacements = {(c.function, c.left, c.right): new for c, new in (self.calls or {}).items()}
        return old.fold(size, size, lambda *call: replacements.get(call) or apply(*call))

    def _rebuilt(self, old: Expr) -> Expr:
        parts = self._copy(old.fields)
        return as_expr(length(parts[0])) if isinstance(old, Length) else type(old)(*parts)


def rehomed(
    statement: T,
    homes: Mapping[Buffer, Buffer],
    place: Callable[[Buffer, tuple[Size, ...]], tuple[Size, ...]] = lambda _, indices: indices,
) -> T:
    """With other buffers in place of some. `place` gives the indices in the new one."""

    def load(expr: Expr) -> Expr | None:
        if isinstance(expr, Load) and expr.buffer in homes:
            return Load(homes[expr.buffer], place(expr.buffer, loads(expr.indices)))
        if isinstance(expr, Invoke):  # A user's kernel may take a whole buffer.
            kernel, grid, ids, given, *rest = loads(expr.fields)
            operands = tuple(homes.get(x, x) if isinstance(x, Buffer) else x for x in given)
            return Invoke(kernel, grid, ids, operands, *rest)
        return None

    def changed(old: Statement) -> Statement:
        if isinstance(old, Store) and old.buffer in homes:
            return replace(old, buffer=homes[old.buffer], indices=place(old.buffer, old.indices))
        if isinstance(old, Define):
            return Define(homes.get(old.buffer, old.buffer))
        return with_blocks(old, lambda block: list(map(changed, block)))

    loads = Substitution({}, load)
    return cast(T, changed(cast(Statement, loads(statement))))


def with_resized(block: Block, sizes: Mapping[Symbol, Size]) -> Block:
    """With sizes in place of some symbols, also in the shapes of the buffers that it defines."""
    change = Substitution(sizes)
    for statement in walk(block):
        if isinstance(statement, Define | Move):
            for buffer in statement.targets:
                buffer.shape = change(buffer.shape)
    return change(block)
