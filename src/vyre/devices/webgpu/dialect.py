"""How WGSL spells the operations of one legalised kernel."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from vyre.devices.clike.emitter import Emitter, Operand
from vyre.devices.webgpu import abi, arithmetic
from vyre.devices.webgpu.faults import Precautions
from vyre.devices.webgpu.memory import Memory
from vyre.ir import ops
from vyre.ir.nodes import Const, Kernel, Op, Region, Value
from vyre.ir.ops import Effect, OpCode
from vyre.ir.types import ScalarType


def _word(position: int) -> str:
    return f"p[{position // 4}][{position % 4}]"


def _words_type(count: int) -> str:
    return f"vec{count}u" if count > 1 else "u32"


_TOTAL, _WIDTH, _MIDDLE, _ACROSS = (
    _word(abi.HEADER.index(name)) for name in ("total", "width", "middle", "across")
)


class Wgsl:
    """`bound` names each array parameter, and `size` is the workgroup's. `p` is as in abi.py."""

    # Each `else`, `&&` or `||` in a loop doubles the time that SwiftShader takes to compile it.
    uses_else = False

    def __init__(
        self, kernel: Kernel, bound: Mapping[Value, str], size: int, may_wait: bool
    ) -> None:
        self._kernel = kernel
        self._size = size
        self._care = Precautions(kernel, may_wait)
        self.memory = Memory(kernel, bound)

    def forever(self, loop: Op) -> str:
        return "loop"

    def literal(self, constant: Const) -> str:
        return arithmetic.literal(constant)

    def declare(self, name: str, type: ScalarType, value: str, mutable: bool) -> str:
        return f"{'var' if mutable else 'let'} {name}: {arithmetic.held_as(type)} = {value};"

    def compute(self, code: OpCode, type: ScalarType, args: Sequence[Operand], exact: bool) -> str:
        return arithmetic.compute(code, type, args, exact)

    def functions(self, out: Emitter) -> None:
        """The kernel is a function of its own, so that every way out of it leads to the report."""
        with out.block("fn invocation(group: u32, lane: u32)"):
            self._prologue(out)
            out.region(self._kernel.body)
        out.line(f"@compute @workgroup_size({self._size})")
        builtins = "@builtin(workgroup_id) at: vec3u, @builtin(local_invocation_index) lane: u32"
        with out.block(f"fn {abi.ENTRY}({builtins})"):
            out.line(f"invocation(at.y * {_ACROSS} + at.x, lane);")
            out.line("report();")

    def routines(self) -> list[str]:
        """The lines of the functions that the kernel calls. They take and give words."""
        calls = (op.attr for op in self._kernel.body.walk() if op.code is ops.CALL)
        lines = []
        for function in dict.fromkeys(calls):
            body, out = function.body, Emitter(Kernel(function.name, function.body), self)
            params = ", ".join(f"a{k}: u32" for k in range(len(body.params)))
            type = _words_type(len(body.yields))
            with out.block(f"fn {function.name}({params}) -> {type}"):
                for k, param in enumerate(body.params):
                    out.define(param, f"a{k}")
                out.region(Region((), body.ops))
                out.line(f"return {type}({', '.join(out[word].text for word in body.yields)});")
            lines += out.lines
        return lines

    def _prologue(self, out: Emitter) -> None:
        out.line(f"let id = group * {self._size}u + lane;")
        operations = self._kernel.body.walk()
        if any(op.code.effect is Effect.COLLECTIVE or op.code is ops.SHARED for op in operations):
            self.memory.zero_shared(out, self._size)
            # Another workgroup may be faulting now, so only one invocation looks.
            out.line(f"if (lane == 0u) {{ leaving = record.number | u32(id >= {_TOTAL}); }}")
            out.line("if (workgroupUniformLoad(&leaving) != 0u) { return; }")
        else:
            out.line(f"if ((id >= {_TOTAL}) | (record.number != 0u)) {{ return; }}")
        numbers = [param for param in self._kernel.params if isinstance(param.type, ScalarType)]
        for position, param in enumerate(numbers, len(abi.HEADER)):
            out.define(param, _word(position))

    def before(self, out: Emitter, op: Op) -> None:
        if op.code is ops.BARRIER and self.memory.shares_arguments:
            out.line("storageBarrier();")
        if op in self._care.agreed:
            out.line("if (must_leave()) { return; }")
        elif op in self._care.alarmed:
            out.line("raise_alarm();")

    def iteration(self, out: Emitter, loop: Op) -> None:
        if loop in self._care.polled:
            out.line("poll();")
        if loop in self._care.guarded:
            out.line("if (site != 0u) { break; }")

    def statement(self, out: Emitter, op: Op) -> None:
        match op.code.effect:
            case Effect.PURE:
                out.define(op.result, f"i32({self._position(op)})")
            case Effect.READ | Effect.WRITE:
                self.memory.access(out, op, "site == 0u" if op in self._care.guarded else None)
            case Effect.ALLOCATE:
                self.memory.allocate(out, op.result)
            case Effect.CHECK:
                failed, *detail = (out[arg].text for arg in op.args)
                out.line(f"fail_if({failed}, {op.attr}u, {', '.join(detail)});")
            case Effect.CONTROL:
                self._call(out, op)
            case _:
                self._collective(out, op)

    def _call(self, out: Emitter, op: Op) -> None:
        words = out.fresh()
        out.line(f"let {words} = {op.attr.name}({', '.join(out[arg].text for arg in op.args)});")
        for k, result in enumerate(op.results):
            out.define(result, f"{words}[{k}]" if len(op.results) > 1 else words)

    def _position(self, op: Op) -> str:
        if op.code is not ops.GLOBAL_ID:
            return {ops.LOCAL_ID: "lane", ops.GROUP_ID: "group"}[op.code]
        axes = {
            1: ["id"],
            2: [f"id / {_WIDTH}", f"id % {_WIDTH}"],
            3: [f"id / {_WIDTH} / {_MIDDLE}", f"id / {_WIDTH} % {_MIDDLE}", f"id % {_WIDTH}"],
        }
        axis: int = op.attr
        return axes[self._kernel.grid_rank][axis]

    def _collective(self, out: Emitter, op: Op) -> None:
        if op.code is ops.SUBGROUP_BALLOT:
            out.define(op.result, f"subgroupBallot({out[op.args[0]]}).x")
        elif op.code is ops.SUBGROUP_SHUFFLE:
            out.define(op.result, f"subgroupShuffle({out[op.args[0]]}, {out[op.args[1]]})")
        elif op not in self._care.agreed:
            assert op.code is ops.BARRIER, f"WGSL has no {op.code}"
            out.line("workgroupBarrier();")
