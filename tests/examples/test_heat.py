import pytest
from example_scripts import load, runner

heat = load("heat")


def test_it_times_both_and_finds_the_same_result(monkeypatch, capsys):
    printed = runner(heat, monkeypatch, capsys)("--side", 20, "--steps", 3)
    assert "20 by 20 points, for 3 steps" in printed and "with the same result" in printed


def test_another_result_is_not_reported_as_a_speed_up(monkeypatch, capsys):
    monkeypatch.setattr(heat.vy, "program", lambda function: lambda u, steps: None)
    with pytest.raises(SystemExit, match="differs"):
        runner(heat, monkeypatch, capsys)("--side", 20)
