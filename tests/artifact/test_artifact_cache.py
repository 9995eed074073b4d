import random
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import vyre as vy
from vyre.artifact import output_cache

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@vy.program
def scale(x, k):
    return x * k


@pytest.fixture(scope="module")
def artifact():
    return vy.compile(scale, X, 1.0)


class Model:
    def __init__(self, max_entries, max_bytes):
        self.bounds, self.sizes, self.hits, self.misses = (max_entries, max_bytes), {}, 0, 0

    def call(self, x, k):
        key, size = (x.shape, x.tobytes(), repr(k)), 2 * x.nbytes + 8
        self.hits, self.misses = (
            self.hits + (key in self.sizes),
            self.misses + (key not in self.sizes),
        )
        if size <= self.bounds[1]:
            self.sizes[key] = self.sizes.pop(key, size)
        while len(self.sizes) > self.bounds[0] or sum(self.sizes.values()) > self.bounds[1]:
            del self.sizes[next(iter(self.sizes))]
        return self.hits, self.misses, len(self.sizes), sum(self.sizes.values())


@pytest.mark.parametrize("hashes", [1, 3, None], ids=["all collide", "many collide", "real"])
def test_4096_generated_cases_follow_the_model(artifact, hashes, monkeypatch):
    if hashes:
        real = output_cache._hash
        monkeypatch.setattr(output_cache, "_hash", lambda *parts: real(*parts) % hashes)
    shapes, hits = [(0, 2), (2, 0), (1, 1), (2, 3), (3, 2), (1, 6), (5, 5)], 0
    for seed in range(64):
        pick = random.Random(f"{hashes} {seed}").choice
        bounds = pick([0, 1, 2, 5, 32]), pick([0, 8, 55, 56, 112, 207, 208, 1 << 20])
        cached, model = artifact.cached(*bounds), Model(*bounds)
        pool = [
            (np.full(pick(shapes), pick([0.0, -0.0, 1.5]), np.float32), pick([0.0, -0.0, 1, 1.0]))
            for _ in range(pick([2, 6, 20]))
        ]
        for _ in range(64):
            x, k = pick(pool)
            result = cached(x.copy(), k)
            assert (result.shape, result.tobytes()) == (x.shape, (x * k).tobytes())
            assert cached.cache_info() == model.call(x, k)
            result.fill(7)
        hits += model.hits
    assert 500 < hits < 3500


def test_scalars_match_by_type_and_bits(artifact):
    cached = artifact.cached()
    scalars = [1, 1.0, True, np.float32(1), np.float64(1), 0.0, -0.0, np.nan, -np.nan, 1 + 1e-15]
    for k in scalars * 2:
        cached(X, k)
    assert cached.cache_info()[:3] == (10, 10, 10)


def test_arrays_match_by_contents_whatever_their_strides(artifact):
    cached, x = artifact.cached(), X.copy()
    cached(x, 2.0)
    assert cached(np.asfortranarray(x), 2.0).tolist() == (X * 2).tolist()
    x[1, 2] = 9
    assert cached(x, 2.0)[1, 2] == 18
    with pytest.raises(vy.ArgumentError, match="must hold f32"):
        cached(X.view(np.int32), 2.0)
    assert cached.cache_info()._asdict() == {"hits": 1, "misses": 2, "entries": 2, "bytes": 112}


def test_a_hit_launches_nothing(artifact, device):
    cached = artifact.cached()
    cached(X, 3.0)
    launches = device.stats.launches
    assert (cached(X, 3.0).tolist(), device.stats.launches) == ((X * 3).tolist(), launches)


def test_results_are_the_callers_own():
    @vy.program
    def nested(x):
        return {"same": x, "more": [x + 1, x.sum(), x.size, None]}

    cached, x = vy.compile(nested, X).cached(max_entries=1), X.copy()
    cached(x)["more"].clear()
    x.fill(0)
    cached(X)["same"].fill(0)
    kept = cached(X)
    cached(X + 1)
    assert kept["same"].tolist() == X.tolist()
    assert (kept["more"][0].tolist(), kept["more"][1:]) == ((X + 1).tolist(), [15, 6, None])
    assert cached.cache_info() == (2, 2, 1, 2 * 24 + 4 + 8)


def test_a_hit_and_a_miss_both_fill_out(device):
    cached = vy.compile(vy.program(lambda x: (x + 1, x.sum(), x[1])), X).cached()
    for _ in range(2):
        out = np.zeros((3, 2), np.float32).T, np.zeros((), np.float32), np.zeros(3, np.float32)
        assert all(a is b for a, b in zip(cached(X, out=out), out, strict=True))
        assert [a.tolist() for a in out] == [(X + 1).tolist(), 15, [3, 4, 5]]
        out[0].fill(0)
    with pytest.raises(vy.ArgumentError, match="out must be"):
        cached(X, out=(out[2], out[1], out[0]))
    assert cached.cache_info()[:3] == (2, 1, 1)


def test_two_threads_that_miss_together_leave_one_entry(artifact, monkeypatch):
    cached, together = artifact.cached(), threading.Barrier(2, timeout=60)
    run = cached._run
    monkeypatch.setattr(cached, "_run", lambda call: (together.wait(), run(call))[1])
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(cached, [X, X], [2.0, 2.0]))
    assert [result.tolist() for result in results] == [(X * 2).tolist()] * 2
    assert cached.cache_info() == (0, 2, 1, 56)


def test_many_threads_get_right_results_and_counts(artifact):
    cached = artifact.cached(max_entries=3)
    scalars = [float(k) for k in random.Random(0).choices(range(6), k=600)]
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda k: cached(X, k), scalars))
    assert [result[0, 1] for result in results] == scalars
    info = cached.cache_info()
    assert (info.hits + info.misses, info.entries, info.bytes) == (600, 3, 3 * 56)


def test_a_fault_is_raised_every_time():
    @vy.program
    def ratio(a, b):
        return a // b

    zero = np.zeros(1, np.int32)
    cached = vy.compile(ratio, zero, zero).cached()
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            cached(zero, zero)
    assert cached.cache_info() == (0, 2, 0, 0)


def test_a_program_with_effects_is_refused():
    @vy.kernel
    def show(x: vy.In[vy.f32]):
        print(x[0, 0])

    @vy.program
    def talks(x):
        show[1](x)

    @vy.program
    def changes(x):
        x += 1

    with pytest.raises(vy.ArgumentError, match="changes its argument x"):
        vy.compile(changes, X).cached()
    with pytest.raises(vy.ArgumentError, match="show prints"):
        vy.compile(talks, X).cached()


def test_a_resident_argument_is_refused(artifact):
    with pytest.raises(vy.ArgumentError, match="x is resident"):
        artifact.cached()(vy.device("cpu").array(X), 1.0)


@pytest.mark.parametrize("value", [-1, 1.5, None, True])
@pytest.mark.parametrize("name", ["max_entries", "max_bytes"])
def test_a_bound_is_a_count(artifact, name, value):
    with pytest.raises(vy.ArgumentError, match=f"{name} cannot be"):
        artifact.cached(**{name: value})
