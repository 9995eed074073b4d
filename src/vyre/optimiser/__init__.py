"""Rewrite a kernel's integer arithmetic in an e-graph. See docs/internals/optimiser.md."""
