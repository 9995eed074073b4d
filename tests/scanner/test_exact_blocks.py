"""Windows, pieces and workers: how a block is described and divided changes no match."""

import random
from itertools import pairwise

import numpy as np
import pytest
from scanner.exact_cases import (
    Schedule,
    everywhere,
    expected,
    in_order,
    matcher_for,
    oracle,
    random_cuts,
    random_patterns,
    random_text,
    run_block,
    stream,
    updated,
)

import vyre as vy
from vyre.scanner.exact import memory, shares
from vyre.scanner.exact.tables import Tables, build
from vyre.scanner.syntax import parse


def in_pieces(patterns, text, bounds):
    return sorted(
        (number, begin + start, begin + stop)
        for begin, end in pairwise(bounds)
        for number, start, stop in expected(patterns, text[begin:end])
    )


def tight_windows(rng, patterns, text, bounds):
    """One for each position where a pattern matches, and a few that are empty or needless."""
    rows = []
    for number, pattern in enumerate(patterns):
        compiled = oracle(pattern)
        for begin, end in pairwise(bounds):
            piece, at = text[begin:end], 0
            while match := compiled.search(piece, at):
                at = match.start() + 1
                rows.append((number, begin + at - 1, begin + at))
        for low in rng.choices(range(bounds[0], bounds[-1] + 1), k=rng.randint(0, 3)):
            rows.append((number, low, min(low + rng.choice([0, 1, 30]), bounds[-1])))
    rng.shuffle(rows)
    return tuple(np.array(rows, np.int32).reshape(-1, 3).T)


@pytest.mark.parametrize("seed", range(6))
def test_tight_windows_in_any_order_over_many_pieces_lose_nothing(seed):
    rng = random.Random(seed)
    patterns, text = random_patterns(rng, 50, depth=3), random_text(rng, 200)
    bounds = sorted(
        [3, *(max(cut, 3) for cut in random_cuts(rng, text, 12) * (1 + seed % 2)), len(text)]
    )
    matcher = matcher_for(patterns, Schedule(4, rng.choice([5, 30, 200]), 5000, 64))
    want = in_pieces(patterns, text, bounds), None
    assert run_block(matcher, text, bounds, tight_windows(rng, patterns, text, bounds)) == want
    assert run_block(matcher, text, bounds, everywhere(len(patterns), 3, len(text))) == want


@pytest.mark.parametrize("seed", range(6))
def test_streams_may_end_and_begin_inside_a_block(seed):
    rng = random.Random(seed)
    patterns, text = random_patterns(rng, 50, depth=3), random_text(rng, 150)
    files, cuts = random_cuts(rng, text), random_cuts(rng, text)
    cuts = sorted(cuts + files[:2])  # Some blocks begin or end with an empty piece.
    numbers, lows, highs = tight_windows(rng, patterns, text, [0, *files, len(text)])
    matcher = matcher_for(patterns, Schedule(4, 30, 5000, 64))
    found, carry, pending = [], None, list(files)
    for k, (begin, end) in enumerate(pairwise([0, *cuts, len(text)])):
        goes_on = k < len(cuts)
        inside = [at for at in pending if at < end + (seed % 2 or not goes_on)]
        pending = pending[len(inside) :]
        near = (highs >= begin) & (lows <= end)
        windows = numbers[near], lows[near].clip(begin, end), highs[near].clip(begin, end)
        rows, carry = run_block(matcher, text, [begin, *inside, end], windows, carry, goes_on)
        assert rows == sorted(rows)
        found = updated(found, rows)
    assert sorted(found) == in_pieces(patterns, text, [0, *files, len(text)])


def test_matches_start_only_in_windows():
    windows = np.array([0, 0]), np.array([1, 6]), np.array([2, 7])
    assert run_block(matcher_for(["a+"]), b"aaa a aa", [0, 8], windows)[0] == [(0, 1, 3), (0, 6, 8)]


@vy.kernel
def task_starts(
    patterns: vy.In,
    sets: vy.In,
    text: vy.In,
    bounds: vy.In,
    windows: vy.In,
    grain: vy.i32,
    starts: vy.Out,
):
    tables = Tables(patterns, patterns, sets, sets)
    block = shares.Block(text, bounds, vy.i32(len(text)), windows, grain, windows, 0, False)
    starts[vy.global_id()] = shares.extent(tables, block, vy.global_id() * grain)[0]


@pytest.mark.parametrize(
    ("pattern", "bounds", "lows", "width", "tasks"),
    [
        ("[ab]+", [0, 4000], [0], 4000, 4),  # A space ends every thread.
        ("[ab ]+", [0, 4000], [0], 4000, 1),
        ("[ab ]+", [0, 1500, 2500, 4000], [0], 4000, 3),
        ("[ab ]{9}", [0, 4000], range(0, 4000, 40), 10, 4),
        ("[ab ]{31}", [0, 4000], range(0, 4000, 40), 10, 1),
    ],
)
def test_work_is_divided_wherever_no_thread_can_cross(pattern, bounds, lows, width, tasks):
    tables = build([parse(pattern, 0)], [0])
    windows, starts = (
        in_order([(0, low, low + width) for low in lows], 4000, 40),
        np.empty(4, vy.i32),
    )
    task_starts[4](
        tables.patterns, tables.sets, b"abab " * 800, np.int32(bounds), windows, 25, starts
    )
    assert np.count_nonzero(starts != shares.NOWHERE) == tasks


def test_a_worker_that_has_taken_a_billion_steps_starts_its_stamps_again():
    rng = random.Random(0)
    patterns, text = random_patterns(rng, 20), random_text(rng, 100)
    matcher, want = matcher_for(patterns, Schedule(1, 1000, 1, 1000)), expected(patterns, text)
    assert stream(matcher, 20, text) == want
    words = matcher.words[0]
    words[memory.STAMP] = (1 << 30) - 5
    assert stream(matcher, 20, text) == want
    assert 0 < words[memory.STAMP] < 1 << 20
