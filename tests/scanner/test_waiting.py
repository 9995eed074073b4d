"""Matches that must wait for an undecided one take bounded memory, and come out the same."""

import io
import random
import tracemalloc

import numpy as np
import pytest
from scanner.filter_cases import by_re2, use_blocks

import vyre as vy
from vyre.cli.scan.describing import describe
from vyre.scanner import files, waiting
from vyre.scanner.scanner import new_stream
from vyre.scanner.trail import Trail

PATTERNS = ["a.*b|a", "c[^d]*d|c", "aa", "c", "[ac]+", r"a[^e]{0,150}e|ac?", "(?s)e.*f"]


def long_lines(rng):
    return bytes(rng.choices(b"acbdef\n", [200, 100, 1, 1, 1, 0.3, 1], k=rng.randint(0, 1500)))


@pytest.mark.parametrize("seed", range(6))
def test_matches_that_waited_in_a_file_are_those_of_re2(monkeypatch, seed):
    rng = random.Random(seed)
    use_blocks(monkeypatch, rng.choice([70, 200]))
    monkeypatch.setattr(waiting, "_MAX_HELD", rng.choice([0, 300]))
    scanner, texts = vy.Scanner(PATTERNS), [long_lines(rng) for _ in range(3)]
    found = [matches.tolist() for _, matches in scanner.scan_files(map(io.BytesIO, texts))]
    assert found == [by_re2(PATTERNS, text) for text in texts]


def test_matches_that_waited_keep_their_text(monkeypatch):
    use_blocks(monkeypatch, 100)
    monkeypatch.setattr(waiting, "_MAX_HELD", 0)
    monkeypatch.setattr("vyre.scanner.trail._MAX_HELD", 0)
    text, trail, spelled = b"ac" * 300 + b"d\n" + b"ca" * 300 + b"b", Trail(), []
    for part in files.scan(new_stream(vy.Scanner(PATTERNS)), [io.BytesIO(text)]):
        trail.add(part)
        spelled += [event.texts for event in describe(part.matches, part, trail)]
    trail.close()
    letters = b"".join(text[start:end] for _, start, end in by_re2(PATTERNS, text))
    assert [c for c in b"".join(spelled) if c in b"abcd"] == [c for c in letters if c != 10]


@pytest.mark.parametrize(
    ("patterns", "block"), [(["a.*b|a"], 1 << 13), (["a.*b", "a"], 1 << 13), (["[ab]"], 1 << 19)]
)
def test_memory_does_not_follow_the_matches_of_a_line(monkeypatch, patterns, block):
    use_blocks(monkeypatch, block, hits=1 << 14)
    monkeypatch.setattr(waiting, "_MAX_HELD", 1 << 13)
    scanner, size, count = vy.Scanner(patterns), 1 << 19, 0
    scanner.scan(b"a" * (1 << 15))  # The kernels and the workers' memory come first.
    source = io.BytesIO(b"a" * size)
    tracemalloc.start()
    try:
        for part in files.scan(new_stream(scanner), [source]):
            starts = np.arange(count, count := count + len(part.matches))
            assert (part.matches["start"] == starts).all()
            assert (part.matches["end"] == starts + 1).all()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert count == size
    assert peak < 12 * size  # The matches alone are twice that.
