"""The kernels of random programs. Each writes its last parameter, and can fault in only one way."""

from typing import Any

from vyre.api.from_source import from_source
from vyre.api.kernel import Kernel
from vyre.frontend.source import func

_ONE_AXIS = "i = vy.global_id()"
_TWO_AXES = "i, j = vy.global_id(0), vy.global_id(1)"
_PLAIN = "a: In, out: Out"
_QUIET = "checks='quiet'"
_GROUPED = "workgroup=32"


@func
def latest(a: Any, b: Any) -> Any:
    """An operator for reductions that does not commute."""
    return b if b != 0 else a


def _kernel(name: str, parameters: str, *lines: str, options: str = "") -> Kernel:
    ids = _TWO_AXES if name.endswith("2d") else _ONE_AXIS
    body = "".join(f"    {line}\n" for line in (ids, *lines))
    return from_source(f"@vy.kernel({options})\ndef {name}({parameters}):\n{body}")


_ALL = [
    _kernel("scale", "k: i32, a: In, out: Out", "out[i] = a[i] * k + 1"),
    _kernel("mix", "a: In, b: In, out: Out", "out[i] = a[i] - b[i]", "out[i] = a[i] + b[i] * 2"),
    _kernel("accumulate", "a: In, out: InOut", "out[i] += a[i]"),
    _kernel("split", "a: In, other: Out, out: Out", "other[i] = -a[i]", "out[i] = a[i] + 3"),
    _kernel("positives", _PLAIN, "if a[i] > 0:", "    out[i] = a[i]"),
    _kernel("either", _PLAIN, "if i % 3:", "    out[i] = a[i]", "    return", "out[i] = 5"),
    _kernel("repeat", "a: In, out: InOut", "for _ in range(i % 3):", "    out[i] += a[i]"),
    _kernel("measure", _PLAIN, "out[i] = out.dtype(len(a) - len(out) + i)"),
    _kernel(
        "table",
        _PLAIN,
        "cells = vy.local(a.dtype, 4)",
        "cells[i % 4] += a[i]",
        "out[i] = cells[0] + cells[1]",
    ),
    _kernel("neighbours", _PLAIN, "out[i] = a[max(i - 1, 0)] + a[min(i + 1, len(a) - 1)]"),
    _kernel("behind", _PLAIN, "out[i] = a[i - 1] if i > 0 else 2"),
    _kernel("window", _PLAIN, "out[i] = a[i]", "for k in range(i % 4):", "    out[i] = a[i - k]"),
    _kernel("mirror", _PLAIN, "out[len(out) - 1 - i] = a[i]"),
    _kernel("ahead", _PLAIN, "out[i] = a[i + 1] - a[i]"),
    _kernel("tail", _PLAIN, "out[i] = a[i + 1]"),
    _kernel("pad", _PLAIN, "out[i + 1] = a[i]"),
    _kernel("gather", "a: In, at: In[i32], out: Out", "out[i] = a[at[i] % len(a)]"),
    _kernel("count", "a: In[i32], out: InOut[i32]", "vy.atomic_add(out, a[i] % len(out), 1)"),
    _kernel("quiet_copy", _PLAIN, "out[i] = a[i]", options=_QUIET),
    _kernel("quiet_shift", _PLAIN, "out[i + 1] = a[i - 1] + a[i + 2]", options=_QUIET),
    _kernel("quiet_divide", _PLAIN, "out[i] = a[i] + 12 // (i % 3)", options=_QUIET),
    _kernel(
        "lanes", _PLAIN, "if i < len(a):", "    out[i] = a[i] + vy.local_id()", options=_GROUPED
    ),
    _kernel(
        "rotate",
        _PLAIN,
        "tile = vy.shared(a.dtype, 32)",
        "if i < len(a):",
        "    tile[vy.local_id()] = a[i]",
        "if len(a) > 0 and a[0] > 0:",
        "    vy.barrier()",
        "vy.barrier()",
        "if i < len(a):",
        "    out[i] = tile[(vy.local_id() + 1) % 32]",
        options=_GROUPED,
    ),
    _kernel("copy", _PLAIN, "out[i] = a[i]"),
    _kernel("pick", "k: i32, a: In, out: Out", "out[i] = a[k]"),
    _kernel("insist", _PLAIN, "assert a[i] != 7", "out[i] = a[i]"),
    _kernel("scale_2d", _PLAIN, "out[i, j] = a[i, j] * 3 - j"),
    _kernel("blur_2d", _PLAIN, "out[i, j] = a[max(i - 1, 0), j] + a[i, j]"),
    _kernel("transpose_2d", _PLAIN, "out[j, i] = a[i, j]"),
    _kernel("outer_2d", "a: In, b: In, out: Out", "out[i, j] = a[i] * b[j]"),
    _kernel(
        "row_sums",
        _PLAIN,
        "total = a.dtype(0)",
        "for j in range(a.shape[1]):",
        "    total += a[i, j]",
        "out[i] = total",
    ),
]
KERNELS = {kernel.__name__: kernel for kernel in _ALL}
