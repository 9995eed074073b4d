from concurrent.futures import ThreadPoolExecutor

import pytest
from runtime.samples import floats, increment, refused

import vyre as vy
from vyre.runtime import registry


def where(array=None):
    """The device that runs a launch. It is repeated, so that it leaves a shortcut behind."""
    candidates = [vy.device(name) for name in ("tiny", "tiny:1", "cpu", "reference")]
    before = [device.stats.launches for device in candidates]
    for _ in range(2):
        increment[4](floats(4) if array is None else array)
    return next(d.name for d, n in zip(candidates, before, strict=True) if d.stats.launches > n)


def test_host_arrays_run_on_the_cpu_unless_told_otherwise():
    assert where() == "cpu"


def test_the_innermost_block_decides():
    with vy.device("reference") as outer:
        assert (outer.name, where()) == ("reference", "reference")
        with vy.device("cpu"):
            assert where() == "cpu"
            with pytest.raises(KeyError), outer:
                assert where() == "reference"
                raise KeyError
            assert where() == "cpu"
        assert where() == "reference"
    assert where() == "cpu"


def test_resident_arrays_beat_the_block_which_beats_the_variable(monkeypatch, tiny):
    assert where() == "cpu"
    monkeypatch.setenv("VYRE_DEVICE", " tiny:1 ")
    assert where() == "tiny:1"
    with vy.device("reference"):
        assert (where(), where(tiny.zeros(4))) == ("reference", "tiny")
    monkeypatch.setenv("VYRE_DEVICE", "")
    assert where() == "cpu"


def test_a_block_belongs_to_its_thread():
    with ThreadPoolExecutor(1) as thread:
        thread.submit(vy.device("tiny").__enter__).result()
        assert where() == "cpu"
        with vy.device("reference"):
            assert (thread.submit(where).result(), where()) == ("tiny", "reference")


def test_a_bad_variable_is_an_error_and_nothing_falls_back(monkeypatch):
    where()
    monkeypatch.setenv("VYRE_DEVICE", "cdua")
    with refused("VY0601", "(?s)VYRE_DEVICE.*did you mean cuda", kind=vy.DeviceError):
        where()


def test_a_device_has_one_object(tiny):
    assert vy.device("tiny:0") is vy.device("tiny") is vy.device(tiny) is tiny
    assert vy.device("tiny:01") is vy.device("tiny:1") is not tiny
    assert tiny in vy.devices()


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("CPU", "did you mean cpu"),
        ("gpu", "use one of cpu, cuda, "),
        ("", "use one of"),
        ("../cpu", "there is no device"),
        ("cpu:1", "cpu has 1"),
        ("tiny:2", "an index below 2"),
        ("cpu:-1", "write a name"),
        ("cpu:", "write a name"),
        (0, "write a name"),
        (["cpu"], "write a name"),
    ],
)
def test_a_bad_name_says_what_to_write(name, said):
    with refused("VY0601", said, kind=vy.DeviceError):
        vy.device(name)


def test_the_best_device_ignores_the_block_and_the_variable(monkeypatch):
    monkeypatch.setenv("VYRE_DEVICE", "reference")
    with vy.device("reference"):
        assert vy.device() is vy.devices()[0]
        assert vy.device().name in ("cpu", "cuda", "webgpu")


def test_the_best_device_is_never_emulated(monkeypatch):
    monkeypatch.setattr(registry, "_built_in", lambda: ["reference"])
    assert [device.name for device in vy.devices()] == ["reference", "tiny", "tiny:1"]
    with refused("VY0601", "only emulated", kind=vy.DeviceError):
        vy.device()
