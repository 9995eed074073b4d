"""vyre beside its peers. `python -m benchmarks` runs them all and writes docs/performance.md."""
