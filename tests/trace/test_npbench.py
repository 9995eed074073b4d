import pytest
from numpy_programs import npbench
from numpy_programs.compare import check


@pytest.mark.parametrize("name", npbench.NAMES)
def test_a_program_gives_what_numpy_gives_and_is_traced_once_for_two_sizes(data, name):
    function, arguments = npbench.load(data, name)
    check(function, arguments(0), arguments(1))
