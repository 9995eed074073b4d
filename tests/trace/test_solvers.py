"""The solvers work in blocks, so they are tried on both sides of a block's edge."""

import numpy as np
import pytest

import vyre as vy


def solved(a, b):
    return np.linalg.solve(a, b), np.linalg.cholesky(a @ a.T + np.eye(len(a))), np.linalg.slogdet(a)


program = vy.program(solved)


@pytest.mark.parametrize("count", [1, 31, 32, 33, 64, 101])
def test_they_agree_with_lapack(count):
    rng = np.random.default_rng(count)
    a, b = rng.normal(size=(count, count)), rng.normal(size=(count, 3))
    for found, expected in zip(program(a, b), solved(a, b), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-9)


def test_a_singular_matrix_is_found_in_a_later_block():
    a = np.eye(40)
    a[37, 37] = 0
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        program(a, np.ones((40, 3)))
