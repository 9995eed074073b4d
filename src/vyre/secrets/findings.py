"""What a rule finds, and how each secret comes to be reported once."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field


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


def _beyond(findings: Sequence[Finding], aside: Sequence[Finding]) -> Iterator[Finding]:
    """Wrapped lines that are read apart give a secret again, or the start of it."""
    known = sorted({(f.rule, f.secret) for f in findings}) if aside else []
    for finding in aside:
        k = bisect_left(known, (finding.rule, finding.secret))
        if not any(r == finding.rule and s.startswith(finding.secret) for r, s in known[k : k + 1]):
            yield finding


def _is_generic(finding: Finding) -> bool:
    return "generic" in finding.rule.lower()


def without_repeats(findings: Sequence[Finding], aside: Sequence[Finding]) -> list[Finding]:
    """A generic rule gives way to another with its secret on its line, and so does a second look
    at the same secret in decoded text. Those `aside` are from encoded lines read apart."""
    by_line = defaultdict[int, list[Finding]](list)
    depths: dict[tuple[str, int, str], int] = {}
    findings = [*findings, *_beyond(findings, aside)]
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
