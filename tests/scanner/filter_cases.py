"""Random sets whose atoms reach every sieve, and ways to force the filter's rarer paths."""

import re2
from scanner.exact_cases import FRAGMENTS, expected, random_expression

from vyre.errors import InputError
from vyre.scanner import schedule
from vyre.scanner.filter import tiers
from vyre.scanner.filter.grams import Shape
from vyre.scanner.syntax import parse

WORDS = ["key", "Task", "secret_", "abab", "éa", "0x", "aaaaaaaaa", "https://", "Kelvins"]
ATOMS = [
    *WORDS,
    *WORDS,
    *["a", "b", " ", ".", "[ab]", r"\d", r"\w", r"\s", "[^a]", r"\d{3}", "[a-f]{45}", r"\n"],
    *["(?i:key)", "(?i:task)", "(?:key|abab|0x)", "[1-3b-cK_ ]", r"\b", "(?s:.)"],
]
SAMPLES = [
    *FRAGMENTS,
    *(word.encode() for word in WORDS * 4),
    *(word.upper().encode() for word in WORDS),
    *[b"1", b"123", b"fedcba" * 8, b" ", b"\n", "\u212aey".encode(), "ta\u017fk".encode()],
]


def random_expressions(rng, count):
    patterns = []
    while len(patterns) < count:
        edges = rng.choices(["", "", "", r"\b", "(?m:^)", "(?m:$)", r"(?:^|\s)", r"(?:\s|$)"], k=2)
        pattern = random_expression(rng, rng.randint(1, 3), ATOMS).join(edges)
        pattern = pattern.encode("latin-1") if rng.random() < 0.2 else pattern
        try:
            parse(pattern, 0)
        except InputError:
            continue
        patterns.append(pattern)
    return patterns


def random_literals(rng, text, count, shortest=1, longest=40):
    """Cuts from the text, some of them changed in one byte."""
    literals = []
    for _ in range(count):
        start = rng.randrange(len(text) - shortest)
        literal = bytearray(text[start : start + rng.randint(shortest, longest)])
        if rng.random() < 0.3:
            literal[rng.randrange(len(literal))] ^= rng.choice([1, 32])
        try:
            literals.append(literal.decode() if rng.random() < 0.7 else bytes(literal))
        except UnicodeDecodeError:
            literals.append(bytes(literal))
    return literals


def by_re2(patterns, text, literal=False, ignore_case=False):
    found = expected(map(escaped, patterns) if literal else patterns, text, ignore_case)
    return sorted(found, key=lambda row: (row[1], row[0]))


def escaped(literal):
    if isinstance(literal, bytes):
        return b"".join(b"\\x%02x" % byte for byte in literal)
    return re2.escape(literal)


def use_blocks(patch, block, is_cramped=False, **others):
    """For scanners that have not yet scanned. Each division of the work has programs of its own."""
    choose = schedule.choose

    def changed(capabilities):
        usual = choose(capabilities)
        if is_cramped:
            small = usual.division._replace(lanes=256, grain=2, span=usual.division.span and 96)
            usual = usual._replace(division=small)
        return usual._replace(**{"block": block, "margin": 1, "resident": 1, **others})

    patch.setattr(schedule, "choose", changed)


def use_shape(patch, *fields):
    """Strings that are long enough go to one gram sieve, and the others to the planes."""
    shape, usual = Shape(*fields), tiers.choose

    def choose(lengths, *others):
        if shape.is_teddy and (lengths >= shape.span).sum() > 24:
            return usual(lengths, *others)
        wanted = [tiers.Tier(1, shape.span - 1, None), tiers.Tier(shape.span, 99, shape)]
        return [t for t in wanted if ((lengths >= t.shortest) & (lengths <= t.longest)).any()]

    patch.setattr(tiers, "choose", choose)
