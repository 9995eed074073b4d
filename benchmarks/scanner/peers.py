"""The other scanners, each set up once and used in its quickest way that still gives positions."""

from __future__ import annotations

import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import ahocorasick_rs
import re2

from benchmarks import probes
from benchmarks.scanner import hyperscan
from benchmarks.scanner.workloads import Workload
from benchmarks.suite import Run

Search = Callable[[bytes], Any]

_RIPGREP_PATIENCE = 6


@cache
def _database(patterns: tuple[str, ...], is_literal: bool) -> hyperscan.Database:
    return hyperscan.Database([pattern.encode() for pattern in patterns], is_literal)


def database(workload: Workload) -> hyperscan.Database:
    """It gives only ends: Hyperscan refuses the secrets if it is asked for starts."""
    return _database(tuple(workload.patterns), workload.is_literal)


def aho_corasick_search(workload: Workload) -> Search:
    """(pattern, start, end) for every occurrence, from a full DFA."""
    automaton = ahocorasick_rs.BytesAhoCorasick(
        [pattern.encode() for pattern in workload.patterns],
        implementation=ahocorasick_rs.Implementation.DFA,
    )
    return lambda text: automaton.find_matches_as_indexes(text, overlapping=True)


def re2_matches(
    patterns: list[Any], numbers: set[int], text: bytes, is_utf8: bool = True
) -> list[tuple[int, ...]]:
    """What vyre must give for some of the patterns."""
    options = re2.Options()
    options.max_mem = 1 << 28
    options.encoding = re2.Options.Encoding.UTF8 if is_utf8 else re2.Options.Encoding.LATIN1
    found = [
        (number, *match.span())
        for number in numbers
        for match in re2.compile(patterns[number], options).finditer(text)
    ]
    return sorted(found, key=lambda row: (row[1], row[0]))


def seconds(search: Search, workload: Workload, threads: int, run: Run) -> float:
    """Threads take whole files, or parts of the text that were cut at line ends beforehand."""
    text, files = workload.text, workload.files
    if files:
        shares = [files[k::threads] for k in range(threads)]
    else:
        cuts = [text.find(b"\n", len(text) * k // threads) + 1 for k in range(1, threads)]
        shares = [[text[a:b]] for a, b in pairwise([0, *cuts, len(text)])]

    def work(share: list) -> list:
        return [search(item.read_bytes() if files else item) for item in share]

    if threads == 1:
        return run.best(lambda: work(shares[0]))
    with ThreadPoolExecutor(threads) as pool:
        return run.best(lambda: list(pool.map(work, shares)))


def _for_ripgrep(pattern: str) -> str:
    """Older versions refuse needless escapes, and let one pattern's flags reach the next."""
    plain = re.sub(r"\\(.)", lambda m: m[1] if m[1] in "\"'/=_" else m[0], pattern)
    return "(?:" + plain.replace("}}", r"\}\}") + ")"


def ripgrep_seconds(workload: Workload) -> float | str:
    """To count matches in files, less the time to start and compile; or why there is no figure."""
    if not shutil.which("rg"):
        return "was not installed"
    with tempfile.TemporaryDirectory() as name:
        patterns, text, empty = (Path(name, part) for part in ("patterns", "text", "empty"))
        spelled = workload.patterns if workload.is_literal else map(_for_ripgrep, workload.patterns)
        patterns.write_text("\n".join(spelled), "utf-8")
        text.write_bytes(b"" if workload.files else workload.text)
        empty.touch()
        command = ["rg", "--no-config", "--count-matches", "--text", "--no-unicode", "-j1"]
        command += ["--dfa-size-limit=1G", "--regex-size-limit=1G", f"--file={patterns}"]
        command += ["--fixed-strings"] if workload.is_literal else ["--multiline"]

        def run(*paths: Path) -> None:
            done = subprocess.run(
                [*command, *paths], capture_output=True, timeout=_RIPGREP_PATIENCE
            )
            if done.returncode > 1:
                done.check_returncode()

        try:
            whole, start = (
                min(probes.seconds(lambda paths=paths: run(*paths)) for _ in range(2))
                for paths in (workload.files or [text], [empty])
            )
        except subprocess.TimeoutExpired:
            return f"took over {_RIPGREP_PATIENCE} s"
        except subprocess.CalledProcessError:
            return "refused the patterns"
        return whole - start if whole > start else "was too quick to time"
