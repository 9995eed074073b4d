"""Random kernels of a few statements, as most real ones are.

A long kernel soon has something in it that turns a compiler's special cases off. These reach them,
and have the loops over rows and the tables of counts that such cases look for.
"""

from __future__ import annotations

from vyre.conform.case import Case
from vyre.conform.expressions import INTEGERS, Variable
from vyre.conform.generator import Generator
from vyre.ir.types import I32, ScalarType
from vyre.runtime.backend import Capabilities


def generate(seed: int, has: Capabilities | None = None) -> Case:
    return _Short(seed, has or Capabilities("")).case()


class _Short(Generator):
    max_depth = 2

    def case(self) -> Case:
        self._sizes()
        for _ in range(self.pick(1, 2)):
            self._input()
        return self._kernel()

    def _body(self) -> None:
        self.depth = 1
        self._invocation()
        self.variables += [Variable("t", I32), Variable("n", I32, True), Variable("w", I32, True)]
        result = self._output(self.type(), readable=self.chance(0.3))
        self.owned.append(result)
        name = self.define(result.type, self.value(result.type, 1))
        total = self.variables[-1]
        if self.group:
            self.workgroup = self.group
            self.pick(self._share, self._subgroup)()
            self.workgroup = 0
            self.line(f"{name} = {result.type}({self.variables[-1].name})")
        else:
            self.leave = lambda: self.line("return")
            shapes = self._row, self._row, self._tally, self._control, self._control, self._formula
            self.pick(*shapes, self._steps)(total)
        self.line(f"{result.name}[{result.place()}] = {name}")

    def _formula(self, total: Variable) -> None:
        self._update(total.name, total.type)

    def _control(self, total: Variable) -> None:
        self.line("digest = u32(t)")
        self.pick(self._if, self._for, self._while, self._jump)()
        self._fold(total, "digest")

    def _steps(self, total: Variable) -> None:
        """Count the iterations of a loop that invocations leave at different times."""
        type = self.type(INTEGERS)
        self.line(f"steps, turn = {type}({self.value(type, 1)}), 0")
        self.line(f"rest = u32(t) * 2654435761 >> {self.pick(0, 20, 29)}")
        statements = [
            f"rest //= {self.pick(2, 3, 7)}",
            f"steps {self.pick('+=', '+=', '-=')} {self.pick(1, 1, 3, 100)}",
            "turn += 1",
            self.pick("pass", "if rest % 5 == 1: break", "if turn == w: break"),
        ]
        self.rng.shuffle(statements)
        with self.suite(f"while rest > 1{self.pick('', ' and turn < 9')}:", divergent=True):
            for statement in statements:
                self.line(statement)
        self._fold(total, "steps")

    def _fold(self, total: Variable, text: str) -> None:
        """Add to `total` in a way that shows the order."""
        name, type = total.name, total.type
        if type.is_float or type.is_integer:
            self.line(f"{name} = {name} * 3 + {type}({text})")
        else:
            self.line(f"{name} ^= {type}(i32({text}) & 1)")

    def _stretch(self) -> tuple[str, str, ScalarType]:
        """The header of a loop along an input, a read in it, and the type of that."""
        array = self.rng.choice(self.inputs)
        size, type = f"{array.name}.shape[-1]", self.type([t for t in INTEGERS if t.bits >= 32])
        leading = [self._within(f"{array.name}.shape[{k}]", -1) for k in range(array.rank - 1)]
        start = self.define(I32, f"i32({self._within(size, 0)})")
        stop = f"{start} + {self.pick(self.small(9, 0), self.small(40, 0), 'w')}"
        if not self.chance(2 * self.risk):
            stop = f"min({stop}, {size})"
        bounds, index = self.pick(
            (f"{start}, {stop}", "p"),
            (f"{start}, {stop}", "p"),
            (f"{start}, {stop}, {self.pick(2, 3)}", "p"),
            (f"{stop} - 1, {start} - 1, -1", "p"),
            (f"{stop} - {start}", f"{start} + p"),
            (self.pick("w", "w + 20"), f"min({start} + p, {size} - 1)"),
            (f"{start} + 1, {stop}", "p - 1"),
            (f"{type}(max({start}, 0)), {type}(max({stop}, 0))", "p"),
        )
        read = f"{array.name}[{', '.join([*leading, index])}]"
        return f"for p in range({bounds}):", read, array.type

    def _row(self, total: Variable) -> None:
        header, read, type = self._stretch()
        with self.suite(header, divergent=True):
            self.loops.append(False)
            self._fold(total, self.define(type, read))
            if self.chance(0.3):
                self.pick(self._jump, self._assign, self.store)()
            self.loops.pop()

    def _tally(self, total: Variable) -> None:
        bins = self.pick(4, 16, 256)
        self.line(f"counts = vy.local({self.type(INTEGERS)}, {bins})")
        header, read, _ = self._stretch()
        with self.suite(header, divergent=True):
            self.line(f"counts[u8({read}){f' % {bins}' * (bins < 256)}] += 1")
        with self.suite(f"for p in range({bins}):", divergent=False):
            self._fold(total, "counts[p]")
