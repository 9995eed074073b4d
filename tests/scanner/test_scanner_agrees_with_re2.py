"""The filter must never lose a match, wherever blocks, chunks and files end."""

import io
import random
from itertools import count, islice, pairwise

import pytest
from scanner.exact_cases import random_cuts, random_patterns, random_text
from scanner.filter_cases import (
    SAMPLES,
    by_re2,
    random_expressions,
    random_literals,
    use_blocks,
    use_shape,
)

import vyre as vy


def check(rng, patterns, text, *options):
    scanner, wanted = vy.Scanner(patterns, *options), by_re2(patterns, text, *options)
    parts = [text[a:b] for a, b in pairwise([0, *random_cuts(rng, text), len(text)])]
    assert scanner.scan(text).tolist() == wanted
    assert scanner.scan_chunks(parts).tolist() == wanted
    by_file = [matches.tolist() for _, matches in scanner.scan_files(map(io.BytesIO, parts))]
    assert by_file == [by_re2(patterns, part, *options) for part in parts]
    return len(wanted)


def use_random_schedule(patch, rng):
    room = {"hits": rng.choice([64, 1 << 16]), "is_cramped": True}
    use_blocks(patch, rng.choice([29, 150, 700, 1 << 16]), **room)


@pytest.mark.parametrize("seed", range(6))
def test_random_expressions(seed, monkeypatch):
    rng, found = random.Random(seed), 0
    for _ in range(10):
        with monkeypatch.context() as patch:
            use_random_schedule(patch, rng)
            if rng.random() < 0.5:
                use_shape(patch, rng.randint(1, 4), rng.choice([1, 2, 4]))
            patterns = random_expressions(rng, rng.choice([1, 4, 12])) + random_patterns(rng, 1)
            found += check(rng, patterns, random_text(rng, 250, SAMPLES), False, rng.random() < 0.3)
    assert found > 100


@pytest.mark.parametrize(
    "shape", [None, (1, 1), (2, 2), (3, 4), (4, 1), (5, 2), (7, 6), (8, 8), (12, 4), (16, 24)]
)
def test_random_literals(shape, monkeypatch):
    rng = random.Random(str(shape))
    for ignore_case in (False, True, False, True):
        with monkeypatch.context() as patch:
            use_random_schedule(patch, rng)
            if shape:
                use_shape(patch, *shape)
            text = random_text(rng, 500, SAMPLES)
            literals = random_literals(rng, text, 60, rng.choice([1, 6]), 60)
            assert check(rng, literals, text, True, ignore_case) > 20


@pytest.mark.parametrize("shape", [(3, 1), (8, 2), (12, 4), (7, 6), (8, 12), (16, 24)])
def test_words_where_runs_of_their_letters_are_rare_and_where_they_are_not(shape, monkeypatch):
    rng, span = random.Random(str(shape)), sum(shape) - 1
    use_shape(monkeypatch, *shape)
    words = [bytes(rng.choices(b"abcXYZ\xe9", k=span + rng.randrange(4))) for _ in range(20)]

    def stretch(size, gap):
        parts = (rng.choice(words)[rng.randrange(2) :] + b"." * rng.randrange(gap) for _ in count())
        return b"".join(islice(parts, size // (span + gap // 2)))

    text = words[0] + stretch(30_000, 900) + stretch(12_000, 2) + stretch(40_000, 900) + words[1]
    for ignore_case in (False, True):
        text = text.swapcase() if ignore_case else text
        assert check(rng, words, text, True, ignore_case) > 100


@pytest.mark.parametrize("size", [1, 5, 9, 24])
def test_a_few_literals_that_are_compared_without_hashing(size, monkeypatch):
    rng = random.Random(size)
    use_random_schedule(monkeypatch, rng)
    use_shape(monkeypatch, 3, 1, True)
    text = random_text(rng, 500, SAMPLES)
    for ignore_case in (False, True):
        literals = [text[-3:], *random_literals(rng, text, size - 1, 3, 8)]
        assert check(rng, literals, text, True, ignore_case) > 0


def test_a_few_names_whose_later_bytes_are_probed_by_half():
    names = ["Zork", "Quixote", "Jack"]
    text = b"Zork Z?rk ZORK Jack JACK J!ck Quixote Q5ixote " * 300 + b"Jack"
    assert check(random.Random(0), names, text, True) == 901


def test_every_kernel_on_every_device(device, monkeypatch):
    rng = random.Random(5)
    use_blocks(monkeypatch, 500)
    monkeypatch.setattr("vyre.scanner.patterns._FEW_CHARACTERS", 0)
    use_shape(monkeypatch, 3, 2)
    text = (
        b"-" * 300 + b"y-" + random_text(rng, 120, SAMPLES) + " ÉA ta\u017fk secret_abab".encode()
    )
    patterns = [
        *["abab", "0x", "-" * 140, "(?i)éa", "(?i)task", r"\b\d{3}", r"(?m)^\w", r"\w*secret_[ab]"],
        *(f"https://{letter}" for letter in "abcKkTs0"),
        *["-" * 30, "-" * 17 + "x", "-" * 17 + "y-"],
    ]
    scanner, parts = vy.Scanner(patterns), [text[:450], text[450:]]
    assert scanner.scan(device.array(bytearray(text))).tolist() == by_re2(patterns, text)
    found = [matches.tolist() for _, matches in scanner.scan_files(map(io.BytesIO, parts))]
    assert found == [by_re2(patterns, part) for part in parts]


@pytest.mark.parametrize("shape", [(7, 6), (3, 1, True)], ids=["long stride", "comparing"])
def test_the_other_sieves_on_every_device(device, shape, monkeypatch):
    rng = random.Random(6)
    use_shape(monkeypatch, *shape)
    text = random_text(rng, 300, SAMPLES)
    literals = [text[k : k + 14] for k in range(0, len(text) - 14, 197)]
    assert vy.Scanner(literals, True).scan(text).tolist() == by_re2(literals, text, True)


@pytest.mark.parametrize("alphabet", [b"ab", b"aA\0"])
def test_literals_that_share_all_their_grams(alphabet, monkeypatch):
    rng = random.Random(7)
    use_shape(monkeypatch, 2, 2)
    text = bytes(rng.choices(alphabet, k=1500))
    literals = random_literals(rng, text, 300, 3, 14)
    for ignore_case in (False, True):
        assert check(rng, literals, text, True, ignore_case) > 1000


@pytest.mark.parametrize("ignore_case", [False, True])
def test_long_literals_that_repeat_themselves(ignore_case, monkeypatch):
    rng = random.Random(8)
    use_blocks(monkeypatch, 900)
    units = [b"ab" * 70, b"ab" * 33, b"ab", b"a", b"c", b"AB" * 70]
    text = random_text(rng, 150, units)
    literals = ["ab" * 70, *random_literals(rng, text, 40, 130, 400)]
    assert check(rng, literals, text, True, ignore_case) > 40


def test_cases_beyond_ascii_may_differ_in_length(monkeypatch):
    rng = random.Random(9)
    letters = [*"kK\u212asS\u017fßẞвВ\u1c80ωΩ\u2126ⱥȺσςΣ𐐀𐐨ıIİi"]  # noqa: RUF001
    use_blocks(monkeypatch, 200, is_cramped=True)
    monkeypatch.setattr("vyre.scanner.patterns._FEW_CHARACTERS", 0)
    pieces = [*(letter.encode() for letter in letters), b"\xe2\x84", b"\xaa", b"\xc5"]
    literals = ["".join(rng.choices(letters, k=rng.randint(1, 3))) for _ in range(80)]
    for _ in range(4):
        assert check(rng, literals, random_text(rng, 500, pieces), True, True) > 100


def test_an_atom_far_into_its_match_is_found_across_blocks(monkeypatch):
    use_blocks(monkeypatch, 100)
    patterns = [r"(?s).*needle", r"[ab]+ [^ ]*/needle", r"x.{300}needle", r"\S+\s+\S+needle"]
    text = b"ab a x" + b"y" * 299 + b"/needle ba " + b"z" * 700 + b"/needle"
    assert check(random.Random(10), patterns, text) == 6


@pytest.mark.parametrize(
    "pattern",
    ["a?" * 300 + "b", "(?:ab|ba|c)" * 150, r"a[^\x00-\x{10FFFF}]|c", r"(?:(?:ab){2,9}c?){5}"],
    ids=["optional start", "many choices", "empty class", "nested repeats"],
)
def test_expressions_that_are_too_odd_for_a_whole_chain(pattern):
    assert check(random.Random(13), [pattern], b"abba" * 80 + b"ababc" * 9) > 0


def test_expressions_that_share_their_best_atom(monkeypatch):
    words = [a + b + c for a in "bcd" for b in "aeo" for c in "tx"]
    patterns = [rf"(?i)User-Agent: [^\n]*{word}" for word in words]
    text = "".join(f"user-agent: {word} {word[::-1]}\n{word}\n" for word in words).encode()
    assert check(random.Random(11), patterns, text) == len(words)


@pytest.mark.parametrize(("name", "ignore_case"), [("words-15", False), ("words-10", True)])
def test_word_lists_over_prose(data, name, ignore_case):
    words = (data / "text" / f"{name}.txt").read_text("utf-8").split()
    text = (data / "text" / "sherlock.txt").read_bytes()[:150_000]
    seen = text.lower() if ignore_case else text
    numbers = {}
    for k, word in enumerate(words):
        numbers.setdefault((word.lower() if ignore_case else word).encode(), []).append(k)
    lengths = sorted({len(word) for word in numbers})
    wanted = [
        (start, k, start + length)
        for start in range(len(text))
        for length in lengths
        for k in numbers.get(seen[start : start + length], ())
    ]
    found = vy.Scanner(words, ignore_case=ignore_case).scan(text)
    assert found[["start", "pattern", "end"]].tolist() == sorted(wanted) != []


def test_the_secret_patterns_over_planted_tokens(data):
    rng = random.Random(12)
    patterns = (data / "text" / "secret-patterns.txt").read_text("utf-8").splitlines()
    names = (
        "adobe asana KUCOIN \u212aucoin linked_in Okta jfrog api key pa\u017fsword twitch".split()
    )
    prefixes = (
        "ghp_ gho_ AKIA SK s. hf_ npm_ glpat- shpat_ AIza dapi xoxb-123456789- sq0atp-".split()
    )
    lines = []
    for _ in range(1200):
        alphabet = rng.choice(["0123456789abcdef", "abcdefXYZ0189", "ABCXYZ234", "abcxyz", "0123"])
        token = "".join(
            rng.choices(alphabet, k=rng.choice([14, 16, 20, 24, 32, 34, 35, 36, 40, 64]))
        )
        lead = rng.choice(prefixes) if rng.random() < 0.5 else f"my_{rng.choice(names)}_id = '"
        lines.append(lead + token + rng.choice(["'\n", " ", ";", "", "\\n"]))
    text = "".join(lines).encode()
    wanted = by_re2(patterns, text)
    assert vy.Scanner(patterns).scan(text).tolist() == wanted
    assert len({pattern for pattern, _, _ in wanted}) > 15
