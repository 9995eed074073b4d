"""Replay repeated sequences of launches as CUDA graphs.

A graph stands for a sequence of executables, whatever their arguments. Before each replay, every
launch's grid and packed parameter are compared with its node's, and the nodes that differ are
updated.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, cast

from vyre.devices.cuda.context import Context
from vyre.devices.cuda.graphs import Graph, packed
from vyre.devices.cuda.modules import CudaExecutable
from vyre.runtime.lru import Lru
from vyre.runtime.steps import Launch

MAX_GRAPHS = 32
MAX_NODES = 2048
_MAX_SEEN = 256


class _Sequence:
    def __init__(self, context: Context, launches: Sequence[Launch]) -> None:
        self.graph = Graph(context)
        self._nodes: list[Any] = []
        # What each node holds: its packed parameter, which the grid is part of.
        self._held: list[bytes] = []
        with self.graph.building() as chain:
            for launch in launches:
                self._nodes.append(chain.add_kernel(packed(launch)))
                self._held.append(bytes(_memory(launch)))

    def update(self, launches: Sequence[Launch]) -> None:
        for k, launch in enumerate(launches):
            call, memory = packed(launch), _memory(launch)
            if memory != self._held[k]:
                self._held[k] = b""  # Unknown, should the call be interrupted.
                self.graph.update(self._nodes[k], call)
                self._held[k] = bytes(memory)


def _memory(launch: Launch) -> bytearray:
    return cast(CudaExecutable, launch.executable).parameters.memory


class Replays:
    """Its methods need the lock and the context."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._seen: Lru[int, bool] = Lru(_MAX_SEEN)
        self._built: OrderedDict[tuple[int, ...], _Sequence] = OrderedDict()  # Oldest use first.

    def replay(self, launches: Sequence[Launch]) -> bool:
        """Queue the launches and return True, unless they are not yet repeated."""
        key = tuple(cast(CudaExecutable, launch.executable).tag for launch in launches)
        if sequence := self._built.get(key):
            self._built.move_to_end(key)
            sequence.update(launches)
        elif self._seen.get(hash(key)):
            sequence = self._built[key] = _Sequence(self._context, launches)
            if len(self._built) > MAX_GRAPHS:
                self._evict(next(iter(self._built)))
        else:
            self._seen.put(hash(key), True)
            return False
        sequence.graph.launch()
        return True

    def forget(self, tag: int) -> None:
        for key in [key for key in self._built if tag in key]:
            self._evict(key)

    def _evict(self, key: tuple[int, ...]) -> None:
        # It has to be seen twice more, so a cycle longer than the cache does not always build.
        self._seen.put(hash(key), False)
        self._built.pop(key).graph.destroy()
