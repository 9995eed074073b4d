"""`python -m benchmarks` with the simulator for a GPU, and NumPy and SciPy for CuPy.

    python tests/benchmarks/rehearsal.py gpu --out FOLDER --quick

The command's workers are spawned, so each of them imports this file too.
"""

import atexit
import os
import shutil
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def _simulate():
    sys.path[:0] = [str(ROOT / folder) for folder in ("src", "tests", "")]
    # What a bare machine lacks.
    sys.modules.update(dict.fromkeys(["platformdirs", "llvmlite", "numba", "wgpu"]))
    from devices.cuda import cupy_on_fibers, stand_in

    if stand_in.FOLDER not in os.environ:
        os.environ[stand_in.FOLDER] = tempfile.mkdtemp()
        atexit.register(shutil.rmtree, os.environ[stand_in.FOLDER])
    cupy_on_fibers.install()
    stand_in.install()
    stand_in.install = lambda: None  # The tests that the command runs would install it again.


_simulate()

if __name__ == "__main__":
    from benchmarks.__main__ import main

    sys.exit(main())
