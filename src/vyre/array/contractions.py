"""Find the products of matrices that are written as sums of broadcast products.

A convolution in NumPy is often one, as in `(patch[:, :, None] * weights).sum(1)`.
"""

from __future__ import annotations

from collections.abc import Sequence

from vyre.array import primitives as p
from vyre.array.builder import Builder
from vyre.array.nodes import Value, symbols_of
from vyre.array.sizes import ZERO, axis, product
from vyre.array.views import IndexMap, flat_index, positions, unflattened
from vyre.ir.types import BOOL


def _ignored(x: Value) -> set[int]:
    """The axes along which it is only repeated."""
    view = x.made_by(p.VIEW)
    used = symbols_of(view.attr.indices) if view else None
    return {k for k, n in enumerate(x.shape) if used is not None and n != 1 and axis(k) not in used}


def as_contraction(b: Builder, x: Value, summed: Sequence[int]) -> Value | None:
    """The sum of `x` over some axes, if each of its two factors ignores an axis that is kept."""
    op = x.made_by(p.MAP)
    if not op or op.attr.name != "mul" or x.element is BOOL or not summed:
        return None
    kept = [k for k in range(x.rank) if k not in summed]
    left, right = sorted(op.args, key=lambda f: max(_ignored(f) & {*kept}, default=-1))[::-1]
    rows = [k for k in kept if k in _ignored(right)]
    columns = [k for k in kept if k in _ignored(left) and k not in rows]
    if not rows or not columns:
        return None
    batch = [[k] for k in kept if k not in rows + columns]

    def merged(factor: Value, *groups: Sequence[int]) -> Value:
        shapes, indices = [tuple(x.shape[k] for k in g) for g in groups], [ZERO] * x.rank
        for group, shape, place in zip(groups, shapes, positions(len(groups)), strict=True):
            for k, index in zip(group, unflattened(shape, place), strict=True):
                indices[k] = index
        return b.view(factor, IndexMap.of(map(product, shapes), indices))

    factors = merged(left, *batch, rows, summed), merged(right, *batch, summed, columns)
    places = dict(zip(kept, positions(len(kept)), strict=True))
    indices = (
        flat_index(tuple(x.shape[k] for k in group), [places[k] for k in group])
        for group in (*batch, rows, columns)
    )
    return b.view(b.emit(p.CONTRACT, *factors), IndexMap.of((x.shape[k] for k in kept), indices))
