"""A number whose type depends on the path, as after `best = -1` and then perhaps `best = x[i]`.

One type could not stand for both: 100 + 200 is 300 for Python's integers, and 44 in `uint8`. So the
program keeps a number of each type and a tag, and an operation on them is a branch on the tag.
Types of 64 bits are spared this, since they give the values that Python's own numbers give.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from vyre.array.faults import Fault
from vyre.array.nodes import Const, Type, Value
from vyre.errors import Code
from vyre.ir.types import BOOL, I64
from vyre.trace.current import current
from vyre.trace.refusals import Unmergeable
from vyre.trace.small_floats import rounded
from vyre.trace.values import PYTHON_TYPES, DType, Scalar, element_of, python_number, traced

_WIDE = np.dtype(np.int64), np.dtype(np.float64), np.dtype(np.complex128)
_FIX = "give it one type on every path, as in np.float32(0) or int(x[i])."


class Kind(NamedTuple):
    dtype: DType
    is_weak: bool

    @staticmethod
    def of(item: Any) -> Kind:
        return Kind(traced(item).dtype, traced(item).is_weak)

    @property
    def width(self) -> int:
        return 1 + (self.dtype.kind == "c")

    @property
    def zero(self) -> Any:
        return PYTHON_TYPES[self.dtype.kind]() if self.is_weak else self.dtype.type(0)

    def number(self, parts: Sequence[Value]) -> Any:
        return python_number(*parts) if self.is_weak else Scalar(parts, like=self)


def are_apart(kinds: Iterable[Kind]) -> bool:
    """Whether numbers of these kinds must each keep their own."""
    found = set(kinds)
    return len(found) > 1 and any(not k.is_weak and k.dtype not in _WIDE for k in found)


def _options(item: Any) -> Sequence[Any]:
    return item.options if isinstance(item, Mixed) else [item]


class Form(NamedTuple):
    """If it `leads`, the first kind is NumPy's, and the others are Python's and convert to it.

    The first number then holds that conversion on their paths, and `fits` says that it is exact.
    """

    kinds: tuple[Kind, ...]
    leads: bool
    fits: bool

    @staticmethod
    def of(items: Sequence[Any]) -> Form | None:
        found = {k for x in items for k in (x.form.kinds if isinstance(x, Mixed) else [Kind.of(x)])}
        if not are_apart(found):
            return None
        first, *rest = kinds = tuple(sorted(found, key=lambda k: (k.is_weak, k.dtype.str)))
        leads = all(k.is_weak and np.result_type(k.zero, first.dtype) == first.dtype for k in rest)

        def fits(x: Any) -> bool:
            if isinstance(x, Scalar | np.generic):
                return x.form.fits if isinstance(x, Mixed) else Kind.of(x) == first
            if first.dtype.kind in "iu":
                return bool(np.iinfo(first.dtype).min <= x <= np.iinfo(first.dtype).max)
            most = 65504 if first.dtype == np.float16 else 1e38
            return first.dtype.kind == "b" or not most < abs(x) < np.inf

        return Form(kinds, leads, leads and all(map(fits, items)))

    def types(self) -> Iterator[Type]:
        yield Type(I64)
        for kind in self.kinds:
            yield from [Type(element_of(kind.dtype))] * kind.width

    def values(self, item: Any) -> list[Value]:
        """For one path. `item` is None where the number is never read."""
        recording, options = current(), [] if item is None else _options(item)
        held = {Kind.of(x): traced(x).parts for x in options}
        tags = [Const(I64, self.kinds.index(kind)) for kind in held] or [Const(I64, 0)]
        tag = item.choose(tags) if isinstance(item, Mixed) else tags[0]
        if self.leads and held and self.kinds[0] not in held:
            element, zero = element_of(self.kinds[0].dtype), Const(BOOL, False)
            parts = (*traced(item).parts, zero)[: self.kinds[0].width]
            held[self.kinds[0]] = tuple(
                recording.cast(rounded(part, self.kinds[0].dtype), element) for part in parts
            )
        values = [tag]
        for kind in self.kinds:
            values += held.get(kind) or [Const(element_of(kind.dtype), 0)] * kind.width
        return values

    def build(self, values: Iterator[Value], branch: Callable[..., Any]) -> Mixed:
        tag = next(values)
        options = [kind.number([next(values) for _ in range(kind.width)]) for kind in self.kinds]
        return Mixed(self, tag, options, branch)


class Mixed(Scalar):
    """`branch` is control.branch, which itself makes these."""

    def __init__(self, form: Form, tag: Value, options: Sequence[Any], branch: Any) -> None:
        super().__init__(traced(options[0]).parts, like=traced(options[0]))
        self.form, self.tag, self.options, self._branch = form, tag, options, branch
        self.held = (tag, *(part for x in options for part in traced(x).parts))

    def _is(self, number: int) -> Value:
        return current().map("eq", self.tag, Const(I64, number))

    def choose(self, values: Sequence[Value]) -> Value:
        chosen = values[0]
        for number, value in enumerate(values[1:], 1):
            chosen = current().map("select", self._is(number), value, chosen)
        return chosen

    def each(self, use: Callable[[Any], Any], first: int = 0) -> Any:
        """What `use` gives for the number of whichever type the path has."""
        own = partial(use, self.options[first])
        if first == len(self.options) - 1:
            return own()
        return self._branch(python_number(self._is(first)), own, partial(self.each, use, first + 1))

    def specialised(self) -> Any:
        return traced(self.options[current().specialise(self.tag)]).specialised()

    def as_cell(self) -> Any:
        raise self.refusal()

    def refusal(self) -> Unmergeable:
        names = [type(kind.zero).__name__ for kind in self.form.kinds]
        message = f"this number is {names[0]} on one path and {names[-1]} on another"
        return Unmergeable(Code.CONFLICTING_TYPES, message, _FIX)

    @property
    def parts(self) -> tuple[Value, ...]:
        """Where no branch can be made, a float may stand for a Python number that it rounds."""
        if not self.form.leads or self.kind in "iu":
            raise self.refusal()
        first = self.options[0]
        if not self.form.fits and self.kind != "b":
            is_kept = np.isfinite(first) | self.each(lambda x: ~np.isfinite(traced(x)))
            fault = Fault("overflow", f"a number does not fit in {self.dtype}", _FIX)
            current().check(traced(is_kept).value, fault)
        return tuple(first.parts)

    def given_to(self, function: Any, args: Sequence[Any], use: Callable[[Any], Any]) -> Any:
        """NumPy converts a Python number that meets one of the first type, so that is enough."""
        is_arithmetic = (
            isinstance(function, np.ufunc) or getattr(function, "__module__", "") == "_operator"
        )
        others = (x for x in args if not isinstance(x, Mixed) and hasattr(x, "is_weak"))
        meets = is_arithmetic and any((x.dtype, x.is_weak) == self.form.kinds[0] for x in others)
        is_exact = self.form.leads and (self.form.fits or self.kind not in "iu")
        if is_exact and (meets or (function is bool and self.kind == "b")):
            return use(self.options[0])
        return self.each(use)
