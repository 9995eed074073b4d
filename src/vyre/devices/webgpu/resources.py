"""A device's buffers, pipelines and bind groups. The rest of vyre knows them only by numbers.

wgpu aborts the process if it is given a destroyed buffer. So none is ever destroyed: it is dropped,
with the bind groups that hold it, and wgpu frees it when the last command that uses it has run.
"""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from vyre.devices.webgpu import abi
from vyre.devices.webgpu.executable import WebGpuExecutable
from vyre.devices.webgpu.native import handle
from vyre.errors import Code, LimitError

# Room for the arguments of recent launches.
PARAMETER_BYTES = 1 << 20
_MAX_BOUND = 1024
_MAX_PIPELINES = 16  # For one executable.


class Pipeline(NamedTuple):
    compiled: Any
    layout: Any
    parameter_bytes: int


class Bound(NamedTuple):
    """Two handles, and the objects that keep them valid."""

    pipeline: Any
    group: Any
    owners: tuple[Any, Any]


class Resources:
    """Only `freed` and `retired` may be used without the queue's lock."""

    def __init__(self, device: Any, max_buffer_bytes: int) -> None:
        self.device = device
        self.max_buffer_bytes = max_buffer_bytes
        self.buffers: dict[int, Any] = {}
        self.parameters = device.create_buffer(size=PARAMETER_BYTES, usage="UNIFORM|COPY_DST")
        self.record = self._storage(abi.RECORD_BYTES)
        # By an executable's tag and the buffer of each of its arrays.
        self.bound: dict[tuple[int, ...], Bound] = {}
        # The buffers, and the tags of the executables, that are no longer needed.
        self.freed: deque[int] = deque()
        self.retired: deque[int] = deque()
        # Since the last wait. Commands that have yet to run may still hold that memory.
        self.dropped_bytes = 0
        self._pipelines: dict[int, dict[abi.Slots, Pipeline]] = {}
        self._numbers = itertools.count(1)

    def _storage(self, nbytes: int) -> Any:
        return self.device.create_buffer(size=nbytes, usage="STORAGE|COPY_SRC|COPY_DST")

    def allocate(self, nbytes: int, what: str = "an array") -> int:
        if nbytes > self.max_buffer_bytes:
            message = f"webgpu cannot hold {what} of more than {self.max_buffer_bytes:,} bytes"
            raise LimitError(Code.ARRAY_TOO_LARGE, message, "work on the data in parts.")
        # Binding an empty buffer would abort, and a copy moves whole words.
        self.buffers[number := next(self._numbers)] = self._storage(max(-(-nbytes // 4) * 4, 4))
        return number

    def release(self) -> None:
        if not (self.freed or self.retired):
            return
        buffers = {self.freed.popleft() for _ in range(len(self.freed))}
        tags = {self.retired.popleft() for _ in range(len(self.retired))}
        for key in [k for k in self.bound if k[0] in tags or not buffers.isdisjoint(k[1:])]:
            del self.bound[key]
        for number in buffers:
            self.dropped_bytes += self.buffers.pop(number).size
        for tag in tags:
            self._pipelines.pop(tag, None)

    def compile(self, source: str, written_slots: Sequence[bool], nbytes: int) -> Pipeline:
        """A shader with the bindings of abi.py, and `nbytes` of parameters."""
        kinds: list[dict[str, Any]] = [{"type": "uniform", "has_dynamic_offset": True}]
        kinds += [{"type": "storage" if w else "read-only-storage"} for w in (True, *written_slots)]
        entries = [
            {"binding": k, "visibility": "COMPUTE", "buffer": kind} for k, kind in enumerate(kinds)
        ]
        device = self.device
        layout = device.create_bind_group_layout(entries=entries)
        stage = {"module": device.create_shader_module(code=source), "entry_point": abi.ENTRY}
        whole = device.create_pipeline_layout(bind_group_layouts=[layout])
        return Pipeline(device.create_compute_pipeline(layout=whole, compute=stage), layout, nbytes)

    def pipeline(self, executable: WebGpuExecutable, slots: abi.Slots) -> Pipeline:
        known, signature = self._pipelines.setdefault(executable.tag, {}), executable.signature
        if slots not in known:
            if len(known) >= _MAX_PIPELINES:
                del known[next(iter(known))]
            written = signature.written_slots(slots)
            known[slots] = self.compile(executable.source(slots), written, signature.nbytes)
        return known[slots]

    def bind(self, key: tuple[int, ...], pipeline: Pipeline) -> Bound:
        """Each buffer of `key` is bound once: wgpu refuses one in two slots of different access."""
        resources = [
            {"buffer": self.parameters, "offset": 0, "size": pipeline.parameter_bytes},
            self.record,
            *(self.buffers[number] for number in dict.fromkeys(key[1:])),
        ]
        entries = [{"binding": k, "resource": resource} for k, resource in enumerate(resources)]
        if len(self.bound) >= _MAX_BOUND:
            del self.bound[next(iter(self.bound))]
        group = self.device.create_bind_group(layout=pipeline.layout, entries=entries)
        owners = pipeline.compiled, group
        bound = self.bound[key] = Bound(handle(pipeline.compiled), handle(group), owners)
        return bound
