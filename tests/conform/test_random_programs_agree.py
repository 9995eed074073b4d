import re
from dataclasses import replace

import pytest

from vyre.conform.programs import compare
from vyre.conform.programs.generator import generate
from vyre.conform.programs.kernels import KERNELS
from vyre.ir.nodes import Region
from vyre.lower import siblings
from vyre.optimiser import pipeline
from vyre.optimiser.outcome import Outcome, Verdict


@pytest.mark.parametrize("seed", range(12))
def test_a_plan_gives_what_the_steps_give_one_by_one(seed):
    report = compare.check_seed(seed, "reference")
    assert report is None, report


@pytest.mark.parametrize("seed", range(20, 26))
def test_so_does_the_cpu(seed):
    report = compare.check_seed(seed, "cpu")
    assert report is None, report


def test_so_does_a_gpu(cuda):
    report = compare.check_seed(1, "cuda")
    assert report is None, report


def test_the_programs_use_every_kernel_and_kind_of_step():
    used = set(re.findall(r"\w+", "".join(generate(seed).source for seed in range(300))))
    assert {*KERNELS, "while_loop", "reduce", "total", "least", "get", "put", "floordiv"} <= used
    assert {"cumsum", "T"} <= used
    assert generate(5).source == generate(5).source != generate(6).source


def test_a_wrong_optimiser_is_caught(monkeypatch, tmp_path):
    def emptied(kernel, kind):
        return Outcome(Verdict.REWRITTEN, replace(kernel, body=Region(kernel.params)))

    monkeypatch.setenv("VYRE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(pipeline, "optimised", emptied)
    report = compare.check_seed(8, "reference")
    assert "fused and optimised" in report and "optimise=False" not in report


def test_an_illegal_fusion_is_caught(monkeypatch):
    class Careless(siblings.Dependence):
        def meet_only_at_same(self, *args):
            return True

    monkeypatch.setattr(siblings, "Dependence", Careless)
    with pytest.raises(compare.KernelFault):
        compare.check_seed(10, "reference")
