"""Turn launches into dispatches: pack their arguments, and find the bind group of their buffers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from vyre.devices.webgpu import abi, crowding
from vyre.devices.webgpu.commands import Commands
from vyre.devices.webgpu.executable import WebGpuExecutable
from vyre.devices.webgpu.resources import Resources
from vyre.runtime.steps import Launch

# A larger common buffer is kept only until the next wait.
_KEPT_BYTES = 4 << 20


class Dispatch(NamedTuple):
    """A launch, worked out as far as it can be without holding anything of the device's."""

    launch: Launch
    key: tuple[int, ...]  # Of `Resources.bound`.
    parameters: bytes
    across: int
    down: int


def prepare(launch: Launch) -> Dispatch:
    executable: WebGpuExecutable
    executable, grid, args = launch  # type: ignore[assignment]
    signature, tag = executable.signature, executable.tag
    across, down, header = abi.geometry(grid, signature.group_size)
    key = tag, *[args[k].buffer for k in signature.arrays]
    return Dispatch(launch, key, signature.pack(tag, header, args), across, down)


class Launcher:
    def __init__(self, resources: Resources, commands: Commands, slots: int) -> None:
        self._resources = resources
        self._commands = commands
        self._slots = slots
        # By tag, the executables whose fault may be in the record.
        self.launched: dict[int, Any] = {}
        # Crowded launches take turns with one buffer, however many of them are queued.
        self._common = self._common_bytes = 0

    def issue(self, dispatch: Dispatch) -> None:
        launch, key, parameters, across, down = dispatch
        resources, buffers = self._resources, key[1:]
        self.launched[key[0]] = launch.executable
        bound = resources.bound.get(key)
        if bound is None:
            distinct = list(dict.fromkeys(buffers))
            if len(distinct) > self._slots:
                return self._issue_crowded(launch, self.launched[key[0]])
            slots = tuple(map(distinct.index, buffers))
            bound = resources.bind(key, resources.pipeline(self.launched[key[0]], slots))
        self._commands.dispatch(bound, parameters, across, down)
        self._commands.used.update(buffers)

    def _issue_crowded(self, launch: Launch, executable: WebGpuExecutable) -> None:
        moves = crowding.plan_moves(executable.signature, launch.args, self._slots)
        what = f"over {self._slots} arrays in a launch, if the {len(moves)} smallest have a total"
        common = self._common_buffer(sum(len(move.extent) for move in moves), what)
        self._copy(moves, common, is_back=False)
        self.issue(prepare(launch._replace(args=crowding.moved(launch.args, moves, common))))
        self._copy([move for move in moves if move.is_written], common, is_back=True)

    def _common_buffer(self, nbytes: int, what: str) -> int:
        if not self._common or nbytes > self._common_bytes:
            size = max(nbytes, min(2 * self._common_bytes, self._resources.max_buffer_bytes))
            self._replace_common(self._resources.allocate(size, what), size)
        return self._common

    def _replace_common(self, buffer: int, nbytes: int) -> None:
        old, self._common, self._common_bytes = self._common, buffer, nbytes
        if old:
            self._resources.freed.append(old)

    def trim(self) -> None:
        if self._common_bytes > _KEPT_BYTES:
            self._replace_common(0, 0)

    def _copy(self, moves: Sequence[crowding.Move], common: int, is_back: bool) -> None:
        buffers = self._resources.buffers
        for buffer, extent, place, _ in (move for move in moves if move.extent):
            home, away = (buffers[buffer], extent.start), (buffers[common], place)
            self._commands.copy(*(away + home if is_back else home + away), len(extent))
            self._commands.used.add(buffer)
