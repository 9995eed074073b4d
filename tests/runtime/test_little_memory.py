"""A first compile in a process that is almost out of address space is an error, not its end."""

import os
import subprocess
import sys

PROGRAM = """
import resource
import numpy as np
import vyre as vy

double = vy.from_source('''
@vy.kernel
def double(x: InOut[f32]):
    x[vy.global_id()] *= 2
''')
x = np.ones(8, np.float32)
with vy.device("cpu"):
    for spare in (2, 4, 8, 9, 12, 20, 30, 1024):
        with open("/proc/self/statm") as file:
            used = int(file.read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (spare << 20), resource.RLIM_INFINITY))
        try:
            double[8](x)
            print(x[0])
        except vy.DeviceError as error:
            print(error.code)
"""


def test_a_first_compile_raises_until_there_is_room(tmp_path):
    settings = os.environ | {"VYRE_CACHE_DIR": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], env=settings, timeout=120)
    assert printed.split() == [b"VY0603"] * 7 + [b"2.0"]
