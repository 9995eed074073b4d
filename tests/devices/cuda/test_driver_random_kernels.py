"""Random kernels through the whole device: staging, the packed parameter and the fault record."""

import pytest

from vyre.conform import compare


@pytest.mark.parametrize("seed", range(100, 120))
def test_cuda_gives_the_bits_of_the_reference(cuda, seed):
    report = compare.check_seed(seed, cuda.name)
    assert report is None, report
