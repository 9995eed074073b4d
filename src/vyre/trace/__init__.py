"""From a Python function that uses NumPy to the array IR. See docs/array-ir.md."""

from vyre.trace.tracing import Staged, Trace, trace, trace_call

__all__ = ["Staged", "Trace", "trace", "trace_call"]
