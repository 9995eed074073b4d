from pathlib import Path

import numpy as np
from scipy import sparse

import vyre as vy


def test_the_benchmark_finds_the_same_results_as_scipy(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    from benchmarks.graph import array_peers, measure

    arrays = array_peers.Library("NumPy", np, sparse.csr_array, np.asarray, lambda: None)
    report = measure.compare(vy.device("cpu"), ["rmat", "roads", "path"], arrays)
    assert report.count("bfs; sssp; components") == 3
