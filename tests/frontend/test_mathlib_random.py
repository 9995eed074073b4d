"""The random numbers are Philox4x32-10."""

import numpy as np
import pytest
import scipy.stats

import vyre as vy
from vyre import In, Out, f32, f64, u32
from vyre.frontend.mathlib.philox import philox

# Random123's known answers: the counter, the key and the result.
VECTORS = [
    "00000000 00000000 00000000 00000000  00000000 00000000  6627e8d5 e169c58d bc57ac4c 9b00dbd8",
    "ffffffff ffffffff ffffffff ffffffff  ffffffff ffffffff  408f276d 41c83b0e a20bc7c6 6d5451fd",
    "243f6a88 85a308d3 13198a2e 03707344  a4093822 299f31d0  d16cfe09 94fdcceb 5001e420 24126ea1",
]


def model(seed, counter):
    k1, k0 = divmod(seed % 2**64, 2**32)
    (b, a), c, d = divmod(counter % 2**64, 2**32), 0, 0
    for _ in range(10):
        high0, low0 = divmod(a * 0xD2511F53, 2**32)
        high1, low1 = divmod(c * 0xCD9E8D57, 2**32)
        a, b, c, d = high1 ^ b ^ k0, low1, high0 ^ d ^ k1, low0
        k0, k1 = (k0 + 0x9E3779B9) % 2**32, (k1 + 0xBB67AE85) % 2**32
    return a, b, c, d


@vy.kernel
def block(w: In[u32], out: Out[u32]):
    out[0], out[1], out[2], out[3] = philox((w[0], w[1], w[2], w[3]), (w[4], w[5]))


@vy.kernel
def draw(seeds: In, counters: In, words: Out[u32], fractions: Out[f32]):
    i = vy.global_id()
    words[i] = vy.random_u32(seeds[i], counters[i])
    fractions[i] = vy.random_f32(seeds[i], counters[i])


@pytest.mark.parametrize("vector", VECTORS)
def test_the_published_vectors(device, vector):
    words = np.array([int(word, 16) for word in vector.split()], np.uint32)
    out = np.zeros(4, np.uint32)
    block[1](words[:6], out)
    assert out.tolist() == words[6:].tolist()


@pytest.mark.parametrize("integer", [np.int32, np.uint32, np.int64, np.uint64])
def test_seeds_and_counters_count_modulo_two_to_the_64(device, integer):
    limits = np.iinfo(integer)
    seeds, counters = np.random.default_rng(2).integers(limits.min, limits.max, (2, 200), integer)
    seeds[0] = counters[0] = 0
    words, fractions = np.zeros(200, np.uint32), np.zeros(200, np.float32)
    draw[200](seeds, counters, words, fractions)
    assert words[0] == 0x6627E8D5
    assert words.tolist() == [a for a, *_ in map(model, seeds.tolist(), counters.tolist())]
    assert fractions.tolist() == ((words >> 8) / 2**24).tolist()


@vy.kernel
def draw_more(seed: int, uniform: Out[f64], normal: Out[f32]):
    i = vy.global_id()
    uniform[i], normal[i] = vy.random_f64(seed, i), vy.random_normal(seed, i)


def drawn(count, seed=7):
    draw_more[count](seed, uniform := np.zeros(count), normal := np.zeros(count, np.float32))
    return uniform, normal


def test_doubles_and_normal_numbers_follow_their_formulas_with_the_same_bits_everywhere(device):
    uniform, normal = drawn(500)
    a, b, c, d = np.array([model(7, k) for k in range(500)], np.uint64).T
    assert uniform.tolist() == (((a << 32 | b) >> 11) / 2**53).tolist()
    radius = np.sqrt(-2 * np.log(((c >> 1) + 0.5) / 2**31))
    np.testing.assert_allclose(normal, radius * np.cos(2 * np.pi * (d >> 8) / 2**24), atol=5e-6)
    with vy.device("reference"):
        assert normal.tobytes() == drawn(500)[1].tobytes()


def test_doubles_and_normal_numbers_have_their_distributions():
    count = 2**20
    uniform, normal = drawn(count)
    assert scipy.stats.kstest(uniform, "uniform").pvalue > 0.001
    assert scipy.stats.kstest(uniform * 2**32 % 1, "uniform").pvalue > 0.001
    assert scipy.stats.kstest(normal, "norm").pvalue > 0.001
    outliers = int((abs(normal) > 3.5).sum())
    assert scipy.stats.binomtest(outliers, count, 2 * scipy.stats.norm.sf(3.5)).pvalue > 0.001
    others = [uniform, np.roll(normal, 1), drawn(count, seed=8)[1]]
    for mine in normal, normal**2:
        assert np.abs(np.corrcoef([mine, *others])[0, 1:]).max() < 4 / count**0.5
