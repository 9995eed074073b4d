"""What a rule finds, and how each secret comes to be reported once."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple

_START = attrgetter("start")


@dataclass(frozen=True, slots=True)
class Finding:
    """A secret, and where its rule's match starts. Printing a finding does not show the secret.

    `line`, `column` and `character` count from 1; `column` counts bytes. `encodings` names those
    that hid the secret, outermost first, and the place is then in the encoded text.
    """

    rule: str
    path: str
    line: int
    column: int
    secret: str = field(repr=False)
    commit: str = ""
    encodings: tuple[str, ...] = ()
    character: int = 1


class Placed(NamedTuple):
    """With the span of its match in the text as it is written."""

    finding: Finding
    start: int
    end: int


def _within(parts: Set[str], texts: Iterable[str]) -> Iterator[str]:
    """The parts that are in any of the texts. One line may have many thousands of each."""
    least = min(map(len, parts))
    lengths = defaultdict[str, set[int]](set)
    for part in parts:
        lengths[part[:least]].add(len(part))
    for text in filter(None, texts):
        for at in range(len(text) - least + 1):
            for length in lengths.get(text[at : at + least], ()):
                if (part := text[at : at + length]) in parts:
                    yield part


def _overlapping(joined: Sequence[Placed], apart: Sequence[Placed]) -> Iterator[list[Placed]]:
    """For each of `joined`, those of `apart` that have its rule and some of its place."""
    by_rule = defaultdict[str, list[Placed]](list)
    for each in sorted(apart, key=_START):
        by_rule[each.finding.rule].append(each)
    reaches = {rule: list(accumulate((p.end for p in own), max)) for rule, own in by_rule.items()}
    for finding, start, end in joined:
        own, first = by_rule[finding.rule], bisect_right(reaches.get(finding.rule, ()), start)
        yield [p for p in own[first : bisect_left(own, end, key=_START)] if p.end > start]


def _of_both_readings(joined: Sequence[Placed], apart: Sequence[Placed]) -> Iterator[Finding]:
    """Wrapped lines that are read apart give a secret again: with their breaks in it, or cut short.
    If another match starts in what was cut off, the lines are a list, and are not to be joined."""
    starts, repeats = sorted(map(_START, apart)), set[Placed]()
    for (finding, start, end), others in zip(joined, _overlapping(joined, apart), strict=True):
        same = [p for p in others if finding.secret.startswith(p.finding.secret)]
        is_cut = same and same[0].finding.secret != finding.secret
        if not (is_cut and bisect_left(starts, same[0].end) < bisect_left(starts, end)):
            repeats.update(same, (p for p in others if p.start == start))
            yield finding
    yield from (each.finding for each in apart if each not in repeats)


def _is_generic(finding: Finding) -> bool:
    return "generic" in finding.rule.lower()


def without_repeats(found: Sequence[Placed], aside: Sequence[Placed]) -> list[Finding]:
    """A generic rule gives way to another with its secret on its line, and so does a second look
    at the same secret in decoded text. Those `aside` are from encoded lines read apart."""
    by_line = defaultdict[int, list[Finding]](list)
    depths: dict[tuple[str, int, str], int] = {}
    findings = list(_of_both_readings(found, aside) if aside else (p.finding for p in found))
    # In wrapped text, two matches of one secret may begin on different lines.
    hidden = {f.secret for f in findings if f.encodings and not _is_generic(f)}
    for finding in findings:
        depth = len(finding.encodings)
        is_known = depth and finding.secret in hidden and _is_generic(finding)
        if depths.setdefault((finding.rule, finding.line, finding.secret), depth) == depth:
            by_line[finding.line] += [] if is_known else [finding]
    kept = []
    for group in by_line.values():
        generic = {f.secret for f in group if _is_generic(f)}
        exact = {f.secret for f in group if not _is_generic(f)}
        repeated = set(_within(generic, exact)) if generic and exact else set()
        kept += [f for f in group if not (f.secret in repeated and _is_generic(f))]
    return sorted(dict.fromkeys(kept), key=lambda f: (f.line, f.column, f.rule))
