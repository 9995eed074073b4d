"""Numba's versions take many minutes to compile, so runs share them, and the failures too.

JAX has no such cache here, since its code can depend on how many cores it was compiled with.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version as installed
from pathlib import Path

from benchmarks.npbench.cases import Case
from benchmarks.npbench.workers import LIMIT, LeftOut

VERSIONS = {"numba_n": "Numba", "numba_np": "parallel Numba", "numba_npr": "Numba with prange"}


def folder() -> Path:
    """Also tells the workers that start later."""
    from platformdirs import user_cache_dir  # The GPU command imports this package without it.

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
