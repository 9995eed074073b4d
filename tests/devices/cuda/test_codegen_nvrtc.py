"""NVRTC accepts the generated source, and makes the right instructions of it. Nothing runs."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
from devices.cuda.fiber_device import fiber_device

import vyre as vy
from vyre import In, Out, f32, f64, i64, u8
from vyre.conform import collectives, operations
from vyre.conform.generator import generate
from vyre.devices.cuda import abi, binary, nvrtc
from vyre.ir.types import SCALAR_TYPES
from vyre.runtime.lru import Lru

pytest.importorskip("cuda.bindings.nvrtc", reason="needs the cuda extra")
with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(Path(__file__).parents[3])
    from benchmarks.kernels import ours as kernels
    from benchmarks.kernels import workloads

ARCHS = "sm_80", "sm_90"


def variant_of(kernel, grid, *args):
    with fiber_device(None) as device:
        kernel.inspect(grid, *args)
    return device.backend.variants[-1]


def variant_of_case(case):
    return variant_of(vy.from_source(case.source), case.grid, *case.allocate()[0])


def benchmark(name):
    workload = workloads.make(name, tiny=True)
    return variant_of(getattr(kernels, name), workload.grid, *workload.args)


def assert_compiles(variant, archs=ARCHS):
    for arch in archs:
        cubin = binary.compile_variant(variant, arch).cubin
        assert cubin.startswith(b"\x7fELF") and abi.ENTRY.encode() in cubin


@pytest.mark.parametrize("name", workloads.NAMES)
def test_the_benchmark_kernels_compile(name):
    assert_compiles(benchmark(name))


@pytest.mark.parametrize("seed", range(200, 203))
def test_random_kernels_compile(seed):
    assert_compiles(variant_of_case(generate(seed)))


@pytest.mark.parametrize("type", SCALAR_TYPES.values(), ids=str)
def test_every_atomic_and_subgroup_call_compiles(type):
    """The source is the same for all architectures, and the oldest accepts the least."""
    assert_compiles(variant_of_case(collectives.atomics(type)), ARCHS[:1])
    assert_compiles(variant_of_case(collectives.subgroups(type)), ARCHS[:1])


@pytest.mark.parametrize("type", SCALAR_TYPES.values(), ids=str)
def test_every_operation_compiles_to_exact_instructions(type):
    forms = list(operations.forms(type))
    kernel = vy.kernel(operations.applying(forms))
    arrays = [np.zeros(1, t.dtype) for t in (type, type, type, *(form.result for form in forms))]
    ptx = binary.listing(variant_of(kernel, 1, *arrays), "sm_90").assembly
    assert abi.ENTRY in ptx
    assert not re.search(r"\.(ftz|approx|full)\b", ptx)


@pytest.mark.parametrize("type", [f32, f64])
@pytest.mark.parametrize("fast_math", [False, True])
def test_only_fast_math_is_contracted(tmp_path, type, fast_math):
    @vy.kernel(fast_math=fast_math)
    def products(x: In[type], out: Out[type]):
        out[0], out[1], out[2] = x[0] * x[1] + x[2], x[1] * x[2] - x[0], x[1] - x[0] * x[2]

    x = np.array([2, 3, 5], "f4" if type is f32 else "f8")
    out = np.zeros_like(x)
    ptx = binary.listing(variant_of(products, 1, x, out), "sm_90").assembly
    assert ptx.count("fma.") == 3 * fast_math
    # The assembler may itself contract an instruction that names no rounding.
    assert not re.search(r"\b(add|sub|mul)\.f(32|64)", ptx)
    with fiber_device(tmp_path):
        products[1](x, out)
    assert out.tolist() == [11, 13, -7]


def test_saxpy_loads_both_inputs_from_read_only_memory_with_no_branch_between():
    ptx = binary.listing(benchmark("saxpy"), "sm_90").assembly
    _, between, _ = re.split(r"ld\.global\.nc\.[fb]32", ptx)[-3:]
    assert "bra" not in between
    assert ".local" not in ptx and "call" not in ptx


def test_shared_and_local_arrays_may_fill_their_limits():
    @vy.kernel(workgroup=1024)
    def full(x: In[u8], out: Out[i64]):
        odd, wide, rest = vy.shared(u8, 1), vy.shared(i64, 6143), vy.shared(u8, 7)
        own = vy.local(u8, 65536)
        i = vy.global_id()
        own[i] = vy.atomic_add(odd, 0, 1) + vy.atomic_add(rest, i % 7, 1)
        out[i] = vy.atomic_add(wide, i, 1) + own[x[i]]

    assert_compiles(variant_of(full, 1024, bytes(1024), np.zeros(1024, np.int64)), ["sm_80"])


def test_no_name_or_message_reaches_the_source():
    @vy.kernel
    def zebra(giraffe: Out[f32]):
        okapi = vy.local(f32, 2)
        assert len(giraffe) > 1, "*/ lion"
        giraffe[0] = okapi[vy.global_id()]

    source = binary.compile_variant(variant_of(zebra, 1, np.zeros(2, "f4")), "sm_90").source
    assert not re.search("zebra|giraffe|okapi|lion|#include", source)


def test_a_cubin_is_compiled_once_for_each_architecture(monkeypatch, tmp_path):
    monkeypatch.setenv("VYRE_CACHE_DIR", str(tmp_path))
    compile_source, compiled = nvrtc.compile_source, []

    def counting(source, arch):
        compiled.append(arch)
        return compile_source(source, arch)

    monkeypatch.setattr(nvrtc, "compile_source", counting)
    found = []
    for arch in ARCHS * 2:
        monkeypatch.setattr(binary, "_compiled", Lru(1))
        found.append(binary.compile_variant(benchmark("saxpy"), arch))
    assert compiled == list(ARCHS)
    assert found[2].cubin == found[0].cubin != found[1].cubin
    assert found[2].sites == found[0].sites


@pytest.mark.parametrize("arch", ["sm_35", "sm_9000", "compute_90", "sm_90 --use_fast_math", ""])
def test_an_unknown_architecture_is_refused_with_those_that_are_known(arch):
    with pytest.raises(vy.DeviceError, match=r"Fix: use one of .*sm_90"):
        binary.compile_variant(benchmark("saxpy"), arch)


def test_a_missing_nvrtc_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings.nvrtc", None)
    monkeypatch.setattr(nvrtc, "_library", nvrtc._library.__wrapped__)
    with pytest.raises(vy.DeviceError, match=re.escape("pip install '.[cuda]'")):
        nvrtc.compile_source("", "sm_90")


def test_a_failed_compilation_shows_the_log():
    with pytest.raises(vy.DeviceError, match="nonsense"):
        nvrtc.compile_source("nonsense x;", "sm_90")
