"""Write random expressions, each of exactly the type that is asked for."""

from __future__ import annotations

import math
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from vyre.conform.case import edge_values
from vyre.ir.types import BOOL, F32, I32, SCALAR_TYPES, U8, U32, ScalarType
from vyre.runtime.backend import Capabilities

T = TypeVar("T")

TYPES = list(SCALAR_TYPES.values())
INTEGERS = [type for type in TYPES if type.is_integer]

# Devices may differ in a NaN's sign and payload, so nothing looks at the bits of one.
PRELUDE = """\
@vy.func
def tame(x):
    return x if x == x else 0
"""

UNARY_MATH = """
    acos acosh asin asinh atan atanh cbrt cos cosh degrees erf erfc exp exp2 expm1 gamma lgamma
    log log10 log1p log2 radians sin sinh tan tanh ulp
"""
BINARY_MATH = "atan2 fmod hypot nextafter pow remainder"


class Variable(NamedTuple):
    name: str
    type: ScalarType
    uniform: bool = False  # The same throughout a workgroup.
    assignable: bool = False
    below: int | None = None  # If known, the value is in range(below).


class Expressions(ABC):
    def __init__(self, rng: random.Random, quiet: bool, library: bool, has: Capabilities) -> None:
        self.rng = rng
        self.quiet = quiet
        self.library = library
        self.types = [type for type in TYPES if type.name in has.types]
        self.atomic_types = [type for type in self.types if type.name in has.atomic_types]
        self.variables: list[Variable] = []
        self.uniform = False  # Whether what is being written must be uniform.
        # Most of a kernel keeps to a few types, so that its values meet each other.
        self.favourites = [I32, *rng.sample(self.types, 3)]

    @abstractmethod
    def load(self, depth: int) -> tuple[str, ScalarType]:
        """A read from memory, and its type."""

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def pick(self, *options: T) -> T:
        return self.rng.choice(options)

    def either(self, *writers: Callable[[], str]) -> str:
        return self.rng.choice(writers)()

    def type(self, among: Sequence[ScalarType] = TYPES) -> ScalarType:
        among = [type for type in among if type in self.types]
        liked = [type for type in self.favourites if type in among]
        return self.rng.choice(liked if liked and self.chance(0.8) else among)

    @contextmanager
    def uniformly(self, uniform: bool) -> Iterator[None]:
        outer, self.uniform = self.uniform, self.uniform or uniform
        yield
        self.uniform = outer

    def visible(self) -> list[Variable]:
        return [v for v in self.variables if v.uniform or not self.uniform]

    def literal(self, type: ScalarType) -> str:
        if type is BOOL:
            return self.pick("True", "False")
        if self.chance(0.25):
            value = self.rng.choice(edge_values(type).tolist())
            return repr(value) if math.isfinite(value) else "-math.inf" if value < 0 else "math.inf"
        if type.is_float:
            return repr(self.pick(0.5, 2.0, -1.0, round(self.rng.uniform(-9, 9), 3)))
        return str(self.pick(self.rng.randint(max(type.min, -9), 17), 1 << self.rng.randrange(7)))

    def leaf(self, type: ScalarType, depth: int) -> str:
        visible = self.visible()
        if not visible or self.chance(0.08):
            return f"{type}({self.literal(type)})"
        found: ScalarType | None
        if self.chance(0.35):
            text, found = self.load(depth)
        else:
            alike = [variable for variable in visible if variable.type is type]
            chosen = self.rng.choice(alike if alike and self.chance(0.7) else visible)
            # Ids and indices have no width until they are given one.
            text, found = chosen.name, chosen.type if chosen.assignable else None
        return text if found is type else f"{type}({text})"

    def value(self, type: ScalarType, depth: int = 2) -> str:
        if depth <= 0 or self.chance(0.15):
            return self.leaf(type, depth - 1)
        with self.uniformly(self.chance(0.08)):
            if self.chance(0.12):
                return f"{type}({self.value(self.type(), depth - 1)})"
            if self.chance(0.12):
                return self._selection(type, depth - 1)
            kind = self._bool if type is BOOL else self._float if type.is_float else self._integer
            return kind(type, depth - 1)

    def small(self, below: int, depth: int = 1) -> str:
        """An i32 in range(below)."""
        known = [v.name for v in self.visible() if v.below and v.below <= below]
        if known and self.chance(0.4):
            return self.rng.choice(known)
        return self.either(
            lambda: f"i32({self.rng.randrange(below)})",
            lambda: f"({self.value(I32, depth)} % {below})",
            lambda: f"i32({self.value(U32, depth)} % {below})",
            lambda: f"({self.value(I32, depth)} & {(1 << below.bit_length() - 1) - 1})",
            lambda: f"min(max({self.value(I32, depth)}, 0), {below - 1})",
        )

    def condition(self, depth: int = 1) -> str:
        """A bool that is seldom constant."""
        return self.either(
            lambda: self.value(BOOL, depth + 1),
            lambda: f"({self.leaf(I32, 0)} % {self.pick(2, 3, 5, 37)} {self.pick('<', '>=')} 1)",
            lambda: f"({self.leaf(I32, 0)} {self.pick('<', '>')} {self.pick(1, 3, 5, 20, 70)})",
        )

    def _operand(self, type: ScalarType, depth: int) -> str:
        """Something that takes `type` when it is combined with a value of that type."""
        if self.chance(0.3):
            return f"({self.literal(type)})"
        narrower = [t for t in self.types if type.holds(t) or (type.is_float and not t.is_float)]
        return self.value(self.rng.choice(narrower) if self.chance(0.15) else type, depth)

    def _pair(self, type: ScalarType, depth: int) -> list[str]:
        pair = [self.value(type, depth), self._operand(type, depth)]
        return pair[::-1] if self.chance(0.25) else pair

    def _binary(self, operators: str, type: ScalarType, depth: int) -> str:
        left, right = self._pair(type, depth)
        return f"({left} {self.rng.choice(operators)} {right})"

    def _selection(self, type: ScalarType, depth: int) -> str:
        a, b = self.value(type, depth), self.value(type, depth)
        return self.either(
            lambda: f"({a} if {self.condition(depth - 1)} else {b})",
            lambda: f"({a} if {self.condition(depth - 1)} else {self.literal(type)})",
            lambda: f"({a} {self.pick('and', 'or')} {b})",
            lambda: f"{self.pick('min', 'max')}({a}, {b})",
            lambda: f"({a}, {b}, {self.leaf(type, 0)})[{self.small(3, 0)}]",
        )

    def _bool(self, type: ScalarType, depth: int) -> str:
        def compared() -> str:
            left = self.type()
            right = self.value(self.type(), depth) if self.chance(0.3) else self._operand(left, 0)
            return (
                f"{self.value(left, depth)} {self.pick('<', '<=', '>', '>=', '==', '!=')} {right}"
            )

        def joined() -> str:
            operator = self.pick("and", "or", "&", "|", "^")
            return f"{self.value(BOOL, depth)} {operator} {self.value(BOOL, depth)}"

        text = self.either(
            compared,
            compared,
            joined,
            lambda: f"{compared()} {self.pick('<', '!=')} {self.leaf(self.type(), 0)}",
            lambda: f"not {self.value(self.type(), depth)}",
            lambda: f"{self.value(self.type(INTEGERS), depth)} in (0, 1, 5, -3)",
        )
        return f"({text})"

    def _integer(self, type: ScalarType, depth: int) -> str:
        def count() -> str:
            return self.either(
                lambda: str(self.rng.randrange(type.bits + 1)),
                lambda: self.small(type.bits + 2, 0),
                lambda: self.value(self.type(INTEGERS), depth),
            )

        def divisor() -> str:
            if self.chance(0.5):
                return str(self.pick(1, 2, 3, 7, 8, 10, 100, *((-1, -4, -5) * type.is_signed)))
            text = self.value(type, depth)
            return text if self.quiet else self.pick(f"({text} | 1)", f"({text} or 3)")

        def reinterpreted() -> str:
            source = self.rng.choice([t for t in self.types if t.bits == type.bits])
            return f"vy.bitcast({type}, tame({self.value(source, depth)}))"

        if self.library and self.chance(0.05):
            if type is U32:
                return f"vy.random_u32({self.value(self.type(INTEGERS), 0)}, {self.leaf(I32, 0)})"
            return f"({self.value(type, depth)} ** {type}({self.small(9, 0)}))"
        if type is U8 and self.chance(0.1):
            table = ", ".join(
                [self.value(U8, 0), *(str(self.rng.randrange(256)) for _ in range(15))]
            )
            return f"vy.table_shuffle(({table}), {self.value(U8, depth)})"
        if self.chance(0.5):
            return self._binary("++--*&|^", type, depth)
        a = self.value(type, depth)
        return self.either(
            lambda: f"({a} {self.pick('//', '%')} {divisor()})",
            lambda: f"divmod({a}, {divisor()})[{self.pick(0, 1)}]",
            lambda: f"({a} {self.pick('<<', '>>')} {count()})",
            lambda: f"vy.{self.pick('rotl', 'rotr')}({a}, {count()})",
            lambda: f"{self.pick('-', '~', '+', 'abs')}({a})",
            lambda: f"vy.{self.pick('popcount', 'clz', 'ctz')}({a})",
            lambda: f"vy.mulhi({a}, {self._operand(type, depth)})",
            lambda: f"(({a}) ** {self.pick(0, 2, 3, 5)})",
            reinterpreted,
        )

    def _float(self, type: ScalarType, depth: int) -> str:
        if self.library and self.chance(0.15):
            return self._library_call(type, depth)
        if self.chance(0.6):
            return self._binary("++--**/", type, depth)
        a, signed = self.value(type, depth), SCALAR_TYPES[f"i{type.bits}"]
        return self.either(
            lambda: f"{self.pick('-', 'abs', 'math.fabs')}({a})",
            lambda: f"{self.pick('round', 'math.floor', 'math.ceil', 'math.trunc')}({a})",
            lambda: f"math.sqrt({self.pick('abs', 'abs', '')}({a}))",
            lambda: f"vy.fma({a}, {', '.join(self._pair(type, depth))})",
            lambda: f"(({a}) ** {self.pick(-1, 2, 3)})",
            lambda: f"vy.bitcast({type}, {self.value(type.unsigned, depth)})",
            lambda: f"{type}({self.value(signed, depth)} / {self._operand(signed, depth)})",
        )

    def _library_call(self, type: ScalarType, depth: int) -> str:
        a, b = self.value(type, depth), self.value(type, 0)
        unary = f"math.{self.rng.choice(UNARY_MATH.split())}({a})"
        drawn = self.pick("f32", "normal") if type is F32 else "f64"
        return self.pick(
            unary,
            unary,
            f"math.{self.rng.choice(BINARY_MATH.split())}({a}, {b})",
            f"({a} {self.pick('//', '%', '**')} {b})",
            f"math.copysign({a}, tame({b}))",
            f"math.ldexp({a}, {self.small(40, 0)} - 20)",
            f"{type}(math.{self.pick('isnan', 'isinf', 'isfinite')}({a}))",
            f"({a} * vy.random_{drawn}(7, {self.leaf(I32, 0)}))",
        )
