"""A rule file's patterns as scanners."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

import vyre as vy
from vyre.errors import Code, InputError
from vyre.secrets.rule_file import Pattern, invalid

_AS_IN_GO = "(?-u)"  # \b knows only ASCII, whatever stands beside it.


def _is_anchored_twice(text: str) -> bool:
    return ("^" in text.replace("[^", "") or r"\A" in text) and ("$" in text or r"\z" in text)


def compiled(
    patterns: Sequence[Pattern], are_words: bool = False, is_test: bool = False
) -> vy.Scanner:
    """A test asks only whether a text has a match, so it may be one of no characters."""
    prefix = "" if are_words else _AS_IN_GO
    texts = [prefix + pattern.text for pattern in patterns]
    while True:
        try:
            return vy.Scanner(texts, literal=are_words, ignore_case=are_words, cache=True)
        except InputError as error:
            if (number := getattr(error, "pattern", None)) is None:
                raise
            text, place = patterns[number]
            if error.code == Code.EMPTY_MATCH and is_test and not _is_anchored_twice(text):
                # The texts are never empty, so such a match has a byte on one side.
                texts[number] = rf"{prefix}\C(?:{text})|(?:{text})\C"
                continue
            position = max(getattr(error, "position", 0) - len(prefix), 0)
            problem = f"at position {position}, {getattr(error, 'problem', 'it is not valid')}"
            raise invalid(place, problem, error.fix) from None


class Tests:
    """Numbered lists of patterns. A text passes a list if any of them matches in it."""

    def __init__(self, lists: Iterable[Sequence[Pattern]], are_words: bool = False) -> None:
        pairs = [(k, pattern) for k, patterns in enumerate(lists) for pattern in patterns]
        self._lists = np.array([k for k, _ in pairs], np.int64)
        patterns = [pattern for _, pattern in pairs]
        self._scanner = compiled(patterns, are_words, not are_words) if pairs else None

    def passed(self, texts: Sequence[bytes]) -> list[set[int]]:
        """The lists that each text passes."""
        passed: dict[bytes, set[int]] = {text: set() for text in texts}
        if self._scanner and passed:
            matches, sets = self._scanner.scan_many(list(passed)), list(passed.values())
            pairs = np.sort(matches["text"] << 32 | self._lists[matches["pattern"]])
            # np.unique would import numpy.ma, which takes longer than a short search.
            for pair in pairs[np.diff(pairs, prepend=-1) > 0].tolist():
                sets[pair >> 32].add(pair & 0xFFFFFFFF)
        return [passed[text] for text in texts]
