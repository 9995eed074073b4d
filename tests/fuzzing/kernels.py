"""IR text: parse it, print it back, and run it between guards on the reference and the CPU."""

import json
import random
from functools import cache

import numpy as np

import vyre as vy
from fuzzing.mutating import RAW, WORDS, changed_text, sample_number, steps
from fuzzing.running import patience
from vyre import ir
from vyre.conform import short
from vyre.ir import ops
from vyre.ir.types import SCALAR_TYPES

SAMPLE = """\
function ["half", 0]
begin %0: f32
  %1: f32 = mul %0, f32(0.5)
end %1
kernel ["main", 1, 32, "fault"]
begin %2: inout<f32;?> "x", %3: in<u8;?> "bytes", %4: i32 "n"
  %5: i32 = local_id
  %6: shared<i32;4x8> "tile" = shared
  %7: local<i32;3> = local
  %8: i32 = atomic %6, i32(1), i32(2), %5 ! "max"
  barrier
  %9: i32 = load %6, i32(1), i32(2) @ ["main.c", 7]
  %10: i32 = subgroup_sum %9
  %11: i32 = unpack %3, %4
  %12: i32 = for i32(0), %4, i32(1), %11
  begin %13: i32, %14: i32
    store %7, %13, %14
    %15: i32 = floordiv %14, i32(3)
    %16: bool = lt %15, %10
    exit %16, %15
  end %15
  check_index %4, i32(9) ! ["a table", 1]
  check_divisor %4
  %17: f32 = cast %12
  %18: f32 = call %17 ! 0
  %19: bool = eq %5, i32(0)
  if %19
  begin
    assert %19 ! "first"
    print %18, %4 ! ["", ".2f", " ", "x", "\\n"]
  end
  begin
  end
  store %2, %5, %18
end
"""
CONSTANTS = "0 -1 255 2147483647 -2147483648 1e39 -0.0 nan -nan inf True ? 1_0 \u0663".split()
KINDS = {
    r"%\d+(?!\d|:)": [],
    r"(?<=, )%\d+(?!\d|:)": [f"{name}({n})" for name in ("i32", "u8", "f32") for n in "01?"],
    r"\b(?:bool|[iuf]\d+)\b": list(SCALAR_TYPES),
    r"(?<== )\w+|(?<=  )[a-z_]+": list(ops.OPCODES),
    r"(?<== )(?:add|sub|mul|min|max|and|or|xor)\b": "floordiv mod mulhi shl shr rotl".split(),
    r"(?<=\()[^)]*": CONSTANTS,
    r"(?<![%\w])\d+": ["null", "true", "1.0", *RAW],
    r"(?<=[;x])(?:\?|\d+)": ["?x?", "0", "65536", "9999999999x9999999999", "1x" * 40 + "1"],
    r"\w+(?=<)": ["in", "out", "inout", "shared", "local"],
    r'"[^"\n]*"': [json.dumps(w) for w in [*WORDS, "quiet", "fast", "add", "c", "n", "999.999f"]],
}


def changed_ir(rng, text):
    return changed_text(
        rng, text, KINDS, ["\nloop\nbegin", "\nbegin", "\nend", ", %1", ' ! "fast"']
    )


@cache
def sample(number):
    if number == 0:
        return SAMPLE
    case = short.generate(number)
    with vy.device("reference"):
        return vy.from_source(case.source).inspect(case.grid, *case.allocate()[0]).ir


class Guarded:
    """Arrays in the middle of buffers, which show any stray write."""

    def __init__(self):
        self.buffers = []

    def array(self, type, shape):
        size = int(np.prod(shape))
        self.buffers.append(buffer := np.ones(size + 128, type.dtype))
        buffer[64:-64] = np.arange(size) % 5
        return buffer[64:-64].reshape(shape)

    def check(self):
        assert all((b[:64] == 1).all() and (b[-64:] == 1).all() for b in self.buffers)


def kernel_loops(kernel):
    return kernel.uses(ops.FOR, ops.LOOP, ops.CALL)


def _launch(kernel, device):
    """Whether it faults, and the buffers."""
    guarded, args = Guarded(), []
    for type in (param.type for param in kernel.params):
        if isinstance(type, ir.ArrayType):
            args.append(guarded.array(type.element, (*[1] * 64, 3, 64)[-type.rank :]))
        else:
            args.append(type.dtype.type(2))
    grid = (*[1] * (kernel.grid_rank - 1), kernel.workgroup or 3)
    with vy.device(device):
        (main := vy.kernel(kernel)).inspect(grid, *args)
        try:
            with patience(0.3 if device == "reference" and kernel_loops(kernel) else 0):
                main[grid](*args)
        except vy.KernelFault as fault:
            return fault, guarded.buffers
        finally:
            guarded.check()
    return None, guarded.buffers


def ir_text(seed):
    rng = random.Random(seed)
    text = sample(sample_number(rng, seed, 200))
    for _ in steps(rng):
        text = changed_ir(rng, text)
    kernel = ir.parse(text)
    printed = ir.to_text(kernel)
    assert ir.to_text(ir.parse(printed)) == printed
    fault, expected = _launch(kernel, "reference")
    # Compiling is what takes the time. After a fault, other invocations may go on for ever.
    if seed % 3 == 0 and not (fault and (kernel_loops(kernel) or fault.code == "VY0404")):
        other, found = _launch(kernel, "cpu")
        assert (fault is None) == (other is None), fault or other
        if not (fault or any(word in printed for word in ("atomic", '"fast"', "(?)", "bitcast"))):
            np.testing.assert_equal(found, expected)
    if fault:
        raise fault
    return "ran"
