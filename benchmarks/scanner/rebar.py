"""The curated `count` and `count-spans` benchmarks of rebar that Hyperscan takes part in."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import vyre as vy
from benchmarks.rows import Row, beside, mean
from benchmarks.scanner import hyperscan, peers
from benchmarks.suite import Run, WrongResult

_SHORTEST = 60_000
_LEAST, _MEAN = 0.4, 1


class Case(NamedTuple):
    title: str
    definition: dict[str, Any]
    patterns: list[bytes]
    is_literal: bool
    text: bytes | None  # None if the checkout lacks it.

    def scanner(self) -> vy.Scanner:
        patterns: Any = self.patterns
        if self.definition.get("unicode"):
            patterns = [pattern.decode() for pattern in patterns]
            patterns = [f"(?u){p}" if "\\" in p and not self.is_literal else p for p in patterns]
        return vy.Scanner(patterns, self.is_literal, "case-insensitive" in self.definition)

    def database(self) -> hyperscan.Database:
        flags = hyperscan.CASELESS * ("case-insensitive" in self.definition)
        flags |= (hyperscan.UTF8 | hyperscan.UCP) * ("unicode" in self.definition)
        flags |= hyperscan.STARTS * (self.definition["model"] == "count-spans")
        return hyperscan.Database(self.patterns, self.is_literal, flags)

    def wanted(self, engine: str) -> int:
        counts = self.definition["count"]
        if isinstance(counts, int):
            return counts
        return next(each["count"] for each in counts if re.fullmatch(each["engine"], engine))

    def counted(self, starts: Any, ends: Any) -> int:
        return len(ends) if self.definition["model"] == "count" else int((ends - starts).sum())


def _haystack(folder: Path, given: Any) -> bytes | None:
    given = {"contents": given} if isinstance(given, str) else given
    if "contents" in given:
        return given["contents"].encode() * given.get("repeat", 1)
    if not (path := folder / given["path"]).exists():
        return None
    text = path.read_bytes()
    text = text.decode(errors="replace").encode() if given.get("utf8-lossy") else text
    lines = re.findall(rb"[^\n]*\n|[^\n]+", text)
    return b"".join(lines[given.get("line-start") : given.get("line-end")])


def _patterns(folder: Path, given: Any) -> list[bytes]:
    if isinstance(given, str):
        return [given.encode()]
    text = (folder / given["path"]).read_bytes().strip()
    if given.get("per-line") == "alternate":
        return [b"|".join(b"(?:%s)" % line for line in text.splitlines())]
    return text.splitlines() if "per-line" in given else [text]


def cases(checkout: Path) -> Iterator[Case]:
    root = checkout / "benchmarks"
    for path in sorted(root.glob("definitions/curated/*.toml")):
        for each in tomllib.loads(path.read_text("utf-8"))["bench"]:
            if each["model"] in ("count", "count-spans") and "hyperscan" in each["engines"]:
                text, regex = _haystack(root / "haystacks", each["haystack"]), each["regex"]
                if text is None or len(text) >= _SHORTEST:
                    title = f"{path.stem.partition('-')[2]}/{each['name']}"
                    is_literal = isinstance(regex, dict) and "literal" in regex
                    yield Case(title, each, _patterns(root / "regexes", regex), is_literal, text)


def _check(case: Case, text: bytes, found: Any, theirs: Any) -> None:
    """rebar counts several patterns as one, so RE2 says what each has by itself."""
    if len(case.patterns) > 1:
        numbers = {*theirs[:, 0].tolist(), *found["pattern"].tolist()}
        spelled = [re.escape(p) if case.is_literal else p for p in case.patterns]
        is_right = found.tolist() == peers.re2_matches(spelled, numbers, text, is_utf8=False)
    else:
        is_right = case.counted(found["start"], found["end"]) == case.wanted("vyre")
    if not is_right or case.counted(theirs[:, 1], theirs[:, 2]) != case.wanted("hyperscan"):
        raise WrongResult(f"vyre or Hyperscan has the wrong count for rebar's {case.title}")


def rows(run: Run) -> Iterator[Row | str]:
    if not (checkout := os.environ.get("VYRE_REBAR")):
        yield "rebar's benchmarks were not run; set VYRE_REBAR to a checkout of it."
        return
    os.environ["VYRE_NUM_THREADS"] = "1"
    costs, absent = [], []
    for case in cases(Path(checkout)):
        if case.text is None:
            absent.append(case.title)
            continue
        scan, database = partial(case.scanner().scan, case.text), case.database()
        _check(case, case.text, scan(), database.search(case.text))
        costs.append((run.best(scan), {"Hyperscan": run.best(database.bound(case.text))}))
        yield beside(f"rebar: {case.title}", *costs[-1], _LEAST)
    if costs:
        yield mean(f"Geometric mean of those {len(costs)}, 1 thread", costs, _MEAN)
    if absent:
        yield f"The checkout of rebar lacked the texts for {', '.join(absent)}."
