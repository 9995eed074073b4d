"""Numba's versions take many minutes to compile, so runs share them, and the failures too.

`python -m benchmarks.npbench.numba_cache [NAME ...]` fills the cache ahead of a run. JAX has no
such cache here, since its code depends on how many cores it was compiled with.
"""

from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version as installed
from pathlib import Path

from platformdirs import user_cache_dir

from benchmarks.npbench import sides
from benchmarks.npbench.cases import Case, loader
from benchmarks.npbench.workers import LIMIT, LeftOut, Worker
from benchmarks.suite import Unavailable, public_data

VERSIONS = {"numba_n": "Numba", "numba_np": "parallel Numba", "numba_npr": "Numba with prange"}


def folder() -> Path:
    """Also tells the workers that start later."""
    return Path(os.environ.setdefault("NUMBA_CACHE_DIR", user_cache_dir("vyre-benchmarks")))


@contextmanager
def remembering_failure(case: Case, version: str) -> Iterator[None]:
    key = f"{installed('numba')} {LIMIT} {case.size} {case.source(version).read_text('utf-8')}"
    note = folder() / "failures" / hashlib.sha256(key.encode()).hexdigest()
    if note.exists():
        raise LeftOut(note.read_text("utf-8"))
    try:
        yield
    except LeftOut as reason:
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(str(reason), "utf-8")
        raise


def main(names: list[str]) -> None:
    if unknown := sorted(set(names) - set(loader.NAMES)):
        sys.exit(f"cannot compile {unknown[0]!r}; choose from {', '.join(loader.NAMES)}")
    data = public_data("npbench").parent
    with Worker() as worker:
        for case in (Case(data, name, "S") for name in names or loader.NAMES):
            for version in (each for each in VERSIONS if case.source(each).exists()):
                try:
                    with remembering_failure(case, version):
                        worker.call(sides.compile_numba, case, version)
                    print(f"{case.name}: {VERSIONS[version]} is compiled", flush=True)
                except LeftOut as reason:
                    print(f"{case.name}: {VERSIONS[version]} {reason}", flush=True)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except Unavailable as reason:
        sys.exit(f"Not run: {reason}")
