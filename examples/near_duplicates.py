"""Group the files of a folder that are nearly the same, by MinHash and banding.

A shingle is eight neighbouring bytes, once white space is gone. Two files' similarity is the share
of their shingles that both have, which the share of equal numbers in their signatures estimates.
Only the signatures are kept, at 512 bytes a file, so the files need not fit in memory.
"""

import argparse
import itertools
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

import vyre as vy
from vyre import In, Out, i32, u8, u32, u64

SHINGLE, HASHES, BANDS = 8, 128, 32
PIECE, BATCH = 1 << 16, 1 << 24  # In bytes.
NEIGHBOURS = 8  # A file is compared with this many of those that share a band with it.
BLANKS = b" \t\r\n"


@vy.func
def mix(x):
    x = (x ^ x >> 15) * 0x2C1B3C6D
    return x ^ x >> 13


@vy.kernel
def hash_shingles(text: In[u8], hashes: Out[u32]):
    k = vy.global_id()
    hashes[k] = mix(mix(vy.unpack(u32, text, k)) + vy.unpack(u32, text, k + 4))


@vy.kernel
def least_hashes(hashes: In[u32], bounds: In[i32], signatures: Out[u32]):
    piece, j = vy.global_id(0), vy.global_id(1)
    scale, offset, least = vy.random_u32(1, j) | 1, vy.random_u32(2, j), ~u32(0)
    for k in range(bounds[piece], bounds[piece + 1] - SHINGLE + 1):
        least = min(least, hashes[k] * scale + offset)
    signatures[piece, j] = least


@vy.program
def sign(text, bounds):
    """The signature of each piece of the text."""
    hashes = vy.empty(text.size - SHINGLE + 1, u32)
    signatures = vy.empty((bounds.size - 1, HASHES), u32)
    hash_shingles[hashes.size](text, hashes)
    least_hashes[signatures.shape](hashes, bounds, signatures)
    return signatures


@vy.kernel
def band_keys(signatures: In[u32], band: i32, keys: Out[u64], files: Out[i32]):
    file, key = vy.global_id(), u64(0)
    for j in range(band * HASHES // BANDS, (band + 1) * HASHES // BANDS):
        key = (vy.rotl(key, 23) ^ signatures[file, j]) * 0x9E3779B97F4A7C15
    keys[file], files[file] = key, file


@vy.kernel
def pair_up(signatures: In[u32], keys: In[u64], files: In[i32], enough: i32, partners: Out[i32]):
    """Each file's partner is an earlier one with its key that is like it, or else itself."""
    k = vy.global_id()
    partner = files[k]
    for other in range(k - 1, max(k - 1 - NEIGHBOURS, -1), -1):
        if keys[other] != keys[k]:
            break
        equal = 0
        for j in range(HASHES):
            equal += signatures[files[k], j] == signatures[files[other], j]
        if equal >= enough:
            partner = files[other]
            break
    partners[files[k]] = partner


@vy.program
def partners_in_band(signatures, band, enough):
    count = signatures.shape[0]
    keys, files, partners = vy.empty(count, u64), vy.empty(count, i32), vy.empty(count, i32)
    band_keys[count](signatures, band, keys, files)
    pair_up[count](signatures, *vy.ops.sort_by_key(keys, files), enough, partners)
    return partners


def pieces(paths: list[Path], errors: list[OSError]) -> Iterator[tuple[int, bytes]]:
    """A file's pieces overlap, so that each shingle is in one. A tiny file is one shingle."""
    for number, path in enumerate(paths):
        try:
            with path.open("rb") as file:
                tail = b""
                while chunk := file.read(PIECE):
                    tail = tail[1 - SHINGLE :] + chunk.translate(None, BLANKS)
                    if len(tail) >= SHINGLE or (tail and file.tell() < PIECE):
                        yield number, tail.ljust(SHINGLE)
        except OSError as error:
            errors.append(error)


def batches(numbered: Iterator[tuple[int, bytes]]) -> Iterator[tuple[np.ndarray, tuple]]:
    """The file of each piece in a batch, and the arguments of `sign`."""
    while True:
        owners, text, bounds = [], bytearray(), [0]
        for number, piece in numbered:
            owners.append(number)
            text += piece
            bounds.append(len(text))
            if len(text) + 4 * HASHES * len(owners) >= BATCH:
                break
        if not owners:
            return
        yield np.array(owners), (np.frombuffer(text, u8), np.array(bounds, i32))


def sign_on_cluster(work: Iterator, address: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    import distributed

    artifact = vy.compile(sign, np.zeros(99, u8), np.array([0, 99], i32))
    with distributed.Client(address, timeout=10) as client:
        while some := list(itertools.islice(work, 2 * len(client.nthreads()) + 1)):
            owners, arguments = zip(*some, strict=True)
            futures = vy.cluster.map(client, artifact, arguments)
            yield from zip(owners, client.gather(futures), strict=True)


def groups(signed: Iterable, count: int, threshold: float) -> list[list[int]]:
    """The numbers of the files in each group of several. Empty files are in none."""
    signatures, is_signed = np.full((count, HASHES), 2**32 - 1, u32), np.zeros(count, bool)
    for owners, rows in signed:
        firsts = np.flatnonzero(np.diff(owners, prepend=-1))
        files = owners[firsts]
        signatures[files] = np.minimum(signatures[files], np.minimum.reduceat(rows, firsts))
        is_signed[files] = True
    numbers, signatures = np.flatnonzero(is_signed), signatures[is_signed]
    enough = int(np.ceil(threshold * HASHES))
    partners = np.concatenate([partners_in_band(signatures, band, enough) for band in range(BANDS)])
    files = np.tile(np.arange(len(numbers), dtype=i32), BANDS)
    graph = vy.graph.Graph.from_edges(files, partners, num_nodes=len(numbers))
    found: dict[int, list[int]] = {}
    for number, leader in zip(numbers.tolist(), vy.graph.connected_components(graph), strict=True):
        found.setdefault(leader, []).append(number)
    return [group for group in found.values() if len(group) > 1]


def printable(text: object) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--threshold", type=float, default=0.7, help="least similarity (0.7)")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="sign on this Dask cluster")
    options = parser.parse_args()
    if not options.folder.is_dir():
        parser.error(f"{printable(options.folder)} is not a folder")
    if not 0.5 <= options.threshold <= 1:
        parser.error("--threshold must be from 0.5 to 1: these bands miss less similar files")
    errors: list[OSError] = []
    folders = os.walk(options.folder, onerror=errors.append)
    paths = sorted(Path(folder, name) for folder, _, names in folders for name in names)
    paths = list(filter(Path.is_file, paths))
    work = batches(pieces(paths, errors))
    if options.scheduler:
        signed = sign_on_cluster(work, options.scheduler)
    else:
        signed = ((owners, sign(*arguments)) for owners, arguments in work)
    found = groups(signed, len(paths), options.threshold)
    for group in found:
        print(*(printable(paths[number]) for number in group), "", sep="\n")
    print(f"{len(found):,} groups among {len(paths):,} files")
    for error in errors:
        print(printable(error), file=sys.stderr)
    return 2 if errors else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (vy.Error, OSError) as error:
        sys.exit(str(error))
