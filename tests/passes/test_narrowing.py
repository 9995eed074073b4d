"""Unnamed integers cost 64 bits and a test only where nothing proves that they need not."""

import pytest
from passes.lowered import counts, optimised

from vyre import ir
from vyre.passes.interior import specialise_interior

SEARCH = """low, high = 0, len(x)
while low < high:
    middle = (low + high) // 2
    if x[middle] < n: low = middle + 1
    else: high = middle
y[i] = low"""


def has_64_bits(kernel):
    values = (
        v for op in kernel.body.walk() for v in op.results if v.type in (ir.I64, ir.U64, ir.F64)
    )
    return any(values)


def unnamed(body):
    return optimised("i = vy.global_id() ;" + body)


@pytest.mark.parametrize(
    "body",
    [
        SEARCH,
        "y[i] = x[i - 1] + x[i + 2]",
        "y[i] = i32(i * 7919 + n)",
        "y[i] = (i * i + 1) & 255",
        "y[i] = i // n + i % 3 * 0",
        "c = 0 ;while c < n and x[i] > c: c += 1 ;y[i] = c",
        "c = 0 ;for k in range(len(x)): c += x[k] > 0 ;y[i] = c",
        "s = 0 ;for k in range(1000): s += u8(x[k]) ;y[i] = s",
        "t = 0 ;for k in range(n): ;  for j in range(n): ;    y[t] = j ;    t += 1",
        "if i < 1000: y[i] = i * i",
        "print(f32(u8(x[i]) / 255))",
    ],
)
def test_what_provably_fits_takes_32_bits_and_no_test(body):
    kernel = unnamed(body)
    assert not has_64_bits(kernel) and counts(kernel)["assert"] == 0


@pytest.mark.parametrize(
    "body",
    [
        "print(x[i * n + 3])",
        "s = 0 ;for k in range(len(x)): s += x[k] ;print(s)",
        "s = 0 ;for k in range(i * n, i * n + n): s += x[k] ;print(s)",
        "c = 0 ;while x[0] > r * c: c += 1 ;print(c)",
    ],
)
def test_what_provably_fits_64_bits_takes_no_test(body):
    kernel = unnamed(body)
    assert has_64_bits(kernel) and counts(kernel)["assert"] == 0


@pytest.mark.parametrize(
    "body", ["y[i] = x[(i * n + 1) * n + 2]", "for k in range(i * n, i * n + n): y[k] = 1"]
)
def test_the_interior_indexes_in_32_bits(body):
    general = unnamed(body)
    interior = specialise_interior(general).kernel
    assert has_64_bits(general) and not has_64_bits(interior)
    assert counts(interior)["assert"] == 0
