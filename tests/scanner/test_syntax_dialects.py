"""The flag u, stray bytes, and syntax that dialects read differently."""

import io
import pickle
import random
import re
import tomllib
import unicodedata
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from scanner.exact_cases import Matcher, everywhere, random_cuts, run_block, updated
from scanner.filter_cases import by_re2, use_blocks

import vyre as vy
from vyre.scanner.blocks import Block
from vyre.scanner.patterns import Written
from vyre.scanner.scanner import new_stream
from vyre.scanner.syntax import parse
from vyre.scanner.syntax.dialects import Dialect

FIXTURES = Path(__file__).parents[1] / "fixtures"


def as_command(patterns):
    return vy.Scanner(Written(tuple(patterns), Dialect.GREP))


def by_python(patterns, data):
    """`surrogateescape` makes each stray byte a character that only opposite classes hold."""
    text = data.decode(errors="surrogateescape")
    places = [0]
    for character in text:
        places.append(places[-1] + len(character.encode(errors="surrogateescape")))
    rows = [
        (number, places[match.start()], places[match.end()])
        for number, pattern in enumerate(patterns)
        for match in re.finditer(
            pattern.replace(r"\<", r"\b(?=\w)").replace(r"\>", r"\b(?<=\w)"), text, re.MULTILINE
        )
    ]
    return sorted(rows, key=lambda row: (row[1], row[0]))


CLASSES = r"a b é я . \w \w \W \d \D \s \S [^a] [^é] [\w€] [^\w€] [^\W\d] [^\Wé] (?:a|é|\d)".split()
COUNTS = ["", "", "", "+", "*", "?", "+?", "{2}", "{1,3}"]
# Python's \w lacks the marks, so there are none here.
CHARACTERS = [c.encode() for c in "aab1_  \n.ééя中\u0663\U0001d400€\u2003\xa0\U0001f600\ufffd"]
STRAYS = [b"\xff", b"\xc3", b"\xa9", b"\xe4\xb8", b"\xf0\x9d\x90", b"\xc0\x80", b"\xe0\x80\x80"]
STRAYS += [b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xf0\x80\x80\x80"]


def random_pattern(rng, edges):
    parts = [rng.choice(CLASSES) + rng.choice(COUNTS) for _ in range(rng.randint(0, 3))]
    parts += [rng.choice(CLASSES), *rng.choices(edges, k=rng.randint(0, 2))]
    return "".join(rng.sample(parts, len(parts)))


def check(rng, scanner, patterns, text):
    wanted = by_python(patterns, text)
    parts = [text[a:b] for a, b in pairwise([0, *random_cuts(rng, text, 30), len(text)])]
    assert scanner.scan(text).tolist() == wanted
    assert scanner.scan_chunks(parts).tolist() == wanted
    by_file = [matches.tolist() for _, matches in scanner.scan_files(map(io.BytesIO, parts))]
    assert by_file == [by_python(patterns, part) for part in parts]
    assert len(wanted) > 100


@pytest.mark.parametrize("block", [3, 7, 61, 1 << 16])
def test_the_commands_patterns_match_as_pythons_do_wherever_blocks_and_files_end(
    block, monkeypatch
):
    rng = random.Random(block)
    use_blocks(monkeypatch, block)
    patterns = [
        random_pattern(rng, [r"\b", r"\b", r"\B", r"\<", r"\>", "^", "$"]) for _ in range(40)
    ]
    text = b"".join(rng.choices(CHARACTERS * 2 + STRAYS, k=min(25 * block, 800)))
    check(rng, as_command(patterns), patterns, text)


def test_the_flag_u_matches_as_python_does():
    rng = random.Random(0)
    patterns = ["(?u)" + random_pattern(rng, [r"\b", r"\B"]) for _ in range(60)]
    text = b"".join(rng.choices(CHARACTERS, k=800))
    assert vy.Scanner(patterns).scan(text).tolist() == by_python(patterns, text)


def test_a_character_does_not_go_on_in_the_next_file_when_a_block_is_halved():
    block = Block(np.frombuffer("a中a".encode(), np.uint8), np.array([0, 3, 5]), 5, 0)
    steps = new_stream(as_command([r"\W"])).scan([block.head(2, 100), block.after(2)])
    assert [row[1] for step in steps for row in step.matches.tolist()] == [1, 2, 3]


def test_words_and_strays_are_the_same_on_every_device(device):
    patterns, text = [r"\b\w+|\W\B"], "é\U0001d400b €".encode() + b"\xff\xe4\xb8a"
    matcher = Matcher([parse(patterns[0], 0, dialect=Dialect.GREP)])
    first, carry = run_block(matcher, text, [0, 5], everywhere(1, 0, 5), None, True)
    rest, _ = run_block(matcher, text, [5, len(text)], everywhere(1, 5, len(text)), carry)
    assert updated(first, rest) == by_python(patterns, text)


def test_a_row_of_classes_is_found_among_ascii_and_among_longer_characters():
    """The filter looks for the two kinds of match apart."""
    rng = random.Random(1)
    patterns = [r"\s\w\s\w\s", r"\s\w\s\w+\s\w", r"\W\w\W\w\W", r"\s(?:\w|-)\s(?:a|é?я)\s\w"]
    words = [*(c.encode() for c in "aaaaab1éя\U0001d400"), b"a" * 90]
    gaps = [*(c.encode() for c in "       \u2003"), b"\xff"]
    text = b"".join(rng.choice(words) + rng.choice(gaps) for _ in range(1500))
    check(rng, as_command(patterns), patterns, text)


def test_the_unicode_classes_hold_what_the_standard_says():
    """Technical Standard 18, annex C, over the characters that both versions of Unicode have."""
    known = [c for c in map(chr, range(0x110000)) if unicodedata.ucd_3_2_0.category(c)[0] != "C"]
    known = [
        *(c for c in known if not "\u3500" < c < "\u9f00" and not "\U00020010" < c < "\U0002a600"),
        *"\t\v\x1c\x85\u200c",
    ]
    kinds = {
        r"\w": lambda c: (
            (kind := unicodedata.category(c))[0] in "LM"
            or kind in ("Nd", "Nl", "Pc")
            or c in "\u200c"
            or "\u24b6" <= c <= "\u24e9"
        ),
        r"\d": str.isdecimal,
        r"\s": lambda c: c.isspace() and c != "\x1c",
    }
    text = "".join(known).encode()
    for name, is_member in kinds.items():
        found = vy.Scanner([f"(?u){name}+"]).scan(text).tolist()
        matched = b"".join(text[start:end] for _, start, end in found).decode()
        assert matched == "".join(filter(is_member, known)), name


def test_the_published_cases_for_unicode_give_their_spans(data):
    compared = 0
    for name in "unicode", "word-boundary":
        for case in tomllib.loads((data / "regex" / f"{name}.toml").read_text("utf-8"))["test"]:
            pattern = case["regex"]
            is_usual = set(case) <= {"name", "regex", "haystack", "matches", "unicode", "utf8"}
            if is_usual and case.get("unicode", True) and re.search(r"\\[wWdDsSbB]", pattern):
                try:
                    found = vy.Scanner([f"(?u){pattern}"]).scan(case["haystack"].encode())
                except vy.InputError as error:
                    assert error.code == "VY1006", case
                else:
                    assert [[start, end] for _, start, end in found.tolist()] == case["matches"], (
                        case
                    )
                    compared += 1
    assert compared > 15


def test_without_the_flag_classes_are_re2s_and_no_class_takes_a_stray_byte():
    patterns, text = [r"\w+", r"\bve", r"\d", r"\s", "=.;"], "naïve\xa0\u0663".encode() + b"=\xe9;"
    assert vy.Scanner(patterns).scan(text).tolist() == by_re2(patterns, text)
    assert len(vy.Scanner(["(?u)=.;", r"(?u)=\W;"]).scan(text)) == 0


def test_a_bytes_pattern_has_no_flag_u():
    with pytest.raises(vy.InputError, match=r"this pattern is bytes.*VY1001"):
        vy.Scanner([rb"(?u)\w"])


AMBIGUOUS = [
    (r"\bcafé\b", 6, "(?u)"),
    (r"\bмир", 0, "(?-u:\\b)"),  # noqa: RUF001
    (r"-\Bé", 1, "(?-u:\\B)"),
    (r"\b(?:cat|мир)", 0, "(?u)"),
    (r"\b-?\pL+", 0, "(?u)"),
    (r"[a-zà-ÿ]+s?\b", 11, "(?u)"),
    (r"(?i)\xe9(?:$|\b)", 13, "(?u)"),
    (r"(?:é-\b)+", 5, "(?u)"),
    (r"(?u:\w)\b", 7, "(?u)"),
    (r"\<cat", 0, "or < to match"),
    (r"cat\>", 3, "or > to match"),
    (r"\b{start}cat", 0, r"\b\{start}"),
    (r"\b{wb}cat", 0, r"\{"),
    ("[0-9]{02}", 5, "write {2}"),
    ("ax{,3}", 2, "write {0,3}"),
    ("ax{,}", 2, "write {0,}"),
    ("ax{1, 3}", 2, "write {1,3}"),
    ("[a-z&&[^o]]", 4, r"\&"),
    ("[a-z--o]", 4, r"\-"),
    ("[a~~o]", 2, r"\~"),
    ("[a[xo]]", 2, r"\["),
    ("[a-z-[o]]", 5, r"\["),
    ("[[=a=]]", 1, r"\["),
    ("[[.a.]]", 1, r"\["),
    ("[:alpha:]", 0, "[[:alpha:]]"),
    (r"(a)\11", 3, r"\x09"),
]
# It has a match of each of those, as RE2 reads them.
OLD_TEXT = (
    "caféx x\u043c\u0438\u0440 aé cat <cat> é-é-a x{start}cat x{wb}cat "
    "1{02} ax{,3} ax{,} ax{1, 3} o] a] =] .] a\t"
).encode()


@pytest.mark.parametrize(("pattern", "position", "fix"), AMBIGUOUS)
def test_what_would_surprise_is_refused_with_the_way_to_write_it(pattern, position, fix):
    with pytest.raises(vy.InputError) as caught:
        vy.Scanner(["fine", pattern])
    error = caught.value
    assert (error.code, error.pattern, error.position) == ("VY1009", 1, position)
    assert fix in error.fix


def test_what_has_one_meaning_is_still_taken():
    patterns = r"""
        \bcafés\b \b.é \b[^é] (?i)\bkeys\b (?i)\b\w+\b é-\b \b€ [[] [][] [^[\]] \[[^[]*] [a&b] [+--]
        [--/] [a\&&b] [\[a]] [a[b]\] [[:alpha:]] [::] a{x} a{1,2,3} a{} \b{2}a \012 \101 <cat>
    """.split()
    patterns += ["a{ }", "é".encode() + rb"\b"]
    text = OLD_TEXT + "cafés \u212aeys a€ [a] a{x} a{1,2,3} a{} a{ } A&\n".encode()
    assert vy.Scanner(patterns).scan(text).tolist() == by_re2(patterns, text)
    assert vy.Scanner([r"é(?-u:\b)"]).scan(text).tolist() == by_re2([r"é\b"], text)


def test_a_scanner_of_the_first_format_keeps_re2s_meaning(tmp_path):
    """The release that wrote format 1 saved these patterns, but for the one with (?u)."""
    patterns = [pattern for pattern, _, _ in AMBIGUOUS if "(?u" not in pattern]
    wanted = by_re2(patterns, OLD_TEXT)
    assert {row[0] for row in wanted} == set(range(len(patterns)))
    scanner = vy.Scanner.load(FIXTURES / "scanner_version_1_ambiguous.vyre")
    scanner.save(tmp_path / "again.vyre")
    copies = vy.Scanner.load(tmp_path / "again.vyre"), pickle.loads(pickle.dumps(scanner))
    for copy in scanner, *copies:
        assert copy.patterns == tuple(patterns)
        assert copy.scan(OLD_TEXT).tolist() == wanted


def test_stored_tables_are_not_shared_between_dialects():
    patterns = [rf"\w{{{count}}}" for count in range(1, 17)]
    assert len(vy.Scanner(patterns).scan("é".encode())) == 0
    assert as_command(patterns).scan("é".encode()).tolist() == [(0, 0, 2)]


def test_a_unicode_word_class_is_small():
    assert parse(r"(?u)[\w.-]{10000}\W{10000}", 0).size < 1_000_000


def test_a_long_list_of_alternatives_may_have_a_word_class_in_each():
    patterns, text = ["|".join(rf"k{k}=\w+" for k in range(400))], "k399=é k400=a".encode()
    assert as_command(patterns).scan(text).tolist() == [(0, 0, 7)]
    with pytest.raises(vy.InputError, match="250,000 ranges"):
        as_command(["".join(rf"(?:\w|\x{{{0xE000 + k:X}}})" for k in range(400))])
