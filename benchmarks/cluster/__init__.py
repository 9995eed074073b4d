"""Scans and small tasks on a local Dask cluster, and what they imply for a large one."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from distributed import Client, LocalCluster

from benchmarks.cluster import measure
from benchmarks.rows import Row, beside, duration, limited, memory, speed
from benchmarks.suite import Run
from vyre.cli.scan.tasks import Sizes

WORKLOADS = ("local",)
PEERS = ("distributed",)
METHOD = """
Workers have one thread each, and share the machine with the client and the scheduler. `vyre scan`
seeks five patterns in Python source from the page cache, and prints the same bytes each time; with
workers it has the best of 2 runs. A lone task is the median of 100, each sent and awaited by
itself, beside Dask running `np.sum`.
"""

_WORKERS = 100
_TARGET, _MAX_OVERHEAD = 1.6, 0.030


def _estimate(costs: measure.Costs) -> str:
    demand, size = _WORKERS * costs.size / costs.one_worker, Sizes().range
    task, file, match = costs.client_per_task, costs.client_per_file, costs.client_per_match
    return (
        f"An estimate for {_WORKERS} workers, if the client and the scheduler share one core and "
        f"the network costs nothing: they could scan {speed(1 / demand)}, if storage delivers it. "
        f"Handing out a task takes {duration(task)}, so ranges of {memory(size)} allow "
        f"{speed(task / size)}, and `cluster.map` needs tasks of over {duration(_WORKERS * task)}. "
        f"Walking takes {duration(file)} a file, so files must average {memory(demand * file)}. "
        f"Printing takes {duration(match)} a match, which allows one in {memory(demand * match)}."
    )


def rows(run: Run) -> Iterator[Row | str]:
    os.environ["VYRE_NUM_THREADS"] = "1"
    with (
        TemporaryDirectory() as folder,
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
        costs = measure.costs(client, Path(folder), run)
    scan = f"Scan of {costs.size / 1e9:.1f} GB"
    one, two = costs.one_worker, costs.two_workers
    yield beside(f"{scan}, one worker", one, {"no cluster": costs.alone})
    yield beside(f"{scan}, two workers", two, {"one worker": one}, _TARGET)
    yield limited("A tiny task, among a thousand", costs.task_in_a_batch, _MAX_OVERHEAD)
    lone = limited("A lone tiny task", costs.task_by_itself, _MAX_OVERHEAD)
    row = beside(lone.work, costs.task_by_itself, {"Dask": costs.dask_by_itself})
    yield row._replace(target=lone.target, verdict=lone.verdict)
    yield _estimate(costs)
