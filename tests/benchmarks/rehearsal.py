"""`python -m benchmarks` with the simulator for a GPU, and NumPy and SciPy for CuPy.

The command's workers are spawned, so each of them imports this file too.
"""

import sys
from pathlib import Path

from devices.cuda import cupy_on_fibers, stand_in

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
# What a bare machine lacks.
sys.modules.update(dict.fromkeys(["platformdirs", "llvmlite", "numba", "elementpath", "wgpu"]))
cupy_on_fibers.install()
stand_in.install()
stand_in.install = lambda: None  # The tests that the command runs would install it again.

if __name__ == "__main__":
    from benchmarks.__main__ import main

    sys.exit(main())
