import pytest

from vyre.egraph import engine

# Far from any device's own, so that small graphs take the paths of large ones.
SCHEDULES = {
    "usual": engine._CPU,
    "only passes": engine.Schedule(3, 2, 1, sort_run=4, lanes=16, lane_cost=1 << 30, pass_cost=0),
    "only one lane": engine.Schedule(7, 5, 3, sort_run=9, lanes=5, lane_cost=1, pass_cost=1 << 30),
    "both in turn": engine.Schedule(5, 3, 2, sort_run=16, lanes=64, lane_cost=32, pass_cost=64),
}


@pytest.fixture(params=SCHEDULES)
def schedule(request, monkeypatch):
    """Run the test on the CPU, once with each way of dividing the work."""
    monkeypatch.setattr(engine, "_CPU", SCHEDULES[request.param])
