"""saxpy as a careful user of wgpu would write it: all that can be made in advance is."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np

_SHADER = """
struct Numbers { a: f32, n: u32 }
@group(0) @binding(0) var<uniform> numbers: Numbers;
@group(0) @binding(1) var<storage, read> x: array<f32>;
@group(0) @binding(2) var<storage, read> y: array<f32>;
@group(0) @binding(3) var<storage, read_write> out: array<f32>;
@compute @workgroup_size(GROUP)
fn main(@builtin(global_invocation_id) id: vec3u) {
  if (id.x < numbers.n) { out[id.x] = numbers.a * x[id.x] + y[id.x]; }
}
"""


class Saxpy:
    """Side 0 computes a * x + y, and side 1 computes a * y + x."""

    def __init__(self, device: Any, group: int, a: float, x: np.ndarray, y: np.ndarray) -> None:
        self._device, self._size, self._across = device, len(x), -(-len(x) // group)
        module = device.create_shader_module(code=f"const GROUP = {group};{_SHADER}")
        stage = {"module": module, "entry_point": "main"}
        self._pipeline = device.create_compute_pipeline(layout="auto", compute=stage)
        self._numbers = device.create_buffer(size=8, usage="UNIFORM|COPY_DST")
        self._staging = device.create_buffer(size=x.nbytes, usage="MAP_READ|COPY_DST")
        first, second, self._out = (
            device.create_buffer_with_data(data=data, usage="STORAGE|COPY_SRC")
            for data in (x, y, x)
        )
        self._groups = self._bind(first, second), self._bind(second, first)
        self.set_factor(a)

    def _bind(self, x: Any, y: Any) -> Any:
        buffers = self._numbers, x, y, self._out
        entries = [{"binding": k, "resource": buffer} for k, buffer in enumerate(buffers)]
        layout = self._pipeline.get_bind_group_layout(0)
        return self._device.create_bind_group(layout=layout, entries=entries)

    def set_factor(self, a: float) -> None:
        self._device.queue.write_buffer(self._numbers, 0, struct.pack("<fI", a, self._size))

    def launch(self, *sides: int) -> None:
        encoder = self._device.create_command_encoder()
        compute = encoder.begin_compute_pass()
        for side in sides:
            compute.set_pipeline(self._pipeline)
            compute.set_bind_group(0, self._groups[side])
            compute.dispatch_workgroups(self._across)
        compute.end()
        self._device.queue.submit([encoder.finish()])

    def read(self) -> np.ndarray:
        encoder, staging = self._device.create_command_encoder(), self._staging
        encoder.copy_buffer_to_buffer(self._out, 0, staging, 0, staging.size)
        self._device.queue.submit([encoder.finish()])
        staging.map_sync("READ_NOSYNC")
        result = np.frombuffer(staging.read_mapped(), np.float32)
        staging.unmap()
        return result
