"""The pass that rewrites a kernel's integer arithmetic in an e-graph. See docs/optimiser.md."""
