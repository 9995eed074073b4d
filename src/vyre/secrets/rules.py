"""Run rules as gitleaks does: find matches, pick the secret in each, and drop those allowed."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from vyre.errors import ArgumentError, Code
from vyre.secrets import rule_file
from vyre.secrets.decoding import Layer, decoded
from vyre.secrets.documents import Document, Lines, Window, well_formed, windows
from vyre.secrets.entropy import entropies
from vyre.secrets.findings import Finding, Placed, without_repeats
from vyre.secrets.matching import Tests, compiled
from vyre.secrets.rule_file import Rule

_BATCH_BYTES, _BATCH_WINDOWS = 4 << 20, 4096
_CANDIDATES = 1 << 14  # That are judged together.
_DEPTH = 5  # Of encodings within encodings.
_PARDON = b"gitleaks:allow"
_TARGETS = "secret", "match", "line"


@dataclass(eq=False)
class _Text:
    """A window, after some rounds of decoding."""

    window: Window
    text: bytes
    layers: tuple[Layer, ...]
    lists: set[int]  # The allowlists whose paths match.
    rules: set[int]  # Those whose path matches.
    added: Sequence[range] | None  # The lines that count, if not all do.

    @cached_property
    def lines(self) -> Lines:
        return Lines(self.text) if self.layers else self.window.lines

    @property
    def is_aside(self) -> bool:
        return any(layer.is_aside for layer in self.layers)


def _decoded(texts: Sequence[_Text]) -> Iterator[_Text]:
    """A text whose lines were left apart keeps them so, or each round could double the texts."""
    for joins in True, False:
        own = [each for each in texts if each.is_aside != joins]
        for k, layer in decoded([each.text for each in own], joins):
            old = own[k]
            layers = *old.layers, layer
            yield _Text(old.window, layer.text, layers, old.lists, old.rules, old.added)


class _Candidate(NamedTuple):
    rule: int
    within: _Text
    match: slice
    secret: slice
    start: int  # Of the match in the window's own bytes, and its end.
    end: int
    encodings: tuple[str, ...]


def _encoded(paths: Iterable[str]) -> list[bytes]:
    """As gitleaks spells them: with no ./ in front, and with / between the names."""
    cleaned = (os.path.normpath(path).replace(os.sep, "/") if path else "" for path in paths)
    return [well_formed(os.fsencode(path)) for path in cleaned]


def _traced(
    layers: Sequence[Layer], start: int, end: int
) -> tuple[int, int, tuple[str, ...]] | None:
    """Where a match came from. None if the latest round did not touch it, so that it is not new."""
    encodings: list[str] = []
    for layer in reversed(layers):
        start, end, encoding = layer.undone(start, end)
        if not (encoding or encodings):
            return None
        encodings[:0] = [encoding] if encoding else []
    return start, end, tuple(encodings)


class Rules:
    """The rules of a gitleaks rule file. They can be pickled, and threads may share them.

    A mistake in the file, or a key that is not supported, raises an `InputError` that names it.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        by_id, shared, files = rule_file.read(os.fspath(path))
        self._files = tuple(files)
        self._rules = rules = sorted(by_id.values(), key=lambda rule: rule.regex is None)
        self._lists = lists = list(
            dict.fromkeys([*shared, *(a for r in rules for a in r.allowlists)])
        )
        numbers = {allowlist: k for k, allowlist in enumerate(lists)}
        self._shared = [numbers[allowlist] for allowlist in shared]
        self._lists_of = [self._shared + [numbers[a] for a in rule.allowlists] for rule in rules]
        regexes = [rule.regex for rule in rules if rule.regex]
        self._scanner = compiled(regexes) if regexes else None
        for rule, count in zip(
            rules, self._scanner.group_counts if self._scanner else (), strict=False
        ):
            if rule.regex and rule.group > count:
                problem = f"it has no group {rule.group}, which secretGroup names"
                raise rule_file.invalid(rule.regex.place, problem, "count its ( from the left.")
        self._keywords = Tests((rule.keywords for rule in rules), are_words=True)
        self._stopwords = Tests((allowlist.stopwords for allowlist in lists), are_words=True)
        self._paths = Tests(
            [*(a.paths for a in lists), *([r.path] if r.path else [] for r in rules)]
        )
        self._regexes = {
            target: Tests(a.regexes if a.target == target else () for a in lists)
            for target in _TARGETS
        }

    def __repr__(self) -> str:
        return f"<vyre Rules: {len(self._rules):,} from {self._files[0]!r}>"

    @property
    def files(self) -> tuple[str, ...]:
        """The path of the rule file, and those of the files that it extends."""
        return self._files

    @property
    def descriptions(self) -> Mapping[str, str]:
        """The description of each rule, by its id."""
        return {rule.id: rule.description for rule in self._rules}

    @property
    def tags(self) -> Mapping[str, tuple[str, ...]]:
        """The tags of each rule, by its id."""
        return {rule.id: rule.tags for rule in self._rules}

    def scan(self, data: bytes, path: str = "") -> list[Finding]:
        """The findings in a text, by line and column. Rules that test a path see `path`."""
        return [f for _, findings in self.search([Document([data], path)]) for f in findings]

    def scan_many(self, texts: Iterable[bytes]) -> list[list[Finding]]:
        """The findings in each of many texts, far more quickly than by a `scan` of each."""
        found = defaultdict[Document, list[Finding]](list)
        for document, findings in self.search(Document([text]) for text in texts):
            found[document] += findings
            document.chunks = ()
        return list(found.values())

    def search(self, documents: Iterable[Document]) -> Iterator[tuple[Document, list[Finding]]]:
        """Each document with its findings, in order and in bounded memory.

        A long document comes several times in a row, each time with the findings of a part.
        """
        batch: list[tuple[Window, bool]] = []
        size, previous = 0, None
        for document in documents:
            if not isinstance(document, Document):
                message = f"search takes Documents, not {type(document).__name__}"
                raise ArgumentError(Code.ARGUMENT_TYPE, message, "wrap it: Document([data], path).")
            is_new = not document.commit or (document.commit, document.path) != previous
            previous = document.commit, document.path
            for window in windows(document):
                batch.append((window, is_new))
                size, is_new = size + len(window.data), False
                if size >= _BATCH_BYTES or len(batch) == _BATCH_WINDOWS:
                    yield from self._search(batch)
                    batch, size = [], 0
        yield from self._search(batch)

    def allows(self, paths: Sequence[str]) -> list[bool]:
        """Whether the allowlists for all rules leave out each path, so that it need not be read."""
        return [self._allowed(self._shared, "", own) for own in self._paths.passed(_encoded(paths))]

    def _allowed(
        self,
        lists: Iterable[int],
        commit: str,
        paths: set[int],
        regexes: set[int] = frozenset(),  # type: ignore[assignment]
        stopwords: set[int] = frozenset(),  # type: ignore[assignment]
    ) -> bool:
        """Each set has the allowlists whose tests of that kind have passed."""
        for k in lists:
            allowlist = self._lists[k]
            tests = (
                (allowlist.commits, commit.lower() in allowlist.commits),
                *((allowlist.paths, k in paths), (allowlist.regexes, k in regexes)),
                (allowlist.stopwords, k in stopwords),
            )
            if (all if allowlist.needs_all else any)(passed for given, passed in tests if given):
                return True
        return False

    def _search(self, batch: list[tuple[Window, bool]]) -> Iterator[tuple[Document, list[Finding]]]:
        """Each window comes with whether it is the first of its file."""
        found: dict[Window, list[Placed]] = {window: [] for window, _ in batch}
        aside = defaultdict[Window, list[Placed]](list)
        paths = self._paths.passed(_encoded(window.document.path for window in found))
        old_paths = iter(
            self._paths.passed(_encoded(old for w in found for old in w.document.old_paths))
        )
        texts = []
        for (window, is_new), passed in zip(batch, paths, strict=True):
            path, commit = window.document.path, window.document.commit
            before = [next(old_paths) for _ in window.document.old_paths]
            added = None if before and passed not in before else window.document.added
            is_empty = not window.data or (added is not None and not added)
            if is_empty or self._allowed(self._shared, commit, passed):
                continue
            rules = {k - len(self._lists) for k in passed if k >= len(self._lists)}
            texts.append(text := _Text(window, window.text, (), passed, rules, added))
            for k in rules if is_new else ():
                rule = self._rules[k]
                if not (rule.regex or self._allowed(self._lists_of[k], commit, passed)) and (
                    not rule.keywords or k in self._keywords.passed([text.text])[0]
                ):
                    found[window].append(Placed(Finding(rule.id, path, 1, 1, "", commit), 0, 0))
        for depth in range(_DEPTH + 1):
            for candidates in self._candidates(texts):
                for candidate in self._judged(candidates):
                    own = aside if candidate.within.is_aside else found
                    placed = Placed(self._finding(candidate), candidate.start, candidate.end)
                    own[candidate.within.window].append(placed)
            texts = list(_decoded(texts)) if depth < _DEPTH else []
        for window, findings in found.items():
            others = aside.get(window, [])
            yield window.document, without_repeats(findings, others) if findings or others else []

    def _candidates(self, texts: list[_Text]) -> Iterator[list[_Candidate]]:
        """The matches of the rules that apply to each text."""
        if not (texts and self._scanner):
            return
        contents = [each.text for each in texts]
        matches = self._scanner.scan_many(contents)
        numbers = np.flatnonzero(np.bincount(matches["text"])).tolist()
        keywords = dict(
            zip(numbers, self._keywords.passed([contents[k] for k in numbers]), strict=True)
        )
        for first in range(0, len(matches), _CANDIDATES):
            some, candidates = matches[first : first + _CANDIDATES], []
            spans, counts = self._scanner.groups(contents, some), self._scanner.group_counts
            for (k, _, _, number), groups in zip(some.tolist(), spans, strict=True):
                rule, text = self._rules[k], texts[number]
                if (rule.path and k not in text.rules) or (
                    rule.keywords and k not in keywords[number]
                ):
                    continue
                match, secret = _spans(rule, text.text, groups[: counts[k] + 1].tolist())
                origin = _traced(text.layers, match.start, match.stop)
                if not origin or origin[0] not in text.window.own:
                    continue
                if text.added is None or text.window.touches(text.added, *origin[:2]):
                    candidates.append(_Candidate(k, text, match, secret, *origin))
            yield candidates

    def _judged(self, candidates: list[_Candidate]) -> Iterator[_Candidate]:
        """Those that are random enough, and that nothing allows."""
        bits = entropies([c.within.text[c.secret] for c in candidates])
        least = (self._rules[c.rule].entropy for c in candidates)
        candidates = [
            c
            for c, own, limit in zip(candidates, bits, least, strict=True)
            if not limit or own > limit
        ]
        # Many matches may share a long line, which must be copied and scanned only once.
        copies: dict[tuple[int, int, int], bytes] = {}

        def line(text: bytes, lines: Lines, start: int, end: int) -> bytes:
            _, first, last = lines.around(start, end)
            if (key := (id(text), first, last)) not in copies:
                copies[key] = text[first:last]
            return copies[key]

        targets = {
            "secret": [c.within.text[c.secret] for c in candidates],
            "match": [c.within.text[c.match] for c in candidates],
            "line": [
                line(c.within.text, c.within.lines, c.match.start, c.match.stop) for c in candidates
            ],
        }
        written = [
            line(c.within.window.text, c.within.window.lines, c.start, c.end) for c in candidates
        ]
        pardons = {line: _PARDON in line for line in set(written)}
        results: tuple[Any, ...] = (
            *(map(pardons.get, written), self._stopwords.passed(targets["secret"])),
            *(self._regexes[target].passed(targets[target]) for target in _TARGETS),
        )
        for c, is_pardoned, stopwords, *regexes in zip(candidates, *results, strict=True):
            lists, commit = self._lists_of[c.rule], c.within.window.document.commit
            if not (
                is_pardoned
                or self._allowed(lists, commit, c.within.lists, set().union(*regexes), stopwords)
            ):
                yield c

    def _finding(self, candidate: _Candidate) -> Finding:
        text, window = candidate.within, candidate.within.window
        secret = (text.text if text.layers else window.data)[candidate.secret]
        line, column, character = window.place(candidate.start)
        return Finding(
            *(self._rules[candidate.rule].id, window.document.path, line, column),
            *(secret.decode(errors="surrogateescape"), window.document.commit),
            *(candidate.encodings, character),
        )


def _spans(rule: Rule, text: bytes, groups: list[list[int]]) -> tuple[slice, slice]:
    """A match without the line breaks at its ends, and its secret.

    That is the rule's group, or else the first group with any text, or else the whole match.
    """
    start, end = groups[0]
    end = start + len(text[start:end].rstrip(b"\n"))
    start = end - len(text[start:end].lstrip(b"\n"))
    within = [slice(min(max(a, start), end), min(max(b, start), end)) for a, b in groups]
    filled = (group for group in within[1:] if group.start < group.stop)
    return within[0], within[rule.group] if rule.group else next(filled, within[0])
