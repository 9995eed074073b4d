"""What check_install.py runs in each new environment. Its argument is the extra, or nothing."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

import vyre as vy
from vyre import In, Out, f32

X = np.arange(1000, dtype=f32)


@vy.kernel
def saxpy(a: f32, x: In[f32], y: In[f32], out: Out[f32]) -> None:
    i = vy.global_id()
    out[i] = a * x[i] + y[i]


@vy.program
def tripled(x):
    out = vy.empty_like(x)
    saxpy[x.size](2.0, x, x, out)
    return out


def main_job() -> None:
    assert np.array_equal(tripled(X), 3 * X)
    vy.compile(tripled, X, targets=["cpu"]).save("tripled.vyre")
    assert np.array_equal(vy.load("tripled.vyre")(X[:7]), 3 * X[:7])
    assert np.array_equal(vy.ops.sort(X[::-1]), X)
    assert vy.graph.bfs(vy.graph.Graph.from_edges([0, 1], [1, 2]), 0).tolist() == [0, 1, 2]
    graph = vy.egraph.EGraph()
    root = graph.add("(* x 1)")
    graph.saturate([vy.egraph.Rule("(* ?a 1)", "?a")])
    assert graph.extract(root) == (1, "x")
    Path("text").write_text("one δύο\n", "utf-8")
    command = [Path(sys.executable).with_name("vyre"), "scan", r"\p{Greek}+", "text"]
    assert subprocess.check_output(command).decode() == "text:1:5:δύο\n"


def cuda() -> None:
    """It compiles with no GPU."""
    vy.compile(tripled, X, targets=["cuda:sm_90"]).save("tripled.vyre")
    assert b"\x7fELF" in Path("tripled.vyre").read_bytes()


def webgpu() -> None:
    """It needs a GPU, or a driver in software: see docs/reference/webgpu.md."""
    with vy.device("webgpu"):
        assert np.array_equal(tripled(X), 3 * X)


def graph() -> None:
    Path("edges.csv").write_text("from,to\na,b\nb,c\n")
    assert vy.graph.read("edges.csv").labels.tolist() == ["a", "b", "c"]


def cluster() -> None:
    send = vy.cluster.map
    from distributed import Client, LocalCluster

    local = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        protocol="tcp://",
        scheduler_port=0,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with local, Client(local) as client:
        (future,) = send(client, vy.compile(tripled, X), [(X,)])
        assert np.array_equal(future.result(), 3 * X)


def expect_advice(job: Callable[[], None]) -> None:
    try:
        job()
    except vy.Error as error:
        assert f"pip install '.[{job.__name__}]'" in error.fix, error
    else:
        raise AssertionError(f"{job.__name__} works without its extra")


if __name__ == "__main__":
    assert Path(vy.__file__).is_relative_to(sys.prefix), vy.__file__
    main_job()
    for job in cuda, webgpu, graph, cluster:
        job() if job.__name__ == sys.argv[1] else expect_advice(job)
    print(f"works, on Python {sys.version.split()[0]} with NumPy {np.__version__}")
