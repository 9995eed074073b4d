"""Programs of the array IR, and records that hold them, as JSON values and back.

Annotations say what each value is, so a dataclass or a NamedTuple needs no code here, and nor does
a new primitive: its attribute has the type that its rule declares. The names of those classes and
of their fields are therefore part of the file format.

Decoding builds only what an annotation asks for. Each operation is made by its primitive's rule,
and each program is then verified.
"""

from __future__ import annotations

import collections
import dataclasses
import enum
import inspect
import re
from collections.abc import Hashable, Mapping, Sequence
from functools import cache, lru_cache, reduce
from types import NoneType, SimpleNamespace, UnionType
from typing import Any, Generic, NamedTuple, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np

from vyre.array import primitives as p
from vyre.array import sizes
from vyre.array.functions import FUNCTIONS, Function
from vyre.array.nodes import PRIMITIVES, Const, Op, Primitive, Program, Region, Type, Value
from vyre.array.sizes import Call, Placeholder, Size, Symbol
from vyre.array.verifier import verify
from vyre.artifact.records import Invalid, Record, entry, need, typed, within
from vyre.dispatch import trees
from vyre.errors import Location, brief
from vyre.ir import small_floats
from vyre.ir.limits import MAX_NAME, MAX_NESTING, weight
from vyre.ir.nodes import Kernel
from vyre.ir.printer import to_placed_text
from vyre.ir.rules import Mismatch
from vyre.ir.types import BOOL, SCALAR_TYPES, ScalarType

T = TypeVar("T", bound=Hashable)

MAX_RANK = 64  # NumPy's.
MAX_TERMS = 1024  # Of a size, and factors of a term.
MAX_INTEGER_BITS = 8192
MAX_OPERATIONS = 2_000_000  # In the kernels of a program, counting each use.

_DTYPES: dict[str, np.dtype[Any]] = {name: type.dtype for name, type in SCALAR_TYPES.items()}
_DTYPES |= {"c64": np.dtype(np.complex64), "c128": np.dtype(np.complex128), "f16": small_floats.F16}
_PYTHON = {kind.__name__: kind for kind in (bool, int, float, complex)}
_CONTAINERS = tuple, list, dict, slice, collections.OrderedDict, SimpleNamespace
# What is written as its name.
_NAMED: dict[Any, Mapping[str, Any]] = {
    ScalarType: SCALAR_TYPES,
    Function: FUNCTIONS,
    np.dtype: _DTYPES,
    type: {name: dtype.type for name, dtype in _DTYPES.items()}
    | {f"python {name}": kind for name, kind in _PYTHON.items()},
}


class Table(Generic[T]):
    """Numbers things in the order in which they are first met."""

    def __init__(self) -> None:
        self.numbers: dict[T, int] = {}

    def __getitem__(self, item: T) -> int:
        return self.numbers.setdefault(item, len(self.numbers))


class Tables(NamedTuple):
    """What a document refers to by number."""

    kernels: Sequence[Kernel]
    places: Sequence[Location]
    parts: Sequence[bytes]


class _Field(NamedTuple):
    hint: Any
    is_needed: bool


@cache
def _fields(record: type) -> dict[str, _Field]:
    hints, parameters = get_type_hints(record), inspect.signature(record).parameters
    return {name: _Field(hints[name], p.default is p.empty) for name, p in parameters.items()}


@cache
def _attribute(primitive: Primitive) -> Any:
    return get_type_hints(primitive.rule)[list(inspect.signature(primitive.rule).parameters)[1]]


@cache
def _choices(hint: Any) -> dict[str, Any]:
    """The members of a union, or the records that derive from a class."""
    if get_origin(hint) in (Union, UnionType):
        return {(get_origin(each) or each).__name__: each for each in get_args(hint)}
    is_base = isinstance(hint, type) and not (dataclasses.is_dataclass(hint) or hint is Symbol)
    found = type.__subclasses__(hint) if is_base and hint.__module__.startswith("vyre.") else ()
    return {each.__name__: each for each in found if dataclasses.is_dataclass(each)}


def _item_hints(hint: Any, count: int) -> Sequence[Any]:
    args = get_args(hint)
    return args if get_origin(hint) is tuple and ... not in args else args[:1] * count


def _bf16() -> np.dtype[Any]:
    try:
        return small_floats.dtype_of("bf16")
    except ImportError:
        raise Invalid("it uses bf16, which needs the package ml_dtypes") from None


def _name_of(value: Any, names: Mapping[str, Any]) -> str:
    found = (name for name, known in names.items() if known is value or known == value)
    if (name := next(found, None)) is None:
        raise Invalid(f"a file cannot hold {brief(value)}")
    return name


@lru_cache(maxsize=256)
def _namedtuple(name: str, fields: tuple[str, ...]) -> Any:
    """Stands in for a class of the program's source. Its instances can be pickled."""

    def reduced(self: Any) -> tuple[Any, ...]:
        return _named_items, (name, fields, tuple(self))

    make: Any = collections.namedtuple
    return type(name, (make(name, fields, rename=True),), {"__slots__": (), "__reduce__": reduced})


def _named_items(name: str, fields: tuple[str, ...], items: tuple[Any, ...]) -> Any:
    return _namedtuple(name, fields)(*items)


class Writer:
    def __init__(self) -> None:
        self.places, self.parts = Table[Location](), Table[bytes]()
        # By its text, in which a line is the number of a place.
        self.kernels: dict[str, tuple[int, Kernel]] = {}
        self.kernel = cache(self._kernel)
        self._values: dict[Symbol, int] = {}

    @property
    def tables(self) -> Tables:
        kernels = [kernel for _, kernel in self.kernels.values()]
        return Tables(kernels, list(self.places.numbers), list(self.parts.numbers))

    def _kernel(self, kernel: Kernel) -> int:
        text = to_placed_text(kernel, lambda place: f' @ ["", {self.places[place]}]')
        return self.kernels.setdefault(text, (len(self.kernels), kernel))[0]

    def write(self, value: Any, hint: Any) -> Any:
        origin = get_origin(hint) or hint
        if hint in (NoneType, bool, int, str):
            return value if hint is NoneType else hint(value)
        if origin in (np.dtype, type) and small_floats.name_of(np.dtype(value)) == "bf16":
            return "bf16"
        if origin in _NAMED:
            return _name_of(value, _NAMED[origin])
        if hint in (Location, bytes):
            return (self.parts if hint is bytes else self.places)[value]
        if hint in _OWN:
            return getattr(self, _OWN[hint])(value)
        if origin in (tuple, Sequence):
            return list(map(self.write, value, _item_hints(hint, len(value))))
        if origin is Mapping:
            return {key: self.write(value[key], get_args(hint)[1]) for key in sorted(value)}
        if choices := _choices(hint):
            return self.choice(value, choices)
        if isinstance(value, enum.Enum):
            return value.value
        return {key: self.write(getattr(value, key), f.hint) for key, f in _fields(hint).items()}

    def choice(self, value: Any, choices: Mapping[str, Any]) -> Any:
        hints = {name: hint for name, hint in choices.items() if hint is not NoneType}
        if value is None or len(hints) == 1:
            return None if value is None else self.write(value, *hints.values())
        name = next(k for k, hint in hints.items() if isinstance(value, get_origin(hint) or hint))
        return [name, self.write(value, hints[name])]

    def plain(self, value: Any) -> Any:
        """JSON's own numbers lack NaN and the infinities, and many readers round a large one."""
        kind = type(value)
        if value is None or kind in (bool, str):
            return value
        if kind is int:
            need(
                value.bit_length() <= MAX_INTEGER_BITS,
                f"an integer has over {MAX_INTEGER_BITS} bits",
            )
            return ["int", f"{value:x}"]
        if kind in (float, complex) or isinstance(value, np.generic):
            name = kind.__name__ if kind in (float, complex) else self.write(value.dtype, np.dtype)
            return [name, np.asarray(value).tobytes().hex()]
        if kind in (tuple, range):
            items = value if kind is tuple else (value.start, value.stop, value.step)
            return [kind.__name__, list(map(self.plain, items))]
        if isinstance(value, np.dtype):
            return ["dtype", self.write(value, np.dtype)]
        need(isinstance(value, type), f"a file cannot hold {brief(value)}")
        return ["type", self.write(value, type)]

    def container(self, kind: trees.Kind) -> Any:
        """A class of the user's is known by its name."""
        keys = kind.keys if isinstance(kind.keys, int) else list(map(self.plain, kind.keys))
        if hasattr(kind.type, "_fields"):
            return {"type": "namedtuple", "name": kind.type.__name__, "keys": kind.type._fields}
        known = kind.type if kind.type in _CONTAINERS else SimpleNamespace
        return {"type": known.__name__, "keys": keys}

    def symbol(self, symbol: Symbol) -> Any:
        if isinstance(symbol, Const):
            return [symbol.element.name, symbol.data.tobytes().hex()]
        return repr(symbol) if isinstance(symbol, Placeholder) else self._values[symbol]

    def size(self, size: Size) -> Any:
        def atom(atom: sizes.Atom) -> Any:
            if isinstance(atom, Call):
                return [atom.function, self.size(atom.left), self.size(atom.right)]
            return self.symbol(atom)

        if size.constant is not None:
            return size.constant
        return [[factor, *map(atom, monomial)] for monomial, factor in size.ordered]

    def program(self, program: Program) -> Any:
        """Values are numbered as they are defined: the inputs' sizes, then each as it comes."""
        self._values = {symbol: k for k, symbol in enumerate(program.dimensions)}
        return {
            "name": program.name,
            "sizes": [symbol.name for symbol in program.dimensions],
            "body": self.region(program.body),
            "writes": list(program.writes),
            "requires": list(map(self.size, program.requires)),
        }

    def define(self, values: Sequence[Value]) -> list[str]:
        for value in values:
            self._values[value] = len(self._values)
        return [value.name for value in values]

    def region(self, region: Region) -> Any:
        return {
            "names": self.define(region.params),
            "types": [self.write(param.type, Type) for param in region.params],
            "ops": list(map(self.operation, region.ops)),
            "yields": list(map(self.symbol, region.yields)),
        }

    def operation(self, op: Op) -> Any:
        fields = {
            "op": op.primitive.name,
            "args": list(map(self.symbol, op.args)),
            "attr": self.write(op.attr, _attribute(op.primitive)),
            "regions": list(map(self.region, op.regions)),
            "place": op.location and self.places[op.location],
            "names": names if any(names := self.define(op.results)) else None,
        }
        return {key: value for key, value in fields.items() if value not in (None, [])}


_OWN: dict[Any, str] = {Any: "plain", float: "plain", trees.Kind: "container"}
_OWN |= {Kernel: "kernel", Symbol: "symbol", Size: "size", Program: "program"}


class Reader:
    """Raises Invalid, or the error of a program that is not valid."""

    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self._values: list[Value] = []
        self._depth = self._operations = 0

    def read(self, data: Any, hint: Any, what: str = "a value") -> Any:
        origin = get_origin(hint) or hint
        if hint in (NoneType, bool, int, str):
            return typed(data, hint, what)
        if origin in (np.dtype, type) and data == "bf16":
            return _bf16() if origin is np.dtype else _bf16().type
        if origin in _NAMED:
            return Record({"name": data}, what).one_of("name", _NAMED[origin])
        if hint is Location:
            return entry(self.tables.places, data, "a place")
        if hint is bytes:
            return entry(self.tables.parts, data, "a part")
        if hint in _OWN:
            return getattr(self, _OWN[hint])(data)
        if origin in (tuple, Sequence):
            hints = _item_hints(hint, len(typed(data, list, what)))
            need(len(hints) == len(data), f"{what} does not have {len(hints)} items")
            return tuple([self.read(*pair, what) for pair in zip(data, hints, strict=True)])
        if origin is Mapping:
            items = typed(data, dict, what).items()
            return {key: self.read(item, get_args(hint)[1], what) for key, item in items}
        if choices := _choices(hint):
            return self.choice(data, choices, what)
        if issubclass(hint, enum.Enum):
            return Record({"name": data}, what).one_of("name", {each.value: each for each in hint})
        given = typed(data, dict, what)
        fields = {key: f.hint for key, f in _fields(hint).items() if f.is_needed or key in given}
        return hint(**{k: self.read(given.get(k), each, f'"{k}"') for k, each in fields.items()})

    def choice(self, data: Any, choices: Mapping[str, Any], what: str) -> Any:
        hints = {name: hint for name, hint in choices.items() if hint is not NoneType}
        if data is None and len(hints) < len(choices):
            return None
        if len(hints) == 1:
            return self.read(data, next(iter(hints.values())), what)
        match data:
            case [str(name), inner] if name in hints:
                return self.read(inner, hints[name], what)
        raise Invalid(f"{what} is of an unknown kind")

    def kernel(self, data: Any) -> Kernel:
        kernel = entry(self.tables.kernels, data, "a kernel")
        self._operations += sum(map(weight, kernel.body.walk()))
        need(self._operations <= MAX_OPERATIONS, f"it has over {MAX_OPERATIONS:,} operations")
        return kernel

    def plain(self, data: Any) -> Any:
        match data:
            case None | bool() | str():
                return data
            case ["int", str(text)] if re.fullmatch("-?[0-9a-f]+", text):
                number = int(text, 16)
                need(
                    number.bit_length() <= MAX_INTEGER_BITS,
                    f"an integer has over {MAX_INTEGER_BITS} bits",
                )
                return number
            case ["tuple" | "range" as name, list(items)]:
                items = list(map(self.plain, items))
                return tuple(items) if name == "tuple" else range(*items)
            case ["dtype" | "type" as name, inner]:
                return self.read(inner, np.dtype if name == "dtype" else type)
            case ["float" | "complex" as name, text]:
                return _number(np.dtype(name), text).item()
            case [name, text]:
                return _number(self.read(name, np.dtype), text)
        raise Invalid("a constant is of an unknown kind")

    def container(self, data: Any) -> trees.Kind:
        record = Record(data, "a container")
        if record.get("type", str) == "namedtuple":
            name, keys = record.get("name", str), record.each("keys", str)
            return trees.Kind(_namedtuple(name, keys), len(keys))
        kind = record.one_of("type", {each.__name__: each for each in _CONTAINERS})
        if kind in (tuple, list, slice):
            return trees.Kind(kind, record.get("keys", int))
        return trees.Kind(kind, tuple(map(self.plain, record.get("keys", list))))

    def symbol(self, data: Any) -> Symbol:
        if isinstance(data, str):
            need(re.fullmatch("[ir][0-9]{1,5}", data), "a size has an unknown symbol")
            return (sizes.axis if data[0] == "i" else sizes.result)(int(data[1:]))
        return entry(self._values, data, "a value")

    def value(self, data: Any) -> Value:
        if isinstance(data, list) and len(data) == 2:
            element = self.read(data[0], ScalarType)
            return Const(element, _number(element.dtype, data[1]).item())
        return entry(self._values, data, "a value")

    def size(self, data: Any) -> Size:
        def atom(data: Any) -> Size:
            match data:
                case ["floordiv" | "min" | "max" | "lt" as function, left, right]:
                    return sizes.apply(function, self.size(left), self.size(right))
            return sizes.size(self.symbol(data))

        def times(a: Size, b: Size) -> Size:
            need(len(a.terms) * len(b.terms) <= MAX_TERMS, f"a size has over {MAX_TERMS:,} terms")
            return a * b

        if type(data) is int:
            return sizes.size(data)
        need(len(typed(data, list, "a size")) <= MAX_TERMS, f"a size has over {MAX_TERMS:,} terms")
        total = sizes.ZERO
        for term in data:
            need(0 < len(typed(term, list, "a term")) <= MAX_TERMS, "a term is empty or too long")
            total += reduce(times, map(atom, term[1:]), sizes.size(typed(term[0], int, "a factor")))
        return total

    def program(self, data: Any) -> Program:
        record, self._operations = Record(data, "a program"), 0
        self._values = [
            Value(Type(SCALAR_TYPES["i64"]), name) for name in record.each("sizes", str)
        ]
        body, requires = self.region(record.record("body")), record.get("requires", list)
        name, writes = record.get("name", str), record.each("writes", int)
        program = Program(name, body, writes, tuple(map(self.size, requires)))
        longest = max(map(len, [name, *(value.name for value in self._values)]))
        need(longest <= MAX_NAME, f"a name has over {MAX_NAME} characters")
        need(all(v.rank <= MAX_RANK for v in self._values), f"an array has over {MAX_RANK} axes")
        verify(program)
        return program

    def region(self, record: Record) -> Region:
        need(self._depth <= MAX_NESTING, f"its loops and branches nest over {MAX_NESTING} deep")
        self._depth += 1
        # The type of one parameter may mention another.
        params = tuple(Value(Type(BOOL), name) for name in record.each("names", str))
        self._values += params
        types = self.read(record.fields.get("types"), tuple[Type, ...], '"types"')
        need(len(types) == len(params), "a region's names do not match its types")
        for param, type in zip(params, types, strict=True):
            param.type = type
        ops = list(map(self.operation, record.records("ops")))
        self._depth -= 1
        return Region(params, ops, tuple(map(self.value, record.get("yields", list))))

    def operation(self, record: Record) -> Op:
        primitive, fields = record.one_of("op", PRIMITIVES), record.fields
        args = list(map(self.value, typed(fields.get("args", []), list, '"args"')))
        hint = _attribute(primitive)
        attr = fields.get("attr", [] if get_origin(hint) is tuple else None)
        with within(f"a {primitive}"):
            attr = self.read(attr, hint, "the attribute")
        if isinstance(attr, p.Literal):
            _elements(attr.element.dtype, attr.data, attr.shape)
        regions = list(map(self.region, record.records("regions") if record.has("regions") else ()))
        place = self.read(fields.get("place"), Location | None)
        try:
            op = Op(primitive, args, attr, regions, place)
        except Mismatch as mismatch:
            raise Invalid(f"a {primitive} {mismatch}") from None
        for value, name in zip(
            op.results, record.each("names", str) if record.has("names") else (), strict=False
        ):
            value.name = name
        self._values += op.results
        return op


def _elements(dtype: np.dtype[Any], data: bytes, shape: tuple[int, ...]) -> Any:
    is_whole = min(shape, default=0) >= 0 and len(data) == reduce(
        int.__mul__, shape, dtype.itemsize
    )
    need(is_whole, "a constant does not have the bytes of its type")
    need(dtype.kind != "b" or not data.translate(None, b"\0\1"), "a bool is neither 0 nor 1")
    return np.frombuffer(data, dtype).reshape(shape)


def _number(dtype: np.dtype[Any], text: Any) -> Any:
    need(
        re.fullmatch("([0-9a-f]{2})*", typed(text, str, "a number")),
        "a number is not in hexadecimal",
    )
    return _elements(dtype, bytes.fromhex(text), ())[()]
