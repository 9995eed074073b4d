"""What a tensor knows and DLPack does not say."""

import numpy as np
import pytest
import torch
from runtime.samples import assert_same, double, floats, increment, refused

import vyre as vy


@vy.program
def plus_one(x):
    return x + 1


@vy.program
def add_one(x):
    x += 1


def backward_after(use, saved):
    weight = torch.ones(saved.shape, requires_grad=True)
    loss = (weight * saved).sum()
    use(saved)
    loss.backward()
    return weight.grad


WRITES = {
    "kernel": increment[4],
    "view": lambda saved: increment[2](saved[::2]),
    "program": add_one,
    "out": lambda saved: plus_one(floats(4), out=saved),
    "strided out": lambda saved: plus_one(floats(2), out=saved[::2]),
}


@pytest.mark.parametrize("write", WRITES)
def test_a_write_to_a_tensor_saved_for_backward_is_pytorchs_error(device, write):
    for _ in range(2):  # A repeated call is checked less.
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            backward_after(WRITES[write], torch.ones(4))


def test_a_read_of_such_a_tensor_is_not(device):
    out = floats(4)
    assert backward_after(lambda saved: double[4](saved, out), torch.ones(4)).tolist() == [1] * 4
    assert out.tolist() == [2] * 4


def test_a_tensor_made_for_inference_may_be_written(host_device):
    with torch.inference_mode():
        increment[4](tensor := torch.zeros(4))
    assert tensor.tolist() == [1] * 4


def test_a_pending_negation_is_refused_with_a_fix_that_keeps_it(device):
    imaginary = torch.tensor([1 + 2j, 3 + 4j]).conj().imag
    for use in device.array, plus_one, increment[2]:
        with refused("VY0302", "clone"):
            use(imaginary)
    assert plus_one(imaginary.clone()).tolist() == [-1, -3]


@pytest.mark.parametrize("dtype", "? i1 i2 i4 i8 u1 u2 u4 u8 f4 f8".split())
def test_a_tensor_of_any_type_and_layout_is_read_right(host_device, dtype):
    host = np.arange(24).reshape(4, 6).astype(dtype)
    for view in host, host.T, host[1:, ::2], host[:0], host[2, 3, ...]:
        assert_same(host_device.array(torch.from_numpy(view)), view)


def test_a_tensor_that_is_not_plain_memory_is_refused(host_device):
    plain = torch.ones(4)
    for tensor in plain.bfloat16(), plain.to_sparse(), plain.clone().requires_grad_():
        with refused("VY0302", "cannot share the memory"):
            increment[4](tensor)


def test_the_cuda_interface_offers_pytorch_no_negative_stride(cuda):
    with refused("VY0701", "runs backwards", kind=BufferError):
        assert cuda.zeros(4)[::-1].__cuda_array_interface__


def test_pytorch_is_never_given_a_negative_stride(host_device):
    backwards = host_device.array(floats(4))[::-1]
    for take in torch.from_dlpack, lambda view: torch.from_dlpack(view.__dlpack__()):
        with refused("VY0701", "runs backwards", kind=BufferError):
            take(backwards)
    assert torch.from_dlpack(host_device.array(backwards)).tolist() == [3, 2, 1, 0]
    assert np.from_dlpack(backwards).tolist() == [3, 2, 1, 0]
