"""examples/near_duplicates.py beside datasketch, on files with planted duplicates."""

from __future__ import annotations

import itertools
import runpy
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from datasketch import MinHash, MinHashLSH
from scipy.cluster.hierarchy import DisjointSet

from benchmarks.probes import ROOT, timed
from benchmarks.rows import Row, beside, memory
from benchmarks.suite import Run, WrongResult

_EXAMPLES = ROOT / "examples"
sys.path.append(str(_EXAMPLES))
_EXAMPLE = runpy.run_path(str(_EXAMPLES / "near_duplicates.py"))
_SHINGLE, _HASHES, _BANDS, _BLANKS = map(_EXAMPLE.get, ("SHINGLE", "HASHES", "BANDS", "BLANKS"))
_THRESHOLD, _TARGET, _RECALL_SLACK = 0.7, 20, 0.03
_WORDS, _VOCABULARY = 700, 20_000

WORKLOADS = ("planted",)
PEERS = ("datasketch",)
METHOD = f"""
`examples/near_duplicates.py`, from reading the files to the groups, with {_SHINGLE}-byte shingles,
{_HASHES} hashes, {_BANDS} bands and a threshold of {_THRESHOLD}. Every fourth file is a planted
near-duplicate. vyre has all its threads; datasketch has one, its default hash and one run.
"""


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


def rows(run: Run) -> Iterator[Row | str]:
    with tempfile.TemporaryDirectory() as folder:
        paths, planted = _plant(Path(folder), 40 if run.quick else 4000)
        expected, theirs = timed(lambda: _theirs(paths))
        found = _ours(paths), expected
        pairs = [{p for g in groups for p in itertools.combinations(g, 2)} for groups in found]
        recalls = [len(side & planted) / len(planted) for side in pairs]
        if recalls[0] < recalls[1] - _RECALL_SLACK or pairs[0] - planted:
            raise WrongResult(f"recalls of {recalls}, and {len(pairs[0] - planted)} false pairs")
        ours, size = run.best(lambda: _ours(paths)), sum(path.stat().st_size for path in paths)
    yield beside(f"{len(paths):,} files, {memory(size)}", ours, {"datasketch": theirs}, _TARGET)
    yield "vyre finds {:.1%} of the planted pairs, and datasketch {:.1%}.".format(*recalls)
