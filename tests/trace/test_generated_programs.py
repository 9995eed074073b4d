from functools import partial

import pytest
from numpy_programs import generator, statements


@pytest.mark.parametrize("first", range(0, 20, 10))
def test_random_programs_give_what_numpy_gives(first):
    seeds = range(first, first + 10)
    assert sum(generator.check(seed, speculates=seed % 3 > 0) for seed in seeds) >= 15


def test_random_control_flow_on_integers_gives_what_python_gives():
    check = partial(generator.check, generate=statements.generate)
    assert sum(check(seed, speculates=seed % 3 > 0) for seed in range(10)) >= 20
