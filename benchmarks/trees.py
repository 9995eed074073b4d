"""`vyre scan` beside ripgrep, as whole commands on real trees."""

from __future__ import annotations

import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile

from benchmarks.probes import seconds
from benchmarks.rows import Row, beside, memory
from benchmarks.scanner_texts import public
from benchmarks.suite import Run, Unavailable, WrongResult

WORKLOADS = "literal", "words", "small"
PEERS = ()
METHOD = """
The large tree is the folder of packages that the benchmarks run from, with its binary files. The
small one is NumPy's folder. Each figure is the best of three runs of the whole command, start-up
included, with a warm cache and every thread. Both commands print every match with its place, and
must agree on the lines that have one. ripgrep gets the quicker of reading and mapping the files.
"""

_LITERAL, _WORDS = "PyGILState_Ensure", 1000
_LARGE = 10**9
_VYRE = sys.executable, "-m", "vyre", "scan", "--raw", "-0F"
_RIPGREP = "rg", "--no-config", "-uu", "--text", "--encoding=none", "-0FonH", "--column"


def _lines(command: list[str]) -> set[tuple[bytes, bytes]]:
    done = subprocess.run(command, capture_output=True)
    if done.returncode > 1:
        raise WrongResult(f"{command[0]} failed: {done.stderr.decode()}")
    matches = (line.split(b"\0") for line in done.stdout.splitlines())
    return {(path, rest.partition(b":")[0]) for path, rest in matches}


def _row(title: str, patterns: list[str], tree: Path, at_least: float | None, run: Run) -> Row:
    sizes = [p.stat().st_size for p in tree.rglob("*") if p.is_file() and not p.is_symlink()]
    with NamedTemporaryFile("w", encoding="utf-8") as file:
        print(*patterns, sep="\n", file=file, flush=True)
        peer, work = [*_RIPGREP, f"--threads={run.threads}"], ["-f", file.name, str(tree)]
        commands = [*_VYRE, *work], [*peer, "--no-mmap", *work], [*peer, "--mmap", *work]
        if _lines(commands[0]) != _lines(commands[1]):
            raise WrongResult(f"vyre and ripgrep disagree on {title}")
        calls = [partial(subprocess.run, each, stdout=subprocess.PIPE) for each in commands]
        rounds = [[seconds(call) for call in calls] for _ in run.repeats(3)]
    ours, *theirs = map(min, zip(*rounds, strict=True))
    title += f", {memory(sum(sizes))} in {len(sizes):,} files"
    return beside(title, ours, {"ripgrep": min(theirs)}, at_least if sum(sizes) >= _LARGE else None)


def rows(run: Run) -> Iterator[Row | str]:
    if not shutil.which("rg"):
        raise Unavailable("ripgrep is not installed.")
    packages = Path(sysconfig.get_path("purelib"))
    small = packages / "numpy" / "fft" if run.quick else packages / "numpy"
    large = small if run.quick else packages
    if "literal" in run.names:
        yield _row("One literal", [_LITERAL], large, 1 / 1.2, run)
    if "words" in run.names:
        words = public("words-10.txt").read_text("utf-8").split()
        yield _row(f"{_WORDS:,} words", words[:: len(words) // _WORDS][:_WORDS], large, 1, run)
    if "small" in run.names:
        yield _row("One literal", [_LITERAL], small, None, run)
    version = subprocess.check_output(["rg", "--version"], text=True).split()[1]
    yield f"ripgrep's version was {version}."
