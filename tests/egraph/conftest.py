import pytest

from vyre.egraph.engine import Engine

# Far from any device's own, so that small graphs take the paths of large ones.
CHANGES = {
    "usual": {},
    "only passes": {"lanes": 1 << 30, "grain": 2, "narrow": 0, "launch": 0, "is_fine": True},
    "only one lane": {"lanes": 2, "grain": 3, "narrow": 0, "launch": 1 << 28},
    "all in turn": {"lanes": 128, "grain": 2, "narrow": 128, "launch": 64},
}


@pytest.fixture(params=CHANGES)
def schedule(request, monkeypatch):
    """Run the test on the CPU, once with each way of dividing the work."""
    chosen = Engine("cpu").plan._replace(**CHANGES[request.param])
    monkeypatch.setattr(Engine, "schedule", lambda *args: chosen)
