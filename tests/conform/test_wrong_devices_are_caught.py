"""Each device here is the CPU with one mistake, of a kind that a real device has made."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from conforming import results

import vyre as vy
from vyre.cli.main import main
from vyre.conform import checks
from vyre.devices.cpu.backend import CpuBackend
from vyre.errors import Code
from vyre.ir import ops
from vyre.ir.nodes import Const
from vyre.ir.rewriter import Rewriter
from vyre.ir.types import F32, I32, U32
from vyre.runtime import registry
from vyre.runtime.device import Device
from vyre.runtime.steps import Fill
from vyre.runtime.variant import Variant


def lowering(code, wrongly):
    """`wrongly` takes a builder and the operands, and returns None to leave the operation be."""

    class Mistake(Rewriter):
        def rewrite(self, op):
            made = wrongly(self, *self.all(op.args)) if op.code is code else None
            return super().rewrite(op) if made is None else [made][: len(op.results)]

    class Wrong(CpuBackend):
        def compile(self, variant):
            kernel = Mistake().run(variant.inlined)
            return super().compile(Variant(kernel, variant.contiguous, variant.aliases))

    return Device("wrong", Wrong(0))


def shift_wraps(b, x, count):
    if x.type is U32:
        return b.emit(ops.SHL, x, b.emit(ops.AND, count, Const(U32, 31)))


def min_drops_nan(b, x, y):
    return b.emit(ops.SELECT, b.emit(ops.LT, x, y), x, y)


def fma_rounds_twice(b, x, y, z):
    return b.emit(ops.ADD, b.emit(ops.MUL, x, y), z)


def divides_by_reciprocal(b, x, y):
    return b.emit(ops.MUL, x, b.emit(ops.DIV, Const(x.type, 1.0), y))


def shuffles_within_16(b, x, lane):
    return b.emit(ops.SUBGROUP_SHUFFLE, x, b.emit(ops.AND, lane, Const(lane.type, 15)))


def xor_is_or(b, x, y):
    return b.emit(ops.OR, x, y) if x.type is I32 else None


@pytest.mark.parametrize(
    ("code", "wrongly", "section", "match", "failing"),
    [
        (ops.SHL, shift_wraps, "operations", "of u32", "shl of u32"),
        (ops.MIN, min_drops_nan, "operations", "of f32", "min of f32"),
        (ops.FMA, fma_rounds_twice, "operations", "of f64", "fma of f64"),
        (ops.DIV, divides_by_reciprocal, "math", "atanh of f32", "atanh of f32"),
        (ops.SUBGROUP_SHUFFLE, shuffles_within_16, "collectives", "of u8", "subgroups of u8"),
        (ops.ASSERT, lambda *_: (), "launches", "assertion", "a failed assertion"),
        (ops.BARRIER, lambda *_: (), "launches", "two subgroups", "a barrier for two subgroups"),
        (ops.POPCOUNT, lambda b, x: b.emit(ops.CTZ, x), "library", "bitsets", "bitsets"),
    ],
)
def test_a_wrong_lowering_fails_its_check(code, wrongly, section, match, failing, monkeypatch):
    monkeypatch.setattr("vyre.conform.shrinking._MAX_TRIALS", 1)
    found = results(lowering(code, wrongly), section, match=match)
    failed = {result.name for result in found if result.status == "failed"}
    assert failing in failed
    assert section != "operations" or failed == {failing}


def test_a_mistake_that_only_a_large_grid_shows_is_caught(monkeypatch, capsys):
    def wraps(b):
        return b.emit(ops.AND, b.emit(ops.GLOBAL_ID, attr=0), Const(I32, 0xFFFF))

    monkeypatch.setitem(registry._opened, "wrong", lowering(ops.GLOBAL_ID, wraps))
    options = ["conform", "--device", "wrong", "--only", "large", "--match", "element-wise on u8"]
    assert main([*options, "--size", "65536"]) == 0
    assert main([*options, "--size", "65600"]) == 1
    printed = capsys.readouterr().out
    assert "with a grid of 65,600" in printed and "on u8' --size 65600" in printed


def test_memory_that_is_not_zeroed_is_caught():
    class Wrong(CpuBackend):
        def step(self, step):
            super().step(step._replace(byte=1) if isinstance(step, Fill) else step)

    (result,) = results(Device("wrong", Wrong(0)), "arrays", match="copies of u8")
    assert result.status == "failed" and "zeros" in result.detail


def test_a_compiler_that_raises_fails_no_other_operation():
    def give_up(b, x):
        raise NotImplementedError("no clz yet")

    found = results(lowering(ops.CLZ, give_up), "operations", match="of u8")
    failed = [(result.name, result.detail) for result in found if result.status == "failed"]
    names = "all operations of u8 in one kernel", "clz of u8"
    assert failed == [(name, "NotImplementedError: no clz yet") for name in names]


def test_a_compiler_that_raises_only_on_a_long_kernel_is_caught():
    class Wrong(CpuBackend):
        def compile(self, variant):
            assert len(variant.inlined.params) < 10, "too many arrays"
            return super().compile(variant)

    found = results(Device("wrong", Wrong(0)), "operations", match="s of u8")
    assert {result.name: result.status for result in found} == {
        "constants of u8": "passed",
        "all operations of u8 in one kernel": "failed",
        "abs of u8": "passed",
    }


def test_a_limit_that_the_capabilities_state_is_no_failure():
    backend = CpuBackend(0)
    backend.capabilities = replace(backend.capabilities, max_workgroup=32)
    (result,) = results(Device("small", backend), "collectives", match="atomics on u8")
    assert (result.status, result.detail) == (
        "unsupported",
        "the workgroup is 64, and small allows 32",
    )


@pytest.mark.parametrize(
    ("section", "match"),
    [
        ("arrays", "batches"),
        ("operations", "sqrt of f32"),
        ("collectives", "subgroups of u8"),
        ("kernels", ""),
        ("programs", ""),
        ("library", "weighted bincount"),
    ],
)
def test_only_a_lack_that_the_capabilities_state_is_unsupported(section, match, monkeypatch):
    def refuse(b, *operands):
        raise vy.UnsupportedError(Code.UNSUPPORTED, "not yet", "wait.")

    monkeypatch.setattr("vyre.conform.shrinking._MAX_TRIALS", 1)
    device = lowering(ops.GLOBAL_ID, refuse)
    (result,) = results(device, section, range(1), match)
    assert result.status == "failed" and "not yet" in result.detail
    stated = replace(device.capabilities, missing_operations=frozenset(["global_id"]))
    monkeypatch.setattr(device.backend, "capabilities", stated)
    assert [each.status for each in results(device, section, range(1), match)] == ["unsupported"]


def test_true_must_be_stored_as_one():
    with pytest.raises(checks.Disagreement, match="is 255, not 1"):
        checks.expect(np.uint8([0, 255]).view(bool), [False, True], "lt")


def test_the_error_of_a_float_is_counted_in_ulp():
    tiny = np.finfo("f4").smallest_subnormal
    expected = np.float32([1, 0.0, tiny, np.nan, np.nan, 1])
    found = np.float32([1 + 3 * 2**-23, -0.0, -tiny, -np.nan, 1, 1])
    assert checks.ulps_apart(expected, found).tolist() == [3, 1, 3, 0, np.inf, 0]


def test_the_command_reports_a_seed_and_a_small_kernel_that_shows_the_mistake(monkeypatch, capsys):
    wrong = lowering(ops.XOR, xor_is_or)
    monkeypatch.setitem(registry._opened, "wrong", wrong)
    assert main("conform --device wrong --only kernels --seed 53 --kernels 1".split()) == 1
    printed = capsys.readouterr().out
    source = re.search(r"^    @vy\..*?(?=^    #)", printed, re.M | re.S)[0]
    assert "^" in source and source.count("\n") < 15
    assert "vyre conform --device wrong --only kernels --seed 53 --kernels 1" in printed
    assert re.search(r"^kernels +0 +1 +0$", printed, re.M)


def test_json_has_every_check_and_the_worst_error(monkeypatch, capsys):
    off = lowering(ops.SQRT, lambda b, x: b.emit(ops.MUL, b.emit(ops.SQRT, x), Const(F32, 2.0)))
    monkeypatch.setitem(registry._opened, "wrong", off)
    options = ["conform", "--only", "operations", "--match", "sqrt of f32", "--json"]
    assert main([*options, "--device", "wrong"]) == 1
    report = json.loads(capsys.readouterr().out)
    assert (report["failed"], report["worst_ulps"]) == (1, 2**23)
    assert "sqrt" in vy.ir.to_text(vy.ir.parse(report["checks"][0]["kernel"]))
    assert main(options) == 0
    assert json.loads(capsys.readouterr().out)["worst_ulps"] == 0


@pytest.mark.parametrize("options", ["--match nothing-has-this", "--device nonesuch"])
def test_a_run_that_checks_nothing_is_no_success(options, capsys):
    assert main(["conform", *options.split()]) == 2
    assert "Fix:" in capsys.readouterr().err
