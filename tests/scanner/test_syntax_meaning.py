"""What patterns match, with RE2 or a published vector as the expected value."""

import random
import re
import tomllib

import pytest
from scanner.exact_cases import expected, oracle, scan, spans

from vyre.errors import InputError
from vyre.scanner.syntax import literal_tree, parse, plain_literal, unicode

ALL_BYTES = bytes(range(256))
MIXED = (
    "aAbB kK\u212a sS\u017f ßẞ σςΣ éÉ µμΜ İıiI ǅǆǄ ﬅﬆ 中文 ٣ 😀 ".encode()  # noqa: RUF001
    + b"a-b a{,2} a{01} a{ ] \\d.* x_1\r\n \xc0\x80 \xe0\x80\x80 \xed\xa0\x80 \xf0\x80\x80\x80 "
    + b"\xf4\x90\x80\x80 \xf5\x80\x80\x80 \xe2\x82"
    + ALL_BYTES
)
POSIX = "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit"
IN_BOTH_KINDS = [
    *(
        f"{flag}[[:{no}{name}:]]+"
        for name in POSIX.split()
        for no in ("", "^")
        for flag in ("", "(?i)")
    ),
    *(rf"{flag}\{letter}+" for letter in "dDsSwW" for flag in ("", "(?i)")),
    *r". (?s). \C \C\C [^a] [^\n]+ [^\x00-\x7f] [^\x00-\x80] [\x80-\xff] [^\s\S]|a".split(),
    *r"[]a] [^]a] [a-] [-a] [a-b-c] [\d-a] [[:a] [\]] [[] [a^] [\--/] [^\W\d]".split(),
    *r"\a \f \n \r \t \v \0 \01 \012 \101 \1011 \377 \x41 \x{41} \x{00e9} \_ \- \\ \.".split(),
    *r"a{x} a{} a{ a{1 a{1,2 ] } \Q\d.*\E \Q\d.* \Qab\E+ a\Q\E+ a(?i)+ (?)a (?:)a".split(),
    *r"(?i)k (?i)s (?i)[j-t] (?i)[^k] (?i)\xe9 (?i)\xb5 (?i:a)b a(?i)b (?i)a(?-i)B (?i-i)a".split(),
    *r"(a(?i)|b) ((?i)a)b (?U)\w+ (?U)\w+? \w{2,}? (?P<x>a)(?P<x>A) (?<x1>a) ^a".split(),
    *r".$ \A. \C\z \b\w \w\B \B\W \b+a ^*a \pL+ \PL \p{^L} \P{^Lu} (?i)\p{Lu} (?i)\P{Ll}".split(),
    *r"\p{Any} \p{Greek} [\pN\p{Latin}] [^\pL\d] \p{Cs}|a \pL|\PL".split(),
    *r"[^[:^upper:]] (?m)^. (?m).$".split(),
]
IN_TEXT = r"é [^é] é|[^é] (?i)ß (?i)σ (?i)İ (?i)ǅ (?i)ﬅ (?i)[α-ω] \x{d800} [一-龥]+ 😀 (?P<é>a)"  # noqa: RUF001


def differing(patterns, text, **options):
    rows = set(scan(patterns, text, **options)) ^ set(expected(patterns, text, **options))
    return sorted({patterns[number] for number, _, _ in rows})


@pytest.mark.parametrize("ignore_case", [False, True])
def test_each_form_matches_in_utf8_what_re2_matches(ignore_case):
    assert differing(IN_BOTH_KINDS + IN_TEXT.split(), MIXED, ignore_case=ignore_case) == []


@pytest.mark.parametrize("ignore_case", [False, True])
def test_each_form_matches_in_bytes_what_re2_matches(ignore_case):
    patterns = [pattern.encode() for pattern in IN_BOTH_KINDS] + [b"\xe9", b"\0", "é+".encode()]
    assert differing(patterns, MIXED, ignore_case=ignore_case) == []


def test_a_str_pattern_matches_characters_and_a_bytes_pattern_matches_bytes():
    text = "é".encode() + b"\xe9"
    assert spans(r"\xe9", text) == spans(".", text) == [(0, 2)]
    assert spans(rb"\xe9", text) == [(2, 3)]
    assert spans(b".", text) == [(0, 1), (1, 2), (2, 3)]


@pytest.fixture(scope="module")
def class_edges():
    """The characters on both sides of each end of each range of each class."""
    ends = {end for name in unicode.names() for pair in unicode.named(name) for end in pair}
    codes = sorted({end + step for end in ends for step in (-1, 0, 1)} - {-1, 0x110000, 0x110001})
    return "".join(map(chr, codes)).encode("utf-8", "surrogatepass")


def test_every_unicode_class_ends_where_re2s_does(class_edges):
    names = unicode.names()
    assert {"L", "Lu", "Greek", "Han", "Yi", "Kawi"} <= set(names) and len(names) == 200
    assert differing([rf"\p{{{name}}}+" for name in names], class_edges) == []


def test_every_letter_has_the_cases_that_re2_gives_it():
    letters = [c for c in map(chr, range(0x20000)) if c.lower() != c or c.upper() != c]
    text = "".join(letters).encode()
    # Letters that fold differently differ in at least one of these classes.
    patterns = [f"(?i)[{''.join(c for c in letters if ord(c) >> bit & 1)}]" for bit in range(17)]
    patterns += [f"(?i)[{''.join(letters[k::29])}]" for k in range(29)]
    assert differing(patterns, text) == []


def test_the_published_cases_give_their_spans(data):
    compared = published = 0
    for path in sorted((data / "regex").glob("*.toml")):
        for case in tomllib.loads(path.read_text("utf-8"))["test"]:
            pattern, text = case["regex"], case["haystack"].encode()
            if not isinstance(pattern, str) or "u" in "".join(re.findall(r"\(\?[\w-]+", pattern)):
                continue
            if case.get("unescape"):
                text = text.decode("unicode_escape").encode("latin-1")
            ignore_case = case.get("case-insensitive", False)
            try:
                found = spans(pattern, text, ignore_case=ignore_case)
            except InputError as error:
                if error.code not in ("VY1006", "VY1009"):
                    with pytest.raises(Exception, match="invalid"):
                        oracle(pattern)
                continue
            assert found == [row[1:] for row in expected([pattern], text, ignore_case)], case
            compared += 1
            usual = {"name", "regex", "haystack", "matches", "unicode", "utf8", "case-insensitive"}
            if set(case) <= usual and text.isascii():
                whole = [m[0] if isinstance(m[0], list) else m for m in case["matches"]]
                assert found == list(map(tuple, whole)), case
                published += 1
    assert compared > 150 and published > 70


def test_the_secret_rules_find_what_re2_finds(data):
    patterns = (data / "text" / "secret-patterns.txt").read_text("utf-8").splitlines()
    rng = random.Random(1)
    words = "adobe Jira api_key heroku token sentry secret okta linear mailgun".split()
    starts = ["", "", "", "AKIA", "ghp_", "sk_live_", "xoxb-", "ops_eyJ"]
    lines = [
        f"{rng.choice(words)}{rng.choice(['=', ': ', ' := '])}'{rng.choice(starts)}"
        + "".join(
            rng.choices(
                rng.choice(["0123456789abcdef", "ABC234"]), k=rng.choice([16, 32, 36, 64, 260])
            )
        )
        + "'\n"
        for _ in range(300)
    ]
    text = "".join(lines).encode()
    want = expected(patterns, text)
    assert len({row[0] for row in want}) >= 8
    assert scan(patterns, text, cuts=[5000]) == want


@pytest.mark.parametrize(
    ("pattern", "text"),
    [("word", "word"), (b"a\0]}", b"a\0]}"), (r"a\.b\-\ c", "a.b- c"), (rb"\(\xff", None)]
    + [(other, None) for other in ["", "a.b", r"\d", "a\\", r"a\.+", "a{2}", r"\\.", "(?i)a"]],
)
def test_a_plain_literal_is_recognised_without_parsing(pattern, text):
    assert plain_literal(pattern) == text


def test_no_character_is_special_in_a_literal():
    tree = literal_tree(r"(.\k", 0, ignore_case=True)
    assert (tree.shortest, tree.longest) == (4, 6)  # The Kelvin sign has three bytes.
    assert tree.alphabet == sum(1 << byte for byte in "(.\\kK\u212a".encode())


@pytest.mark.parametrize(
    ("pattern", "shortest", "longest"),
    [
        (r"\bab?", 1, 2),
        ("a{2,5}|é", 2, 5),
        (".", 1, 4),
        (b".{3}", 3, 3),
        ("a+b", 2, None),
        ("a^*", 1, 1),
    ],
)
def test_a_tree_knows_the_lengths_of_its_matches(pattern, shortest, longest):
    tree = parse(pattern, 0)
    assert (tree.shortest, tree.longest) == (shortest, longest)
