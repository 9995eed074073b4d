"""Patterns, and saved scanners of each format whose checksums are right: build them, and scan."""

import random
import struct
from pathlib import Path

import numpy as np
from fixtures import files

import vyre as vy
from fuzzing.mutating import as_json, change_json, changed_number, changed_text, steps

ATOMS = (
    r"a b ab hello \d \w \S . \C [a-f] [^a] [[:alpha:]] \pL \p{Greek} \x{10FFFF} é \Q(\E".split()
)
ATOMS += r"^ $ \b \B \A \z (?i) (?s) (?m) (?U) () [^\x00-\x{10FFFF}] \x00 \n k".split()
ATOMS += r"(?u) (?u:\w) (?u:\b) (?-u:.) (a|(b)) (?P<n>\d)? \< \b{end} a{,2}".split()
REPEATS = "* + ? *? +? {2} {0} {1,3} {2,} {30} {0,200} {1000} {10000}".split()
KINDS = {r"\d+": [], r"[*+?]": REPEATS, r"\\.|\w": ATOMS, r"[][(){}|]": [*"[](){}|", "(?P<n>"]}
TEXT = "ab hello aab\nAB 0123 é \u03b1 K(".encode() * 3 + b"\0\xff\xc3" + b"a" * 70


def _expression(rng, depth):
    share = rng.random()
    if depth == 0 or share < 0.2:
        return rng.choice(ATOMS[:17] if share < 0.8 else ATOMS)
    parts = [_expression(rng, depth - 1) for _ in range(rng.randint(1, 3))]
    if share < 0.55:
        return "".join(parts)
    return f"(?:{'|'.join(parts)}){rng.choice(REPEATS) * (share < 0.85)}"


def _pattern(rng):
    text = _expression(rng, rng.randint(1, 4)) + rng.choice(["", "a", "hello"])
    if rng.random() < 0.1:
        depth = rng.choice([10, 40, 100, 101])
        text = (
            rng.choice(["(", "(a", "(b|"]) * depth + text + rng.choice([")", ")+", "){2}"]) * depth
        )
    for _ in steps(rng) if rng.random() < 0.4 else ():
        text = changed_text(rng, text, KINDS, ATOMS)
    return text if rng.random() < 0.8 else text.encode("utf-8", "surrogatepass")


def _scan(scanner, with_groups=False):
    found = scanner.scan(TEXT)
    assert ((found["start"] < found["end"]) & (found["end"] <= len(TEXT))).all()
    np.testing.assert_equal(scanner.scan_chunks([TEXT[:31], TEXT[31:]]), found)
    if with_groups:
        assert len(scanner.scan_many([TEXT, b"", TEXT])) == 2 * len(found)
        assert scanner.groups(TEXT, found)[:, 0].tolist() == [[*row[1:]] for row in found.tolist()]
    return "matched" if found.size else "ran"


def patterns(seed):
    rng = random.Random(seed)
    listed = [_pattern(rng) for _ in range(rng.choice([1, 1, 1, 3]))]
    return _scan(vy.Scanner(listed, rng.random() < 0.1, rng.random() < 0.2), seed >= 100)


def scanner(seed):
    rng = random.Random(seed)
    options = {"ignore_case": rng.random() < 0.5, "literal": rng.random() < 0.5}
    if (version := 1 + seed % 2) == 2:
        options["dialect"] = rng.choice(["re2", "strict", "grep"])
    texts = [rng.choice([b"hello", b"a+b", "é\\d".encode(), b"[a-f]{2}"]) for _ in range(3)]
    rows = [[len(text), rng.randrange(2)] for text in texts]
    share, row = rng.random(), rng.randrange(3)
    if share < 0.2:
        change_json(rng, options)
    elif share < 0.6:
        text = changed_text(rng, texts[row].decode(), KINDS, ATOMS).encode("utf-8", "surrogatepass")
        texts[row], rows[row][0] = text, len(text)
    elif share < 0.7:  # The same bytes, cut elsewhere.
        rows[row][0], rows[row - 1][0] = rows[row][0] - 1, rows[row - 1][0] + 1
    elif share < 0.8:
        rows[row][side] = changed_number(rng, rows[row][side := rng.randrange(2)])
    table = b"".join(struct.pack("<IB", length % 2**32, is_str % 256) for length, is_str in rows)
    parts = [as_json(options), table, b"".join(texts)]
    if share >= 0.8:
        padding = bytes(rng.choice([0, 1, 5, 100 << 20 if seed % 500 == 499 else 500]))
        parts[row : row + rng.randrange(2)] = rng.choice([[], [parts[row] + padding], parts[::-1]])
    body = b"".join(struct.pack("<Q", len(part)) + part for part in parts)
    Path("changed.vyre").write_bytes(files.seal(body, version, b"scanner"))
    return _scan(vy.Scanner.load("changed.vyre"))
