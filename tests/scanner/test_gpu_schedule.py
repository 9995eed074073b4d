"""A GPU divides the work in other ways: wide chunks, large resident blocks, and its own sorting."""

import io
import random
import threading

import pytest
from scanner.exact_cases import random_text
from scanner.filter_cases import SAMPLES, by_re2, random_literals, use_blocks, use_shape

import vyre as vy
from vyre.scanner import stream


def launched(scan, *arguments):
    with vy.profile() as profile:
        found = scan(*arguments).tolist()
    return found, [entry.name for entry in profile.entries]


@pytest.mark.parametrize(
    ("shape", "count"),
    [((3, 2), 3), ((3, 2), 900), ((7, 6), 20), ((3, 1, True), 9), ((16, 24), 60)],
)
def test_literals_at_every_alignment_and_up_to_the_end(cuda, shape, count, monkeypatch):
    rng = random.Random(count)
    use_shape(monkeypatch, *shape)
    use_blocks(monkeypatch, 1 << 20, is_cramped=True)  # Lanes then take several words each.
    text = rng.randbytes(10_000 * shape[1])
    span = shape[0] + shape[1] - 1
    literals = [text[-span:], text[:span], *random_literals(rng, text, count - 2, span, span + 9)]
    scanner, resident = vy.Scanner(literals, True), cuda.array(bytearray(text))
    for cut in range(9):
        part = slice(cut, len(text) - 3 * (cut % 5))
        assert scanner.scan(resident[part]).tolist() == by_re2(literals, text[part], True)


def test_more_classes_than_one_table_has_bits(cuda):
    rng = random.Random(1)
    patterns = [rf"\b[{chr(k)}-{chr(k + 11)}]{{4}}[{k % 5}-9]" for k in range(ord("a"), ord("m"))]
    text = bytes(rng.choices(b"abcdefghijklmnopqrstuvw0369   \xe9", k=20_000))
    wanted = by_re2(patterns, text)
    assert vy.Scanner(patterns).scan(text).tolist() == wanted
    assert {pattern for pattern, _, _ in wanted} == set(range(len(patterns)))


@pytest.mark.parametrize("ignore_case", [False, True])
@pytest.mark.parametrize("block", [97, 1 << 20])
def test_hits_that_the_device_puts_in_order(cuda, block, ignore_case, monkeypatch):
    rng = random.Random(2)
    use_shape(monkeypatch, 3, 2)
    use_blocks(monkeypatch, block)
    text = random_text(rng, 150, [*SAMPLES, *[b"kaka", "\u212aa".encode()] * 20]) + b"-" * 200
    patterns = ["kakak", "abab", "aaaa", "-" * 40, "-" * 140, "Task", r"\d{3}", *["----"] * 20]
    found = vy.Scanner(patterns, ignore_case=ignore_case).scan(text)
    assert found.tolist() == by_re2(patterns, text, False, ignore_case)


def test_resident_text_takes_many_blocks_in_one_round(cuda, monkeypatch):
    use_shape(monkeypatch, 3, 2)
    use_blocks(monkeypatch, 1000, resident=8)
    text = cuda.array(bytearray((b"a needle." + b" " * 91) * 160))
    found, names = launched(vy.Scanner(["needle"]).scan, text)
    assert found == [(0, start, start + 6) for start in range(2, 16_000, 100)]
    assert names.count("_mark") == 2


SCANS = {
    "scan": vy.Scanner.scan,
    "scan_chunks": lambda scanner, text: scanner.scan_chunks([text[:1234], text[1234:]]),
    "scan_files": lambda scanner, text: dict(scanner.scan_files([io.BytesIO(text)])).popitem()[1],
}


@pytest.mark.parametrize("how", SCANS)
def test_a_block_is_copied_while_the_one_before_it_is_scanned(cuda, how, monkeypatch):
    use_shape(monkeypatch, 3, 2)
    use_blocks(monkeypatch, 1000)
    starts, text = range(7, 3900, 331), bytearray(3900)  # One match lies in two blocks.
    for start in starts:
        text[start - 3 : start + 3] = b"needle"
    copied, scan_block = threading.Semaphore(0), stream.Stream._found
    copy, scanner = type(cuda).array, vy.Scanner(["needle"])
    scanner.job()

    def counted_copy(device, source):
        array = copy(device, source)
        copied.release()
        return array

    def after_the_next_copy(self, block):
        for _ in range({0: 2, 1000: 1, 2000: 1, 3000: 0}[block.offset]):
            assert copied.acquire(timeout=60)
        assert block.resident.numpy().tobytes() == block.text.tobytes()
        return scan_block(self, block)

    monkeypatch.setattr(type(cuda), "array", counted_copy)
    monkeypatch.setattr(stream.Stream, "_found", after_the_next_copy)
    assert SCANS[how](scanner, text).tolist() == [(0, start - 3, start + 3) for start in starts]
    assert not copied.acquire(blocking=False)


def test_files_that_were_read_before_a_failure_have_their_results(cuda, monkeypatch):
    use_shape(monkeypatch, 3, 2)
    use_blocks(monkeypatch, 1000)
    texts = b"a needle", b"", b"." * 992, b"." * 500
    found = vy.Scanner(["needle"]).scan_files([*map(io.BytesIO, texts), io.StringIO()])
    assert [next(found)[1].tolist() for _ in range(3)] == [[(0, 2, 8)], [], []]
    with pytest.raises(vy.ArgumentError, match="text mode"):
        next(found)


def test_a_scan_that_fails_leaves_no_thread_behind(cuda, monkeypatch):
    def interrupt(self, block):
        raise KeyboardInterrupt

    use_blocks(monkeypatch, 1000)
    monkeypatch.setattr(stream.Stream, "_found", interrupt)
    with pytest.raises(KeyboardInterrupt):
        vy.Scanner(["needle"]).scan(bytes(5000))
    assert not [thread for thread in threading.enumerate() if "vyre upload" in thread.name]


def test_a_long_text_is_scanned_even_when_no_thread_can_copy_it(cuda, monkeypatch):
    def refuse(*args):
        raise RuntimeError("cannot schedule new futures after interpreter shutdown")

    use_shape(monkeypatch, 3, 2)
    use_blocks(monkeypatch, 1000)
    monkeypatch.setattr("concurrent.futures.ThreadPoolExecutor.submit", refuse)
    assert vy.Scanner(["needle"]).scan(bytes(2500) + b"needle").tolist() == [(0, 2500, 2506)]
