"""Pure operations, on scalars and on vectors.

Idle lanes hold arbitrary numbers, so nothing here may trap or make poison, whatever it is given.
"""

from __future__ import annotations

from collections.abc import Sequence

from vyre.analysis.ranges import Interval
from vyre.devices.cpu import llvm
from vyre.devices.cpu.lanes import Lanes, Reg
from vyre.ir import ops
from vyre.ir.ops import OpCode
from vyre.ir.types import BOOL, F32, F64, I32, I64, U8, U64, ScalarType

_FAST = "reassoc contract arcp nsz "
_PLAIN = {ops.ADD: "add", ops.SUB: "sub", ops.MUL: "mul", ops.DIV: "div"}
_BITWISE = {ops.AND: "and", ops.OR: "or", ops.XOR: "xor"}
_FLOAT_TESTS = {ops.EQ: "oeq", ops.NE: "une", ops.LT: "olt", ops.LE: "ole"}
_FLOAT_INTRINSICS = {
    ops.ABS: "fabs",
    ops.CEIL: "ceil",
    ops.FLOOR: "floor",
    ops.FMA: "fma",
    ops.MAX: "maximum",
    ops.MIN: "minimum",
    ops.ROUND: "roundeven",
    ops.SQRT: "sqrt",
    ops.TRUNC: "trunc",
}


class Arithmetic(Lanes):
    def apply(self, code: OpCode, *args: Reg) -> Reg:
        """Apply an operation whose result's type follows from its operands'."""
        if code is ops.SELECT:
            return self.select(*args)
        return self.compute(code, args, args[0].type)

    def compute(
        self,
        code: OpCode,
        args: Sequence[Reg],
        type: ScalarType,
        ranges: Sequence[Interval] = (),
        fast: bool = False,
    ) -> Reg:
        """`ranges` are those of the operands in the running lanes, if they are known."""
        if code is ops.TABLE_SHUFFLE:
            return self._table_shuffle(*args)
        if any(arg.stride != 0 for arg in args):
            # A uniform count or divisor has cheaper instructions.
            kept = code in (ops.SHL, ops.SHR, ops.FLOORDIV, ops.MOD) and args[1].stride == 0
            args = [self.vector(args[0]), *(arg if kept else self.vector(arg) for arg in args[1:])]
        a, b = args[0], args[-1]
        if code is ops.CAST:
            return self.cast(a, type, ranges[0] if ranges else None)
        if code is ops.BITCAST:
            return self.convert("bitcast", a, type)
        if code in _FLOAT_TESTS:
            return self.compare(code, a, b)
        if code in _PLAIN and type.is_float:
            return self.binary(f"f{_PLAIN[code]} {_FAST * fast}".strip(), a, b)
        if code in _PLAIN or code in _BITWISE:
            return self.binary(_PLAIN.get(code) or _BITWISE[code], a, b)
        if code is ops.NEG and type.is_float:
            return a._replace(text=self.code(f"fneg {self.typed(a)}"))
        if code in (ops.MIN, ops.MAX) and type.is_float and a.is_vector and self.target.is_x86:
            return self._extreme(code, a, b)
        if type.is_float:
            return self.intrinsic(_FLOAT_INTRINSICS[code], *args)
        ranges = ranges or [Interval(type.min, type.max)] * len(args)
        return self._integer(code, a, b, ranges)

    def shuffled_table(self, low: str, high: str, size: int) -> str:
        """Two i64s, repeated to fill a vector of `size` bytes."""
        if known := self.made_ahead.get((low, high)):
            return known
        words, table = llvm.vector(size // 8, "i64"), "poison"
        for k in range(size // 8):
            table = self.code(f"insertelement {words} {table}, i64 {(low, high)[k % 2]}, i64 {k}")
        return self.code(f"bitcast {words} {table} to {llvm.vector(size, 'i8')}")

    def _table_shuffle(self, low: Reg, high: Reg, index: Reg) -> Reg:
        code, found = self.code, self.target.byte_shuffle
        if not (found and index.is_vector and low.stride == high.stride == 0):
            is_low = self.apply(ops.AND, index, self.constant(U8, 8))
            word = self.select(self.apply(ops.EQ, is_low, self.constant(U8, 0)), low, high)
            place = self.cast(self.apply(ops.AND, index, self.constant(U8, 7)), U64)
            shift = self.apply(ops.MUL, place, self.constant(U64, 8))
            return self.cast(self.apply(ops.SHR, word, shift), U8)
        name, size = found
        whole, table = llvm.vector(size, "i8"), self.shuffled_table(low.text, high.text, size)
        places, parts = self.binary("and", index, self.constant(U8, 15)).text, ["poison"] * 2
        for k, first in enumerate(range(0, self.width, size)):
            lanes = [lane % self.width for lane in range(first, first + size)]
            part = code.shuffle(self.type_of(U8, None), places, lanes)
            parts[k] = code.call(whole, name, (whole, table), (whole, part))
        return index._replace(text=code.shuffle(whole, parts[0], range(self.width), parts[1]))

    def _extreme(self, code: OpCode, a: Reg, b: Reg) -> Reg:
        """In half the time of LLVM's. x86 gives the second of two zeros, or of a NaN and a number.

        So both orders are taken, and their bits merged to favour a NaN and the right zero.
        """
        type, bits = self.type_of(a.type, None), a.type.unsigned
        test = "olt" if code is ops.MIN else "ogt"

        def chosen(x: Reg, y: Reg) -> Reg:
            flags = f"{self.bits_type} {self.code(f'fcmp {test} {type} {x.text}, {y.text}')}"
            text = self.code(f"select {flags}, {type} {x.text}, {type} {y.text}")
            return self.convert("bitcast", x._replace(text=text), bits)

        first, second = chosen(a, b), chosen(b, a)
        merged = self.binary("or", first, second)
        if code is ops.MAX:
            sign = self.like(first, 1 << (bits.bits - 1))
            merged = self.binary(
                "xor", merged, self.binary("and", self.binary("xor", first, second), sign)
            )
        return self.convert("bitcast", merged, a.type)

    def _integer(self, code: OpCode, a: Reg, b: Reg, ranges: Sequence[Interval]) -> Reg:
        type = a.type
        match code:
            case ops.NEG:
                return self.binary("sub", self.like(a, 0), a)
            case ops.NOT:
                return self.binary("xor", a, self.like(a, 1 if type is BOOL else -1))
            case ops.ABS:
                return self.intrinsic("abs", a, flag=True) if type.is_signed else a
            case ops.MIN | ops.MAX:
                return self.intrinsic(f"{'s' if type.is_signed else 'u'}{code.name}", a, b)
            case ops.POPCOUNT:
                return self.intrinsic("ctpop", a)
            case ops.CLZ | ops.CTZ:
                return self.intrinsic("ctlz" if code is ops.CLZ else "cttz", a, flag=True)
            case ops.ROTL:
                return self.intrinsic("fshl", a, a, b)
            case ops.SHL | ops.SHR:
                return self._shift(code, a, b, ranges)
            case ops.MULHI:
                return self._multiply_high(a, b)
        return self._divide(code, a, b, ranges)

    def like(self, reg: Reg, value: float) -> Reg:
        """A constant of the type and form of `reg`."""
        scalar = self.constant(reg.type, value)
        return self.vector(scalar) if reg.is_vector else scalar

    def binary(self, instruction: str, a: Reg, b: Reg) -> Reg:
        b = self.vector(b) if a.is_vector else b
        return a._replace(text=self.code(f"{instruction} {self.typed(a)}, {b.text}"))

    def convert(self, instruction: str, a: Reg, to: ScalarType) -> Reg:
        text = self.code(f"{instruction} {self.typed(a)} to {self.type_of(to, a.stride)}")
        return Reg(to, text, a.stride)

    def intrinsic(self, name: str, *args: Reg, flag: bool = False) -> Reg:
        """`flag` adds the argument that says that no input makes poison."""
        type = self.type_of(args[0].type, args[0].stride)
        operands = [(type, arg.text) for arg in args] + [("i1", "false")] * flag
        return args[0]._replace(
            text=self.code.call(type, f"llvm.{name}.{llvm.mangled(type)}", *operands)
        )

    def compare(self, code: OpCode, a: Reg, b: Reg) -> Reg:
        if a.type.is_float:
            return self.test(f"fcmp {_FLOAT_TESTS[code]}", a, b)
        sign = "" if code in (ops.EQ, ops.NE) else "s" if a.type.is_signed else "u"
        return self.test(f"icmp {sign}{code.name}", a, b)

    def test(self, instruction: str, a: Reg, b: Reg) -> Reg:
        return self.from_bits(self.binary(instruction, a, b).text, a.is_vector)

    def cast(self, a: Reg, to: ScalarType, known: Interval | None = None) -> Reg:
        source = a.type
        if source is to:
            return a
        if to is BOOL:
            return self.compare(ops.NE, a, self.like(a, 0))
        if source is BOOL:
            bits = f"{self.bits_type if a.is_vector else 'i1'} {self.to_bits(a)}"
            instruction = "uitofp" if to.is_float else "zext"
            return Reg(
                to, self.code(f"{instruction} {bits} to {self.type_of(to, a.stride)}"), a.stride
            )
        if source.is_float and to.is_float:
            return self.convert("fpext" if to.bits > source.bits else "fptrunc", a, to)
        if source.is_float and to is I64 and a.is_vector and not self.target.has_mask_registers:
            return self._to_long(a)
        if source.is_float:
            return self._saturate(a, to)
        if to.is_float:
            # Only signed 32-bit lanes convert in one instruction on most processors.
            if source.bits >= 32 and known and known.within(I32.min, I32.max):
                return self.convert("sitofp", self.cast(a, I32), to)
            return self.convert("sitofp" if source.is_signed else "uitofp", a, to)
        if to.bits == source.bits:
            return a._replace(type=to)
        widen = "sext" if source.is_signed else "zext"
        return self.convert("trunc" if to.bits < source.bits else widen, a, to)

    def _to_long(self, a: Reg) -> Reg:
        """Before AVX-512 only 32-bit integers come a vector at a time, and most numbers fit."""
        code = self.code
        short, long, done = code.label("short"), code.label("long"), code.label("converted")
        fits = self.test("fcmp olt", self.intrinsic("fabs", a), self.like(a, 2.0**31))
        code.branch(self.all(fits), short, long)
        code.start(short)
        quick = self.cast(self.convert("fptosi", a, I32), I64).text, code.block
        code.jump(done)
        code.start(long)
        slow = self._saturate(a, I64).text, code.block
        code.enter(done)
        return Reg(I64, code.phi(self.type_of(I64, None), quick, slow).name, None)

    def _saturate(self, a: Reg, to: ScalarType) -> Reg:
        via = I32 if to.bits < 32 else to
        # A select never passes on the poison of the side that it does not take.
        result = self.convert("fptosi" if via.is_signed else "fptoui", a, via)
        high = self.test("fcmp oge", a, self.like(a, float(to.max + 1)))
        result = self.select(high, self.like(result, to.max), result)
        low = self.test("fcmp ule", a, self.like(a, float(to.min)))
        result = self.select(low, self.like(result, to.min), result)
        if to.is_signed:
            result = self.select(self.test("fcmp uno", a, a), self.like(result, 0), result)
        return self.cast(result, to)

    def _shift(self, code: OpCode, a: Reg, count: Reg, ranges: Sequence[Interval]) -> Reg:
        last = a.type.bits - 1
        fills = code is ops.SHR and ranges[0].low < 0
        instruction = "shl" if code is ops.SHL else "ashr" if fills else "lshr"
        if ranges[1].within(0, last):
            if count.text[0] == "%":
                count = self.binary("and", count, self.like(count, last))
            return self.binary(instruction, a, count)
        if fills:
            return self.binary(
                instruction, a, self.intrinsic("umin", count, self.like(count, last))
            )
        inside = self.test("icmp ule", count, self.like(count, last))
        return self.select(inside, self.binary(instruction, a, count), self.like(a, 0))

    def _multiply_high(self, a: Reg, b: Reg) -> Reg:
        narrow, element = self.type_of(a.type, a.stride), f"i{2 * a.type.bits}"
        wide = llvm.vector(self.width, element) if a.is_vector else element
        widen = "sext" if a.type.is_signed else "zext"
        x, y = (self.code(f"{widen} {narrow} {reg.text} to {wide}") for reg in (a, b))
        product = self.code(f"mul {wide} {x}, {y}")
        bits = self.splat(element, str(a.type.bits)) if a.is_vector else a.type.bits
        high = self.code(f"lshr {wide} {product}, {bits}")
        return a._replace(text=self.code(f"trunc {wide} {high} to {narrow}"))

    def _divide(self, code: OpCode, a: Reg, b: Reg, ranges: Sequence[Interval]) -> Reg:
        type, divisor = a.type, b
        signed = ranges[0].low < 0 or ranges[1].low < 0
        # LLVM turns division by a constant into a multiplication.
        is_constant = b.text[0] != "%" and not b.is_vector and int(b.text) not in (0, -1)
        if not is_constant:
            by_zero = self.compare(ops.EQ, b, self.like(b, 0))
            negating = self.compare(ops.EQ, b, self.like(b, -1)) if signed else by_zero
            divisor = self.select(self.binary("or", by_zero, negating), self.like(b, 1), b)
        if a.is_vector and not is_constant and type.bits <= 32:
            quotient = self._divide_as_floats(a, divisor)
        else:
            quotient = self.binary("sdiv" if signed else "udiv", a, divisor)
            if signed:
                rest = self.binary("sub", a, self.binary("mul", quotient, divisor))
                opposed = self.test("icmp slt", self.binary("xor", rest, divisor), self.like(a, 0))
                down = self.binary("and", opposed, self.compare(ops.NE, rest, self.like(a, 0)))
                quotient = self.binary("sub", quotient, self.cast(down, type))
        if code is ops.MOD:  # Which is 0 where the divisor was replaced with 1.
            return self.binary("sub", a, self.binary("mul", quotient, divisor))
        if is_constant:
            return quotient
        if signed:
            quotient = self.select(negating, self.binary("sub", self.like(a, 0), a), quotient)
        return self.select(by_zero, self.like(a, 0), quotient)

    def _divide_as_floats(self, a: Reg, divisor: Reg) -> Reg:
        """Vectors cannot divide integers, but this float holds the quotient closely enough."""
        real, whole = (F64, a.type) if a.type.bits == 32 else (F32, I32)
        exact = self.binary("fdiv", self.cast(a, real), self.cast(divisor, real))
        rounded = self.intrinsic("floor", exact) if a.type.is_signed else exact
        quotient = self.convert("fptosi" if whole.is_signed else "fptoui", rounded, whole)
        return self.cast(
            quotient._replace(text=self.code(f"freeze {self.typed(quotient)}")), a.type
        )
