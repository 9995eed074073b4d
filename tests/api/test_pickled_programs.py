import os
import pickle
import subprocess
import sys

import numpy as np

import vyre as vy

SCRIPT = """
from __future__ import annotations
import pickle, sys
import vyre as vy
from vyre import In, Out, f32

OFFSET = 1.5

@vy.func
def bump(x: f32) -> f32:
    return x + OFFSET

@vy.kernel
def bumped(x: In[f32], out: Out[f32]):
    out[vy.global_id()] = bump(x[vy.global_id()])

@vy.program
def running(x):
    t = vy.empty_like(x)
    bumped[x.size](x, t)
    return vy.ops.cumsum(t)

sys.stdout.buffer.write(pickle.dumps(running))
"""


def test_a_scripts_program_runs_in_a_process_that_lacks_the_script(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT)
    data = subprocess.run([sys.executable, script], capture_output=True, check=True).stdout
    os.remove(script)
    running = pickle.loads(data)
    assert running(np.array([1, 2, 3], np.float32)).tolist() == [2.5, 6, 10.5]
    assert pickle.loads(data) is running


def test_a_program_that_has_run_can_still_be_pickled():
    @vy.kernel
    def double(x: vy.In[int], out: vy.Out[int]):
        out[vy.global_id()] = 2 * x[vy.global_id()]

    @vy.program
    def doubled(x):
        out = vy.empty_like(x)
        double[x.size](x, out)
        return out

    x = np.arange(3, dtype=np.int32)
    doubled(x)
    assert pickle.loads(pickle.dumps(doubled))(x).tolist() == [0, 2, 4]


def test_what_can_be_imported_goes_by_name():
    from vyre.cli.scan.filling import _fill, _put_number

    assert pickle.loads(pickle.dumps((_fill, _put_number))) == (_fill, _put_number)
