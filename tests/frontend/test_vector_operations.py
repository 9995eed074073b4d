import pickle

import numpy as np
import pytest
from kernel_text import kernel

import vyre as vy
from vyre import In, Out, u8

DIGITS = tuple(b"0123456789abcdef")


@vy.kernel(workgroup=64)
def hex_of_odd(x: In[u8], out: Out[u8]):
    i = vy.global_id()
    vy.prefetch(x, i + 10**6)
    out[i] = vy.subgroup_compress(vy.table_shuffle(DIGITS, x[i] >> 1), x[i] % 2)


@vy.kernel
def spell(x: In[u8], out: Out[u8]):
    i = vy.global_id()
    vy.prefetch(x, int(x[i]) - 300)
    vy.prefetch(out, i)
    out[i] = vy.table_shuffle(DIGITS, x[i])


X = np.random.default_rng(0).integers(0, 256, 128, np.uint8)
X[:32], X[32:64] = X[:32] | 1, X[32:64] & 254


def expected(x):
    rows = (bytes(DIGITS[n // 2 % 16] for n in row if n % 2) for row in x.reshape(-1, 32))
    return b"".join(row.ljust(32, b"\0") for row in rows)


def test_compress_table_shuffle_and_prefetch(device):
    hex_of_odd[X.size](X, out := np.empty_like(X))
    assert out.tobytes() == expected(X)


def test_they_fuse_and_are_kept_in_an_artifact(host_device):
    @vy.program
    def both(x):
        hex_of_odd[x.size](x, packed := np.empty_like(x))
        spell[x.size](x + 1, spelled := np.empty_like(x))
        return packed, spelled[::-1].copy()

    packed, spelled = pickle.loads(pickle.dumps(vy.compile(both, X[:64])))(X)
    assert packed.tobytes() == expected(X)
    assert spelled.tobytes().decode() == "".join(f"{n + 1:x}"[-1] for n in X.tolist())[::-1]


def test_a_cpu_keeps_a_prefetch():
    with vy.device("cpu"):
        assert "llvm.prefetch" in spell.inspect(X.size, X, np.empty_like(X)).source


@pytest.mark.parametrize(
    "call, words",
    [
        ("vy.table_shuffle((1, 2), 0)", "a tuple of 16 bytes"),
        ("vy.table_shuffle(x, 0)", "a tuple of 16 bytes"),
        (f"vy.table_shuffle({(256,) * 16}, 0)", "does not fit"),
        ("vy.subgroup_compress(1, True)", "needs a workgroup"),
        ("vy.prefetch(x, (0, 0))", "1 axis, not 2"),
    ],
)
def test_misuse_is_refused(call, words):
    with pytest.raises(vy.CompileError, match=words):
        kernel("x: In[u8]", call)[1](X)
