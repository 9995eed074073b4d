"""The functions that exist only inside kernels. parallel.py and numeric.py compile them.

`popcount` and `ctz` see an unnamed integer in 64 bits, and `bitcast` gives it the size of its
result. `clz`, `rotl`, `rotr` and `mulhi` give it 64 bits if it comes from 64-bit data. Otherwise
they take it as an i32, and fault if it does not fit.
"""

from __future__ import annotations

from typing import Any

from vyre.frontend.source import outside_kernel


def global_id(axis: int = 0) -> int:
    """The invocation's position on an axis of the grid.

    In the launch `kernel[height, width](...)`, `global_id(0)` is the row and `global_id(1)` is the
    column, each counted from 0. It can be called only in a kernel or in a kernel's helper.
    """
    raise outside_kernel("global_id")


def local_id() -> int:
    """The invocation's position in its workgroup."""
    raise outside_kernel("local_id")


def group_id() -> int:
    """The workgroup's position in the grid, counted in C order."""
    raise outside_kernel("group_id")


def shared(dtype: Any, shape: int | tuple[int, ...]) -> Any:
    """A zeroed array that the invocations of a workgroup share.

    Write `tile = vy.shared(vy.f32, 256)` outside any loop, in a kernel that has `workgroup=`. The
    shape must be constant. Call `vy.barrier()` before you read what other invocations wrote.
    """
    raise outside_kernel("shared")


def local(dtype: Any, shape: int | tuple[int, ...]) -> Any:
    """A zeroed array that is the invocation's own.

    The shape must be constant, as in `counts = vy.local(vy.i32, 16)`.
    """
    raise outside_kernel("local")


def barrier() -> None:
    """Wait for the whole workgroup, whose earlier writes are then visible.

    Every invocation of the workgroup must reach it, so it cannot be under a condition that may
    differ between them.
    """
    raise outside_kernel("barrier")


def subgroup_sum(x: Any) -> Any:
    """The sum of `x` over the 32 lanes of the subgroup.

    Lane k is added to lane k + 16, then to k + 8, and so on, on every device.
    """
    raise outside_kernel("subgroup_sum")


def subgroup_min(x: Any) -> Any:
    """The least `x` in the subgroup."""
    raise outside_kernel("subgroup_min")


def subgroup_max(x: Any) -> Any:
    """The greatest `x` in the subgroup."""
    raise outside_kernel("subgroup_max")


def subgroup_ballot(condition: Any) -> Any:
    """A u32 whose bit k is lane k's `condition`."""
    raise outside_kernel("subgroup_ballot")


def subgroup_shuffle(x: Any, lane: Any) -> Any:
    """The `x` of another lane of the subgroup. `lane` is taken modulo 32."""
    raise outside_kernel("subgroup_shuffle")


def subgroup_compress(x: Any, keep: Any) -> Any:
    """For lane k, the `x` of the k-th lane in which `keep` is true, or 0 if there are too few."""
    raise outside_kernel("subgroup_compress")


def prefetch(array: Any, index: Any) -> None:
    """Start to bring an element into the cache. An index out of range does no harm.

    Only a CPU heeds it. It pays where a loop knows its scattered addresses early, as in
    `vy.prefetch(table, keys[min(k + 16, len(keys) - 1)])`.
    """
    raise outside_kernel("prefetch")


def atomic_add(array: Any, index: Any, value: Any) -> Any:
    """Add `value` to an element, and return the old element.

    For an array of several axes, `index` is a tuple. `array[index] += value` is atomic too, unless
    the compiler proves that the element is the invocation's own, as in `a[i]`, `a[3 * i + k]`, or
    `a[i * w + k]` for `k in range(w)`. Arguments of one type and rank may be one array, so that
    proof needs all their updates to have the same form.
    """
    raise outside_kernel("atomic_add")


def atomic_min(array: Any, index: Any, value: Any) -> Any:
    """Lower an element to `value` if that is less, and return the old element."""
    raise outside_kernel("atomic_min")


def atomic_max(array: Any, index: Any, value: Any) -> Any:
    """Raise an element to `value` if that is greater, and return the old element."""
    raise outside_kernel("atomic_max")


def atomic_and(array: Any, index: Any, value: Any) -> Any:
    """Clear the bits of an element that `value` lacks, and return the old element."""
    raise outside_kernel("atomic_and")


def atomic_or(array: Any, index: Any, value: Any) -> Any:
    """Set the bits of `value` in an element, and return the old element."""
    raise outside_kernel("atomic_or")


def atomic_xor(array: Any, index: Any, value: Any) -> Any:
    """Flip the bits of `value` in an element, and return the old element."""
    raise outside_kernel("atomic_xor")


def atomic_exchange(array: Any, index: Any, value: Any) -> Any:
    """Replace an element, and return the old one."""
    raise outside_kernel("atomic_exchange")


def atomic_cas(array: Any, index: Any, expected: Any, new: Any) -> Any:
    """Replace an element if it has the bits of `expected`, and return the old element."""
    raise outside_kernel("atomic_cas")


def bitcast(dtype: Any, x: Any) -> Any:
    """The bits of `x`, as another type of the same size."""
    raise outside_kernel("bitcast")


def unpack(dtype: Any, data: Any, offset: Any) -> Any:
    """Read a little-endian value from a u8 array, at any byte offset."""
    raise outside_kernel("unpack")


def popcount(x: Any) -> Any:
    """The number of set bits, in the type of `x`."""
    raise outside_kernel("popcount")


def clz(x: Any) -> Any:
    """The number of leading zero bits; the width for 0.

    Name the type, as in `u32(n)`. An unnamed integer counts as an i32 unless its data has 64 bits.
    """
    raise outside_kernel("clz")


def ctz(x: Any) -> Any:
    """The number of trailing zero bits; the width for 0."""
    raise outside_kernel("ctz")


def rotl(x: Any, count: Any) -> Any:
    """Rotate the bits of `x` left, by `count` modulo its width.

    Name the type, as in `u32(n)`. An unnamed integer counts as an i32 unless its data has 64 bits.
    """
    raise outside_kernel("rotl")


def rotr(x: Any, count: Any) -> Any:
    """Rotate the bits of `x` right, by `count` modulo its width.

    Name the type, as in `u32(n)`. An unnamed integer counts as an i32 unless its data has 64 bits.
    """
    raise outside_kernel("rotr")


def mulhi(a: Any, b: Any) -> Any:
    """The upper half of the full product of two integers.

    Name the type, as in `u32(n)`. An unnamed integer counts as an i32 unless its data has 64 bits.
    """
    raise outside_kernel("mulhi")


def table_shuffle(table: Any, index: Any) -> Any:
    """The u8 at `index` modulo 16 in `table`, a tuple of 16 bytes.

    If the table is the same in every lane, a CPU looks up a whole vector in one instruction.
    """
    raise outside_kernel("table_shuffle")


def fma(a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once."""
    raise outside_kernel("fma")


def random_u32(seed: Any, counter: Any) -> Any:
    """The first word of Philox4x32-10, for a key and a counter of up to 64 bits each.

    The key is `(seed_low, seed_high)` and the counter `(counter_low, counter_high, 0, 0)`, in
    32-bit words. `random_u32(0, 0)` is 0x6627E8D5.
    """
    raise outside_kernel("random_u32")


def random_f32(seed: Any, counter: Any) -> Any:
    """A uniform float in [0, 1): the top 24 bits of `random_u32`."""
    raise outside_kernel("random_f32")


def random_f64(seed: Any, counter: Any) -> Any:
    """A uniform f64 in [0, 1), with 53 random bits. The top 24 are those of `random_f32`."""
    raise outside_kernel("random_f64")


def random_normal(seed: Any, counter: Any) -> Any:
    """A normal f32 with mean 0 and variance 1, independent of the other functions' numbers.

    It is made from Philox's last two words by the Box-Muller method, and never exceeds 6.67 in
    size.
    """
    raise outside_kernel("random_normal")
