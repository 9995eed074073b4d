"""Measure vy.Scanner beside Hyperscan, ahocorasick_rs and ripgrep, and print Markdown tables."""

from __future__ import annotations

import argparse
import os
from importlib.util import find_spec
from pathlib import Path

import vyre as vy
from benchmarks import machine
from benchmarks.scanner import workloads

_DATA = Path(__file__).resolve().parents[3] / "shared" / "data"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scanner", description=__doc__)
    known = [*workloads.NAMES, "compile", "stream"]
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(known)}")
    parser.add_argument("--quick", action="store_true", help="only compare results, at small sizes")
    parser.add_argument("--device", default="cpu", help="where vyre runs; its peers use the CPU")
    options = parser.parse_args()
    for name in options.names:
        if name not in known:
            parser.error(f"cannot run {name!r}; choose from {', '.join(known)}")
    data = Path(os.environ.get("VYRE_TEST_DATA", _DATA))
    if not (data / "text").is_dir():
        parser.error(f"there is no public test data at {data}; set VYRE_TEST_DATA")
    if not all(map(find_spec, ["hyperscan", "ahocorasick_rs", "re2"])):
        parser.error("it needs its peers; run `pip install -e '.[bench-scanner]'`")
    from benchmarks.scanner import measure

    try:
        device = vy.device(options.device)
    except vy.DeviceError as error:
        raise SystemExit(str(error)) from None
    description = device.capabilities.description
    if (device.capabilities.is_emulated or "stand-in" in description) and not options.quick:
        raise SystemExit(f"{description} is emulated. Figures need a real device.")
    names, threads = options.names or known, machine.usable_cores()
    print(machine.describe(threads, ("hyperscan", "ahocorasick_rs")))
    print(f"vyre runs on {description}\n", flush=True)
    counts = [] if options.quick else sorted({1, threads})
    with device:
        results = [
            measure.run(name, workloads.make(name, data, options.quick), counts, device)
            for name in workloads.NAMES
            if name in names
        ]
    if options.quick:
        print("\n".join(f"{r.title}: {r.matches:,} matches agree" for r in results))
        return
    for count in counts if results else ():
        print(measure.speeds(results, count), flush=True)
    print(measure.targets(results, threads, names, data, options.device))


if __name__ == "__main__":
    main()
