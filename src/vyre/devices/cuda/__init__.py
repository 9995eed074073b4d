"""NVIDIA GPUs: a generator of CUDA C, which NVRTC compiles, and a driver that runs it.

- A kernel has no second version for the interior of its grid. passes/stretches.py writes a body for
  several values of its index behind one test, so only the stretch at an edge or a fault runs the
  plain body.
- The kernel tests alignment itself. One cubin then serves every view, and a launch or a graph's
  update needs no test on the host.
- Scans and sorts hand out tiles with a counter, so a workgroup waits only for those that have
  started. Each word that it waits for holds its own flag, because atomics order no other access.
"""
