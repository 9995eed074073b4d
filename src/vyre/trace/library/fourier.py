"""`np.fft`: Stockham's method for a power of two, and Bluestein's for any other length."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from vyre.array.faults import Fault
from vyre.trace import control
from vyre.trace.conversions import as_array, axes_of, convert, copy_of, listed, size_of
from vyre.trace.current import current
from vyre.trace.dispatch import FUNCTIONS, implements
from vyre.trace.library.complex_numbers import compose
from vyre.trace.library.creation import arange, full, zeros
from vyre.trace.library.indexing import gathered
from vyre.trace.library.reductions import inexact
from vyre.trace.library.ufuncs import select
from vyre.trace.refusals import bad_type, bad_value
from vyre.trace.values import traced

_POINTS = Fault("shape", "a Fourier transform cannot have {} points", "give it at least one.")


def _turns(share: Any, dtype: Any) -> Any:
    """The points that are so many whole turns clockwise round the unit circle."""
    return convert(compose(np.cos(2 * math.pi * share), -np.sin(2 * math.pi * share)), dtype)


def _stockham(given: Any) -> Any:
    """The transform of each row, whose length is a power of two."""
    rows, half = copy_of(given), given.shape[1] // 2
    lines, places = arange(rows.shape[0])[:, None], arange(half)
    twiddles, stride = _turns(places / given.shape[1], rows.dtype), full((), half)

    def combine() -> None:
        start = places & -stride
        even = gathered(rows, lines, places + start)
        odd = gathered(rows, lines, places + start + stride) * gathered(twiddles, start)
        rows[:, :half], rows[:, half : 2 * half] = even + odd, even - odd
        stride[...] >>= 1

    control.repeat_while(lambda: stride > 0, combine)
    return rows


def _bluestein(rows: Any) -> Any:
    """The same for any length, as a convolution with a chirp."""
    count, length = rows.shape
    chirp = _turns(arange(length) ** 2 % (2 * length) / (2 * length), rows.dtype)
    room = full((), 1)
    control.repeat_while(lambda: room < 2 * length, lambda: np.add(room, room, out=room))
    width = room.item()
    current().facts.learn(size_of(width - 2 * length))
    padded = zeros((count + 1, width), rows.dtype)
    padded[:count, :length] = rows * chirp
    padded[count, :length] = chirp.conj()
    padded[count, width - length + 1 :] = chirp[:0:-1].conj()
    spectra = _stockham(padded)
    return _stockham((spectra[:count] * spectra[count]).conj())[:, :length].conj() * chirp / width


def _resized(x: Any, length: Any) -> Any:
    result, kept = zeros((*x.shape[:-1], length), x.dtype), np.minimum(traced(length), x.shape[-1])
    result[..., :kept] = x[..., :kept]
    return result


def _transform(is_inverse: bool, a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    if norm not in (None, "backward", "ortho", "forward"):
        raise bad_value("norm must be 'backward', 'ortho' or 'forward'")
    x = np.moveaxis(as_array(convert(a, np.promote_types(inexact(a).dtype, "c8"))), axis, -1)
    length = x.shape[-1] if n is None else n
    current().require([size_of(length) - 1], _POINTS, size_of(length))
    x = x if n is None else _resized(x, n)
    rows = (x.conj() if is_inverse else x).reshape(math.prod(x.shape[:-1]), x.shape[-1])
    is_power = x.shape[-1] & (x.shape[-1] - 1) == 0
    y = control.branch(is_power, partial(_stockham, rows), partial(_bluestein, rows))
    y = (y.conj() if is_inverse else y).reshape(x.shape)
    if norm == "ortho" or (norm == "forward") != is_inverse:
        scale = convert(length, y.real.dtype)
        scale = np.sqrt(scale) if norm == "ortho" else scale
        y = compose(y.real / scale, y.imag / scale)
    return np.moveaxis(y, -1, axis)


@implements(np.fft.rfft)
def rfft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    if traced(a).kind == "c":
        raise bad_type("np.fft.rfft takes real numbers", "use np.fft.fft.")
    y = np.moveaxis(_transform(False, a, n, axis, norm), axis, -1)
    return np.moveaxis(y[..., : y.shape[-1] // 2 + 1], -1, axis)


@implements(np.fft.irfft)
def irfft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    x = np.moveaxis(as_array(a), axis, -1)
    length = 2 * (x.shape[-1] - 1) if n is None else n
    current().require([size_of(length) - 1], _POINTS, size_of(length))
    places = arange(length)
    y = _resized(x, length // 2 + 1)[..., np.minimum(places, length - places)]
    y = _transform(True, select(2 * places > length, y.conj(), y), None, -1, norm)
    return np.moveaxis(y.real.copy(), -1, axis)


def _over_axes(
    is_inverse: bool, is_real: bool, a: Any, s: Any = None, axes: Any = None, norm: Any = None
) -> Any:
    x = as_array(a)
    axes = axes_of(range(-len(s), 0) if axes is None and s is not None else axes, x.ndim)
    lengths = [None] * len(axes) if s is None else listed(s)
    *others, last = zip(lengths, axes, strict=True)
    if is_real and not is_inverse:
        x = rfft(x, *last, norm)
    for length, axis in others if is_real else [last, *others]:
        x = _transform(is_inverse, x, length, axis, norm)
    return irfft(x, *last, norm) if is_real and is_inverse else x


def _over_two(many: Any, a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
    return many(a, s, axes, norm)


for _prefix in ("", "i", "r", "ir"):
    _many = partial(_over_axes, "i" in _prefix, "r" in _prefix)
    FUNCTIONS[getattr(np.fft, f"{_prefix}fftn")] = _many
    FUNCTIONS[getattr(np.fft, f"{_prefix}fft2")] = partial(_over_two, _many)
FUNCTIONS[np.fft.fft], FUNCTIONS[np.fft.ifft] = (partial(_transform, k) for k in (False, True))
_SWAPPED = {None: "forward", "backward": "forward", "forward": "backward"}


@implements(np.fft.hfft)
def hfft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    return irfft(as_array(a).conj(), n, axis, _SWAPPED.get(norm, norm))


@implements(np.fft.ihfft)
def ihfft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    return rfft(a, n, axis, _SWAPPED.get(norm, norm)).conj()


@implements(np.fft.fftfreq)
def fftfreq(n: Any, d: Any = 1.0) -> Any:
    places = arange(n)
    return select(2 * places < n, places, places - n) * (1.0 / (traced(n) * d))


FUNCTIONS[np.fft.rfftfreq] = lambda n, d=1.0: arange(n // 2 + 1) * (1.0 / (traced(n) * d))


def _shift(sign: int, x: Any, axes: Any = None) -> Any:
    axes = axes_of(axes, traced(x).ndim)
    return np.roll(as_array(x), [sign * (traced(x).shape[k] // 2) for k in axes], axes)


FUNCTIONS[np.fft.fftshift], FUNCTIONS[np.fft.ifftshift] = partial(_shift, 1), partial(_shift, -1)
