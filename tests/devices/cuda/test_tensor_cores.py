"""Products under `fast_math`. The simulator's tensor cores follow the PTX manual's layout."""

import pickle

import numpy as np
import pytest
from devices.cuda import sass

import vyre as vy
from vyre.devices.cuda import binary
from vyre.devices.cuda.backend import CudaBackend


@vy.program(fast_math=True)
def fast(a, b):
    return a @ b


exact = vy.program(lambda a, b: a @ b)
# One bit more than TF32 has, and what it is rounded to.
FINE, ROUNDED = np.float32(1 + 2**-11), np.float32(1 + 2**-10)
GREATEST = (2 - 2**-10) * 2**127  # Of TF32.


def identity(n=40):
    return np.eye(n, dtype=np.float32)


def test_operands_are_rounded_to_the_nearest_tf32(cuda):
    a = identity()
    a[0, :4] = FINE, -FINE, np.nextafter(FINE, 0), 3
    a[1, 0], a[2, 0] = np.uint32(0x7FFFFFFF).view(np.float32), np.inf
    a[3, 0] = np.uint32(0x7F800001).view(np.float32)
    a[4, :2] = np.finfo(np.float32).min, 2.0**128 - 2.0**116
    with cuda:
        found = fast(a, identity())
        assert found[0, :4].tolist() == [ROUNDED, -ROUNDED, 1, 3]
        assert np.isnan(found[[1, 3]]).all() and found[2, 0] == np.inf
        assert found[4, :3].tolist() == [-GREATEST, GREATEST, 0]
        assert fast(identity(), identity() * FINE)[7, 7] == ROUNDED


def test_other_devices_give_the_exact_product():
    with vy.device("cpu"):
        assert fast(identity() * FINE, identity())[0, 0] == FINE


def test_the_option_covers_what_a_program_calls_and_its_gradient_and_nothing_else(cuda):
    inside = vy.program(lambda a, b: exact(a, b), fast_math=True)
    beside = vy.program(lambda a, b: (fast(a, b), a @ b))
    slope = vy.grad(lambda a, b: (fast(a, b) * b.T).sum())
    a = identity() * FINE
    with cuda:
        assert inside(a, identity())[0, 0] == ROUNDED
        assert [each[0, 0] for each in beside(a, identity())] == [ROUNDED, FINE]
        assert slope(identity(), a)[0, 0] == ROUNDED * ROUNDED


def test_an_artifact_and_a_pickle_keep_the_option(cuda, tmp_path):
    a = identity() * FINE
    vy.compile(fast, a, identity(), optimise=False).save(path := tmp_path / "fast.vyre")
    copy = pickle.loads(pickle.dumps(vy.program(lambda a, b: a @ b, fast_math=True)))
    with cuda:
        assert vy.load(path)(a, identity())[0, 0] == copy(a, identity())[0, 0] == ROUNDED


def test_the_machine_code_has_the_instruction_and_wide_loads_from_shared_memory(cuda, monkeypatch):
    variants, compile = [], CudaBackend.compile
    monkeypatch.setattr(CudaBackend, "compile", lambda *a: variants.append(a[1]) or compile(*a))
    with cuda:
        vy.program(lambda a, b: -(a @ b), fast_math=True)(identity(), identity())
    (variant,) = (each for each in variants if each.kernel.workgroup)
    found = sass.instructions(binary.compile_variant(variant, "sm_90").cubin)
    assert (found["HMMA.1688.F32.TF32"], found["LDS.128"], found["FFMA"]) == (32, 12, 0)


def test_a_gpu_without_them_gets_an_artifact_too(cuda):
    vy.compile(fast, identity(), identity(), targets=["cuda:sm_75"], optimise=False)


def test_the_option_is_true_or_false():
    with pytest.raises(vy.CompileError, match="fast_math cannot be 'yes'"):
        vy.program(fast_math="yes")
