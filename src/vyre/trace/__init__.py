"""From a Python function that uses NumPy to the array IR. See docs/internals/lowering.md.

Start at tracing.py. evaluator.py runs the syntax tree, objects.py sends each call to library/, into
the user's source or to Python, and memory.py makes views alias as NumPy's do. A write is refused if
the tracer cannot tell which other arrays it reaches: when data decides which part of an array a
variable shows, or when NumPy's choice between a view and a copy depends on a layout that the trace
does not know.
"""
