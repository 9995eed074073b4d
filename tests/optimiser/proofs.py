"""What a rule says, for Z3, in two models of the language's integers.

Bit vectors decide the rules about bits and rings. They cannot decide wide division, so those rules
are proved over the mathematical integers, with a proof that each operand fits its type.
"""

import operator
from types import SimpleNamespace

import z3

from vyre.ir import ops
from vyre.ir.nodes import Const
from vyre.ir.types import BOOL
from vyre.optimiser.patterns import COUNTS, Tree, Variable, variables

# Z3's own measure of work, so that no result depends on the machine's load.
EFFORT = 5_000_000
TESTS = {ops.EQ: operator.eq, ops.NE: operator.ne, ops.LT: operator.lt, ops.LE: operator.le}
SHIFTS_AS_POWERS = "mul-to-shl", "join-shr", "shl-then-shr"
# Sums of products of whole numbers are whole. Some proofs need to be told so of these, which are
# made of the rule's variables, v, and of its quotients in the order in which they are computed.
WHOLE = {
    "needless-mod": lambda v, q: [q[0]],
    "mod-by-subtracting": lambda v, q: [q[0], q[0] - 1],
    "mod-twice": lambda v, q: [q[0] * v["k"] + q[1] - q[2]],
    "column-of-index": lambda v, q: [q[0] - v["a"] - q[1]],
}
RING = {ops.ADD: operator.add, ops.SUB: operator.sub, ops.MUL: operator.mul}


def solve(*claims):
    if z3.is_false(claims[-1]):
        return z3.unsat
    solver = z3.Solver()
    # Z3's own handler would leave SIGINT restarting system calls, so no later wait would hear it.
    solver.set(rlimit=EFFORT, ctrl_c=False)
    solver.add(*claims)
    return solver.check()


class Bits:
    """A value is a bit vector. Conditions see it in one so wide that their arithmetic is exact."""

    def __init__(self, bits):
        self.wide = 2 * bits + 8
        self.given = []

    def assume(self, *claims):
        self.given += claims

    def ways_to_differ(self, a, b):
        return [z3.simplify(a != b, som=True)]

    def variable(self, name, type):
        return z3.BitVec(name, type.bits)

    def constant(self, type, value):
        return z3.BitVecVal(int(value), type.bits)

    def number(self, value, type):
        return (z3.SignExt if type.is_signed else z3.ZeroExt)(self.wide - type.bits, value)

    def apply(self, op, *args):
        code, type, operand = op
        a, b = args[0], args[-1]
        x, y = self.number(args[-min(len(args), 2)], operand), self.number(b, operand)
        if code in TESTS:
            return z3.If(TESTS[code](x, y), z3.BitVecVal(1, 1), z3.BitVecVal(0, 1))
        return {
            "add": lambda: a + b,
            "sub": lambda: a - b,
            "mul": lambda: a * b,
            "neg": lambda: -a,
            "abs": lambda: z3.If(x < 0, -a, a),
            "min": lambda: z3.If(x < y, a, b),
            "max": lambda: z3.If(x < y, b, a),
            "and": lambda: a & b,
            "or": lambda: a | b,
            "xor": lambda: a ^ b,
            "not": lambda: ~a,
            "shl": lambda: a << b,
            "shr": lambda: a >> b if type.is_signed else z3.LShR(a, b),
            "rotl": lambda: a << (b & type.bits - 1) | z3.LShR(a, -b & type.bits - 1),
            "mulhi": lambda: z3.Extract(2 * type.bits - 1, type.bits, x * y),
            "select": lambda: z3.If(a == 1, args[1], b),
            "cast": lambda: z3.Extract(type.bits - 1, 0, x),
        }[code.name]()


class Count(z3.ArithRef):
    """A count of bits. All that the proofs know of two to its power is that it is at least 1."""

    def __init__(self, name):
        self.named, self.power = z3.Real(name), z3.Real(f"2**{name}")
        super().__init__(self.named.ast, self.named.ctx)

    def __rlshift__(self, number):
        return number * self.power


class Integers:
    """A value is any integer congruent to it, until an operation needs the one in its type.

    Z3 is given real numbers, for which products are decidable, and what holds for all of those
    holds for integers. The one use of being whole is that a < b means a + 1 <= b.
    """

    def __init__(self, bits):
        self.given, self.quotients, self.variables = [], [], []

    def assume(self, *claims):
        for claim in claims:
            if z3.is_lt(claim) or z3.is_gt(claim):
                less, more = claim.children()[:: 1 if z3.is_lt(claim) else -1]
                claim = less + 1 <= more
            self.given.append(claim)

    def variable(self, name, type):
        value = Count(name) if name in COUNTS else z3.Real(name)
        self.variables.append(value)
        self.assume(type.min <= value, value <= type.max)
        self.assume(*([value.power >= 1] if name in COUNTS else []))
        return value

    def constant(self, type, value):
        return z3.RealVal(int(value))

    def number(self, value, type):
        return value

    def wrapped(self, value, type):
        """The value itself if it provably fits, and otherwise one of which nothing is known."""
        if z3.is_rational_value(value) or any(value.eq(each) for each in self.variables):
            return value
        outside = value <= type.min - 1, value >= type.max + 1
        fits = all(solve(*self.given, claim) == z3.unsat for claim in outside)
        return value if fits else z3.FreshReal()

    def divided(self, a, b):
        q, r = z3.Real(f"{a.sexpr()} // {b.sexpr()}"), z3.Real(f"{a.sexpr()} % {b.sexpr()}")
        if solve(*self.given, b <= 0) == z3.unsat:
            self.assume(a == q * b + r, r >= 0, r < b)
        else:
            above, below = z3.And(r >= 0, r + 1 <= b), z3.And(r <= 0, r - 1 >= b)
            defined = z3.And(a == q * b + r, z3.If(b > 0, above, below))
            self.assume(z3.If(b == 0, z3.And(q == 0, r == 0), defined))
        self.quotients.append(q)
        return q, r

    def apply(self, op, *args):
        code, type, operand = op
        if code in (ops.ADD, ops.SUB) and all(isinstance(arg, Count) for arg in args):
            return self.count(code, *args, type)
        if code is ops.SHL and isinstance(args[1], Count):
            return args[0] * args[1].power
        if code is ops.SELECT:
            return z3.If(args[0] == 1, *args[1:])
        if code in RING:
            return RING[code](*args)
        a, b = self.wrapped(args[0], operand), self.wrapped(args[-1], operand)
        if code in TESTS:
            # The negation is spelled out, because it too has to use that the two are whole.
            holds = z3.FreshBool()
            self.assume(z3.If(holds, *{ops.LT: (a + 1 <= b, b <= a)}[code]))
            return z3.If(holds, z3.RealVal(1), z3.RealVal(0))
        if code is ops.SHR and isinstance(b, Count):
            return self.divided(a, b.power)[0]
        unknown = z3.FreshReal()  # For the cases of bitwise operations that are not spelled out.
        is_sign = z3.And(b == type.bits - 1, type.is_signed)
        return {
            "cast": lambda: a,
            "floordiv": lambda: self.divided(a, b)[0],
            "mod": lambda: self.divided(a, b)[1],
            "shr": lambda: z3.If(is_sign, self.sign(a), unknown),
            "xor": lambda: z3.If(b == 0, a, z3.If(b == -1, -1 - a, unknown)),
            "and": lambda: z3.If(z3.And(b == type.max, a >= 0), a, unknown),
        }[code.name]()

    def count(self, code, s, t, type):
        """The sum or difference of two counts, if it provably is one too."""
        total, new = RING[code](s, t), Count(f"{s} {code} {t}")
        if solve(*self.given, z3.Or(total <= -1, total >= type.bits)) != z3.unsat:
            return total
        whole, part = (new, s) if code is ops.ADD else (s, new)
        self.assume(new == total, new.power >= 1, whole.power == part.power * t.power)
        return new

    def sign(self, a):
        self.assume(z3.Or(a <= -1, a >= 0))
        return z3.If(a >= 0, z3.RealVal(0), z3.RealVal(-1))

    def ways_to_differ(self, a, b):
        return a + 1 <= b, b + 1 <= a


def divides(pattern):
    if not isinstance(pattern, Tree):
        return False
    return pattern.operator.code in (ops.FLOORDIV, ops.MOD) or any(map(divides, pattern.children))


def statement(instance, model):
    """What may be assumed, and the ways in which the two sides could differ."""
    model = model(max(type.bits for type in instance.types.values()))
    values, known, rule = {}, {}, instance.rule
    for name, type, is_constant in dict.fromkeys(variables(instance.lhs) + variables(instance.rhs)):
        values[name] = model.variable(name, type)
        known[name] = number = model.number(values[name], type)
        if not is_constant and rule.when and type is not BOOL:
            low, high = (model.number(model.variable(f"{name}.{k}", type), type) for k in "lh")
            known[name] = SimpleNamespace(low=low, high=high, nonzero=z3.Bool(f"{name}.nonzero"))
            model.assume(low <= number, number <= high)
            model.assume(z3.Implies(known[name].nonzero, number != 0))
    if rule.when:
        type, code = instance.types["T"], rule.when.__code__
        for name in set(code.co_varnames[: code.co_argcount]) - {*known, *instance.types}:
            known[name] = model.number(model.variable(name, type), type)
        model.assume(*(z3.And(0 <= known[n], known[n] < type.bits) for n in COUNTS if n in known))
        model.assume(*instance.ask(rule.when, known))

    def meaning(pattern):
        if isinstance(pattern, Variable):
            return values[pattern.name]
        if isinstance(pattern, Const):
            return model.constant(pattern.type, pattern.value)
        return model.apply(pattern.operator, *map(meaning, pattern.children))

    ways = model.ways_to_differ(meaning(instance.lhs), meaning(instance.rhs))
    for whole in WHOLE[rule.name](known | values, model.quotients) if rule.name in WHOLE else ():
        model.assume(z3.Or(whole <= -1, whole == 0, whole >= 1))
    return model.given, ways


def is_proved(instance):
    is_arithmetic = divides(instance.lhs) or instance.rule.name in SHIFTS_AS_POWERS
    given, ways = statement(instance, Integers if is_arithmetic else Bits)
    return all(solve(*given, way) == z3.unsat for way in ways)
