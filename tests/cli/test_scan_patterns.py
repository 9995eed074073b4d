import os
from pathlib import Path

import pytest
from scan_cases import records, start

from vyre.cli.scan import patterns

BOTH = "f:1:1:café\nf:2:1:tea\n"


@pytest.fixture(autouse=True)
def text(scan):
    Path("f").write_text("café\ntea -- a.b -----KEY\n", "utf-8")


@pytest.mark.parametrize(
    "content",
    [
        "café\nte+a\n",
        "café\r\nte+a",
        "café\rte+a\r",
        "\ufeffcafé\r\n\ufeffte+a\r\n",
        "\n\ncafé\n \t\n\xa0\nte+a\n\r\n",
    ],
)
def test_a_pattern_file_may_be_saved_in_many_ways(scan, content):
    Path("p").write_bytes(content.encode())
    assert scan("-f", "p", "f") == (0, BOTH, "")


@pytest.mark.parametrize(
    ("encoding", "line", "byte"),
    [("utf-16-le", 1, "00"), ("utf-16-be", 1, "00"), ("cp1252", 3, "e9")],
)
def test_another_encoding_without_a_mark_is_refused_with_its_line(scan, encoding, line, byte):
    Path("p").write_bytes("tea\r\n\r\ncafé\r\n".encode(encoding))
    status, output, errors = scan("-f", "p", "f")
    assert (status, output) == (2, "")
    assert errors.startswith(f"vyre: p:{line}: this pattern file must be UTF-8")
    assert f"0x{byte} [VY1021]" in errors


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_pattern_file_is_read_in_the_encoding_that_its_mark_names(scan, encoding):
    content = "\ufeffcafé\r\nte+a\r\n".encode(encoding)
    Path("p").write_bytes(content)
    assert scan("-f", "p", "f") == (0, BOTH, "")
    Path("p").write_bytes(content + b"x")
    assert scan("-f", "p", "f")[2].startswith(
        f"vyre: p:3: this pattern file must be {encoding.upper()}"
    )


def test_spaces_at_an_edge_count_and_are_pointed_out(scan):
    Path("p").write_text("café \ntea \n", "utf-8")
    warning = "vyre: p:1: warning: the space at the edge of 'café ' is part of the pattern"
    assert scan("-f", "p", "f") == (0, "f:2:1:tea \n", f"{warning}, as on 1 more\n")


def test_a_bad_pattern_is_shown_as_written_with_its_file_and_line(scan):
    Path("p").write_text("ok\n")
    Path("q").write_text("ok\n\n^ab(c\n")
    status, output, errors = scan("-e", "x", "-f", "p", "-f", "q", "-e", "y", "f")
    first, shown, caret, fix = errors.splitlines()
    assert (status, output) == (2, "")
    assert first.startswith("vyre: q:3: the pattern '^ab(c': ") and first.endswith("[VY1001]")
    assert (shown, caret[:8], fix[:4]) == ("    ^ab(c", "       ^", "Fix:")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-f", "missing", "f"], "VY1020"),
        (["-f", ".", "f"], "VY1020"),
        (["-f", os.devnull, "f"], "VY1022"),
        (["-e", "", "f"], "VY1006"),
        (["-F", "", "f"], "VY1006"),
        (["^", "f"], "VY1006"),
        ([], "give a pattern"),
        (["-e"], "expected one argument"),
        (["-v", "x", "f"], "unrecognized arguments: -v"),
        (["--color=red", "x", "f"], "invalid choice"),
        (["-f", "-", "-"], "standard input holds the patterns"),
    ],
)
def test_a_mistake_is_one_message(scan, arguments, message):
    status, output, errors = scan(*arguments)
    assert (status, output, errors.count("vyre:") + errors.count("vyre scan:")) == (2, "", 1)
    assert message in errors


def test_an_endless_pattern_file_is_refused(scan, monkeypatch):
    monkeypatch.setattr(patterns, "_MAX_FILE_BYTES", 1 << 20)
    assert "VY1008" in scan("-f", "/dev/zero", "f")[2]


@pytest.mark.parametrize(
    ("arguments", "output"),
    [
        (["CAFÉ", "-i", "f"], "f:1:1:café\n"),
        (["-e", "-----KEY", "f"], "f:2:12:-----KEY\n"),
        (["--", "-+K", "f"], "f:2:12:-----K\n"),
        (["-ce", "--", "f"], "f:3\n"),
        (["-F", ".", "f"], "f:2:9:.\n"),
        (["f", "--regexp=café\ntea\n"], BOTH),
        (["^[ct]|é$", "f"], "f:1:1:c\nf:1:4:é\nf:2:1:t\n"),
        ([r"\A[ct]", "f"], "f:1:1:c\n"),
        ([os.fsdecode(b"f\xc3"), "f"], "f:1:3:f\\xc3\n"),
    ],
)
def test_arguments_mean_what_they_do_to_grep(scan, arguments, output):
    assert scan(*arguments) == (0, output, "")


def test_patterns_are_numbered_as_they_were_given(scan):
    Path("p").write_text("\nKEY\ncaf\n")
    found = records(scan("--json", "-f", "p", "-e", "tea", "-f", "p", "f")[1])
    assert [each["pattern"] for each in found] == [1, 4, 2, 0, 3]


def test_patterns_may_come_from_standard_input():
    output, errors = start("-f", "-", "f").communicate("café\r\ntea".encode(), 60)
    assert (output.decode(), errors) == (BOTH, b"")


def test_help_shows_both_forms(scan):
    status, output, _ = scan("--help")
    assert status == 0 and "PATTERN [PATH]..." in output and "--scheduler ADDRESS" in output
