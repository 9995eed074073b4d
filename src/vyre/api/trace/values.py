"""What a program's function receives in place of arrays and numbers."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from vyre.api.trace import numpy_calls
from vyre.errors import Code, CompileError
from vyre.ir.types import ScalarType
from vyre.planner.graph import Tensor

if TYPE_CHECKING:
    from vyre.api.tracer import Tracer


def _operator(name: str, reflected: bool = False) -> Callable[..., Any]:
    def method(self: Traced, *others: Any) -> Any:
        if len(others) > 1:
            self.refuse("pow() takes no modulus inside a program", "write it as a kernel.")
        operands = (*others, self) if reflected else (self, *others)
        return self.tracer.apply(name, operands)

    return method


def _pair(name: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _operator(name), _operator(name, reflected=True)


def _in_place(name: str) -> Callable[..., Any]:
    return lambda self, other: self.tracer.apply(name, (self, other), into=self)


def _method(name: str) -> Callable[..., Any]:
    def method(self: Traced, *args: Any, **options: Any) -> Any:
        return numpy_calls.call(self.tracer, name, (self, *args), options)

    return method


class Traced:
    """A value that is known only when the program runs. `number` is its place in the graph."""

    def __init__(self, tracer: Tracer, number: int) -> None:
        self.tracer = tracer
        self.number = number

    __add__, __radd__ = _pair("add")
    __sub__, __rsub__ = _pair("subtract")
    __mul__, __rmul__ = _pair("multiply")
    __truediv__, __rtruediv__ = _pair("divide")
    __floordiv__, __rfloordiv__ = _pair("floor_divide")
    __mod__, __rmod__ = _pair("remainder")
    __pow__, __rpow__ = _pair("power")
    __and__, __rand__ = _pair("bitwise_and")
    __or__, __ror__ = _pair("bitwise_or")
    __xor__, __rxor__ = _pair("bitwise_xor")
    __lshift__, __rlshift__ = _pair("left_shift")
    __rshift__, __rrshift__ = _pair("right_shift")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")
    __neg__, __pos__ = _operator("negative"), _operator("positive")
    __abs__, __invert__ = _operator("absolute"), _operator("invert")
    __hash__ = object.__hash__

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        (out, *_) = options.pop("out", [None])
        if method != "__call__" or options:
            message = f"np.{ufunc.__name__} cannot be traced in this form"
            self.refuse(message, "use vy.ops, or call it plainly.")
        into = None if out is None else self.tracer.array(out, "out")
        return self.tracer.apply(ufunc.__name__, inputs, into)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return numpy_calls.call(self.tracer, function.__name__, args, options)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __matmul__(self, other: Any) -> NoReturn:
        self.refuse(
            "@ is not available inside a program",
            "write a kernel for a product of matrices; for two vectors, (a * b).sum() will do.",
        )

    __rmatmul__ = __matmul__

    def refuse(self, message: str, fix: str) -> NoReturn:
        raise CompileError(Code.BAD_TRACE, message, fix, self.tracer.here())

    def __bool__(self) -> NoReturn:
        self.refuse(
            "Python cannot branch on a value that is known only when the program runs",
            "use vy.ops.where(c, a, b), np.minimum or np.maximum to choose, "
            "vy.while_loop to repeat, or a vy.Const parameter.",
        )

    def __index__(self) -> NoReturn:
        self.refuse(
            "Python cannot use a number that is known only when the program runs",
            "use NumPy's functions, vy.zeros or a kernel, repeat with vy.while_loop, "
            "or annotate the parameter vy.Const[int].",
        )

    __int__ = __float__ = __complex__ = __trunc__ = __index__

    def __round__(self, digits: Any = None) -> NoReturn:
        fix = "write np.rint(x)." if digits is None else "round the result after the call."
        self.refuse("round() needs a number now", fix)

    def __format__(self, spec: str) -> str:
        if spec:
            self.refuse("the value is known only when the program runs", "return it to print it.")
        return repr(self)

    def __array__(self, *args: Any, **options: Any) -> NoReturn:
        self.refuse(
            "NumPy cannot read a value inside a program",
            "convert with x.astype(dtype), compute with vy.ops or a kernel, or return the value.",
        )

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"{self!r} has no attribute {name!r}")
        fix = "use vy.ops or a kernel, or do it before the call."
        self.refuse(f"{self!r} has no .{name} inside a program", fix)

    def astype(self, dtype: Any, *, copy: bool = True) -> TracedArray:
        return self.tracer.convert(self, self.tracer.element_type(dtype))

    copy, sum, mean, min, max, clip = map(_method, ("copy", "sum", "mean", "min", "max", "clip"))


class Symbol(Traced):
    """A size or a scalar. If it has no `type` it takes one where it is used, like a literal."""

    def __init__(self, tracer: Tracer, number: int, kind: type, type: ScalarType | None) -> None:
        super().__init__(tracer, number)
        self.kind = kind
        self.type = type

    def __repr__(self) -> str:
        return f"<traced {self.type or self.kind.__name__}>"

    ndim, shape, size = 0, (), 1

    def _not_an_array(self, *args: Any) -> NoReturn:
        fix = "pass an array that has an axis, or annotate the parameter with In or InOut."
        self.refuse("this is a number, not an array", fix)

    __len__ = __iter__ = __getitem__ = __setitem__ = _not_an_array


class TracedArray(Traced):
    @property
    def tensor(self) -> Tensor:
        return self.tracer.tensors[self.number]

    @property
    def element(self) -> ScalarType:
        return self.tensor.element

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.element.dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(map(self.tracer.size, self.tensor.shape))

    @property
    def ndim(self) -> int:
        return len(self.tensor.shape)

    @property
    def size(self) -> Any:
        shape = self.shape
        return math.prod(shape[1:], start=shape[0]) if shape else 1

    def __repr__(self) -> str:
        return f"<traced array of {self.element}, with {self.ndim} axes>"

    __iadd__, __isub__, __imul__ = map(_in_place, ("add", "subtract", "multiply"))
    __itruediv__, __ifloordiv__, __imod__ = map(_in_place, ("divide", "floor_divide", "remainder"))
    __iand__, __ior__, __ixor__ = map(_in_place, ("bitwise_and", "bitwise_or", "bitwise_xor"))
    __ipow__, __ilshift__, __irshift__ = map(_in_place, ("power", "left_shift", "right_shift"))

    def __len__(self) -> NoReturn:
        self.refuse(
            "len() needs a number now, and sizes are symbolic in a program",
            "write x.shape[0] or x.size.",
        )

    def __iter__(self) -> NoReturn:
        self.refuse("Python cannot loop over an array inside a program", "launch a kernel over it.")

    def fill(self, value: Any) -> None:
        self[...] = value

    def __getitem__(self, key: Any) -> Any:
        return self if self._is_everything(key) else self.tracer.element(self, self._indices(key))

    def __setitem__(self, key: Any, value: Any) -> None:
        if not self._is_everything(key):
            self.tracer.element(self, self._indices(key), value)
        elif value is not self:
            self.tracer.apply("copy", [value], into=self)

    def _is_everything(self, key: Any) -> bool:
        parts = key if isinstance(key, tuple) else (key,)
        whole = (
            isinstance(p, slice) and p.start is p.stop is p.step is None
            for p in parts
            if p is not Ellipsis
        )
        return all(whole) and sum(part is not Ellipsis for part in parts) <= self.ndim

    def _indices(self, key: Any) -> list[Any]:
        parts = list(key) if isinstance(key, tuple) else [key]
        if len(parts) != max(self.ndim, 1) or not all(map(_is_index, parts)):
            self.refuse(
                "inside a program, an index is x[:] or one integer for each axis",
                "slice the argument before the call, choose with vy.ops.where, or write a kernel.",
            )
        plain = [part if isinstance(part, Traced) else operator.index(part) for part in parts]
        sizes = self.shape or (1,)
        return [
            size + p if isinstance(p, int) and p < 0 else p
            for p, size in zip(plain, sizes, strict=True)
        ]


def _is_index(value: Any) -> bool:
    if isinstance(value, TracedArray):
        return value.ndim == 0 and value.element.is_integer
    if isinstance(value, Symbol):
        return value.kind is int
    return isinstance(value, int | np.integer) and not isinstance(value, bool)
