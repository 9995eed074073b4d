"""Measure examples/near_duplicates.py beside datasketch, on files with planted duplicates."""

from __future__ import annotations

import argparse
import itertools
import runpy
import sys
import tempfile
from pathlib import Path

import numpy as np
from datasketch import MinHash, MinHashLSH
from scipy.cluster.hierarchy import DisjointSet

from benchmarks.tables import at_least, duration, table
from benchmarks.timing import best, seconds

_EXAMPLES = Path(__file__).parents[2] / "examples"
sys.path.append(str(_EXAMPLES))
_EXAMPLE = runpy.run_path(str(_EXAMPLES / "near_duplicates.py"))
_SHINGLE, _HASHES, _BANDS, _BLANKS = map(_EXAMPLE.get, ("SHINGLE", "HASHES", "BANDS", "BLANKS"))
_THRESHOLD, _TARGET, _RECALL_SLACK = 0.7, 20, 0.03
_WORDS, _VOCABULARY = 700, 20_000


def _plant(folder: Path, count: int) -> tuple[list[Path], set[tuple[int, int]]]:
    """Every fourth file is the one before it, with up to 6% of its words replaced."""
    rng = np.random.default_rng(0)
    words = [bytes(rng.integers(97, 123, rng.integers(2, 10), "u1")) for _ in range(_VOCABULARY)]
    paths, text = [folder / f"{k:06}.txt" for k in range(count)], np.zeros(_WORDS, int)
    for k, path in enumerate(paths):
        changed = rng.random(_WORDS) < (rng.uniform(0, 0.06) if k % 4 == 3 else 1)
        text = np.where(changed, rng.integers(0, _VOCABULARY, _WORDS), text)
        path.write_bytes(b" ".join(words[word] for word in text))
    return paths, {(k - 1, k) for k in range(3, count, 4)}


def _ours(paths: list[Path]) -> list[list[int]]:
    work = _EXAMPLE["batches"](_EXAMPLE["pieces"](paths, {}))
    signed = ((owners, _EXAMPLE["sign"](*arguments)) for owners, arguments in work)
    return _EXAMPLE["groups"](*_EXAMPLE["signatures_of"](paths, signed, {}), _THRESHOLD)


def _theirs(paths: list[Path]) -> list[list[int]]:
    texts = (path.read_bytes().translate(None, _BLANKS) for path in paths)
    shingles = ({t[k : k + _SHINGLE] for k in range(len(t) - _SHINGLE + 1)} for t in texts)
    signatures = MinHash.bulk(shingles, num_perm=_HASHES)
    index = MinHashLSH(num_perm=_HASHES, params=(_BANDS, _HASHES // _BANDS))
    groups = DisjointSet(range(len(paths)))
    for k, signature in enumerate(signatures):
        for other in index.query(signature):
            if signature.jaccard(signatures[other]) >= _THRESHOLD:
                groups.merge(k, other)
        index.insert(k, signature)
    return [sorted(group) for group in groups.subsets()]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.duplicates", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only compare results, on few files")
    quick = parser.parse_args().quick
    with tempfile.TemporaryDirectory() as folder:
        paths, planted = _plant(Path(folder), 40 if quick else 4000)
        found = [_ours(paths)]
        theirs = seconds(lambda: found.append(_theirs(paths)))
        pairs = [{p for g in groups for p in itertools.combinations(g, 2)} for groups in found]
        recalls = [len(side & planted) / len(planted) for side in pairs]
        if recalls[0] < recalls[1] - _RECALL_SLACK or pairs[0] - planted:
            raise SystemExit(f"recalls of {recalls}, and {len(pairs[0] - planted)} false pairs")
        if quick:
            print("Both find the planted duplicates.")
            return
        ours, size = best(lambda: _ours(paths)), sum(path.stat().st_size for path in paths)
    header = ["Files", "Recall, vyre", "Recall, datasketch", "vyre", "datasketch", "Speed-up"]
    row = [f"{len(paths):,}, {size / 1e6:.0f} MB", *(f"{recall:.1%}" for recall in recalls)]
    row += [duration(ours), duration(theirs), *at_least(theirs / ours, _TARGET)]
    note = (
        f"From reading the files to the groups, with {_SHINGLE}-byte shingles, {_HASHES} hashes, "
        f"{_BANDS} bands and a threshold of {_THRESHOLD}. vyre has every core and its best of five "
        "runs; datasketch has one thread, its default hash and one run."
    )
    print(table("Near-duplicates", [*header, "Target", "Result"], [row], note))


if __name__ == "__main__":
    main()
