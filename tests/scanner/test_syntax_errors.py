import pickle
import random

import pytest
import re2
from scanner.exact_cases import expected, oracle, scan, spans

from vyre import Scanner
from vyre.errors import InputError
from vyre.scanner.syntax import literal_tree, parse, plain_literal

MISTAKES = [
    ("a(b(c)", "VY1001", 1, "never closed"),
    ("ab)", "VY1001", 2, "closes no group"),
    ("a(?x)", "VY1001", 1, "(?x is not"),
    ("(?i-)a", "VY1001", 0, "(?i-) is not"),
    ("(?", "VY1001", 0, "(? is not"),
    ("(?>a)", "VY1001", 0, "(?> is not"),
    ("(?#why)a", "VY1001", 0, "(?# is not"),
    ("(?P<>a)", "VY1001", 0, "does not name"),
    ("(?P<a-b>a)", "VY1001", 0, "does not name"),
    ("a[bc", "VY1002", 1, "never closed"),
    ("[]", "VY1002", 0, "never closed"),
    ("[az-a]", "VY1002", 2, "z-a runs backwards"),
    (r"[a-\d]", "VY1002", 1, "ends in a class"),
    ("[[:alpa:]]", "VY1002", 1, "did you mean alpha?"),
    (r"é\p{greek}", "VY1002", 1, "did you mean Greek?"),
    (r"\p{Cn}", "VY1002", 0, "is no class"),
    (r"\p{Garay}", "VY1002", 0, "is no class"),  # Added in Unicode 16.
    (r"\p{L", "VY1002", 0, "never closed"),
    (r"a\p", "VY1002", 1, "is no class"),
    ("*.txt", "VY1003", 0, "write .* for any text"),
    ("a|+", "VY1003", 2, "nothing to repeat"),
    ("({2})", "VY1003", 1, "nothing to repeat"),
    ("a**", "VY1003", 1, "** repeats a repeat"),
    ("a++", "VY1003", 1, "possessive"),
    ("a{2}{3}", "VY1003", 1, "repeats a repeat"),
    ("a{3,2}", "VY1003", 1, "counts backwards"),
    ("a\\", "VY1004", 1, "ends with a backslash"),
    (r"C:\Temp", "VY1004", 2, r"write \\"),
    (r"a\Z", "VY1004", 1, r"write \z"),
    (r"\u20ac", "VY1004", 0, r"\x{20AC}"),
    (r"[\b]", "VY1004", 1, r"\x08"),
    (r"\xg", "VY1004", 0, "not complete"),
    (r"\x{}", "VY1004", 0, "not complete"),
    (r"\x{110000}", "VY1004", 0, "too large for a code point"),
    (rb"\x{100}", "VY1004", 0, "too large for a byte"),
    (rb"\400", "VY1004", 0, "too large for a byte"),
    (r"(a)\1", "VY1005", 3, "back-references"),
    (r"(a)\8", "VY1005", 3, "back-references"),
    (r"(?P<n>a)\k<n>", "VY1005", 8, "back-references"),
    ("(?P<n>a)(?P=n)", "VY1005", 8, "back-references"),
    *[(f"a(?{kind}b)", "VY1005", 1, "look-arounds") for kind in ("=", "!", "<=", "<!")],
]


def refusal(pattern, number=0):
    with pytest.raises(InputError) as caught:
        parse(pattern, number)
    return caught.value


@pytest.mark.parametrize(("pattern", "code", "position", "words"), MISTAKES)
def test_a_mistake_is_named_with_its_place(pattern, code, position, words):
    error = refusal(pattern, 7)
    assert (error.code, error.pattern, error.position) == (code, 7, position)
    assert str(error).startswith(f"pattern 7, {pattern!r}, at position {position}: ")
    assert words in str(error)
    with pytest.raises(re2.error):
        oracle(pattern)


def test_the_whole_message_points_at_the_mistake():
    assert str(refusal("key=[z-a]+", 2)) == (
        "pattern 2, 'key=[z-a]+', at position 5: the range z-a runs backwards [VY1002]\n"
        "    key=[z-a]+\n"
        "         ^^^\n"
        "Fix: put the lower character first, or write \\- to match a hyphen."
    )


@pytest.mark.parametrize("pattern", ["\x1b[2J\n" * 500 + "(", b"\x1b\x9b\xff" * 500 + b"\\\x9b"])
def test_a_message_is_short_and_cannot_drive_a_terminal(pattern):
    lines = str(refusal(pattern)).split("\n")
    assert len(lines) == 4 and all(line.isprintable() and len(line) < 250 for line in lines)


def test_an_error_can_be_sent_to_another_process():
    error = refusal("ab)", 3)
    copy = pickle.loads(pickle.dumps(error))
    assert (str(copy), copy.pattern, copy.position) == (str(error), 3, 2)


@pytest.mark.parametrize(
    "pattern", ["", b"", "a*", "a|", "()", r"\b", "^$", "a{0}", r"\Q\E", "(?i)"]
)
def test_a_pattern_that_needs_no_character_is_refused(pattern):
    error = refusal(pattern, 4)
    assert (error.code, error.pattern) == ("VY1006", 4)


@pytest.mark.parametrize("read", [parse, literal_tree])
def test_a_lone_surrogate_is_refused(read):
    with pytest.raises(InputError, match=r"position 1: a lone surrogate.*VY1004"):
        read("a\udc80", 0)


PAST_A_LIMIT = {
    "counts past 10,000": ["a{10001}", "a{1,10001}", "a{99999999999999999999}"],
    "groups are nested": ["(" * 101 + "a" + ")" * 101, "(?:" * 100_000],
    "repeats are nested": ["a" + "+(?i)" * 10_000],
    "2,000,000 states": [
        "((a{10000}){10000}){10000}",
        r"\pL{10000}",
        "a{10000}" * 201,
        "(" * 30 + "a" + "){2}" * 30,
    ],
    "1,000,000 characters": ["a" * 1_000_001],
    "250,000 ranges": [r"\pL|" * 1000 + "a"],
}


@pytest.mark.parametrize("words", PAST_A_LIMIT)
def test_a_pattern_past_a_limit_is_refused(words):
    for pattern in PAST_A_LIMIT[words]:
        error = refusal(pattern)
        assert error.code == "VY1007" and words in error.message


def test_patterns_at_the_limits_work():
    assert spans("(a|b" * 100 + ")+c" * 100, b"b" * 99 + b"a" + b"c" * 100) == [(0, 200)]
    assert spans("<.{10000}>", b"<" + "é".encode() * 10_000 + b">") == [(0, 20_002)]
    assert parse("(a{10000}){200}", 0).size == 2_000_000


def test_a_set_is_refused_at_the_pattern_that_passes_the_limit():
    with pytest.raises(InputError, match=r"10,000,000 states by pattern 10 .*VY1008"):
        Scanner(["(a{1000}){1000}"] * 11 + ["(never parsed"])


TOKENS = [
    *r"ab0179()[]{}|*+?^$.\\\\\-:,<>=!PpQEimsUxdwbBAzC_ é" + "\n\0\x7f\x80",
    *r"(? (?: (?P< (?< n> (?i) (?- [^ [[: :] :]] alpha ^digit \p{ \P{^ Greek Lu Any".split(),
    *r"\x{ \x ff \Q \E {2} {1, {0}".split(),
]


def test_random_text_is_a_pattern_exactly_if_re2_says_so_and_means_the_same():
    rng, accepted = random.Random(0), []
    for _ in range(3000):
        pattern = "".join(rng.choices(TOKENS, k=rng.randint(1, 8)))
        pattern = pattern.encode("latin-1") if rng.random() < 0.25 else pattern
        try:
            parse(pattern, 0)
        except InputError as error:
            if error.code == "VY1009":
                continue
            if error.code != "VY1006":
                assert 0 <= error.position < len(pattern)
                with pytest.raises(re2.error):
                    oracle(pattern)
                continue
        else:
            accepted.append(pattern)
        compiled = oracle(pattern)
        if text := plain_literal(pattern):
            assert compiled.fullmatch(text.encode() if isinstance(text, str) else text)
    text = b"".join(p.encode() if isinstance(p, str) else p for p in accepted).replace(b"\\", b"")
    assert len(accepted) > 800
    assert scan(accepted, text) == expected(accepted, text)
