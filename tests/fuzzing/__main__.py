"""Run targets, count their verdicts, and show each finding with its seed."""

import argparse
import sys
from collections import Counter

from fuzzing import against_python, limits
from fuzzing.running import Caps, outcomes
from fuzzing.targets import TARGETS

# Each input is compiled, so these run only if they are named.
SLOW = {"kernels": against_python.kernels, "programs": against_python.programs}


def run(name, target, seeds, caps):
    verdicts, slowest = Counter(), None
    for outcome in outcomes(target, seeds, caps):
        verdicts[outcome.verdict] += 1
        slowest = max(slowest or outcome, outcome, key=lambda each: each.seconds)
        if outcome.detail:
            print(f"{name}, seed {outcome.seed}: {outcome.detail}", flush=True)
        elif name == "limits":
            print(f"  {outcome.seed}: {outcome.verdict}", flush=True)
    told = ", ".join(f"{count:,} {verdict}" for verdict, count in verdicts.most_common())
    print(f"{name}: {len(seeds):,} inputs" + f": {told}" * (name != "limits"))
    print(f"  The slowest was {slowest.seed}, at {slowest.seconds:.1f} s", flush=True)
    return verdicts["FINDING"]


def main():
    parser = argparse.ArgumentParser("python -m fuzzing", description=__doc__)
    usual = [*TARGETS, "limits"]
    names = [*usual, *SLOW]
    parser.add_argument("names", nargs="*", metavar="TARGET", help=f"of {', '.join(names)}")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=5000, help="the inputs for each target")
    options, findings = parser.parse_args(), 0
    if options.count < 1 or not set(options.names) <= set(names):
        parser.error(f"give a positive count, and targets from {', '.join(names)}")
    for name in options.names or usual:
        if name == "limits":
            chosen = list(limits.LIMITS)[options.first :][: options.count]
            findings += run(name, limits.both_sides, chosen, Caps(900, 8 << 30)) if chosen else 0
        else:
            seeds = range(options.first, options.first + options.count)
            caps = Caps(120, 6 << 30) if name in SLOW else Caps()
            findings += run(name, (TARGETS | SLOW)[name], seeds, caps)
    return findings > 0


if __name__ == "__main__":
    sys.exit(main())
