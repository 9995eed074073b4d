"""Extraction that pays once for what is shared."""

import itertools
import json
import math
import random

import pytest
from egraph.model import dag_cost, greedy_dag_cost

import vyre as vy
from vyre.egraph import EGraph


def paid(g, roots, costs=None):
    """What the choice costs, once it is seen to be made of the graph's nodes, children first."""
    classes, seen = g.classes(), {}
    for owner, (op, children, cost) in g.choose(roots, costs, dag=True).items():
        assert (op, children) in classes[owner] and all(child in seen for child in children)
        seen[owner] = cost, children
    total = math.fsum(cost for cost, _ in seen.values())
    assert total == dag_cost(seen, [g.find(root) for root in roots])
    return total


def random_graph(seed, size, extra):
    """A graph with cycles, its nodes as the model takes them, its costs, and two roots."""
    rng, g, ids, costs = random.Random(seed), EGraph(), [], {}
    for k in range(size + extra):
        pool = ids[-12:] if k < size else ids
        children = rng.choices(pool, k=rng.randint(1, 3)) if k > 2 else []
        new, costs[f"n{k}"] = g.add_node(f"n{k}", *children), rng.choice([0, 1, 1, 2, 5, 9])
        ids.append(new) if k < size else g.union(new, rng.choice(ids))
    nodes = [(k, costs[op], below) for k, each in g.classes().items() for op, below in each]
    return g, nodes, costs, ids[-2:]


def test_small_graphs_get_the_best_of_all_choices():
    for seed in range(60):
        g, nodes, costs, roots = random_graph(seed, 9, 8)
        options = [list(each) for _, each in itertools.groupby(nodes, lambda node: node[0])]
        picks = ({node[0]: node[1:] for node in each} for each in itertools.product(*options))
        assert paid(g, roots, costs) == min(dag_cost(each, roots) for each in picks), seed


@pytest.mark.parametrize(("size", "extra"), [(40, 60), (300, 150), (300, 900)])
def test_larger_graphs_cost_no_more_than_by_the_greedy_method(size, extra):
    for seed in range(10):
        g, nodes, costs, roots = random_graph(seed, size, extra)
        greedy = min(greedy_dag_cost(each, roots) for each in (nodes, nodes[::-1]))
        assert paid(g, roots, costs) <= greedy, seed


def ladder(seed):
    """Each of 80 classes has about two nodes, over the five classes before it."""
    rng, g, ids = random.Random(seed), EGraph(), []
    for k in range(160):
        place = k if k < 80 else rng.randrange(3, 80)
        children = rng.choices(ids[max(0, place - 5) : place], k=rng.randint(1, 3)) if k > 2 else []
        new = g.add_node(f"n{k}", *children)
        ids.append(new) if k < 80 else g.union(new, ids[place])
    nodes = [(k, 1, below) for k, each in g.classes().items() for _, below in each]
    return g, nodes, [g.find(ids[-1])]


def test_the_search_leaves_a_local_minimum_that_the_greedy_method_avoids():
    g, nodes, roots = ladder(67)
    assert paid(g, roots) <= min(greedy_dag_cost(each, roots) for each in (nodes, nodes[::-1]))


@pytest.mark.parametrize("name", ["diff_power_simple", "integ_part2", "loop", "resnet50"])
def test_public_graphs_cost_no_more_than_by_the_greedy_method(data, name):
    path = data / "egraphs" / f"{name}.json"
    document, g = json.loads(path.read_text()), EGraph.from_json(path)
    owners = {key: node["eclass"] for key, node in document["nodes"].items()}
    nodes = [
        (node["eclass"], node["cost"], [owners[child] for child in node["children"]])
        for node in document["nodes"].values()
    ]
    assert paid(g, g.roots) <= greedy_dag_cost(nodes, document["root_eclasses"]) < math.inf
    if name == "diff_power_simple":
        assert (g.extract(g.roots[0])[0], g.extract(g.roots[0], dag=True)[0]) == (5, 4)


def test_a_dearer_tree_wins_by_what_it_shares():
    g = EGraph()
    root = g.add("(pair (f (g (h x))) (g (h x)))")
    g.union(g.add("(f (g (h x)))"), g.add("(k y)"))
    assert g.extract(root) == (6, "(pair (k y) (g (h x)))")
    assert g.extract(root, dag=True) == (5, "(pair (f (g (h x))) (g (h x)))")
    assert g.extract(root, {"f": math.inf, "y": 0.5}, dag=True)[0] == 5.5
    assert g.extract(root, lambda op: 10**400, dag=True)[0] == 5 * 10**400
    assert g.choose([], dag=True) == {}
    with pytest.raises(vy.InputError, match="no term"):
        g.extract(root, {"x": math.inf}, dag=True)


def test_a_term_whose_tree_is_too_large_to_price():
    g = EGraph()
    root = g.add("x")
    for _ in range(9000):
        root = g.add_node("+", root, root)
    assert g.extract(root, dag=True)[0] == 9001
