import re
from collections import Counter
from pathlib import Path

import pytest

from fuzzing import planted
from fuzzing.limits import LIMITS, both_sides
from fuzzing.running import Caps, outcomes
from fuzzing.targets import TARGETS, named


def test_each_input_gives_a_result_or_one_of_vyres_errors():
    found = list(outcomes(named, [(name, seed) for name in TARGETS for seed in range(25)]))
    assert [outcome for outcome in found if outcome.detail] == []
    ran = Counter(outcome.seed[0] for outcome in found if outcome.verdict in ("ran", "matched"))
    assert all(3 < ran[name] < 25 for name in TARGETS), ran  # Many get past the checks; not all.


def test_a_large_allocation_a_crash_and_a_hang_are_findings():
    greedy, crash, hang, sound = outcomes(planted.misbehave, range(4), Caps(seconds=0.2))
    assert "MemoryError" in greedy.detail and "status -11" in crash.detail and "time" in hang.detail
    assert (sound.verdict, sound.detail) == ("ran", "")


def test_an_error_that_is_not_vyres_is_found():
    found = outcomes(planted.artifact_with_plain_errors, range(1, 20, 2))
    assert any(outcome.verdict == "FINDING" for outcome in found)


@pytest.mark.parametrize("name", [name for name in LIMITS if LIMITS[name].is_cheap])
def test_a_limit_is_reached_and_not_passed(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    both_sides(name)


def test_each_limit_is_documented_with_its_code():
    rows = (Path(__file__).parents[2] / "docs/reference/limits.md").read_text("utf-8").splitlines()
    for name, limit in LIMITS.items():
        value = re.compile(rf"\| ([^|]*, or )?{limit.value:,}\b(?!,\d)")
        assert any(value.search(row) and limit.code in row for row in rows), name
