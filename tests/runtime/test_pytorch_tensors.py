"""What a tensor knows and DLPack does not say."""

import sys

import numpy as np
import pytest
import torch
from runtime.samples import assert_same, double, floats, increment, refused
from torch.autograd import forward_ad

import vyre as vy
from vyre import In, Out, f32


@vy.program
def plus_one(x):
    return x + 1


@vy.program
def add_one(x):
    x += 1


@vy.program
def views(x):
    return x, x[1:], x[::-1], np.broadcast_to(x, (2, len(x)))


def backward_after(use, saved):
    weight = torch.ones(saved.shape, requires_grad=True)
    loss = (weight * saved).sum()
    use(saved)
    loss.backward()
    return weight.grad


WRITES = {
    "kernel": increment[4],
    "parameter": lambda saved: increment[4](torch.nn.Parameter(saved, requires_grad=False)),
    "returned view": lambda saved: views(saved)[1].add_(1),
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


def test_so_is_a_write_to_a_complex_tensor():
    for _ in range(2):
        add_one(z := torch.zeros(4, dtype=torch.complex64))
        assert z._version > 0


def test_a_read_of_such_a_tensor_is_not(device):
    for out in floats(4), floats(4):
        assert backward_after(lambda x, out=out: double[4](x, out), torch.ones(4)).sum() == 4
        assert out.tolist() == [2] * 4


@vy.kernel
def copy_matrix(x: In[f32], out: Out[f32]):
    i, j = vy.global_id(0), vy.global_id(1)
    out[i, j] = x[i, j]


@vy.kernel
def doubled(x: In, out: Out):
    out[vy.global_id()] = x[vy.global_id()] * 2


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.complex64])
def test_small_floats_and_complex_tensors_have_a_shortcut_that_keeps_the_checks(dtype):
    whole = (torch.arange(12) * (1 + 2j if dtype.is_complex else 0.3)).to(dtype)
    for x in whole[:4], whole[1::3]:
        for _ in range(2):
            doubled[4](x, out := torch.zeros(4, dtype=dtype))
        version, called = out.zero_()._version, []
        sys.setprofile(lambda frame, *_, called=called: called.append(frame.f_code.co_name))
        doubled[4](x, out)
        sys.setprofile(None)
        assert "_launch" not in called and torch.equal(out, x * 2) and out._version > version
    with refused("VY0305"):
        doubled[4](whole[:4], whole[1:5])
    for lazy in [x._neg_view(), x.conj()][: 1 + dtype.is_complex]:
        with refused("VY0302", "clone"):
            doubled[4](lazy, out)
    doubled[4](x=out, out=out)
    assert torch.equal(out, x * 4)


def test_a_repeated_launch_on_tensors_runs_no_python():
    wide = torch.arange(48.0).reshape(4, 12)
    for x, out in [
        (wide[1:3, 2:5], torch.zeros(2, 3)),
        (wide[::2, ::4], torch.zeros(3, 2).T),
        (wide[3, 1:4].expand(2, 3), np.zeros((2, 3), np.float32)),
    ]:
        (launch := copy_matrix[2, 3])(x, out)
        out[:], launch, called = 0, copy_matrix[2, 3], []
        sys.setprofile(lambda _, event, __, called=called: called.append(event))
        launch(x, out)
        sys.setprofile(None)
        assert "call" not in called and out.tolist() == x.tolist()


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")  # Forward mode calls it.
def test_a_repeated_launch_refuses_all_that_a_first_one_does():
    x, out = torch.ones(2, 3), torch.zeros(3, 3)
    for target in out[:2], out[:2].T.contiguous().T:
        copy_matrix[2, 3](x, target)
    negated = torch.ones(2, 3)._neg_view()
    for bad in x.double(), x.int(), x.clone().requires_grad_(), x.to_sparse(), negated:
        with refused("VY0302"):
            copy_matrix[2, 3](bad, out[:2])
    with refused("VY0302", "gradients"), forward_ad.dual_level():
        copy_matrix[2, 3](forward_ad.make_dual(x, x.clone()), out[:2])
    for bad in x.to("meta"), x[0]:
        with pytest.raises(vy.Error):
            copy_matrix[2, 3](bad, out[:2])
    for source, target in (out[1:], out[:2]), (x, out[0].expand(2, 3)):
        with refused("VY0305"):
            copy_matrix[2, 3](source, target)
    with pytest.raises(IndexError):
        copy_matrix[2, 3](x[:1], out[:2])


def test_a_program_given_a_tensor_returns_tensors(host_device):
    @vy.program
    def summary(x, y):
        return {"sum": x + y, "most": x.max(), "count": len(x), "half": x.astype(np.float16)}

    x = torch.tensor([1.0, 2.0])
    for _ in range(2):
        found = summary(x, floats(2))
        assert found.pop("count") == 2
        expected = {"sum": x + torch.arange(2), "most": x.max(), "half": x.half()}
        torch.testing.assert_close(found, expected)
    assert type(summary(x.numpy(), floats(2))["sum"]) is np.ndarray
    assert type(summary(x, host_device.array(floats(2)))["sum"]) is vy.Array


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.complex64])
def test_a_returned_view_shares_memory_if_a_tensor_can_show_it(dtype):
    x = torch.arange(6).to(dtype)[2:]
    for _ in range(2):
        same, tail, backwards, repeated = views(x)
        assert same is x and tail.data_ptr() == x[1:].data_ptr()
        torch.testing.assert_close((tail, backwards, repeated), (x[1:], x.flip(0), x.repeat(2, 1)))
        torch.testing.assert_close(plus_one(x), x + 1)


def test_a_repeated_call_sees_which_tensors_are_the_same():
    @vy.program
    def shift(x, y):
        x += 1
        y *= 2

    for _ in range(2):
        shift(x := torch.ones(3), y := torch.ones(3))
        shift(x, x)
        assert (x.tolist(), y.tolist()) == ([6] * 3, [2] * 3)
        with refused("VY0305"):
            shift(x[1:], x[:-1])
        with refused("VY0302", "gradients"):
            shift(x, y.requires_grad_())


def test_an_artifact_and_its_cache_return_tensors():
    x = torch.arange(8.0)
    artifact = vy.compile(plus_one, x)
    for call in artifact, artifact.cached():
        torch.testing.assert_close([call(x), call(x[::2])], [x + 1, x[::2] + 1])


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


@pytest.mark.parametrize("dtype", "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8".split())
def test_a_tensor_of_any_type_and_layout_is_read_right(host_device, dtype):
    host = np.arange(24).reshape(4, 6).astype(dtype)
    for view in host, host.T, host[1:, ::2], host[:0], host[2, 3, ...]:
        assert_same(host_device.array(torch.from_numpy(view)), view)


def test_a_tensor_that_is_not_plain_memory_is_refused(host_device):
    plain = torch.ones(4)
    for tensor in plain.to(torch.float8_e5m2), plain.to_sparse(), plain.clone().requires_grad_():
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
