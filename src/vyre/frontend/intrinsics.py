"""The functions that exist only inside kernels. parallel.py and numeric.py compile them."""

from __future__ import annotations

from typing import Any

from vyre.frontend.source import outside_kernel


def global_id(axis: int = 0) -> int:
    """The invocation's position on an axis of the grid."""
    raise outside_kernel("global_id")


def local_id() -> int:
    """The invocation's position in its workgroup."""
    raise outside_kernel("local_id")


def group_id() -> int:
    """The workgroup's position in the grid, counted in C order."""
    raise outside_kernel("group_id")


def shared(dtype: Any, shape: int | tuple[int, ...]) -> Any:
    """A zeroed array that the invocations of a workgroup share."""
    raise outside_kernel("shared")


def local(dtype: Any, shape: int | tuple[int, ...]) -> Any:
    """A zeroed array that is the invocation's own."""
    raise outside_kernel("local")


def barrier() -> None:
    """Wait for the whole workgroup, whose earlier writes are then visible."""
    raise outside_kernel("barrier")


def subgroup_sum(x: Any) -> Any:
    """The sum of `x` over the 32 lanes of the subgroup."""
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
    """Start to bring an element into the cache. An index out of range does no harm."""
    raise outside_kernel("prefetch")


def atomic_add(array: Any, index: Any, value: Any) -> Any:
    """Add `value` to an element, and return the old element."""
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
    """The number of leading zero bits; the width for 0."""
    raise outside_kernel("clz")


def ctz(x: Any) -> Any:
    """The number of trailing zero bits; the width for 0."""
    raise outside_kernel("ctz")


def rotl(x: Any, count: Any) -> Any:
    """Rotate the bits of `x` left, by `count` modulo its width."""
    raise outside_kernel("rotl")


def rotr(x: Any, count: Any) -> Any:
    """Rotate the bits of `x` right, by `count` modulo its width."""
    raise outside_kernel("rotr")


def mulhi(a: Any, b: Any) -> Any:
    """The upper half of the full product of two integers."""
    raise outside_kernel("mulhi")


def table_shuffle(table: Any, index: Any) -> Any:
    """The u8 at `index` modulo 16 in `table`, a tuple of 16 bytes."""
    raise outside_kernel("table_shuffle")


def fma(a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once."""
    raise outside_kernel("fma")


def random_u32(seed: Any, counter: Any) -> Any:
    """The first word of Philox4x32-10, for a key and a counter of up to 64 bits each."""
    raise outside_kernel("random_u32")


def random_f32(seed: Any, counter: Any) -> Any:
    """A uniform float in [0, 1): the top 24 bits of `random_u32`."""
    raise outside_kernel("random_f32")


def random_f64(seed: Any, counter: Any) -> Any:
    """A uniform f64 in [0, 1), with 53 random bits. The top 24 are those of `random_f32`."""
    raise outside_kernel("random_f64")


def random_normal(seed: Any, counter: Any) -> Any:
    """A normal f32 with mean 0 and variance 1, independent of the other functions' numbers."""
    raise outside_kernel("random_normal")
