import array
import io
import mmap
import pickle
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from pathlib import Path

import numpy as np
import pytest
from scanner.filter_cases import use_blocks

import vyre as vy
from vyre.runtime import container
from vyre.scanner import files, patterns, saving, trail
from vyre.scanner.scanner import new_stream

FIXTURES = Path(__file__).parents[1] / "fixtures"
TOKEN = r"tok_[0-9]{4}"


def test_a_nul_byte_does_not_end_a_literal():
    assert vy.Scanner([b"A\0K"], literal=True).scan(b"AxA\0K").tolist() == [(0, 2, 5)]


def test_a_match_survives_a_cut_at_any_offset(monkeypatch):
    text = b"..tok_1234.."
    for cut in range(len(text) + 1):
        with monkeypatch.context() as patch:
            use_blocks(patch, cut + 1)
            scanner = vy.Scanner([TOKEN, "k_1"])
            for padding in (b"", b"." * 70):
                found = scanner.scan_chunks([text[:cut], text[cut:], padding])
                assert found.tolist() == [(0, 2, 10), (1, 4, 7)]


def test_a_match_may_be_longer_than_many_blocks(monkeypatch):
    use_blocks(monkeypatch, 300)
    found = vy.Scanner(["BEGIN.*END", "EGI", r"\.E"]).scan(b"BEGIN" + b"." * 5000 + b"END")
    assert found.tolist() == [(0, 0, 5008), (1, 1, 4), (2, 5004, 5006)]


def test_matches_have_named_fields_even_when_there_are_none():
    for found in (
        vy.Scanner([]).scan(b"a"),
        vy.Scanner(["a+"]).scan(b""),
        vy.Scanner(["a"]).scan_chunks([]),
    ):
        assert found.shape == (0,) and found.dtype.names == ("pattern", "start", "end")
        assert found["start"].dtype == np.int64


def test_each_pattern_matches_on_its_own():
    scanner = vy.Scanner(iter(["aa", "a.", b"aa", "aaa"]))
    assert scanner.scan(b"aaa").tolist() == [(0, 0, 2), (1, 0, 2), (2, 0, 2), (3, 0, 3)]
    assert scanner.patterns == ("aa", "a.", b"aa", "aaa")


def test_literal_makes_every_character_plain():
    found = vy.Scanner(["a.", "(?i)("], literal=True).scan(b"ab a. (?i)( (")
    assert found.tolist() == [(0, 3, 5), (1, 6, 11)]


def test_any_row_of_bytes_can_be_scanned(tmp_path):
    text, scanner = b"..tok_1234..", vy.Scanner([TOKEN])
    (tmp_path / "text").write_bytes(text)
    row = np.frombuffer(text, np.uint8)
    spaced = np.repeat(row, 2)[::2]
    others = bytearray(text), memoryview(text), array.array("b", text), vy.device("cpu").array(row)
    with open(tmp_path / "text", "rb") as file:
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
            for form in (row, spaced, mapped, *others):
                assert scanner.scan(form).tolist() == [(0, 2, 10)]
                assert scanner.scan_chunks([b".", form]).tolist() == [(0, 3, 11)]


def test_a_chunk_may_be_reused_and_resized():
    def chunks():
        buffer = bytearray()
        for part in (b"to", b"k_12", b"34"):
            buffer[:] = part
            yield buffer

    assert vy.Scanner([TOKEN]).scan_chunks(chunks()).tolist() == [(0, 0, 8)]


def test_offsets_go_past_32_bits():
    size, word = (1 << 32) + 100, b"an uncommonly long needle, so the sieve strides"
    with mmap.mmap(-1, size, mmap.MAP_PRIVATE) as zeros:  # Pages that are only read take no memory.
        zeros[-60 : -60 + len(word)] = word
        found = vy.Scanner([word, word + b"?"]).scan(zeros)
    assert found.tolist() == [(k, size - 60, size - 60 + len(word)) for k in (0, 1)]


def test_a_stream_holds_a_few_blocks_at_most(monkeypatch):
    use_blocks(monkeypatch, 1 << 17)
    scanner, chunk = vy.Scanner(["(?s)BEGIN.*END", "needle"]), b"." * 50_000
    scanner.scan_chunks([b"BEGIN", *repeat(chunk, 9), b"END"])
    tracemalloc.start()
    try:
        found = scanner.scan_chunks([b"BEGIN", *repeat(chunk, 800), b"END"])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert found.tolist() == [(0, 0, 40_000_008)] and peak < 15_000_000


def test_more_hits_than_a_block_has_room_for_are_all_kept(monkeypatch):
    use_blocks(monkeypatch, 2000, hits=100)
    found = vy.Scanner(["a"] * 7 + ["aa"]).scan(b"a" * 1000)
    assert np.bincount(found["pattern"]).tolist() == [1000] * 7 + [500]


def parts_of(patterns, text):
    return files.scan(new_stream(vy.Scanner(patterns)), [io.BytesIO(text)])


def test_blocks_regain_their_size_after_a_crowded_stretch(monkeypatch):
    use_blocks(monkeypatch, 1 << 14, hits=4096)
    parts = list(parts_of(["a"] * 8, b"a" * 2000 + b"." * 100_000))
    sizes = [len(part.text) for part in parts]
    assert sum(len(part.matches) for part in parts) == 8 * 2000
    assert sizes[0] <= 512 and max(sizes) == 1 << 14 and len(sizes) < 30


def test_a_block_is_not_divided_while_its_hits_are_within_the_limit():
    parts = list(parts_of(["a"] * 8, b"a" * 20_000))
    assert [len(part.matches) for part in parts] == [8 * 20_000]


def test_threads_share_a_scanner():
    scanner = vy.Scanner([TOKEN, "tok", "(?i)é"])

    def scan(k):
        return scanner.scan(b"." * 5000 * k + b"tok_1234").tolist()

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(scan, range(24)))
    assert found == [[(0, 5000 * k, 5000 * k + 8), (1, 5000 * k, 5000 * k + 3)] for k in range(24)]


def test_tables_go_to_a_device_once(cuda):
    scanner = vy.Scanner([*(f"word{k:04}" for k in range(3000)), "a{10000}|b"])
    scanner.scan(b"word0007")
    before = cuda.stats.uploaded_bytes
    assert scanner.scan(b"word0008").tolist() == [(8, 0, 8)]
    assert cuda.stats.uploaded_bytes - before < 100


def test_small_files_share_their_launches(tmp_path):
    paths = [tmp_path / f"{k}.txt" for k in range(200)]
    for k, path in enumerate(paths):
        path.write_bytes(b"le" + b"." * k + b"needle need" if k % 9 else b"")
    cpu, scanner = vy.device("cpu"), vy.Scanner(["needle"])
    before = cpu.stats.launches
    found = [(path, matches.tolist()) for path, matches in scanner.scan_files(paths)]
    assert found == [(path, [(0, k + 2, k + 8)] if k % 9 else []) for k, path in enumerate(paths)]
    assert cpu.stats.launches - before <= 12


class Failing(io.BytesIO):
    def readinto(self, target):
        if self.tell():
            raise OSError(5, "Input/output error")
        return super().readinto(target)


def test_unreadable_files_are_reported_and_the_rest_are_scanned(tmp_path):
    (good := tmp_path / "good").write_bytes(b"dle needle")
    bad = [tmp_path / "missing", tmp_path, "nul\0", Failing(b"needle nee")]
    scanner, errors = vy.Scanner(["ne+dle"]), []
    found = scanner.scan_files([good, *bad, str(good)], lambda *pair: errors.append(pair))
    assert [(p, m.tolist()) for p, m in found] == [(good, [(0, 4, 10)]), (str(good), [(0, 4, 10)])]
    assert [(path, error.code) for path, error in errors] == [(path, "VY1010") for path in bad]
    found = scanner.scan_files([*bad, good])
    assert next(found)[0] == good
    with pytest.raises(vy.InputError, match=r"(?s)missing.*No such file.*4 files in all"):
        next(found)


@pytest.mark.parametrize("held", [0, 1 << 20], ids=["on disk", "in memory"])
def test_a_trail_gives_lines_columns_and_text(held, monkeypatch):
    use_blocks(monkeypatch, 997)
    monkeypatch.setattr(trail, "_MAX_HELD", held)
    text = b"." * 70_000 + b"tok_1234" + (b"\n <" + b"ab\n." * 900 + b">x") * 3
    kept, found = trail.Trail(), []
    for part in parts_of([TOKEN, "<[^>]*>", "b\n.a"], text):
        kept.add(part)
        lines, columns = kept.locate(part.matches["start"])
        for (_, start, end), line, column in zip(
            part.matches.tolist(), lines, columns, strict=True
        ):
            assert b"".join(kept.read(start, end)) == text[start:end]
            assert (line, column) == (
                text.count(b"\n", 0, start) + 1,
                start - text.rfind(b"\n", 0, start),
            )
            found.append((line, column))
    kept.close()
    assert found[0] == (1, 70_001) and len(found) == 1 + 3 * 900


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda: vy.Scanner("abc"), "put it in a list"),
        (lambda: vy.Scanner(["a", 3]), "pattern 1 must be str or bytes"),
        (lambda: vy.Scanner(["a"], "no"), "literal cannot be 'no'"),
        (lambda: vy.Scanner(["a"]).scan("a"), r"data\.encode\(\)"),
        (lambda: vy.Scanner(["a"]).scan(None), "not NoneType"),
        (lambda: vy.Scanner(["a"]).scan(np.zeros(3, np.int32)), "one row of u8"),
        (lambda: vy.Scanner(["a"]).scan(np.zeros((3, 2), np.uint8)), "one row of u8"),
        (lambda: vy.Scanner(["a"]).scan_chunks(b"abc"), "put it in a list"),
        (lambda: vy.Scanner(["a"]).scan_chunks([b"a", "a"]), r"pass chunk\.encode"),
        (lambda: vy.Scanner(["a"]).scan_files(io.BytesIO(b"a\n")), "put it in a list"),
        (lambda: list(vy.Scanner(["a"]).scan_files([io.StringIO("a")])), "text mode"),
        (lambda: vy.Scanner(["a"]).scan_files("a.txt"), "put it in a list"),
        (lambda: vy.Scanner(["a"]).scan_files([], on_error="skip"), "must be a function"),
        (lambda: list(vy.Scanner(["a"]).scan_files([0])), "not a file's name"),
    ],
)
def test_a_wrong_argument_is_explained(call, complaint):
    with pytest.raises(vy.ArgumentError, match=complaint):
        call()


@pytest.mark.parametrize("literal", [False, True])
@pytest.mark.parametrize("pattern", ["", b"", "a\ud800", "a" * 1_000_001], ids=range(4))
def test_a_bad_literal_is_named(pattern, literal):
    with pytest.raises(vy.InputError, match="pattern 0"):
        vy.Scanner([pattern, "x"], literal)


def test_a_set_past_the_limits_is_refused(monkeypatch):
    with pytest.raises(vy.InputError, match="more than 50,000,000 characters"):
        vy.Scanner(["a" * 1_000_000] * 51)
    monkeypatch.setattr(patterns, "MAX_PATTERNS", 1000)
    with pytest.raises(vy.InputError, match="more than 1,000 patterns"):
        vy.Scanner(repeat("a"))


def test_a_scanner_comes_back_from_a_file_or_a_pickle(tmp_path):
    scanner = vy.Scanner(["é.", b"\xff\0"], literal=True, ignore_case=True)
    scanner.save(tmp_path / "a.vyre")
    for copy in (vy.Scanner.load(tmp_path / "a.vyre"), pickle.loads(pickle.dumps(scanner))):
        assert copy.patterns == scanner.patterns
        assert copy.scan("ÉxÉ.".encode() + b"\xff\0").tolist() == [(0, 3, 6), (1, 6, 8)]


def test_the_first_format_still_opens():
    """Made by `Scanner([r"tok_\\d+", "é", b"\\xff\\0"], ignore_case=True).save`, once."""
    scanner = vy.Scanner.load(FIXTURES / "scanner_version_1.vyre")
    assert scanner.scan("TOK_12É".encode() + b"\xff\0").tolist() == [
        (0, 0, 6),
        (1, 6, 8),
        (2, 8, 10),
    ]


def test_the_wrong_loader_names_the_right_one():
    with pytest.raises(vy.ArtifactError, match=r"open it with vy\.Scanner\.load"):
        vy.load(FIXTURES / "scanner_version_1.vyre")
    with pytest.raises(vy.ArtifactError, match=r"open it with vy\.load"):
        vy.Scanner.load(FIXTURES / "version_1.vyre")


def test_a_damaged_or_senseless_file_is_refused(tmp_path):
    whole = (FIXTURES / "scanner_version_1.vyre").read_bytes()
    options, table, texts = container.unpack(saving.FORMAT, whole, "it").parts
    senseless = [
        [options, table],
        [b"[]", table, texts],
        [b'{"literal": 1, "ignore_case": true}', table, texts],
        [options, table[:-1], texts],
        [options, table, texts + b"x"],
        [options, table, b"\xff" + texts[1:]],
        [options, table, b"(" + texts[1:]],
    ]
    cases = [(whole[:-1], "VY0803"), (whole[:-1] + b"!", "VY0804")]
    cases += [(container.pack(container.Format("scanner", 3), []), "VY0805")]
    cases += [
        (container.pack(container.Format("scanner", 1), parts), "VY0807") for parts in senseless
    ]
    unknown = b'{"dialect": "perl", "literal": false, "ignore_case": true}'
    cases += [(container.pack(saving.FORMAT, [unknown, table, texts]), "VY0807")]
    for content, code in cases:
        (tmp_path / "bad.vyre").write_bytes(content)
        with pytest.raises(vy.ArtifactError, match=code):
            vy.Scanner.load(tmp_path / "bad.vyre")


def test_the_error_of_an_unreadable_file_keeps_no_block_alive():
    class Broken:
        def readinto(self, target):
            self.block = weakref.ref(target.obj)
            raise OSError(5, "Input/output error")

    broken, errors = Broken(), []
    assert not list(vy.Scanner([b"a"]).scan_files([broken], lambda _, error: errors.append(error)))
    assert errors[0].__cause__.errno == 5 and broken.block() is None
