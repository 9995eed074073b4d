"""Write structured IR as the statements of a language with braces.

The emitter names values and writes control flow, and a dialect spells everything else. Each value
is an immutable variable named by a number, so a user's text never reaches the source. Only the
results of branches and loops are assigned to.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple, Protocol

from vyre.analysis.ranges import Interval, Ranges
from vyre.ir import ops
from vyre.ir.nodes import Const, Kernel, Op, Region, Value
from vyre.ir.ops import OpCode
from vyre.ir.types import BOOL, ScalarType

# A loop that may wait for ever after a fault reads the fault record once in this many iterations.
POLL_PERIOD = 256


class Operand(NamedTuple):
    """A name or a literal, which is safe to repeat. `range` means nothing for a float."""

    text: str
    type: ScalarType
    range: Interval

    def __str__(self) -> str:
        return self.text


class Dialect(Protocol):
    # If not, a branch with two arms is written as two branches.
    uses_else: bool

    def forever(self, loop: Op) -> str:
        """The header of a loop that only `break` leaves."""

    def literal(self, constant: Const) -> str: ...

    def declare(self, name: str, type: ScalarType, value: str, mutable: bool) -> str: ...

    def compute(self, code: OpCode, type: ScalarType, args: Sequence[Operand], exact: bool) -> str:
        """The expression for an arithmetic operation.

        `exact` says that an integer result cannot wrap, or that a float must be rounded as written.
        """

    def statement(self, out: Emitter, op: Op) -> None:
        """Write an operation that is neither arithmetic nor control flow."""

    def before(self, out: Emitter, op: Op) -> None:
        """Write anything that must precede an operation."""

    def iteration(self, out: Emitter, loop: Op) -> None:
        """Write anything that each iteration must start with."""


class Emitter:
    """`kernel` has no calls, and its checks are explicit."""

    def __init__(self, kernel: Kernel, dialect: Dialect) -> None:
        self.lines: list[str] = []
        self._dialect = dialect
        self._ranges = Ranges(kernel)
        self._names: dict[Value, str] = {}
        self._numbers = count()
        self._depth = 0

    def __getitem__(self, value: Value) -> Operand:
        text = self._dialect.literal(value) if isinstance(value, Const) else self._names[value]
        return Operand(text, value.scalar, self._ranges[value])

    def line(self, text: str) -> None:
        self.lines.append("  " * self._depth + text)

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(f"{header} {{")
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")

    def fresh(self) -> str:
        return f"v{next(self._numbers)}"

    def temporary(self, type: ScalarType, text: str, mutable: bool = False) -> Operand:
        name = self.fresh()
        self.line(self._dialect.declare(name, type, text, mutable))
        return Operand(name, type, Interval(type.min, type.max))

    def define(self, value: Value, text: str, mutable: bool = False) -> None:
        self._names[value] = self.temporary(value.scalar, text, mutable).text

    def compute(self, code: OpCode, type: ScalarType, *args: Operand) -> Operand:
        """Write arithmetic that is not in the IR."""
        return self.temporary(type, self._dialect.compute(code, type, args, False))

    def region(self, region: Region, results: Sequence[Value] = ()) -> None:
        """Write a region that leaves what it yields, or exits with, in `results`."""
        for op in region.ops:
            self._dialect.before(self, op)
            if op.code.meaning:
                type, args = op.result.scalar, [self[arg] for arg in op.args]
                exact = op.attr != "fast" if type.is_float else self._ranges.is_exact(op.result)
                self.define(op.result, self._dialect.compute(op.code, type, args, exact))
            elif op.code is ops.IF:
                self._branch(op)
            elif op.is_loop:
                self._loop(op)
            elif op.code is ops.EXIT:
                with self.block(f"if ({self[op.args[0]]})"):
                    self._assign(results, op.args[1:])
                    self.line("break;")
            else:
                self._dialect.statement(self, op)
        self._assign(results, region.yields)

    def _assign(self, targets: Sequence[Value], values: Sequence[Value]) -> None:
        for target, value in zip(targets, values, strict=True):
            self.line(f"{self[target]} = {self[value]};")

    def _branch(self, op: Op) -> None:
        then, otherwise = op.regions
        condition, uses_else = self[op.args[0]], self._dialect.uses_else
        is_preset = not (otherwise.ops or uses_else)
        for result, other in zip(op.results, otherwise.yields, strict=True):
            first = other if is_preset else Const(result.scalar, 0)
            self.define(result, self[first].text, mutable=True)
        with self.block(f"if ({condition})"):
            self.region(then, op.results)
        if otherwise.ops or (otherwise.yields and not is_preset):
            with self.block("else" if uses_else else f"if (!{condition})"):
                self.region(otherwise, op.results)

    def _loop(self, op: Op) -> None:
        for result, first in zip(op.results, op.initial, strict=True):
            self.define(result, self[first].text, mutable=True)
        with self._counting(op) if op.code is ops.FOR else self.block(self._dialect.forever(op)):
            self._dialect.iteration(self, op)
            # The body reads copies, so that assigning one result cannot change another's source.
            for param, result in zip(op.carried, op.results, strict=True):
                self.define(param, self[result].text)
            self.region(op.body, op.results)

    @contextmanager
    def _counting(self, op: Op) -> Iterator[None]:
        start, stop, step = (self[bound] for bound in op.args[:3])
        type = start.type
        zero = self[Const(type, 0)]
        counter = self.temporary(type, start.text, mutable=True)

        def by_direction(rising: Sequence[Operand], falling: Sequence[Operand]) -> Operand:
            """Whether the pair that suits the sign of the step is in increasing order."""
            if step.range.low > 0 or step.range.high < 0:
                return self.compute(ops.LT, BOOL, *(rising if step.range.low > 0 else falling))
            up, down, below, above = (
                self.compute(ops.LT, BOOL, *pair)
                for pair in ((zero, step), (step, zero), rising, falling)
            )
            ways = self.compute(ops.AND, BOOL, up, below), self.compute(ops.AND, BOOL, down, above)
            return self.compute(ops.OR, BOOL, *ways)

        with self.block(self._dialect.forever(op)):
            self._leave_unless(by_direction((counter, stop), (stop, counter)))
            self.define(op.body.params[0], counter.text)
            yield
            index = self[op.body.params[0]]
            reach = Interval(index.range.low + step.range.low, index.range.high + step.range.high)
            exact = reach.within(type.min, type.max)
            self.line(f"{counter} = {self._dialect.compute(ops.ADD, type, (index, step), exact)};")
            if not exact:
                self._leave_unless(by_direction((index, counter), (counter, index)))

    def _leave_unless(self, condition: Operand) -> None:
        self.line(f"if (!{condition}) {{ break; }}")
