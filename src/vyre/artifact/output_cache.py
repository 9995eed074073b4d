"""Remember a program's results for exactly the arguments that gave them."""

from __future__ import annotations

import numbers
import zlib
from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from vyre.api.outputs import Outputs
from vyre.api.staged import Checked, Prepared
from vyre.array.nodes import Program
from vyre.artifact.versions import recipes
from vyre.dispatch import Arguments
from vyre.errors import ArgumentError, Code, brief
from vyre.float_mode import in_default_mode
from vyre.forks import new_lock
from vyre.guards import fingerprint
from vyre.ir import ops
from vyre.ir.nodes import Kernel
from vyre.runtime import pytorch
from vyre.trace import results

_NUMBER_BYTES = 8


class CacheInfo(NamedTuple):
    """`bytes` counts the arguments and the results of every entry."""

    hits: int
    misses: int
    entries: int
    bytes: int


@dataclass(frozen=True)
class _Key:
    """The hash only finds candidates: a hit needs every part to be equal."""

    hash: int
    forms: tuple[Hashable, ...]
    contents: tuple[bytes, ...]

    def __hash__(self) -> int:
        return self.hash


class _Entry(NamedTuple):
    outputs: Sequence[Any]  # Of the program. They are never handed out, and never changed.
    nbytes: int


def _hash(forms: tuple[Hashable, ...], contents: Sequence[bytes]) -> int:
    # CRC-32 is quicker than Python's hash of bytes, and lets other threads run.
    return hash((forms, *map(zlib.crc32, contents)))


class OutputCache:
    """Call it like its artifact. It forgets the entry that was used least recently."""

    def __init__(
        self, name: str, check: Callable[[Sequence[Any]], Checked], max_entries: int, max_bytes: int
    ) -> None:
        self._max_entries = _bound("max_entries", max_entries)
        self._max_bytes = _bound("max_bytes", max_bytes)
        self._name, self._check = name, check
        # Held only to look up and to count, so calls run side by side.
        self._lock = new_lock()
        self._entries: OrderedDict[_Key, _Entry] = OrderedDict()
        self._hits = self._misses = self._bytes = 0

    def __repr__(self) -> str:
        return f"<vyre cached artifact {self._name!r}>"

    def cache_info(self) -> CacheInfo:
        """The hits and misses so far, and the entries and bytes that are held now."""
        with self._lock:
            return CacheInfo(self._hits, self._misses, len(self._entries), self._bytes)

    @in_default_mode
    def __call__(self, *args: Any, out: Any = None) -> Any:
        arguments, prepared, finish = self._checked(args)
        nbytes = sum(_size(arguments.views.get(k, x)) for k, x in enumerate(arguments.given))
        key = _key(arguments, prepared) if self._max_entries and nbytes <= self._max_bytes else None
        if entry := self._find(key):
            outputs = [output.copy() for output in entry.outputs]
        else:
            outputs = self._run(prepared)
            if key and (nbytes := nbytes + sum(x.nbytes for x in outputs)) <= self._max_bytes:
                self._keep(key, _Entry([output.copy() for output in outputs], nbytes))
        call = prepared.call
        if any(map(_shows_an_argument, recipes([call.trace.result]))):
            call = call.trace.bound(
                self._copied(arguments, arguments.views).prepared.call.arguments
            )
        run = call.run(outputs)
        return finish(call.trace.finish(run) if out is None else Outputs(call, out).finish(run))

    def _checked(self, args: Sequence[Any]) -> Checked:
        """With arrays in C order, so that one trace suits all that have equal contents."""
        checked = self._check(args)
        arguments = checked.arguments
        if arguments.resident:
            name = arguments.names[arguments.resident[0]]
            message = f"{name} is resident, and a cache would have to download it to compare it"
            fix = f"call the artifact itself, or pass {name}.numpy()."
            raise ArgumentError(Code.ARGUMENT_TYPE, message, fix)
        strided = [k for k, view in arguments.views.items() if not view.flags.c_contiguous]
        return self._copied(arguments, strided) if strided else checked

    def _copied(self, arguments: Arguments, arrays: Collection[int]) -> Checked:
        def copy(k: int) -> Any:
            array = arguments.views[k].copy()
            return pytorch.as_tensor(array) if pytorch.is_tensor(arguments.given[k]) else array

        copies = {id(arguments.given[k]): copy(k) for k in arrays}
        leaves = [copies.get(id(given), given) for given in arguments.given]
        return self._check(arguments.rebuilt(leaves)[0])

    def _run(self, prepared: Prepared) -> list[Any]:
        return prepared.compiled(prepared.call.inputs, prepared.call.device)

    def _find(self, key: _Key | None) -> _Entry | None:
        with self._lock:
            if key is None or (entry := self._entries.get(key)) is None:
                self._misses += 1
                return None
            self._hits += 1
            self._entries.move_to_end(key)
            return entry

    def _keep(self, key: _Key, entry: _Entry) -> None:
        with self._lock:
            if replaced := self._entries.pop(key, None):  # Two threads missed it at once.
                self._bytes -= replaced.nbytes
            self._entries[key] = entry
            self._bytes += entry.nbytes
            while len(self._entries) > self._max_entries or self._bytes > self._max_bytes:
                self._bytes -= self._entries.popitem(last=False)[1].nbytes


def _bound(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < 0:
        message = f"a cache's {name} cannot be {brief(value)}"
        raise ArgumentError(Code.ARGUMENT_RANGE, message, "give an integer of 0 or more.")
    return int(value)


def _key(arguments: Arguments, prepared: Prepared) -> _Key:
    # Floats may differ between devices, under fast_math for one.
    forms: list[Hashable] = [arguments.device, prepared.call.trace.program]
    for k, (given, leaf) in enumerate(zip(arguments.given, arguments.leaves, strict=True)):
        if k in arguments.views:
            forms.append((leaf.dtype, leaf.shape))
        else:
            exact = given if isinstance(given, int | float | np.generic) else leaf
            forms.append(
                (
                    type(given),
                    fingerprint(np.complex128(exact) if type(exact) is complex else exact),
                )
            )
    contents = tuple(view.tobytes() for view in arguments.views.values())
    return _Key(_hash(tuple(forms), contents), tuple(forms), contents)


def refuse_effects(name: str, program: Program, written: Sequence[str]) -> None:
    """A hit runs nothing, so the result must be all that a call does."""
    if written:
        message = f"cannot cache {name}: it changes its argument {', '.join(written)}"
        fix = f"work on {written[0]}.copy() inside the program, and return that."
        raise ArgumentError(Code.ARGUMENT_TYPE, message, fix)
    for op in program.body.walk():
        kernel = getattr(op.attr, "kernel", op.attr)
        if isinstance(kernel, Kernel) and kernel.uses(ops.PRINT):
            message = f"cannot cache {name}: {kernel.name} prints, and a hit would not"
            raise ArgumentError(Code.ARGUMENT_TYPE, message, "remove the print.", op.location)


def _shows_an_argument(recipe: results.Recipe) -> bool:
    return isinstance(recipe, results.Given) or (
        isinstance(recipe, results.View) and recipe.is_input
    )


def _size(value: Any) -> int:
    return int(value.nbytes) if isinstance(value, np.ndarray | np.generic) else _NUMBER_BYTES
