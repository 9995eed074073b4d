"""What check_install.py runs in each new environment. Its argument is the extra, or nothing.

It runs in a folder that holds a `clone` of the repository, which is not on Python's path.
"""

from __future__ import annotations

import gzip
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


def squares(x):
    return (x * x).sum()


def main_job() -> None:
    listed = subprocess.check_output(["git", "ls-files"], cwd="clone/src/vyre", text=True)
    package = Path(vy.__file__).parent
    assert [name for name in listed.splitlines() if not (package / name).exists()] == []
    assert (package / "py.typed").exists()
    assert np.array_equal(vy.grad(squares)(X), 2 * X)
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
    Path("rules").write_text("[[rules]]\nid = 'word'\nregex = 'o(n)e'")
    Path("text.gz").write_bytes(gzip.compress(b"one"))
    command[2:] = "--rules", "rules", "-z", "--gitignore", "text.gz"
    assert subprocess.check_output(command) == b"text.gz:1:1:word:REDACTED\n"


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


def torch() -> None:
    layer = vy.to_torch(squares)
    import torch

    layer(x := torch.tensor(X, requires_grad=True)).backward()
    assert np.array_equal(x.grad, 2 * X)
    assert vy.program(squares)(torch.ones(3, dtype=torch.bfloat16)).item() == 3


def jax() -> None:
    function = vy.to_jax(squares)
    import jax

    assert np.array_equal(jax.jit(jax.grad(function))(X), 2 * X)


def gpt2() -> None:
    words = "Monday, Tuesday, Wednesday,", "--model=distilbert/distilgpt2", "--tokens=1"
    command = [sys.executable, "clone/examples/gpt2.py", *words]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise ChildProcessError(done.stderr)
    assert done.stdout == f"{words[0]} Thursday\n"


JOBS = {job.__name__: job for job in (cuda, webgpu, graph, cluster, torch, jax, gpt2)}


def expect_advice(job: Callable[[], None]) -> None:
    try:
        job()
    except (vy.Error, ChildProcessError) as error:
        assert f"pip install '.[{job.__name__}]'" in str(error), error
    else:
        raise AssertionError(f"{job.__name__} works without its extra")


if __name__ == "__main__":
    assert Path(vy.__file__).is_relative_to(sys.prefix), vy.__file__
    if extra := sys.argv[1]:
        JOBS[extra]()
    else:
        main_job()
        for job in JOBS.values():
            expect_advice(job)
    print(f"works, on Python {sys.version.split()[0]} with NumPy {np.__version__}")
