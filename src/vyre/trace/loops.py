"""`for` and `while`, as loops of the program wherever that is possible.

A loop whose body cannot be traced once for all its steps, because it indexes a list of layers, say,
is run step by step if its count can be known.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

from vyre.array import primitives as p
from vyre.array.sizes import ZERO, Size, size
from vyre.trace import control, liveness, ranges
from vyre.trace.current import current
from vyre.trace.expressions import Expressions
from vyre.trace.frames import LEAVES, RETURNS, SKIPS, Frame
from vyre.trace.generators import Generator
from vyre.trace.ranges import Counted
from vyre.trace.recording import Place
from vyre.trace.refusals import Unmergeable
from vyre.trace.values import Array, is_number

MAX_UNROLLED = 20_000
_SHORT, _COPIES = 4, 16  # A constant count that is worth unrolling, and the most copies in a nest.
_LAUNCHES = 32  # The most steps, and operations in each, of a loop of kernels that is unrolled.
_PEELS = 2


class _WorthUnrolling(Exception):
    pass


def _fuses_if_unrolled(steps: int, older: Collection[int]) -> bool:
    """Copies of a body of kernels can be fused with each other, which a loop's steps cannot.

    That pays for a small body and few steps, and when the loop would keep every step's arrays in a
    list, unless that is one of the `older` ones.
    """
    recording = current()
    ops, taken = recording.current.ops, (x for k, x in recording.lists.items() if k not in older)
    is_small = max(steps, len(ops)) <= _LAUNCHES and not any(op.regions for op in ops)
    keeps_arrays = any(column.ndim > 1 for items in taken for column in items.columns)
    return (is_small or keeps_arrays) and any(op.primitive is p.LAUNCH for op in ops)


class Loops:
    """`block` runs some statements."""

    def __init__(
        self, expressions: Expressions, block: Callable[[Frame, Sequence[ast.stmt]], None]
    ) -> None:
        self.expressions, self.block = expressions, block
        self.objects, self.recording = expressions.objects, expressions.recording
        self._copies = 1

    def run_while(self, frame: Frame, node: ast.While) -> None:
        test = partial(self.expressions.truth, frame, node.test)
        self._loop(frame, node, Counted(None, size), test)

    def run_for(self, frame: Frame, node: ast.For) -> None:
        items = self.expressions.sequence(frame, node.iter, is_driven=True)
        if counted := ranges.counted(items := self.objects.present(items)):
            return self._loop(frame, node, counted, lambda: True)
        if isinstance(items, Generator) and items.can_be_driven:
            self.objects.mutate(items)
            is_live = frame.liveness(frame.analysis.at_head[node], frozenset())
            items.drive(partial(self._step, frame, node), is_live)
        else:
            self._unroll(frame, node, self.objects.iterate(items), True)
        self._finish(frame, node)

    def _step(self, frame: Frame, node: ast.For | ast.While, item: Any) -> Any:
        """Run the body once, and say whether the loop has not been left."""
        frame.set_flags(False)
        if isinstance(node, ast.For):
            self.expressions.bind(frame, node.target, item)
        frame.loops += 1
        try:
            self.block(frame, node.body)
        finally:
            frame.loops -= 1
        frame.set_flags(False, [SKIPS])
        return self.objects.negated(frame.variables[LEAVES])

    def _loop(
        self, frame: Frame, node: ast.For | ast.While, items: Counted, test: Callable[[], Any]
    ) -> None:
        """As a loop of the program, perhaps after a step or two, or else step by step."""
        recording, facts = self.recording, self.recording.facts
        is_live = frame.liveness(frame.analysis.at_head[node], frozenset())

        def step(first: int, index: Size, known: int | None = None) -> Any:
            stays = self._step(frame, node, items.item(index + first))
            if known is not None and _fuses_if_unrolled(known * self._copies, older):
                raise _WorthUnrolling
            return control.branch(stays, test, lambda: False)

        going, done, failure = test(), 0, None
        while going is not False:
            count = None if items.steps is None else facts.normal(items.steps - done)
            known = None if count is None else count.constant
            older = recording.lists
            if known is not None and known <= _SHORT and known * self._copies <= _COPIES:
                break
            saved = facts.save()
            is_entered = going is True and (count is None or facts.assumes(count - 1))
            facts.restore(saved)
            may_peel, changing = is_entered and done < _PEELS, self._changing(frame, node)
            recording.location = frame.text.locate(node)
            try:
                control.loop(
                    count,
                    going,
                    partial(step, done, known=known),
                    changing,
                    is_live,
                    may_peel,
                )
                going = False
            except _WorthUnrolling:
                break
            except Exception as error:
                if not control.is_recoverable(error):
                    raise
                failure = control.conditional(error)
                if not (isinstance(error, Unmergeable) and may_peel):
                    break
            if going is not False:  # What the first step leaves may keep its form from then on.
                facts.assumes(0 if count is None else count - 1)
                going, done = step(done, ZERO), done + 1
        if going is not False and items.steps is not None:
            steps = recording.scalar(facts.normal(items.steps))
            found = recording.peek(steps)
            if failure and (found is None or found.outcome > MAX_UNROLLED):
                raise failure
            indices = range(done, recording.specialise(steps))
            copies, self._copies = self._copies, self._copies * max(len(indices), 1)
            try:
                self._unroll(frame, node, (items.item(size(k)) for k in indices), going)
            finally:
                self._copies = copies
        while going is not False and items.steps is None:
            condition = control.condition_of(going)
            if failure and (done > MAX_UNROLLED or recording.peek(condition) is None):
                raise failure
            going, done = recording.specialise(condition) and step(done, ZERO), done + 1
        self._finish(frame, node)

    def _changing(self, frame: Frame, node: ast.stmt) -> list[Place]:
        """The variables that the loop is likely to give other numbers or arrays."""
        names = liveness.assigned(node)
        updates = (n.target for n in liveness.own_nodes(node) if isinstance(n, ast.AugAssign))
        updated = [target.id for target in updates if isinstance(target, ast.Name)]
        return [
            frame.place(name)
            for name in dict.fromkeys(names)
            if is_number(value := frame.variables.get(name))
            or (isinstance(value, Array) and names.count(name) > updated.count(name))
        ]

    def _unroll(self, frame: Frame, node: ast.For | ast.While, items: Any, going: Any) -> None:
        is_live = frame.liveness(frame.analysis.at_head[node], frozenset())
        for item in items:
            going = control.branch(going, partial(self._step, frame, node, item), bool, is_live)
            if going is False:
                break

    def _finish(self, frame: Frame, node: ast.For | ast.While) -> None:
        def leave() -> None:
            frame.set_flags(frame.variables[RETURNS], [SKIPS, LEAVES])

        def otherwise() -> None:
            frame.set_flags(False)
            self.block(frame, node.orelse)

        if liveness.is_endless(node):
            frame.set_flags(True)
        elif node.orelse:
            control.branch(frame.variables[LEAVES], leave, otherwise, frame.after(node))
        else:
            leave()
