"""The one-thread kernel that decides, on the device, whether a program's loop goes round again.

It runs before a WHILE node and at the end of the node's body, and sets the node's condition. A
loop that reaches `max_steps` claims the fault record, with TAG as the tag and its own number as
the index, so that everything after it stops as it does after a fault.
"""

from __future__ import annotations

import ctypes
import struct

from vyre.devices.cuda import abi, nvrtc, prelude
from vyre.devices.cuda.context import Context
from vyre.devices.cuda.graphs import Call
from vyre.devices.cuda.modules import load_function
from vyre.ir.limits import MAX_NESTING
from vyre.runtime import cache
from vyre.runtime.steps import Span

# No executable has it.
TAG = 0

# The cubin leaves cudaGraphSetConditional undefined, and the driver supplies it when loading.
# Loops of one depth never overlap on the one stream, so they share a counter.
_KERNEL = f"""
extern "C" __device__ __cudart_builtin__ void cudaGraphSetConditional(u64 handle, u32 value);
struct Parameters {{
  u64 record, handle, flag, max_steps, number;
  u32 depth, flag_bytes;
  bool is_float, is_entering;
}};
static __device__ u64 counters[{MAX_NESTING}];
extern "C" __global__ void __launch_bounds__(1) {abi.ENTRY}(const Parameters p) {{
  const u64 steps = counters[p.depth] = p.is_entering ? 0 : counters[p.depth] + 1;
  // Bytes, because another library's flag may not be aligned. A float's sign does not count.
  const u8 *flag = (const u8 *)p.flag;
  u32 bits = flag[p.flag_bytes - 1] & (p.is_float ? 0x7f : 0xff);
  for (u32 k = 0; k + 1 < p.flag_bytes; k++) bits |= flag[k];
  const bool wanted = bits != 0 && *(const u32 *)p.record == 0;
  if (wanted && steps == p.max_steps) fail(p.record, {TAG}, 1, p.number, 0);
  cudaGraphSetConditional(p.handle, wanted && steps != p.max_steps);
}}
"""
SOURCE = "\n".join([prelude.TYPES, *prelude.functions_for(_KERNEL), _KERNEL])
_PARAMETERS = struct.Struct("5Q2I2?0Q")
_ONE_THREAD = (1,) * 6


def cubin(arch: str) -> bytes:
    key = f"cuda loop {SOURCE} {nvrtc.options(arch)} {nvrtc.version()}"
    return cache.fetch(key, lambda: nvrtc.compile_source(SOURCE, arch).cubin)


class Control:
    """The kernel, loaded for as long as the context lives. It needs the lock and the context."""

    def __init__(self, context: Context, record: int) -> None:
        self._record = record
        self._memory = (ctypes.c_char * _PARAMETERS.size)()
        self._pointer = ctypes.c_void_p(ctypes.addressof(self._memory))
        _, self._function = load_function(cubin(context.gpu.arch))

    def call(
        self, handle: int, flag: Span, max_steps: int, number: int, depth: int, is_entering: bool
    ) -> Call:
        """It is valid until the next."""
        assert depth < MAX_NESTING
        words = self._record, handle, flag.buffer + flag.offset, min(max_steps, 2**64 - 1), number
        flags = flag.dtype.kind == "f", is_entering
        _PARAMETERS.pack_into(self._memory, 0, *words, depth, flag.dtype.itemsize, *flags)
        return Call(self._function, _ONE_THREAD, ctypes.addressof(self._pointer))
