"""The code around a kernel's bodies: it reads the arguments and steps through the grid."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from vyre.devices.cpu.abi import GRID_WORDS, Worker
from vyre.devices.cpu.control import Control
from vyre.devices.cpu.gang import Shared
from vyre.devices.cpu.lanes import Reg
from vyre.devices.cpu.llvm import Code
from vyre.devices.cpu.memory import View
from vyre.devices.cpu.patterns import known_strides
from vyre.devices.cpu.schedule import Schedule
from vyre.devices.cpu.streaming import Streams, bulk_of
from vyre.devices.cpu.tails import Tail, tail_of
from vyre.devices.cpu.target import Target
from vyre.devices.cpu.workgroups import Workgroup
from vyre.ir import ops
from vyre.ir.nodes import Kernel, Value
from vyre.ir.types import F64, I32, I64, ArrayType
from vyre.passes.bands import BAND
from vyre.passes.interior import Interior

_SCALAR = Schedule(1, 32, {}, 0, 0)


class Body(NamedTuple):
    kernel: Kernel
    schedule: Schedule


class Band(NamedTuple):
    """The interior's body for several rows at once, and the test that each of them must pass."""

    body: Body
    test: Kernel


class Grid:
    def __init__(self, kernel: Kernel, contiguous: set[Value], target: Target) -> None:
        self.kernel = kernel
        self.code = code = Code()
        self.shared = shared = Shared(code, target, code.alloca("i64"))
        shared.scratch = code(f"load ptr, ptr {code.offset('%worker', Worker.SCRATCH)}")
        self.scalar = Control(shared, kernel, _SCALAR)
        self.scalar.take_fuel()
        self.position = 0
        self.streamed = False
        self.grid = [self.word() for _ in range(GRID_WORDS)]
        self.bulk = bulk_of(code, self.grid)
        for param in kernel.params:
            self.read_argument(param, param in contiguous)

    def word(self, type: str = "i64") -> str:
        self.position += 8
        return self.code(f"load {type}, ptr {self.code.offset('%words', self.position - 8)}")

    def read_argument(self, param: Value, contiguous: bool) -> None:
        scalar = self.scalar
        if not isinstance(param.type, ArrayType):
            wide = Reg(F64, self.word("double")) if param.scalar.is_float else Reg(I64, self.word())
            scalar.define(param, scalar.cast(wide, param.scalar))
            return
        base = self.word("ptr")
        sizes = [scalar.cast(Reg(I64, self.word()), I32) for _ in param.type.shape]
        given = [self.word() for _ in param.type.shape]
        known = known_strides(param.type, contiguous, 1)
        scalar.views[param] = View(base, sizes, [k or g for k, g in zip(known, given, strict=True)])

    def body(self, kind: type[Control], kernel: Kernel, schedule: Schedule) -> Control:
        gang = kind(self.shared, kernel, schedule)
        gang.regs, gang.views = dict(self.scalar.regs), dict(self.scalar.views)
        gang.ids = dict(self.scalar.ids)
        return gang

    def narrow(self, word: str) -> str:
        return self.code(f"trunc i64 {word} to i32")

    @contextmanager
    def each_row(
        self, whole_rows: Body | None, short: int, band: Band | None
    ) -> Iterator[tuple[str, str]]:
        """Gives the part of the last axis that each row contributes to the chunk.

        Rows of at most `short` cells go to `whole_rows` instead, a full gang of them at a time.
        Longer ones go to `band`, if the chunk has enough of them.
        """
        code, rank = self.code, self.kernel.grid_rank
        self.row_start = "0"
        if rank == 1:
            yield "%begin", "%end"
            return
        columns, head, done = self.grid[2], code.label("row"), code.label("rows")
        first_row = code(f"udiv i64 %begin, {columns}")
        row = code.phi("i64", (first_row, code.enter(head)))

        def advance(rows: int) -> None:
            following = code(f"add i64 {row.name}, {rows}")
            row.add(following, code.block)
            code.branch(
                code(f"icmp slt i64 {code(f'mul i64 {following}, {columns}')}, %end"), head, done
            )

        self.row_start = code(f"mul i64 {row.name}, {columns}")
        if rank == 2:
            self.scalar.ids[0] = self.narrow(row.name)
        else:
            operands = f"i32 {self.narrow(row.name)}, {self.narrow(self.grid[1])}"
            self.scalar.ids.update({0: code(f"udiv {operands}"), 1: code(f"urem {operands}")})
        first, end = (code(f"sub i64 {limit}, {self.row_start}") for limit in ("%begin", "%end"))

        def demand(rows: int, test: str, otherwise: str) -> None:
            """Go on only if the chunk has so many whole rows of one plane, and `test` holds."""
            needed = code(f"mul i64 {columns}, {rows}")
            rows_left = code(f"sub i32 {self.narrow(self.grid[1])}, {self.scalar.ids[rank - 2]}")
            for each in (
                test,
                f"i64 {first}, 0",
                f"i64 {needed}, {end}",
                f"i32 {rows}, {rows_left}",
            ):
                code.branch(code(f"icmp sle {each}"), across := code.label("across"), otherwise)
                code.start(across)

        if whole_rows:
            width, along = whole_rows.schedule.width, code.label("along")
            demand(width, f"i64 {columns}, {short}", along)
            gang = self.body(Control, *whole_rows)
            gang.is_rare = True
            gang.define(whole_rows.kernel.params[-1], Reg(I32, self.narrow(columns)))
            gang.region(whole_rows.kernel.body)
            self.shared.accesses.clear()
            advance(width)
            code.start(along)
        if band:
            single = code.label("single")
            demand(BAND, f"i64 {band.body.schedule.width}, {columns}", single)
            self.band(band, single)
            advance(BAND)
            code.start(single)
        yield self.extreme("smax", first, "0"), self.extreme("smin", end, columns)
        advance(1)
        code.start(done)

    def band(self, band: Band, otherwise: str) -> None:
        """Run whole rows together, or go to `otherwise` if one of them is not all interior."""
        code, ids, columns, axis = (
            self.code,
            self.scalar.ids,
            self.grid[2],
            self.kernel.grid_rank - 1,
        )
        top = ids[axis - 1]
        with code.counting("0", str(BAND), 1) as below:
            ids[axis - 1] = code(f"add i32 {top}, {self.narrow(below)}")
            (qualifies,) = self.test(band.test, "0", code(f"sub i64 {columns}, 1"))
            code.branch(qualifies.text, passed := code.label("banded"), otherwise)
            code.start(passed)
        ids[axis - 1] = top
        gang = self.body(Control, *band.body)
        last = code(f"sub i64 {columns}, {gang.width}")
        with code.counting("0", columns, gang.width) as due, gang.unlisted():
            position = self.extreme("smin", due, last)
            gang.ids[axis] = self.narrow(position)
            gang.wide[gang.ids[axis]] = position
            gang.region(gang.kernel.body)

    def extreme(self, name: str, a: str, b: str) -> str:
        return self.code.call("i64", f"llvm.{name}.i64", ("i64", a), ("i64", b))

    def workgroups(self, schedule: Schedule, first: str, end: str) -> None:
        code, size = self.code, self.kernel.workgroup or 1
        with code.counting(first, end, size) as position:
            group = code(f"udiv i64 {code(f'add i64 {self.row_start}, {position}')}, {size}")
            gang = self.body(Workgroup, self.kernel, schedule)
            assert isinstance(gang, Workgroup)
            gang.emit(self.narrow(position), self.narrow(group))

    def spans(
        self, interior: Interior | None, main: Schedule, edges: Schedule, first: str, end: str
    ) -> None:
        """Run the longest spans that qualify as interior, and single masked gangs in between.

        A span that fails the test loses its ragged end or is halved. The one after a success is
        longer.
        """
        code, width = self.code, main.width
        head, edge, done = code.label("span"), code.label("edge"), code.label("row")
        edge_lanes = code.alloca("i64")
        code.do(f"store i64 {width}, ptr {edge_lanes}")
        before = code.enter(head)
        position, reach = code.phi("i64", (first, before)), code.phi("i64", (str(1 << 40), before))

        def go_on(at: str, length: str) -> None:
            position.add(at, code.block)
            reach.add(length, code.block)
            code.branch(code(f"icmp slt i64 {at}, {end}"), head, done)

        left = code(f"sub i64 {end}, {position.name}")
        if interior:
            test, run, halve = code.label("test"), code.label("interior"), code.label("halve")
            gang = self.body(Control, interior.kernel, main)
            tail = tail_of(interior.kernel, main, gang.uniformity)
            length = whole = code(f"and i64 {self.extreme('smin', left, reach.name)}, {-width}")
            if tail is not Tail.MASKED:
                reaches_end = code(f"icmp sle i64 {left}, {reach.name}")
                length = code(f"select i1 {reaches_end}, i64 {left}, i64 {whole}")
            code.branch(code(f"icmp eq i64 {whole}, 0"), edge, test)
            code.start(test)
            stop = code(f"add i64 {position.name}, {length}")
            qualifies, *extras = self.test(interior.test, position.name, code(f"sub i64 {stop}, 1"))
            code.branch(qualifies.text, run, halve)
            code.start(halve)
            is_ragged, half = code(f"icmp ne i64 {length}, {whole}"), code(f"lshr i64 {whole}, 1")
            go_on(position.name, code(f"select i1 {is_ragged}, i64 {whole}, i64 {half}"))
            code.start(run)
            reached = self.interior(gang, tail, extras, position.name, stop, edge_lanes)
            is_skewed = code(f"icmp ne i64 {code(f'load i64, ptr {edge_lanes}')}, {width}")
            go_on(
                reached, code(f"select i1 {is_skewed}, i64 0, i64 {code(f'shl i64 {length}, 4')}")
            )
            code.start(edge)
        accesses = list(self.shared.accesses)
        lanes = self.extreme("smin", left, code(f"load i64, ptr {edge_lanes}"))
        if edges.width < width:
            lanes = self.extreme("smin", lanes, str(edges.width))
        code.do(f"store i64 {width}, ptr {edge_lanes}")
        gang = self.body(Control, self.kernel, edges)
        gang.is_rare = interior is not None
        gang.ids[self.kernel.grid_rank - 1] = self.narrow(position.name)
        if edges.width > 1:
            gang.mask = gang.apply(ops.LT, Reg(I32, "0", 1), Reg(I32, self.narrow(lanes)))
        gang.region(self.kernel.body)
        if interior:
            self.shared.accesses = accesses
        go_on(code(f"add i64 {position.name}, {lanes}"), str(width))
        code.start(done)

    def test(self, test: Kernel, first: str, last: str) -> list[Reg]:
        tester = self.body(Control, test, _SCALAR)
        tester.define_all(test.params[-2:], [Reg(I64, first), Reg(I64, last)])
        tester.region(test.body)
        return tester.get_all(test.body.yields)

    def interior(
        self,
        gang: Control,
        tail: Tail,
        extras: list[Reg],
        first: str,
        stop: str,
        edge_lanes: str,
    ) -> str:
        """Run full gangs from `first` toward `stop`, and return where they ended."""
        code, target = self.code, self.shared.target
        stop_slot = code.alloca("i64")
        code.do(f"store i64 {stop}, ptr {stop_slot}")
        kernel, width, axis = gang.kernel, gang.width, gang.kernel.grid_rank - 1
        gang.define_all(kernel.params[len(self.kernel.params) :], extras)
        gang.begin_row()
        last = code(f"sub i64 {stop}, {width}")
        head, done = code.label("gang"), code.label("gangs")
        due = code.phi("i64", (first, code.enter(head)))
        position = due.name if tail is Tail.MASKED else self.extreme("smin", due.name, last)
        if tail is Tail.KEPT:
            gang.repeated_lanes = self.narrow(code(f"sub i64 {due.name}, {position}"))
        gang.ids[axis] = first_id = self.narrow(position)
        gang.wide[first_id] = position
        streams = gang.streams = (
            Streams(self.bulk, stop_slot, edge_lanes) if target.is_x86 else None
        )
        gang.region(kernel.body)
        following = code(f"add nuw nsw i64 {position}, {width}")
        due.add(following, code.block)
        code.branch(
            code(f"icmp slt i64 {following}, {code(f'load i64, ptr {stop_slot}')}"), head, done
        )
        code.start(done)
        self.streamed |= bool(streams and streams.used)
        return following
