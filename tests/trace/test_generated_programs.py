import pytest
from numpy_programs import generator


@pytest.mark.parametrize("first", range(0, 40, 10))
def test_random_programs_give_what_numpy_gives(first):
    seeds = range(first, first + 10)
    assert sum(generator.check(seed, speculates=seed % 3 > 0) for seed in seeds) >= 15
