"""The primitives. Each has its rule for types and its meaning in NumPy, side by side.

No primitive changes its operands, and only a check or a user's kernel can fault. An index that is
out of range or a length that is negative is a mistake in the IR, which an earlier `check` must rule
out. Where operands must have one shape, any of them may be a scalar instead.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from vyre.analysis.footprint import footprint, own_element
from vyre.array import orders
from vyre.array.faults import KINDS, Fault
from vyre.array.functions import COMBINERS, Function, neutral
from vyre.array.nodes import (
    PRIMITIVES,
    Const,
    Data,
    Op,
    Primitive,
    Region,
    Type,
    Value,
    substituted,
    symbols_of,
)
from vyre.array.sizes import Shape, Size, Symbol, result, size
from vyre.array.views import IndexMap
from vyre.immutable import immutable
from vyre.ir.evaluate import convert
from vyre.ir.nodes import Kernel
from vyre.ir.rules import Mismatch
from vyre.ir.types import BOOL, BY_DTYPE, F32, I64, ArrayType, ScalarType

Values = Sequence[Value]
Regions = Sequence[Region]


class Machine(Protocol):
    """What a meaning needs from the interpreter."""

    known: dict[Symbol, Any]

    def run(self, region: Region, *args: Data) -> list[Data]: ...

    def launch(self, kernel: Kernel, grid: tuple[int, ...], args: list[Data]) -> None: ...


def _primitive(
    name: str,
    rule: Callable[[Values, Any, Regions], Sequence[Type]],
    meaning: Callable[..., Sequence[Data]],
    has_effect: bool = False,
) -> Primitive:
    PRIMITIVES[name] = Primitive(name, rule, meaning, has_effect)
    return PRIMITIVES[name]


def _need(holds: object, what: str) -> None:
    if not holds:
        raise Mismatch(f"needs {what}")


def _operands(args: Values, count: int) -> Values:
    _need(len(args) == count, f"{count} operands")
    return args


def _one_shape(args: Values) -> Shape:
    shapes = {arg.shape for arg in args if arg.shape}
    _need(len(shapes) <= 1, "operands of one shape")
    return shapes.pop() if shapes else ()


def _combines(function: Function, x: Value) -> None:
    _need(function in COMBINERS and x.element.kind in function.kinds, "a combiner for its type")


def _places(shape: tuple[int, ...], indices: Sequence[Any], x: Data) -> tuple[Any, ...]:
    """NumPy would wrap a negative index, and would not repeat one that ignores an axis."""
    if shape:
        indices = [np.broadcast_to(index, shape) for index in indices]
    for index, length in zip(indices, x.shape, strict=True):
        inside = (index >= 0) & (index < length)
        _need(inside.all() if shape else inside, "indices in range")
    return tuple(indices)


# empty: an array of the attribute's type, whose elements are unspecified.


def _empty_rule(args: Values, type: Type, _: Regions) -> list[Type]:
    _operands(args, 0)
    return [type]


def _empty(machine: Machine, op: Op) -> list[Data]:
    return [np.zeros([n.evaluate(machine.known) for n in op.attr.shape], op.attr.element.dtype)]


EMPTY = _primitive("empty", _empty_rule, _empty)


# constant: an array that is part of the program.


@immutable
class Literal:
    element: ScalarType
    shape: tuple[int, ...]
    data: bytes

    @classmethod
    def of(cls, array: Data) -> Literal:
        return cls(BY_DTYPE[array.dtype], array.shape, array.tobytes())

    @property
    def array(self) -> Data:
        return np.frombuffer(self.data, self.element.dtype).reshape(self.shape)


def _constant_rule(args: Values, literal: Literal, _: Regions) -> list[Type]:
    _operands(args, 0)
    return [Type(literal.element, tuple(map(size, literal.shape)))]


CONSTANT = _primitive("constant", _constant_rule, lambda _, op: [op.attr.array])


# iota: each element is the one index of a map. With no axes, it makes a scalar of a size.


def _iota_rule(args: Values, map: IndexMap, _: Regions) -> list[Type]:
    _need(not args and len(map.indices) == 1, "a map with one index, and no operands")
    return [Type(I64, map.shape)]


def _iota(machine: Machine, op: Op) -> list[Data]:
    shape, (index,) = op.attr.evaluate(machine.known)
    return [np.full(shape, I64.wrap(index) if isinstance(index, int) else index, np.int64)]


IOTA = _primitive("iota", _iota_rule, _iota)


def size_of(value: Value) -> Size:
    """An i64 scalar as a size. One that was made from a size is that size again."""
    _need(value.type == Type(I64), "an i64 scalar for a size")
    if isinstance(value, Const):
        return size(value.value)
    made = value.made_by(IOTA)
    return size(made.attr.indices[0] if made else value)


def sizes_of(symbols: Sequence[Symbol], values: Values) -> dict[Symbol, Size]:
    """The substitution that puts each of `values` that can be a size in place of its symbol."""
    pairs = zip(symbols, values, strict=True)
    return {symbol: size_of(value) for symbol, value in pairs if value.type == Type(I64)}


# map: a function of functions.py, applied to each element.


def _map_rule(args: Values, function: Function, _: Regions) -> list[Type]:
    elements = [arg.element for arg in _operands(args, function.arity)]
    if function.name == "select":
        _need(elements.pop(0) is BOOL, "a bool condition")
    _need(len(set(elements)) == 1, f"operands of one type for {function}")
    _need(elements[0].kind in function.kinds, f"another type than {elements[0]} for {function}")
    return [Type(function.result or elements[0], _one_shape(args))]


MAP = _primitive("map", _map_rule, lambda _, op, *args: [op.attr.meaning(*args)])


# cast: each element as the attribute's type, by the rules of kernels.


def _cast_rule(args: Values, element: ScalarType, _: Regions) -> list[Type]:
    return [Type(element, _operands(args, 1)[0].shape)]


CAST = _primitive("cast", _cast_rule, lambda _, op, x: [convert(x, op.attr)])


# view x: the elements of x that a map selects. It may repeat them.


def _view_rule(args: Values, map: IndexMap, _: Regions) -> list[Type]:
    (x,) = _operands(args, 1)
    _need(len(map.indices) == x.rank, "an index for each axis")
    return [Type(x.element, map.shape)]


def _view(machine: Machine, op: Op, x: Data) -> list[Data]:
    shape, indices = op.attr.evaluate(machine.known)
    return [x[_places(shape, indices, x)] if x.ndim else np.full(shape, x)]


VIEW = _primitive("view", _view_rule, _view)


# update x, new: x, with `new` in place of the elements that a map selects. It repeats none.


def _update_rule(args: Values, map: IndexMap, _: Regions) -> list[Type]:
    x, new = _operands(args, 2)
    _need(len(map.indices) == x.rank, "an index for each axis")
    _need(new.element is x.element and new.shape in ((), map.shape), "elements that fit the map")
    return [x.type]


def _update(machine: Machine, op: Op, x: Data, new: Data) -> list[Data]:
    shape, indices = op.attr.evaluate(machine.known)
    updated = x.copy()
    if 0 not in shape:
        updated[_places(shape, indices, x)] = new if x.ndim else new.reshape(())
    return [updated]


UPDATE = _primitive("update", _update_rule, _update)


# gather x, indices...: the elements of x at arrays of indices, one array for each axis.


def _indexed_shape(x: Value, indices: Values) -> Shape:
    _need(len(indices) == x.rank > 0, "an index for each axis")
    _need(all(index.element is I64 for index in indices), "i64 indices")
    return _one_shape(indices)


def _gather_rule(args: Values, _: None, __: Regions) -> list[Type]:
    return [Type(args[0].element, _indexed_shape(args[0], args[1:]))]


def _gather(_: Machine, op: Op, x: Data, *indices: Data) -> list[Data]:
    return [x[_places(np.broadcast(*indices).shape, indices, x)]]


GATHER = _primitive("gather", _gather_rule, _gather)


# scatter x, new, indices...: x, with each element of `new` put at its indices, in C order.


class Scatter(NamedTuple):
    """Without `combine` an element replaces the old one. If `is_unique`, no place comes twice."""

    combine: Function | None = None
    is_unique: bool = False


def _scatter_rule(args: Values, how: Scatter, _: Regions) -> list[Type]:
    x, new, *indices = args
    shape = _indexed_shape(x, indices)
    _need(new.element is x.element and new.shape in ((), shape), "elements that fit the indices")
    if how.combine:
        _combines(how.combine, x)
    return [x.type]


def _scatter(_: Machine, op: Op, x: Data, new: Data, *indices: Data) -> list[Data]:
    shape, updated, combine = np.broadcast(*indices).shape, x.copy(), op.attr.combine
    places = list(zip(*(index.flat for index in _places(shape, indices, x)), strict=True))
    _need(not op.attr.is_unique or len(set(places)) == len(places), "unique indices")
    for place, element in zip(places, np.broadcast_to(new, shape).flat, strict=True):
        updated[place] = combine.meaning(updated[place], element) if combine else element
    return [updated]


SCATTER = _primitive("scatter", _scatter_rule, _scatter)


# reduce x: x without some axes, whose elements are taken in C order and combined as in orders.py.
# scan x: the running results along one axis.


class Fold(NamedTuple):
    combine: Function
    axes: tuple[int, ...]


def _reduce_rule(args: Values, fold: Fold, _: Regions) -> list[Type]:
    (x,) = _operands(args, 1)
    _combines(fold.combine, x)
    kept = tuple(length for k, length in enumerate(x.shape) if k not in fold.axes)
    _need(fold.axes and list(fold.axes) == [k for k in range(x.rank) if k in fold.axes], "its axes")
    return [Type(x.element, kept)]


def _reduce(_: Machine, op: Op, x: Data) -> list[Data]:
    (combine, axes), element = op.attr, op.result.element
    rows = np.moveaxis(x, axes, range(-len(axes), 0))
    rows = rows.reshape(*rows.shape[: -len(axes)], np.prod(rows.shape[-len(axes) :]))
    return [orders.reduced(combine.meaning, Const(element, neutral(combine, element)).data, rows)]


def _scan_rule(args: Values, fold: Fold, regions: Regions) -> list[Type]:
    _reduce_rule(args, fold, regions)
    _need(len(fold.axes) == 1, "one axis")
    return [args[0].type]


def _scan(_: Machine, op: Op, x: Data) -> list[Data]:
    combine, (axis,) = op.attr
    return [np.moveaxis(orders.scanned(combine.meaning, np.moveaxis(x, axis, -1)), -1, axis)]


REDUCE = _primitive("reduce", _reduce_rule, _reduce)
SCAN = _primitive("scan", _scan_rule, _scan)


# ordered_reduce x, start: `start` and the elements of x in C order, combined as in orders.py. The
# attribute is a kernel that combines the elements of two vectors into a third, and it may fault.


def _ordered_reduce_rule(args: Values, kernel: Kernel, _: Regions) -> list[Type]:
    x, start = _operands(args, 2)
    _need(start.type == Type(x.element), "a start of its elements' type")
    types = [ArrayType(x.element, (None,), space) for space in ("in", "in", "out")]
    _need([param.type for param in kernel.params] == types, "a kernel that combines two vectors")
    found = footprint(kernel)
    touches = {(t.position, t.place, t.writes) for t in found.touches}
    is_map = touches <= {(k, own_element(1), k == 2) for k in range(3)} and kernel.grid_rank == 1
    is_map = is_map and any(t.writes and t.certain for t in found.touches)
    is_alone = not kernel.workgroup and found.is_collective == found.prints
    _need(is_map and is_alone, "a kernel that touches only its own elements")
    return [start.type]


def _ordered_reduce(machine: Machine, op: Op, x: Data, start: Data) -> list[Data]:
    def combine(a: Data, b: Data) -> Data:
        machine.launch(op.attr, a.shape, [a.copy(), b.copy(), total := np.empty_like(a)])
        return total

    return [orders.reduced_in_order(combine, start, x.ravel())]


ORDERED_REDUCE = _primitive(
    "ordered_reduce", _ordered_reduce_rule, _ordered_reduce, has_effect=True
)


# contract a, b: the matrix products of [..., m, k] and [..., k, n], summed as in orders.py.
# If the attribute is true, a device may round the operands to TF32 and sum in any order instead.


def _contract_rule(args: Values, is_fast: bool | None, _: Regions) -> list[Type]:
    a, b = _operands(args, 2)
    _need(not is_fast or a.element is F32, "f32 matrices, for fast_math")
    _need(a.element is b.element is not BOOL, "numbers of one type")
    _need(a.rank == b.rank >= 2 and a.shape[:-2] == b.shape[:-2], "matrices in equal batches")
    _need(a.shape[-1] == b.shape[-2], "equal inner sizes")
    return [Type(a.element, (*a.shape[:-1], b.shape[-1]))]


CONTRACT = _primitive("contract", _contract_rule, lambda _, op, a, b: [orders.contracted(a, b)])


# filter mask: how many elements of a vector are true, and their positions in ascending order.


def _filter_rule(args: Values, _: None, __: Regions) -> list[Type]:
    (mask,) = _operands(args, 1)
    _need(mask.element is BOOL and mask.rank == 1, "a vector of bools")
    return [Type(I64), Type(I64, (size(result(0)),))]


def _filter(_: Machine, op: Op, mask: Data) -> list[Data]:
    found = np.flatnonzero(mask).astype(np.int64)
    return [np.asarray(len(found), np.int64), found]


FILTER = _primitive("filter", _filter_rule, _filter)


# sort x: x in order along its last axis, and where each element was. It is stable, NaN comes last,
# and -0.0 equals 0.0.


def _sort_rule(args: Values, _: None, __: Regions) -> list[Type]:
    (x,) = _operands(args, 1)
    _need(x.rank, "an axis")
    return [x.type, Type(I64, x.shape)]


def _sort(_: Machine, op: Op, x: Data) -> list[Data]:
    order = np.argsort(x, kind="stable").astype(np.int64)
    return [np.take_along_axis(x, order, -1), order]


SORT = _primitive("sort", _sort_rule, _sort)


# distinct x: how many distinct elements a vector has, where each comes first, and which of them
# each element is. They are in the order of `sort`, with one NaN at most.


def _distinct_rule(args: Values, _: None, __: Regions) -> list[Type]:
    (x,) = _operands(args, 1)
    _need(x.rank == 1, "a vector")
    return [Type(I64), Type(I64, (size(result(0)),)), Type(I64, x.shape)]


def _distinct(_: Machine, op: Op, x: Data) -> list[Data]:
    firsts, numbers = np.unique(x, return_index=True, return_inverse=True)[1:]
    return [np.asarray(each, np.int64) for each in (len(firsts), firsts, numbers)]


DISTINCT = _primitive("distinct", _distinct_rule, _distinct)


# search table, keys: where each key goes in a sorted vector: before its equals, or after them if
# the attribute is true. The steps are fixed, so devices agree even if the table is not sorted.


def _search_rule(args: Values, _: bool, __: Regions) -> list[Type]:
    table, keys = _operands(args, 2)
    _need(table.rank == keys.rank == 1 and table.element is keys.element, "two alike vectors")
    return [Type(I64, keys.shape)]


def _search(_: Machine, op: Op, table: Data, keys: Data) -> list[Data]:
    def is_passed(places: Data) -> Any:
        a, b = (keys, table[places]) if op.attr else (table[places], keys)
        return ((a < b) | ((a == a) & (b != b))) != op.attr

    low, left = np.zeros(len(keys), np.int64), len(table)
    while half := left // 2:
        low, left = low + half * is_passed(low + half), left - half
    return [low + is_passed(low) if left else low]


SEARCH = _primitive("search", _search_rule, _search)


# check holds, values...: raise the attribute's fault unless every element holds. The message shows
# the values at an element that does not.


def _check_rule(args: Values, fault: Fault, _: Regions) -> list[Type]:
    _need(args and args[0].element is BOOL and fault.kind in KINDS, "a condition and a fault")
    _need(len(args) <= 3 and all(arg.element is I64 for arg in args[1:]), "at most two i64 values")
    _need(fault.kind != "index" or len(args) == 3, "an index and a length")
    _need(_one_shape(args) == args[0].shape, "values in the shape of the condition")
    return []


def _check(_: Machine, op: Op, holds: Data, *values: Data) -> list[Data]:
    if not holds.all():
        first = np.argmin(holds)
        shown = [int(np.broadcast_to(value, holds.shape).flat[first]) for value in values]
        raise op.attr.error(shown, op.location)
    return []


CHECK = _primitive("check", _check_rule, _check, has_effect=True)


# launch args...: run a kernel. The results are the new versions of the arrays that it may write.


@immutable
class Launch:
    kernel: Kernel
    grid: Shape

    @property
    def writes(self) -> list[int]:
        """The operand that each result is a version of."""
        types = enumerate(param.type for param in self.kernel.params)
        return [k for k, type in types if isinstance(type, ArrayType) and type.space != "in"]

    @property
    def symbols(self) -> frozenset[Symbol]:
        return symbols_of(self.grid)

    def substitute(self, known: Mapping[Symbol, Size]) -> Launch:
        return replace(self, grid=substituted(self.grid, known))


def _launch_rule(args: Values, launch: Launch, _: Regions) -> list[Type]:
    params = launch.kernel.params
    _need(len(launch.grid) == launch.kernel.grid_rank, "a size for each axis of the grid")
    for param, arg in zip(params, _operands(args, len(params)), strict=True):
        type = param.type
        wanted = (type.element, type.rank) if isinstance(type, ArrayType) else (type, 0)
        if (arg.element, arg.rank) != wanted:
            _need(False, f"{type} for {param.name}")
    return [args[k].type for k in launch.writes]


def _launch(machine: Machine, op: Op, *args: Data) -> list[Data]:
    copies = [arg.copy() for arg in args]
    machine.launch(op.attr.kernel, tuple(n.evaluate(machine.known) for n in op.attr.grid), copies)
    return [copies[k] for k in op.attr.writes]


LAUNCH = _primitive("launch", _launch_rule, _launch, has_effect=True)


# cond condition: what the first region yields if the condition holds, or else the second. The
# attribute has the types of the results.


def _have_types(values: Values, types: Sequence[Type]) -> bool:
    if len(values) != len(types):
        return False
    earlier = sizes_of([result(k) for k in range(len(values))], values)
    return all(v.type == type.substitute(earlier) for v, type in zip(values, types, strict=True))


def _cond_rule(args: Values, types: tuple[Type, ...], regions: Regions) -> Sequence[Type]:
    _need(_operands(args, 1)[0].type == Type(BOOL), "a bool scalar")
    _need(len(regions) == 2 and not any(r.params for r in regions), "two regions")
    _need(all(_have_types(r.yields, types) for r in regions), "regions that yield its types")
    return types


def _cond(machine: Machine, op: Op, condition: Data) -> list[Data]:
    return machine.run(op.regions[0 if condition else 1])


COND = _primitive("cond", _cond_rule, _cond)


# for initial...: run a region of (index, carried...) for each index from 0 to below the attribute,
# which may be negative. It yields the next carried values, and the results are the last of them.
# while initial...: the same, but only while the first carried value is true. The attribute may be
# None, for no limit.


def _for_rule(args: Values, count: Size | None, regions: Regions) -> list[Type]:
    _need(len(regions) == 1 and regions[0].params, "a body")
    index, *carried = regions[0].params
    earlier: dict[Symbol, Size] = {param: size(result(k)) for k, param in enumerate(carried)}
    types = [param.type.substitute(earlier) for param in carried]
    _need(index.type == Type(I64) and index not in symbols_of(tuple(types)), "an index")
    _need(_have_types(args, types), "a first value for all that it carries")
    _need(_have_types(regions[0].yields, types), "a next value for all that it carries")
    return types


def _while_rule(args: Values, limit: Size | None, regions: Regions) -> list[Type]:
    _need(args and args[0].type == Type(BOOL), "a bool scalar as its first value")
    return _for_rule(args, limit, regions)


def _loop(machine: Machine, op: Op, *carried: Data) -> Sequence[Data]:
    for index in itertools.count() if op.attr is None else range(op.attr.evaluate(machine.known)):
        if op.primitive is WHILE and not carried[0]:
            break
        carried = tuple(machine.run(op.body, np.asarray(index, np.int64), *carried))
    return carried


FOR = _primitive("for", _for_rule, _loop)
WHILE = _primitive("while", _while_rule, _loop)
