"""Measure graph algorithms beside SciPy's, or on a GPU beside CuPy, and print Markdown tables."""

from __future__ import annotations

import argparse
from importlib.util import find_spec

import vyre as vy
from benchmarks import machine
from benchmarks.graph.inputs import GRAPHS


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.graph", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="GRAPH", help=f"any of {', '.join(GRAPHS)}")
    parser.add_argument("--quick", action="store_true", help="only compare results, at tiny sizes")
    parser.add_argument("--device", default="cpu", help="where vyre runs; SciPy stays on the CPU")
    parser.add_argument(
        "--scale", type=int, default=20, help="graphs have about 2**SCALE vertices (default: 20)"
    )
    parser.add_argument(
        "--scaling", action="store_true", help="only vyre, at 1 and 10 times the size"
    )
    options = parser.parse_args()
    for name in options.names:
        if name not in GRAPHS:
            parser.error(f"cannot run {name!r}; choose from {', '.join(GRAPHS)}")
    if not find_spec("scipy"):
        parser.error("scipy is missing; install vyre's `test` extra")
    if not 6 <= options.scale <= 26:
        parser.error("--scale must be from 6 to 26")
    try:
        device = vy.device(options.device)
    except vy.Error as error:
        parser.error(str(error))
    if "stand-in" in device.capabilities.description and not options.quick:
        parser.error("this driver is the tests' simulator, and figures need a real GPU")
    if options.scaling and device.name != "cpu":
        parser.error("--scaling measures only the CPU")
    from benchmarks.graph import array_peers, measure, scaling

    names, library = options.names or list(GRAPHS), None
    if device.name.startswith("cuda") and find_spec("cupy"):
        library = array_peers.cupy()
    elif device.name.startswith("cuda") and not options.quick:
        parser.error("it needs CuPy; run `pip install -e '.[bench-cuda]'`")
    described = machine.describe(machine.usable_cores(), ("scipy",))
    print(described.replace(" on each side", " for vyre, one for SciPy"))
    print(f"vyre runs on {device.name}: {device.capabilities.description}\n")
    if options.scaling:
        print(scaling.measure(names, options.scale))
    elif options.quick:
        print(measure.compare(device, names, library))
    else:
        print(measure.measure(device, names, options.scale, library))


if __name__ == "__main__":
    main()
