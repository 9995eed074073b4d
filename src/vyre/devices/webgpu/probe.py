"""Find out what an adapter really does, by running small shaders on it."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyre.devices.clike.helpers import needed_by
from vyre.devices.webgpu import abi, floats
from vyre.errors import Code, DeviceError
from vyre.ir import ops

GET_A_DRIVER = (
    "install your GPU's Vulkan driver, or set VK_DRIVER_FILES to the .json file of a sound "
    "software driver, such as SwiftShader (in Debian's chromium-common) or a recent lavapipe."
)

# Old versions of lavapipe stop a shader after 65,535 iterations, and say nothing.
ITERATIONS = 70_000
CANARY = """
var count = 0u;
var noise = data[1];
while (count < data[0]) { noise = noise * noise + count; count++; }
data[0] = count;
data[1] = noise;
data[2] = bitcast<u32>(fma(bitcast<f32>(data[2]), bitcast<f32>(data[3]), bitcast<f32>(data[4])));
"""
_FACTOR, _ADDEND, _FUSED = np.array([1 + 2**-12, -1 - 2**-11, 2**-24], np.float32).view(np.uint32)

# Vulkan lets a driver round toward zero, and have no infinity, and fast math folds tests for one. A
# row becomes a sum and a product, made as a kernel's are, and what it takes those to be.
ROUNDING = """
let at = 4u * id.x;
p[1] = vec4u(data[at + 3u]);
let sum = f32_add(data[at], data[at + 1u]);
let product = f32_mul(data[at], data[at + 1u]);
let sizes = vec2u(sum, product) & vec2u(~SIGN);
let kinds = vec2u(sizes >= vec2u(INFINITE)) + vec2u(sizes > vec2u(INFINITE));
data[at] = sum;
data[at + 1u] = product;
data[at + 2u] = kinds.x;
data[at + 3u] = kinds.y;
"""

_GROUP = 128
# The size of other makers' subgroups may change from one shader to the next.
_NVIDIA = 0x10DE


def examine(device: Any, name: str) -> abi.Features:
    words = np.array([ITERATIONS, 3, _FACTOR, _FACTOR, _ADDEND], np.uint32)
    count, _, fused, _, _ = _run(device, CANARY, words)
    if count != ITERATIONS:
        message = f"{name}, stops a loop after {count:,} iterations, so its answers may be wrong"
        raise DeviceError(Code.NO_DEVICE, message, GET_A_DRIVER)
    if not _rounds_to_nearest(device):
        message = f"{name}, does not round f32 as IEEE 754 does, so its answers may be wrong"
        raise DeviceError(Code.NO_DEVICE, message, GET_A_DRIVER)
    return abi.Features(
        fused_fma=bool(fused == _FUSED),
        u64="shader-int64" in device.features,
        subgroups=(
            "subgroup" in device.features
            and device.adapter.info["vendor_id"] == _NVIDIA
            and _passes(lambda: has_subgroups_of(device, ops.SUBGROUP_SIZE))
        ),
        # A driver in software pays for the idle invocations of the last workgroup.
        group_size=16 if device.adapter.info["adapter_type"] == "CPU" else 256,
    )


def _passes(check: Callable[[], bool]) -> bool:
    """A driver that cannot compile a shader for an optional feature is used without the feature."""
    import wgpu

    try:
        return check()
    except wgpu.GPUError:
        return False


def _rounds_to_nearest(device: Any) -> bool:
    rows = np.zeros((_GROUP, 4), np.float32)
    rows[:, :2] = np.random.default_rng(0).normal(size=(_GROUP, 2))
    edges = 0, -0.0, 1e-45, 2e-38, -1, 3e38, np.inf, -np.inf, np.nan
    rows[: len(edges) ** 2, :2] = list(itertools.product(edges, edges))
    found = _run(device, ROUNDING, rows, invocations=_GROUP).reshape(rows.shape).T
    with np.errstate(all="ignore"):
        want = np.array([rows[:, 0] + rows[:, 1], rows[:, 0] * rows[:, 1]])
    kinds = np.isinf(want) + 2 * np.isnan(want)
    return bool(_agrees(found[:2], want).all() and (found[2:].view(np.uint32) == kinds).all())


def _agrees(found: NDArray[Any], want: NDArray[Any]) -> NDArray[np.bool_]:
    """Where the bits are equal, or both are NaN."""
    is_same = (found == want) & (np.signbit(found) == np.signbit(want))
    return np.asarray(is_same | (np.isnan(found) & np.isnan(want)))


def has_subgroups_of(device: Any, size: int) -> bool:
    """Whether a subgroup is that many neighbouring invocations."""
    lanes = np.arange(_GROUP, dtype=np.uint32)
    body = "data[id.x] = subgroupShuffle(id.x, (id.x % SIZE) ^ 1u) + subgroupBallot(true).x;"
    found = _run(device, body.replace("SIZE", f"{size}u"), lanes, invocations=_GROUP)
    return np.array_equal(found, (lanes ^ 1) + np.uint32(2**size - 1))


def _run(device: Any, body: str, data: NDArray[Any], invocations: int = 1) -> NDArray[Any]:
    helpers = "\n".join(needed_by(body, floats.F32_FUNCTIONS))
    source = f"""
    {floats.CONSTANTS}
    var<private> p: array<vec4u, 2>;
    {helpers}
    @group(0) @binding(0) var<storage, read_write> data: array<u32>;
    @compute @workgroup_size({min(invocations, _GROUP)})
    fn main(@builtin(global_invocation_id) id: vec3u) {{ {body} }}"""
    stage = {"module": device.create_shader_module(code=source), "entry_point": "main"}
    pipeline = device.create_compute_pipeline(layout="auto", compute=stage)
    buffer = device.create_buffer_with_data(data=data, usage="STORAGE|COPY_SRC")
    entries = [{"binding": 0, "resource": buffer}]
    group = device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries)
    encoder = device.create_command_encoder()
    compute = encoder.begin_compute_pass()
    compute.set_pipeline(pipeline)
    compute.set_bind_group(0, group)
    compute.dispatch_workgroups(-(-invocations // _GROUP))
    compute.end()
    device.queue.submit([encoder.finish()])
    return np.frombuffer(device.queue.read_buffer(buffer), data.dtype)
