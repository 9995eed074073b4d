import numpy as np
import pytest

import vyre as vy
from vyre.scanner import engine_cache

PATTERNS = [f"k{k}=[a-z]+." for k in range(16)]
TEXT = "k3=abé K4=ab;".encode()


@pytest.fixture
def builds(monkeypatch):
    """A private store stands for the disk, so that kernels stay in the shared cache."""
    stored, built = {}, []

    class Cache:
        def fetch(key, build):
            if key not in stored:
                stored[key] = build()
                built.append(key)
            return stored[key]

    monkeypatch.setattr(engine_cache, "cache", Cache)
    return built


def test_tables_are_reused_only_for_the_same_patterns_and_options(builds):
    for _ in range(2):
        assert vy.Scanner(PATTERNS).scan(TEXT).tolist() == [(3, 0, 7)]
        assert vy.Scanner(PATTERNS[::-1]).scan(TEXT).tolist() == [(12, 0, 7)]
        assert vy.Scanner(map(str.encode, PATTERNS)).scan(TEXT).tolist() == [(3, 0, 6)]
        assert vy.Scanner(PATTERNS, False, True).scan(TEXT).tolist() == [(3, 0, 7), (4, 8, 14)]
        assert vy.Scanner(PATTERNS, True).scan(TEXT).tolist() == []
        assert len(builds) == 4


def test_small_sets_and_lists_of_words_are_not_stored(builds):
    vy.Scanner([*PATTERNS[1:], *(f"(?i)word{k}" for k in range(50))])
    assert builds == []


def test_any_set_is_stored_on_request(builds):
    for _ in range(2):
        assert vy.Scanner(["k3=.b"], cache=True).scan(TEXT).tolist() == [(0, 0, 5)]
        assert vy.Scanner(["k3=.b"], literal=True, cache=True).scan(TEXT).tolist() == []
        assert len(builds) == 2


def test_stored_tables_have_numpys_own_dtypes(builds):
    """The quick way into a kernel knows a dtype by its identity."""
    records = vy.Scanner(PATTERNS)._engine.tables.plain.sieves
    assert len(builds) == 1 and records.dtype is np.dtype(np.int32)
