"""Measure two local workers beside one, and the cost of a task, and print Markdown tables."""

from __future__ import annotations

import argparse
import os
import tempfile
from pathlib import Path

from distributed import Client, LocalCluster

from benchmarks import machine
from benchmarks.cluster import measure, report


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("--patterns", metavar="FILE", help="for the long scan; it has its own")
    parser.add_argument("--gigabytes", type=float, default=4, help="in the long scan (4)")
    options = parser.parse_args()
    os.environ["VYRE_NUM_THREADS"] = "1"
    print(machine.describe(1, ("distributed",)).replace("threads on each side", "thread a worker"))
    with (
        tempfile.TemporaryDirectory() as folder,
        # With other settings, Dask probes an outside address.
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            protocol="tcp://",
            scheduler_port=0,
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        costs = measure.costs(client, Path(folder), options.patterns, options.gigabytes * 1e9)
    print(report.measured(costs))
    print(report.estimated(costs, workers=100))


if __name__ == "__main__":
    main()
