"""Dividing a scan, with the tasks run in this process, so that many divisions can be tried."""

import os
import pickle
import random
from collections import Counter
from contextlib import nullcontext
from pathlib import Path

import pytest
from scan_cases import expected_records, random_byte_patterns, records, small_blocks, with_e
from scanner.exact_cases import random_text

from vyre.cli.scan import ranges, remote, tasks
from vyre.cli.scan.tasks import Sizes
from vyre.cluster import jobs

SMALL = Sizes(batch=600, files=3, range=500, lead=40, overrun=9000)


class Inline:
    def __init__(self):
        self.done = Counter()
        self.before_task = lambda: None

    def connect(self, address, scanner, device):
        self.scanner = scanner
        return nullcontext(self)

    def in_order(self, work):
        for label, function, args in work:
            self.before_task()
            results = function and function(self.scanner, *args)
            self.done.update("declined" if r and not r.events else "scanned" for r in results or ())
            yield label, pickle.loads(pickle.dumps(results))


@pytest.fixture
def workers(monkeypatch):
    inline = Inline()
    monkeypatch.setattr(jobs, "connect", inline.connect)
    monkeypatch.setattr(remote, "SIZES", SMALL)
    small_blocks(monkeypatch, 1 << 10)
    return inline


@pytest.fixture
def check(scan, workers):
    def check(patterns, text):
        Path("f").write_bytes(text)
        status, output, errors = scan("--scheduler=x", "--json", *with_e(patterns), "f")
        wanted = expected_records(patterns, "f", text)
        assert (status, records(output), errors) == (0, wanted, "")
        assert scan("--scheduler=x", "-c", *with_e(patterns), "f")[1] == f"f:{len(wanted)}\n"

    return check


@pytest.mark.parametrize("seed", range(8))
def test_random_patterns_give_re2s_matches_wherever_a_file_is_cut(check, monkeypatch, seed):
    rng = random.Random(seed)
    sizes = SMALL._replace(range=rng.randint(300, 900), lead=rng.choice([4, 5, 50]))
    monkeypatch.setattr(remote, "SIZES", sizes)
    patterns = random_byte_patterns(rng, 4)
    check([*patterns, "aa", r"(?-u)\b\w+\s+\w"], random_text(rng, 5000))


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        ("aaa", b"x" + b"a" * 3000),  # Where one ends decides where the next starts, for ever.
        ('"[^"]*"', b'"' + (b"x" * 70 + b'\n"') * 60),
        ("(?s)BEGIN.*END", b"\n.BEGIN" + b"END.\n" * 4000 + b"BEGIN"),
        ("(?s)BEGIN.*END|x", b"BEGIN" + b"x....\n" * 4000),  # Only the file's end decides.
        (r"\A.|.\z|^y|y$", b"xy" * 1000 + b"\nyxy\n" + b"yx" * 1000),
        ("tok_[0-9]{4}", b"." * 7000 + b"tok_1234"),
        ("é+", "é".encode() * 1500 + b"\n" + "é".encode() * 1000),
    ],
    ids=["phase", "quotes", "long", "undecided", "anchors", "column", "utf-8"],
)
def test_matches_that_depend_on_distant_text_are_exact(check, pattern, text):
    check([pattern], text)


def test_the_client_scans_only_the_ranges_that_workers_got_wrong(check, workers, monkeypatch):
    text = b"key.\n" * 400 + b"<" + b"-" * 1200 + b">" + b"key.\n" * 2000
    starts, scan = [], ranges.scan

    def watched(scanner, source, *args):
        starts.append(source.name and source.start)
        return scan(scanner, source, *args)

    monkeypatch.setattr(ranges, "scan", watched)
    check(["key", "<-*>"], text)
    assert [start for start in starts if start] == [2000 - SMALL.lead] * 2
    assert workers.done["declined"] == 0


def test_a_worker_declines_a_result_that_is_too_large(check, scan, workers, monkeypatch):
    monkeypatch.setattr(remote, "SIZES", SMALL._replace(result=2000))
    check(["x"], b"x" + b".\n" * 700 + b"x\n" * 600 + b"." * 1500 + b"x")
    assert workers.done["declined"] and workers.done["scanned"]
    check(["x"], b"x\n" * 200)


@pytest.mark.parametrize(
    "options", ["-n", "-c", "-l", "-q", "--color=always", "-L", "-m2", "-C1", "-z"]
)
def test_a_mixed_folder_prints_what_one_machine_does(scan, workers, options):
    os.mkdir("d")
    for k, size in enumerate([10, 0, 5000, 300, 300, 0, 20, 2, 2, 2, 2, 601, 1000]):
        Path(f"d/{k:02}").write_bytes((b"one\ntwo " * size)[:size])
    arguments = options, r"o\s+o|e$", "d", "missing", os.devnull, "d/02", "d/02"
    assert scan("--scheduler=x", *arguments) == scan(*arguments)
    assert workers.done["scanned"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("options", ["-n", "--raw"])
def test_characters_and_marks_are_read_as_on_one_machine(scan, workers, encoding, options):
    Path("f").write_bytes(("мир \U0001d400b é€ key\n" * 200).encode(encoding))
    arguments = "--json", options, *with_e([r"\b\w+\b", r"\W."]), "f"
    assert scan("--scheduler=x", *arguments) == scan(*arguments)
    assert workers.done["scanned"]


def test_rules_find_on_workers_what_they_do_on_one_machine(scan, workers):
    Path("r").write_text("[[rules]]\nid = 'a'\nregex = 'key.'\npath = '^f'")
    for name, text in {"f": ".\n" * 999 + "key1", "f2": "none", "g": "key2"}.items():
        Path(name).write_text(text)
    assert scan("--scheduler=x", "--rules=r", "-r") == (0, "f:1000:1:a:REDACTED\n", "")
    assert workers.done == {"scanned": 3}


def test_listing_a_name_leaves_the_files_other_ranges_alone(scan, workers):
    Path("f").write_bytes(b"x" * 100_000)
    assert scan("--scheduler=x", "-l", "x", "f")[1] == "f\n"
    assert workers.done.total() < 3


@pytest.mark.parametrize("size", [0, 700, 1000, 2600, 9000])
def test_a_file_that_changes_size_is_read_as_it_now_is(scan, workers, size):
    text = b"key.\n" * 2000
    Path("f").write_bytes(text[:4000])
    changes = iter([lambda: None, lambda: Path("f").write_bytes(text[:size])])
    workers.before_task = lambda: next(changes, lambda: None)()
    wanted = max(size, SMALL.range) // 5
    assert scan("--scheduler=x", "-c", "key", "f") == (0, f"f:{wanted}\n", "")


@pytest.mark.parametrize("padding", [0, 2000])
def test_a_stale_copy_of_the_same_size_is_not_scanned(scan, workers, monkeypatch, padding):
    Path("f").write_text("key=new" + " " * padding)
    Path("f~").write_text("key=old" + " " * padding)
    os.utime("f~", (0, 0))
    scan_files, scan_range = tasks.scan_files, tasks.scan_range

    def stale(file):
        return tasks.File(file[0] + b"~", *file[1:])

    monkeypatch.setattr(tasks, "scan_files", lambda s, f, *a: scan_files(s, [*map(stale, f)], *a))
    monkeypatch.setattr(tasks, "scan_range", lambda s, f, *a: scan_range(s, stale(f), *a))
    assert scan("--scheduler=x", "new", "f") == (0, "f:1:5:new\n", "")


def test_a_worker_that_lacks_the_file_is_an_error(scan, workers, monkeypatch):
    Path("f").write_text("x")
    scan_files = tasks.scan_files

    def elsewhere(scanner, files, *args):
        return scan_files(scanner, [(path + b"~", *rest) for path, *rest in files], *args)

    monkeypatch.setattr(tasks, "scan_files", elsewhere)
    status, output, errors = scan("--scheduler=x", "x", "f")
    assert (status, output) == (2, "")
    assert f"{os.path.abspath('f')!r}: No such file or directory [VY1207]" in errors
