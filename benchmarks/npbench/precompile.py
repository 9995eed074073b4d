"""Fill Numba's cache ahead of a run: `python -m benchmarks.npbench.precompile [NAME ...]`."""

from __future__ import annotations

import sys

from benchmarks.npbench import sides
from benchmarks.npbench.cases import Case, loader
from benchmarks.npbench.numba_cache import VERSIONS, remembering_failure
from benchmarks.npbench.workers import LeftOut, Worker
from benchmarks.suite import Unavailable, public_data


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
