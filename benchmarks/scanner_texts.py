"""A book and sets of words to seek in it: the public test data's, or else seeded ones."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from benchmarks.suite import Unavailable, public_data

PEOPLE = ["Sherlock", "Holmes", "Watson", "Irene", "Adler"]
_RARE = ["Godfrey Norton, of", "Eglonitz", "Openshaw Limited", "Moriarty", "Reichenbach"]
_LETTERS = "etaoinshrdlcumwfgypbvkjxqz"  # From the commonest in English.


def public(name: str) -> Path:
    return public_data("text") / name


def _words(rng: np.random.Generator, count: int, shortest: int, longest: int) -> list[str]:
    weights = 0.87 ** np.arange(len(_LETTERS))
    letters = rng.choice(list(_LETTERS), (count, longest), p=weights / weights.sum())
    lengths = rng.integers(shortest, longest + 1, count)
    return ["".join(row[:length]) for row, length in zip(letters.tolist(), lengths, strict=True)]


def _seeded() -> tuple[bytes, list[str], list[str]]:
    """About as long as the public ones, and with about as many matches."""
    rng = np.random.default_rng(0)
    long_words, words = _words(rng, 2663, 15, 20), _words(rng, 43_000, 10, 15)
    common = _words(rng, 5000, 2, 8)
    text = [common[(k - 1) % len(common)] for k in rng.zipf(1.2, 95_000)]
    text += [*PEOPLE * 140, *_RARE[:2], *long_words[:13], *words[:2400]]
    return " ".join(rng.permutation(text)).encode(), long_words, words


def literal_sets() -> tuple[str, bytes, dict[str, list[str]]]:
    """Where the book comes from, its text, and the sets by name."""
    try:
        source, book = "The Adventures of Sherlock Holmes", public("sherlock.txt").read_bytes()
        lists = [public(f"words-{k}.txt").read_text("utf-8").splitlines() for k in (15, 10)]
    except Unavailable:
        source, (book, *lists) = "seeded random words, as the public data was absent", _seeded()
    sets = {f"{len(PEOPLE)} names": PEOPLE, f"{len(_RARE)} rare names": _RARE}
    return source, book, sets | {f"{len(words):,} words": words for words in lists}
