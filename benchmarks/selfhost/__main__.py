"""Measure the optimiser beside the plain passes, on one thread, and print Markdown tables."""

from __future__ import annotations

import argparse
import os

from benchmarks import machine
from benchmarks.selfhost import measure, planning

PARTS = {
    "planning": lambda: planning.measure([600, 1500, 3000, 6000, 19_998]),
    "speed": measure.speeds,
    "latency": measure.latency,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.selfhost", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--quick", action="store_true", help="only compare results, at tiny sizes")
    options = parser.parse_args()
    for name in options.names:
        if name not in PARTS:
            parser.error(f"cannot run {name!r}; choose from {', '.join(PARTS)}")
    os.environ.update(VYRE_DEVICE="cpu", VYRE_NUM_THREADS="1")
    print(machine.describe(1, ()))
    if options.quick:
        print(measure.compare())
        return
    for name in options.names or PARTS:
        print(PARTS[name](), flush=True)


if __name__ == "__main__":
    main()
