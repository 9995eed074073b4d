from pathlib import Path

import vyre as vy


def test_the_benchmark_ends_with_the_same_sizes_as_egglog(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    from benchmarks.egraph import measure

    assert "| A sum of 5 terms           | 185 " in measure.compare(vy.device("cpu"))
