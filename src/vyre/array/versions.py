"""The values that are versions of an argument, which is what the argument holds at a fault."""

from __future__ import annotations

from vyre.array import primitives as p
from vyre.array.builder import invalid
from vyre.array.nodes import Program, Value


def versions(program: Program) -> dict[Value, Value]:
    """For each version of a parameter that the program changes, that parameter.

    They form one chain: each is an update of the one before, or passes through a loop or a branch.
    """
    found: dict[Value, Value] = {}
    for param, last in program.written.items():
        found[param] = param
        pending = [last]
        while pending:
            value = pending.pop()
            if found.get(value) is param:
                continue
            op = value.op
            if op is None or value in found:
                raise invalid(f"the last version of {param} does not come from it")
            found[value], k = param, op.results.index(value)
            if op.primitive in (p.UPDATE, p.SCATTER):
                pending.append(op.args[0])
            elif op.primitive is p.LAUNCH:
                pending.append(op.args[op.attr.writes[k]])
            elif op.primitive is p.COND:
                pending += [region.yields[k] for region in op.regions]
            elif op.primitive in (p.FOR, p.WHILE):
                found[op.body.params[k + 1]] = param
                pending += [op.args[k], op.body.yields[k]]
            else:
                raise invalid(f"the last version of {param} does not come from it", op.location)
    return found
