"""Emit the kernel IR for one grid.

Whatever part of a size the host can compute is a parameter, so a kernel serves all sizes, and
kernels that differ only in their offsets and lengths are one kernel.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple, TypeVar

from vyre.array.facts import Facts
from vyre.array.functions import FUNCTIONS
from vyre.array.sizes import Atom, Call, Monomial, Size, Symbol, size
from vyre.ir import ops
from vyre.ir.builder import Builder
from vyre.ir.limits import MAX_ELEMENTS
from vyre.ir.nodes import Const, Kernel, Region, Value
from vyre.ir.tensor_cores import MMA, round_tf32
from vyre.ir.types import BOOL, F32, F64, I32, I64, U32, ArrayType, ScalarType
from vyre.lower.dependence import Access, accesses, ranges_of
from vyre.lower.expressions import (
    Across,
    Apply,
    Argument,
    Buffer,
    Either,
    Expr,
    Fold,
    Fragment,
    Index,
    Invoke,
    Length,
    Load,
    Number,
    Window,
    as_expr,
    free_in,
    subexpressions,
)
from vyre.lower.grids import divisions, flat_place, has_subgroups
from vyre.lower.host import is_on_host
from vyre.lower.launches import usage
from vyre.lower.splicing import Indirect, call_math, splice
from vyre.lower.statements import (
    Atomic,
    Barrier,
    Block,
    Branch,
    Check,
    Define,
    Grid,
    Launch,
    Loop,
    Prefetch,
    Statement,
    Store,
)
from vyre.runtime.program_faults import as_text

T = TypeVar("T")
_OWN_FUNCTIONS = {"shuffle": ops.SUBGROUP_SHUFFLE}


class Array(NamedTuple):
    """A buffer as an argument. A flat one, or a scalar, is passed with one axis."""

    buffer: Buffer
    is_flat: bool = False


class Emitted(NamedTuple):
    kernel: Kernel
    # An integer is wrapped to its parameter's type.
    args: tuple[Expr | Array, ...]


def emit(grid: Grid, name: str, private: Collection[Buffer], lengths: Collection[Atom]) -> Emitted:
    """`private` buffers are the kernel's own. `lengths` are known to fit in 32 bits."""
    emitter = _Emitter(grid, private, lengths)
    for k, axis in enumerate(grid.axes):
        emitter.indices[axis] = emitter.emit(ops.GLOBAL_ID, attr=k)
    # A workgroup of one tells a device that there are no lanes to fill.
    workgroup = None if grid.axes else 1
    if has_subgroups(grid):
        workgroup, emitter.indices[grid.axes[-1]] = (
            grid.shape[-1].constant,
            emitter.emit(ops.LOCAL_ID),
        )
    emitter.block(grid.body)
    emitter.body.params = tuple(emitter.parameters.values())
    kernel = Kernel(name, emitter.body, len(grid.axes) or 1, workgroup)
    return Emitted(kernel, tuple(source for source, _ in emitter.parameters))


def emit_launch(launch: Launch, lengths: Collection[Atom]) -> Emitted:
    """The kernel as it is, unless it must compute windows, or scalars that the host cannot."""
    launch = replace(launch, args=tuple(map(_with_known_strides, launch.args)))
    kernel, args = launch.kernel, [_for_host(arg) for arg in launch.args]
    given = {param: arg for param, arg in zip(kernel.params, args, strict=True) if arg}
    if len(given) == len(args):
        return Emitted(kernel, tuple(given.values()))
    emitter, used = _Emitter(launch, (), lengths), usage(launch.origin)
    operands = [
        param if param in given else emitter.operand(arg)
        for param, arg in zip(kernel.params, launch.args, strict=True)
    ]
    splice(emitter, used.kernel, operands, may_fault=used.may_fault)
    emitter.body.params = (*given, *emitter.parameters.values())
    sources = (*given.values(), *(source for source, _ in emitter.parameters))
    return Emitted(replace(used.kernel, body=emitter.body), sources)


def _has_short_rows(buffer: Buffer) -> bool:
    """As an array of vec3 has. Only if it is flat does a kernel know how far apart the rows are."""
    return buffer.is_dense and len(buffer.shape) > 1 and buffer.shape[-1].constant in (2, 3, 4)


def _with_known_strides(arg: Expr | Buffer) -> Expr | Buffer:
    if not (isinstance(arg, Buffer) and _has_short_rows(arg)):
        return arg
    axes = tuple(Symbol() for _ in arg.shape)
    return Window(axes, arg.shape, Load(arg, tuple(map(size, axes))))


def _for_host(arg: Expr | Buffer) -> Expr | Array | None:
    if isinstance(arg, Buffer):
        return Array(arg)
    if (
        isinstance(arg, Apply)
        and arg.function == "cast"
        and (arg.args[0].type, arg.type) == (I64, I32)
    ):
        arg = arg.args[0]
    return arg if is_on_host(arg) or _is_rounded_argument(arg) else None


def _is_rounded_argument(expr: Expr) -> bool:
    """The host rounds a Python float to f32, since not every device has f64 of its own."""
    match expr:
        case Apply("cast", to, (Argument(element),)):
            return (element, to) == (F64, F32)
    return False


class _Emitter(Builder):
    def __init__(
        self, grid: Grid | Launch, private: Collection[Buffer], lengths: Collection[Atom]
    ) -> None:
        super().__init__()
        self.grid, self.private, self.lengths = grid, private, lengths
        self.ranges = ranges_of(grid)
        self.loops = {each.index for each in grid.walk() if isinstance(each, Loop)}
        self.parameters: dict[tuple[Expr | Array, ScalarType | None], Value] = {}
        self.indices: dict[Symbol, Value] = {}
        self.variables: dict[Buffer, Value] = {}
        self.locals: dict[Buffer, Value] = {}
        # What has been computed in the enclosing regions, each with the buffers that it read.
        self.made: ChainMap[Hashable, Value] = ChainMap()
        self.readers: dict[Buffer, set[Hashable]] = {}
        touches = list(accesses(grid))
        whole = {access.buffer for access in touches if access.indices is None}
        self.flat = {a.buffer for a in touches if self._is_better_flat(a)} - whole

    def _is_better_flat(self, access: Access) -> bool:
        flat = flat_place(access)
        if flat is None or access.indices is None or len(access.indices) < 2:
            return False
        saved = divisions(*access.indices) - divisions(flat)
        return _has_short_rows(access.buffer) or not all(map(self.is_from_host, saved))

    # Parameters and memory.

    def is_from_host(self, value: object) -> bool:
        return free_in(value).isdisjoint(self.ranges) and is_on_host(value)

    def parameter(self, source: Expr, type: ScalarType) -> Value:
        return self.parameters.setdefault((source, type), Value(type))

    def array(self, buffer: Buffer) -> Value:
        if buffer in self.locals:
            return self.locals[buffer]
        source = Array(buffer, buffer in self.flat or not buffer.shape)
        if (source, None) not in self.parameters:
            is_read, is_written = buffer in self.grid.reads, buffer in self.grid.writes
            shape = (None,) * (1 if source.is_flat else len(buffer.shape))
            type = ArrayType(
                buffer.element, shape, "in" if not is_written else "inout" if is_read else "out"
            )
            self.parameters[source, None] = Value(type)
        return self.parameters[source, None]

    def place(self, buffer: Buffer, indices: tuple[Size, ...]) -> list[Value]:
        if buffer in self.flat:
            indices = (flat_place(Access(buffer, indices, False)) or size(0),)
        return [self.array(buffer), *(self.size(index, I32) for index in indices or (size(0),))]

    def remembered(self, key: Hashable, subject: object, make: Callable[[], Value]) -> Value:
        if key not in self.made:
            self.made[key] = make()
            for buffer in free_in(subject) & self.grid.writes:
                self.readers.setdefault(buffer, set()).add(key)  # type: ignore[arg-type]
        return self.made[key]

    def forget(self, buffers: Collection[Buffer]) -> None:
        for key in (key for buffer in buffers for key in self.readers.pop(buffer, ())):
            for scope in self.made.maps:
                scope.pop(key, None)

    @contextmanager
    def scope(self, *params: Value) -> Iterator[Region]:
        outer = self.made, self.variables
        self.made, self.variables = self.made.new_child(), dict(self.variables)
        with self.inside(Region(params)) as region:
            yield region
        self.made, self.variables = outer

    # Sizes. A position is computed modulo 2**32, and only what is divided or compared is exact.

    def size(self, value: Size, type: ScalarType) -> Value:
        if value.constant is not None:
            return Const(type, value.constant)
        if self.is_from_host(value):
            return self.parameter(as_expr(value), type)
        return self.remembered((value, type), value, lambda: self._polynomial(value, type))

    def _polynomial(self, value: Size, type: ScalarType) -> Value:
        if type is I32 and (found := self._remainder_in(value)):
            base, *sides = (self.size(part, type) for part in found)
            return self.emit(ops.ADD, self.emit(ops.MOD, *sides), base)
        factors: dict[Monomial, Size] = {}
        for monomial, factor in value.ordered:
            own = tuple(atom for atom in monomial if not self.is_from_host(atom))
            rest = Size({tuple(atom for atom in monomial if atom not in own): factor})
            factors[own] = factors.get(own, size(0)) + rest
        # The term of the innermost index is added last, so that the rest can leave its loop.
        terms, is_in_loop = [], not self.loops.isdisjoint(free_in(value))
        for own in sorted(factors, key=self._depth):
            parts = [self.atom(atom, type) for atom in own]
            # Neighbours along a loop, as x[n - k] and x[n - k + 1] are, then show as such.
            if not own and is_in_loop and (offset := factors[own].terms.get(())):
                base = self.size(factors[own] - offset, type)
                parts.append(self.emit(ops.ADD, base, Const(type, offset)))
            elif not parts or factors[own] != 1:
                parts.append(self.size(factors[own], type))
            terms.append(reduce(lambda a, b: self.emit(ops.MUL, a, b), parts))
        return reduce(lambda total, term: self.emit(ops.ADD, term, total), terms)

    def _remainder_in(self, value: Size) -> tuple[Size, Size, Size] | None:
        """`value` as `rest + a % b`. A compiler can bound a remainder, but not `a - a // b * b`."""
        for call in sorted(value.atoms, key=lambda atom: atom.key):
            if isinstance(call, Call) and call.function == "floordiv" and self.is_narrow(call):
                slope, rest = value.split(call)
                inner, left_over = call.right.divided(-slope)
                if left_over == 0 and all(n > 0 for n in inner.terms.values()):
                    dividend = call.left // inner
                    if len((rest - dividend).terms) < len(rest.terms):
                        return rest - dividend, dividend, -slope
        return None

    def _depth(self, monomial: Monomial) -> int:
        used = free_in(monomial)
        return max((k for k, index in enumerate(self.indices) if index in used), default=-1)

    def atom(self, atom: Atom, type: ScalarType) -> Value:
        if isinstance(atom, Length):
            return self.cast(self.size(atom.size, I32), type)
        if isinstance(atom, Expr):
            return self.cast(self.value(atom), type)
        if isinstance(atom, Symbol):
            return self.cast(self.indices[atom], type)
        exact = I32 if type is I32 and self.is_narrow(atom) else I64
        return self.cast(
            self.remembered((atom, exact), atom, lambda: self._call(atom, exact)), type
        )

    def _call(self, call: Call, type: ScalarType) -> Value:
        sides = self.size(call.left, type), self.size(call.right, type)
        return self.cast(self.emit(call.function, *sides), type)

    def is_narrow(self, atom: Atom) -> bool:
        if isinstance(atom, Length) or atom in self.lengths:
            return True
        if not isinstance(atom, Call):
            return atom in self.indices and self.indices[atom].type is I32
        sides = atom.left, atom.right
        is_small = all(abs(n) <= MAX_ELEMENTS for side in sides for n in side.terms.values())
        return is_small and all(self.is_narrow(inner) for side in sides for inner in side.atoms)

    # Expressions.

    def value(self, expr: Expr) -> Value:
        match expr:
            case Number(constant):
                return constant
            case Argument():
                return self.parameter(expr, expr.type)
            case Apply() if _is_rounded_argument(expr):
                return self.parameter(expr, F32)
            case Length():
                return self.atom(expr, I64)
            case Index(value):
                return self.size(value, I64)
            case Load(buffer, ()) if buffer in self.private:
                return self.variables[buffer]
            case Invoke():
                return self.made.get(expr) or self.invoke(expr)
        return self.remembered(expr, expr, lambda: self.compute(expr))

    def compute(self, expr: Expr) -> Value:
        match expr:
            case Load(buffer, indices):
                return self.emit(ops.LOAD, *self.place(buffer, indices))
            case Apply("cast", to, (Index(value),)) if to is I32:
                return self.size(value, I32)
            case Apply("cast", to, (operand,)):
                return self.cast(self.value(operand), to)
            case Apply("round_tf32", _, (operand,)):
                return round_tf32(self, self.value(operand))
            case Fragment(operands, part):
                results = self.append(MMA, list(map(self.value, operands)), [F32] * 4).results
                for k in range(len(results)):
                    self.remembered(Fragment(operands, k), expr, partial(results.__getitem__, k))
                return results[part]
            case Apply(function, _, args):
                return self.apply(function, [self.value(arg) for arg in args])
            case Across(function, first, value):
                return self.across(function, self.value(first), self.value(value))
            case Either(condition, then, otherwise):
                test, arms = self.value(condition), []
                for side in (then, otherwise):
                    with self.scope() as arm:
                        arm.yields = (self.value(side),)
                    arms.append(arm)
                return self.if_(test, *arms)[0]
        assert isinstance(expr, Fold)
        return self.fold(expr)

    def apply(self, function: str, args: Sequence[Value]) -> Value:
        code = _OWN_FUNCTIONS.get(function) or FUNCTIONS[function].code
        return self.emit(code, *args) if code else call_math(self, function, args)

    def across(self, function: str, total: Value, value: Value) -> Value:
        if value.type is BOOL:
            function = {"and": "min", "or": "max"}.get(function, function)
        halving = {each.name: code for code, each in ops.SUBGROUP_REDUCTIONS.items()}
        if function in halving and not (function == "add" and value.scalar.is_float):
            return self.apply(function, [total, self.emit(halving[function], value)])
        for lane in range(ops.SUBGROUP_SIZE):
            part = self.emit(ops.SUBGROUP_SHUFFLE, value, Const(U32, lane))
            total = self.apply(function, [total, part])
        return total

    def fold(self, fold: Fold) -> Value:
        first, stop = self.value(fold.first), self.size(fold.stop, I32)
        # No later pass moves anything out from under the test, so what can go ahead does so here.
        for expr in subexpressions(fold.terms) if fold.below else ():
            if isinstance(expr, Length) and expr.free and expr.free <= self.indices.keys():
                self.size(expr.size, I32)
        with self.scope(index := Value(I32), total := Value(fold.type)) as body:

            def step() -> tuple[Value, ...]:
                terms = [self.value(term) for term in fold.terms]
                args = [*terms, total] if len(terms) > 1 else [total, *terms]
                return (self.apply(fold.function, args),)

            self.indices[fold.index] = index
            if fold.below:
                is_present = self.emit(ops.LT, *(self.size(side, I32) for side in fold.below))
                with self.scope() as present:
                    present.yields = step()
                body.yields = self.if_(is_present, present, Region(yields=(total,)))
            else:
                body.yields = step()
            del self.indices[fold.index]
        return self.for_(Const(I32, 0), stop, Const(I32, fold.step), [first], body)[0]

    def operand(self, operand: Expr | Buffer) -> Value | Indirect:
        if not isinstance(operand, Window):
            return self.array(operand) if isinstance(operand, Buffer) else self.value(operand)
        element = operand.element

        def at(make: Callable[[], T], indices: Sequence[Value]) -> T:
            outer, self.made = self.made, self.made.new_child()
            self.indices.update(zip(operand.axes, indices, strict=True))
            made, self.made = make(), outer
            for axis in operand.axes:
                del self.indices[axis]
            return made

        def place() -> list[Value]:
            assert isinstance(element, Load)
            return self.place(element.buffer, element.indices)

        shape = [self.size(length, I32) for length in operand.shape]
        return Indirect(shape, partial(at, partial(self.value, element)), partial(at, place))

    def invoke(self, invoke: Invoke) -> Value:
        operands = [
            Const(param.array.element, 0) if operand is None else self.operand(operand)
            for param, operand in zip(invoke.kernel.params, invoke.operands, strict=True)
        ]
        ids = [self.size(id, I32) for id in invoke.ids]
        grid = [self.size(length, I32) for length in invoke.grid]
        elements = splice(self, invoke.kernel, operands, ids, grid, invoke.may_fault)
        for output in elements:
            sibling = Invoke(
                invoke.kernel, invoke.grid, invoke.ids, invoke.operands, invoke.may_fault, output
            )
            self.remembered(sibling, invoke, partial(elements.__getitem__, output))
        return elements[invoke.output]

    # Statements.

    def block(self, block: Block) -> None:
        for statement in block:
            self.statement(statement)

    def statement(self, statement: Statement) -> None:
        match statement:
            case Define(buffer):
                if buffer in self.private and buffer.shape:
                    shape = tuple(length.constant for length in buffer.shape)
                    type = ArrayType(
                        buffer.element, shape, "shared" if buffer.is_shared else "local"
                    )
                    self.locals[buffer] = self.emit(type.space, type=type)
                elif buffer in self.private:
                    self.variables[buffer] = Const(buffer.element, 0)
                self.forget([buffer])
            case Atomic(buffer, indices, Apply(function, _, (_, operand))):
                self.do(
                    ops.ATOMIC, *self.place(buffer, indices), self.value(operand), attr=function
                )
                self.forget([buffer])
            case Store(buffer, indices, expr):
                self.store(buffer, indices, self.value(expr))
            case Prefetch(Load(buffer, indices)):
                self.do(ops.PREFETCH, *self.place(buffer, indices))
            case Barrier():
                self.do(ops.BARRIER)
            case Check():
                self.check(statement)
            case Branch():
                self.branch(statement)
            case Loop():
                self.repeat(statement)
            case Grid(axes, shape, body):
                for axis, count in reversed(list(zip(axes, shape, strict=True))):
                    body = (Loop(axis, size(Length(count)), body),)
                self.block(body)

    def store(self, buffer: Buffer, indices: tuple[Size, ...], value: Value) -> None:
        if buffer in self.private and not indices:
            self.variables[buffer] = value
        else:
            self.do(ops.STORE, *self.place(buffer, indices), value)
        self.forget([buffer])
        if buffer not in free_in(indices):
            self.remembered(load := Load(buffer, indices), load, lambda: value)

    def check(self, check: Check) -> None:
        """The one kind of fault that reports numbers is that of an index, so it carries them."""
        holds, values = self.value(check.holds), [self.value(value) for value in check.values]
        self.location, fault = check.origin.location, check.origin.attr
        if not values:
            self.do(ops.ASSERT, holds, attr=as_text(fault, 0))
        else:
            with self.scope() as failed:
                second = self.emit(ops.MAX, values[-1], Const(I64, 0))
                second = self.cast(self.emit(ops.MIN, second, Const(I64, MAX_ELEMENTS)), I32)
                is_negative, arms = self.emit(ops.LT, values[0], Const(I64, 0)), []
                # A negative index always fails, so a value that is not one goes as its complement.
                for is_flipped in (False, True):
                    with self.scope() as arm:
                        first = self.emit(ops.NOT, values[0]) if is_flipped else values[0]
                        what = as_text(fault, len(values), is_flipped)
                        self.do(ops.CHECK_INDEX, first, second, attr=(what, 1))
                    arms.append(arm)
                self.if_(is_negative, *arms)
            self.if_(holds, Region(), failed)
        self.location = None

    def changed_by(self, statement: Statement) -> list[Buffer]:
        return [buffer for buffer in self.variables if buffer in statement.writes]

    def branch(self, branch: Branch) -> None:
        condition, changed, arms = self.value(branch.condition), self.changed_by(branch), []
        for block in (branch.then, branch.otherwise):
            with self.scope() as arm:
                self.block(block)
                arm.yields = tuple(self.variables[buffer] for buffer in changed)
            arms.append(arm)
        self.variables.update(zip(changed, self.if_(condition, *arms), strict=True))
        self.forget(branch.writes)

    def repeat(self, loop: Loop) -> None:
        changed, count = self.changed_by(loop), loop.count
        type = I32 if count is not None and self.fits(count) else I64
        stop = Const(I64, I64.max) if count is None else self.size(count, type)
        initial = [self.variables[buffer] for buffer in changed]
        self.forget(loop.writes)
        with self.scope(Value(type), *(Value(buffer.element) for buffer in changed)) as body:
            self.indices[loop.index], *carried = body.params
            self.variables.update(zip(changed, carried, strict=True))
            if loop.condition:
                self.do(ops.EXIT, self.emit(ops.NOT, self.value(loop.condition)), *carried)
            self.block(loop.body)
            body.yields = tuple(self.variables[buffer] for buffer in changed)
            del self.indices[loop.index]
        results = self.for_(Const(type, 0), stop, Const(type, 1), initial, body)
        self.variables.update(zip(changed, results, strict=True))
        self.forget(loop.writes)

    def fits(self, count: Size) -> bool:
        """Whether a count is sure to be an i32."""
        facts = Facts()
        for atom in filter(self.is_narrow, count.atoms):
            facts.learn(atom, MAX_ELEMENTS - size(atom) - (atom in self.indices))
        return facts.proves(MAX_ELEMENTS - count, count - I32.min)
