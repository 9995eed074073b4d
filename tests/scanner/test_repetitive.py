"""Literals that repeat themselves cost work in step with the text and the matches."""

import io
import random

import numpy as np
import pytest
from scanner.filter_cases import by_re2, use_blocks

import vyre as vy

RULED = [b"-" * 80 + b"%d" % k + b"-" * 80 for k in range(100)]
PADDED = [bytes(200 + k) + bytes([1 + k, 7]) + bytes(300) for k in range(100)]


def by_find(literals, text):
    rows = []
    for number, literal in enumerate(literals):
        end = 0
        while (start := text.find(literal, end)) >= 0:
            rows.append((number, start, end := start + len(literal)))
    return sorted(rows, key=lambda row: (row[1], row[0]))


@pytest.mark.parametrize(
    ("literals", "filler"),
    [
        (RULED, b"-" * 200 + b"\n"),
        (RULED[:1], b"-"),
        (PADDED, b"\0"),
        ([b"\0" * 20 + b"%d" % k for k in range(100)], b"\0"),
        ([b"=-" * 90 + b"%d" % k + b"=-" * 90 for k in range(100)], b"=-"),
        ([b"-" * size for size in range(1000, 1100)], b"-"),
    ],
    ids=["rules", "one rule", "zeros", "short", "pairs", "nested"],
)
def test_work_follows_the_matches(literals, filler):
    """No list on the way to the matches needs more room than this."""
    padding = filler * (50_000 // len(filler))
    text = padding + literals[0] + literals[-1] + padding
    scanner, wanted = vy.Scanner(literals, True), by_find(literals, text)
    job, capacity = scanner.job(), len(text) // 4 + len(wanted)
    assert job.tables.plain.sieves is None  # Nothing compares them one by one.
    assert job._search(np.frombuffer(text, np.uint8), capacity).tolist() == list(map(list, wanted))


def tangles(rng, units):
    """Literals, and a text of them, made of long repeats that are seldom broken."""

    def repeat():
        return rng.choice(units) * rng.choice([1, 17, 18, 20, 35])

    literals = ["".join(repeat() for _ in range(rng.randint(1, 3))) for _ in range(25)]
    parts = [rng.choice([repeat(), rng.choice(literals), "." * 300]) for _ in range(60)]
    return literals + literals[:2], "".join(parts).encode()


@pytest.mark.parametrize("seed", range(8))
def test_blocks_files_and_cases_change_no_match(monkeypatch, seed):
    rng = random.Random(seed)
    use_blocks(monkeypatch, rng.choice([97, 700, 1 << 20]), is_cramped=True)
    monkeypatch.setattr("vyre.scanner.patterns._FEW_CHARACTERS", 0)
    units = ["a", "A", "ab", "aab", *(["k", "\u212a", "é", "É"] if seed % 2 else [])]
    literals, text = tangles(rng, units)
    patterns = [rng.choice(["", "(?i)"]) + literal for literal in literals] + ["b+a"] * (seed % 3)
    cuts = sorted(rng.choices(range(len(text)), k=2))
    texts = [text[: cuts[0]], text[cuts[0] : cuts[1]], text[cuts[1] :]]
    found = vy.Scanner(patterns).scan_files(map(io.BytesIO, texts))
    assert [matches.tolist() for _, matches in found] == [by_re2(patterns, t) for t in texts]
