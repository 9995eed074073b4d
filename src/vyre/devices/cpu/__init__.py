"""The CPU device: invocations are SIMD lanes, and a pool of threads shares the grid.

A value is a scalar if it is uniform, a base if it grows evenly across lanes, and otherwise a
vector. The modules explain their own parts, and these reasons concern them all:

- Almost none of LLVM's passes run. They double the compile time, and narrow masks to bits that AVX2
  must repack in every iteration.
- LLVM therefore moves nothing out of loops, and spills a tile of totals if the body is more than
  one block. So an innermost counted loop has its addresses begun before it.
- Loops burn fuel. One subtraction an iteration lets a launch start on one thread with the GIL, and
  bring in the pool, see Ctrl-C or stop only if it proves long. After a fault, the invocations
  before it in the grid still run, unless one takes longer than about 10 ms.
- A masked gang costs as much as five full ones, so a ragged row ends in a full gang that overlaps
  the one before.
- The pool and the kernels' atomics use only sequentially consistent operations, because an emulator
  on x86-64 cannot show a fault that needs Arm's weaker ordering of memory.
"""
