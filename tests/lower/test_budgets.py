import numpy as np
import pytest
from devices.cpu.processes import script
from program_samples import energy, floats, smooth, through

import vyre as vy
from vyre.lower import measuring


@vy.program
def tangle(x):
    for _ in "123":  # A loop over a string is unrolled.
        t = x * 2
        x = through(smooth, t + 1) - t.max() + t
    return x


def planned(**budget):
    return vy.compile(tangle, floats(8), budget=vy.Budget(**budget))


def test_a_search_with_room_ends_by_itself():
    plan = planned(candidates=1000, work=10**6).plan
    assert plan.stop_reason == "exhausted"
    assert plan.launches < planned(candidates=1).plan.launches
    assert "the budget was spent" not in [rejection.reason for rejection in plan.rejected]


def test_the_unfused_plan_is_the_first_candidate():
    plan = vy.compile(energy, floats(4), floats(4), budget=vy.Budget(candidates=1)).plan
    assert (plan.candidates, plan.stop_reason, plan.launches) == (1, "candidates", 4)
    assert {rejection.reason for rejection in plan.rejected} == {"the budget was spent"}


@pytest.mark.parametrize("work", [0, 1, 5, 12])
def test_the_work_is_bounded_and_any_plan_that_it_leaves_is_right(work):
    artifact = planned(work=work)
    assert (artifact.plan.stop_reason, artifact.plan.work <= work) == ("work", True)
    with vy.device("reference"):
        assert artifact(floats(5)).tolist() == planned(candidates=1)(floats(5)).tolist()


def test_the_reported_work_is_enough_for_the_same_plan():
    plan = planned().plan
    assert planned(work=plan.work).plan == plan
    assert planned(work=plan.work - 1).plan.stop_reason == "work"


def test_the_clock_can_stop_the_search():
    plan = planned(seconds=0).plan
    assert (plan.stop_reason, plan.candidates, plan.work) == ("seconds", 1, 0)


@pytest.mark.parametrize("resident", [False, True])
def test_measuring_leaves_the_arguments_alone(host_device, resident):
    @vy.program
    def bump(x, y, n: vy.InOut):
        y[:] = x * 2 + 1
        n += 1

    place = host_device.array if resident else np.array
    x, n = place(floats(4)), place(np.zeros((), np.int32))
    artifact = vy.compile(bump, x, x, n, budget=vy.Budget(measurements=2))
    assert artifact.plan.measurements == 2
    artifact(x, x, n)
    assert [(a.numpy() if resident else a).tolist() for a in (x, n)] == [[1, 3, 5, 7], 1]


@pytest.mark.parametrize(("fastest", "launches"), [(0, 3), (1, 2), (2, 4)])
def test_distinct_plans_are_timed_and_the_fastest_is_kept(monkeypatch, tmp_path, fastest, launches):
    @vy.program
    def shares(x):
        ratios = np.sqrt(x / 3)
        return ratios - ratios.max()

    timed = []

    def seconds(compiled, inputs, device):
        timed.append(compiled.explain(inputs).as_record()["stages"])
        return float(len(timed) - 1 != fastest)

    monkeypatch.setattr(measuring, "_seconds", seconds)
    artifact = vy.compile(shares, floats(4), budget=vy.Budget(measurements=9), optimise=False)
    assert len(timed) == len(set(map(str, timed))) == artifact.plan.measurements == 3
    assert artifact.plan.launches == len(timed[fastest]) == launches
    artifact.save(tmp_path / "a.vyre")
    assert vy.load(tmp_path / "a.vyre").plan == artifact.plan


@pytest.mark.parametrize(
    "bad", [{"candidates": 0}, {"work": -1}, {"seconds": np.nan}, {"measurements": 1.5}]
)
def test_a_bad_budget_is_refused(bad):
    with pytest.raises(vy.ArgumentError, match=next(iter(bad))):
        vy.Budget(**bad)


def test_plans_do_not_depend_on_the_hash_seed(tmp_path, monkeypatch):
    program = """
    import numpy as np
    import vyre as vy

    @vy.program
    def mixed(x, y):
        for _ in range(x.size):
            t = np.exp(x - x.mean())
            y[1:] += t[:-1] / t.sum()
            x, y = y * 2, np.cumsum(x)
        return x, y.max()

    print(vy.compile(mixed, np.ones(4), np.ones(4), optimise=False).explain())
    """
    texts = set()
    for seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        texts.add(script(tmp_path, program))
    assert len(texts) == 1


def test_stages_that_repeat_share_their_code(tmp_path, monkeypatch):
    """A program that outruns its budget has thousands of them."""

    @vy.program
    def count(x):
        for _ in "." * 200:
            x = x + 7001  # Unlike any other test's, whose code this process may hold.
        return x

    monkeypatch.setenv("VYRE_CACHE_DIR", str(tmp_path))
    artifact = vy.compile(count, x := np.zeros(2, np.int32), fuse=False, optimise=False)
    assert artifact(x).tolist() == [200 * 7001] * 2
    assert 0 < sum(path.is_file() for path in tmp_path.rglob("*")) < 20
