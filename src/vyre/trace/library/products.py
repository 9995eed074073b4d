"""Products of vectors, matrices and tensors. All are one contraction of labelled axes."""

from __future__ import annotations

import string
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from vyre.array import primitives as p
from vyre.array import views
from vyre.array.faults import Fault
from vyre.array.sizes import ONE, ZERO, Size, axis, product, size
from vyre.array.views import IndexMap
from vyre.ir.small_floats import name_of
from vyre.ir.types import F32
from vyre.trace.conversions import (
    as_array,
    axes_of,
    broadcast_shapes,
    convert,
    stretch,
    widened,
)
from vyre.trace.current import current
from vyre.trace.dispatch import FUNCTIONS, implements
from vyre.trace.library.complex_numbers import compose
from vyre.trace.library.reductions import fold
from vyre.trace.library.shapes import flat
from vyre.trace.refusals import bad_value, unsupported
from vyre.trace.values import ordered, traced, wrap

_INNER = Fault("shape", "a product sums over axes of lengths {} and {}", "make those agree.")
_DIAGONAL = Fault("shape", "a diagonal's axes have lengths {} and {}", "make those agree.")
_CROSS = Fault("shape", "a cross product has a vector of length {}, not {}", "pad it with zeros.")
Labels = Sequence[Hashable]


class _Term(NamedTuple):
    array: Any
    labels: list[Hashable]

    def arranged(self, labels: Labels, lengths: dict[Hashable, Size]) -> Any:
        """A view with an axis for each of `labels`, which repeats along those that it lacks."""
        indices = [axis(labels.index(label)) for label in self.labels]
        return as_array(self.array).viewed(IndexMap.of([lengths[k] for k in labels], indices))


def _matrices(x: Any, *groups: int) -> Any:
    """Merge runs of axes, of which `groups` has the last two's numbers of axes."""
    rows, columns = x.ndim - sum(groups), x.ndim - groups[1]
    shape = (*x.lengths[:rows], product(x.lengths[rows:columns]), product(x.lengths[columns:]))
    return x.viewed(views.reshape(x.lengths, shape))


def _contract(a: Any, b: Any) -> Any:
    if a.kind == "b":
        return _contract(convert(a, np.int64), convert(b, np.int64)) != 0
    if a.kind != "c":
        is_fast = current().fast_math and a.value.element is F32
        return wrap(current().emit(p.CONTRACT, a.value, b.value, attr=is_fast or None))
    real = _contract(a.real, b.real) - _contract(a.imag, b.imag)
    return compose(real, _contract(a.real, b.imag) + _contract(a.imag, b.real))


def _pair(a: _Term, b: _Term, kept: set[Hashable], lengths: dict[Hashable, Size]) -> _Term:
    a, b = _summed(a, kept | {*b.labels}), _summed(b, kept | {*a.labels})
    batch = [k for k in a.labels if k in b.labels and k in kept]
    inner = [k for k in a.labels if k not in kept]
    rows, columns = ([k for k in x.labels if k not in y.labels] for x, y in ((a, b), (b, a)))
    labels = batch + rows + columns
    if not inner or not columns:  # A reduction runs along the rows, which a matrix product cannot.
        left, right = (x.arranged(labels + inner, lengths) for x in (a, b))
        return _summed(_Term(left * right, labels + inner), kept)
    left = _matrices(a.arranged(batch + rows + inner, lengths), len(rows), len(inner))
    right = _matrices(b.arranged(batch + inner + columns, lengths), len(inner), len(columns))
    result = _contract(left, right)
    shape = tuple(current().facts.normal(lengths[k]) for k in labels)
    return _Term(result.viewed(views.reshape(result.lengths, shape)), labels)


def _summed(term: _Term, kept: set[Hashable]) -> _Term:
    axes = [k for k, label in enumerate(term.labels) if label not in kept]
    labels = [label for label in term.labels if label in kept]
    return _Term(fold("add", term.array, axes), labels) if axes else term


def contraction(
    operands: Sequence[Any], labels: Sequence[Labels], result: Labels, is_loose: bool = False
) -> Any:
    """Sum the products over every label that is not in `result`, taking operands from the left.

    Axes in the result are broadcast. If `is_loose` the others are too.
    """
    arrays = list(map(as_array, operands))
    dtype = np.result_type(*(x.dtype for x in arrays))
    lengths: dict[Hashable, Size] = {}
    for x, own in zip(arrays, labels, strict=True):
        if len(own) != x.ndim:
            raise bad_value(f"an operand has {x.ndim} axes, where {len(own)} are needed")
        for k, (label, length) in enumerate(zip(own, x.lengths, strict=True)):
            first = lengths.setdefault(label, length)
            if own.index(label) < k:
                current().require_equal(x.lengths[own.index(label)], length, _DIAGONAL)
            elif label in result or is_loose:
                (lengths[label],) = broadcast_shapes([(first,), (length,)])
            else:
                current().require_equal(first, length, _INNER)
    terms = []
    for x, own in zip(arrays, labels, strict=True):
        # An axis that is only broadcast is dropped, so a stack times one matrix is one product.
        is_thin = [n == 1 and lengths[k] != 1 for k, n in zip(own, x.lengths, strict=True)]
        shape = tuple(ONE if thin else lengths[k] for k, thin in zip(own, is_thin, strict=True))
        x = as_array(widened(convert(x, dtype)))
        x = x.viewed(stretch(x.lengths, shape))
        names = list(dict.fromkeys(k for k, thin in zip(own, is_thin, strict=True) if not thin))
        indices = [
            ZERO if thin else axis(names.index(k)) for k, thin in zip(own, is_thin, strict=True)
        ]
        terms.append(_Term(x.viewed(IndexMap.of([lengths[k] for k in names], indices)), names))
    total = terms[0]
    for k, term in enumerate(terms[1:], 2):
        total = _pair(
            total, term, {*result, *(name for t in terms[k:] for name in t.labels)}, lengths
        )
    return convert(wrap(*_summed(total, set(result)).arranged(result, lengths).parts), dtype)


def _factor(item: Any) -> Any:
    """NumPy has no `matmul` or `vecdot` of bf16, and uses those of f32."""
    return widened(x) if name_of((x := traced(item)).dtype) == "bf16" else x


@implements(np.matmul, np.linalg.matmul)
@ordered(True)
def matmul(x1: Any, x2: Any) -> Any:
    a, b = _factor(x1), _factor(x2)
    if not a.ndim or not b.ndim:
        raise bad_value("`@` needs operands with at least one axis", "use * for a number.")
    batches = [list(range(2 - x.ndim, 0)) for x in (a, b)]
    rows, columns = ["i"] * (a.ndim > 1), ["j"] * (b.ndim > 1)
    labels = [[*batches[0], *rows, "k"], [*batches[1], "k", *columns]]
    return contraction([a, b], labels, [*max(batches, key=len), *rows, *columns])


@implements(np.tensordot, np.linalg.tensordot)
@ordered(True)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    return as_array(tensordot(a, b, axes))


def tensordot(a: Any, b: Any, axes: Any) -> Any:
    a, b = traced(a), traced(b)
    if not isinstance(axes, list | tuple):
        axes = range(-int(axes), 0), range(axes)
    shared = dict(zip(axes_of(axes[1], b.ndim), axes_of(axes[0], a.ndim), strict=True))
    labels = [list(range(a.ndim)), [shared.get(k, a.ndim + k) for k in range(b.ndim)]]
    return contraction(
        [a, b], labels, [k for k in labels[0] + labels[1] if k not in shared.values()]
    )


@implements(np.dot, method="dot")
@ordered(True)
def dot(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    return tensordot(a, b, (-1, max(b.ndim - 2, 0))) if a.ndim and b.ndim else a * b


@implements(np.inner)
def inner(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@implements(np.vdot)
def vdot(a: Any, b: Any) -> Any:
    return dot(flat(a).conj(), flat(b))


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, axis: Any = -1) -> Any:
    a, b = (np.moveaxis(as_array(_factor(x)), axis, -1) for x in (x1, x2))
    labels = [list(range(-x.ndim, 0)) for x in (a, b)]
    return contraction([a.conj(), b], labels, max(labels, key=len)[:-1])


if hasattr(np, "matvec"):
    FUNCTIONS[np.matvec] = lambda x1, x2: matmul(x1, as_array(x2)[..., None])[..., 0]
    FUNCTIONS[np.vecmat] = lambda x1, x2: matmul(as_array(x1).conj()[..., None, :], x2)[..., 0, :]


@implements(np.outer, np.linalg.outer)
def outer(a: Any, b: Any) -> Any:
    return flat(a)[:, None] * flat(b)


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Any) -> Any:
    first, *rest = arrays
    return multi_dot([dot(first, rest[0]), *rest[1:]]) if rest else first


@implements(np.kron)
def kron(a: Any, b: Any) -> Any:
    rank = max(traced(a).ndim, traced(b).ndim)
    a, b = (as_array(x)[(None,) * (rank - traced(x).ndim) + (...,)] for x in (a, b))
    blocks = a[(slice(None), None) * rank] * b[(None, slice(None)) * rank]
    return blocks.reshape([m * n for m, n in zip(a.shape, b.shape, strict=True)])


@implements(np.cross, np.linalg.cross)
def cross(a: Any, b: Any, *, axis: Any = -1) -> Any:
    a, b = (np.moveaxis(as_array(x), axis, -1) for x in (a, b))
    if all(current().facts.assumes_equal(x.lengths[-1], size(2)) for x in (a, b)):
        return as_array(a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0])
    for x in (a, b):
        current().require_equal(x.lengths[-1], size(3), _CROSS)
    parts = [a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return np.stack(parts, axis)


@implements(np.trace, method="trace")
def trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None) -> Any:
    return np.diagonal(traced(a), offset, axis1, axis2).sum(-1, dtype)


FUNCTIONS[np.linalg.trace] = lambda x, offset=0, dtype=None: trace(x, offset, -2, -1, dtype)


@implements(np.einsum)
@ordered(False)
def einsum(subscripts: Any, *operands: Any, optimize: Any = False, dtype: Any = None) -> Any:
    if not isinstance(subscripts, str):
        raise unsupported("np.einsum with lists of labels", "write the subscripts as a string.")
    given, arrow, wanted = subscripts.replace(" ", "").replace("...", ".").partition("->")
    arrays = [as_array(x if dtype is None else convert(x, dtype)) for x in operands]
    if len(given.split(",")) != len(arrays) or set(given + wanted) - set(
        string.ascii_letters + ",."
    ):
        raise bad_value("the subscripts do not match the operands")

    def labelled(text: str, spare: int) -> list[Hashable]:
        before, dots, after = text.partition(".")
        return [*before, *(range(-spare, 0) if dots else ()), *after]

    pairs = list(zip(given.split(","), arrays, strict=True))
    labels = [labelled(text, x.ndim - len(text) + 1) for text, x in pairs]
    if not arrow:
        wanted = "." + "".join(sorted(k for k in given if given.count(k) == 1 and k.isalpha()))
    spare = max(x.ndim - len(text) + 1 if "." in text else 0 for text, x in pairs)
    result, used = labelled(wanted, spare), {label for own in labels for label in own}
    if len(set(result)) < len(result) or not used >= set(result) >= set(range(-spare, 0)):
        raise bad_value("the subscripts of the result do not match the operands")
    if len(arrays) == 1 and used == set(result) and result and len(labels[0]) == arrays[0].ndim:
        lengths = dict(zip(labels[0], arrays[0].lengths, strict=True))  # NumPy gives a view.
        for label, length in zip(labels[0], arrays[0].lengths, strict=True):
            current().require_equal(length, lengths[label], _DIAGONAL)
        return _Term(arrays[0], labels[0]).arranged(result, lengths)
    return contraction(arrays, labels, result, is_loose=True)
