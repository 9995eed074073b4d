"""Optimise a kernel by equality saturation, and keep the result only if it is cheaper."""

from __future__ import annotations

from collections.abc import Iterator

from vyre.analysis.collectives import check_collectives
from vyre.analysis.ranges import Ranges
from vyre.analysis.uniformity import Uniformity
from vyre.errors import Code, CompileError, InputError
from vyre.ir import ops
from vyre.ir.nodes import Kernel
from vyre.optimiser.costs import PRICES, Prices, estimate, measure
from vyre.optimiser.outcome import Outcome, Verdict
from vyre.optimiser.rebuilding import pruned, rebuilt
from vyre.optimiser.terms import Terms, is_term
from vyre.passes.fold import fold
from vyre.passes.subexpressions import share_subexpressions
from vyre.passes.unroll import unroll_short_loops

MAX_OPERATIONS = 4000
_CHOOSING = ops.CAST, ops.BITCAST, ops.MIN, ops.MAX, ops.SELECT


def _has_integer_work(kernel: Kernel) -> bool:
    """Whether it divides, or does more to varying integers than to index, clamp or add them up."""
    operations = [op for op in kernel.body.walk() if is_term(op) and op.result.scalar.is_integer]
    if any(op.code in (ops.FLOORDIV, ops.MOD) for op in operations):
        return True
    computing = [op for op in operations if op.code not in _CHOOSING]
    if len(computing) < 2:
        return False
    stride = Uniformity(kernel, Ranges(kernel)).stride
    return sum(stride(op.result) is None for op in computing) >= 2


def _prepared(kernel: Kernel) -> Kernel:
    """The plain passes that are right while accesses still carry their own checks."""
    kernel = fold(kernel)
    if kernel.uses(ops.FOR):
        kernel = fold(unroll_short_loops(kernel))
    # A quiet store may be dropped, so a later load cannot take its value.
    return pruned(share_subexpressions(kernel) if kernel.checks == "fault" else kernel)


def _keeps_barriers(kernel: Kernel) -> bool:
    try:
        check_collectives(kernel)
    except CompileError:
        return False
    return True


def _candidates(kernel: Kernel, prices: Prices, fired: dict[str, int]) -> Iterator[Kernel]:
    """The cheapest form, and the cheapest that leaves indices and conditions as they are."""
    # These load the engine, which takes longer than compiling a small program.
    from vyre.optimiser.extraction import Extraction
    from vyre.optimiser.saturation import Saturated

    terms = Terms(kernel)
    try:
        graph = Saturated(terms)
    except InputError as error:  # Ranges may go on narrowing, a little in each round.
        if error.code != Code.BAD_ANALYSIS:
            raise
        return
    fired.update(sorted(graph.fired.items()))
    proposed, last = graph.cheapest(prices.of), None
    for frozen in (), terms.addresses:
        extraction = Extraction(terms, graph, proposed, prices)
        extraction.freeze(graph.owners[number] for number in frozen)
        if (chosen := extraction.improved()) != last:
            yield rebuilt(kernel, terms, graph, last := chosen)


def optimised(kernel: Kernel, kind: str) -> Outcome:
    """`kernel` is inlined, its arrays do not overlap, and `kind` names a table of prices."""
    if sum(1 for _ in kernel.body.walk()) > MAX_OPERATIONS:
        return Outcome(Verdict.TOO_LARGE)
    if not (_has_integer_work(kernel) and _has_integer_work(prepared := _prepared(kernel))):
        return Outcome(Verdict.NO_INTEGER_WORK)
    prices, fired = PRICES[kind], dict[str, int]()
    rough = estimate(prepared, prices)
    promising = [
        candidate
        for candidate in _candidates(prepared, prices, fired)
        if estimate(candidate, prices) < rough and _keeps_barriers(candidate)
    ]
    if promising:
        before = measure(kernel, prices)
        costs = {candidate: measure(candidate, prices) for candidate in promising}
        if cheaper := [candidate for candidate, cost in costs.items() if cost.beats(before)]:
            best = min(cheaper, key=lambda candidate: costs[candidate].total)
            totals = round(before.total), round(costs[best].total)
            return Outcome(Verdict.REWRITTEN, best, *totals, fired)
    return Outcome(Verdict.NO_CHEAPER)
