import re

import pytest

from vyre.conform.programs import compare
from vyre.conform.programs.generator import generate
from vyre.conform.programs.kernels import KERNELS
from vyre.planner import partition
from vyre.planner.plan import Reason


@pytest.mark.parametrize("seed", [*range(40), 283, 391])
def test_a_plan_gives_what_the_steps_give_one_by_one(seed):
    report = compare.check_seed(seed, "reference")
    assert report is None, report


@pytest.mark.parametrize("seed", range(40, 46))
def test_so_does_the_cpu(seed):
    report = compare.check_seed(seed, "cpu")
    assert report is None, report


def test_so_does_a_gpu(cuda):
    report = compare.check_seed(1, "cuda")
    assert report is None, report


def test_the_programs_use_every_kernel_and_kind_of_step():
    used = set(re.findall(r"\w+", "".join(generate(seed).source for seed in range(300))))
    assert {*KERNELS, "while_loop", "reduce", "total", "least", "get", "put", "floordiv"} <= used
    assert generate(5).source == generate(5).source != generate(6).source


def test_an_illegal_fusion_is_caught(monkeypatch):
    conflict = partition.conflict

    def careless(first, second, merged):
        reason = conflict(first, second, merged)
        overlooked = reason is Reason.OTHER_INVOCATION and first.grid == second.grid
        return None if overlooked else reason

    def is_caught(seed):
        try:
            return compare.check_seed(seed, "reference")
        except compare.KernelFault:
            return True

    monkeypatch.setattr(partition, "conflict", careless)
    assert any(map(is_caught, range(20)))
