"""A scan is one program, which a server can keep resident."""

import random

import numpy as np
import pytest
from scanner.exact_cases import random_text
from scanner.filter_cases import by_re2, use_blocks

import vyre as vy
from vyre.scanner.hits import Hits

PATTERNS = ["abab", r"tok_\d+"]


@pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)
def test_a_job_gives_the_matches_or_asks_for_more_room(device):
    job, text = vy.Scanner(PATTERNS).job(), b"ababab tok_12 " * 6
    scratch, data = job.scratch(), device.array(text)
    assert job.matches(*job.program(data, 8, job.tables, scratch)) is None
    for capacity in 0, -1:
        with pytest.raises(vy.Error, match="capacity must be at least 1"):
            job.matches(*job.program(data, capacity, job.tables, scratch))
    found = job.matches(*job.program(data, job.capacity(len(text)), job.tables, scratch))
    assert found.tolist() == by_re2(PATTERNS, text)
    assert job.matches(*job.program(data[:0], 8, job.tables, scratch)).tolist() == []


def test_other_patterns_and_sizes_need_no_other_program():
    first, second = vy.Scanner(["needle"]), vy.Scanner(["haystack"])
    assert first.job().program is second.job().program


def test_a_choice_of_literals_keeps_its_matches_apart(monkeypatch):
    rng = random.Random(0)
    use_blocks(monkeypatch, 70, is_cramped=True)
    choices = ["aab|ba|abbbbbbba|bbb", "(?i)AB|bA|aaa", b"abb|bab"]
    text = random_text(rng, 900, [b"a", b"b", b"bbb", b"A"])
    assert not vy.Scanner(choices)._engine.form.has_expressions
    for patterns in (choices, [*choices, "ab|abb", "abb|ab"]):
        assert vy.Scanner(patterns).scan(text).tolist() == by_re2(patterns, text)


def test_matches_that_outgrow_the_first_capacity_are_all_kept():
    patterns, text = ["a", "b+", "[ab]"], bytes(random.Random(1).choices(b"ab", k=9000))
    found = vy.Scanner(patterns).scan(np.frombuffer(text, np.uint8))
    assert found.tolist() == by_re2(patterns, text)


def test_a_crowded_text_leaves_short_scans_with_short_lists():
    scanner = vy.Scanner(["a"])
    assert len(scanner.scan(b"a" * 100_000)) == 100_000
    assert scanner.job().capacity(100_000) >= 100_000
    assert scanner.job().capacity(100) < 1000


@vy.kernel
def _overflow(hits: Hits):
    hits.overflow()


def test_a_list_stays_overflowed_however_many_lanes_say_so():
    keys = np.empty((1 << 30, 0), np.int64)  # Only its length counts.
    hits = Hits(keys, np.zeros(1, np.int32), np.zeros(1, np.int32), True)
    _overflow[256](hits)
    assert hits.length[0] == len(keys) + 1
