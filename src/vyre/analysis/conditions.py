"""What else is known where a condition is known."""

from __future__ import annotations

from vyre.ir import ops
from vyre.ir.nodes import Const, Undefined, Value

# A condition may be the end of a long chain, each link of which is a condition too.
_MAX_FACTS = 64


def implied(condition: Value, truth: bool) -> list[tuple[Value, bool]]:
    """Conditions with their truths, starting with the given one.

    Some may be defined inside a branch that has ended: one that must then have been taken.
    """
    facts = [(condition, truth)]
    for value, holds in facts:
        if len(facts) > _MAX_FACTS:
            break
        if op := value.made_by(ops.NOT, ops.AND if holds else ops.OR):
            facts += [(arg, holds != (op.code is ops.NOT)) for arg in op.args]
        elif op := value.made_by(ops.IF):  # From `and`, `or`, or the flag that a jump leaves.
            test, position = op.args[0], op.results.index(value)
            arms = zip((True, False), (arm.yields[position] for arm in op.regions), strict=True)
            possible = [(taken, y) for taken, y in arms if _truth(y, test, taken) in (None, holds)]
            if len(possible) == 1:
                facts += [(test, possible[0][0]), (possible[0][1], holds)]
    return [(value, holds) for value, holds in facts if not isinstance(value, Const)]


def _truth(yielded: Value, test: Value, taken: bool) -> bool | None:
    if isinstance(yielded, Const) and not isinstance(yielded, Undefined):
        return bool(yielded.value)
    return taken if yielded is test else None
