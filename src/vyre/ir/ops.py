"""The one table of operations: each is declared once, with its types, effect and meaning."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from vyre.ir import evaluate, rules
from vyre.ir.evaluate import Lanes
from vyre.ir.rules import Rule, alike, fixed
from vyre.ir.types import BOOL, I32, U8, U32, U64, ScalarType

SUBGROUP_SIZE = 32


class Effect(Enum):
    PURE = auto()  # Total, and a function of its operands and the invocation alone.
    ALLOCATE = auto()
    READ = auto()
    WRITE = auto()
    HINT = auto()  # It can change nothing but time.
    COLLECTIVE = auto()  # The whole workgroup must reach it.
    CHECK = auto()
    OUTPUT = auto()
    CONTROL = auto()


@dataclass(frozen=True, eq=False, repr=False)
class OpCode:
    name: str
    effect: Effect
    rule: Rule
    meaning: Callable[..., Lanes] | None = None
    commutes: bool = False

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, ...]:
        return _named, (self.name,)

    def evaluate(self, result: ScalarType, *operands: Lanes) -> Lanes:
        """Apply an arithmetic operation. The caller silences NumPy's warnings."""
        assert self.meaning is not None
        if self in (CAST, BITCAST):
            return self.meaning(*operands, result)
        return self.meaning(*operands)


OPCODES: dict[str, OpCode] = {}


def _named(name: str) -> OpCode:
    return OPCODES[name]


def _op(
    name: str,
    effect: Effect,
    rule: Rule,
    meaning: Callable[..., Lanes] | None = None,
    commutes: bool = False,
) -> OpCode:
    OPCODES[name] = OpCode(name, effect, rule, meaning, commutes)
    return OPCODES[name]


_PURE = Effect.PURE

# Arithmetic. The attribute "fast" lets a float operation be contracted and reassociated.
ADD = _op("add", _PURE, alike(2, "iuf"), np.add, commutes=True)
SUB = _op("sub", _PURE, alike(2, "iuf"), np.subtract)
MUL = _op("mul", _PURE, alike(2, "iuf"), np.multiply, commutes=True)
DIV = _op("div", _PURE, alike(2, "f"), np.divide)
FLOORDIV = _op("floordiv", _PURE, alike(2, "iu"), np.floor_divide)  # x // 0 is 0
MOD = _op("mod", _PURE, alike(2, "iu"), np.remainder)  # x % 0 is 0
NEG = _op("neg", _PURE, alike(1, "iuf"), np.negative)
ABS = _op("abs", _PURE, alike(1, "iuf"), np.abs)
MIN = _op("min", _PURE, alike(2, "biuf"), evaluate.minimum, commutes=True)
MAX = _op("max", _PURE, alike(2, "biuf"), evaluate.maximum, commutes=True)
MULHI = _op("mulhi", _PURE, alike(2, "iu"), evaluate.multiply_high, commutes=True)
FMA = _op("fma", _PURE, alike(3, "f"), evaluate.fused_multiply_add)
SQRT = _op("sqrt", _PURE, alike(1, "f"), np.sqrt)
FLOOR = _op("floor", _PURE, alike(1, "f"), np.floor)
CEIL = _op("ceil", _PURE, alike(1, "f"), np.ceil)
TRUNC = _op("trunc", _PURE, alike(1, "f"), np.trunc)
ROUND = _op("round", _PURE, alike(1, "f"), np.rint)

# The front end gives this attribute to integer arithmetic and casts whose result must be exact,
# until passes/narrowing.py has proved that it is, or asserted so. The verifier refuses it.
CHECKED = "checked"

# Bits. A shift by a negative count, or by the width or more, shifts everything out.
AND = _op("and", _PURE, alike(2, "biu"), np.bitwise_and, commutes=True)
OR = _op("or", _PURE, alike(2, "biu"), np.bitwise_or, commutes=True)
XOR = _op("xor", _PURE, alike(2, "biu"), np.bitwise_xor, commutes=True)
NOT = _op("not", _PURE, alike(1, "biu"), np.invert)
SHL = _op("shl", _PURE, alike(2, "iu"), np.left_shift)
SHR = _op("shr", _PURE, alike(2, "iu"), np.right_shift)
ROTL = _op("rotl", _PURE, alike(2, "iu"), evaluate.rotate_left)
POPCOUNT = _op("popcount", _PURE, alike(1, "iu"), evaluate.popcount)
CLZ = _op("clz", _PURE, alike(1, "iu"), evaluate.leading_zeros)
CTZ = _op("ctz", _PURE, alike(1, "iu"), evaluate.trailing_zeros)
# Of the 16 bytes in a low and a high word, the one at an index modulo 16.
TABLE_SHUFFLE = _op("table_shuffle", _PURE, fixed(U64, U64, U8, result=U8), evaluate.table_byte)

# Comparison and conversion.
EQ = _op("eq", _PURE, alike(2, "biuf", BOOL), np.equal, commutes=True)
NE = _op("ne", _PURE, alike(2, "biuf", BOOL), np.not_equal, commutes=True)
LT = _op("lt", _PURE, alike(2, "biuf", BOOL), np.less)
LE = _op("le", _PURE, alike(2, "biuf", BOOL), np.less_equal)
SELECT = _op("select", _PURE, rules.select, np.where)
CAST = _op("cast", _PURE, rules.cast, evaluate.convert)
BITCAST = _op("bitcast", _PURE, rules.bitcast, evaluate.reinterpret)

# The invocation, and the size of an array. The attribute is an axis.
GLOBAL_ID = _op("global_id", _PURE, rules.grid_axis)
LOCAL_ID = _op("local_id", _PURE, fixed(result=I32))
GROUP_ID = _op("group_id", _PURE, fixed(result=I32))
DIM = _op("dim", _PURE, rules.dim)

# Memory. Operands are the array, an index for each axis, then any values. New arrays are zeroed.
SHARED = _op("shared", Effect.ALLOCATE, rules.allocation("shared"))
LOCAL = _op("local", Effect.ALLOCATE, rules.allocation("local"))
LOAD = _op("load", Effect.READ, rules.load)
UNPACK = _op("unpack", Effect.READ, rules.unpack)
STORE = _op("store", Effect.WRITE, rules.store)
ATOMIC = _op("atomic", Effect.WRITE, rules.atomic)  # The attribute names the update.
ATOMIC_CAS = _op("atomic_cas", Effect.WRITE, rules.compare_and_swap)  # Compares bits.
PREFETCH = _op("prefetch", Effect.HINT, rules.prefetch)  # Its indices may be out of range.
# The front end gives this attribute to the load and the store of `a[j] += v`, until
# passes/updates.py has settled whether they must be atomic. The verifier refuses it.
UPDATE = "update"
# The same for an element of several numbers that change together, as in `z[j] *= w`.
JOINT_UPDATE = "joint update"

# Collectives. A subgroup is reduced by halves: lane k with lane k + 16, then k + 8, and so on.
BARRIER = _op("barrier", Effect.COLLECTIVE, fixed())
SUBGROUP_SUM = _op("subgroup_sum", Effect.COLLECTIVE, alike(1, "iuf"))
SUBGROUP_MIN = _op("subgroup_min", Effect.COLLECTIVE, alike(1, "biuf"))
SUBGROUP_MAX = _op("subgroup_max", Effect.COLLECTIVE, alike(1, "biuf"))
SUBGROUP_BALLOT = _op("subgroup_ballot", Effect.COLLECTIVE, fixed(BOOL, result=U32))
SUBGROUP_SHUFFLE = _op("subgroup_shuffle", Effect.COLLECTIVE, rules.shuffle)  # Lane modulo 32.
# Lane k gets the value of the k-th lane whose bool holds, or zero if there are too few.
SUBGROUP_COMPRESS = _op("subgroup_compress", Effect.COLLECTIVE, rules.compress)
SUBGROUP_REDUCTIONS = {SUBGROUP_SUM: ADD, SUBGROUP_MIN: MIN, SUBGROUP_MAX: MAX}

# Faults. An access is checked by definition, so no valid IR is unsafe; a compiler spells those
# checks out as check_index (index, length; [what, elements read]) in order to optimise them.
CHECK_INDEX = _op("check_index", Effect.CHECK, rules.check_index)
CHECK_DIVISOR = _op("check_divisor", Effect.CHECK, rules.check_divisor)
ASSERT = _op("assert", Effect.CHECK, rules.assertion)  # A message; of an overflow, [message, fix].
PRINT = _op("print", Effect.OUTPUT, rules.printing)  # [text, format, text, ..., text]

# Control flow:
#   if condition                 two regions, whose yields are the results
#   for start, stop, step, init  a region of (index, carried) that yields the next carried values;
#                                the results are those when the range ends; a zero step is empty
#   loop init                    the same, with no index and no end but an exit
#   exit condition, results      leaves the loop whose body holds it directly
#   call arguments               the attribute is the function
IF = _op("if", Effect.CONTROL, rules.structural)
FOR = _op("for", Effect.CONTROL, rules.structural)
LOOP = _op("loop", Effect.CONTROL, rules.structural)
EXIT = _op("exit", Effect.CONTROL, rules.structural)
CALL = _op("call", Effect.CONTROL, rules.structural)
