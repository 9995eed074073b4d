"""What a lowered program does, as plain data and in words."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from math import prod
from pathlib import PurePath
from typing import Any

from vyre.array import primitives as p
from vyre.array.nodes import Op, Program
from vyre.array.sizes import Shape, Symbol, size
from vyre.errors import printable
from vyre.lower.fusion import is_free
from vyre.lower.pictures import Picture, as_dot, as_mermaid, draw
from vyre.lower.pipeline import Lowered
from vyre.lower.plan import Plan, Reason, Rejection
from vyre.lower.slots import assign_slots
from vyre.lower.stages import Control, Item, Stage, all_stages, find_stages
from vyre.lower.statements import Branch, Substitution

_REDUCTIONS = {"add": "sum", "mul": "prod", "min": "min", "max": "max"}


def _name(op: Op) -> str:
    if op.primitive in (p.MAP, p.ORDERED_REDUCE):
        return str(op.attr.name)
    if op.primitive is p.LAUNCH:
        return str(op.attr.kernel.name)
    if op.primitive in (p.REDUCE, p.SCAN) and op.attr.combine.name in _REDUCTIONS:
        return "cum" * (op.primitive is p.SCAN) + _REDUCTIONS[op.attr.combine.name]
    if op.regions:
        return "copy"
    if is_free(op):
        return "copy" if op.args and op.args[0].rank else "fill"
    return op.primitive.name


class Explanation:
    """`sizes` are what `Program.bind` gives for some inputs. A size that varies is None."""

    def __init__(self, program: Program, lowered: Lowered, sizes: Mapping[Symbol, int]) -> None:
        self.program, self._lowered = program, lowered
        self._sized = Substitution({symbol: size(n) for symbol, n in sizes.items()})
        self._items = find_stages(lowered.block, lowered.fusion)
        self._homes: dict[Op, list[Stage]] = {}
        for stage in all_stages(self._items):
            for op in stage.steps:
                self._homes.setdefault(op, []).append(stage)
        steps = (op for op in lowered.program.body.walk() if op in self._homes)
        self._numbers = {op: number for number, op in enumerate(steps)}

    @cached_property
    def plan(self) -> Plan:
        search, launches = self._lowered.search, len(list(all_stages(self._items)))
        rejected = tuple(
            Rejection(self._title(first), self._title(second), reason)
            for first, second, reason in self._refusals
        )
        spent = search.candidates, search.work, search.measurements
        return Plan(launches, rejected, *spent, search.stop_reason)

    @cached_property
    def _refusals(self) -> list[tuple[Op, Op, Reason]]:
        """One for each pair of stages. A cycle is the reason that no other plan gets round."""
        search, found = self._lowered.search, dict[object, tuple[Op, Op, Reason]]()
        refusals = sorted(search.refusals, key=lambda refusal: refusal[2] is not Reason.CYCLE)
        for first, second, reason in refusals if search.budget else ():
            ours, theirs = self._homes.get(first), self._homes.get(second)
            if ours and theirs and theirs[0] not in ours:
                found.setdefault((ours[0], theirs[0]), (first, second, reason))
        return sorted(found.values(), key=lambda r: (self._numbers[r[0]], self._numbers[r[1]]))

    @property
    def memory(self) -> dict[str, int]:
        """Of the temporary arrays whose sizes are known before the program runs."""
        slots = assign_slots(self._lowered.block)
        shapes = {buffer: self._shape(buffer.shape) for buffer in slots if buffer.shape}
        nbytes = {b: b.element.size * prod(n or 0 for n in shape) for b, shape in shapes.items()}
        largest: dict[int, int] = {}
        for buffer, count in nbytes.items():
            largest[slots[buffer]] = max(largest.get(slots[buffer], 0), count)
        return {
            **{"temporaries": len(nbytes), "unshared_bytes": sum(nbytes.values())},
            **{"buffers": len(largest), "bytes": sum(largest.values())},
        }

    def _title(self, op: Op) -> str:
        return f"{_name(op)}#{self._numbers[op]}"

    def _shape(self, shape: Shape) -> tuple[int | None, ...]:
        return tuple(length.constant for length in self._sized(shape))

    def _heading(self, item: Item) -> str:
        if isinstance(item, Stage):
            lengths = ("?" if n is None else f"{n:,}" for n in self._shape(item.grid))
            return f"over {' x '.join(lengths) or 1}"
        if isinstance(step := item.statement, Branch):
            return "if"
        if step.condition or not step.count:
            return "while"
        (count,) = self._shape((step.count,))
        return f"for {'?' if count is None else format(max(count, 0), ',')} steps"

    def _record(self, item: Item) -> dict[str, Any]:
        if isinstance(item, Control):
            parts = [list(map(self._record, part)) for part in item.parts]
            if isinstance(item.statement, Branch):
                return {"branch": parts}
            return {"loop": self._heading(item), "stages": parts[0]}
        steps, fusion = sorted(item.steps, key=self._numbers.__getitem__), self._lowered.fusion
        inlined = [op for op in steps if not item.steps[op]]
        places = (op.location for op in steps if op.location)
        return {
            "grid": self._shape(item.grid),
            "steps": list(map(self._title, steps)),
            "recomputes": [self._title(op) for op in inlined if op in fusion.recomputed],
            "never_stores": list(map(self._title, inlined)),
            "lines": list(dict.fromkeys(f"{PurePath(at.file).name}:{at.line}" for at in places)),
        }

    def as_record(self) -> dict[str, Any]:
        plan = self.plan
        return {
            "name": self.program.name,
            "steps": len(self._numbers),
            "launches": plan.launches,
            "stages": list(map(self._record, self._items)),
            "rejected": [{**vars(each), "reason": each.reason.value} for each in plan.rejected],
            "memory": self.memory,
            "search": {
                **{"candidates": plan.candidates, "work": plan.work},
                **{"measurements": plan.measurements, "stop_reason": plan.stop_reason.value},
            },
        }

    def _lines(self, items: Sequence[Item], indent: str) -> Iterator[str]:
        for item in items:
            if isinstance(item, Control):
                for heading, part in zip((self._heading(item), "else"), item.parts, strict=False):
                    yield f"{indent}{heading}:"
                    yield from self._lines(part, indent + "  ")
                continue
            record = self._record(item)
            yield f"{indent}{self._heading(item)}: {' + '.join(record['steps'])}"
            for key, words in (("lines", "from"), ("recomputes",) * 2, ("never_stores",) * 2):
                if record[key]:
                    yield f"{indent}  {words.replace('_', ' ')} {', '.join(record[key])}"

    def as_text(self) -> str:
        plan, memory = self.plan, self.memory
        lines = [
            f"{self.program.name}: {len(self._numbers)} steps fused into {plan.launches} launches",
            "Stages, at the sizes that it was compiled for:",
            *self._lines(self._items, "  "),
            "Refused fusions:" if plan.rejected else "No fusion was refused.",
            *(f"  {rejection}" for rejection in plan.rejected),
            f"Memory: {memory['temporaries']} temporaries of {memory['unshared_bytes']:,} bytes "
            f"share {memory['buffers']} buffers of {memory['bytes']:,} bytes",
            f"Search: {plan.candidates} candidates, {plan.work} work, "
            f"{plan.measurements} measurements; stopped: {plan.stop_reason}",
        ]
        return "\n".join(map(printable, lines))

    def as_picture(self) -> Picture:
        titles = {op: self._title(op) for op in self._numbers}
        return draw(self._lowered.program, self._items, titles, self._heading, self._refusals)


FORMATS: dict[str, Callable[[Explanation], str]] = {
    "text": Explanation.as_text,
    "mermaid": lambda explanation: as_mermaid(explanation.as_picture()),
    "dot": lambda explanation: as_dot(explanation.as_picture()),
}
