"""Join a thread's loads of neighbouring elements, such as `x[4 * i + k]`, into one of 16 bytes.

The joined load tests its own address, and reads the elements one by one if that is not aligned.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import groupby

from vyre.devices.cuda.tuning import is_unseen
from vyre.devices.cuda.widening import WIDEST
from vyre.ir import ops
from vyre.ir.nodes import Const, Kernel, Op, Region, Value
from vyre.ir.rewriter import Rewriter

# The attribute of a load that has a result for each of several elements.
JOINED = "joined"
_MAX_TERMS = 16


def _terms(index: Value) -> tuple[list[Value], int]:
    """As a sum of other values and a constant."""
    terms, constant, pending = [], 0, [index]
    for term in pending:
        if isinstance(term, Const):
            constant += term.value
        elif (total := term.made_by(ops.ADD)) and len(pending) < _MAX_TERMS:
            pending += total.args
        else:
            terms.append(term)
    return terms, constant


class _Joiner(Rewriter):
    def __init__(self, kernel: Kernel, constant: set[Value]) -> None:
        super().__init__()
        self._params, self._constant = set(kernel.params), constant
        # The first load of each run has them all, and the others have none.
        self._runs: dict[Op, list[Op]] = {}

    def _seems_aligned(self, term: Value, count: int) -> bool:
        """An argument, such as the length of a row, usually is."""
        if isinstance(term, Const):
            return bool(term.value % count == 0)
        if product := term.made_by(ops.MUL):
            return any(self._seems_aligned(factor, count) for factor in product.args)
        if (shift := term.made_by(ops.SHL)) and isinstance(shift.args[1], Const):
            return bool(shift.args[1].value >= count.bit_length() - 1)
        return term in self._params

    def _find_runs(self, loads: Sequence[Op]) -> None:
        """No check comes between these loads, so they are all known to be in range."""
        found: dict[Hashable, list[Op]] = {}
        for load in loads:
            (array, *outer, last), count = load.args, WIDEST // load.result.scalar.size
            terms, offset = _terms(last)
            is_even = all(self._seems_aligned(term, count) for term in terms)
            if terms and is_even and last.scalar.bits >= 32:
                key = array, *outer, frozenset(Counter(terms).items()), offset // count
                run = found.setdefault(key, [])
                run += [load] * (len(run) == offset % count)
                if len(run) == count:
                    self._runs |= {each: [] for each in run} | {run[0]: found.pop(key)}

    def splice(self, region: Region) -> list[Value]:
        for _, group in groupby(region.ops, is_unseen):
            loads = (op for op in group if op.code is ops.LOAD and op.attr is None)
            self._find_runs([op for op in loads if op.args[0] in self._constant])
        return super().splice(region)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self._runs:
            return super().rewrite(op)
        if run := [load.result for load in self._runs[op]]:
            types = [each.type for each in run]
            self.bind(run, self.append(ops.LOAD, self.all(op.args), types, JOINED).results)
        return self.all(op.results)


def join_loads(kernel: Kernel, constant: set[Value]) -> Kernel:
    """The `constant` arrays are only read, and their rows have no gaps."""
    return _Joiner(kernel, constant).run(kernel)
