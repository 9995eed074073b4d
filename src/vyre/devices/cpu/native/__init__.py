"""The runtime that must work without the GIL, or faster than Python can.

All but loader.py, translator.py and the records is written in a small subset of Python that
translator.py compiles, because users need no C compiler. Python itself never runs it.
"""
