"""Integer programs as people write them, each with its inputs and its answer from NumPy."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import vyre as vy
from vyre import In, Out, f32, i32, u8, u32


@vy.kernel
def over(front: In[u8], back: In[u8], alpha: In[u8], out: Out[u8]):
    i = vy.global_id()
    a = i32(alpha[i])
    out[i] = u8((i32(front[i]) * a + i32(back[i]) * (255 - a) + 127) // 255)


@vy.program
def alpha_blend(front, back, alpha):
    out = vy.empty_like(front)
    over[out.size](front, back, alpha, out)
    return out


@vy.kernel
def civil(days: In[i32], out: Out[i32]):
    """The Gregorian date, as yyyymmdd, of a day since 1970. Years start in March until the end."""
    i = vy.global_id()
    z = days[i] + 719468
    era, day_of_era = z // 146097, z % 146097
    year = (day_of_era - day_of_era // 1460 + day_of_era // 36524 - day_of_era // 146096) // 365
    day_of_year = day_of_era - (365 * year + year // 4 - year // 100)
    month = (5 * day_of_year + 2) // 153
    day = day_of_year - (153 * month + 2) // 5 + 1
    out[i] = (era * 400 + year + (month + 2) // 12) * 10000 + ((month + 2) % 12 + 1) * 100 + day


@vy.program
def dates(days):
    out = vy.empty_like(days)
    civil[out.size](days, out)
    return out


@vy.kernel
def clock(seconds: In[i32], out: Out[i32]):
    i = vy.global_id()
    minutes = seconds[i] // 60
    hours = minutes // 60
    out[i] = (hours // 24 + 3) % 7 * 24 + hours % 24


@vy.program
def hour_of_week(seconds):
    out = vy.empty_like(seconds)
    clock[out.size](seconds, out)
    return out


@vy.kernel
def dim(samples: In[f32], channels: i32, fade: f32, out: Out[f32]):
    i = vy.global_id()
    frame, channel = i // channels, i % channels
    out[frame * channels + channel] = samples[frame * channels + channel] * (1 - fade * f32(frame))


@vy.program
def fade_out(samples, channels, fade):
    out = vy.empty_like(samples)
    dim[out.size](samples, channels, fade, out)
    return out


@vy.kernel
def pack(red: In[u8], green: In[u8], blue: In[u8], out: Out[u32]):
    i = vy.global_id()
    out[i] = u32(red[i]) << 16 | u32(green[i]) << 8 | u32(blue[i])


@vy.kernel
def luma(pixels: In[u32], out: Out[u8]):
    i = vy.global_id()
    p = pixels[i]
    out[i] = u8((299 * (p >> 16 & 255) + 587 * (p >> 8 & 255) + 114 * (p & 255)) // 1000)


@vy.program
def grey(red, green, blue):
    pixels, out = vy.empty_like(red, u32), vy.empty_like(red)
    pack[out.size](red, green, blue, pixels)
    luma[out.size](pixels, out)
    return out


@vy.kernel
def advance(states: In[u32], out: Out[u32]):
    i = vy.global_id()
    out[i] = states[i] * 1664525 + 1013904223


@vy.program
def skip_ahead(states):
    """Twelve steps of a linear congruential generator, which fusion puts in one kernel."""
    for _ in range(12):
        states, before = vy.empty_like(states), states
        advance[states.size](before, states)
    return states


class Case(NamedTuple):
    program: Any
    inputs: Callable[[np.random.Generator, int], tuple[Any, ...]]
    answer: Callable[..., Any]


def _planes(rng, n):
    return tuple(rng.integers(0, 256, (3, n), np.uint8))


def _date_numbers(days):
    day = days.astype("M8[D]")
    month = day.astype("M8[M]")
    year, within = np.divmod(month.astype(int), 12)
    return (year + 1970) * 10000 + (within + 1) * 100 + (day - month).astype(int) + 1


def _skipped(states):
    for _ in range(12):
        states = states * np.uint32(1664525) + np.uint32(1013904223)
    return states


CASES = {
    "alpha_blend": Case(
        alpha_blend,
        _planes,
        lambda f, b, a: (f * a.astype(int) + b * (255 - a.astype(int)) + 127) // 255,
    ),
    "dates": Case(
        dates, lambda rng, n: (rng.integers(-(10**6), 10**6, n, np.int32),), _date_numbers
    ),
    "hour_of_week": Case(
        hour_of_week,
        lambda rng, n: (rng.integers(-(2**31), 2**31, n, np.int32),),
        lambda seconds: (seconds.astype(int) // 3600 + 72) % 168,
    ),
    "fade_out": Case(
        fade_out,
        lambda rng, n: (rng.random(n, np.float32), 6, 2.0**-20),
        lambda x, channels, fade: x * (1 - fade * (np.arange(x.size) // channels).astype("f4")),
    ),
    "grey": Case(grey, _planes, lambda *rgb: np.dot([299, 587, 114], rgb) // 1000),
    "skip_ahead": Case(
        skip_ahead, lambda rng, n: (rng.integers(0, 2**32, n, np.uint32),), _skipped
    ),
}
