"""Measure vyre beside its peers, and write the figures into docs/performance.md.

For a GPU, see `python -m benchmarks gpu --help`.
"""

import argparse
import os
import sys

from benchmarks import driver
from benchmarks.probes import ROOT


def _on_gpu(arguments: list[str]) -> int:
    """The checkout's own vyre is used, here and in every child, so nothing need be installed."""
    sys.path.insert(0, source := str(ROOT / "src"))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [source, os.environ.get("PYTHONPATH")]))
    from benchmarks.gpu import command

    return command.main(arguments)


def main() -> int:
    if sys.argv[1:2] == ["gpu"]:
        return _on_gpu(sys.argv[2:])
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add, suites = parser.add_argument, ", ".join(driver.SUITES)
    add("suites", nargs="*", metavar="SUITE", help=f"any of {suites}; all by default")
    add("--only", nargs="+", metavar="NAME", help="print these workloads of one suite; no writing")
    add("--quick", action="store_true", help="only compare results, at tiny sizes; no writing")
    add("--device", default="cpu", help=f"where vyre runs {', '.join(driver.PORTABLE)}")
    add("--preset", default="S", choices=["S", "M"], help="the sizes of npbench; S by default")
    options = parser.parse_args()
    known = driver.SUITES if options.device == "cpu" else driver.PORTABLE
    if options.only and len(options.suites) != 1:
        parser.error("--only needs one suite before it, as in `kernels --only saxpy`")
    try:
        names = driver.chosen(options.suites, known)
        only = options.only or ()
        return driver.run_all(names, only, options.quick, options.device, options.preset)
    except driver.UsageError as error:
        parser.error(str(error))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
