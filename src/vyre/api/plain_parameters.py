"""The plain parameters that stand for a compound one, and the term that is made of them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

from vyre.frontend import layouts
from vyre.frontend.annotations import ArraySpec, Spec
from vyre.frontend.layouts import ComplexType, HalfType, Layout, SmallType, StructType, ViewType
from vyre.frontend.values import NONE, Complex, Half, Term, Tuple, Vector, View
from vyre.ir.types import F32, Space


class Undeclared(ArraySpec):
    """Of an array with no annotation, which counts as written only if the kernel writes it."""


@dataclass(frozen=True)
class Plane(ArraySpec):
    """The bits of small floats, or a part of complex numbers. The whole array may be passed."""

    number: HalfType | ComplexType = layouts.F16
    part: int = 0


def plain_parameters(name: str, layout: Layout | None) -> Iterator[tuple[str, Spec]]:
    """One for each argument that flattening.py gives."""
    match layout:
        case ViewType(access, element):
            yield from _array_parameters(name, element, access)
        case StructType():
            for field, own in zip(layout.names, layout.fields, strict=True):
                yield from plain_parameters(f"{name}.{field}", own)
        case SmallType():
            for index in product(*map(range, layout.shape)):
                yield from plain_parameters(f"{name}{list(index)}", layout.element)
        case ComplexType():
            yield from ((f"{name}.{part}", layout.part) for part in ("real", "imag"))
        case HalfType():
            yield name, F32
        case _:
            assert layout is not None
            yield name, layout


def _array_parameters(
    name: str, element: Layout | None, access: Space
) -> Iterator[tuple[str, Spec]]:
    match element:
        case StructType():
            for field, own in zip(element.names, element.fields, strict=True):
                yield from _array_parameters(f"{name}.{field}", own, access)
        case SmallType():
            yield from _array_parameters(name, element.element, access)
        case ComplexType():
            for k, part in enumerate(("real", "imag")):
                yield f"{name}.{part}", Plane(access, None, number=element, part=k)
        case HalfType():
            yield name, Plane(access, None, number=element)
        case _:
            yield name, ArraySpec(access, None)


def put_together(layout: Layout | None, plain: Iterator[Term]) -> Term:
    """What the kernel sees, from the terms of its plain parameters."""
    match layout:
        case ViewType(_, element):
            bases: Any = [next(plain) for _ in range(layouts.width(element))]
            first: Layout | None = element
            while isinstance(first, StructType):
                first = first.fields[0]
            inner = len(first.shape) if isinstance(first, SmallType) else 0
            axes = [NONE] * (bases[0].value.array.rank - inner)
            return View((Tuple(tuple(bases)), *axes), element)
        case StructType():
            return Tuple(tuple(put_together(own, plain) for own in layout.fields), layout.named)
        case SmallType():
            return Vector(tuple(put_together(layout.item, plain) for _ in range(layout.shape[0])))
        case ComplexType():
            return Complex((next(plain), next(plain)))
        case HalfType():
            return Half((next(plain),), layout)
    return next(plain)
