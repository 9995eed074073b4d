import pytest
from passes.lowered import reference_after

from vyre.conform.compare import differences, run
from vyre.conform.generator import generate
from vyre.passes.bytewise import unpack_bytewise
from vyre.passes.exits import split_uniform_exits
from vyre.passes.pipeline import CLEAN_UP, PASSES

EVERY_PASS = (
    *PASSES,
    lambda kernel: unpack_bytewise(kernel, lambda array: False),
    split_uniform_exits,
    *CLEAN_UP,
)


@pytest.mark.parametrize("seed", range(200, 215))
def test_a_random_kernel_stays_valid_and_gives_the_same_bits(seed):
    case = generate(seed)
    assert differences(run(case, "reference"), run(case, reference_after(EVERY_PASS))) == []
