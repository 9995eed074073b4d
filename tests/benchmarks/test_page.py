"""Rows, their verdicts, and the page that keeps them."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(Path(__file__).parents[2])
    from benchmarks import chart, driver, graph, page, rows, suite

SORT = rows.beside("sort", 0.1, {"NumPy": 0.15}, 2)
BFS = rows.beside("bfs", 0.02, {"SciPy": 0.4, "CuPy": 0.01}, 10)


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(driver, "PAGE", tmp_path / "performance.md")
    driver.PAGE.write_text(f"Before.\n\n{page.BEGIN}\n{page.END}\n\n## After\n\n| a | b |\n")
    return driver.PAGE


def write(path, title, *found, machine="An EPYC."):
    page.write(
        path, title, page.Record(list(found), "One.\n\nTwo.", machine, "A, b."), driver.SUITES
    )


def test_a_ratio_is_the_peers_cost_over_ours_and_the_first_peer_decides():
    assert SORT == ("sort", "100.0 ms", "NumPy", "150.0 ms", "1.50x", "at least 2x", "missed")
    assert BFS[2:] == ("SciPy / CuPy", "400.0 ms / 10.0 ms", "20.0x / 0.50x", "at least 10x", "met")
    assert rows.mean("", [(1, {"a": 2}), (0.5, {"a": 4})], 3)[4:] == ("4.00x", "at least 3x", "met")
    assert rows.limited("", 0.26, 0.25)[5:] == ("at most 250 ms", "missed")
    assert rows.limited("", 167e6, 500e6, rows.memory)[5:] == ("at most 500 MB", "met")


def test_a_suite_replaces_only_its_own_rows(path):
    write(path, "graph", BFS)
    write(path, "ops", SORT._replace(ours="9 s"), SORT)
    write(path, "ops", SORT)
    text = path.read_text()
    assert list(page.read(path).items()) == [
        ("ops", ([SORT], "One.\n\nTwo.", "An EPYC.", "A, b.")),
        ("graph", ([BFS], "One.\n\nTwo.", "An EPYC.", "A, b.")),
    ]
    assert text.startswith("Before.\n\n") and text.endswith("\n\n## After\n\n| a | b |\n")
    assert "1 of 2 targets are met." in text
    assert "| sort | 1.50x NumPy | **missed:** at least 2x |" in text
    assert "graph, 0.50x" in path.with_suffix(".svg").read_text()


def test_a_long_suite_shows_its_means_and_misses_and_keeps_every_row(path):
    found = [*[BFS] * 12, SORT, rows.mean("Mean", [(1, {"a": 2})], 1)]
    write(path, "ops", *found)
    assert re.findall(r"^\| (bfs|sort|Mean) ", path.read_text(), re.M) == ["sort", "Mean"]
    assert page.read(path)["ops"].rows == found


def test_the_chart_takes_the_strongest_rival_and_no_yardstick():
    gradient = rows.beside("adi", 2, {"jax.grad": 6, "a forward pass": 1})
    found = [BFS, gradient, rows.mean("Mean", [(1, {"a": 2})], 1), rows.limited("", 1, 2)]
    assert list(map(chart.ratio_of, found)) == [0.5, 3, None, None]


def test_rows_of_different_machines_are_marked_until_they_are_retaken(path):
    write(path, "ops", SORT)
    write(path, "ops on cuda", SORT, machine="A Xeon.")
    assert "- ops: An EPYC.\n- ops on cuda: A Xeon." in path.read_text()
    write(path, "ops", SORT, machine="A Xeon.")
    assert "- ops, ops on cuda: A Xeon." in path.read_text() and "EPYC" not in path.read_text()


def test_a_suite_that_fails_or_cannot_run_loses_nothing(path, monkeypatch):
    def measure(_, name, *rest):
        if name == "ops":
            raise suite.WrongResult("sort differs")
        if name == "graph":
            return page.Record([BFS], "Method.", "An EPYC.")
        raise suite.Unavailable("no GPU.")

    write(path, "ops", SORT)
    write(path, "webgpu", SORT)
    monkeypatch.setattr(driver, "in_new_process", measure)
    assert driver.run_all(["ops", "graph", "webgpu", "cuda"], (), False, "cpu") == 1
    records = page.read(path)
    assert [each.rows for each in records.values()] == [[SORT], [BFS], [SORT], []]
    assert records["cuda"].method == "Not run: no GPU."


def test_a_page_without_its_markers_is_refused_before_anything_runs(path, monkeypatch):
    path.write_text("Only prose.")
    monkeypatch.setattr(driver, "in_new_process", None)
    with pytest.raises(SystemExit, match="put them back"):
        driver.run_all(["ops"], (), False, "cpu")


def test_the_graph_algorithms_for_cupy_give_scipys_results_with_numpy():
    arrays = graph.Library("NumPy", np, sparse.csr_array, np.asarray, lambda: None)
    contests = graph.contests(graph.GRAPHS["rmat"](8), graph.chosen_device(), arrays)
    assert sum(bool(each.arrays) for each in contests) == 4
    for contest in contests:
        contest.check()
    with pytest.raises(suite.WrongResult, match="the array peer"):
        contests[0]._replace(arrays=lambda: 0).check()
