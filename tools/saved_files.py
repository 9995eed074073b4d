"""Save artifacts and scanners with one version of vyre, and open them with another.

check_release.py runs `save` and then `open` in one folder. `save` also records what each file does,
and `open` demands the same bits and errors. So this file may use only what every release has.
"""

import copy
import math
import pickle
import random
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import vyre as vy
from vyre import In, InOut, Out, f32, i32, u8, u32

DTYPES = "bool i1 u1 i2 u2 i4 u4 i8 u8 f4 f8".split()
SIZES = 70, 0, 1, 5000  # The first is the example's.
RNG = np.random.default_rng(0)


def array(dtype, *shape):
    if np.dtype(dtype).kind == "f":
        return (RNG.normal(size=shape) * 10.0 ** RNG.integers(-3, 4, shape)).astype(dtype)
    return RNG.integers(0, 2 if dtype == "bool" else 2**64, shape, np.uint64).astype(dtype)


@vy.func
def latest(a, b):
    return b if b != 0 else a


@vy.kernel(workgroup=64)
def histogram(data: In[u8], counts: InOut[u32], sums: Out[u32]):
    tile, i = vy.shared(u32, 256), vy.global_id()
    byte = u32(data[i]) if i < len(data) else u32(0)
    vy.atomic_add(tile, byte, 1)
    beside = vy.subgroup_shuffle(byte, i + 1)
    sums[i] = vy.subgroup_sum(byte) ^ vy.subgroup_ballot(byte > 9) ^ beside
    vy.barrier()
    for k in range(vy.local_id(), 256, 64):
        vy.atomic_add(counts, k, tile[k])


@vy.kernel
def unnamed(x: In[u8], hashes: Out[i32], reals: Out[f32], scale: float, by: int):
    """Its numbers have no named types, whose widths a release may change for new kernels."""
    i, h, t, seen = vy.global_id(), 17, 0.1, vy.local(i32, 4)
    for k in range(max(i - 9, 0), i + 1):
        h = h * 1000003 + x[k]
        t += math.sin(f32(x[k])) * scale
        seen[x[k] % 4] += 1
    hashes[i] = i32((h // by + seen[1]) % 2**30) ^ i32(vy.random_u32(by, i))
    reals[i] = f32(t + i / 3)


@vy.kernel(checks="quiet")
def blur(image: In, out: Out):
    row, column = vy.global_id(0), vy.global_id(1)
    out[row, column] = image[row - 1, column] + image[row, column + 1] - image[row, column]


def arithmetic(x, y, k):
    mixed = vy.ops.where(x > y, x * y + k, np.maximum(x, y)), x / y, x + y.astype(f32), x == y
    return *mixed, x.sum(), x.mean(), x.astype(i32), x.astype(u8), np.sqrt(x.astype(f32))


def extremes(x, y, k):
    return {"ends": [x.min(), x.max()], "at": (vy.ops.argmin(x), vy.ops.argmax(y)), "one": x[k]}


def scans(x, y, k):
    folds = vy.ops.accumulate(latest, x), vy.ops.reduce(latest, y, x.dtype.type(0))
    return vy.ops.cumsum(x), *folds, vy.ops.any(x), vy.ops.all(x)


def sorts(x, y, k):
    return vy.ops.sort_by_key(x, y), vy.ops.argsort(x), vy.ops.searchsorted(vy.ops.sort(x), y)


def selections(x, y, k):
    bins = x.astype(u8) % 16
    kept = vy.ops.compress(x > y, x, capacity=x.size), vy.ops.unique(bins, capacity=16)
    counts = vy.ops.bincount(bins, length=16), vy.ops.bincount(bins, y, length=16)
    bits = vy.ops.bitset.pack(x > y)
    return *kept, *counts, vy.ops.take(x, bins), vy.ops.bitset.count(bits), bits


def loops(x, y, k):
    steps, outer = vy.zeros((), i32), vy.zeros((), i32) < k

    def round_():
        flag = x.max() > 1

        def halve():
            x[:] *= 0.5
            flag[...] = x.max() > 1

        vy.while_loop(flag, halve, max_steps=40)
        x[:] += y
        steps[...] += 1
        outer[...] = steps < k

    vy.while_loop(outer, round_, max_steps=3)
    return steps, x.size * k


def kernels(x, y, k):
    counts, sums = vy.zeros(256, u32), vy.empty((x.size + 63) // 64 * 64, u32)
    histogram[sums.size](x, counts, sums)
    unnamed[x.size](y, hashes := vy.empty(x.size, i32), reals := vy.empty(x.size, f32), 0.3, k)
    return counts, sums, hashes, reals


def tables(x, y, k):
    blur[x.shape](x, out := vy.empty_like(x))
    x += out * y
    return out, x.sum()


def artifacts() -> Iterator[tuple[str, object, list[tuple]]]:
    options = [{}, {"targets": ["cpu"]}, {"fuse": False}, {"optimise": False}]
    options += [{"targets": ["cuda:sm_90"]}, {"targets": ["cpu", "cuda:sm_80", "reference"]}]
    cases = [(function, dtype) for function in (arithmetic, extremes) for dtype in DTYPES]
    cases += [(scans, dtype) for dtype in ("bool", "i1", "u8", "f4", "f8")]
    cases += [(function, dtype) for function in (sorts, selections) for dtype in ("i2", "f4")]
    cases += [(sorts, "u8"), (loops, "f4"), (loops, "f8"), (kernels, "u1"), (kernels, "u1")]
    cases += [(tables, "f4"), (tables, "i8")]
    for number, (function, dtype) in enumerate(cases):
        rows = (3,) * (function is tables)
        calls = [
            (array(dtype, *rows, n), array(dtype, n), k)
            for n, k in zip((*SIZES, 70), (2, 1, 0, 3, 100), strict=True)
        ]
        chosen = options[number % len(options)]
        artifact = vy.compile(vy.program(function), *copy.deepcopy(calls[0]), **chosen)
        yield f"{number}-{function.__name__}-{dtype}", artifact, calls


PATTERNS = [r"tok_\d{4}", "(?i)straße", r"\b\w+\b", r"\pL+", r"\p{Greek}{2,}", "(?s)<.+?>", r"\S\s"]
PATTERNS += [r"(?m)^k.*$", r"\Aa|b\z", "(?U)a+b*", r"[[:^alpha:]]\C", r"\Q(a)\E", r"\101", "(?i)k"]
PATTERNS += [b"\xff.", rb"(?i)\xe9|[^a]b", "(?P<n>a|ab)(c|bcd)", r"[^\x00-\x7f]+", r"\Bb\B"]
# RE2 reads these otherwise than other engines do.
PATTERNS += [r"\<a\>", "a{,2}", "a{02}", "a{1, 2}", "[a[bc]]", "[a&&b]", r"\bé", r"a\b{start}"]
PATTERNS += ["[:alpha:]", r"a\12", "[[=a=]]", "[a~~b]", r"\`a", "[+--]"]
PIECES = "tok_1234|STRAẞE|straße|αβγ|<a>|\n|\r\n| |a|b|c|d|K|\u212a|é|(a)|A|a{,2}|a{02}|a{1, 2}"
PIECES += "|]|&|`|a{start}"


def scanners() -> Iterator[tuple[str, object, list[tuple]]]:
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdé", k=rng.randint(3, 12))) for _ in range(50_000)]
    pieces = [*(p.encode() for p in PIECES.split("|")), b"\xff", b"\xe9"]
    calls = [(b"".join(rng.choices(pieces, k=n)),) for n in (0, 9, 20_000)]
    calls.append((" ".join(words[::100]).upper().encode() + "".join(words[::99]).encode(),))
    sets = {f"pattern-{k}": [pattern] for k, pattern in enumerate(PATTERNS)}
    sets |= {"all": PATTERNS, "words": words, "many": [rf"{w}\w?\b" for w in words[:1000]]}
    for name, patterns in sets.items():
        for flag in ("", "literal", "ignore_case") if len(patterns) > 1 else ("",):
            try:
                scanner = vy.Scanner(patterns, **{flag: True} if flag else {})
            except vy.InputError:  # What a release refuses, it cannot have saved.
                continue
            yield f"scanner-{name}-{flag}", scanner, calls


def exact(value):
    """It compares equal only to a value of the same types and bits, NaNs' payloads aside."""
    if isinstance(value, dict):
        return {key: exact(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return type(value)(map(exact, value))
    data = np.asarray(value)
    data = np.where(data != data, np.nan, data) if data.dtype.kind == "f" else data
    return type(value).__name__, str(data.dtype), data.shape, data.tobytes()


def behaviour(path: Path, calls: list[tuple], **options) -> list:
    """For each call, the result and the arguments after it, or else the error."""
    if path.name.startswith("scanner"):
        scanner = vy.Scanner.load(path)
        return [scanner.patterns, *(exact(scanner.scan(*args)) for args in calls)]
    artifact, seen = vy.load(path, **options), []
    for args in copy.deepcopy(calls):
        try:
            seen.append((exact(artifact(*args)), exact(args)))
        except vy.Error as error:
            seen.append((type(error).__name__, error.code))
    return seen


def save() -> None:
    records = {}
    for name, made, calls in (*artifacts(), *scanners()):
        made.save(path := Path(f"{name}.vyre"))
        records[path] = calls, behaviour(path, calls)
    Path("records").write_bytes(pickle.dumps(records))
    print(f"{len(records)} files, with {sum(len(calls) for calls, _ in records.values())} calls")


def open_() -> None:
    records, wrong = pickle.loads(Path("records").read_bytes()), 0
    for number, (path, (calls, before)) in enumerate(records.items()):
        again = Path(f"{path.stem}-saved-again.vyre")
        (vy.Scanner.load if path.name.startswith("scanner") else vy.load)(path).save(again)
        for file in {again.read_bytes(): again, path.read_bytes(): path}.values():
            now = behaviour(file, calls, trust_native=number % 4 == 1)
            for k, pair in enumerate(zip(before, now, strict=True)):
                if pair[0] != pair[1]:
                    print(f"{file}, item {k}", *(str(side)[:300] for side in pair), sep="\n  ")
                    wrong += 1
    print(f"{len(records)} files, with {wrong} differences")
    sys.exit(wrong > 0)


if __name__ == "__main__":
    {"save": save, "open": open_}[sys.argv[1]]()
