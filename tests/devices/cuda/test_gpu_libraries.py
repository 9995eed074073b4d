"""Arrays of real GPU libraries, which the stand-in driver cannot run."""

import pytest
from devices.cuda import stand_in, wiring
from devices.cuda.samples import copy, numbers, scale

import vyre as vy

pytestmark = pytest.mark.gpu


def need_a_gpu():
    if not wiring.real_gpu():
        pytest.skip("needs a real GPU")


def library(name):
    need_a_gpu()
    return pytest.importorskip(name)


@pytest.fixture
def torch():
    torch = library("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA build of PyTorch")
    return torch


def test_pytorch_tensors_are_shared_both_ways(cuda, torch):
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor = torch.arange(6, dtype=torch.int32, device="cuda") * 2
        scale[3](tensor[::2], 1, 1)
        assert tensor.tolist() == [1, 2, 5, 6, 9, 10]
    a = cuda.array(numbers(3))
    torch.from_dlpack(a).add_(1)
    torch.cuda.synchronize()
    assert a.numpy().tolist() == [1, 2, 3]


@pytest.mark.parametrize("has_own_stream", [False, True])
def test_a_launch_follows_pytorchs_slow_work(cuda, torch, has_own_stream):
    with torch.cuda.stream(torch.cuda.Stream() if has_own_stream else None):
        scale[3](tensor := torch.zeros(3, dtype=torch.int32, device="cuda"), 1, 0)
        tensor.add_(1)
        torch.cuda._sleep(200_000_000)
        tensor.add_(1)
        scale[3](tensor, 5, 0)
        assert tensor.tolist() == [10] * 3


@pytest.mark.parametrize("consumer", ["from_dlpack", "as_tensor"])
def test_pytorchs_slow_work_on_a_dropped_export_comes_first(cuda, torch, consumer):
    a = cuda.array(numbers(3))
    scale[3](a, 1, 0)
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        tensor = getattr(torch, consumer)(a[:]).add_(1)
        torch.cuda._sleep(1_000_000_000)
        tensor.add_(1)
    del tensor
    scale[3](a, 5, 0)
    assert not stream.query()
    assert a.numpy().tolist() == [10, 15, 20]


@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_a_consumer_of_the_interface_counts_and_hasattr_does_not(cuda, name):
    a = cuda.array(numbers(3))
    assert hasattr(a, "__cuda_array_interface__") and not a._memory.block.exported
    theirs = getattr(library(name), "as_tensor" if name == "torch" else "asarray")(a)
    assert a._memory.block.exported
    scale[3](a, 2, 1)
    assert theirs.tolist() == [1, 3, 5]


def test_pytorch_learns_of_a_write_to_a_tensor_that_it_saved(cuda, torch):
    weight = torch.ones(3, device="cuda", requires_grad=True)
    saved = torch.ones(3, device="cuda")
    loss = (weight * saved).sum()
    vy.program(lambda x: x + 1)(saved, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_tensor_with_a_pending_negation_is_refused(cuda, torch):
    imaginary = torch.tensor([1 + 2j, 3 + 4j], device="cuda").conj().imag
    with pytest.raises(vy.ArgumentError, match="clone"):
        cuda.array(imaginary)
    assert cuda.array(imaginary.clone()).numpy().tolist() == [-2, -4]


def test_pytorch_is_never_given_a_negative_stride(cuda, torch):
    for take in torch.from_dlpack, torch.as_tensor:
        with pytest.raises(BufferError, match="runs backwards"):
            take(cuda.array(numbers(3))[::-1])


def test_cupy_arrays_are_shared_both_ways(cuda):
    cupy = library("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        array = cupy.arange(6, dtype=cupy.int32) * 2
        scale[3](array[::2], 1, 1)
        assert array.tolist() == [1, 2, 5, 6, 9, 10]
    a = cuda.array(numbers(3))
    assert cupy.asarray(a).data.ptr == cupy.from_dlpack(a).data.ptr
    assert cupy.asarray(a).tolist() == [0, 1, 2]


def test_jax_arrays_are_read_in_place(cuda, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = library("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("needs a CUDA build of JAX")
    out, uploads = cuda.empty(3, "i4"), cuda.stats.uploads
    copy[3](theirs := jax.numpy.arange(3, dtype="int32") + 1, out)
    with pytest.raises(vy.ArgumentError, match="read-only"):
        scale[3](theirs, 2, 0)
    assert cuda.stats.uploads == uploads
    assert jax.numpy.from_dlpack(out).tolist() == [1, 2, 3]


_LOSE_AND_REOPEN = """
import vyre as vy
from devices.cuda.samples import numbers, scale

lost = vy.device("cuda")
old, wild = lost.array(numbers(4)), lost.array(numbers(4))
wild._memory.block.buffer, wild._memory.block.pool = 4096, None
scale[4](wild, 1, 0)
for use in lost.synchronize, old.numpy, lambda: vy.device("cuda").array(numbers(2)):
    try:
        scale[2](new := use(), 2, 1)
        print(new.numpy())
    except vy.DeviceError as error:
        print(error.message)
"""


def test_a_gpu_that_is_lost_opens_again_or_says_that_it_cannot(cuda):
    need_a_gpu()
    done = stand_in.python("-c", _LOSE_AND_REOPEN)
    assert (done.returncode, done.stderr) == (0, "")
    *lost, reopened = done.stdout.splitlines()
    assert len(lost) == 2 and all("its arrays are lost" in line for line in lost)
    assert reopened == "[1 3]" or "cannot be opened again" in reopened
