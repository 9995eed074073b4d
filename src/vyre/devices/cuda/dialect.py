"""How CUDA C spells the operations of one kernel."""

from __future__ import annotations

from collections.abc import Sequence

from vyre.devices.clike.emitter import POLL_PERIOD, Emitter, Operand
from vyre.devices.cuda import abi, arithmetic, stopping
from vyre.devices.cuda.checks import Checks
from vyre.devices.cuda.memory import Memory
from vyre.devices.cuda.printing import Formats
from vyre.devices.cuda.registers import register_loops
from vyre.devices.cuda.widening import Widened
from vyre.ir import ops
from vyre.ir.nodes import Const, Op, Value
from vyre.ir.ops import SUBGROUP_SIZE, Effect, OpCode
from vyre.ir.tensor_cores import MMA
from vyre.ir.types import I32, ScalarType

_WARP = "0xffffffffu"


class Cuda:
    """In its text, `p` is the structure of abi.py."""

    uses_else = True

    def __init__(self, widened: Widened, dense: set[Value], formats: Formats) -> None:
        self._formats = formats
        self._widened = widened
        self._kernel = kernel = widened.kernel
        self._memory = Memory(kernel, dense)
        self.checks = Checks(kernel)
        self._met, self._meetings = 0, sum(op.code is stopping.MEET for op in kernel.body.walk())
        self._unrolled = register_loops(kernel)

    def forever(self, loop: Op) -> str:
        return f"""{'_Pragma("unroll") ' * (loop in self._unrolled)}for (;;)"""

    def literal(self, constant: Const) -> str:
        return arithmetic.literal(constant)

    def declare(self, name: str, type: ScalarType, value: str, mutable: bool) -> str:
        if self._meetings:  # C++ allows no jump past a declaration that has a value.
            return f"{type} {name}; {name} = {value};"
        return f"{'' if mutable else 'const '}{type} {name} = {value};"

    def compute(self, code: OpCode, type: ScalarType, args: Sequence[Operand], exact: bool) -> str:
        return arithmetic.compute(code, type, args, exact)

    def prologue(self, out: Emitter) -> None:
        self._locate(out)
        out.line("const u32 stopped = __ldg((const u32 *)p.record);")
        if self._kernel.uses(stopping.POLL):
            out.line("u32 ticks = 0;")
        if self._meetings:
            out.line("bool gave_up = false;")
        for k, param in enumerate(self._kernel.params):
            if isinstance(param.type, ScalarType):
                out.define(param, f"p.arg{k}")
        if self._widened.share:
            self._share_out(out, *self._widened.share)
        self._formats.declare(out)
        self._memory.declare_arguments(out)
        self._memory.declare_shared(out)

    def _locate(self, out: Emitter) -> None:
        """Undo `abi.geometry`. Threads beyond the grid leave; a workgroup does so as a whole."""
        rank, workgroup = self._kernel.grid_rank, self._kernel.workgroup
        out.line(f"const u32 id{rank - 1} = blockIdx.x * blockDim.x + threadIdx.x;")
        beyond = [] if workgroup or self._widened.share else [f"id{rank - 1} >= p.width"]
        if rank > 1:
            tile = "blockIdx.z * gridDim.y + blockIdx.y"
            row = tile if workgroup else f"({tile}) * blockDim.y + threadIdx.y"
            out.line(f"const u32 row = {row};")
            beyond.append("row >= p.rows")
        if beyond:
            out.line(f"if ({' || '.join(beyond)}) return;")
        if rank == 2:
            out.line("const u32 id0 = row;")
        elif rank == 3:
            out.line("const u32 id0 = __umulhi(2 * row, p.magic) >> p.shift;")
            out.line("const u32 id1 = row - id0 * p.middle;")

    def _share_out(self, out: Emitter, first: Value, step: Value, stop: Value) -> None:
        """A thread's invocations are neighbours if it can use wide accesses. If not they lie a
        block apart, so that the threads of a warp still take neighbours."""
        lanes, thread = self._widened.lanes, f"id{self._kernel.grid_rank - 1}"
        aligned = (self._memory.is_aligned(array, lanes) for array in self._widened.arrays)
        out.line(f"const u32 count = p.width >= {abi.WARP * lanes} ? {lanes} : 1;")
        out.line(f"const bool is_wide = count > 1 && {' && '.join(aligned)};")
        apart = "blockIdx.x * blockDim.x * count + threadIdx.x"
        out.line(f"const u32 first = is_wide ? {thread} * {lanes} : {apart};")
        out.line("if (first >= p.width) return;")
        out.define(first, "(i32)first")
        out.define(step, "is_wide ? 1 : (i32)blockDim.x")
        out.line(f"const u32 end = first + (count - 1) * {out[step]} + 1;")
        out.define(stop, "(i32)(end < p.width ? end : p.width)")

    def before(self, out: Emitter, op: Op) -> None:
        pass

    def iteration(self, out: Emitter, loop: Op) -> None:
        pass

    @property
    def _give_up(self) -> str:
        """The next meeting in the text ends the stretch of code that is being written."""
        return (
            f"{{ gave_up = true; goto meet{self._met}; }}"
            if self._met < self._meetings
            else "return;"
        )

    def _stop(self, out: Emitter, op: Op) -> None:
        if op.code is stopping.HEED:
            out.line(f"if (stopped) {self._give_up}")
        elif op.code is stopping.POLL:
            out.line(f"if (++ticks % {POLL_PERIOD} == 0 && PEEK(u32, p.record)) {self._give_up}")
        else:
            whole, rest = divmod(self._kernel.workgroup or 0, abi.WARP)
            lanes = (
                f"threadIdx.x < {whole * abi.WARP} ? {_WARP} : {(1 << rest) - 1}" if rest else _WARP
            )
            out.line(f"meet{self._met}: if (__ballot_sync({lanes}, gave_up)) return;")
            self._met += 1

    def statement(self, out: Emitter, op: Op) -> None:
        match op.code.effect:
            case Effect.PURE:
                out.define(op.result, self._query(op))
            case Effect.READ | Effect.WRITE:
                self._memory.access(out, op)
            case Effect.CHECK:
                self.checks.write(out, op, self._give_up)
            case Effect.CONTROL:
                self._stop(out, op)
            case Effect.OUTPUT:
                self._formats.write(out, op)
            case Effect.COLLECTIVE if op.code is ops.BARRIER:
                self._formats.count_barrier(out)
                counted = f"if (__syncthreads_count(1) != {self._kernel.workgroup}) return;"
                out.line(counted if op.attr == stopping.COUNTED else "__syncthreads();")
            case Effect.COLLECTIVE if op.code is MMA:
                self._multiply(out, op)
            case Effect.COLLECTIVE:
                self._subgroup(out, op)
            case Effect.ALLOCATE if op.code is ops.LOCAL:
                self._memory.declare_local(out, op.result)
            case _:
                assert op.code is ops.SHARED, f"CUDA has no {op.code}"

    def _query(self, op: Op) -> str:
        if op.code is ops.DIM:
            return self._memory.size(op.args[0], op.attr)
        if op.code is ops.GLOBAL_ID:
            return f"(i32)id{op.attr}"
        if op.code is ops.LOCAL_ID:
            return "(i32)threadIdx.x"
        return f"(i32)({'row * gridDim.x + ' * (self._kernel.grid_rank > 1)}blockIdx.x)"

    def _multiply(self, out: Emitter, op: Op) -> None:
        totals, operands = out.fresh(), ", ".join(out[x].text for x in op.args)
        out.line(f"Wide<f32, 4> {totals}; {totals} = mma_tf32({operands});")
        for k, result in enumerate(op.results):
            out.define(result, f"{totals}.at[{k}]")

    def _subgroup(self, out: Emitter, op: Op) -> None:
        value = out[op.args[0]]
        type = value.type
        carrier = I32 if type.bits < 32 else type
        if op.code is ops.SUBGROUP_BALLOT:
            out.define(op.result, f"__ballot_sync({_WARP}, {value})")
        elif op.code is ops.SUBGROUP_SHUFFLE:
            lane = f"(i32)({out[op.args[1]]} % {SUBGROUP_SIZE})"
            out.define(op.result, f"({type})__shfl_sync({_WARP}, ({carrier}){value}, {lane})")
        else:
            # The operations commute, so every lane gets the bits that halving gives lane 0.
            for distance in (16, 8, 4, 2, 1):
                other = f"({type})__shfl_xor_sync({_WARP}, ({carrier}){value}, {distance})"
                combine = ops.SUBGROUP_REDUCTIONS[op.code]
                value = out.compute(combine, type, value, out.temporary(type, other))
            out.define(op.result, value.text)
