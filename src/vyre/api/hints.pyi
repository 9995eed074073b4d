"""How a type checker sees the names that annotate a kernel.

A kernel has its own rules for numbers, which the compiler checks and Python's types cannot state:
`total = 0` may become an `f32`, for one. So a number of a named type is `Any` here.
"""

from collections.abc import Iterator
from typing import Annotated, Any, Generic, TypeAlias

from typing_extensions import TypeVar

_T = TypeVar("_T", default=Any)

i8: TypeAlias = Any
i16: TypeAlias = Any
i32: TypeAlias = Any
i64: TypeAlias = Any
u8: TypeAlias = Any
u16: TypeAlias = Any
u32: TypeAlias = Any
u64: TypeAlias = Any
f16: TypeAlias = Any
f32: TypeAlias = Any
f64: TypeAlias = Any
c64: TypeAlias = Any
c128: TypeAlias = Any

Const: TypeAlias = Annotated[_T, "known at compile time"]

# The base `Any` allows the fields of an array of structs, and NumPy's operators in a program.
class _Array(Any, Generic[_T]):  # type: ignore[misc]
    dtype: Any
    shape: tuple[int, ...]
    ndim: int
    size: int
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Any]: ...
    def __getitem__(self, index: Any) -> Any: ...
    def __setitem__(self, index: Any, value: Any) -> None: ...

# The union lets a struct's field or a helper's parameter take any kind of array.
In: TypeAlias = _Array[_T] | Any
Out: TypeAlias = _Array[_T] | Any
InOut: TypeAlias = _Array[_T] | Any

class _Small(Any, Generic[_T]):  # type: ignore[misc]
    shape: tuple[int, ...]
    def __init__(self, *args: Any) -> None: ...

class vec2(_Small[_T]): ...
class vec3(_Small[_T]): ...
class vec4(_Small[_T]): ...
class mat2(_Small[_T]): ...
class mat3(_Small[_T]): ...
class mat4(_Small[_T]): ...
