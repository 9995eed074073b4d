"""Why there is no CUDA device, and what to do about it."""

import os
import sys

import pytest
from devices.cuda import stand_in, wiring
from devices.cuda.samples import numbers, scale
from devices.cuda.stand_in import isolated

import vyre as vy
from vyre.errors import Code


def refusal(name="cuda"):
    with pytest.raises(vy.DeviceError) as caught:
        vy.device(name)
    assert caught.value.code == Code.NO_DEVICE
    return caught.value


def test_importing_vyre_and_using_the_cpu_does_not_import_the_bindings():
    code = "import sys, vyre, vyre.devices.cuda.backend; vyre.device('cpu'); print(*sys.modules)"
    loaded = stand_in.python("-c", code).stdout.split()
    assert "vyre.devices.cuda.backend" in loaded and "cuda.bindings" not in loaded


def test_without_a_usable_driver_the_cpu_is_best(cuda):
    code = """if True:
        import os; os.environ["CUDA_VISIBLE_DEVICES"] = ""
        import sys; sys.modules["wgpu"] = None
        import vyre
        print(vyre.device().name)
        vyre.device("cuda")
    """
    done = stand_in.python("-c", code)
    assert done.stdout == "cpu\n"
    assert "NVIDIA driver" in done.stderr and 'or use the "cpu" device.' in done.stderr
    assert "[VY0601]" in done.stderr


@isolated
@pytest.mark.parametrize("module", ["driver", "nvrtc"])
def test_a_missing_package_names_the_extra(module):
    sys.modules[f"cuda.bindings.{module}"] = None
    assert "pip install '.[cuda]'" in refusal().fix
    assert vy.device().name == "cpu"


@isolated
def test_each_obstacle_is_named_until_none_is_left():
    stand_in.configure("version", 12080)
    error = refusal()
    assert error.message == "the NVIDIA driver is too old: it supports CUDA 12.8"
    assert "CUDA 13.0 or later" in error.fix
    stand_in.configure("version", 13000)

    stand_in.fail("cuInit", 803)
    assert "restart the machine" in refusal().fix

    stand_in.configure("devices", 0)
    assert "CUDA_VISIBLE_DEVICES" in refusal().fix
    stand_in.configure("devices", 2)

    stand_in.configure("compute mode", 2)
    assert "--compute-mode" in refusal().fix
    stand_in.configure("compute mode", 0)

    stand_in.configure("newest major", 6)
    assert "newer GPU" in refusal().fix
    stand_in.configure("newest major", 40)
    assert "newer NVRTC" in refusal().fix
    stand_in.configure("newest major", 9)

    assert refusal("cuda:2").fix == "use an index below 2."
    assert vy.device().name == "cuda"


@isolated
def test_listing_the_devices_makes_no_context():
    names = [device.name for device in vy.devices()]
    assert names == ["cuda", "cuda:1", "cpu", "reference"]
    has = vy.device("cuda:1").capabilities
    assert has.description == "vyre stand-in 1, sm_80, with 4 GiB"
    assert has.is_gpu and has.shared_bytes == 48 << 10 and not has.missing_operations
    assert not any(stand_in.live().values())


@isolated
def test_a_forked_child_is_refused_without_calling_the_driver():
    import warnings

    device = vy.device("cuda")
    a, big = device.array(numbers(4)), device.empty(device.capabilities.pool_bytes)
    scale[4](a, 2, 0)
    warnings.simplefilter("ignore", DeprecationWarning)  # Python's own, about fork and threads.
    if (child := os.fork()) == 0:
        calls = stand_in.count("calls")
        uses = a.numpy, device.synchronize, lambda: scale[4](a, 2, 0), lambda: vy.device("cuda:1")
        for use in uses:
            with pytest.raises(vy.DeviceError, match="spawn"):
                use()
        big.free()
        assert vy.device().name == "cpu"
        os._exit(stand_in.count("calls") != calls)
    assert os.waitpid(child, 0)[1] == 0
    assert a.numpy().tolist() == [0, 2, 4, 6]


def test_a_simulated_run_is_never_described_as_a_real_one(cuda):
    simulated = stand_in.MODEL in cuda.capabilities.description
    assert wiring.describe().startswith("SIMULATED" if simulated else "a real GPU")
