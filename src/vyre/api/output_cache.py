"""Remember a program's results for exactly the arguments that gave them."""

from __future__ import annotations

import numbers
import zlib
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from vyre.api.signatures import Call
from vyre.errors import ArgumentError, Code, brief
from vyre.float_mode import in_default_mode
from vyre.forks import new_lock
from vyre.guards import fingerprint
from vyre.ir import ops
from vyre.planner.graph import Graph, Loop
from vyre.runtime.arguments import host_view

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
    result: Any  # Never handed out, and never changed.
    nbytes: int


def _hash(forms: tuple[Hashable, ...], contents: Sequence[bytes]) -> int:
    # CRC-32 is quicker than Python's hash of bytes, and lets other threads run.
    return hash((forms, *map(zlib.crc32, contents)))


class OutputCache:
    """Call it like its artifact. It forgets the entry that was used least recently."""

    def __init__(
        self,
        graph: Graph,
        check: Callable[[Sequence[Any]], Call],
        run: Callable[[Call], Any],
        max_entries: int,
        max_bytes: int,
    ) -> None:
        self._max_entries = _bound("max_entries", max_entries)
        self._max_bytes = _bound("max_bytes", max_bytes)
        _refuse_effects(graph)
        self._graph = graph
        self._check = check
        self._run = run
        self._scalars = [k for k, p in enumerate(graph.parameters) if p.kind == "scalar"]
        # Held only to look up and to count, so calls run side by side.
        self._lock = new_lock()
        self._entries: OrderedDict[_Key, _Entry] = OrderedDict()
        self._hits = self._misses = self._bytes = 0

    def __repr__(self) -> str:
        return f"<vyre cached artifact {self._graph.name!r}>"

    def cache_info(self) -> CacheInfo:
        with self._lock:
            return CacheInfo(self._hits, self._misses, len(self._entries), self._bytes)

    @in_default_mode
    def __call__(self, *args: Any) -> Any:
        call = self._check(args)
        if call.resident:
            name = self._graph.parameters[min(call.resident)].name
            message = f"{name} is resident, and a cache would have to download it to compare it"
            fix = f"call the artifact itself, or pass {name}.numpy()."
            raise ArgumentError(Code.ARGUMENT_TYPE, message, fix)
        nbytes = sum(view.nbytes for view in call.views.values())
        nbytes += sum(_size(call.given[k]) for k in self._scalars)
        key = self._key(call) if self._max_entries and nbytes <= self._max_bytes else None
        if entry := self._find(key):
            return _copy(entry.result)
        result = self._run(call)
        if key and (nbytes := nbytes + _size(result)) <= self._max_bytes:
            self._keep(key, _Entry(_copy(result), nbytes))
        return result

    def _key(self, call: Call) -> _Key:
        # Floats may differ between devices, under fast_math for one.
        forms: list[Hashable] = [call.device]
        forms += [(view.dtype, view.shape) for view in call.views.values()]
        for position in self._scalars:
            given = call.given[position]
            exact = given if isinstance(given, int | float | np.generic) else call.values[position]
            forms.append((type(given), fingerprint(exact)))
        contents = tuple(view.tobytes() for view in call.views.values())
        return _Key(_hash(tuple(forms), contents), tuple(forms), contents)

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


def _refuse_effects(graph: Graph) -> None:
    """A hit runs nothing, so the result must be all that a call does."""
    if written := [graph.parameters[k].name for k in sorted(graph.written_arguments)]:
        message = f"cannot cache {graph.name}: it changes its argument {', '.join(written)}"
        fix = f"work on {written[0]}.copy() inside the program, and return that."
        raise ArgumentError(Code.ARGUMENT_TYPE, message, fix)
    for node in graph.nodes:
        if not isinstance(node, Loop) and node.kernel.uses(ops.PRINT):
            message = f"cannot cache {graph.name}: {node.kernel.name} prints, and a hit would not"
            raise ArgumentError(Code.ARGUMENT_TYPE, message, "remove the print.", node.location)


def _size(value: Any) -> int:
    if isinstance(value, dict | tuple | list):
        return sum(map(_size, value.values() if isinstance(value, dict) else value))
    if isinstance(value, np.generic):
        return value.nbytes
    if isinstance(value, numbers.Number):
        return max(_NUMBER_BYTES, value.bit_length() // 8 if isinstance(value, int) else 0)
    return 0 if value is None else host_view("the result", value).nbytes


def _copy(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copy(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return getattr(value, "_make", type(value))(map(_copy, value))
    if value is None or isinstance(value, numbers.Number | np.generic):
        return value
    return host_view("the result", value).copy()
