"""The host's side of the exact search."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from vyre.runtime.device import Device
from vyre.scanner.exact import shares, tables
from vyre.scanner.exact.carry import Carry, no_rows
from vyre.scanner.exact.shares import Block, Columns
from vyre.scanner.exact.symbols import END, LOOKS_BEHIND, remembered
from vyre.scanner.exact.workspace import Schedule, Workspace, choose
from vyre.scanner.filter.sieves import Crowded
from vyre.scanner.filter.work import Resident
from vyre.scanner.tree import Node


class Matcher:
    """Finds each pattern's leftmost-first matches that do not overlap. Threads may share one."""

    def __init__(self, trees: list[Node], schedule: Schedule | None = None) -> None:
        built = tables.build(trees)
        self._tables = Resident(list(built))
        self._most_states = tables.most_states(built)
        self._schedule = schedule
        self._spare: dict[Device, list[Workspace]] = {}

    def matches(
        self,
        device: Device,
        text: Any,
        bounds: Any,
        windows: Columns,
        carry: Carry | None = None,
        goes_on: bool = False,
        most: int = sys.maxsize,
    ) -> tuple[Columns, Carry | None]:
        """The matches as (pattern, start, end), in that order, and the next block's carry.

        Piece k of the block is `text[bounds[k]:bounds[k + 1]]`. `windows` are (pattern, low, high),
        in any order, and cover every position at which a pattern matches. With a `carry`, the first
        piece continues the previous block's last, and offsets into earlier blocks count backwards.
        A match that starts there replaces its pattern's earlier ones from that start on. If the
        last piece `goes_on`, the rest of `text` is its next bytes. With more than `most` matches,
        it raises `Crowded` and leaves the carry as it was.
        """
        bounds = np.ascontiguousarray(bounds, np.int32)
        begin, end = int(bounds[0]), int(bounds[-1])
        carry = carry or Carry()
        found, alive = no_rows(), no_rows()
        if len(windows[0]) or len(carry.patterns):
            space = self._workspace(device)
            planned = shares.plan(windows, carry.patterns, begin, end, space.schedule.grain)
            block = Block(text, bounds, *planned, carry.threads(), carry.byte_before, goes_on)
            result = space.run(block, most)
            # After an interruption, the workspace is dropped: its caches may be half written.
            self._spare.setdefault(device, []).append(space)
            if result is None:
                raise Crowded
            found, alive = result
        carry.advance(found, alive, begin, end)
        if not goes_on:
            return found, None
        latest = text[max(end - LOOKS_BEHIND, int(bounds[-2])) : end]
        earlier = END if len(bounds) > 2 else carry.byte_before
        carry.byte_before = remembered(earlier, np.asarray(latest).tobytes())
        return found, carry

    def _workspace(self, device: Device) -> Workspace:
        """One that no other call is using. Tables go to a device once."""
        try:
            return self._spare[device].pop()
        except (KeyError, IndexError):
            schedule = self._schedule or choose(device.capabilities)
            return Workspace(device, schedule, self._tables.on(device), self._most_states)
