"""The suite runs on a program of our own, laid out as NPBench's are, whose peers misbehave."""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
INFO = {
    **{"module_name": "twice", "func_name": "kernel", "parameters": {"S": {"N": 100}}},
    "init": {"func_name": "initialize", "input_args": ["N"], "output_args": ["x"]},
    "input_args": ["x"],
}
SOURCES = {
    "twice": "import numpy as np\ndef initialize(N):\n    return np.arange(N) + 1.0\n",
    "twice_numpy": "def kernel(x):\n    x *= 2\n",
    "twice_numba_n": "def kernel(x):\n    x *= 2.001\n",
    "twice_numba_np": "def kernel(x):\n    raise TypeError\n",
    "twice_numba_npr": "import os\ndef kernel(x):\n    os._exit(1)\n",
    "twice_jax": "def kernel(x):\n    return x, x * 2\n",
}
SCRIPT = """
from benchmarks import npbench, suite
for row in npbench.rows(suite.Run(["gemm"], quick=True)):
    print(row if isinstance(row, str) else f"{row.work}: {row.peer}")
"""


def python(data, *arguments):
    settings = os.environ | {"VYRE_TEST_DATA": str(data)}
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=ROOT, env=settings, capture_output=True, text=True)


def test_a_peer_that_is_wrong_fails_or_crashes_is_named_and_left_out(tmp_path):
    (folder := tmp_path / "npbench" / "gemm").mkdir(parents=True)
    (folder / "info.json").write_text(json.dumps({"benchmark": INFO}))
    for name, text in SOURCES.items():
        (folder / f"{name}.py").write_text(text)
    done = python(tmp_path, "-c", SCRIPT)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[1:5] == [
        "For gemm, Numba is wrong; parallel Numba fails with TypeError; "
        "Numba with prange crashes or takes over 60 s.",
        "Geometric mean of 1: the best peer",
        "Geometric mean of 1: NumPy",
        "Geometric mean of 1: JAX",
    ]


def test_without_the_data_it_says_what_it_needs(tmp_path):
    done = python(tmp_path, "-m", "benchmarks", "npbench", "--quick")
    assert done.stdout == "npbench S: not run: it needs the public test data; set VYRE_TEST_DATA.\n"
