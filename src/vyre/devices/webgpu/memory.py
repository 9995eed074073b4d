"""Where arrays of words live in WGSL, and the statements that access them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext

from vyre.analysis.effects import written_arrays
from vyre.devices.clike.emitter import Emitter
from vyre.devices.webgpu import abi
from vyre.ir import ops
from vyre.ir.nodes import Kernel, Op, Value


class Memory:
    """WGSL makes a whole array atomic or not, so one that has any atomic has only those."""

    def __init__(self, kernel: Kernel, bound: Mapping[Value, str]) -> None:
        operations = list(kernel.body.walk())
        self._shared = [op.result for op in operations if op.code is ops.SHARED]
        self._names = dict(bound)
        self._names |= {array: f"shared{k}" for k, array in enumerate(self._shared)}
        atomics = (op for op in operations if op.code in (ops.ATOMIC, ops.ATOMIC_CAS))
        self._atomic = {self._names[op.args[0]] for op in atomics}
        # Whether a barrier has to order accesses to the buffers too.
        self.shares_arguments = not written_arrays(operations).isdisjoint(bound)

    @property
    def shared_bytes(self) -> int:
        """As WebGPU counts them."""
        return sum(-(-array.array.nbytes // 16) * 16 for array in self._shared)

    def declarations(self, written_slots: Sequence[bool]) -> Iterator[str]:
        for slot, is_written in enumerate(written_slots):
            space, name = "read_write" if is_written else "read", f"slot{slot}"
            yield (
                f"@group(0) @binding({abi.FIRST_SLOT + slot}) "
                f"var<storage, {space}> {name}: array<{self._element(name)}>;"
            )
        for array in self._shared:
            name = self._names[array]
            yield f"var<workgroup> {name}: array<{self._element(name)}, {array.array.shape[0]}>;"

    def _element(self, name: str) -> str:
        return "atomic<u32>" if name in self._atomic else "u32"

    def zero_shared(self, out: Emitter, group_size: int) -> None:
        """WebGPU promises to, but on SwiftShader a workgroup finds what an earlier one left."""
        for array in self._shared:
            size = array.array.shape[0]
            with out.block(f"for (var k = lane; k < {size}u; k += {group_size}u)"):
                out.line(self._store(self._names[array], "k", "0u"))

    def _store(self, name: str, index: object, value: object) -> str:
        cell = f"{name}[{index}]"
        return f"atomicStore(&{cell}, {value});" if name in self._atomic else f"{cell} = {value};"

    def allocate(self, out: Emitter, array: Value) -> None:
        if array.array.space == "local":
            self._names[array] = name = out.fresh()
            out.line(f"var {name} = array<u32, {array.array.shape[0]}>();")

    def access(self, out: Emitter, op: Op, guard: str | None) -> None:
        name = self._names[op.args[0]]
        index, *values = (out[arg] for arg in op.args[1:])
        # WGSL refuses a constant index that is out of range, even where it is never reached.
        size = op.args[0].array.shape[0]
        if size is not None and index.range.low >= size:
            index = index._replace(text="0u")
        cell = f"{name}[{index}]"
        if op.code is ops.LOAD:
            out.define(op.result, f"atomicLoad(&{cell})" if name in self._atomic else cell)
            return
        if op.results:
            out.define(op.result, "0u", mutable=True)
        with out.block(f"if ({guard})") if guard else nullcontext():
            if op.code is ops.ATOMIC:
                out.line(f"{out[op.result]} = atomic{op.attr.title()}(&{cell}, {values[0]});")
            elif op.code is ops.ATOMIC_CAS:
                with out.block("loop"):  # WGSL's may fail for no reason.
                    out.line(
                        f"let swap = atomicCompareExchangeWeak(&{cell}, {values[0]}, {values[1]});"
                    )
                    out.line(f"{out[op.result]} = swap.old_value;")
                    out.line(f"if (swap.exchanged | (swap.old_value != {values[0]})) {{ break; }}")
            else:
                out.line(self._store(name, index, values[0]))
