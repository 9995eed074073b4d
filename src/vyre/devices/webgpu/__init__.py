"""Any GPU that wgpu can drive, through WGSL. Start reading at codegen.py and queue.py."""
