"""The options that come from grep and ripgrep, with those programs and git as the references."""

import bz2
import gzip
import lzma
import os
import random
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest
from scan_cases import records, small_blocks, start

from vyre.cli.scan import lines, unpacking
from vyre.cli.scan.unpacking import zstd

LIBRARY = Path(sysconfig.get_path("stdlib"))


def output_of(program, *arguments):
    if not shutil.which(program):
        pytest.skip(f"it needs {program}")
    settings = {"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8", "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run([program, *map(str, arguments)], capture_output=True, env=settings)
    assert done.returncode in (0, 1) and not done.stderr, done.stderr
    return done.stdout.decode()


def ripgrep(*arguments):
    return output_of("rg", "--sort=path", "--hidden", "-nH", "--column", *arguments)


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("header", "-o header"),
        ("-w -i header", "-o -w -i header"),
        ("-w -F self.policy", "-o -w -F self.policy"),
        ("-x -e import.* -e from.*", "-o -x -e import.* -e from.*"),
        ("-m3 self", "-o -m3 self"),
        ("-c -m 3 self", "--count-matches --include-zero -m 3 self"),
        ("-l0 charset", "-l0 charset"),
        ("-L charset", "--files-without-match charset"),
        ("-0 charset", "-o -0 charset"),
        ("--lines charset", "charset"),
        ("-A2 charset", "-A2 charset"),
        ("-B 3 -0 charset", "-B 3 -0 charset"),
        ("-C4 ^def", "-C4 ^def"),
        ("-g !mime -g !_* raise", "-o -g !mime -g !_* raise"),
    ],
)
def test_a_real_tree_gives_ripgreps_output(scan, monkeypatch, ours, theirs):
    small_blocks(monkeypatch, 1 << 15)
    trees = [LIBRARY / "email", LIBRARY / "json"]
    wanted = ripgrep("--no-ignore", "-g*.{py,rst}", *theirs.split(), *trees)
    assert wanted and scan("-g*.{py,rst}", *ours.split(), *trees) == (0, wanted, "")


@pytest.mark.parametrize("seed", range(8))
def test_context_is_greps_wherever_blocks_end(scan, monkeypatch, seed):
    small_blocks(monkeypatch, 1 << 8)
    rng = random.Random(seed)
    words = rng.choices(["key", "\n", "\n", "\r\n", "\té", "." * 300], [1, 9, 9, 2, 2, 3], k=900)
    write({"f": "".join(words), "g": "key"})
    options = ["-A", rng.randrange(1, 4), "-B", rng.choice([0, 1, 50]), "-m", rng.choice([2, 99])]
    found = scan(*options, "ke+y", "f", "g")[1].split("\n")
    without_columns = [":".join(line.split(":")[:2] + line.split(":")[3:]) for line in found]
    assert without_columns == output_of("grep", "-nE", *options, "ke+y", "f", "g").split("\n")


def test_every_line_of_a_match_is_printed(scan):
    write({"f": "a\nb <c\n\nd> \x1b\ne\n"})
    assert scan("--lines", "<[^>]*>", "f")[1] == "f:2:3:b <c\nf:3:1:\nf:4:1:d> \\x1b\n"
    assert records(scan("--json", "-B1", "e", "f")[1]) == [
        {"path": "f", "line": 4, "text": "d> \x1b"},
        {"path": "f", "line": 5, "column": 1, "text": "e"},
    ]
    assert scan("--lines", "--color=always", "<", "f")[1].endswith(":3:b \x1b[1;31m<\x1b[mc\n")


def test_an_overlong_line_is_an_error_only_if_it_is_to_be_printed(scan, monkeypatch):
    small_blocks(monkeypatch, 1 << 12)
    monkeypatch.setattr(lines, "_MAX_HELD", 10_000)
    write({"f": "a\nb" + "." * 50_000 + "c\nd\n", "g": "abcd"})
    assert scan("--lines", "a|d", "f") == (0, "f:1:1:a\nf:3:1:d\n", "")
    for words in ["--lines", "b"], ["--lines", "c"], ["-A1", "a"], ["-B1", "d"]:
        status, output, errors = scan(*words, "f", "g")
        assert status == 2 and output.endswith(":abcd\n") and "VY1026" in errors


@pytest.mark.parametrize(
    ("words", "found"),
    [
        (["-w", "-F", "a a"], ["1:4:a a"]),
        (["-w", "-e", "-b|é"], ["2:5:-b", "3:1:é"]),
        (["-w", r"\Q-b"], ["2:5:-b"]),
        (["-x", "-F", "-i", "-e", "É", "-e", "a"], ["3:1:é"]),
        (["-x", "aa|aa a a"], ["1:1:aa a a"]),
        (["-m0", "a"], []),
    ],
)
def test_words_and_lines_enclose_the_whole_pattern(scan, words, found):
    write({"f": "aa a a\na-b -b xé\né\n"})
    assert [line[2:] for line in scan(*words, "f")[1].splitlines()] == found


@pytest.mark.parametrize(
    "words", [["-w", "a)(b"], ["-xF", ""], ["-m", "-1", "a"], ["-g[z-a]", "a"]]
)
def test_a_mistake_in_a_habit_is_an_error(scan, words):
    assert scan(*words, os.devnull)[:2] == (2, "")


def test_a_pipe_is_left_once_enough_lines_have_matched():
    with start("-m1", "key", bufsize=0) as process:
        process.stdin.write(b"no\nkey key\n")
        assert process.wait(60) == 0
        assert process.stdout.read() == b"(standard input):2:1:key\n(standard input):2:5:key\n"


def test_names_before_a_nul_are_exact(scan):
    write({"a\n\x01%": "x" * 9})
    assert scan("-0", "x", "a\n\x01%")[1].startswith("a\n\x01%\x001:1:x\na\n\x01%\x001:2:x\n")


def test_binary_files_can_be_left_out(scan):
    write({"binary": "key\0", "text": "key", "wide": "key".encode("utf-16"), "z": "\0"})
    assert scan("-Irc", "key") == (0, "text:1\nwide:1\n", "")
    assert scan("-IrL", "key") == (0, "", "")


@pytest.mark.parametrize(
    "options",
    [
        "--include=*.c",
        "--exclude=*.c --include=a*",
        "--include=*.[ch] --exclude=[^a]*",
        "--exclude-dir=b*/ --exclude=e.c",
        "--exclude-dir=d",
    ],
)
def test_include_and_exclude_are_greps(scan, options):
    write(dict.fromkeys(["d/a.c", "d/a.h", "d/b.c", "d/build/a.c", "d/x/b", "e.c", "f.txt"], "x"))
    words = ["-rl", *options.split(), "x", "d", "e.c", "f.txt"]
    assert scan(*words)[1].split() == sorted(output_of("grep", *words).split())


def test_ignore_files_leave_out_what_git_does(scan):
    output_of("git", "init", "-q", "--template=", ".")
    names = ["a.o", "keep.o", "top", "log", "x y", "#a", "local", "build/f", "docs/f", "docs/k/f"]
    write({f"{folder}{name}": "x" for folder in ("", "s/", "s/t/", "s/t/u/") for name in names})
    ignored = "\ufeff*.o\r\n!keep.o\n/top\nlog/\nbuild/ \n!build/f\n[z-a]\n\\#a\ndocs/*\n!docs/k\n"
    write({".gitignore": ignored, "s/.gitignore": "!t/\nx y\n/t/u/top\n**/u/keep.o\n"})
    write({"s/t/u/.gitignore": "!a.o\ndocs/**\n!docs/f", ".git/info/exclude": "local\n"})
    for folder in ".", "s/t":
        listed = output_of("git", "ls-files", "-oz", "--exclude-standard", folder)
        found = scan("--gitignore", "-l0", r"\C", folder)[1].replace("./", "")
        assert sorted(found.split("\0")) == sorted(listed.split("\0"))
    assert "./a.o" in scan("-l", "x", ".")[1].split()


def test_odd_globs_leave_out_what_git_does(scan):
    output_of("git", "init", "-q", "--template=", ".")
    write(dict.fromkeys(["a.o\n", "x\ny/a.o", "v1", "vv", "à", "é.c", "e.c"], "x"))
    write(dict.fromkeys(["a ", "d/e", "d/f", "g/h", "[x", "z", "k/l"], "x"))
    odd = "a\\  \nd[!x]e\n/d/[/f]\n/**?h\n[x\n[z-a]\n[[:digi]:]]\nk/ \n"
    write({".gitignore": "*.o\nv[[:digit:]]\nà\n?.c\n" + odd})
    listed = output_of("git", "ls-files", "-oz", "--exclude-standard")
    assert sorted(scan("--gitignore", "-rl0", r"\C")[1].split("\0")) == sorted(listed.split("\0"))


def test_a_glob_with_many_stars_does_not_hang(scan):
    write({".gitignore": "*a" * 40 + "*b", "a" * 200: "x", "a" * 200 + "b": "x"})
    assert scan("--gitignore", "-rl", "x") == (0, "a" * 200 + "\n", "")


PACKERS = [gzip.compress, bz2.compress, lzma.compress, zstd.compress]


@pytest.mark.parametrize("pack", PACKERS)
def test_a_compressed_file_gives_the_matches_of_its_contents(scan, monkeypatch, pack):
    monkeypatch.setattr(unpacking, "_PORTION", 100)
    monkeypatch.setattr(unpacking, "_INPUT", 7)
    joined = pack(b"\n" * 1000 + b"k") + pack(b"") + pack(b"ey") + bytes(20)
    write({"a": joined, "b.gz": "BZh key", "c": pack("key".encode("utf-16")), "d": ""})
    assert scan("-zIr", "key") == (0, "a:1001:1:key\nb.gz:1:5:key\nc:1:1:key\n", "")


@pytest.mark.parametrize("pack", PACKERS)
def test_a_damaged_or_swelling_file_is_reported_and_the_rest_are_scanned(scan, monkeypatch, pack):
    monkeypatch.setattr(unpacking, "_ALWAYS_ALLOWED", 1000)
    sound = pack(b"text")
    write({"cut": sound[:-3], "tail": sound + b"key", "lz4": b'\x04"M\x18', "z": "key"})
    write({"bomb": pack(bytes(1 << 20) + b"key")})
    status, output, errors = scan("-zr", "key")
    assert (status, output) == (2, "z:1:1:key\n")
    assert (errors.count("VY1025"), errors.count("VY1026")) == (3, 1)
    assert scan("-zc", "--max-expansion=1000000", "key", "bomb") == (0, "bomb:1\n", "")
