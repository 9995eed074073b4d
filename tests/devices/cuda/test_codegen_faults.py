"""What a fault does to its own thread, its block and later launches."""

import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from devices.cuda import simulate
from devices.cuda.fiber_device import fiber_device

import vyre as vy
from vyre import In, InOut, Out, i32, u8, u32

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="the simulator needs g++")


@pytest.fixture
def fibers(tmp_path_factory):
    with fiber_device(tmp_path_factory.getbasetemp()) as entered:
        yield entered


@vy.kernel
def gather(indices: In, x: In[i32], out: Out[i32]):
    i = vy.global_id()
    out[i] = x[indices[i]]


@pytest.mark.parametrize(
    "index", [np.int8(-1), np.int32(4), np.int64(2**32), np.int64(-(2**63)), np.uint64(2**64 - 1)]
)
def test_a_fault_reports_its_line_index_and_length(fibers, index):
    out = np.full(1, 7, np.int32)
    with pytest.raises(IndexError, match="out of range for x") as caught:
        gather[1](np.array([index]), np.zeros(4, np.int32), out)
    assert (caught.value.index, caught.value.length) == (int(index), 4)
    assert "x[indices[i]]" in caught.value.location.text
    assert out[0] == 7


@pytest.mark.parametrize(
    ("size", "divisor", "limit", "error"),
    [(3, 0, 0, IndexError), (4, 0, 0, ZeroDivisionError), (4, 1, 0, AssertionError)],
)
def test_of_checks_that_share_a_branch_the_earliest_is_reported(
    fibers, size, divisor, limit, error
):
    @vy.kernel
    def risky(data: In[u8], divisor: u32, limit: i32, out: Out[u32]):
        word = vy.unpack(u32, data, 0)
        word //= divisor
        assert limit > 0
        out[5] = word

    with pytest.raises(error):
        risky[1](bytes(size), divisor, limit, np.zeros(1, np.uint32))


@pytest.fixture(params=["fibers", "cuda"])
def either(request):
    """The second is a real GPU, if there is one."""
    return request.getfixturevalue(request.param)


# Each loop writes to memory, or NVIDIA's compiler might remove it.
@vy.kernel(workgroup=96)
def waits_at_a_barrier(x: In[i32], culprit: i32, turns: Out[i32]):
    done = vy.shared(i32, 1)
    if vy.global_id() == culprit:
        done[0] = 1 + x[culprit]
    vy.barrier()
    seen = done[0]
    while seen == 0:
        turns[vy.global_id()] = 1


@vy.kernel(workgroup=96)
def waits_for_its_warp(x: In[i32], culprit: i32, turns: Out[i32]):
    mine = 1
    if vy.global_id() == culprit:
        mine += x[culprit]
    total = vy.subgroup_sum(mine)
    vy.barrier()
    while total != 32:
        turns[vy.global_id()] = 1


@vy.kernel(workgroup=96)
def waits_for_an_atomic(x: In[i32], culprit: i32, turns: Out[i32]):
    done = vy.shared(i32, 1)
    if vy.global_id() == culprit:
        vy.atomic_add(done, 0, 1 + x[culprit])
    while vy.atomic_add(done, 0, 0) == 0:
        pass


@vy.kernel(workgroup=96)
def waits_in_nested_loops(x: In[i32], culprit: i32, turns: Out[i32]):
    """The lane that faults leaves three loops, and its neighbours meet in the outermost."""
    done, me = vy.shared(i32, 1), vy.local_id()
    for turn in range(culprit + 3):
        total = 0
        for j in range(me % 5 + 1):
            for k in range(me % 3 + j + 1):
                if (turn == 2) & (me == culprit):
                    total += 1 + x[culprit + k - k]
        if total > 0:
            done[0] = 1
        vy.barrier()
        if vy.subgroup_sum(total) < 0:
            turns[me] = 1
        vy.barrier()
    while done[0] == 0:
        turns[me] = 1


@pytest.mark.parametrize(
    "kernel", [waits_at_a_barrier, waits_for_its_warp, waits_for_an_atomic, waits_in_nested_loops]
)
@pytest.mark.parametrize("culprit", [1, 40, 95])
def test_a_block_does_not_wait_for_a_thread_that_faulted(either, kernel, culprit):
    turns = np.zeros(96, np.int32)
    kernel[96](np.zeros(96, np.int32), culprit, turns)
    with pytest.raises(IndexError) as caught:
        kernel[96](np.zeros(1, np.int32), culprit, turns)
    assert caught.value.index == culprit
    assert not turns.any()


def test_a_block_does_not_wait_for_another_that_faulted(either):
    @vy.kernel(workgroup=32)
    def waits(x: In[i32], done: InOut[i32]):
        if vy.global_id() == 0:
            vy.atomic_add(done, 0, 1 + x[1])
        while vy.atomic_add(done, 0, 0) == 0:
            pass

    waits[128](np.zeros(2, np.int32), np.zeros(1, np.int32))
    with pytest.raises(IndexError, match="index 1 "):
        waits[128](np.zeros(1, np.int32), np.zeros(1, np.int32))


@vy.kernel(workgroup=32, checks="quiet")
def later(x: InOut[i32]):
    if vy.local_id() == 0:
        x[0] = 5
    vy.barrier()
    while vy.atomic_add(x, 1, 0) == 0:
        pass


def test_a_queued_launch_does_not_wait_for_what_a_faulty_one_left_unwritten(cuda):
    x, out = cuda.zeros(4, i32), cuda.zeros(1, i32)
    gather[1](cuda.array(np.int32([9])), x, out)
    later[64](x)
    with pytest.raises(IndexError, match="index 9 "):
        cuda.synchronize()
    assert not x.numpy().any()


def test_later_launches_write_nothing_and_keep_the_first_fault(fibers):
    x = np.zeros(4, np.int32)
    fibers.backend.reports_faults = False
    gather[1](np.int32([9]), x, x[:0])
    later[64](x)
    fibers.backend.reports_faults = True
    with pytest.raises(IndexError, match="index 9 "):
        gather[1](np.int32([8]), x, x[:0])
    assert not x.any()


def run_alone(body, folder):
    """One block of 64 threads of hand-written CUDA C, in a process that may abort."""
    source = f"""struct Parameters {{ int unused; }};
        extern "C" __global__ void vyre_kernel(const Parameters p) {{ {body} }}"""
    script = """if True:
        import ctypes, resource, sys
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        three, params = ctypes.c_uint * 3, (ctypes.c_char_p * 1)(bytes(4))
        ctypes.CDLL(sys.argv[1]).vyre_sim_launch(three(1, 1, 1), three(64, 1, 1), params)"""
    command = [sys.executable, "-S", "-c", script, simulate.build(source, folder)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("if (threadIdx.x < 40) __syncthreads();", "divergent barrier"),
        ("if (threadIdx.x < 32) __syncthreads();\nelse __syncthreads();", "divergent barrier"),
        ("if (threadIdx.x) __shfl_sync(~0u, 1, 0);", "divergent shuffle"),
        ("__shared__ int a[2]; atomicAdd((int *)((char *)a + 1), 1);", "misaligned"),
        ('__shared__ int a; sim::require(a == 0, "garbage");', "garbage"),
    ],
)
def test_the_simulator_aborts_on_what_a_gpu_leaves_undefined(tmp_path, body, problem):
    done = run_alone(body, tmp_path)
    assert done.returncode == -signal.SIGABRT
    assert problem in done.stderr
