"""Sets of patterns, and the texts that they are run over."""

from __future__ import annotations

import sysconfig
from pathlib import Path
from typing import NamedTuple

from benchmarks.scanner_texts import PEOPLE, public

NAMES = ["names", "long-words", "words", "secrets", "secrets-folder", "classes"]
WORD_LISTS = ["long-words", "words"]

_NO_LITERAL = [r"\b[A-Z][a-z]+ [A-Z][a-z]+\b", r"\b\d{4}\b", r"\b[a-z]{14,}\b", r"\b[A-Z]{4,}\b"]
_PROSE_BYTES = 64 << 20


class Workload(NamedTuple):
    title: str
    patterns: list[str]
    is_literal: bool
    text: bytes
    files: list[Path] | None = None  # Which hold the text, if they are to be read while timed.


def secret_patterns() -> list[str]:
    return public("secret-patterns.txt").read_text("utf-8").splitlines()


def standard_library() -> list[Path]:
    root = Path(sysconfig.get_path("stdlib"))
    paths = sorted(root.rglob("*.py"))
    return [path for path in paths if not {"site-packages", "dist-packages"} & set(path.parts)]


def make(name: str, is_quick: bool) -> Workload:
    if name.startswith("secrets"):
        files, patterns = standard_library()[:: 50 if is_quick else 1], secret_patterns()
        text = b"".join(path.read_bytes() for path in files)
        if name == "secrets":
            return Workload(f"{len(patterns)} secrets, one buffer", patterns, False, text)
        return Workload(
            f"{len(patterns)} secrets, {len(files):,} files", patterns, False, text, files
        )
    book = public("sherlock.txt").read_bytes()
    prose = book if is_quick else book * (_PROSE_BYTES // len(book))
    if name == "names":
        return Workload(f"{len(PEOPLE)} names", PEOPLE, True, prose)
    if name == "classes":
        return Workload(f"{len(_NO_LITERAL)} with no literal", _NO_LITERAL, False, prose)
    listed = public("words-10.txt" if name == "words" else "words-15.txt")
    words = listed.read_text("utf-8").splitlines()
    return Workload(f"{len(words):,} words", words, True, prose)
