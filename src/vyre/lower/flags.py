"""Find the `while` loops that only test the first element of an array that they carry.

A device can test that element itself, so no kernel has to compute the condition.
"""

from __future__ import annotations

from typing import NamedTuple

from vyre.array import primitives as p
from vyre.array.builder import is_view
from vyre.array.nodes import Const, Op, Program, Value
from vyre.array.views import IndexMap


class Flag(NamedTuple):
    position: int  # Among the values that the loop carries.
    # The check that fails at once if the loop stops at its limit, if there is one.
    overrun: Op | None


def find_flags(program: Program) -> dict[Op, Flag]:
    everything, found = list(program.body.walk()), dict[Op, Flag]()
    regions = [program.body, *(region for op in everything for region in op.regions)]
    used = {value for op in everything for value in op.args}
    used.update(value for region in regions for value in region.yields)
    for region in regions:
        for place, op in enumerate(region.ops):
            if op.primitive is not p.WHILE or not used.isdisjoint((op.result, op.body.params[1])):
                continue
            for k, (first, later) in enumerate(zip(op.args, op.body.yields, strict=True)):
                is_kept = k > 0 and first.type == op.results[k].type
                if is_kept and _tests(op.args[0], first) and _tests(op.body.yields[0], later):
                    found[op] = Flag(k, _overrun(op.results[k], region.ops[place + 1 : place + 6]))
    return found


def _tests(condition: Value, array: Value, comparison: str = "ne") -> bool:
    """Whether it compares the first element of an array of integers or bools with zero."""
    if array.element.is_float:
        return False
    if isinstance(condition, Const):
        is_set = condition.value == (comparison == "ne")
        return isinstance(array, Const) and bool(array.value) == is_set
    op = condition.made_by(p.MAP)
    if op and op.attr.name == comparison and op.args[1] == Const(op.args[1].element, 0):
        condition = op.args[0]
    elif comparison != "ne":
        return False
    if (cast := condition.made_by(p.CAST)) and cast.result.element.holds(array.element):
        condition = cast.args[0]
    return condition == array or is_view(condition, array, IndexMap.of([], [0] * array.rank))


def _overrun(flag: Value, following: list[Op]) -> Op | None:
    others = (op for op in following if op.primitive not in (p.VIEW, p.CAST, p.MAP, p.IOTA))
    check = next(others, None)
    is_limit = check and check.primitive is p.CHECK and check.attr.kind == "steps"
    return check if check and is_limit and _tests(check.args[0], flag, "eq") else None
