"""The suites run in processes of their own, which keeps their peers' threads out of the tests."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGE = ROOT / "docs" / "performance.md"
BOTH = "beside Numba / Taichi" if find_spec("taichi") else "beside Numba"
# The workloads to run, how many rows they give, and one of those.
SUITES = {
    "kernels": (
        "collatz saxpy softmax bandwidth launch tensors copies compile_time",
        9,
        f"saxpy, 101 elements, {BOTH}",
    ),
    "programs": ("", 12, "chain, 1,001, beside numexpr"),
    "numerics": ("product_f32 softmax bincount", 3, "softmax, f32, 9 x 9, beside jax.jit"),
    "optimiser": ("hour_of_week saxpy", 1, "hour_of_week, beside plain passes"),
    "ops": ("compress cumsum", 2, "cumsum, u32 into u64, beside NumPy"),
    "graph": ("rmat", 7, "rmat: components, out-edges, beside SciPy"),
    "scaling": ("cumsum rmat", 8, "rmat: dominators"),
    "gradients": ("go_fast crc16", 3, "go_fast, beside jax.grad / a forward pass"),
    "cloth": ("warp", 3, "20 steps, forward and backward, beside Warp"),
    "scanner": ("long-words classes", 3, "2,663 words, 1 thread, beside ahocorasick_rs"),
    "egraph": ("sums", 2, "A sum of 5 terms: 185 nodes, beside egglog"),
    "serving": ("round_trip map", 2, "`map` of tiny jobs, beside direct calls"),
    "duplicates": ("", 1, "40 files, 182 kB, beside datasketch"),
    "cluster": ("", 4, "A lone tiny task, beside Dask"),
    "webgpu": ("", 5, "A launch with a readback, beside plain wgpu"),
    "endurance": ("", 3, "Ctrl-C, the longest wait"),
}


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True)


@pytest.mark.parametrize("suite", SUITES)
def test_a_suite_agrees_with_its_peers_and_quick_mode_writes_nothing(suite, request, monkeypatch):
    if needs := {"scanner": "data", "gradients": "data", "webgpu": "webgpu"}.get(suite):
        request.getfixturevalue(needs)
    (names, count, row), before = SUITES[suite], PAGE.read_bytes()
    monkeypatch.setenv("VYRE_NUM_THREADS", "1")
    done = python("-m", "benchmarks", suite, "--quick", *(names and ["--only", *names.split()]))
    assert done.returncode == 0, done.stdout + done.stderr
    lines = done.stdout.splitlines()
    assert f"{suite}: {row}: checked" in lines and len(lines) == count
    assert PAGE.read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("kernel", "cannot run 'kernel'; choose from kernels, programs"),
        ("ops --only shuffle", "cannot run 'shuffle'; choose from sort"),
        ("kernels --device cuda", "cannot run 'kernels'; choose from ops, graph"),
        ("--only sort", "--only needs one suite"),
    ],
)
def test_what_cannot_run_is_refused_with_the_choices(arguments, message):
    done = python("-m", "benchmarks", "--quick", *arguments.split())
    assert done.returncode == 2 and message in done.stderr


def test_the_suite_of_trees_agrees_with_ripgrep(data):
    done = python("-m", "benchmarks", "trees", "--quick")
    assert done.stdout.count("beside ripgrep: checked") == 3, done.stdout + done.stderr


def test_an_emulated_device_gives_no_figures():
    done = python("-m", "benchmarks", "ops", "--only", "sort", "--device", "reference")
    assert done.returncode == 1
    assert "ops on reference: not run" in done.stdout and "emulated" in done.stdout


def test_a_wrong_result_stops_a_suite():
    done = python(
        "-c",
        "from benchmarks import kernels, suite\n"
        "from benchmarks.kernels import numba_kernels\n"
        "numba_kernels.collatz = lambda starts, out: out.fill(0)\n"
        "print(*kernels.rows(suite.Run(['collatz'], quick=True)))",
    )
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.endswith("WrongResult: collatz: 100 of 101 results differ from Numba's\n")
