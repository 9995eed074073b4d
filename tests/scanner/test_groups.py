"""Capture groups are RE2's."""

import random

import numpy as np
import pytest
from scanner.exact_cases import oracle, random_patterns, random_text
from scanner.test_exact_matches import EMPTY_LOOPS

import vyre as vy


def by_re2(patterns, text, ignore_case=False):
    compiled = [oracle(pattern, ignore_case) for pattern in patterns]
    most = max(each.groups for each in compiled)
    found = sorted(
        (match.start(), number, [list(match.span(k)) for k in range(each.groups + 1)])
        for number, each in enumerate(compiled)
        for match in each.finditer(text)
    )
    return [spans + [[-1, -1]] * (most + 1 - len(spans)) for *_, spans in found]


def groups(patterns, text, ignore_case=False):
    scanner = vy.Scanner(patterns, ignore_case=ignore_case)
    return scanner.groups(text, scanner.scan(text)).tolist()


@pytest.mark.parametrize("seed", range(4))
def test_random_patterns(seed):
    rng = random.Random(seed)
    patterns, text = random_patterns(rng, 80), random_text(rng, 150)
    assert groups(patterns, text, seed == 3) == by_re2(patterns, text, seed == 3)


def test_loops_that_can_match_nothing():
    patterns = [f"c{loop}{end}" for loop in EMPTY_LOOPS.split() for end in ("", "b")]
    text = b"c ca cb caa cab cba cbb caab cabab cbaab"
    assert groups(patterns, text) == by_re2(patterns, text)


def test_on_every_device(device):
    patterns, text = [r"\b(\w+)=(?:(\d+)|'([^']*)')$", "id", "(x){0}(d)"], b"a=1 id='\xc3\xa9'"
    wanted = by_re2(patterns, text)
    matches = np.array([(0, 4, 11), (1, 4, 6), (2, 5, 6)], [(n, int) for n in NAMES])
    scanner = vy.Scanner(patterns)
    assert scanner.group_counts == (3, 0, 2)
    for data in (text, device.array(text)):
        assert scanner.groups(data, matches).tolist() == wanted


NAMES = "pattern", "start", "end"


def test_unicode_words_see_the_text_around_a_match():
    assert groups([r"(?u)(?:\b(é)|\B(é))(\w*)"], "éa жéж".encode()) == [
        [[0, 3], [0, 2], [-1, -1], [2, 3]],
        [[6, 10], [-1, -1], [6, 8], [8, 10]],
    ]


def test_a_long_match_takes_one_pass():
    text = b"a" * 300_000 + b"c"  # Backtracking would never end.
    assert groups(["(?:(a|aa)+b|(a*))c"], text) == [[[0, 300_001], [-1, -1], [0, 300_000]]]


def test_any_rows_in_any_order_and_far_apart(monkeypatch):
    monkeypatch.setattr("vyre.scanner.groups._STRETCH", 16)
    patterns, text = [r"(^)?(\d)\d*($)?", "(a)"], b"12 a 345 " * 9 + b"6"
    scanner = vy.Scanner(patterns)
    matches = scanner.scan(text)
    assert scanner.groups(text, matches[::-3]).tolist() == by_re2(patterns, text)[::-3]
    assert scanner.groups(text, matches[:0]).shape == (0, 4, 2)


def test_the_matches_of_many_texts():
    patterns, texts = [r"(^a)?(b+)($)?"], [b"abb", b"", b"b ab", b"ab"]
    scanner = vy.Scanner(patterns)
    wanted = [spans for text in texts for spans in by_re2(patterns, text)]
    assert scanner.groups(texts, scanner.scan_many(texts)).tolist() == wanted
    with pytest.raises(vy.ArgumentError, match=r"matches\[3\] is in none of the 3 texts"):
        scanner.groups(texts[:3], scanner.scan_many(texts))


@pytest.mark.parametrize(
    ("row", "complaint"),
    [((0, 0, 2), "is no match"), ((0, 1, 9), "lies outside"), ((1, 1, 3), "names no pattern")],
)
def test_a_row_that_is_no_match_is_refused(row, complaint):
    scanner = vy.Scanner(["(a)b"])
    with pytest.raises(vy.ArgumentError, match=complaint):
        scanner.groups(b".ab", np.array([row], [(name, int) for name in NAMES]))
    with pytest.raises(vy.ArgumentError, match="with the fields"):
        scanner.groups(b".ab", [row])


def test_a_match_too_long_for_the_kernel_is_refused():
    text = np.broadcast_to(np.uint8(97), (1 << 32) + 5)  # Its end would wrap round to 5.
    row = np.array([(0, 0, len(text))], [(name, int) for name in NAMES])
    with pytest.raises(vy.ArgumentError, match="more than 1,073,741,824 bytes"):
        vy.Scanner(["(a+)"]).groups(text, row)
