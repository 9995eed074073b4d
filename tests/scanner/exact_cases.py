"""RE2 as the oracle, random patterns and texts, and ways to drive the exact matcher."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import re2

from vyre.errors import InputError
from vyre.scanner.blocks import Block
from vyre.scanner.exact import machine, memory, tables
from vyre.scanner.exact.carry import Carry
from vyre.scanner.hits import Hits
from vyre.scanner.syntax import parse

I32 = np.int32


def oracle(pattern, ignore_case=False):
    options = re2.Options()
    options.log_errors = False
    options.case_sensitive = not ignore_case
    options.max_mem = 1 << 28
    if isinstance(pattern, bytes):
        options.encoding = re2.Options.Encoding.LATIN1
    return re2.compile(pattern if isinstance(pattern, bytes) else pattern.encode(), options)


def expected(patterns, text, ignore_case=False):
    return [
        (number, *match.span())
        for number, pattern in enumerate(patterns)
        for match in oracle(pattern, ignore_case).finditer(text)
    ]


class Schedule(NamedTuple):
    workers: int = 2
    grain: int = 1 << 15  # The most bytes of a window. A share has two windows.
    cache: int = 1 << 18
    room: int = 1 << 10  # The words of a worker's stack, to begin with.
    in_warps: bool = False  # As on a GPU.


class Matcher:
    """The exact matcher's kernel, with no filter in front of it."""

    def __init__(self, trees, schedule=None):
        self.schedule = schedule = schedule or Schedule()
        self.tables = tables.build(trees, list(range(len(trees))))
        words = memory.words_for(self.tables.patterns[0, tables.MOST_STATES], schedule.cache)
        self.words = np.zeros((schedule.workers, words), np.int32)

    def run(self, block, windows, carry):
        """The rows of the matches, and of the threads that are alive."""
        capacity, room = 2 * len(block.text) + 4096, self.schedule.room
        launch = machine.run_tasks[len(self.words)]
        if self.schedule.in_warps:
            launch = machine.run_tasks_in_warps[len(self.words) * machine.WARP]
        while True:
            lists = [
                Hits(
                    *(np.zeros(n, t) for n, t in [(capacity, int), (capacity, I32), (1, I32)]), True
                )
                for _ in range(2)
            ]
            place, each = I32([block.stop, carry.byte_before, block.goes_on]), self.words.shape[1]
            launch(
                *(*self.tables, block.text, I32(block.bounds), place),
                *(windows, I32([len(windows)]), 2, carry.threads(), self.words.reshape(-1), each),
                *(np.zeros((len(self.words), room), I32), np.zeros(1, I32), *lists),
                self.schedule.in_warps,
            )
            if lists[0].length[0] <= capacity:
                return [
                    np.stack([I32(keys), keys >> 32, lasts], 1)[: length[0]]
                    for keys, lasts, length, _ in lists
                ]
            capacity, room = 2 * capacity, 8 * room


class Unfinished(Block):
    goes_on = True


def matcher_for(patterns, schedule=None, ignore_case=False):
    return Matcher([parse(p, k, ignore_case) for k, p in enumerate(patterns)], schedule)


def in_order(windows, stop, grain):
    """Disjoint rows of a pattern, a start and an end, none of which is longer than `grain`."""
    rows, reach = [], {}
    for pattern, low, high in sorted(windows):
        low = min(max(low, reach.get(pattern, 0)), stop)
        reach[pattern] = high = max(min(high, stop), low)
        rows += [(pattern, at, min(at + grain, high)) for at in range(low, high, grain) or [low]]
    return I32(rows).reshape(-1, 3)


def everywhere(count, begin, end):
    return np.arange(count), np.full(count, begin), np.full(count, end)


def run_block(matcher, text, bounds, windows, carry=None, goes_on=False):
    """If it `goes_on`, the text past the last bound is its margin."""
    first, carry = bounds[0], carry or Carry()
    data = np.frombuffer(text, np.uint8)[first : None if goes_on else bounds[-1]]
    bounds = np.array(bounds) - first
    block = (Unfinished if goes_on else Block)(
        data, np.append(bounds[:-1], len(data)), bounds[-1], 0
    )
    rows = [(p, low - first, high - first) for p, low, high in np.transpose(windows).tolist()]
    rows += [(pattern, 0, 0) for pattern in carry.patterns.tolist()]
    found, alive = matcher.run(block, in_order(rows, block.stop, matcher.schedule.grain), carry)
    carry.advance(found, alive, block)
    return sorted(
        map(tuple, (found + np.array([0, first, first])).tolist())
    ), carry if goes_on else None


def updated(found, rows):
    """A block's matches replace their patterns' earlier ones that start no sooner."""
    firsts = {pattern: start for pattern, start, _ in reversed(rows)}
    return [row for row in found if row[1] < firsts.get(row[0], np.inf)] + rows


def stream(matcher, count, text, cuts=()):
    """The matches of `count` patterns, with a block between each two cuts."""
    found, carry = [], None
    edges = [0, *cuts, len(text)]
    for k, (begin, end) in enumerate(pairwise(edges)):
        size, goes_on = end - begin, k < len(cuts)
        windows = everywhere(count, 0, size)
        rows, carry = run_block(matcher, text[begin:end], [0, size], windows, carry, goes_on)
        found = updated(found, [(p, begin + start, begin + stop) for p, start, stop in rows])
    return sorted(found)


def scan(patterns, text, cuts=(), schedule=None, ignore_case=False):
    return stream(matcher_for(patterns, schedule, ignore_case), len(patterns), text, cuts)


def spans(pattern, text, **options):
    return [(start, end) for _, start, end in scan([pattern], text, **options)]


ATOMS = [
    *"aaabbbc .",
    *["[ab]", "[^a]", "[a-c]", r"\w", r"\W", r"\s", r"\n", r"\C", "(?s:.)", "[[:^alpha:]]"],
    *["k", "S", "é", "[^é]", r"[\x80-\xff]", r"\Qa.\E", r"\pL", "ab", "ba"],
]
EMPTY_ATOMS = ["", "", "^", "$", "(?m:^)", "(?m:$)", r"\b", r"\B"]
REPEATS = ["*", "*", "+", "+", "?", "?", "{2}", "{0}", "{1}", "{0,2}", "{1,3}", "{2,}", "{0,}"]
GROUPS = ["(", "(", "(?:", "(?:", "(?:", "(?i:", "(?U:", "(?P<n>"]
FRAGMENTS = [
    *(letter.encode() for letter in "aaaaaaaabbbbbbcc  \n.AKks_éÉ\u212a\u017f€\U0001f600\0"),
    *[
        b"\xff",
        b"\xc3",
        b"\xa9",
        b"\xe0\x80\x80",
        b"\xed\xa0\x80",
        b"\xf4\x90\x80\x80",
        b"\xc0\x80",
    ],
]


def random_expression(rng, depth, atoms=ATOMS):
    roll = rng.random()
    if depth == 0 or roll < 0.15:
        return rng.choice(EMPTY_ATOMS if rng.random() < 0.15 else atoms)
    parts = [random_expression(rng, depth - 1, atoms) for _ in range(rng.randint(2, 3))]
    if roll < 0.45:
        return "".join(parts)
    if roll < 0.65:
        return f"{rng.choice(GROUPS)}{'|'.join(parts)})"
    return f"{rng.choice(GROUPS)}{parts[0]}){rng.choice(REPEATS)}{rng.choice(['', '', '?'])}"


def random_patterns(rng, count, atoms=ATOMS, depth=4):
    """Patterns that need a character; one in five is bytes."""
    patterns = []
    while len(patterns) < count:
        pattern = random_expression(rng, rng.randint(1, depth), atoms)
        pattern += rng.choice(["", "", *atoms[:4]])
        pattern = pattern.encode("latin-1") if rng.random() < 0.2 else pattern
        try:
            parse(pattern, 0)
        except InputError as error:
            assert error.code in ("VY1006", "VY1009")
        else:
            patterns.append(pattern)
    return patterns


def random_text(rng, length, fragments=FRAGMENTS):
    return b"".join(rng.choices(fragments, k=length))


def random_cuts(rng, text, most=6):
    return sorted(rng.randint(0, len(text)) for _ in range(rng.randint(0, most)))
