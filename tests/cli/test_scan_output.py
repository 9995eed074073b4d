import os
import random
from pathlib import Path

import pytest
from scan_cases import expected_records, random_byte_patterns, records, small_blocks, with_e
from scanner.exact_cases import random_text

from vyre.cli.scan import describing
from vyre.scanner import trail


@pytest.fixture
def files(scan):
    Path("a").write_text("one two\nthree two\n")
    Path("b").write_text("none\n")


def test_each_match_has_a_line_in_order_of_place_and_then_pattern(scan, files):
    output = "a:1:1:one\na:1:5:two\na:1:5:tw\na:2:7:two\na:2:7:tw\nb:1:2:one\n"
    assert scan("-e", "two", "-e", "tw", "-e", "o.e", "a", "b") == (0, output, "")


def test_every_device_prints_the_same(scan, files, device):
    before = device.stats.launches
    assert scan("two", "a", "--device", device.name) == (0, "a:1:5:two\na:2:7:two\n", "")
    assert device.stats.launches > before


def test_a_missing_device_is_one_message(scan, files):
    status, output, errors = scan("two", "a", "--device", "cpv")
    assert (status, output) == (2, "")
    assert errors == "vyre: there is no device 'cpv' [VY0601]\nFix: did you mean cpu?\n"


@pytest.mark.parametrize(
    ("options", "output"),
    [
        ("-c", "a:2\nb:0\n"),
        ("-l", "a\n"),
        ("-lc", "a\n"),
        ("-q", ""),
        ("-c --json", '{"path":"a","count":2}\n{"path":"b","count":0}\n'),
        ("-l --json", '{"path":"a"}\n'),
        ("-l --color=always", "\x1b[35ma\x1b[m\n"),
        ("-rnoHE --color", "a:1:5:two\na:2:7:two\n"),
    ],
)
def test_summaries(scan, files, options, output):
    assert scan(*options.split(), "two", "a", "b") == (0, output, "")


def test_the_status_is_one_without_a_match(scan, files):
    assert scan("four", "a") == (1, "", "")
    assert scan("-c", "four", "a") == (1, "a:0\n", "")


def test_columns_count_from_the_line_not_from_the_block(scan, monkeypatch):
    small_blocks(monkeypatch, 1 << 14)
    Path("f").write_text("." * 70_000 + "tok_1234")
    assert scan("tok_[0-9]{4}", "f")[1] == "f:1:70001:tok_1234\n"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (b"\x1b[2J\0\x7f\t\r\n", r"\x1b[2J\x00\x7f\t\r\n"),
        ("é€ \u009b\u202e\u2028".encode(), r"é€ \u009b\u202e\u2028"),
        (b"\xff\xc3(\x9b", r"\xff\xc3(\x9b"),
        (b'%d "\\" \x01', r'%d "\" \x01'),
    ],
)
def test_a_match_cannot_leave_its_line_or_drive_a_terminal(scan, text, shown):
    content = b"<" + text + b"><ok>"
    Path("f").write_bytes(content)
    first, second = scan(r"<\C+?>", "f")[1].splitlines()
    assert first == f"f:1:1:<{shown}>" and second.endswith(":<ok>")
    output = scan("--json", r"<\C+?>", "f")[1]
    assert records(output) == expected_records([r"<\C+?>"], "f", content)
    assert output.replace("\n", "").isprintable()


def test_parts_of_a_character_in_two_matches_do_not_join(scan):
    Path("f").write_text("é", "utf-8")
    assert scan(r"\C", "f")[1] == "f:1:1:\\xc3\nf:1:2:\\xa9\n"


def test_odd_file_names_are_escaped_and_exact_in_json(scan):
    name = os.fsdecode(b"a\n\x1b\xe9%d\x01")
    Path(name).write_text("x")
    assert scan("x", ".")[1] == "./a\\n\\x1b\\xe9%d\\x01:1:1:x\n"
    assert records(scan("--json", "x", name)[1])[0]["path"] == name


@pytest.mark.parametrize("seed", range(4))
def test_random_patterns_give_re2s_matches_across_blocks_and_batches(scan, monkeypatch, seed):
    small_blocks(monkeypatch, 1 << 12)
    for name, size in {"_ROWS": 100, "_TEXT": 64, "_WINDOW": 300}.items():
        monkeypatch.setattr(describing, name, size)
    rng = random.Random(seed)
    patterns = [*random_byte_patterns(rng, 4), "(?-u)(?s)K.{200}", "ab", "é+"]
    texts = {"big": random_text(rng, 15_000), "empty": b"", "small": random_text(rng, 400)}
    for name, text in texts.items():
        Path(name).write_bytes(text)
    wanted = [each for pair in texts.items() for each in expected_records(patterns, *pair)]
    assert records(scan("--json", *with_e(patterns), *texts)[1]) == wanted


def test_a_very_long_match_is_printed_whole_with_those_that_waited_for_it(scan, monkeypatch):
    small_blocks(monkeypatch, 1 << 16)
    monkeypatch.setattr(trail, "_MAX_HELD", 1 << 17)
    text = ("\n.BEGIN" + ("€" * 999 + "x\n") * 300 + "END x").encode()
    Path("f").write_bytes(text)
    patterns = ["(?s)BEGIN.*END", "x"]
    output = scan("--json", *with_e(patterns), "f")[1]
    assert records(output) == expected_records(patterns, "f", text)


def test_prose_gives_re2s_matches(scan, data):
    path, patterns = data / "text" / "sherlock.txt", [r"\bthe\s+\w+", "^Holmes"]
    text = path.read_text("utf-8").encode("ascii", "ignore")
    Path("f").write_bytes(text)
    assert records(scan("--json", *with_e(patterns), "f")[1]) == expected_records(
        patterns, "f", text
    )
