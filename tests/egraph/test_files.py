import json
import math

import pytest
from egraph.model import least_costs

import vyre as vy
from vyre.egraph import EGraph, Rule, serialized


def node(op, eclass, *children, **more):
    return {"op": op, "children": list(children), "eclass": eclass, **more}


SAMPLE = {
    "nodes": {
        "times": node("*", "top", "x", "two", cost=4.0),
        "shift": node("<<", "top", "x", "one", cost=1.5),
        "x": node("größe", "var", cost=0.25),
        "two": node("2", "2", cost=1),
        "one": node("1", "1"),
    },
    "root_eclasses": ["top"],
}


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "graph.json"
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return EGraph.from_json(path)

    return load


@pytest.mark.parametrize("name", ["diff_power_simple", "integ_part2", "loop", "resnet50"])
def test_public_graphs_have_their_least_tree_costs(data, tmp_path, name):
    document = json.loads((data / "egraphs" / f"{name}.json").read_text())
    nodes = document["nodes"]
    best = least_costs(
        (n["eclass"], n["cost"], [nodes[child]["eclass"] for child in n["children"]])
        for n in nodes.values()
    )
    g = EGraph.from_json(data / "egraphs" / f"{name}.json")
    g.to_json(tmp_path / "again.json")
    for graph in g, EGraph.from_json(tmp_path / "again.json"):
        assert (graph.num_nodes, graph.num_classes) == (len(nodes), len(best))
        assert sorted(c.cost for c in graph.choose().values()) == sorted(map(float, best.values()))
        for root, label in zip(graph.roots, document["root_eclasses"], strict=True):
            cost, term = graph.extract(root)
            assert cost == float(best[label])
            assert graph.add(term) == root


def test_each_node_has_its_own_cost_unless_the_caller_gives_one(load):
    nodes = {
        "a": node("a", "A", cost=1),
        "b": node("b", "B", cost=1),
        "fa": node("f", "F", "a", cost=9),
        "fb": node("f", "F", "b", cost=3),
    }
    g = load({"nodes": nodes, "root_eclasses": ["F"]})
    assert g.extract(g.roots[0]) == (4, "(f b)")
    assert g.extract(g.roots[0], {"f": 0, "b": 5}) == (1, "(f a)")


@pytest.mark.parametrize("costs", [(9, 3), (3, 9)])
def test_twins_stay_apart_until_a_rebuild_and_then_keep_the_lower_cost(load, schedule, costs):
    nodes = {}
    for side, cost in zip("lr", costs, strict=True):
        nodes[f"{side}0"] = node("a", f"{side}0", cost=0)
        for k in 1, 2, 3:
            nodes[f"{side}{k}"] = node("f", f"{side}{k}", f"{side}{k - 1}", cost=cost)
    g = load({"nodes": nodes, "root_eclasses": ["l3", "r3"]})
    assert [g.extract(root)[0] for root in g.roots] == [3 * cost for cost in costs]
    assert g.num_classes == 8
    g.rebuild()
    assert [g.extract(root)[0] for root in g.roots] == [9, 9]
    assert g.num_classes == 4


def test_rules_apply_to_a_file_and_its_costs_survive(load):
    g = load(SAMPLE)
    g.saturate([Rule("(* ?a 2)", "(+ ?a ?a)")])
    assert g.extract(g.roots[0]) == (1.5, "(+ größe größe)")
    assert g.extract(g.roots[0], {"+": 9}) == (2.75, "(<< größe 1)")


def test_a_subsumed_node_is_never_chosen(load, tmp_path):
    nodes = SAMPLE["nodes"] | {"shift": SAMPLE["nodes"]["shift"] | {"subsumed": True}}
    load(SAMPLE | {"nodes": nodes}).to_json(tmp_path / "again.json")
    g = EGraph.from_json(tmp_path / "again.json")
    assert g.extract(g.roots[0]) == (5.25, "(* größe 2)")
    costs = {"<<": 0, "*": 9}
    assert g.extract(g.roots[0], costs) == (10.25, "(* größe 2)")
    g.to_json(tmp_path / "priced.json", costs)
    g = EGraph.from_json(tmp_path / "priced.json")
    assert g.extract(g.roots[0]) == (10.25, "(* größe 2)")
    assert g.extract(g.roots[0], lambda op: int(op == "*")) == (1, "(* größe 2)")


def test_a_cost_that_no_float_holds_is_not_written(load, tmp_path):
    with pytest.raises(vy.InputError, match="the cost of '2' is too large"):
        load(SAMPLE).to_json(tmp_path / "out.json", {"2": 10**5000})
    assert not (tmp_path / "out.json").exists()


def test_a_class_that_only_contains_itself_has_no_term(load):
    g = load({"nodes": {"n": node("f", "c", "n")}, "root_eclasses": ["c"]})
    with pytest.raises(vy.InputError, match="no term"):
        g.extract(g.roots[0])


def test_what_is_written_is_the_format(tmp_path):
    g = EGraph()
    g.roots.append(g.add('(if a "b c" a)'))
    g.to_json(tmp_path / "out.json", costs={"if": 2.5, "a": math.inf})
    document = json.loads((tmp_path / "out.json").read_text(), parse_constant=pytest.fail)
    nodes = document["nodes"]
    (top,) = (n for n in nodes.values() if [n["eclass"]] == document["root_eclasses"])
    assert (top["op"], top["cost"], len(nodes)) == ("if", 2.5, 3)
    assert [nodes[child]["op"] for child in top["children"]] == ["a", "b c", "a"]
    assert nodes[top["children"][0]]["subsumed"] is True


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(load, encoding):
    text = json.dumps(SAMPLE, indent=2, ensure_ascii=False).replace("\n", "\r\n")
    g = load(text.encode(encoding))
    assert g.extract(g.roots[0]) == (2.75, "(<< größe 1)")


def changed(**fields):
    return SAMPLE | {"nodes": SAMPLE["nodes"] | {"shift": SAMPLE["nodes"]["shift"] | fields}}


def test_the_parts_that_an_export_left_out_are_forbidden(load):
    g = load(changed(op="[...]", children=[], cost=None))
    assert g.num_nodes == 5
    assert g.extract(g.roots[0]) == (5.25, "(* größe 2)")


def test_fields_of_other_tools_are_ignored(load):
    g = load(changed(tags=["a"], type="i32") | {"class_data": {"top": {}}, "comment": ["x"]})
    assert g.extract(g.roots[0]) == (2.75, "(<< größe 1)")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", r"graph.json:1: this is not JSON"),
        (b'{\n"nodes": {\n"a": {"op": "a",}}}', r"graph.json:3: this is not JSON.*column 17"),
        (b'{"nodes":\n{"\xe9": 1}}', "graph.json:2: this is not UTF-8"),
        (b"[" * 100_000, "nested too deeply"),
        (b'{"nodes": {"a": {"op": "x"}, "a": {"op": "y"}}}', "'a' has two different values"),
        ([], 'no object called "nodes"'),
        ({"nodes": {"a": 3}}, "node 'a' is 3"),
        ({"nodes": {"a": {"op": "a"}}}, "node 'a' has no \"eclass\""),
        ({"nodes": {"a": {"eclass": "a"}}}, "node 'a' has no \"op\""),
        ({"nodes": {"a": {"op": "a", "eclass": "a", "Cost": 5}}}, "did you mean cost"),
        ({"nodes": {}, "root_eclass": []}, "did you mean root_eclasses"),
        ({"nodes": {}, "roots": ["a"]}, "did you mean root_eclasses"),
        ({"nodes": {"a": {"op": "f", "eclass": "a", "args": ["a"]}}}, "did you mean children"),
        (changed(Subsumed=True), "did you mean subsumed"),
        (changed(op=["<<"]), "node 'shift' has .* for \"op\""),
        (changed(children="x"), "node 'shift' has no list"),
        (changed(children=["y"]), "node 'shift' has the child 'y', which is no node"),
        (changed(children=["var"]), "name a node of that class"),
        (changed(subsumed="false"), "true or false"),
        (changed(cost=-1.0), "the cost of node 'shift' in .*graph.json is -1.0"),
        (changed(cost=math.nan), "is nan"),
        (changed(cost="1,5"), "is '1,5'"),
        (SAMPLE | {"root_eclasses": ["shift"]}, "the root 'shift' is no class"),
        (SAMPLE | {"root_eclasses": "top"}, 'no list for "root_eclasses"'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_file_says_where(load, content, message):
    with pytest.raises(vy.InputError, match=message):
        load(content)


def test_files_that_cannot_be_used(load, tmp_path, monkeypatch):
    for path in tmp_path / "missing.json", tmp_path:
        with pytest.raises(vy.InputError, match="cannot read"):
            EGraph.from_json(path)
    with pytest.raises(vy.InputError, match="cannot write"):
        EGraph().to_json(tmp_path / "missing" / "out.json")
    monkeypatch.setattr(serialized, "MAX_FILE_BYTES", 100)
    with pytest.raises(vy.LimitError, match="100 bytes"):
        load(SAMPLE)
