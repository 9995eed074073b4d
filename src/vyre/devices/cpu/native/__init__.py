"""The runtime that must work without the GIL, or faster than Python can.

pool.py, entry.py, script.py and routine.py are written in a small subset of Python that
translator.py compiles, because users need no C compiler. Python itself never runs them.
"""
