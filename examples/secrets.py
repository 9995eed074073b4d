"""Find likely secrets in a folder: scan for patterns, then keep the matches that look random."""

import argparse
import math
import mmap
import os
import runpy
import sys
from collections.abc import Iterator
from pathlib import Path

if __name__ == "secrets":  # A script in this folder wants Python's own module of this name.
    globals().update(runpy.run_path(str(Path(os.__file__).with_name("secrets.py"))))

import numpy as np

import vyre as vy
from vyre import In, Out, f32, i32, u8

JUDGED = 256  # A longer match is judged by this many of its first bytes.
BATCH, SLICE = 1 << 16, 1 << 24


@vy.kernel
def entropy(texts: In[u8], lengths: In[i32], bits: Out[f32]):
    """Shannon entropy of each row, in bits per byte."""
    row = vy.global_id()
    counts, total = vy.local(i32, 256), 0.0
    for k in range(lengths[row]):
        counts[texts[row, k]] += 1
    for k in range(lengths[row]):
        total -= math.log2(counts[texts[row, k]] / lengths[row])
    bits[row] = total / lengths[row]


def random_starts(data: mmap.mmap, matches: np.ndarray, threshold: float) -> Iterator[int]:
    for first in range(0, len(matches), BATCH):
        batch = matches[first : first + BATCH]
        lengths = np.minimum(batch["end"] - batch["start"], JUDGED).astype(i32)
        rows = b"".join(data[k : k + JUDGED].ljust(JUDGED) for k in batch["start"].tolist())
        bits = np.empty(len(batch), f32)
        entropy[len(batch)](np.frombuffer(rows, u8).reshape(-1, JUDGED), lengths, bits)
        yield from batch["start"][bits >= threshold].tolist()


def places(data: mmap.mmap, starts: list[int]) -> Iterator[tuple[int, int]]:
    """The line and column of each offset, going through the file once."""
    line, line_start, seen = 1, 0, 0
    for start in starts:
        line += sum(data[k : min(k + SLICE, start)].count(b"\n") for k in range(seen, start, SLICE))
        line_start, seen = max(line_start, data.rfind(b"\n", seen, start) + 1), start
        yield line, start - line_start + 1


def printable(text: object) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def read_patterns(path: Path) -> vy.Scanner:
    text = path.read_text("utf-8-sig", errors="replace")
    if "\ufffd" in text or "\0" in text:
        sys.exit(f"{printable(path)} is not UTF-8. Fix: save it as UTF-8.")
    if not (patterns := [line for line in text.split("\n") if line.strip()]):
        sys.exit(f"{printable(path)} has no patterns. Fix: write one on each line.")
    return vy.Scanner(patterns)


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
    scanner, errors = read_patterns(options.patterns), []
    folders = os.walk(options.folder, onerror=errors.append)
    paths = sorted(Path(folder, name) for folder, _, names in folders for name in names)
    files = filter(Path.is_file, paths)
    for path, matches in scanner.scan_files(
        files, lambda path, error: errors.append(error.message)
    ):
        if len(matches):
            with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
                starts = sorted(set(random_starts(data, matches, options.threshold)))
                for line, column in places(data, starts):
                    print(f"{printable(path)}:{line}:{column}")
    for error in errors:
        print(printable(error), file=sys.stderr)
    return 2 if errors else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (vy.Error, OSError) as error:
        sys.exit(str(error))
