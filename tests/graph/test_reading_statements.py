"""What a file says about its direction and its weights."""

import pickle

import pytest
from graph.files import edges_of, listed, saved

import vyre as vy
from vyre.graph import bfs, read, sssp


@pytest.mark.parametrize(
    ("top", "directed"),
    [
        ("% sym", False),
        ("% sym unweighted\n% 2 3 3", False),
        ("% asym unweighted", True),
        ("% bip unweighted", False),
        ("# Undirected graph: roads.txt\n# Nodes: 3 Edges: 2", False),
        ("// The graph is undirected", False),
        ("# directed: false", False),
        ("Undirected graph", False),
        ("Undirected graph\nfrom to", False),
        ("# Directed graph\n# It is undirected, with each edge saved twice", True),
        ("% symbols and their uses", True),
    ],
)
def test_a_line_above_the_edges_gives_the_direction(tmp_path, top, directed):
    path = saved(tmp_path, f"{top}\n1 2\n1 3\n")
    assert read(path).directed == directed
    assert listed(path, directed=True) == [(1, 2), (1, 3)] + [(2, 1), (3, 1)] * (not directed)


@pytest.mark.parametrize(
    ("name", "one_way", "both_ways"),
    [("Type", "Directed", "Undirected"), ("directed", "True", "False")],
)
def test_a_column_gives_the_direction(tmp_path, name, one_way, both_ways):
    text = f"Source,Target,{name},Weight\n" + f"1,2,{both_ways},5\n" * 240
    assert not read(saved(tmp_path, text)).directed
    mixed = saved(tmp_path, f"{text}2,3,{one_way},7\n")
    assert read(mixed).directed
    assert listed(mixed) == [(1, 2, 5)] * 240 + [(2, 3, 7)] + [(2, 1, 5)] * 240
    assert read(mixed, directed=False).num_edges == 241


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("source,target,timestamp\n1,2,1700000000\n", "'timestamp'"),
        ("source,target,timestamp\n1,2,0.5\n", "'timestamp'"),
        ("source,target,year\n1,2,2020\n", "'year'"),
        ("# src dst time\n1 2 7\n", "'time'"),
        ("1 2 1082040961\n", "column 2"),
        ("from,to,fare\n1,2,$5\n", "'fare'"),
        ("from,to,how far\n1,2,5 km\n", "'how far'"),
        ("src,dst,km,min\n1,2,3,4\n", "'km' or 'min'"),
        ("1 2 {'year': 2020}\n", "'year'"),
    ],
)
def test_only_shortest_paths_ask_for_a_doubtful_weight(tmp_path, content, said):
    path = saved(tmp_path, content)
    g = read(path)
    assert bfs(g, 0).tolist() == [0, 1]
    for same in g, g.to("reference"), pickle.loads(pickle.dumps(g)):
        with pytest.raises(vy.InputError, match=said) as raised:
            sssp(same, 0)
        assert "--columns 0,1,2" in raised.value.fix
    assert sssp(read(path, columns=(0, 1)), 0).tolist() == [0, 1]


def test_the_column_that_is_chosen_is_the_weight(tmp_path):
    assert edges_of(tmp_path, "src,dst,km,min\n1,2,3,4\n", columns=(0, 1, "min")) == [(1, 2, 4)]
    assert edges_of(tmp_path, "1 2 {'age': 9}\n", columns=(0, 1, "age")) == [(1, 2, 9)]
    assert edges_of(tmp_path, "# u v t\n1 2 9\n", columns=("u", "v", "t")) == [(1, 2, 9)]


def test_without_quantities_edges_are_counted(tmp_path):
    g = read(saved(tmp_path, "from,to,road,opened\n1,2,A1,2020-01-02\n"))
    assert sssp(g, 0).tolist() == [0, 1]


FORMS = ["1 2 {}\n", "p sp 2 1\na 1 2 {}\n"]
FORMS += ["%%MatrixMarket matrix coordinate integer general\n2 2 1\n1 2 {}\n"]


@pytest.mark.parametrize("form", FORMS)
def test_a_whole_weight_is_exact_or_refused(tmp_path, form):
    assert sssp(read(saved(tmp_path, form.format(2**53 - 1))), 0).tolist() == [0, 2**53 - 1]
    for weight in 2**53 + 1, 10**30:
        g = read(saved(tmp_path, form.format(weight)))
        assert bfs(g, 0).tolist() == [0, 1]
        with pytest.raises(vy.InputError, match=f"{weight}' is too large"):
            sssp(g, 0)


def test_a_whole_distance_is_exact_or_refused(tmp_path):
    g = read(saved(tmp_path, f"a b {2**53 - 1}\nb c 2\n"))
    with pytest.raises(vy.InputError, match="distance to 'c' is too large"):
        sssp(g, 0)


def test_a_long_path_of_small_whole_weights_is_exact(tmp_path):
    path = saved(tmp_path, "".join(f"{k} {k + 1} 60001\n" for k in range(1000)))
    assert sssp(read(path), 0)[-1] == 60_001_000


def test_a_decimal_point_allows_rounding(tmp_path):
    g = read(saved(tmp_path, f"1 2 {10**30}\n2 3 1.0\n"))
    assert sssp(g, 0).tolist() == [0, 1e30, 1e30]
