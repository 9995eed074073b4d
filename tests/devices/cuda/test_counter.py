"""The instruments agree with counts made by hand, on code written by hand."""

import ctypes
import os
import struct

import numpy as np
import pytest
from devices.cuda import counting, sass, simulate

from vyre.devices.cuda import nvrtc, prelude

pytest.importorskip("cuda.bindings.nvrtc", reason="needs the cuda extra")

# What one warp does, with its requests, sectors and ideal sectors. `i` is the lane.
SHAPES = {
    "keep = x[i];": (1, 4, 4),
    "keep = x[i + 1];": (1, 5, 4),
    "keep = x[8 * i];": (1, 32, 4),
    "keep = x[0];": (0, 0, 0),  # A broadcast.
    "if (i == 0) keep = x[0];": (1, 1, 1),
    "x[i] = __ldg(x + 32 + i) + __ldg(x + 64 + i);": (3, 12, 12),
    "((char *)x)[i] = 1;": (1, 1, 1),
    "const Four v = ((Four *)x)[i]; ((Four *)x)[32 + i] = v;": (2, 32, 32),
    "keep = atomicMax(x + 2 * i, 1u);": (1, 8, 4),
    "keep = PEEK(unsigned, x + i); x[32 + i] = 0;": (2, 8, 8),
    "if (i % 2) keep = x[i]; else x[32 + i] = 0;": (2, 8, 4),
    # Each lane loads once, but in one of four rounds.
    "for (unsigned k = 0; k < p.four; k++) if (i % 4 == k) keep += x[i];": (4, 16, 4),
    # Half of the lanes go round the inner loop twice, and the others wait for them.
    "for (unsigned k = 0; k < p.four; k++)"
    "  for (unsigned j = 0; j <= i / 16; j++) keep += x[64 * k + 32 * j + i];": (8, 24, 24),
}
SHARED = {"keep = tile[i];": 1, "keep = tile[2 * i];": 2, "tile[32 * i] = 0;": 32}
CASES = "\n".join(f"case {k}: {{ {text} }} break;" for k, text in enumerate([*SHAPES, *SHARED]))
SOURCE = f"""{prelude.TYPES}
struct alignas(16) Four {{ unsigned a, b, c, d; }};
struct Parameters {{ unsigned *x, shape, four; }};
extern "C" __global__ void vyre_kernel(const Parameters p) {{
  __shared__ unsigned tile[1024];
  unsigned *x = p.x, i = threadIdx.x % 32, keep = 0;
  switch (p.shape) {{ {CASES} }}
  if (keep == 12345) x[0] = 0;
}}
"""


def traffic(text, blocks=1, threads=32):
    path = simulate.build(SOURCE, os.environ[simulate.FOLDER], simulate.counting_flags())
    library, memory, triple = ctypes.CDLL(path), np.zeros(1024, np.uint32), ctypes.c_uint * 3
    aligned = memory.ctypes.data + -memory.ctypes.data % 128
    packed = struct.pack("QII", aligned, [*SHAPES, *SHARED].index(text), 4)
    grid, block = triple(blocks, 1, 1), triple(threads, 1, 1)
    library.vyre_sim_launch(grid, block, (ctypes.c_char_p * 1)(packed))
    return counting.take_traffic(library)


@pytest.mark.parametrize("text", SHAPES)
def test_lanes_share_a_request_only_where_they_run_together(text):
    found = traffic(text)
    assert (found.requests, found.sectors, found.ideal_sectors) == SHAPES[text]


@pytest.mark.parametrize("text", SHARED)
def test_lanes_take_turns_at_a_bank(text):
    found = traffic(text)
    assert (found.waves, found.ideal_waves, found.requests) == (SHARED[text], 1, 0)


def test_only_lanes_that_take_part_in_an_access_are_active():
    assert traffic("keep = x[0];")[-2:] == traffic("keep = tile[i];")[-2:] == (1, 32)
    assert traffic("if (i % 2) keep = x[i]; else x[32 + i] = 0;")[-2:] == (2, 32)
    assert traffic("keep = x[i];", blocks=3, threads=1)[-2:] == (3, 3)


def test_a_broadcast_moves_its_sector():
    found = traffic("keep = x[0];")
    assert (found.broadcasts, found.loaded) == (1, 32)


def test_an_atomic_is_one_store():
    found = traffic("keep = atomicMax(x + 2 * i, 1u);")
    assert (found.loaded, found.stored) == (0, 256)


def test_a_sector_is_moved_once_for_each_block():
    found = traffic("x[i] = __ldg(x + 32 + i) + __ldg(x + 64 + i);", blocks=3, threads=64)
    assert (found.launches, found.requests, found.bytes) == (1, 18, 18 * 128)
    assert (found.loaded, found.stored) == (3 * 256, 3 * 128)


def test_only_loads_that_need_no_other_are_in_flight_together():
    bodies = (
        "uint4 a = x[i], b = x[i + 32]; *out = a.x * a.y * a.z * a.w * b.x * b.y * b.z * b.w;",
        "*out = x[x[x[i].x].x].x;",
    )
    head = "__global__ void k(uint4 *x, unsigned *out) { int i = threadIdx.x;"
    cubins = [nvrtc.compile_source(f"{head} {body} }}", counting.ARCH).cubin for body in bodies]
    assert sass.loads(cubins, counting.ARCH) == [(16, 32), (4, 4)]
