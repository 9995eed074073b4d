"""From a Python function that uses NumPy to the array IR. See docs/array-ir.md."""
