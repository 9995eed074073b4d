import pytest

from vyre.egraph.engine import Engine

USUAL = Engine("cpu").plan
# Far from any device's own, so that small graphs take the paths of large ones.
SCHEDULES = {
    "usual": USUAL,
    "only passes": USUAL._replace(lanes=1 << 30, grain=2, narrow=0, launch=0, is_fine=True),
    "only one lane": USUAL._replace(lanes=2, grain=3, narrow=0, launch=1 << 28),
    "all in turn": USUAL._replace(lanes=128, grain=2, narrow=128, launch=64),
}


@pytest.fixture(params=SCHEDULES)
def schedule(request, monkeypatch):
    """Run the test on the CPU, once with each way of dividing the work."""
    monkeypatch.setattr(Engine, "schedule", lambda *args: SCHEDULES[request.param])
