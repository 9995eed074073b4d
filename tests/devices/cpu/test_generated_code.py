import re
from dataclasses import replace

import numpy as np
import pytest
from devices.cpu.forcing import TARGETS
from kernel_text import kernel

import vyre as vy
from vyre import ir
from vyre.conform import generator
from vyre.devices.cpu import jit
from vyre.devices.cpu.codegen import generate
from vyre.devices.cpu.target import Target
from vyre.devices.reference.backend import ReferenceBackend
from vyre.runtime.device import Device

AVX2 = Target(TARGETS["avx"].triple, "x86-64", TARGETS["avx"].features + ",+avx2,+fma")
ELF_MACHINES = {"sse2": 62, "avx512": 62, "aarch64": 183}

SCALE = "out[i] = x[i] * x[i] + x[i]"
ESCAPE = """
z, steps = x[i], 0
while z < 4 and steps < 99:
    z, steps = z * z + x[i], steps + 1
out[i] = f32(steps)
"""
HALVING = """
z, steps = x[i], 0
while z > 1:
    z, steps = z // 2, steps + 1
out[i] = i64(steps)
"""
ROW_SUM = """
total = 0
for k in range(x[i], x[i + 1]):
    total += x[x[k]]
out[i] = total
"""
SEARCH = """
low, high, key = 0, len(x), out[i]
while low < high:
    middle = (low + high) // 2
    low, high = (middle + 1, high) if x[middle] < key else (low, middle)
out[i] = low
"""


def variant_of(main, grid, *args):
    class Recorder(ReferenceBackend):
        def compile(self, variant):
            found.append(variant)
            return super().compile(variant)

    found = []
    with Device("reference", Recorder(0)):
        main.inspect(grid, *args)
    return found[0]


def generated(body, target=AVX2, dtype="f4", options=""):
    main = kernel("x: In, out: InOut", "i = vy.global_id()\n" + body, "", options)
    return generate(variant_of(main, 192, np.zeros(8, dtype), np.zeros(8, dtype)), target)


@pytest.mark.parametrize("body", [SCALE, ESCAPE], ids=["straight", "divergent loop"])
@pytest.mark.parametrize(
    ("target", "instruction"),
    [
        (TARGETS["sse2"], r"\bmulps\s.*%xmm"),
        (AVX2, r"vmulps\s.*%ymm"),
        (TARGETS["avx512"], r"vmulps\s.*%zmm"),
        (TARGETS["aarch64"], r"fmul\s+v\d+\.4s"),
    ],
    ids=["sse2", "avx2", "avx512", "aarch64"],
)
def test_arithmetic_fills_the_vectors_of_the_target(body, target, instruction):
    assembly = jit.assembly(generated(body, target).text, target)
    assert re.search(instruction, assembly)
    assert not re.search("fmadd|fmla", assembly)


@pytest.mark.parametrize("name", ELF_MACHINES)
@pytest.mark.parametrize("seed", range(360, 362))
def test_a_random_kernel_compiles_for_other_processors(seed, name):
    case = generator.generate(seed)
    variant = variant_of(vy.from_source(case.source), case.grid, *case.allocate()[0])
    target = Target(
        TARGETS[name].triple.split("-")[0] + "-unknown-linux-gnu",
        TARGETS[name].cpu,
        TARGETS[name].features,
    )
    code = jit.object_code(generate(variant, target, 16).text, target)
    assert (code[:4], code[18]) == (b"\x7fELF", ELF_MACHINES[name])


@pytest.mark.parametrize(("more", "gathers"), [("", False), (",+avx512fp16", True)])
def test_only_recent_avx512_gathers_in_hardware(more, gathers):
    target = replace(TARGETS["avx512"], features=TARGETS["avx512"].features + more)
    body = "z = x[i32(x[i])]\n" + "z = z * z + 1\n" * 9 + "out[i] = z"
    assert ("vgatherdps" in jit.assembly(generated(body, target).text, target)) == gathers


@pytest.mark.parametrize(("body", "is_wide"), [(SCALE, False), (ESCAPE, True)])
def test_skylake_gets_512_bits_only_for_heavy_arithmetic(body, is_wide):
    target = TARGETS["skylake"]
    assembly = jit.assembly(generated(body, target).text, target)
    assert "vmulps" in assembly
    assert ("%zmm" in assembly) == is_wide


def test_jumps_are_padded_for_skylake_alone(monkeypatch):
    target = TARGETS["skylake"]
    text = generated(ESCAPE, target).text
    padded = jit.object_code(text, target)
    monkeypatch.setattr(Target, "has_jump_erratum", False)
    assert padded != jit.object_code(text, target)


@pytest.mark.parametrize(
    ("body", "dtype", "options", "width"),
    [
        (SCALE, "f4", "", 16),
        (SCALE, "f8", "", 8),
        (SCALE, "u1", "", 32),
        (SCALE, "f4", "workgroup=12", 4),
        ("out[i] = vy.subgroup_sum(x[i])", "f8", "workgroup=64", 32),
        ("vy.atomic_add(out, x[i], 1)", "i4", "", 1),
        ("print(x[i])", "f4", "", 1),
        (HALVING, "i8", "", 16),
        (ESCAPE, "f4", "", 16),
        (SEARCH, "i4", "", 32),
        (SEARCH.replace("x[middle]", "middle * middle"), "i4", "", 16),
    ],
)
def test_the_width_suits_the_kernel(body, dtype, options, width):
    assert generated(body, AVX2, dtype, options).schedule.width == width


@pytest.mark.parametrize(("step", "rows"), [("t + x[i, k]", 8), ("math.tanh(t + x[i, k])", 16)])
def test_avx512_walks_more_rows_at_once_only_for_heavy_arithmetic(step, rows):
    body = f"i, t = vy.global_id(), 0.0\nfor k in range(x.shape[1]):\n  out[i, k] = t = {step}"
    arrays = np.zeros((2, 8, 8), "f4")
    variant = variant_of(kernel("x: In, out: Out", body), 8, *arrays)
    assert generate(variant, TARGETS["avx512"]).schedule.width == rows


@pytest.mark.parametrize(("target", "streams"), [(AVX2, True), (TARGETS["aarch64"], False)])
def test_an_output_may_be_streamed_on_x86_and_is_then_fenced(target, streams):
    main = kernel("out: Out[f32]", "out[vy.global_id()] = 1.0")
    assembly = jit.assembly(generate(variant_of(main, 8, np.zeros(8, "f4")), target).text, target)
    assert ("movnt" in assembly, "sfence" in assembly) == (streams, streams)


def test_a_maximum_that_changes_nothing_keeps_its_place_among_atomics_on_aarch64():
    """ldapr, unlike ldar, may pass an earlier atomic. An emulator on x86 would never show it."""
    target = Target(TARGETS["aarch64"].triple, "neoverse-v2", "")
    body = "vy.atomic_add(out, 0, 1)\nvy.atomic_max(out, 1, x[i])"
    assembly = jit.assembly(generated(body, target, "i4").text, target)
    assert set(re.findall(r"\blda\w+", assembly)) == {"ldaddal", "ldar"}


def test_a_streaming_kernel_prefetches_each_row_that_it_reads_once():
    body = (
        "i, j = vy.global_id(0), vy.global_id(1)\nout[i, j] = x[i, j] + x[i, j + 1] + x[i + 1, j]"
    )
    arrays = np.zeros((9, 9), "f4"), np.zeros((8, 8), "f4")
    text = generate(variant_of(kernel("x: In, out: Out", body), (8, 8), *arrays), AVX2).text
    assert text.count("call void @llvm.prefetch") == 2
    assert re.search(r"vmovntps\s+%ymm", jit.assembly(text, AVX2))


def test_quiet_checks_do_not_make_an_uneven_loop_gather():
    patterns = [pattern for _, pattern in generated(ROW_SUM, AVX2, "i4", 'checks="quiet"').accesses]
    assert "scalar" in patterns and "gather" not in patterns


def test_a_loop_that_only_counts_blends_nothing_in_its_iterations():
    def blends(body):
        return generated(body, dtype="i8").text.count("select <")

    assert blends(HALVING) < blends(HALVING.replace("steps + 1", "steps * 3 + 1"))


def test_a_long_kernel_is_cut_into_functions_of_bounded_size():
    def longest_function(statements):
        text = generated("z = x[i]\n" + "z = z * z + 1\n" * statements + "out[i] = z").text
        return max(function.count("fmul") for function in text.split("define "))

    assert longest_function(2000) == longest_function(1000) < 200


def test_a_loop_polls_sooner_if_it_holds_a_long_branch():
    def fuel_per_iteration(statements):
        body = "z = x[i]\nwhile z > 0:\n  if z < 9:\n" + "    z = z * z + 1\n" * statements
        text = generated(body + "out[i] = z").text
        return max(map(int, re.findall(r"= sub i64 %v\d+, (\d+)\nstore", text)))

    assert fuel_per_iteration(1000) > 5 * fuel_per_iteration(20)


def test_inspect_shows_the_code_and_how_each_line_reaches_memory():
    body = """
    i = vy.global_id()
    z = x[0] + x[i]
    z += x[99 - i] * x[2 * i]
    z += x[order[i]]
    for k in range(100):
        z = z * z + 1
    out[order[i]] = z
    """
    main = kernel("x: In[f32], order: In[i32], out: Out[f32]", body)
    out = np.zeros(4, "f4")
    listing = main.inspect(4, np.ones(100, "f4"), np.arange(4, dtype="i4"), out)
    assert [(a.line, a.array, a.pattern) for a in listing.accesses] == [
        (4, "x", "uniform"),
        (4, "x", "consecutive"),
        (5, "x", "reversed"),
        (5, "x", "interleaved"),
        (6, "order", "consecutive"),
        (6, "x", "gather"),
        (9, "out", "scatter"),
    ]
    assert [(a.line, a.operation) for a in listing.gathers] == [(6, "load"), (9, "store")]
    assert ":6: load x: gather" in str(listing)
    assert ir.parse(listing.ir).name == "main"
    assert f"fmul <{listing.width} x float>" in listing.source
    assert "kernel:" in listing.assembly
    assert not out.any()


def test_a_strided_argument_is_gathered():
    main = kernel("x: In[f32], out: Out[f32]", "i = vy.global_id()\nout[i] = math.exp(x[i])")
    x, out = np.ones(8, "f4"), np.ones(4, "f4")
    assert "x" not in [access.array for access in main.inspect(4, x, out).gathers]
    assert "x" in [access.array for access in main.inspect(4, x[::2], out).gathers]


@pytest.mark.parametrize("name", ["sse2", "aarch64"])
def test_a_processor_whose_features_are_unknown_still_compiles(name):
    target = Target(TARGETS[name].triple, "", "")
    assert "poll" in jit.assembly(generated(ESCAPE, target).text, target)


def test_a_ballot_of_bytes_keeps_its_mask_in_bytes():
    body = "out[vy.group_id()] = vy.subgroup_ballot(x[i] - 48 <= 9)"
    main = kernel("x: In, out: Out", "i = vy.global_id()\n" + body, "", "workgroup=32")
    variant = variant_of(main, 64, np.zeros(64, "u1"), np.zeros(2, "u4"))
    assembly = jit.assembly(generate(variant, AVX2).text, AVX2)
    assert "vpmovmskb" in assembly and "vpmovsxbd" not in assembly


def test_a_prefetch_does_not_keep_a_loop_from_using_vectors():
    body = "i = vy.global_id()\nfor k in range(x.shape[1]):\n"
    body += "    vy.prefetch(x, (i + 1, k))\n    out[i, k] = x[i, k] * 2"
    arrays = np.zeros((8, 99), "f4"), np.zeros((8, 99), "f4")
    text = generate(variant_of(kernel("x: In, out: Out", body), 8, *arrays), AVX2).text
    assert "call void @llvm.prefetch" in text and "\nwhole" in text
