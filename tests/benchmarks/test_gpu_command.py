"""`python -m benchmarks gpu`, rehearsed on the simulator. Nothing here is a measurement."""

import json
import os
import subprocess
import sys
import time
from functools import partial
from importlib import import_module
from pathlib import Path

import pytest
from devices.cuda import stand_in

ROOT = Path(__file__).resolve().parents[2]
REHEARSAL = str(Path(__file__).with_name("rehearsal.py"))


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    monkeypatch.syspath_prepend(Path(__file__).parent)
    import_module("benchmarks.gpu.command")
    return sys.modules["benchmarks.gpu"]


def read(folder):
    return [json.loads(line) for line in (folder / "results.jsonl").read_text().splitlines()]


def test_each_step_runs_in_order_without_some_peers_and_gives_no_figures(cuda, data, gpu, tmp_path):
    parts = (
        "jacobi_1d saxpy launch interop arrays hangs --quick --jobs 1 --patience 400 --match queued"
    )
    done = stand_in.python(REHEARSAL, "gpu", "--out", str(tmp_path), *parts.split())
    assert done.returncode == 0, done.stdout + done.stderr
    found = read(tmp_path)
    passed = {each["name"]: each["step"] for each in found if each["status"] == "passed"}
    steps = ["machine", "hangs", "conform", "benchmarks", "npbench"]
    assert list(dict.fromkeys(passed.values())) == steps
    assert {"arrays: queued work and freed memory", "saxpy", "launch", "jacobi_1d"} <= set(passed)
    assert "Triton could not run saxpy" in (tmp_path / "report.md").read_text()
    assert "interop: 0 passed, 0 failed" in done.stdout
    assert {path.name for path in tmp_path.iterdir()} == {"log.txt", "report.md", "results.jsonl"}
    assert not any(each["row"] for each in found)
    with pytest.raises(gpu.results.UsageError, match="holds no figures"):
        gpu.results.record([tmp_path], ["saxpy"], "")


def test_the_simulator_needs_no_setting_and_is_refused_at_full_size(cuda, tmp_path, monkeypatch):
    for name in "PYTHONPATH", stand_in.FOLDER:
        monkeypatch.delenv(name, raising=False)
    command = [sys.executable, "-W", "error", REHEARSAL, "gpu", "--out", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and "figures need a real device" in done.stdout
    assert [each["step"] for each in read(tmp_path)] == ["machine"]


def run(gpu, folder, jobs, at_once=1, patience=100, seconds=300):
    crew = gpu.workers.Crew("step", folder / "log", patience, time.monotonic() + seconds)
    return [(each.name, each.status, each.detail) for each in crew.run(jobs, at_once)]


def is_running(pid):
    stat = Path("/proc", pid, "stat")
    return stat.exists() and stat.read_text().split()[2] != "Z"


def test_a_hang_a_crash_and_an_error_each_lose_only_their_own_item(gpu, tmp_path):
    job = partial(import_module("misbehaving").items, "a hang b crash c error d".split())
    found = run(gpu, tmp_path, [("list", job)], patience=5)
    assert [name for name, status, _ in found if status == "passed"] == list("abcd")
    failed = {name: detail for name, status, detail in found if status == "failed"}
    assert failed.pop("error").endswith("ValueError: on purpose\n")
    assert failed == {
        "hang": "It was stopped after 5 s.",
        "crash": "Its process ended with status 3.",
    }
    assert not is_running((tmp_path / "log").read_text().strip())


def test_a_step_ends_at_its_deadline_and_names_what_it_left(gpu, tmp_path):
    job = partial(import_module("misbehaving").items, ["hang"])
    found = run(gpu, tmp_path, [("hang", job), ("later", job)], seconds=0.5)
    assert found == [(name, "failed", "The step ran out of time.") for name in ("hang", "later")]


def test_all_prepare_before_any_is_timed_and_then_they_take_turns(gpu, tmp_path):
    jobs = [(name, partial(import_module("misbehaving").timed, name)) for name in "abc"]
    found = [f"{name} {detail}" for name, _, detail in run(gpu, tmp_path, jobs, at_once=2)]
    assert sorted(found[:2]) == ["a ready", "b ready"]
    assert found[2:] == [
        "a began",
        "a ended",
        "b began",
        "b ended",
        "c ready",
        "c began",
        "c ended",
    ]


def filled(gpu, path, hardware, figures):
    folder, result = gpu.results.Folder(path), gpu.results.Result
    folder.add(result("machine", "hardware", "passed", hardware))
    folder.add(result("machine", "run", "passed", "Run on a day."))
    for name, figure in figures.items():
        row = figure and (name, figure, "CUB", "9 ms", "1x", "", "")
        folder.add(result("benchmarks", name, "passed" if figure else "failed", row=row))
    return str(path)


def test_the_report_and_the_page_have_the_mean_of_npbench(gpu, tmp_path):
    folder, result = gpu.results.Folder(tmp_path), gpu.results.Result
    folder.add(result("machine", "hardware", "passed", "A GPU."))
    folder.add(result("machine", "run", "passed", "Run on a day."))
    for name, theirs in ("gemm", 0.5), ("lu", 8):
        folder.add(result("npbench", name, "passed", row=(name, *[""] * 6), costs=(1, theirs)))
    mean = gpu.results.record([tmp_path], [], "").rows[-1]
    assert (mean.ratio, mean.target, mean.verdict) == ("2.00x", "at least 3x", "missed")
    assert "mean of 2 of 54 programs" in (tmp_path / "report.md").read_text()


def test_publishing_takes_the_last_run_of_each_workload(gpu, tmp_path, monkeypatch, capsys):
    page, driver = gpu.command.page, gpu.command.driver
    monkeypatch.setattr(driver, "PAGE", path := tmp_path / "page.md")
    path.write_text(f"{page.BEGIN}\n{page.END}\n")
    first = filled(gpu, tmp_path / "1", "A GPU.", {"sort": "1 ms", "sum": "2 ms", "chain": "3 ms"})
    second = filled(gpu, tmp_path / "2", "A GPU.", {"sort": "4 ms", "chain": None})
    assert gpu.command.main(["--publish", first, second]) == 0
    record = page.read(path)["cuda"]
    assert [row[:2] for row in record.rows] == [("sum", "2 ms"), ("sort", "4 ms")]
    assert record.machine == "A GPU." and "Failed: chain. Not run: cumsum," in record.notes
    other = filled(gpu, tmp_path / "3", "Another.", {"sort": "5 ms"})
    for arguments, message in (
        (["--publish", first, other], "different machines"),
        (["--publish", os.devnull], "cannot read the results"),
        (["--out", first], "give --out a new folder"),
        (["--out", first, "sorts"], "cannot run 'sorts'; choose from hangs"),
    ):
        with pytest.raises(SystemExit, match="2"):
            gpu.command.main(arguments)
        assert message in capsys.readouterr().err
