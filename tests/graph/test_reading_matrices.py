"""Matrix Market and DIMACS, which declare their sizes."""

import gzip

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from graph.files import edges_of, listed, refusal, saved

import vyre as vy
from vyre.graph.reading import read, text

BANNER = "%%MatrixMarket matrix coordinate "
REAL = BANNER + "real general\n"


@pytest.fixture(params=[64, 1 << 20], ids=["small blocks", "one block"], autouse=True)
def block(request, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", request.param)


@pytest.mark.parametrize(
    "content",
    [
        REAL + "4 4 3\n1 2 0\n1 2 5\n3 3 -1e+1",
        "\ufeff" + REAL.upper() + "% why\r\n\r\n 4\t4  3\r\n1 2 0.\r\n% c\n1 2 +5\n\n3 3 -10 \n",
        BANNER + "integer general\n4 4 3\n1 2 0\n1 2 5\n3 3 -10\n",
        gzip.compress(f"{REAL}4 4 3\n1 2 0\n1 2 5\n3 3 -10\n".encode()),
        "p sp 4 3\na 1 2 0\na 1 2 5\na 3 3 -10",
        '\ufeffc a "quote\r\nc\r\n\r\np  max 4 3\r\nn 1 s\na\t1 2  0\nc x\n a 1 2 5.0\na 3 3 -10\n',
    ],
)
def test_zeros_duplicates_loops_and_isolated_vertices_are_kept(tmp_path, content):
    assert edges_of(tmp_path, content) == [(1, 2, 0), (1, 2, 5), (3, 3, -10)]
    g = read(tmp_path / "graph.txt")
    assert (g.labels.tolist(), g.num_edges, g.directed) == ([1, 2, 3, 4], 3, True)


@pytest.mark.parametrize(
    "content", [BANNER + "pattern symmetric\n2 2 2\n2 1\n2 2\n", "p edge 2 2\ne 2 1\ne 2 2\n"]
)
def test_an_undirected_file_has_both_directions_on_request(tmp_path, content):
    path = saved(tmp_path, content)
    assert [read(path, directed).directed for directed in (None, False, True)] == [0, 0, 1]
    assert listed(path) == [(2, 1), (2, 2)]
    assert listed(path, directed=True) == [(2, 1), (2, 2), (1, 2)]


@pytest.mark.parametrize("content", [REAL + "3 3 0\n", "p sp 3 0\n"])
def test_there_may_be_no_edges(tmp_path, content):
    g = read(saved(tmp_path, content))
    assert (g.num_nodes, g.num_edges) == (3, 0)


@pytest.mark.parametrize(
    ("symmetry", "sign"), [("general", 0), ("symmetric", 1), ("skew-symmetric", -1)]
)
def test_what_scipy_writes_is_read_back(tmp_path, symmetry, sign):
    rng = np.random.default_rng(1)
    dense = rng.random((9, 9)) * (rng.random((9, 9)) < 0.3)
    dense = dense + sign * dense.T
    scipy.io.mmwrite(tmp_path / "m.mtx", scipy.sparse.coo_array(dense), symmetry=symmetry)
    expected = [(i + 1, j + 1, dense[i, j]) for i, j in np.argwhere(dense)]
    assert sorted(listed(tmp_path / "m.mtx", directed=True)) == expected


@pytest.mark.parametrize("dtype", ["u1", "i4", "u4", "u8", "f4"])
def test_scipy_may_write_any_real_type(tmp_path, dtype):
    scipy.io.mmwrite(tmp_path / "m.mtx", scipy.sparse.coo_array(np.array([[0, 7], [9, 0]], dtype)))
    assert listed(tmp_path / "m.mtx") == [(1, 2, 7), (2, 1, 9)]


def test_dimacs_may_count_or_list_each_edge_twice(tmp_path):
    assert edges_of(tmp_path, "p edge 3 4\ne 1 2\ne 2 3\n") == [(1, 2), (2, 3)]
    assert edges_of(tmp_path, "p edge 2 1\ne 1 2\ne 2 1\n") == [(1, 2), (2, 1)]


@pytest.mark.parametrize(
    ("content", "line", "said"),
    [
        (REAL + "2 2 2\n1 2 3\n", 2, "cut short: it declares 2 entries but has 1"),
        (REAL + "2 2 1\n1 2 3\n2 1 3\n", 2, "declares 1 entries but has 2"),
        (REAL + "2 2 2000000000\n1 2 3\n", 2, "cut short"),
        (REAL + "% nothing\n", None, "cut short"),
        (REAL + "2 2 1\n1 2\n", 3, "ROW COLUMN NUMBER"),
        (REAL + "2 2 1\n1 2 1,5\n", 3, "decimals take a point"),
        (REAL + "2 2 1\n1 2.5 3\n", 3, "vertices from 1 to 2"),
        (REAL + "2 2 1\n1 2 1e999\n", 3, "not a finite"),
        (REAL + "2 2 2\n1 2 3\n% c\n0 1 3\n", 5, "from 1 to 2"),
        (REAL + f"2 2 2\n1 2 3\n1 {10**30} 3\n", 4, "from 1 to 2"),
        (REAL + "2 3 0\n", 2, "2 by 3"),
        (REAL + "2 2\n", 2, "ROWS COLUMNS ENTRIES"),
        ("Title\n" + REAL + "2 2 0\n", 1, "--skip 1"),
        (BANNER + "pattern general\n2 2 1\n1 2 7\n", 3, "'ROW COLUMN'"),
        (BANNER + "integer general\n2 2 1\n1 2 1.5\n", 3, "INTEGER"),
        (BANNER + "complex general\n2 2 0\n", 1, "complex"),
        ("%%MatrixMarket matrix array real general\n1 1\n0\n", 1, "dense"),
        ("c x\np sp 2 2\na 1 2 3\n", 2, "cut short: it declares 2 edges but has 1"),
        ("p edge 3 4\ne 1 2\ne 2 1\n", 1, "cut short"),
        ("p edge 3 1\ne 1 2\ne 2 3\n", 1, "declares 1 edges but has 2"),
        ("p sp 2 2\na 1 2 3\na 2 1\n", 3, "a SOURCE TARGET WEIGHT"),
        ("p sp 2 2\na 1 2 3\ne 2 1 3\n", 3, "a SOURCE TARGET WEIGHT"),
        ("p sp 2 1\nx 1 2 3\n", 2, "a SOURCE TARGET WEIGHT"),
        ("p sp 2 1\na 1 3 3\n", 2, "vertices from 1 to 2"),
        ("p sp 2 1\na 1 x 3\n", 2, "vertices from 1 to 2"),
        ("p sp 2 1\na 1 2 1,5\n", 2, "'1,5'"),
        ("a 1 2 3\np sp 2 1\n", 1, "problem line"),
    ],
)
def test_a_bad_line_is_named(tmp_path, content, line, said):
    error = refusal(tmp_path, content)
    assert error.line == line and said in str(error)


@pytest.mark.parametrize(("name", "said"), [("g.mtx", "banner"), ("g.gr", "problem line")])
def test_counts_are_not_an_edge_when_the_first_line_is_lost(tmp_path, name, said):
    assert said in refusal(tmp_path, "2 2 1\n1 2 3\n", name).message


@pytest.mark.parametrize(
    "content", [REAL + "2000000000 2000000000 0\n", "p sp 2000000000 0\n", f"p sp 2 {10**20}\n"]
)
def test_a_declared_size_of_billions_is_refused(tmp_path, content):
    assert "the limit is" in refusal(tmp_path, content, kind=vy.LimitError).message
