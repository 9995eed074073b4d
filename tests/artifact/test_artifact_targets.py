import pickle
from dataclasses import replace

import numpy as np
import pytest
from fixtures import files, survey

import vyre as vy
from vyre.devices.cpu import binary as cpu_binary
from vyre.devices.cpu.target import host
from vyre.devices.cuda import binary as cuda_binary
from vyre.devices.cuda import driver
from vyre.devices.cuda.backend import CudaBackend
from vyre.runtime import cache
from vyre.runtime.lru import Lru

X = np.arange(4, dtype=np.float32)


@vy.program
def double(x):
    return x * 2


@vy.program
def triple(x):
    return x * 3


@pytest.fixture
def forget(monkeypatch, tmp_path):
    """Empty the caches, as on another machine, and give the new folder of the disk cache."""

    def forget():
        monkeypatch.setenv("VYRE_CACHE_DIR", str(tmp_path / "cache"))
        monkeypatch.setattr(cpu_binary, "_loaded", Lru(256))
        monkeypatch.setattr(cuda_binary, "_compiled", Lru(256))
        return tmp_path / "cache"

    return forget


def forge(path, target):
    """Save `double` with the machine code of `triple`, so a result shows which of them ran."""
    vy.compile(triple, X, targets=[target]).save(path)
    _, code = files.split(path.read_bytes())
    vy.compile(double, X, targets=[target]).save(path)
    document, _ = files.split(path.read_bytes())
    path.write_bytes(files.join(document, code))
    return code


def stored(path, targets):
    vy.compile(double, X, targets=targets).save(path)
    return files.split(path.read_bytes())[0]["code"]


@pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)
def test_stored_code_runs_only_when_trusted_and_reaches_no_cache(device, tmp_path, forget):
    target = "cpu" if device.name == "cpu" else f"cuda:{device.backend.gpu.arch}"
    code = forge(path := tmp_path / "forged.vyre", target)
    folder = forget()
    trusted = vy.load(path, trust_native=True)
    assert trusted(X).tolist() == trusted.submit(X).result().tolist() == (X * 3).tolist()
    assert vy.load(path, trust_native=True).map([(X,)])[0].tolist() == (X * 3).tolist()
    assert vy.load(path)(X).tolist() == (X * 2).tolist()
    assert pickle.loads(pickle.dumps(trusted))(X).tolist() == (X * 2).tolist()
    assert vy.compile(double, X)(X).tolist() == (X * 2).tolist()
    entries = [entry.read_bytes() for entry in folder.iterdir()]
    assert entries and not any(code in entry for entry in entries)


@pytest.mark.parametrize("other", ["compiler", "processor"])
def test_code_that_was_made_for_something_else_is_ignored(other, tmp_path, monkeypatch, forget):
    with monkeypatch.context() as patch:
        if other == "compiler":
            patch.setattr(cache, "_compiler_identity", lambda: "another")
        else:
            patch.setattr(cpu_binary, "host", lambda: replace(host(), cpu="generic"))
        forge(tmp_path / "forged.vyre", "cpu")
    forget()
    assert vy.load(tmp_path / "forged.vyre", trust_native=True)(X).tolist() == (X * 2).tolist()


def test_code_for_another_gpu_is_ignored(cuda, tmp_path, forget):
    other = "sm_80" if cuda.backend.gpu.arch != "sm_80" else "sm_90"
    forge(tmp_path / "forged.vyre", f"cuda:{other}")
    forget()
    assert vy.load(tmp_path / "forged.vyre", trust_native=True)(X).tolist() == (X * 2).tolist()


def test_a_trusted_file_needs_no_compiling_at_any_size(tmp_path, monkeypatch, forget):
    x, *others = survey.EXAMPLE
    vy.compile(survey.survey, x[::-1], *others, targets=["cpu"]).save(tmp_path / "a.vyre")
    forget()
    monkeypatch.setattr(cpu_binary, "_build", lambda *args: pytest.fail("it compiled"))
    loaded = vy.load(tmp_path / "a.vyre", trust_native=True)
    survey.check(loaded)
    survey.check(loaded, size=50_000)
    assert loaded(x[::-1], *others)["halvings"] == 3


def test_an_untrusted_artifact_keeps_its_code_when_it_is_saved(tmp_path):
    assert list(stored(tmp_path / "a.vyre", ["cpu", "reference", "cpu"])) == [f"cpu:{host().cpu}"]
    vy.load(tmp_path / "a.vyre").save(tmp_path / "b.vyre")
    assert (tmp_path / "a.vyre").read_bytes() == (tmp_path / "b.vyre").read_bytes()


def test_cuda_means_the_present_gpu_or_else_common_ones(cuda, tmp_path, monkeypatch):
    def count():
        raise driver.no_gpu()

    assert f"cuda:{cuda.backend.gpu.arch}" in stored(tmp_path / "a.vyre", ["cuda"])
    monkeypatch.setattr(CudaBackend, "count", count)
    assert list(stored(tmp_path / "a.vyre", ["cuda"])) == ["cuda:sm_80", "cuda:sm_89", "cuda:sm_90"]
    assert list(stored(tmp_path / "a.vyre", iter(["cuda:sm_86"]))) == ["cuda:sm_86"]
    with pytest.raises(vy.DeviceError, match="architecture 'sm_1'"):
        vy.compile(double, X, targets=["cuda:sm_1"])


@pytest.mark.parametrize(
    ("targets", "error", "text"),
    [
        ("cpu", vy.ArgumentError, r"write targets=\['cpu'\]"),
        (7, vy.ArgumentError, "must be a list"),
        ([None], vy.ArgumentError, "None is not a target"),
        (["cdua"], vy.DeviceError, "did you mean cuda"),
        (["cpu:z80"], vy.DeviceError, "only for this processor"),
        (["reference:"], vy.DeviceError, "no architecture"),
    ],
)
def test_a_wrong_target_is_explained(targets, error, text):
    with pytest.raises(error, match=text):
        vy.compile(double, X, targets=targets)


def test_trust_must_be_a_bool():
    with pytest.raises(vy.ArgumentError, match="trust_native cannot be 'no'"):
        vy.load(files.VERSION_1, trust_native="no")
