"""Fill in a template once for each match. Python's formatting would take longer than the scan."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from vyre.api.kernel import kernel
from vyre.frontend.annotations import In, InOut, Out, i32, i64, u8, u64
from vyre.frontend.source import func
from vyre.library import Int32
from vyre.runtime import registry
from vyre.runtime.arguments import HostArray

# They mark the gaps in a template.
NUMBER, TEXT = b"\0", b"\1"
_NUMBER, _TEXT, _NEWLINE, _ZERO = NUMBER[0], TEXT[0], ord("\n"), ord("0")
_MAX_DIGITS = 19
_FEW = 6  # For so few matches, a launch costs more than formatting does.


@func
def _put_number(number: u64, out: Out[u8], at: Int32) -> Int32:
    end, power = at + 1, u64(10)
    while power <= number:
        end, power = end + 1, power * 10
    for k in range(end - 1, at - 1, -1):
        out[k] = u8(number % 10 + _ZERO)
        number //= 10
    return end


@kernel
def _fill(
    template: In[u8], path: int, rows: In[i64], lines: In[u8], out: Out[u8], size: InOut[i32]
) -> None:
    at = read = Int32(0)
    for row in range(len(rows)):
        field = Int32(0)
        for k in range(len(template)):
            byte = template[k]
            if byte > _TEXT or k < path:
                out[at] = byte
                at += 1
            elif byte == _NUMBER:
                at = _put_number(u64(rows[row, field]), out, at)
                field += 1
            else:
                while lines[read] != _NEWLINE:
                    out[at] = lines[read]
                    at, read = at + 1, read + 1
                read += 1
    size[0] = at


def with_numbers(template: bytes, numbers: Sequence[int]) -> bytes:
    form = template.replace(b"%", b"%%").replace(NUMBER, b"%d")
    return form % tuple(numbers[: template.count(NUMBER)])


def filled(path: bytes, template: bytes, rows: HostArray, lines: bytes) -> bytes | memoryview:
    """The path and the template for each of the `lines`, with the first numbers of its row."""
    if len(rows) <= _FEW:
        pairs = zip(rows.tolist(), lines.split(b"\n"), strict=False)
        return b"".join(
            [path + with_numbers(template, row).replace(TEXT, line) for row, line in pairs]
        )
    fields, template = template.count(NUMBER), path + template
    out = np.empty(len(rows) * (len(template) + fields * _MAX_DIGITS) + len(lines), np.uint8)
    size = np.zeros(1, np.int32)
    with registry.device("cpu"):
        # Arrays take the quick way into a kernel, and bytes do not.
        _fill[1](np.frombuffer(template, u8), len(path), rows, np.frombuffer(lines, u8), out, size)
    return out[: size[0]].data
