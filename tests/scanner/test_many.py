"""Each of many texts has the matches that it would have alone."""

import random

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scanner.exact_cases import random_text
from scanner.filter_cases import SAMPLES, by_re2, random_expressions, use_blocks

import vyre as vy

PATTERNS = ["^a", "ab", r"\w+$", "é"]
WORDS = ["a", "b", None, "", "é ab", "ab", "a"]


def one_by_one(patterns, texts):
    return [(*row, k) for k, text in enumerate(texts) for row in by_re2(patterns, text or b"")]


def encoded(words):
    return [word and word.encode() for word in words]


@pytest.mark.parametrize("block", [50, 1 << 16])
def test_random_texts(block, monkeypatch):
    rng = random.Random(block)
    use_blocks(monkeypatch, block)
    monkeypatch.setattr("vyre.scanner.many._TEXTS", 70)
    monkeypatch.setattr("vyre.scanner.many._JOINED_BYTES", 900)
    patterns = [*random_expressions(rng, 20), "abab", "key"]
    texts = [random_text(rng, rng.choice([0, 1, 3, 30]), SAMPLES) for _ in range(200)]
    found = vy.Scanner(patterns).scan_many(texts)
    assert found.dtype.names == ("pattern", "start", "end", "text")
    assert found.tolist() == one_by_one(patterns, texts)


def test_a_long_row_of_lone_scans_that_mostly_find_nothing():
    rng, patterns = random.Random(0), [r"key\d+", "abab", r"\b[0-9]{6}\b"]
    rare = [b"a key12", b"key", b"xababx", b"123456", b"key7" * 300]
    texts = [rng.choice(rare) if rng.random() < 0.1 else b"no match" for _ in range(600)]
    scanner = vy.Scanner(patterns)
    found = [(*row, k) for k, text in enumerate(texts) for row in scanner.scan(text).tolist()]
    assert found == one_by_one(patterns, texts)


def test_any_buffers_even_one_that_is_reused():
    def texts():
        buffer = bytearray(b"ab")
        yield from (buffer, None, np.frombuffer(b"a.b.", np.uint8)[::2])
        buffer[:] = b"ba"
        yield buffer

    scanner = vy.Scanner(PATTERNS)
    assert scanner.scan_many(texts()).tolist() == one_by_one(PATTERNS, [b"ab", b"", b"ab", b"ba"])
    assert scanner.scan_many([]).tolist() == scanner.scan_many([b"", b""]).tolist() == []


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.binary(), pa.string_view()])
def test_arrow_columns(kind):
    scanner, column = vy.Scanner(PATTERNS), pa.array(WORDS, kind)
    chunks = pa.chunked_array([column[:3], column[:0], column[3:]])
    for texts in (column, chunks, column.dictionary_encode(), pd.Series(WORDS, dtype="str")):
        assert scanner.scan_many(texts).tolist() == one_by_one(PATTERNS, encoded(WORDS))
    assert scanner.scan_many(column[4:]).tolist() == one_by_one(PATTERNS, encoded(WORDS[4:]))


def test_the_bytes_under_a_null_are_not_scanned():
    _, offsets, text = pa.array(["ab", "ab"]).buffers()
    column = pa.Array.from_buffers(pa.string(), 2, [pa.py_buffer(b"\2"), offsets, text])
    assert vy.Scanner(["ab"]).scan_many(column).tolist() == [(0, 0, 2, 1)]


@pytest.mark.parametrize(
    ("texts", "complaint"),
    [
        (b"ab", "put it in a list"),
        ([b"a", "b"], r"texts\[1\]\.encode"),
        (pa.array([1]), "not of int64"),
        (pa.array([["a"]]), "not of list"),
        (pd.DataFrame({"a": ["b"]}), "not of struct"),
    ],
)
def test_what_is_no_texts_is_explained(texts, complaint):
    with pytest.raises(vy.ArgumentError, match=complaint):
        vy.Scanner(["a"]).scan_many(texts)
