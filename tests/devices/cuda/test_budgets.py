"""Hot calls keep their budgets of static counts, which docs/internals/gpu-budgets.md defines.

Run as a module, this prints the counts of the calls that it is given, or of them all.
"""

import argparse
import math
import os
import tempfile

from devices.cuda import counting, hot_calls, planted_calls, stand_in
from devices.cuda.counting import Counts

# A cell is a range, a number, or - for no limit. An array that seems to be read less than once
# means that the counter has missed accesses. The sort reads its keys for their bounds, for their
# counts, and in each of four passes. A search need not read every edge.
# A product reads each operand once for each square along the other. Softmax reads back its weights.
# A scan has two launches over the text, and small ones that keep its counts. If it has
# matches it sorts twice, and each lane of the exact matcher has two small local arrays.
# One wait in scan_classes is for an idle stream, which allocates the matcher's caches.
BUDGETS = """
call           sectors reads  moved  request banks lanes width flight registers local launches waits
saxpy          ..1.1   1..1.1 1..1.1 480..   ..1.1 30..  16    32..   ..40      0     1        0
image_of_bytes ..1.1   1..1.1 1..1.1 480..   ..1.1 30..  16    16..   ..40      0     1        0
fused_chain    ..1.1   1..1.1 1..1.1 480..   ..1.1 30..  16    32..   ..40      0     1        0
fused_sum      ..1.1   1..1.1 1..1.1 120..   ..1.1 30..  4..   32..   ..64      0     ..3      0
sum            ..1.1   1..1.1 1..1.1 120..   ..1.1 30..  4..   32..   ..64      0     ..3      0
reduce         ..1.1   1..1.1 1..1.1 120..   ..1.1 30..  4..   32..   ..64      0     ..3      0
cumsum         ..1.1   1..1.1 1..1.1 120..   ..1.1 27..  4..   32..   ..64      0     ..2      0
sort           ..1.3   4..6.8 4..6.3 120..   ..2.2 30..  4..   32..   ..85      0     ..14     0
bfs            ..3.4   ..1.8  ..2.3  72..    ..1.1 27..  4..   8..    ..64      0     ..26     ..1
scan_literals  ..2     1..1.4 1..1.4 192..   ..3   30..  8..   32..   ..48      0     ..6      ..2
scan_classes   ..3.2   1..1.2 1..1.5 160..   ..1.1 30..  4..   12..   ..48      0     ..7      ..3
scan_matches   ..3     ..8    ..10   110..   ..1.2 20..  4..   12..   ..168     ..512 ..42     ..4
product        ..1.1   2..2.1 1..1.3 160..   ..1.4 30..  16    32..   ..128     0     1        0
dense_layer    ..1.1   1..2.1 1..1.7 240..   ..1.2 30..  16    32..   ..85      0     1        0
tensor_cores   ..1.1   2..2.1 1..1.3 160..   ..3.2 30..  16    64..   ..128     0     1        0
softmax        ..1.1   1..2.1 1..1.6 120..   ..1.1 30..  4..   32..   ..64      0     1        0
layer_norm     ..1.1   1..1.1 1..1.1 120..   ..1.1 30..  4..   32..   ..64      0     1        0
row_sums       ..1.1   1..1.1 1..1.1 120..   ..1.1 30..  4..   32..   ..64      0     1        0
column_sums    ..1.1   1..1.1 1..1.1 120..   ..1.1 30..  4..   16..   ..64      0     2        0
"""


def _range(cell):
    low, dots, high = cell.replace("-", "..").partition("..")
    return float(low or 0), float(high or math.inf) if dots else float(low)


def budgets(table):
    (_, *kinds), *rows = map(str.split, table.strip().splitlines())
    return {name: Counts(**dict(zip(kinds, cells, strict=True))) for name, *cells in rows}


def misses(counts, budget):
    """The kinds of count that are outside the budget, each with its explanation."""
    return {
        kind: f"{kind} is {count:.4g}, and the budget is {cell}"
        for kind, count, cell in zip(Counts._fields, counts, budget, strict=True)
        if not _range(cell)[0] <= count <= _range(cell)[1]
    }


@stand_in.isolated
def test_hot_calls_keep_their_budgets():
    table, missed = budgets(BUDGETS), []
    measured = counting.Counter().measure(getattr(hot_calls, name) for name in table)
    for (name, budget), (counts, _) in zip(table.items(), measured, strict=True):
        missed += [f"{name}: {words}" for words in misses(counts, budget).values()]
    assert not missed, "\n".join(missed)


@stand_in.isolated
def test_every_kind_of_budget_can_fail():
    faults = {
        planted_calls.runs_for_each_thread: {"sectors", "width"},
        planted_calls.one_lane: {"request", "banks", "lanes"},
        planted_calls.two_passes: {"reads", "moved", "launches", "waits"},
        planted_calls.chase: {"flight"},
        planted_calls.spills: {"registers", "local"},
    }
    assert set().union(*faults.values()) == set(Counts._fields)
    measured, budget = counting.Counter().measure(faults), budgets(BUDGETS)["saxpy"]
    for (prepare, kinds), (counts, _) in zip(faults.items(), measured, strict=True):
        assert kinds <= misses(counts, budget).keys(), (prepare.__name__, counts)


def _line(name, cells):
    cells = [f"{cell:.2f}" if isinstance(cell, float) else cell for cell in cells]
    return f"{name:20.20}" + "".join(f"{cell:>10}" for cell in cells)


def main():
    table = budgets(BUDGETS)
    parser = argparse.ArgumentParser(description="Print static counts. They are not speeds.")
    parser.add_argument("calls", nargs="*", default=table, help="functions of hot_calls.py")
    parser.add_argument("--kernels", action="store_true", help="add a row for each kernel")
    options = parser.parse_args()
    if unknown := [name for name in options.calls if not hasattr(hot_calls, name)]:
        parser.error(f"no call is named {unknown[0]}; choose among {', '.join(table)}")
    stand_in.install()
    calls = [getattr(hot_calls, name) for name in options.calls]
    measured, has_missed = counting.Counter().measure(calls), False
    print(f"Static counts for {counting.ARCH}, from a simulator and the SASS. They are not speeds.")
    print(_line("call", Counts._fields))
    for name, (counts, each_kernel) in zip(options.calls, measured, strict=True):
        print(_line(name, counts))
        for kernel, its_counts in each_kernel if options.kernels else ():
            print(_line(f"  {kernel}", its_counts[:-1]))
        for words in misses(counts, table[name]).values() if name in table else ():
            print(f"  MISSED: {words}")
            has_missed = True
    return has_missed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ.setdefault(stand_in.FOLDER, folder)
        raise SystemExit(main())
