"""Optimise a kernel by equality saturation, and keep the result only if it is cheaper."""

from __future__ import annotations

from collections.abc import Iterator

from vyre.analysis.collectives import check_collectives
from vyre.analysis.ranges import Ranges
from vyre.analysis.uniformity import Uniformity
from vyre.api.optimising import Outcome, Verdict
from vyre.errors import CompileError
from vyre.ir import ops
from vyre.ir.nodes import Kernel
from vyre.passes.fold import fold
from vyre.passes.subexpressions import share_subexpressions
from vyre.passes.unroll import unroll_short_loops
from vyre.selfhost.costs import PRICES, Prices, measure
from vyre.selfhost.terms import Terms, is_term

MAX_OPERATIONS = 4000
# The estimate is rough, so a smaller saving may be a loss.
_LEAST_SAVING = 0.03


def _has_integer_work(kernel: Kernel) -> bool:
    """Whether it computes any integer other than a fixed multiple of the id plus an offset."""
    stride = Uniformity(kernel, Ranges(kernel)).stride
    return any(
        op.code in (ops.FLOORDIV, ops.MOD) or stride(op.result) is None
        for op in kernel.body.walk()
        if is_term(op) and op.result.scalar.is_integer and op.code is not ops.CAST
    )


def _prepared(kernel: Kernel) -> Kernel:
    """The plain passes that are right while accesses still carry their own checks."""
    kernel = fold(unroll_short_loops(fold(kernel)))
    # A quiet store may be dropped, so a later load cannot take its value.
    return share_subexpressions(kernel) if kernel.checks == "fault" else kernel


def _keeps_barriers(kernel: Kernel) -> bool:
    try:
        check_collectives(kernel)
    except CompileError:
        return False
    return True


def _candidates(kernel: Kernel, prices: Prices, fired: dict[str, int]) -> Iterator[Kernel]:
    """The cheapest form, and the cheapest that leaves indices and conditions as they are."""
    # These load the engine, which takes longer than compiling a small program.
    from vyre.selfhost.extraction import Extraction
    from vyre.selfhost.rebuilding import rebuilt
    from vyre.selfhost.saturation import Saturated

    terms = Terms(kernel)
    graph = Saturated(terms)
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
    before = best = measure(kernel, prices)
    winner = None
    for candidate in filter(_keeps_barriers, _candidates(prepared, prices, fired)):
        cost = measure(candidate, prices)
        is_no_worse = cost.interior <= before.interior and cost.edge <= before.edge
        if is_no_worse and cost.total < min(best.total, (1 - _LEAST_SAVING) * before.total):
            winner, best = candidate, cost
    verdict = Verdict.REWRITTEN if winner else Verdict.NO_CHEAPER
    return Outcome(verdict, winner, round(before.total), round(best.total), fired)
