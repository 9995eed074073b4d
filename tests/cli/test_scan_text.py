"""Byte-order marks, words in any script, and stray bytes: status 1 must mean no match."""

import os
import select
from pathlib import Path

import pytest
from scan_cases import records, small_blocks, start

from vyre.cli.scan import marks, sources

ENCODINGS = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
TEXT = "key=1\r\né \U0001f600 key=2\r\n"


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_marked_file_gives_the_matches_of_its_text(scan, encoding):
    """The places are those that ripgrep 13 prints for UTF-8 and UTF-16."""
    Path("f").write_bytes(f"\ufeff{TEXT}".encode(encoding))
    assert scan("^key", "f") == (0, "f:1:1:key\n", "")
    assert scan(r"key=\d", "f")[1] == "f:1:1:key=1\nf:2:9:key=2\n"
    assert [each["start"] for each in records(scan("--json", "-F", "key", "f")[1])] == [0, 15]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("most", [1, 3, 1000])
def test_a_marked_file_may_arrive_in_any_parts(scan, monkeypatch, encoding, most):
    small_blocks(monkeypatch, 1 << 10)
    readv = os.readv
    monkeypatch.setattr(os, "readv", lambda file, targets: readv(file, [targets[0][:most]]))
    monkeypatch.setattr(marks, "_PORTION", most)
    Path("f").write_bytes(f"\ufeff{TEXT * 300}".encode(encoding))
    assert scan("-c", "^é \U0001f600 key", "f", "f") == (0, "f:300\nf:300\n", "")


@pytest.mark.parametrize(
    "content",
    [b"\xff", b"\xef\xbb", b"\xef\xbbx", b"\0\0\xfe", b"\0\0\0\0", b"\xfe\xfe", b"x\xff\xfe"],
)
def test_a_file_that_only_begins_like_a_mark_keeps_its_bytes(scan, content):
    Path("f").write_bytes(content)
    (found,) = records(scan("--json", r"\C+", "f")[1])
    assert found["match"].encode(errors="surrogateescape") == content


@pytest.mark.parametrize(
    "content",
    [
        *("\ufefflog\n".encode(encoding) + b"key=AKIA3\n" for encoding in ENCODINGS[1:]),
        "\ufefflog\n".encode("utf-16-le") + b"key=AKIA33\n",
        b"\xff\xfe\x00\x00\x01\x02 key=AKIA4\n",
    ],
)
def test_a_match_that_a_mark_hides_is_not_passed_in_silence(scan, content):
    Path("f").write_bytes(content)
    Path("g").write_text("key=AKIA5")
    status, output, errors = scan(r"key=AKIA\d", "g", "f", "g")
    assert (status, output) == (2, "g:1:1:key=AKIA5\n" * 2) and "--raw" in errors
    assert scan("--raw", r"key=AKIA\d", "f")[0] == 0


@pytest.mark.parametrize("is_pipe", [False, True])
@pytest.mark.parametrize("in_memory", [1, 1000])
def test_appended_ascii_is_noticed_in_what_cannot_be_opened_again(
    scan, monkeypatch, is_pipe, in_memory
):
    monkeypatch.setattr(sources, "_COPY_IN_MEMORY", in_memory)
    content = "\ufefflog\r\n".encode("utf-16-le") + b"key=AKIA33\r\n"
    Path("f").write_bytes(content)
    for pattern, wanted in (r"key=AKIA\d", 2), ("^key", 2), (r"(?s)key.*\n", 2), ("other", 1):
        reader, writer = os.pipe()
        os.write(writer, content)
        os.close(writer)
        with open(reader) as pipe, open("f") as file, open(os.dup(0)) as before:
            os.dup2((pipe if is_pipe else file).fileno(), 0)
            try:
                status, _, errors = scan(pattern, "-")
            finally:
                os.dup2(before.fileno(), 0)
        assert status == scan(pattern, "f")[0] == wanted
        assert ("--raw" in errors) == (wanted == 2)


@pytest.mark.parametrize("encoding", ENCODINGS[1:])
def test_the_bytes_of_ordinary_wide_text_are_no_match(scan, encoding):
    Path("f").write_bytes("\ufeffab \u0430\n".encode(encoding))  # The last letter has a byte "0".
    assert scan(r"a.b|\d|\x00", "f") == (1, "", "")


def test_the_anchors_of_grep_are_refused(scan):
    for pattern in r"\`key", r"a|\`key", r"key\'":
        status, _, errors = scan(pattern, os.devnull)
        assert status == 2 and "an anchor to grep" in errors
    Path("f").write_text("'a|`")
    assert scan(r"\'a\|[\`]", "f") == (0, "f:1:1:'a|`\n", "")


def test_a_mark_alone_is_an_empty_text_unless_the_bytes_are_asked_for(scan):
    Path("f").write_bytes(b"\xff\xfe")
    assert scan(r"\C", "f") == (1, "", "")
    assert scan("--raw", r"(?-u)\xff\xfe", "f") == (0, "f:1:1:\\xff\\xfe\n", "")


def test_a_marked_pipe_is_answered_line_by_line():
    with start("^key", bufsize=0) as process:
        for line, text in enumerate(["\ufeffkey\n", "key\n"], 1):
            process.stdin.write(text.encode("utf-16-le"))
            assert select.select([process.stdout], [], [], 60)[0], "it printed nothing"
            assert process.stdout.readline() == b"(standard input):%d:1:key\n" % line
        process.stdin.close()
        assert process.wait(60) == 0


@pytest.mark.parametrize(
    ("pattern", "text", "wanted"),
    [
        # As `grep -oE` 3.8 and `rg -o` 13 both print.
        (r"\bcafé\b", "un café, cafés", ["café"]),
        (r"\bмир\b", "мир миры помир", ["мир"]),  # noqa: RUF001
        (r"\bna\w+", "naïve éna1", ["naïve"]),
        (r"key\s=", "key\u2003=", [r"key\u2003="]),
        ("[0-9]{02}", "1 23 4{02}", ["23", "02"]),
        # As grep prints.
        (r"\<cat\>", "<cat> écat cats cat", ["cat", "cat"]),
        (r"\>.", "ab,é c", [",", " "]),
        ("ax{,3}", "a axxxx", ["a", "axxx"]),
        ("ax{,}", "axxxx", ["axxxx"]),
        # As ripgrep prints.
        (r"\d+", "4\u0663", ["4\u0663"]),
        (r"(?-u)\w+", "naïve", ["na", "ve"]),
        (r"a(?-u:.)", "aé", [r"a\xc3"]),
        # As the manual of Rust's regex, which later versions of ripgrep use, defines them.
        (r"\b{start}cat.", "écat1 cat2", ["cat2"]),
        (r".cat\b{end}", "1caté 2cat", ["2cat"]),
        (r"\b{start-half}-.\b{end-half}", "é-a -bé -c", ["-c"]),
    ],
)
def test_patterns_mean_what_they_do_to_grep_and_ripgrep(scan, pattern, text, wanted):
    Path("f").write_text(text, "utf-8")
    assert [line.split(":")[3] for line in scan(pattern, "f")[1].splitlines()] == wanted


@pytest.mark.parametrize("middle", [".*", "[^;]+", r"\S+", ".{4}", r"caf\W", r"\bcaf\b\D"])
def test_a_stray_byte_counts_as_a_character(scan, middle):
    Path("f").write_bytes("password=café;".encode("latin-1"))
    assert scan(f"password={middle};", "f") == (0, "f:1:1:password=caf\\xe9;\n", "")


@pytest.mark.parametrize("pattern", ["=..;", "[^é=;]", r"\x{FFFD}", r"[\x{10000}-\x{10FFFF}]"])
def test_the_bytes_of_a_character_are_not_strays_and_a_stray_has_no_name(scan, pattern):
    Path("f").write_bytes("=é;".encode() + b"\xe9" * pattern.endswith(("}", "}]")))
    assert scan(pattern, "f") == (1, "", "")


@pytest.mark.parametrize("pattern", ["[a-z&&[^o]]", "[a[bc]]", "[:alpha:]", "a{1, 2}", r"\b{g}a"])
def test_syntax_on_which_they_disagree_is_an_error(scan, pattern):
    status, output, errors = scan(pattern, os.devnull)
    assert (status, output) == (2, "") and "VY1009" in errors


def test_a_character_of_several_bytes_is_refused_where_characters_are_bytes(scan):
    for pattern in "(?-u)é", "(?-u)[é]", r"(?-u)\Qé", r"(?-u)\x{100}":
        assert "VY1004" in scan(pattern, os.devnull)[2]
