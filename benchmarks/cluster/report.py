"""The measured costs, and the limits that follow from them."""

from __future__ import annotations

from benchmarks.cluster.measure import Costs
from benchmarks.tables import at_least, duration, table
from vyre.cli.scan.tasks import Sizes

_MAX_OVERHEAD = 0.030
_RANGE = Sizes().range


def measured(costs: Costs) -> str:
    def scan(name: str, seconds: float) -> list[str]:
        return [name, f"{duration(seconds)}, {costs.size / seconds / 1e9:.2f} GB/s", "", ""]

    def overhead(name: str, seconds: float) -> list[str]:
        verdict = "met" if seconds < _MAX_OVERHEAD else "missed"
        return [name, duration(seconds), f"under {duration(_MAX_OVERHEAD)}", verdict]

    rows = [
        scan("Scan with no cluster", costs.alone),
        scan("Scan with one worker", costs.one_worker),
        scan("Scan with two workers", costs.two_workers),
        ["Two workers beside one", *at_least(costs.one_worker / costs.two_workers, 1.6)],
        overhead("A tiny task, among a thousand", costs.task_in_a_batch),
        overhead("A tiny task, sent and awaited by itself", costs.task_by_itself),
        ["The same with NumPy, which is Dask's share", duration(costs.dask_by_itself), "", ""],
    ]
    note = (
        f"`vyre scan` reads {costs.size / 1e9:.1f} GB of Python source from the page cache, and"
        " prints the same bytes each time. The client and the scheduler share the workers' cores."
    )
    return table("A local cluster", ["Work", "Result", "Target", "Verdict"], rows, note)


def estimated(costs: Costs, workers: int) -> str:
    demand = workers * costs.size / costs.one_worker

    def kilobytes(seconds: float) -> str:
        """What the workers get through while the client spends so long."""
        return f"{demand * seconds / 1e3:,.0f} kB"

    rows = [
        ["Storage", "", f"it delivers under the {demand / 1e9:,.0f} GB/s that they can scan"],
        [
            f"Handing out ranges of {_RANGE / 1e6:.0f} MB",
            f"{duration(costs.client_per_task)} a task",
            f"the scan passes {_RANGE / costs.client_per_task / 1e9:,.0f} GB/s",
        ],
        [
            "Walking folders",
            f"{duration(costs.client_per_file)} a file",
            f"files average under {kilobytes(costs.client_per_file)}",
        ],
        [
            "Printing",
            f"{duration(costs.client_per_match)} a match",
            f"there is more than a match in {kilobytes(costs.client_per_match)}",
        ],
        [
            "Scheduling `cluster.map`",
            f"{duration(costs.client_per_task)} a task",
            f"tasks take under {duration(workers * costs.client_per_task)}",
        ],
    ]
    note = (
        "An estimate from the costs above, not a measurement. It takes the client and the"
        " scheduler to share one core, and the network to cost nothing."
    )
    header = ["Serial work", "Measured cost", "It is the limit when"]
    return table(f"Where {workers} one-thread workers would be limited", header, rows, note)
