import json
import pickle
import re
from dataclasses import replace

import numpy as np
import pytest
from devices.cpu.processes import script
from fixtures import files

import vyre as vy
from vyre import In, Out, i32
from vyre.cli.main import main
from vyre.devices.cpu import binary
from vyre.errors import Code
from vyre.optimiser import pipeline
from vyre.runtime.lru import Lru

X = np.arange(-50_000, 50_000, 997, dtype=np.int32)


@vy.kernel
def hours(seconds: In[i32], out: Out[i32]):
    i = vy.global_id()
    out[i] = seconds[i] // 60 // 60 % 24


@vy.program
def clock(seconds):
    out = vy.empty_like(seconds)
    hours[out.size](seconds, out)
    return out


@pytest.fixture
def saved(tmp_path):
    vy.compile(clock, X, targets=["cpu"]).save(path := tmp_path / "clock.vyre")
    return path


def edit(path, change):
    document, *code = files.split(path.read_bytes())
    change(document["optimised"][0])
    path.write_bytes(files.join(document, *code))


def text(pattern, replacement):
    def change(entry):
        entry["ir"], count = re.subn(pattern, replacement, entry["ir"], flags=re.M)
        assert count

    return change


def test_explain_tells_the_costs_and_the_rules(saved, capsys):
    told = vy.compile(clock, X).explain()
    after, before = re.search(
        r"1 rewritten\n  hours, for simd: cost (\d+), from (\d+)", told
    ).groups()
    assert int(after) < int(before) and re.search(r"rules: .*divide-twice \d", told)
    assert vy.load(saved).explain() == told
    assert main(["inspect", str(saved), "--json"]) == 0
    (entry,) = json.loads(capsys.readouterr().out)["optimised"]
    assert (entry["name"], entry["before"], entry["after"]) == ("hours", int(before), int(after))


def test_an_option_turns_it_off_and_that_is_saved(tmp_path, monkeypatch):
    monkeypatch.setenv("VYRE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(pipeline, "optimised", lambda *args: pytest.fail("it optimised"))
    vy.compile(clock, X, optimise=False).save(tmp_path / "a.vyre")
    loaded = vy.load(tmp_path / "a.vyre")
    assert loaded.explain().endswith("Optimiser: off")
    assert np.array_equal(loaded(X), X // 3600 % 24)
    with pytest.raises(vy.ArgumentError, match="optimise cannot be 'no'"):
        vy.compile(clock, X, optimise="no")


def test_a_loaded_artifact_runs_optimised_kernels_at_any_size(saved, device, monkeypatch):
    compile, seen = device.backend.compile, []
    monkeypatch.setattr(device.backend, "compile", lambda v: (seen.append(v), compile(v))[1])
    loaded = pickle.loads(pickle.dumps(vy.load(saved)))
    for x in X, X[:3]:
        assert np.array_equal(loaded(x), x // 3600 % 24)
    (text,) = {vy.ir.to_text(v.kernel) for v in seen if v.kernel.name == "hours"}
    assert "i32(60)" not in text and "test_optimised_artifacts.py" in text
    loaded.save(again := saved.with_name("again.vyre"))
    assert again.read_bytes() == saved.read_bytes()


def test_a_trusted_file_needs_neither_the_optimiser_nor_the_compiler(saved, monkeypatch):
    monkeypatch.setenv("VYRE_CACHE_DIR", str(saved.with_name("empty")))
    monkeypatch.setattr(binary, "_loaded", Lru(256))
    monkeypatch.setattr(binary, "_build", lambda *args: pytest.fail("it compiled"))
    monkeypatch.setattr(pipeline, "optimised", lambda *args: pytest.fail("it optimised"))
    x = np.resize(X, 5000)
    assert np.array_equal(vy.load(saved, trust_native=True)(x), x // 3600 % 24)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (text(r"= load", "= lead"), "a known operation"),
        (text(r"store %\d+", "store %0"), "invalid IR"),
        (text(r"in<i32", "inout<i32"), "does not fit"),
        (text(r'"", 1, null', '"", 2, null'), "does not fit"),
        (text(r"^end", '  print ! ["hello"]\nend'), "does not fit"),
        (text(r'@ \["", \d+\]', '@ ["", 999]'), "does not fit"),
        (lambda entry: entry.update(ir=None), "verdict does not match"),
        (lambda entry: entry.update(rules={"a": "b"}), "not an integer"),
    ],
)
def test_a_stored_kernel_is_verified(saved, change, message):
    edit(saved, change)
    with pytest.raises(vy.ArtifactError, match=message):
        vy.load(saved)


def test_a_stored_kernel_is_what_runs_and_its_accesses_are_checked(saved):
    edit(saved, text(r"load %0, %\d+", "load %0, i32(1000000)"))
    with pytest.raises(IndexError, match="1000000"):
        vy.load(saved)(X)


def test_a_device_that_lacks_a_new_operation_runs_the_plain_kernel(saved, monkeypatch):
    with vy.device("reference") as device:
        lacking = replace(device.capabilities, missing_operations=frozenset(["shr"]))
        monkeypatch.setattr(device.backend, "capabilities", lacking)
        assert b"= shr" in saved.read_bytes()
        assert np.array_equal(vy.load(saved)(X), X // 3600 % 24)


def test_without_a_cpu_device_kernels_stay_plain_and_explain_says_so(tmp_path, monkeypatch):
    def absent(name, analysis):
        raise vy.DeviceError(Code.NO_DEVICE, "no CPU", "use another.")

    monkeypatch.setenv("VYRE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("vyre.optimiser.saturation.EGraph", absent)
    with vy.device("reference"):
        artifact = vy.compile(clock, X)
        assert np.array_equal(artifact(X), X // 3600 % 24)
    assert "1 no CPU device to optimise on" in artifact.explain()
    assert not list(tmp_path.iterdir())


def test_each_part_is_loaded_only_when_it_has_work(tmp_path):
    vy.compile(vy.program(lambda x: (x + 7) * 3 * x - x * 21 * 2), X)
    program = """
    import sys, numpy as np, vyre as vy

    def loaded():
        parts = "artifact.optimising", "optimiser", "optimiser.pipeline", "egraph", "graph"
        print(*(part for part in parts if f"vyre.{part}" in sys.modules), "|")

    x = np.ones(3, np.int32)
    main = vy.program(lambda x: (x + 7) * 3 * x - x * 21 * 2)
    main(x), loaded()
    vy.compile(main, x)(x), loaded()
    vy.compile(vy.program(lambda x: vy.ops.sum(x * 0.731)), x), loaded()
    """
    called, cached, floats, _ = (part.split() for part in script(tmp_path, program).split("|"))
    assert (called, cached) == ([], ["artifact.optimising", "optimiser"])
    assert floats == [*cached, "optimiser.pipeline"]
