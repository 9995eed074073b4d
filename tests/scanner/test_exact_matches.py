"""The matches of one pattern over one text or stream."""

import itertools
import random

import numpy as np
import pytest
from scanner.exact_cases import (
    Schedule,
    everywhere,
    expected,
    matcher_for,
    random_cuts,
    random_patterns,
    random_text,
    run_block,
    scan,
    spans,
    stream,
)

import vyre as vy
from vyre.scanner.exact.following import RING, STACK

# The smallest cache holds a few states, and the smallest room a few matches.
CRAMPED = Schedule(workers=3, grain=7, cache=1, room=8)
SCHEDULES = [None, CRAMPED, Schedule(workers=5, grain=40, cache=3000, room=64)]
AB = [b"a", b"b"]


@pytest.mark.parametrize("seed", range(9))
def test_random_patterns_match_as_in_re2_however_the_work_is_cut(seed):
    rng = random.Random(seed)
    patterns, text = random_patterns(rng, 80), random_text(rng, 250)
    found = scan(patterns, text, random_cuts(rng, text), SCHEDULES[seed % 3])
    assert found == expected(patterns, text)


@pytest.mark.parametrize("seed", range(3))
def test_lanes_that_share_a_cache_match_as_in_re2(cuda, seed):
    """The text repeats, so most tasks find their steps in the cache, unless it is cramped."""
    rng = random.Random(seed)
    patterns, text = random_patterns(rng, 60), random_text(rng, 60) * 12
    schedule = Schedule(1 + seed % 2, 3 + seed, [1 << 14, 1 << 14, 1][seed % 3], 64, in_warps=True)
    with cuda:
        assert scan(patterns, text, random_cuts(rng, text), schedule) == expected(patterns, text)


def test_lanes_leave_a_task_with_too_many_groups_or_matches_to_the_one_that_learns(cuda):
    patterns = [f"a{{{RING + k}}}b" for k in range(-2, 3)] + ["[ab]*c|a", r"(aa)*b"]
    sizes = [*range(STACK // 2 - 2, STACK // 2 + 3), *range(RING - 3, RING + 5), 1100]
    text = b"".join(b"a" * size + b"b " for size in sizes) * 4
    schedule = Schedule(workers=1, grain=20, in_warps=True)
    with cuda:
        assert scan(patterns, text, schedule=schedule) == expected(patterns, text)


def test_every_device_gives_the_same_matches(device):
    patterns = ["a.*b|a", r"\b\w+\b", '"[^"]*"', "(?i)é$", "a[ab]{3}|b a"]
    text = 'aab "then, after a long run of text," a\naa É'.encode()
    schedule = Schedule(3, grain=48, cache=1000, room=8, in_warps=device.capabilities.is_gpu)
    assert scan(patterns, text, [2], schedule) == expected(patterns, text)


EMPTY_LOOPS = r"""
    (a*)* (a*)+ (a+)* (a?)* (a??)* (a*?)* (a*?)+ (|a)* (|a)+ (a|)* (a|)+ (?:|a)* (?:|a)+ (|a){2,}
    (|a)*? (a*|b)* (b|a*)* (a*b*)* (a*?b*?)+ ((a*)*)* (?:(?:a*)+)? (\B|a)+ (\b|a)* ()* (?:)+ (?:|)*
    (|a){0,2} (a??){2} (a|ab)(b|) (?:a?b??)* ((|a)+|b)+
"""


def test_loops_that_can_match_nothing_behave_as_in_re2():
    patterns = [f"c{loop}{end}" for loop in EMPTY_LOOPS.split() for end in ("", "b")]
    words = (b"".join(word) for n in range(5) for word in itertools.product(AB, repeat=n))
    text = b" ".join(b"c" + word for word in words)
    assert scan(patterns, text) == expected(patterns, text)


def test_a_loop_that_prefers_nothing_takes_nothing_whatever_else_it_could_take():
    # RE2 itself takes the a in the second: see docs/reference/patterns.md.
    assert spans("c(?:|a)*", b"ca") == spans("c(?:|a|a)*", b"ca") == [(0, 1)]


def test_a_list_of_words_keeps_its_order_of_preference():
    rng = random.Random(3)
    pieces = ["a", "b", "a", "b", "c", "[ab]", "[bc]", "(?i:k)", "c?"]
    patterns = [
        "|".join(
            "".join(rng.choices(pieces, k=rng.randint(2, 9))) + "c" * (k < 2) + "a"
            for k in range(40)
        )
        for _ in range(10)
    ]
    text = random_text(rng, 2000, [*AB, *AB, b"c", b"K"])
    assert scan(patterns, text) == expected(patterns, text)


def test_a_nul_byte_is_an_ordinary_byte():
    assert spans(b"A\0K", b"AxA\0K") == [(2, 5)]


@pytest.mark.parametrize(
    ("pattern", "text", "want"),
    [
        ("tok_[0-9]{4}", b"..tok_1234..", [(2, 10)]),
        (r"\bab\b", b"ab aab abb ab", [(0, 2), (11, 13)]),
        ("(?m)^a+$", b"aa\nba\na", [(0, 2), (6, 7)]),
        ("^a|b$", b"aabb", [(0, 1), (3, 4)]),
        ("a.*b|a", b"aa\naab", [(0, 1), (1, 2), (3, 6)]),
        (".", "é€".encode(), [(0, 2), (2, 5)]),
    ],
)
def test_no_cut_changes_a_match(pattern, text, want):
    matcher, places = matcher_for([pattern]), range(len(text) + 1)
    for cuts in [*([cut] for cut in places), *([cut, cut] for cut in places), list(places)]:
        assert stream(matcher, 1, text, cuts) == [(0, *span) for span in want]


def test_a_match_may_be_long():
    assert spans("BEGIN.*END", b"BEGIN" + b"." * 5000 + b"END") == [(0, 5008)]


def test_a_match_may_start_more_than_four_gibibytes_back():
    matcher, nothing = matcher_for(["(?s)BEGIN.*END"]), everywhere(0, 0, 0)
    _, carry = run_block(matcher, b"..BEGIN", [0, 7], everywhere(1, 0, 7), goes_on=True)
    # The live thread waits in the same state through any text without an E.
    carry._starts -= 5 << 30
    carry._threads[:, 1] -= 5 << 30
    _, carry = run_block(matcher, b"....", [0, 4], nothing, carry, goes_on=True)
    assert carry.undecided == (5 << 30) + 9
    assert run_block(matcher, b"END.", [0, 4], nothing, carry) == ([(0, -(5 << 30) - 9, 3)], None)


def test_matches_are_undecided_only_while_a_preferred_thread_could_replace_them():
    matcher, window = matcher_for(["a.*b|a"]), everywhere(1, 0, 3)
    found, carry = run_block(matcher, b"a\na", [0, 3], window, goes_on=True)
    assert (found, carry.undecided) == ([(0, 0, 1)], 1)
    found, carry = run_block(matcher, b"aa.", [0, 3], window, carry, goes_on=True)
    assert (found, carry.undecided) == ([(0, -1, 0), (0, 0, 1), (0, 1, 2)], 4)
    found, carry = run_block(matcher, b".\n.", [0, 3], window, carry, goes_on=True)
    assert (found, carry.undecided) == ([], 0)


def test_a_million_candidates_on_one_line_take_one_pass():
    size = 1_000_000  # Going back for each would take hours.
    scanner, text = vy.Scanner(["a.*b|a"]), np.full(size, ord("a"), np.uint8)
    found = scanner.scan(text)
    assert np.array_equal(found["start"], np.arange(size))
    assert np.array_equal(found["end"], found["start"] + 1)
    text[-1] = ord("b")
    assert scanner.scan(text).tolist() == [(0, 0, size)]


@pytest.mark.parametrize("pattern", ["a[ab]{24}c", "[ab]*a[ab]{24}c", "(a|aa)+c", "((a*)*)*c"])
def test_patterns_that_are_exponential_elsewhere_work(pattern):
    rng = random.Random(5)
    text = b"c".join(random_text(rng, 3000, AB) + b"a" * rng.randint(0, 60) for _ in range(20))
    assert scan([pattern], text) == expected([pattern], text)


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_long_runs_in_one_state_end_at_the_right_byte(schedule):
    rng = random.Random(2)
    patterns = ['"[^"]*"', "<.*>", "(?s)<.*?>", r"[^<]+", r"x\w*y", r'"[^"]*"|<[^>]*>', "(?m)x.*$"]
    marks = [b'"', b"<", b">", b"\n", b"x", b"y", "é".encode(), b"\xff"]
    filler = [b"a", b"b", b"c", b"_"]
    text = b"".join(
        random_text(rng, rng.randint(0, 90), filler) + rng.choice(marks) for _ in range(300)
    )
    assert scan(patterns, text, random_cuts(rng, text), schedule) == expected(patterns, text)


def test_many_groups_of_threads_keep_their_own_starts():
    rng = random.Random(4)
    patterns = ["[ab]{300}c", "a[ab]{200}c|b[ab]{7}c", "(?:a[ab]{3}|b){40,}?c", "(?:aa)+c|b.{300}c"]
    text = b"c".join(random_text(rng, rng.randint(0, 700), AB) for _ in range(12))
    assert scan(patterns, text, random_cuts(rng, text)) == expected(patterns, text)


def test_prose_gives_what_re2_gives(data):
    text = (data / "text" / "sherlock.txt").read_bytes()[:200_000]
    patterns = [
        r"\w+",
        "[a-z]+ing",
        '"[^"]*"',
        r"\b\w{12,}\b",
        r"(?i)holmes.{0,40}watson",
        r"\PL{5}",
    ]
    assert scan(patterns, text, [70_001]) == expected(patterns, text)


@pytest.mark.parametrize("seed", range(2))
def test_patterns_that_end_in_a_count(seed):
    rng = random.Random(seed)
    fronts = ["", "", "a", "[ab]*", "b+?", "(?:a|ab|c)", r"\b", "(?:a.*c)?", ".?"]
    bodies = ["a", "[ab]", ".", "ab", "a|ab", "a+?b?", "aa|.", r"\B\w", "a{2}", "[ab]c?", ".$|a"]
    counts = ["{2}", "{5}", "{3,}", "{3,}?", "{2,6}", "{4,7}?"]
    patterns = [f"{rng.choice(fronts)}(?:{body}){count}" for body in bodies for count in counts]
    text = random_text(rng, 600, [b"a", b"a", b"aaaa", b"ab", b"b", b"c", b"\n", "é".encode()])
    found = scan(patterns, text, random_cuts(rng, text), SCHEDULES[seed])
    assert found == expected(patterns, text)


@pytest.mark.parametrize("pattern", ["a{10000}", r"\w{10000,}", "a.{9999}"])
def test_a_count_at_the_end_keeps_few_threads(pattern):
    text = b"a" * 25_000
    _, carry = run_block(
        matcher_for([pattern]), text, [0, 9000], everywhere(1, 0, 9000), None, True
    )
    assert len(carry.threads()) <= 2
    wanted = [(0, 25_000)] if "," in pattern else [(0, 10_000), (10_000, 20_000)]
    assert spans(pattern, text) == wanted
