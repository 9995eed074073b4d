import numpy as np
import pytest

from vyre.scanner.newlines import newlines


@pytest.mark.parametrize("places", [[], [0], [5, 8191, 8192], [299_999], range(270_000)])
@pytest.mark.parametrize("size", [10, 300_000])
def test_line_breaks_are_counted_and_the_last_is_placed(places, size):
    text = np.zeros(300_000, np.uint8)
    text[list(places)] = ord("\n")
    data = text[:size].tobytes()
    assert newlines(text[:size]) == (data.count(b"\n"), data.rfind(b"\n") + 1)
