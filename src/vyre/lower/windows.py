"""Find the launches that write views, so that they can write the arrays behind them in place.

In the array IR such a launch takes the view's elements, and an update then puts its result back.
"""

from __future__ import annotations

from collections import Counter

from vyre.array import primitives as p
from vyre.array.builder import is_view
from vyre.array.facts import Facts
from vyre.array.nodes import Op, Program, Region, Value
from vyre.array.sizes import Symbol, size
from vyre.array.views import IndexMap
from vyre.lower.launches import usage


class Windows:
    def __init__(self, program: Program) -> None:
        self._facts = Facts.of(program)
        self._updates: dict[Op, dict[int, Op]] = {}
        # For a launch and a position, the array whose view it is, and the view.
        self._views: dict[tuple[Op, int], tuple[Value, IndexMap]] = {}
        everything = list(program.body.walk())
        regions = [program.body, *(region for op in everything for region in op.regions)]
        self._uses = Counter(value for op in everything for value in op.args)
        self._uses.update(value for region in regions for value in region.yields)
        for region in regions:
            for place, op in enumerate(region.ops):
                if op.primitive is p.LAUNCH and not usage(op).is_map:
                    self._find(op, region, place)

    def updates(self, op: Op) -> dict[int, Op]:
        """For each operand that a launch writes in place, the update that this makes needless."""
        return self._updates.get(op, {})

    def are_apart(self, op: Op, written: int, other: int) -> bool:
        """Whether two operands are views of one array that have no element in common."""
        first, second = self._views.get((op, written)), self._views.get((op, other))
        if written not in self.updates(op) or not first or not second or first[0] is not second[0]:
            return False
        return self._are_apart(first[1], second[1])

    def _find(self, op: Op, region: Region, place: int) -> None:
        launch, found = usage(op), self._updates.setdefault(op, {})
        positions = dict(zip(op.results, op.attr.writes, strict=True))
        # What a workgroup reads must stay uniform, so it may not share an array that is written.
        may_share = not launch.is_collective
        for k, arg in enumerate(op.args):
            if may_share and k not in op.attr.writes and (view := arg.made_by(p.VIEW)):
                self._views[op, k] = view.args[0], view.attr
        earlier: dict[Value, tuple[Value, list[IndexMap]]] = {}
        for update in region.ops[place + 1 : place + 1 + len(op.results)]:
            if update.primitive is not p.UPDATE or update.args[1] not in positions:
                break
            (old, new), map = update.args, update.attr
            (base, maps), k = earlier.get(old, (old, [])), positions[new]
            if self._uses[new] > 1 or k in launch.packed or not is_view(op.args[k], base, map):
                break
            if found and k < max(found):
                break
            if maps and not (self._uses[old] == 1 and all(self._are_apart(map, m) for m in maps)):
                break
            found[k], self._views[op, k] = update, (base, map)
            earlier[update.result] = base, [*maps, map]

    def _are_apart(self, a: IndexMap, b: IndexMap) -> bool:
        facts, places = self._facts, []
        with facts.scope():
            for map in (a, b):
                place = [Symbol() for _ in map.shape]
                for index, length in zip(place, map.shape, strict=True):
                    facts.learn_index(index, length)
                places.append(map.at([size(index) for index in place]))
            gaps = (i - j for i, j in zip(*places, strict=True))
            return any(facts.proves(gap - 1) or facts.proves(-gap - 1) for gap in gaps)
