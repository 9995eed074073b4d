"""Adapters that must be refused, and uses that would abort or hang a process in plain wgpu."""

import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import vyre as vy
from vyre import InOut, i32
from vyre.devices.webgpu import adapters, probe

PRELUDE = '''
import os, signal, sys, threading
import numpy as np, vyre as vy
gpu = vy.device("webgpu")
spin = vy.from_source("""
@vy.kernel
def spin(x: InOut[u32], rounds: i32):
    v = x[0]
    for k in range(rounds):
        v = v * v + 1
    x[0], x[1] = v, x[1] + 1
""")
x = gpu.zeros(2, np.uint32)
spin[1](x, 1)
'''


def python(*arguments):
    command, root = [sys.executable, "-W", "error::ResourceWarning"], Path(__file__).parents[3]
    done = subprocess.run(
        [*command, *arguments], capture_output=True, text=True, timeout=200, cwd=root
    )
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    return done.stdout


def test_a_lost_device_refuses_its_arrays_and_is_opened_again(webgpu):
    script = """
    from vyre.devices.webgpu import adapters, native
    x.numpy()
    native.direct.wgpuDeviceDestroy(native.handle(adapters.adapters()[0].open()[0]))
    for use in (x.numpy, lambda: spin[1](x, 1), lambda: vy.device("webgpu").array(x)):
        try:
            use()
        except vy.DeviceError as error:
            print(error.code, "its arrays are lost" in error.message)
    spin[1](new := vy.device("webgpu").zeros(2, np.uint32), 3)
    print(new.numpy())
    """
    assert python("-c", PRELUDE + textwrap.dedent(script)) == "VY0604 True\n" * 3 + "[5 1]\n"


def test_a_forked_child_gets_an_error_and_both_processes_end(webgpu):
    script = """
    if os.fork() == 0:
        for use in (x.numpy, lambda: spin[1](x, 1), lambda: gpu.zeros(9999), vy.devices):
            try:
                use()
            except vy.DeviceError as error:
                print(error.code, "spawn" in error.fix)
        x.free()
        gpu._pool.trim(0)
        sys.exit(3)
    print(os.waitstatus_to_exitcode(os.wait()[1]), x.numpy()[1])
    spin[1](x, 1_000_000)  # It is still running at the end.
    """
    assert python("-c", PRELUDE + textwrap.dedent(script)) == "VY0604 True\n" * 3 + "3 1\n"


def test_ctrl_c_ends_a_wait_and_leaves_the_device_usable(webgpu):
    script = """
    for attempt in range(2):
        spin[1](x, 50_000_000)
        try:
            threading.Timer(0.02, signal.raise_signal, [signal.SIGINT]).start()
            x.numpy()
        except KeyboardInterrupt:
            print("interrupted" if attempt else x.numpy()[1])
    """
    assert python("-c", PRELUDE + textwrap.dedent(script)) == "2\ninterrupted\n"


def test_a_signal_handler_that_uses_the_device_during_a_wait_gets_an_error(webgpu, monkeypatch):
    reader, x, spare = webgpu.backend._queue._reader, webgpu.zeros(2), webgpu.zeros(5)
    wait, fixes = reader._map, []

    def handler(*args):
        for use in (x.numpy, lambda: webgpu.zeros(2), lambda: webgpu.empty(9999)):
            with pytest.raises(vy.DeviceError, match="signal handler") as caught:
                use()
            fixes.append(caught.value.fix)
        spare.free()
        webgpu._pool.trim(0)
        return wait(*args)

    webgpu._pool.trim(0)
    monkeypatch.setattr(reader, "_map", handler)
    assert x.numpy().tolist() == [0, 0] and len(fixes) == 3


def test_without_wgpu_the_device_says_what_to_install():
    script = """
    import sys; sys.modules["wgpu"] = None
    import vyre as vy
    assert "webgpu" not in [device.name for device in vy.devices()]
    try:
        vy.device("webgpu")
    except vy.DeviceError as error:
        print(error.fix)
    """
    assert "pip install '.[webgpu]'" in python("-c", textwrap.dedent(script))


def test_a_long_loop_runs_to_its_end(webgpu):
    @vy.kernel
    def count(x: InOut[i32]):
        while x[0] < 300_000:
            x[0] += 1

    x = np.zeros(1, i32)
    count[1](x)
    assert x[0] == 300_000


def test_an_adapter_that_cuts_loops_short_is_refused_with_a_fix(webgpu, monkeypatch):
    limited = probe.CANARY.replace("count < data[0]", "count < min(data[0], 65535u)")
    monkeypatch.setattr(probe, "CANARY", limited)
    adapter = adapters.Adapter(adapters.adapters()[0]._native)
    with pytest.raises(vy.DeviceError, match=r"(?s)after 65,535 iterations.*SwiftShader") as caught:
        adapter.open()
    assert caught.value.code == "VY0601" and adapter.is_refused()


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("= product;", "= product & ~1u;"),
        ("= product;", "= select(product, 0x7f7fffffu, product == INFINITE);"),
        ("sizes > vec2u(INFINITE)", "vec2(false)"),
    ],
    ids=["it truncates", "it has no infinity", "it folds the test for NaN"],
)
def test_an_adapter_that_rounds_otherwise_is_refused(webgpu, monkeypatch, right, wrong):
    monkeypatch.setattr(probe, "ROUNDING", probe.ROUNDING.replace(right, wrong))
    with pytest.raises(vy.DeviceError, match="does not round f32"):
        probe.examine(adapters.adapters()[0].open()[0], "it")


def test_a_feature_that_does_not_compile_is_left_out(webgpu, monkeypatch):
    native = adapters.adapters()[0].open()[0]
    monkeypatch.setattr(native, "_features", {"shader-int64", "subgroup"})
    monkeypatch.setattr(probe, "_NVIDIA", native.adapter.info["vendor_id"])
    monkeypatch.setattr(probe, "has_subgroups_of", lambda *_: native.create_shader_module(code="?"))
    features = probe.examine(native, "it")
    assert (features.u64, features.subgroups) == (True, False)


def test_adapters_are_listed_once_each_with_the_best_first(webgpu, monkeypatch):
    def listed(*rows):
        keys = "device", "adapter_type", "backend_type", "device_id"
        natives = [SimpleNamespace(info=dict(zip(keys, r, strict=True), vendor_id=1)) for r in rows]
        return [adapter.name for adapter in adapters.ranked(natives)]

    assert listed(
        ("soft", "CPU", "Vulkan", 0),
        ("small", "IntegratedGPU", "D3D12", 1),
        ("big", "DiscreteGPU", "D3D12", 2),
        *[("big", "DiscreteGPU", "Vulkan", 2)] * 2,
        ("old", "Unknown", "OpenGL", 3),
    ) == ["big, through Vulkan"] * 2 + ["small, through D3D12", "soft, through Vulkan"]
    monkeypatch.setattr(adapters.Adapter, "is_refused", lambda self: "faulty" in self.name)
    rows = ("faulty", "CPU", "Vulkan", 0), ("sound", "CPU", "Vulkan", 1)
    assert listed(*rows)[0] == "sound, through Vulkan"


def test_a_driver_that_cannot_open_does_not_hide_a_sound_one(webgpu, monkeypatch):
    def crash(**options):
        raise RuntimeError("Request device failed")

    sound = adapters.adapters()[0]._native
    info = dict(sound.info, adapter_type="CPU", device="broken")
    broken = SimpleNamespace(info=info, features=(), request_device_sync=crash)
    monkeypatch.setattr(probe, "examine", lambda device, name: None)
    assert [each._native for each in adapters.ranked([broken, sound])] == [sound, broken]


def test_an_adapter_in_software_is_never_the_best_device(webgpu):
    is_software = adapters.adapters()[0].is_software
    assert webgpu.capabilities.is_emulated == is_software
    assert not (is_software and vy.device() is webgpu)


def test_an_invalid_command_is_an_error_and_is_not_submitted(webgpu):
    queue, x = webgpu.backend._queue, webgpu.zeros(4)
    queue._commands.clear(queue._resources.record, 0, 1 << 20)
    with pytest.raises(vy.DeviceError, match="webgpu failed"):
        webgpu.synchronize()
    assert x.numpy().tolist() == [0] * 4


def test_threads_may_share_the_device(webgpu):
    @vy.kernel
    def increment(x: InOut[i32]):
        x[vy.global_id()] += 1

    def work(size):
        for _ in range(30):
            x = webgpu.zeros(size, i32)
            increment[size](x)
            assert x.numpy().sum() == size

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [3, 70, 500, 9000]))


def test_an_adapters_own_subgroups_are_used_as_the_probe_finds_them(webgpu, monkeypatch):
    """SwiftShader's have 4 lanes, so this looks at no more than the first 4."""
    native, features = adapters.adapters()[0].open()
    if "subgroup" not in native.features:
        assert not features.subgroups
        return
    assert sum(probe.has_subgroups_of(native, size) for size in (4, 8, 16, 32)) <= 1
    assert not features.subgroups or probe.has_subgroups_of(native, 32)
    target = webgpu.backend.target._replace(features=features._replace(subgroups=True))
    monkeypatch.setattr(webgpu.backend._queue, "_target", target)

    @vy.kernel(workgroup=32)
    def mix(x: InOut[i32]):
        i = vy.global_id()
        x[i] = vy.subgroup_shuffle(x[i], 3 - i % 4) + i32(vy.subgroup_ballot(i % 2 == 0) & 15)

    x = np.arange(32, dtype=i32) * 10
    mix[32](x)
    assert x[:4].tolist() == [35, 25, 15, 5] and "subgroupShuffle" in mix.inspect(32, x).source
