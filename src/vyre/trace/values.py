"""The stand-ins for arrays and numbers whose values only the running program will know.

A complex value has two parts, and any other has one. That of a small float is an f32, so whatever
makes a stand-in of parts takes `like`, whose dtype it keeps if that is a small float. Operators,
methods and NumPy's functions all lead through the table of dispatch.py to the library.
"""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from vyre.array import primitives as p
from vyre.array.nodes import Const, Value
from vyre.array.sizes import Shape, Size, SizeLike, product
from vyre.array.views import IndexMap
from vyre.errors import Code, brief
from vyre.ir import small_floats
from vyre.ir.types import BY_DTYPE, F32, I64, ScalarType
from vyre.runtime import pytorch
from vyre.runtime.arguments import holds_numbers
from vyre.runtime.device import Array as Resident
from vyre.trace import dispatch
from vyre.trace.current import current
from vyre.trace.memory import Window
from vyre.trace.recording import now
from vyre.trace.refusals import Missing, bad_type, bad_value, missing, unsupported

HANDING_OVER = "handing an array to code that vyre cannot follow"
DType = np.dtype[Any]
PYTHON_TYPES: dict[str, type] = {"b": bool, "i": int, "f": float, "c": complex}


def checked_dtype(given: Any) -> DType:
    dtype: DType = np.dtype(given)
    if not holds_numbers(dtype):
        raise unsupported(f"the type {dtype}", "use bools, integers, or floats of 16 to 64 bits.")
    return dtype


def element_of(dtype: DType) -> ScalarType:
    """The type of each part."""
    if small_floats.name_of(dtype):
        return F32
    return BY_DTYPE[np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype]


def small_dtype(like: Any) -> DType | None:
    """`like` or its dtype, if that is f16 or bf16."""
    dtype = getattr(like, "dtype", like)
    return dtype if dtype is not None and small_floats.name_of(dtype) else None


def _dtype_of(elements: Sequence[Value], small: DType | None) -> DType:
    dtype = elements[0].element.dtype if small is None else small
    return np.dtype(f"c{dtype.itemsize * 2}") if len(elements) == 2 else dtype


class Traced:
    """An array or a number of a program that is being traced."""

    dtype: DType
    is_weak = False  # Whether it is a number of Python's rather than NumPy's.

    @property
    def lengths(self) -> Shape:
        return ()

    @property
    def parts(self) -> tuple[Value, ...]:
        raise NotImplementedError

    @property
    def value(self) -> Value:
        (value,) = self.parts
        return value

    @property
    def kind(self) -> str:
        return small_floats.kind_of(self.dtype)

    @property
    def ndim(self) -> int:
        return len(self.lengths)

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(map(integer, self.lengths))

    @property
    def size(self) -> Any:
        return integer(product(self.lengths))

    @property
    def python_type(self) -> type:
        """The type that the value has when NumPy runs the function."""
        if isinstance(self, Array):
            return np.ndarray
        return PYTHON_TYPES[self.kind] if self.is_weak else self.dtype.type

    def specialised(self) -> Any:
        """The number itself. The program is then only for inputs that give this number."""
        if self.lengths:
            if any(length.constant not in (None, 1) for length in self.lengths):
                raise bad_value("an array of several elements is used as one number", _REDUCE)
            return self.item().specialised()
        numbers = [current().specialise(part) for part in self.parts]
        number = complex(*numbers) if self.kind == "c" else numbers[0]
        return number if self.is_weak else self.dtype.type(number)

    def __repr__(self) -> str:
        return f"<traced {self.dtype}{list(self.lengths) or ''}>"

    def __getattr__(self, name: str) -> Any:
        if name in dispatch.PROPERTIES:
            return dispatch.PROPERTIES[name](self)
        if name in dispatch.METHODS:
            return partial(run, dispatch.METHODS[name], name, self)
        if not name.startswith("_") and hasattr(self.python_type, name):
            raise missing(f"{dispatch.title(self.python_type)}.{name}")
        raise AttributeError(f"{self.python_type.__name__!r} object has no attribute {name!r}")

    def __bool__(self) -> bool:
        return bool(traced(self if self.kind == "b" else call(bool, self)).specialised())

    def __index__(self) -> int:
        if self.kind not in "iu" and self.python_type is not bool:
            raise bad_type(f"{self.dtype} cannot be used as an integer", "convert it with int().")
        return int(self.specialised())

    def __int__(self) -> int:
        return int(self.specialised())

    def __float__(self) -> float:
        return float(self.specialised())

    def __complex__(self) -> complex:
        return complex(self.specialised())

    def __str__(self) -> str:
        return str(self.specialised())

    def __format__(self, spec: str) -> str:
        return format(self.specialised(), spec)

    def __array__(self, *args: Any, **keywords: Any) -> Any:
        if isinstance(self, Scalar):  # Python's own call of np.float32(n) asks for this.
            return np.asarray(self.specialised(), *args, **keywords)
        raise unsupported(HANDING_OVER)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **keywords: Any) -> Any:
        return call(ufunc if method == "__call__" else getattr(ufunc, method), *args, **keywords)

    def __array_function__(self, function: Any, _: Any, args: Any, keywords: Any) -> Any:
        return call(function, *args, **keywords)

    def __getitem__(self, key: Any) -> Any:
        return call(operator.getitem, self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        call(operator.setitem, self, key, value)

    def __copy__(self) -> Any:
        return call(np.copy, self) if isinstance(self, Array) else self

    def __deepcopy__(self, _: Any) -> Any:
        return self.__copy__()


_REDUCE = "use .any(), .all() or np.where, or pick one element."


class Scalar(Traced):
    """A NumPy scalar or a Python number. A Python integer is kept as a size."""

    options: Sequence[Any] = ()  # See mixed.py.

    def __init__(
        self, parts: Sequence[Value] | Size, is_weak: bool = False, like: Any = None
    ) -> None:
        self.held = parts if isinstance(parts, Size) else tuple(parts)
        self.dtype = I64.dtype if isinstance(parts, Size) else _dtype_of(parts, small_dtype(like))
        self.is_weak = is_weak
        self.born = now()

    def as_cell(self) -> Any:
        """Turn into an array with no axes, for a kernel or `s[...] = value` to write.

        NumPy would refuse, but a `while_loop` keeps its flag and its totals in this way.
        """
        if self.is_weak:
            raise bad_type("a Python number cannot be written in place", "use vy.zeros((), dtype).")
        born, cell = self.born, new_array(self.parts, self)
        for storage, _ in cell.windows:
            storage.born = born
        for scope in current().scopes:
            scope.is_spoilt |= scope.born > born
        self.__class__, self.__dict__ = Array, vars(cell) | {"born": born}  # type: ignore[assignment]
        return self

    def __setitem__(self, key: Any, value: Any) -> None:
        self.as_cell()[key] = value

    @property
    def parts(self) -> tuple[Value, ...]:
        if isinstance(self.held, Size):
            return (current().scalar(current().facts.normal(self.held)),)
        return self.held

    def __hash__(self) -> int:
        return hash(self.specialised())

    __iter__ = None


class Array(Traced):
    def __init__(self, windows: Sequence[Window], is_writeable: bool = True) -> None:
        self.windows = tuple(windows)
        self.dtype = _dtype_of(
            [window.storage.value for window in windows], windows[0].storage.small
        )
        self.is_writeable = is_writeable
        self.born = now()
        for storage, _ in self.windows:
            storage.is_complex |= len(windows) == 2

    @property
    def lengths(self) -> Shape:
        return tuple(map(current().facts.normal, self.windows[0].map.shape))

    @property
    def parts(self) -> tuple[Value, ...]:
        """The elements as they are now, in the shape `lengths`."""
        equal = current().facts.equal
        return tuple(Window(s, map.substitute(equal)).read() for s, map in self.windows)

    @property
    def has_gaps(self) -> bool:
        """Whether this is one part of a complex array, so the other lies between its elements."""
        return self.kind != "c" and self.windows[0].storage.is_complex

    @property
    def is_dense(self) -> bool:
        """Whether NumPy is sure to call it C-contiguous."""
        return self.windows[0].is_dense and not self.has_gaps

    def viewed(self, map: IndexMap, is_writeable: bool = True) -> Array:
        windows = [window.then(map) for window in self.windows]
        return Array(windows, is_writeable and self.is_writeable)

    def check_writeable(self) -> None:
        if not self.is_writeable:
            raise bad_value("this array is a read-only view", "write to a copy of it.")

    def write(self, parts: Sequence[Value]) -> None:
        self.check_writeable()
        for (storage, map), part in zip(self.windows, parts, strict=True):
            Window(storage, IndexMap(part.shape or map.shape, map.indices)).write(part)

    def __len__(self) -> int:
        return operator.index(call(len, self))

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(len(self)))

    __hash__ = None  # type: ignore[assignment]


class Flat(Array):
    """`x.flat`, which writes through to `x` whatever its layout, and gives copies."""


class Listed:
    """The base of lists.List, for the library that it is built on."""

    python_type = list
    count: Any

    def as_array(self) -> Any:
        raise NotImplementedError


def _define_operators() -> None:
    def forward(function: Any, *operands: Any) -> Any:
        return call(function, *operands) if all(map(is_operand, operands)) else NotImplemented

    def define(name: str, function: Any, is_reflected: bool = False) -> None:
        def method(*operands: Any) -> Any:
            return forward(function, *(operands[::-1] if is_reflected else operands))

        setattr(
            Array if name.startswith("i") and name != "invert" else Traced, f"__{name}__", method
        )

    for name in "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split():
        define(name, getattr(operator, f"__{name}__"))
        define(f"r{name}", getattr(operator, f"__{name}__"), is_reflected=True)
        define(f"i{name}", getattr(operator, f"__i{name}__"))
    for name in "lt le gt ge eq ne neg pos abs invert".split():
        define(name, getattr(operator, name))


_define_operators()


def is_operand(item: object) -> bool:
    is_numpys = isinstance(item, Traced | np.generic | np.ndarray | Resident)
    is_sequence = isinstance(item, list | tuple | range)
    return is_numpys or is_number(item) or is_sequence or pytorch.is_tensor(item)


def call(function: Any, /, *args: Any, **keywords: Any) -> Any:
    """`function(*args)` as a step of the program, for a function such as `min` or `np.arange`."""
    implementation = dispatch.implementation_of(function)
    if implementation is None:
        raise missing(dispatch.title(function))
    return run(implementation, function, *args, **keywords)


def run(implementation: Callable[..., Any], function: Any, /, *args: Any, **keywords: Any) -> Any:
    """What all the library's functions share: `out`, errors in arguments, and memory order."""
    # An index is the same whatever its type, and a branch would lose which view it makes.
    indices = 2 if function in (operator.getitem, operator.setitem) else 3 * (function is range)
    for k, arg in enumerate(args):
        if isinstance(arg, Scalar) and arg.options and k >= indices:
            use = partial(_run_with, implementation, function, args, keywords, k)
            return arg.given_to(function, args, use)
    start = now()
    keywords = {k: v for k, v in keywords.items() if not _says_nothing(k, v)}
    out = keywords.pop("out") if "out" in keywords and not _takes_out(implementation) else None
    try:
        result = implementation(*args, **keywords)
    except TypeError:
        try:
            inspect.signature(implementation).bind(*args, **keywords)
        except TypeError as error:
            if named := _with_keywords(function, args, keywords):
                return run(implementation, function, *args[:-1], **named)
            name = function if isinstance(function, str) else dispatch.title(function)
            message = f"this call of {name} is not supported in a program: {error}"
            raise Missing(
                Code.BAD_CALL, message, "pass options by keyword, or leave that one out."
            ) from None
        raise
    if out is not None:
        call(np.copyto, out, result)
        return out
    if isinstance(result, Scalar) and args and result is args[0]:  # It may yet become a cell.
        return Scalar(result.held, result.is_weak, result)
    if isinstance(result, Array) and result.ndim > 1 and result.windows[0].storage.born > start:
        order = getattr(implementation, "is_row_major", None)
        if order is None:
            order = result.windows[0].storage.is_row_major and _are_row_major(args)
        _lay_out(result, order)
    return result


def _run_with(
    implementation: Any, function: Any, args: Sequence[Any], keywords: Any, k: int, arg: Any
) -> Any:
    return run(implementation, function, *args[:k], traced(arg), *args[k + 1 :], **keywords)


def _says_nothing(keyword: str, value: Any) -> bool:
    """Every array of a program is a plain one, and is on the program's device."""
    return keyword == "subok" or (keyword == "device" and value in (None, "cpu"))


def _with_keywords(function: Any, args: Sequence[Any], keywords: Any) -> dict[str, Any] | None:
    """The keywords, with the last argument too, under NumPy's name for it."""
    try:
        function = getattr(np.ndarray, function) if isinstance(function, str) else function
        parameter = list(inspect.signature(function).parameters.values())[len(args) - 1]
    except (TypeError, ValueError, IndexError, AttributeError):
        return None
    if not args or parameter.default is parameter.empty or parameter.name in keywords:
        return None
    return {**keywords, parameter.name: args[-1]}


def _takes_out(implementation: Callable[..., Any]) -> bool:
    return "out" in inspect.signature(implementation).parameters


def _are_row_major(items: Sequence[Any]) -> bool:
    return all(
        _are_row_major(item) if isinstance(item, list | tuple) else item.windows[0].is_row_major
        for item in items
        if isinstance(item, list | tuple | Array)
    )


def _lay_out(array: Array, is_row_major: bool) -> None:
    """How the library came by a new array says nothing of how NumPy would lay it out."""
    if not array.windows[0].is_whole:
        array.windows = new_array(array.parts, array).windows
        array.is_writeable = True
    for storage, _ in array.windows:
        storage.is_row_major = is_row_major


def ordered(is_row_major: bool) -> Callable[[dispatch.F], dispatch.F]:
    """Marks a function whose new array is in C order, or may not be, whatever its operands."""

    def mark(implementation: dispatch.F) -> dispatch.F:
        implementation.is_row_major = is_row_major  # type: ignore[attr-defined]
        return implementation

    return mark


def new_array(parts: Sequence[Value], like: Any = None) -> Array:
    windows = [Window.onto(part) for part in parts]
    windows[0].storage.small = small_dtype(like)
    return Array(windows)


def wrap(*parts: Value, like: Any = None) -> Any:
    """A result as NumPy gives it: a scalar if it has no axes."""
    return new_array(parts, like) if parts[0].shape else Scalar(parts, like=like)


def integer(value: SizeLike) -> Any:
    """A size as a Python integer, traced or not."""
    value = current().facts.normal(value)
    return Scalar(value, is_weak=True) if value.constant is None else value.constant


def python_number(*parts: Value) -> Any:
    """A Python number, traced or not."""
    if parts[0].element is I64:
        return integer(p.size_of(parts[0]))
    numbers = [part.value for part in parts if isinstance(part, Const)]
    if len(numbers) < len(parts):
        return Scalar(parts, is_weak=True)
    return complex(*numbers) if len(parts) == 2 else numbers[0]


def constant(number: Any, dtype: DType, is_weak: bool = False) -> Scalar:
    if name := small_floats.name_of(dtype):
        nearest = small_floats.rounded(name, np.float64(number)).item()
        return Scalar([Const(F32, nearest)], like=dtype)
    parts = (number.real, number.imag) if dtype.kind == "c" else (number,)
    return Scalar([Const(element_of(dtype), part) for part in parts], is_weak)


def literal(data: np.ndarray[Any, Any]) -> Array:
    """A new array whose elements are constants of the program."""
    parts = [data.real, data.imag] if checked_dtype(data.dtype).kind == "c" else [data]
    if not data.ndim:
        return new_array(constant(data[()], data.dtype).parts, data)
    literals = (p.Literal.of(np.asarray(part, element_of(data.dtype).dtype)) for part in parts)
    return new_array([current().emit(p.CONSTANT, attr=each) for each in literals], data)


def is_number(item: object) -> bool:
    if isinstance(item, Scalar | int | float | complex | np.number | np.bool_):
        return True
    return isinstance(item, np.generic) and small_dtype(item) is not None


def traced(item: Any) -> Any:
    """Any operand as a stand-in."""
    if isinstance(item, Traced):
        return item
    if isinstance(item, np.ndarray | Resident):
        return current().capture(item)
    if isinstance(item, Listed):
        return item.as_array()
    if isinstance(item, np.generic):
        return constant(item, checked_dtype(item.dtype))
    if isinstance(item, int) and not I64.min <= item <= I64.max:
        if not 0 <= item < 2**64:
            raise unsupported(f"{brief(item)}, which needs more than 64 bits,", "make it a float.")
        return constant(item, np.dtype(np.uint64))
    for kind in PYTHON_TYPES.values():
        if isinstance(item, kind):
            return constant(item, np.dtype(kind), is_weak=True)
    if pytorch.is_tensor(item):
        raise unsupported("a captured tensor", "pass it as an argument.")
    return call(np.array, item)
