"""RE2 as the oracle, random patterns and texts, and ways to drive the exact matcher."""

from itertools import pairwise

import numpy as np
import re2

from vyre.errors import InputError
from vyre.runtime import registry
from vyre.scanner.exact import Matcher
from vyre.scanner.syntax import parse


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


def matcher_for(patterns, schedule=None, ignore_case=False):
    return Matcher([parse(p, k, ignore_case) for k, p in enumerate(patterns)], schedule)


def everywhere(count, begin, end):
    return np.arange(count), np.full(count, begin), np.full(count, end)


def run_block(matcher, text, bounds, windows, carry=None, goes_on=False):
    device = registry.current()[0]
    data = np.frombuffer(text, np.uint8)
    data = data if device.capabilities.shares_host_memory else device.array(data)
    found, carry = matcher.matches(device, data, bounds, windows, carry, goes_on)
    return list(zip(*(column.tolist() for column in found), strict=True)), carry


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
