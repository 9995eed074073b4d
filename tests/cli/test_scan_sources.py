import codecs
import os
import pty
import random
import select
import signal
import subprocess
import sys
import termios
import tracemalloc
from contextlib import suppress
from pathlib import Path

import pytest
from scan_cases import expected_records, random_byte_patterns, records, small_blocks, start, with_e
from scanner.exact_cases import random_text

from vyre.cli.scan import live, pool, progress, remote, sources, tasks, walking


def write(*names, text="x"):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def next_line(process):
    assert select.select([process.stdout], [], [], 60)[0], "it printed nothing"
    return process.stdout.readline()


def test_a_folder_is_walked_depth_first_by_the_bytes_of_its_names(scan):
    names = ["d/.hidden", "d/B", "d/a/z", "d/a-b", "d/b/c/d", "d/c"]
    write(*reversed(names), "e")
    assert scan("-l", "x", "e", "d/")[1].split() == ["e", *names]
    assert scan("-lr", "x")[1].split() == [*names, "e"]


def test_links_and_pipes_are_left_out_of_a_folder_but_a_named_link_is_followed(scan):
    write("d/f")
    os.mkfifo("d/pipe")
    for name, target in {"loop": ".", "self": "self", "zero": "/dev/zero", "link": "f"}.items():
        os.symlink(target, f"d/{name}")
    assert scan("-l", "x", "d", "d/link", "d/loop") == (0, "d/f\nd/link\nd/loop/f\n", "")


def test_what_cannot_be_read_is_reported_and_the_rest_is_scanned(scan, monkeypatch):
    write("a", "d/gone", "d/kept", "d/locked/f", "z")
    listing = walking._listing

    def racing(folder):
        if folder.endswith(b"locked"):
            raise PermissionError(13, "Permission denied")
        entries = listing(folder)
        os.remove("d/gone")
        return entries

    monkeypatch.setattr(walking, "_listing", racing)
    status, output, errors = scan("-c", "x", "a", "missing\x1b", "d", "z")
    assert (status, output) == (2, "a:1\nd/kept:1\nz:1\n")
    assert errors.splitlines()[::2] == [
        r"vyre: cannot read 'missing\x1b': No such file or directory [VY1010]",
        "vyre: cannot read 'd/gone': No such file or directory [VY1010]",
        "vyre: cannot read 'd/locked': Permission denied [VY1010]",
    ]


def test_a_file_that_shrinks_is_scanned_as_far_as_it_goes(scan, monkeypatch):
    small_blocks(monkeypatch, 1 << 14)
    write("f", text="x" + "." * 100_000 + "x")
    monkeypatch.setattr(progress.Progress, "advance", lambda *_: os.truncate("f", 50_000))
    assert scan("x", "f") == (0, "f:1:1:x\n", "")


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc")
def test_a_file_that_claims_to_be_empty_is_read(scan):
    assert scan("^Name:", "/proc/self/status")[1] == "/proc/self/status:1:1:Name:\n"


def test_listing_names_stops_reading_each_file_at_a_match(scan, monkeypatch):
    small_blocks(monkeypatch, 1 << 14)
    monkeypatch.setenv("VYRE_NUM_THREADS", "1")
    write("huge", "small")
    os.truncate("huge", 1 << 40)
    assert scan("-l", "x", "huge", "small") == (0, "huge\nsmall\n", "")
    assert scan("-l", r"\x00", "/dev/zero") == (0, "/dev/zero\n", "")


def test_memory_does_not_grow_with_the_file(scan, monkeypatch):
    small_blocks(monkeypatch, 1 << 20)
    write("f", text="key")
    scan("key", "f")
    os.truncate("f", 64 << 20)
    tracemalloc.start()
    try:
        assert scan("key", "f")[1] == "f:1:1:key\n"
        assert tracemalloc.get_traced_memory()[1] < 48 << 20
    finally:
        tracemalloc.stop()


def test_the_output_is_never_scanned(scan):
    write("a")
    with open("out", "wb") as out:
        process = start("x", ".", "out", stdout=out)
        errors = process.communicate(timeout=60)[1]
    assert (process.returncode, Path("out").read_text()) == (2, "./a:1:1:x\n")
    assert errors.count(b"VY1023") == 1


def test_a_slow_pipe_is_answered_line_by_line_and_ctrl_c_is_quiet():
    with start("-e", "error", "-e", r"id=\d+", bufsize=0) as process:
        process.stdin.write(b"an error\nid=1")
        assert next_line(process) == b"(standard input):1:4:error\n"
        process.stdin.write(b"2\n")
        assert next_line(process) == b"(standard input):2:1:id=12\n"
        process.send_signal(signal.SIGINT)
        assert (process.wait(60), process.stderr.read()) == (130, b"")


@pytest.mark.parametrize("seed", range(6))
def test_pauses_in_a_pipe_change_no_match(scan, monkeypatch, seed):
    rng = random.Random(seed)
    patterns = random_byte_patterns(rng, 3)
    patterns += ["ab", r"a\nb", r"K\s*", r"(?-u)(?i)ss[^K]{0,90}K", "b$"]
    text = random_text(rng, 3000) + b"a" * 9000 + random_text(rng, 500) + b"K\n" * (seed % 2)
    chunks = iter(text.splitlines(keepends=True) if seed < 2 else [text])
    rest = b""

    def read(_, target):
        nonlocal rest
        rest = rest or next(chunks, b"")
        count = min(len(rest), len(target), rng.randint(1, 300))
        target[:count], rest = rest[:count], rest[count:]
        return count

    small_blocks(monkeypatch, 1 << 12)
    monkeypatch.setattr(live, "_PATIENCE", 0)
    monkeypatch.setattr(sources.Source, "readinto", read)
    output = scan("--json", *with_e(patterns), "/dev/zero")[1]
    assert records(output) == expected_records(patterns, "/dev/zero", text)


@pytest.mark.parametrize("is_closed", [True, False])
def test_errors_that_cannot_be_shown_change_neither_output_nor_status(scan, monkeypatch, is_closed):
    write("f", text="x ")
    with open("/dev/full", "wb", buffering=0) as full:
        for words, output in (["-ff", "missing", "f"], "f:1:1:x \n"), (["(", "f"], ""):
            errors = None if is_closed else codecs.getwriter("utf-8")(full)
            monkeypatch.setattr(sys, "stderr", errors)
            assert scan(*words)[:2] == (2, output)


def test_a_closed_pipe_ends_it_quietly(scan):
    write("f", text="x\n" * 200_000)
    with start("x", "f") as process:
        assert next_line(process) == b"f:1:1:x\n"
        process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (141, b"")


def test_a_terminal_gets_colour_and_a_bar_that_is_erased(scan):
    write("f")
    os.truncate("f", 200_000_000)
    code = (
        "import sys; from vyre.cli import main; from vyre.cli.scan import progress;"
        "progress._DELAY = progress._INTERVAL = 0; main.main(['scan', 'x', 'f'])"
    )
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    settings = os.environ | {"TERM": "xterm", "NO_COLOR": ""}
    with subprocess.Popen([sys.executable, "-c", code], stdout=theirs, stderr=theirs, env=settings):
        os.close(theirs)
        shown = b""
        with open(ours, "rb", 0) as terminal, suppress(OSError):
            while more := terminal.read(4096):
                shown += more
    assert b"\x1b[1;31mx\x1b[m" in shown
    assert b"200M/200M" in shown and shown.endswith(b" \r")


@pytest.mark.parametrize("options", ["-n", "-c", "-Ic", "-L", "-C1"])
@pytest.mark.parametrize("fails", [False, True])
def test_several_processes_print_what_one_does(scan, monkeypatch, options, fails):
    for k, size in enumerate([10, 0, 5000, 300, 300, 0, 20, 2, 2, 2, 2, 601]):
        write(f"d/{k:02}", text=("one\ntwo " * size)[:size])
    write("d/12", "d/15", text="t")  # A match across two files must not hide one in the second.
    write("d/13", text="wo two")
    Path("d/14").write_text("two", "utf-16")
    Path("d/16").write_bytes(b"wo\0")
    words = options, "two", "d", "missing", os.devnull, "d/02"
    wanted = scan(*words)
    monkeypatch.setenv("VYRE_NUM_THREADS", "3")
    monkeypatch.setattr(pool, "_MANY_FILES", 2)
    monkeypatch.setattr(remote, "SIZES", tasks.Sizes(batch=600, files=3, range=500, lead=40))
    if fails:
        monkeypatch.setattr(pool, "_serve", lambda *_: os._exit(1))
    assert scan(*words) == wanted
