"""Make `a[j] += v` atomic, unless the element is provably the invocation's own."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from vyre.analysis.effects import written_arrays
from vyre.analysis.ownership import Ownership
from vyre.errors import Code, CompileError
from vyre.ir import ops
from vyre.ir.limits import check_size
from vyre.ir.nodes import Const, Kernel, Op, Region, Value
from vyre.passes.formulas import FormulaRewriter
from vyre.passes.inline import inline_calls, would_have

_DIRECT = ops.ADD, ops.SUB, ops.AND, ops.OR, ops.XOR


def _is_update(op: Op, code: ops.OpCode) -> bool:
    return op.code is code and op.attr in (ops.UPDATE, ops.JOINT_UPDATE)


def _contended(kernel: Kernel) -> set[Op]:
    """The stores of the updates that may meet another invocation's, or one of its atomics."""
    groups: defaultdict[Hashable, list[Op]] = defaultdict(list)
    for op in kernel.body.walk():
        if _is_update(op, ops.STORE) or op.code in (ops.ATOMIC, ops.ATOMIC_CAS):
            # Arguments of one type may turn out to be the same array.
            type = op.args[0].array
            groups[(type.element, type.rank) if type.is_argument else op.args[0]].append(op)
    ownership = Ownership(kernel)
    return {op for group in groups.values() if not ownership.is_owned(group) for op in group}


def _updates(region: Region) -> Iterator[list[Op]]:
    """For each update: its load, what lies between, and its store."""
    starts = []
    for position, op in enumerate(region.ops):
        if _is_update(op, ops.LOAD):
            starts.append(position)
        elif _is_update(op, ops.STORE):
            yield region.ops[starts.pop() : position + 1]


def _computed_from(value: Value, operations: Sequence[Op]) -> list[Op]:
    known, found = {value}, []
    for op in operations:
        if not known.isdisjoint(Region((), [op]).free_values()):
            found.append(op)
            known.update(op.results)
    return found


class _Settler(FormulaRewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__()
        self._contended = _contended(kernel)
        # For a store that becomes atomic, its load and the steps from there to the new value.
        self._steps: dict[Op, list[Op]] = {}
        self._moved: set[Op] = set()

    def splice(self, region: Region) -> list[Value]:
        for load, *between, store in _updates(region):
            if store not in self._contended:
                continue
            if store.attr == ops.JOINT_UPDATE:
                message = "this update may meet another invocation's, and no atomic can make it"
                fix = "update one part at a time, or write a[j] = a[j] * v if no other reaches j."
                raise CompileError(Code.BAD_ACCESS, message, fix, store.location)
            # Python reads the element before the right side runs, which no atomic can do.
            if store.args[0] in written_arrays(inner for op in between for inner in op.walk()):
                name = store.args[0].name or "the array"
                message = f"this update must be atomic, so its right side cannot write to {name}"
                fix = "put the right side in a variable first."
                raise CompileError(Code.BAD_ACCESS, message, fix, store.location)
            self._steps[store] = [load, *_computed_from(load.result, between)]
            self._moved.update(self._steps[store])
        return super().splice(region)

    def visit(self, op: Op) -> None:
        if op not in self._moved:
            super().visit(op)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op in self._steps:
            self._atomically(op, *self._steps[op])
            return ()
        results = super().rewrite(op)
        if _is_update(op, ops.LOAD) or _is_update(op, ops.STORE):
            self.current.ops[-1].attr = None
        return results

    def _atomically(self, store: Op, load: Op, *steps: Op) -> None:
        place, type = self.all(load.args), load.result.scalar
        is_exact = any(step.attr == ops.CHECKED for step in steps)
        work = [step for step in steps if not (is_exact and step.code is ops.CAST)]
        if len(work) == 1 and work[0].code in _DIRECT and steps[-1].result is store.stored[0]:
            code, change = work[0].code, self.cast(self[work[0].args[1]], type)
            if code is ops.SUB:
                code, change = ops.ADD, self.emit(ops.NEG, change)
            self.bind(load.results, [self.emit(ops.ATOMIC, *place, change, attr=code.name)])
            for step in steps if is_exact else ():  # The atomic wraps, and these tell if it did.
                super().visit(step)
            return
        zero = Const(type, 0)
        first = self.emit(ops.ATOMIC_CAS, *place, zero, zero)  # A plain load would race.
        with self.inside(Region((Value(type),))) as retry:
            self.bind(load.results, retry.params)
            for step in steps:
                super().visit(step)
            self.location = store.location
            seen = self.emit(ops.ATOMIC_CAS, *place, retry.params[0], self[store.stored[0]])
            is_done = self.formula(seen).bits().equals(self.formula(retry.params[0]).bits())
            self.append(ops.EXIT, [is_done.value, seen])
            retry.yields = (seen,)
        self.loop([first], retry)


def settle_updates(kernel: Kernel) -> Kernel:
    if not would_have(kernel, lambda op: _is_update(op, ops.STORE)):
        return kernel
    check_size(kernel.body)
    kernel = inline_calls(kernel)
    return _Settler(kernel).run(kernel)
