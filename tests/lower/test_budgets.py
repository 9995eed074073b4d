import numpy as np
import pytest
from devices.cpu.processes import script
from program_samples import floats, smooth, through

import vyre as vy


@vy.program
def tangle(x):
    for _ in range(3):
        t = x * 2
        x = through(smooth, t + 1) - t.max() + t
    return x


def planned(**budget):
    return vy.compile(tangle, floats(8), budget=vy.Budget(**budget))


def test_a_search_with_room_ends_by_itself():
    plan = planned(candidates=1000, work=10**6).plan
    assert plan.stop_reason == "exhausted"
    assert plan.cost < plan.unfused_cost
    assert "the budget was spent" not in [rejection.reason for rejection in plan.rejected]


def test_the_unfused_plan_is_the_first_candidate_and_more_never_cost_more():
    plans = [planned(candidates=count).plan for count in (1, 2, 3, 4)]
    assert [(plan.candidates, plan.stop_reason) for plan in plans] == [
        (count, "candidates") for count in (1, 2, 3, 4)
    ]
    assert (plans[0].cost, plans[0].launches) == (plans[0].unfused_cost, 18)
    assert plans[0].cost > plans[1].cost >= plans[2].cost >= plans[3].cost


@pytest.mark.parametrize("work", [0, 1, 20, 25, 60, 100])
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


@pytest.mark.parametrize(
    "bad", [{"candidates": 0}, {"work": -1}, {"seconds": np.nan}, {"measurements": 1.5}]
)
def test_a_bad_budget_is_refused(bad):
    with pytest.raises(vy.ArgumentError, match=next(iter(bad))):
        vy.Budget(**bad)


def test_plans_do_not_depend_on_the_hash_seed(tmp_path, monkeypatch):
    program = """
    import vyre as vy
    from vyre.conform.programs import compare, generator

    for seed in range(12):
        case = generator.generate(seed)
        print(vy.compile(compare.define(case.source), *case.calls[0].allocate()[0]).explain())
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
        for _ in range(200):
            x = x + 1
        return x

    monkeypatch.setenv("VYRE_CACHE_DIR", str(tmp_path))
    artifact = vy.compile(count, x := np.zeros(2, np.int32), fuse=False, optimise=False)
    assert artifact(x).tolist() == [200, 200]
    assert 0 < sum(path.is_file() for path in tmp_path.rglob("*")) < 20
