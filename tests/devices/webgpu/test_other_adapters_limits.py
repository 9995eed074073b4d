"""Adapters differ in their limits, and SwiftShader's are above the least that WebGPU allows."""

import numpy as np
import pytest
from kernel_text import kernel

import vyre as vy
from vyre.devices.webgpu import adapters
from vyre.devices.webgpu.backend import WebGpuBackend
from vyre.runtime.device import Device

LEAST = {
    "max-storage-buffers-per-shader-stage": 8,
    "max-storage-buffer-binding-size": 128 << 20,
    "max-compute-workgroup-storage-size": 16 << 10,
    "max-compute-invocations-per-workgroup": 256,
}


@pytest.fixture
def reporting(webgpu, monkeypatch):
    """Opens the adapter again, as if it had other limits or another interface."""

    def opened(limits, interface="Vulkan"):
        adapter = adapters.adapters()[0]
        native = adapter.open()[0]
        monkeypatch.setattr(adapter, "interface", interface)
        monkeypatch.setattr(native, "_limits", native.limits | limits)
        return Device("webgpu", WebGpuBackend(0))

    return opened


def test_a_sort_fits_the_least_limits(reporting):
    keys = np.random.default_rng(0).integers(0, 256, 5000, "u1")
    values = np.arange(5000, dtype="i4")
    with reporting(LEAST):
        found = vy.ops.sort_by_key(keys, values)[1]
    np.testing.assert_array_equal(found, np.argsort(keys, kind="stable"))


def test_only_a_kernel_with_subgroups_pays_for_their_shared_memory(reporting, monkeypatch):
    device, out = reporting(LEAST), np.zeros(1, "i4")
    target = device.backend.target
    emulating = target._replace(features=target.features._replace(subgroups=False))
    monkeypatch.setattr(device.backend._queue, "_target", emulating)

    def run(value):
        body = f"s = vy.shared(i32, 4032)\ns[out[0]] = {value}\nvy.barrier()\nout[0] = s[0]"
        kernel("out: InOut[i32]", body, options="workgroup=256")[256](out)

    with device:
        run("vy.local_id() * 0")
        with pytest.raises(vy.LimitError, match=r"(?s)17168 bytes of shared.*subgroup"):
            run("vy.subgroup_sum(vy.local_id())")


def test_metal_is_held_to_what_it_can_always_run(reporting):
    claimed = {
        "max-storage-buffers-per-shader-stage": 31,
        "max-compute-invocations-per-workgroup": 1024,
        "max-compute-workgroup-size-x": 1024,
    }
    devices = [reporting(claimed, interface) for interface in ("Vulkan", "Metal")]
    found = [(d.backend.target.slots, d.capabilities.max_workgroup) for d in devices]
    assert found == [(30, 1024), (28, 256)]
