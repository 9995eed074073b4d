"""Group the files of a folder that are nearly the same, by MinHash and banding.

A shingle is eight neighbouring bytes, once white space is gone. Two files' similarity is the share
of their shingles that both have, which the share of equal numbers in their signatures estimates.
Only the signatures are kept, at 512 bytes a file, so the files need not fit in memory.

A signature is the least of each of 128 hashes. For each of 32 bands of 4 hashes, the files are
sorted by the band, and each is compared with up to 8 before it. The groups are the connected
components of the pairs that agree enough. The estimate has a standard deviation of up to 0.045. A
file with more than about a billion different shingles is reported and left out, since 32-bit hashes
would make all such files look alike.
"""

import argparse
import logging
import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
from folders import Errors, files_in, printable, report, run

import vyre as vy
from vyre import In, Out, i32, u8, u32, u64

SHINGLE, HASHES, BANDS = 8, 128, 32
PIECE, BATCH = 1 << 16, 1 << 24  # In bytes.
NEIGHBOURS = 8  # A file is compared with this many of those that share a band with it.
BLANKS = b" \t\r\n"
# The least of n hashes is about 2**32 / n. Below this, unrelated files share many by chance.
CROWDED = 4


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
def pair_up(
    signatures: In[u32],
    keys: In[u64],
    files: In[i32],
    leaders: In[i32],
    enough: i32,
    partners: Out[i32],
):
    """A file's partner is an earlier one with its key, like it but in another group, or else -1."""
    k, back = vy.global_id(0), vy.global_id(1)
    other = max(k - 1 - back, 0)
    equal = 0
    if keys[other] == keys[k] and leaders[files[other]] != leaders[files[k]]:
        for j in range(HASHES):
            equal += signatures[files[k], j] == signatures[files[other], j]
    partners[files[k], back] = files[other] if equal >= enough else -1


@vy.program
def partners_in_band(signatures, band, leaders, enough):
    count = signatures.shape[0]
    keys, files = vy.empty(count, u64), vy.empty(count, i32)
    partners = vy.empty((count, NEIGHBOURS), i32)
    band_keys[count](signatures, band, keys, files)
    pair_up[partners.shape](signatures, *vy.ops.sort_by_key(keys, files), leaders, enough, partners)
    return partners


def pieces(paths: list[Path], errors: Errors) -> Iterator[tuple[int, bytes]]:
    """A file's pieces overlap, so that each shingle is in one. A tiny file is one shingle."""
    for number, path in enumerate(paths):
        try:
            with path.open("rb") as file:
                tail, is_tiny = b"", True
                while chunk := file.read(PIECE):
                    tail = tail[1 - SHINGLE :] + chunk.translate(None, BLANKS)
                    if len(tail) >= SHINGLE:
                        is_tiny = False
                        yield number, tail
                if tail and is_tiny:
                    yield number, tail.ljust(SHINGLE)
        except OSError as error:
            errors[path] = error.strerror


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
    """Only this machine reads the files. It keeps two batches out for each worker's thread."""
    with vy.cluster.connect(address) as client:
        artifact = vy.compile(sign, np.zeros(99, u8), np.array([0, 99], i32))
        out = deque()
        for owners, arguments in work:
            out.append((owners, *vy.cluster.map(client, artifact, [arguments])))
            if len(out) > 2 * sum(client.nthreads().values()):
                owners, future = out.popleft()
                yield owners, future.result()
        yield from ((owners, future.result()) for owners, future in out)


def signatures_of(
    paths: list[Path], signed: Iterable, errors: Errors
) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of the files that were read whole and are not blank, and their signatures."""
    signatures = np.full((len(paths), HASHES), 2**32 - 1, u32)
    is_signed = np.zeros(len(paths), bool)
    for owners, rows in signed:
        firsts = np.flatnonzero(np.diff(owners, prepend=-1))
        files = owners[firsts]
        signatures[files] = np.minimum(signatures[files], np.minimum.reduceat(rows, firsts))
        is_signed[files] = True
    for number in np.flatnonzero(signatures.mean(axis=1) < CROWDED):
        errors[paths[number]] = "it has too many different shingles for 32-bit hashes"
    is_signed &= np.array([path not in errors for path in paths], bool)
    return np.flatnonzero(is_signed), signatures[is_signed]


def groups(numbers: np.ndarray, signatures: np.ndarray, threshold: float) -> list[list[int]]:
    """The numbers in each group of several. Each band's pairs join the groups found so far."""
    leaders = files = np.arange(len(numbers), dtype=i32)
    for band in range(BANDS):
        partners = partners_in_band(signatures, band, leaders, int(np.ceil(threshold * HASHES)))
        if len(pairs := np.flatnonzero(partners >= 0).astype(i32)):
            edges = np.append(files, pairs // NEIGHBOURS), np.append(leaders, partners.flat[pairs])
            leaders = vy.graph.connected_components(vy.graph.Graph.from_edges(*edges))
    found: dict[int, list[int]] = {}
    for number, leader in zip(numbers.tolist(), leaders.tolist(), strict=True):
        found.setdefault(leader, []).append(number)
    return [group for group in found.values() if len(group) > 1]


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
    errors: Errors = {}
    paths = files_in(options.folder, errors)
    work = batches(pieces(paths, errors))
    if options.scheduler is None:
        signed = ((owners, sign(*arguments)) for owners, arguments in work)
    else:
        signed = sign_on_cluster(work, options.scheduler)
    with closing(signed):
        found = groups(*signatures_of(paths, signed, errors), options.threshold)
    for group in found:
        print(*(printable(paths[number]) for number in group), "", sep="\n")
    print(f"{len(found):,} groups among {len(paths):,} files")
    return report(errors)


if __name__ == "__main__":
    # Dask would remark on the size of each batch, and log a traceback beside each error.
    warnings.filterwarnings("ignore", module="distributed")
    logging.disable()
    run(main)
