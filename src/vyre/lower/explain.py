"""What a lowered program does, as plain data."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from math import prod
from pathlib import PurePath
from typing import Any

from vyre.array import primitives as p
from vyre.array.nodes import Op, Program
from vyre.array.sizes import Shape, Symbol, size
from vyre.lower.fusion import is_free
from vyre.lower.pipeline import Lowered
from vyre.lower.plan import Rejection
from vyre.lower.slots import assign_slots, host_steps
from vyre.lower.statements import (
    Block,
    Branch,
    Check,
    Grid,
    Launch,
    Loop,
    Statement,
    Store,
    Substitution,
)


def title(op: Op) -> str:
    name = op.primitive.name
    if op.primitive in (p.MAP, p.LAUNCH):
        name = op.attr.name if op.primitive is p.MAP else op.attr.kernel.name
    elif op.primitive is p.ORDERED_REDUCE:
        name = f"{op.attr.name}.reduce"
    elif op.primitive in (p.REDUCE, p.SCAN):
        name = f"{op.attr.combine.name}.{name}"
    return (
        f"{name} at {PurePath(op.location.file).name}:{op.location.line}" if op.location else name
    )


def _origins(kernel: Statement) -> list[Op]:
    origins = (s.origin for s in kernel.walk() if isinstance(s, Store | Check | Launch))
    return list(dict.fromkeys(op for op in origins if op))


class Explanation:
    """`sizes` are what `Program.bind` gives for some inputs. A size that varies is None."""

    def __init__(self, program: Program, lowered: Lowered, sizes: Mapping[Symbol, int]) -> None:
        self.program, self.fusion, self.block = program, lowered.fusion, lowered.block
        self.stop_reason = lowered.stop_reason
        self._sized = Substitution({symbol: size(n) for symbol, n in sizes.items()})
        self._order = {op: k for k, op in enumerate(lowered.program.body.walk())}
        kernels = (step for step in host_steps(self.block) if isinstance(step, Grid | Launch))
        self._members = {kernel: self._operations(kernel) for kernel in kernels}

    def _operations(self, kernel: Statement) -> list[Op]:
        """Those whose results it stores, and those that it computes on the way."""
        found = _origins(kernel)
        for op in found:
            inlined = (arg.op for arg in op.args if arg not in self.fusion.stored)
            found += [each for each in dict.fromkeys(inlined) if each and each not in found]
        return sorted(found, key=self._order.__getitem__)

    def _shape(self, shape: Shape) -> tuple[int | None, ...]:
        return tuple(length.constant for length in self._sized(shape))

    @property
    def launches(self) -> int:
        """Each kernel counts once, though it be in a loop."""
        return len(self._members)

    @property
    def rejected(self) -> list[Rejection]:
        groups = [set(members) for members in self._members.values()]
        apart = (r for r in self.fusion.refusals if not any({*r[:2]} <= ops for ops in groups))
        return [Rejection(title(first), title(second), reason) for first, second, reason in apart]

    @property
    def memory(self) -> dict[str, int]:
        """Of the temporary arrays whose sizes are known before the program runs."""
        slots = assign_slots(self.block)
        shapes = {buffer: self._shape(buffer.shape) for buffer in slots if buffer.shape}
        nbytes = {b: b.element.size * prod(n or 0 for n in shape) for b, shape in shapes.items()}
        largest: dict[int, int] = {}
        for buffer, count in nbytes.items():
            largest[slots[buffer]] = max(largest.get(slots[buffer], 0), count)
        return {
            **{"temporaries": len(nbytes), "unshared_bytes": sum(nbytes.values())},
            **{"buffers": len(largest), "bytes": sum(largest.values())},
        }

    def _stages(self, block: Block) -> Iterator[dict[str, Any]]:
        for step in block:
            if isinstance(step, Grid | Launch):
                members = [op for op in self._members[step] if not is_free(op)]
                inlined = (op for op in members if op not in _origins(step))
                yield {
                    "grid": self._shape(step.shape if isinstance(step, Grid) else step.grid),
                    "steps": list(map(title, members)),
                    "never_stores": list(map(title, inlined)),
                }
            elif isinstance(step, Loop):
                count = step.count and self._shape((step.count,))[0]
                kind = "while" if step.condition else "for"
                yield {"loop": kind, "count": count, "stages": list(self._stages(step.body))}
            elif isinstance(step, Branch):
                yield {"branch": [list(self._stages(arm)) for arm in (step.then, step.otherwise)]}

    def as_record(self) -> dict[str, Any]:
        return {
            "name": self.program.name,
            "steps": sum(not (op.regions or is_free(op)) for op in self._order),
            "launches": self.launches,
            "stages": list(self._stages(self.block)),
            "rejected": [{**vars(each), "reason": each.reason.value} for each in self.rejected],
            "memory": self.memory,
            "search": {"work": self.fusion.work, "stop_reason": self.stop_reason.value},
        }
