"""What a file says about its direction and its weights."""

import pickle

import pytest
from graph.files import edges_of, listed, refusal, saved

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
        ("# directed: false, weighted: true", False),
        ("# directed=False weighted=False", False),
        ("# weighted=False directed=False", False),
        ("# is_directed: False", False),
        ("# not directed", False),
        ("# non-directed graph", False),
        ("# Undirected graph: no loops", False),
        ("# undirected = false (default)", True),
        ("# Undirected graph converted to directed", True),
        ("# Directed graph (each unordered pair of nodes is saved once): a.txt", True),
        ("# Directed by Spielberg", True),
        ("Undirected graph", False),
        ("Undirected graph\nfrom to", False),
        ("# Directed Node Graph\n# It is undirected, with each edge saved twice", True),
        ("% symbols and their uses", True),
    ],
)
def test_a_line_above_the_edges_gives_the_direction(tmp_path, top, directed):
    path = saved(tmp_path, f"{top}\n1 2\n1 3\n")
    assert read(path).directed == directed
    assert listed(path, directed=True) == [(1, 2), (1, 3)] + [(2, 1), (3, 1)] * (not directed)


@pytest.mark.parametrize(
    ("name", "one_way", "both_ways"),
    [
        ("Type", "Directed", "Undirected"),
        ("Type", "Directed", "Mutual"),
        ("directed", "True", "False"),
        ("undirected", "false", "true"),
    ],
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
        *((f"1 2 {time}\n", "column 2") for time in (999999999, 1082040961, 20200101)),
        *((f"1 2 {1700000000 * 1000**k}\n", "column 2") for k in (1, 2, 3)),
        ("% asym unweighted\n1 2 7\n", "column 2"),
        ("i,j,t\n1,2,7\n", "'t'"),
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
        with pytest.raises(vy.InputError, match="distance to 2 is too large"):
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


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("# Undirected edges are listed twice; others are one-way\n1 2\n", "--undirected"),
        ("# Graph: directed or undirected? undirected\n1 2\n", "--undirected"),
        ("# directed: F\n1 2\n", "--undirected"),
        ("# Directed graph\n# Undirected graph\n1 2\n", "disagrees"),
        ("# Undirected graph\nsource,target,type\n1,2,Directed\n", "disagrees"),
        ("# Directed graph\nsource,target,type\n1,2,Undirected\n", "disagrees"),
        *(("V1 V2\n1 10 20\n2 20 30\n".replace(" ", s), "2 names") for s in " \t,"),
        ("source,user,target_user\nweb,a,b\nios,b,c\n", "may not be a pair"),
        ("1 pp 2\n2 pp 3\n", "words between numbers"),
        ("rank,winner,loser\n1,10,20\n", "--columns 0,1,2"),
    ],
)
def test_what_has_two_readings_is_refused(tmp_path, content, said):
    assert said in str(refusal(tmp_path, content))
    assert read(saved(tmp_path, content), directed=False, columns=(0, 1)).num_edges


@pytest.mark.parametrize(
    "content",
    [
        *(f"{header}\n1,2,30\n" for header in ("i,j,x", "row,col,data", "a,b,c", "V1,V2,V3")),
        "1 2 {'travel-time': 30}\n",
        "1 2 {'edge weight': 30}\n",
        "1 2 {'length (m)': 30, 'name': 'A1'}\n",
        "1 2 {'weight': Decimal('30'), 'via': (1, 2)}\n",
    ],
)
def test_a_weight_with_one_reading_is_read(tmp_path, content):
    assert sssp(read(saved(tmp_path, content)), 0).tolist() == [0, 30]


@pytest.mark.parametrize(
    "content",
    [
        "1 2 {}\n" * 299 + "1 2 {'length': 5000}\n",
        "1 2 {'weight': Fraction(1, 2)}\n",
        "1 2 {'weight': inf}\n",
        "1 2 {'length': '1,234'}\n",
        "1 2 {'length': '5 km'}\n",
    ],
    ids=lambda content: content[-20:],
)
def test_shortest_paths_ask_about_an_attribute_that_was_not_read(tmp_path, content):
    path = saved(tmp_path, content)
    with pytest.raises(vy.InputError, match="attribute that was not read") as raised:
        sssp(read(path), 0)
    assert raised.value.line == content.count("\n")
    assert sssp(read(path, columns=(0, 1)), 0).tolist() == [0, 1]
