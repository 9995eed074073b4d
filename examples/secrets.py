"""Find likely secrets in a folder: scan for patterns, then keep the matches that look random."""

import argparse
import codecs
import itertools
import math
import os
import runpy
import sys
from collections.abc import Iterator
from pathlib import Path

if __name__ == "secrets":  # A script in this folder wants Python's own module of this name.
    globals().update(runpy.run_path(str(Path(os.__file__).with_name("secrets.py"))))

import numpy as np
from folders import Errors, files_in, printable, report, run

import vyre as vy
from vyre import In, Out, f32, i32, u8

JUDGED = 256  # A longer match is judged by this many of its first bytes.
BATCH, SLICE = 1 << 16, 1 << 24
WIDE_MARKS = codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE


@vy.kernel
def entropy(texts: In[u8], lengths: In[i32], bits: Out[f32]):
    """Shannon entropy of each row, in bits per byte."""
    row = vy.global_id()
    counts, total = vy.local(i32, 256), 0.0
    for k in range(lengths[row]):
        counts[texts[row, k]] += 1
    for k in range(lengths[row]):
        total -= math.log2(f32(counts[texts[row, k]]) / lengths[row])
    bits[row] = total / lengths[row]


def random_starts(file: int, matches: np.ndarray, threshold: float) -> Iterator[int]:
    for first in range(0, len(matches), BATCH):
        batch = matches[first : first + BATCH]
        lengths = np.minimum(batch["end"] - batch["start"], JUDGED).astype(i32)
        rows = b"".join(os.pread(file, JUDGED, k).ljust(JUDGED) for k in batch["start"].tolist())
        bits = np.empty(len(batch), f32)
        entropy[len(batch)](np.frombuffer(rows, u8).reshape(-1, JUDGED), lengths, bits)
        yield from batch["start"][bits >= threshold].tolist()


def places(file: int, starts: list[int]) -> Iterator[tuple[int, int]]:
    """The line and column of each offset, going through the file once."""
    line, line_start = 1, 0
    for seen, start in itertools.pairwise([0, *starts]):
        for at in range(seen, start, SLICE):
            text = os.pread(file, min(SLICE, start - at), at)
            if breaks := text.count(b"\n"):
                line, line_start = line + breaks, at + text.rindex(b"\n") + 1
        yield line, start - line_start + 1


def secrets_in(path: Path, matches: np.ndarray, threshold: float) -> list[tuple[int, int]]:
    with path.open("rb") as file:
        if file.read(4).startswith(WIDE_MARKS):  # No pattern would match, so it would seem clean.
            raise OSError(0, "it is UTF-16 or UTF-32, which `vyre scan` reads")
        if not len(matches):
            return []
        starts = sorted(set(random_starts(file.fileno(), matches, threshold)))
        if file.seek(0, os.SEEK_END) < matches["end"].max():
            raise OSError(0, "it shrank while it was being read")
        return list(places(file.fileno(), starts))


def read_patterns(path: Path) -> vy.Scanner:
    """As `vyre scan -f` reads them, so ^ and $ are the edges of a line."""
    patterns, name = {}, printable(path)
    for number, line in enumerate(path.read_text("utf-8", "surrogateescape").split("\n"), 1):
        line = line.removeprefix("\ufeff")  # Files that were joined each have this mark.
        if any(c == "\0" or "\udc80" <= c <= "\udcff" for c in line):
            sys.exit(f"{name}:{number}: this is not UTF-8. Fix: save the file as UTF-8.")
        if line.strip():
            patterns[number] = f"(?m){line}" if "^" in line or "$" in line else line
            if line != line.strip():
                warning = "the space at the edge of this line is part of the pattern"
                print(f"{name}:{number}: warning: {warning}", file=sys.stderr)
    if not patterns:
        sys.exit(f"{name} has no patterns. Fix: write one on each line.")
    try:
        return vy.Scanner(patterns.values())
    except vy.InputError as error:
        line = f":{list(patterns)[error.pattern]}" if hasattr(error, "pattern") else ""
        sys.exit(f"{name}{line}: {error}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    default = Path(__file__).with_name("secret-patterns.txt")
    parser.add_argument("--patterns", type=Path, default=default, help="a file, one on each line")
    parser.add_argument("--threshold", type=float, default=3.5, help="bits per byte (3.5)")
    options = parser.parse_args()
    if not options.folder.is_dir():
        parser.error(f"{printable(options.folder)} is not a folder")
    if not 0 <= options.threshold <= 8:
        parser.error("--threshold must be from 0 to 8")
    scanner = read_patterns(options.patterns)
    errors: Errors = {}

    def failed(path: Path, error: vy.InputError) -> None:
        errors[path] = error.__cause__.strerror

    for path, matches in scanner.scan_files(files_in(options.folder, errors), failed):
        try:
            found = secrets_in(path, matches, options.threshold)
        except OSError as error:
            errors[path], found = error.strerror, []
        for line, column in found:
            print(f"{printable(path)}:{line}:{column}")
    return report(errors)


if __name__ == "__main__":
    run(main)
