"""Measure equality saturation and rebuilding beside egglog, and print Markdown tables."""

from __future__ import annotations

import argparse
from importlib.util import find_spec

import vyre as vy
from benchmarks import machine


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.egraph", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only compare results, at tiny sizes")
    parser.add_argument("--device", default="cpu", help="where vyre runs; egglog stays on the CPU")
    options = parser.parse_args()
    if not find_spec("egglog"):
        parser.error("egglog is missing; install vyre's `bench` extra")
    try:
        device = vy.device(options.device)
    except vy.Error as error:
        parser.error(str(error))
    from benchmarks.egraph import measure

    print(machine.describe(machine.usable_cores(), ("egglog",)))
    print(f"vyre runs on {device.name}: {device.capabilities.description}\n")
    print(measure.compare(device) if options.quick else measure.measure(device))


if __name__ == "__main__":
    main()
