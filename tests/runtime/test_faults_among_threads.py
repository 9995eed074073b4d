from concurrent.futures import ThreadPoolExecutor

import pytest
from runtime.samples import increment

import vyre as vy


@pytest.mark.parametrize("gpu", ["cuda", "webgpu"])
def test_a_thread_whose_launch_was_cancelled_hears_of_the_fault(gpu, request):
    gpu = request.getfixturevalue(gpu)
    mine, theirs = gpu.zeros(1), gpu.zeros(1)
    with ThreadPoolExecutor(1) as other, ThreadPoolExecutor(1) as idle:
        idle.submit(increment[1], theirs).result()
        gpu.synchronize()
        increment[2](mine)
        other.submit(increment[1], theirs).result()
        with pytest.raises(vy.KernelFault):
            gpu.synchronize()
        assert idle.submit(theirs.numpy).result() == 1
        with pytest.raises(IndexError, match="Another thread"):
            other.submit(theirs.numpy).result()
        assert other.submit(theirs.numpy).result() == theirs.numpy() == 1
