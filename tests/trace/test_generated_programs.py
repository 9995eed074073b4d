"""Random programs, against NumPy. `VYRE_TEST_ALL=1` compiles many more of them."""

import os

import pytest
from numpy_programs import generator, statements

from vyre.array import interpret

MORE = 200 if os.environ.get("VYRE_TEST_ALL") else 0


@pytest.mark.parametrize(
    ("generate", "run", "seeds"),
    [
        (generator.generate, interpret, range(10)),
        (generator.generate, None, range(10, 12 + MORE)),
        (statements.generate, interpret, range(4)),
        (statements.generate, None, range(4, 5 + MORE)),
    ],
    ids=["arrays", "arrays-compiled", "integers", "integers-compiled"],
)
def test_random_programs_give_what_numpy_gives(generate, run, seeds):
    compared = [generator.check(seed, run, seed % 3 > 0, generate) for seed in seeds]
    assert sum(compared) >= len(seeds)
