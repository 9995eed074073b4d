from decimal import Decimal

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

import vyre as vy
from vyre.graph import Graph, sssp

ROADS = {"from": ["Oslo", "Bern", "Oslo"], "to": ["Bern", "Rome", "Rome"], "km": [1.5, 2.0, 9.0]}


def edges(g):
    sources = np.repeat(g.labels, np.diff(g.offsets))
    return list(zip(sources.tolist(), g.labels[g.targets].tolist(), strict=True))


def parquet(columns, folder):
    pyarrow.parquet.write_table(pa.table(columns), folder / "roads.parquet")
    return folder / "roads.parquet"


KINDS = {
    "dict": lambda columns, _: columns,
    "pandas": lambda columns, _: pd.DataFrame(columns, index=[5, 5, 2]),
    "categories": lambda columns, _: pd.DataFrame(columns).astype({"from": "category"}),
    "arrow": lambda columns, _: pa.table(columns),
    "batch": lambda columns, _: pa.record_batch(columns),
    "parquet": parquet,
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_table_keeps_its_labels(kind, tmp_path):
    g = Graph.from_table(KINDS[kind](ROADS, tmp_path), "from", "to", "km")
    assert g.labels.tolist() == ["Bern", "Oslo", "Rome"]
    assert sssp(g, g.index("Oslo")).tolist() == [1.5, 0, 3.5]
    with pytest.raises(vy.InputError, match="has no column 'form'"):
        Graph.from_table(KINDS[kind](ROADS, tmp_path), "form", "to")
    for name, column in ("to", ["Bern", None, "Rome"]), ("km", [1.0, np.nan, 2.0]):
        with pytest.raises(vy.InputError, match=f"column '{name}' has no value in row 1"):
            Graph.from_table(KINDS[kind](ROADS | {name: column}, tmp_path), "from", "to", "km")


@pytest.mark.parametrize(
    ("src", "dst"),
    [
        (np.uint64([2**63 + 1, 2**63 + 2]), np.int64([-1, 5])),
        (np.int8([1, 2]), np.int64([2**40, 1])),
        ([1, (2, 3)], ["1", 1]),
    ],
)
def test_labels_of_unlike_types_stay_apart(src, dst):
    g = Graph.from_table({"a": src, "b": dst}, "a", "b")
    given = (ends.tolist() if isinstance(ends, np.ndarray) else ends for ends in (src, dst))
    assert edges(g) == list(zip(*given, strict=True))


@pytest.mark.parametrize("column", [np.ma.array([1, 2], mask=[0, 1]), [1, pd.NA], [1, pd.NaT]])
def test_a_missing_value_in_a_plain_column_is_named(column):
    for names in ("a", "b"), ("b", "b", "a"):
        with pytest.raises(vy.InputError, match="column 'a' has no value in row 1"):
            Graph.from_table({"a": column, "b": [3, 4]}, *names)


@pytest.mark.parametrize("unit", ["D", "us", "ns"])
def test_a_time_is_one_label_in_any_unit(unit):
    days = np.array(["2020-01-01", "2020-01-02"], f"M8[{unit}]")
    g = Graph.from_table({"a": days, "b": days[::-1]}, "a", "b")
    for label in g.labels[1], pd.Timestamp("2020-01-02"), np.datetime64("2020-01-02T00", "ns"):
        assert g.index(label) == 1
    with pytest.raises(vy.InputError, match="has no vertex"):
        g.index(pd.Timestamp("2020-01-02 00:00:00.000000001"))
    mixed = Graph.from_table({"a": days, "b": ["x", "y"]}, "a", "b")
    assert mixed.labels[mixed.index(days[1])] == days[1]


def test_decimals_are_weights_and_durations_need_a_unit():
    prices = pa.table(ROADS | {"km": [Decimal("1.5"), Decimal("2"), Decimal("9")]})
    assert Graph.from_table(prices, "from", "to", "km").weights.tolist() == [2, 1.5, 9]
    times = pd.DataFrame(ROADS | {"km": pd.to_timedelta([1, 2, 3], "s")})
    with pytest.raises(vy.InputError, match=r"weights\[0\] is .* a time and not a number"):
        Graph.from_table(times, "from", "to", "km")


def test_a_weight_that_no_edge_has_is_named():
    theirs = nx.Graph([(0, 1, {"length": 5})])
    assert Graph.from_networkx(theirs).weights is None
    with pytest.raises(vy.InputError, match=r"(?s)no edge has the attribute 'lenght'.*length"):
        Graph.from_networkx(theirs, "lenght")
    with pytest.raises(vy.ArgumentError, match="not NetworkX's Graph"):
        vy.graph.triangles(theirs)


def test_what_is_not_a_table_is_named(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n1,2\n")
    for table, text in (3, "not int"), (tmp_path / "a.csv", "as Parquet"), (tmp_path / "b", "read"):
        with pytest.raises(vy.InputError, match=text):
            Graph.from_table(table, "a", "b")


def test_a_networkx_graph_keeps_its_nodes_and_parallel_edges():
    theirs = nx.MultiGraph([("z", (1, 2), {"weight": 5}), ("z", (1, 2), {"weight": 3}), ("z", 7)])
    theirs.add_node("alone")
    g = Graph.from_networkx(theirs)
    assert (g.labels.tolist(), g.directed, g.num_edges) == (list(theirs), False, 3)
    assert sssp(g, g.index((1, 2))).tolist() == [3, 0, 4, np.inf]
    assert Graph.from_networkx(theirs, None).weights is None
    np.testing.assert_array_equal(g.to_scipy().toarray(), nx.to_numpy_array(theirs))


def test_the_reversed_graph_has_the_weights():
    g = Graph.from_table(ROADS, "from", "to", "km")
    assert sorted(edges(g.reversed())) == sorted(zip(ROADS["to"], ROADS["from"], strict=True))
    assert sssp(g.reversed(), g.index("Rome")).tolist() == [2, 3.5, 0]
    assert vy.graph.bfs(g.reversed(), g.index("Rome")).tolist() == [1, 1, 0]
    np.testing.assert_array_equal(
        g.reversed().reversed().to_scipy().toarray(), g.to_scipy().toarray()
    )


def test_the_rows_cannot_be_changed():
    g = Graph.from_edges([0], [1])
    with pytest.raises(ValueError, match="read-only"):
        g.targets[0] = 0
    resident = g.to("cpu")
    with pytest.raises(vy.ArgumentError, match="read-only"):
        resident.targets.copy_from(np.int32([0]))
    resident.targets.free()
    assert resident.targets.numpy().tolist() == [1]
