"""Any GPU that wgpu can drive, through WGSL. Start reading at codegen.py and queue.py.

Launches and waits call webgpu.h, because wgpu's Python classes cost as much again as the calls that
they wrap.
"""
