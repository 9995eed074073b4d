"""Short texts on one thread: one at a time, and in bulk."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import pyarrow as pa

import vyre as vy
from benchmarks.rows import Row, beside, limited
from benchmarks.scanner import peers, workloads
from benchmarks.suite import Run, WrongResult

_LONE, _LONE_TARGET, _MESSAGE = 100, 10e-6, 1500
_CALLS = 1000


def _lone(workload: workloads.Workload, scanner: vy.Scanner, run: Run) -> Row:
    """The mean over the text's first stretches, some of which have matches."""
    texts = [workload.text[k * _LONE :][:_LONE] for k in run.repeats(_CALLS)]
    found = [(*row, k) for k, text in enumerate(texts) for row in scanner.scan(text).tolist()]
    if found != scanner.scan_many(texts).tolist():
        raise WrongResult(f"scan and scan_many disagree on {workload.title}")
    cost = run.best(lambda: list(map(scanner.scan, texts))) / len(texts)
    title = workload.title.partition(",")[0]
    return limited(f"{title}, a lone scan of {_LONE} bytes", cost, _LONE_TARGET)


def _bulk(workload: workloads.Workload, scanner: vy.Scanner, run: Run) -> Iterator[Row]:
    bounds = range(0, len(workload.text), _MESSAGE)
    listed = [workload.text[low:high] for low, high in pairwise(bounds)]
    database = peers.database(workload)
    pairs = {*map(tuple, database.search(workload.text, bounds)[:, ::3].tolist())}
    title = f"{workload.title.partition(',')[0]}, each message of {_MESSAGE:,} bytes"
    for form, texts in {"in bulk": listed, "in an Arrow column": pa.array(listed)}.items():
        if pairs != {*scanner.scan_many(texts)[["pattern", "text"]].tolist()}:
            raise WrongResult(f"vyre and Hyperscan disagree on the messages of {workload.title}")
        calls = partial(scanner.scan_many, texts), database.bound(workload.text, bounds)
        ours, theirs = (run.best(call) / len(texts) for call in calls)
        yield beside(f"{title} {form}", ours, {"Hyperscan": theirs}, 1)


def rows(run: Run) -> Iterator[Row]:
    os.environ["VYRE_NUM_THREADS"] = "1"
    for name in ("names", "secrets"):
        workload = workloads.make(name, run.quick)
        workload = workload._replace(text=workload.text[: 1 << 24])
        scanner = vy.Scanner(workload.patterns, workload.is_literal)
        yield _lone(workload._replace(text=workload.text[: _LONE * _CALLS]), scanner, run)
        yield from _bulk(workload, scanner, run)
