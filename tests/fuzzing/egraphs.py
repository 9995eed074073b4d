"""Terms, rules and egraph-serialize files: add them, saturate, extract, and write them back."""

import random
from pathlib import Path

from fuzzing.mutating import as_json, change_json, changed_text, steps
from vyre.egraph import Constants, EGraph, Rule

NAMES = ["+", "*", "f", "a", "b", "2", '"a b"', '""', '"?a"', '"\\ud800"', "é"]
KINDS = {r"[^\s()]+": [*NAMES, "?a", "?", "#1#", "#1=", "()"], r"\d+": [], "[()]": ["((", "))"]}


def _tree(rng, depth, leaves):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(leaves)
    children = (_tree(rng, depth - 1, leaves) for _ in range(rng.choice([0, 1, 2, 2, 2, 3])))
    return f"({' '.join([rng.choice(NAMES[:3]), *children])})"


def _text(rng, leaves, most):
    """Sometimes deep, wide, or doubling at each level, by about `most` nodes."""
    text, share, count = _tree(rng, 3, leaves), rng.random(), rng.choice([3, 40, most])
    if share < 0.05:
        text = "(f " * count + text + ")" * count
    elif share < 0.1:
        text = f"(f{f' {rng.choice(leaves)}' * count})"
    elif share < 0.2:
        for k in range(min(count, 1000)):
            text = f"(+ #{k}={text} #{k}#)"
    for _ in steps(rng) if rng.random() < 0.5 else ():
        text = changed_text(rng, text, KINDS, ["(f ", ")", "#1="])
    return text


def term(seed):
    rng, graph = random.Random(seed), EGraph()
    root = graph.add(_text(rng, NAMES, 3000))
    if len(written := graph.extract(root)[1]) < 100_000:
        assert graph.add(written) == root
    return "ran"


def rule(seed):
    rng, graph = random.Random(seed), EGraph()
    sides = [_text(rng, ["?a", "?a", "?b", "a"], 240), _text(rng, ["?a", "2"], 240)]
    made = Rule(*sides)
    root = graph.add("(+ (* a (f a)) (+ (f (f b)) 2))")
    graph.add(sides[0].replace("?", "") if sides[0].count("?") == sides[0].count("?a") else "a")
    grew = graph.num_nodes
    graph.saturate([made], max_iterations=3, max_nodes=2000)
    graph.extract(root)
    return "matched" if graph.num_nodes != grew else "ran"


NUMBERS = "0 1 -2 0.1 1/3 1/0 1e6 1e9999 1e-9999 .5 5. -0.0 1e nan \u0663 a".split()
NUMBERS += [str(2**62 - 1), "9" * 600, "9" * 5000]


def constants(seed):
    """Arithmetic to fold, beside a rule of two patterns."""
    rng, graph = random.Random(seed), EGraph(analysis=Constants())
    text = _tree(rng, 3, NUMBERS).replace("(f", rng.choice(["(-", "(/"]))
    root = graph.add(changed_text(rng, text, KINDS) if rng.random() < 0.4 else text)
    sides = [f"?t = {_tree(rng, 1, ['?a', '?b', '1'])}", "?t = (+ ?a ?b)"]
    graph.saturate([Rule(["(* ?a ?b)", *sides], "(* ?b ?a)")], max_iterations=3, max_nodes=2000)
    cost, written = graph.extract(root)
    assert graph.find(graph.add(written)) == graph.find(root)
    assert graph.extract(root, dag=True)[0] <= cost
    return "ran"


def egraph_file(seed):
    rng, nodes = random.Random(seed), {}
    for k in range(8):
        children = [f"n{rng.randrange(8)}" for _ in range(rng.randrange(4) * (k > 2))]
        cost = rng.choice([0, 1, 1.5, 5e-324, 1e308])
        nodes[f"n{k}"] = {"op": rng.choice(NAMES), "children": children, "eclass": str(k % 5)}
        nodes[f"n{k}"] |= {"cost": cost, "subsumed": rng.random() < 0.1}
    document = {"nodes": nodes, "root_eclasses": ["3", "4"]}
    for _ in steps(rng):
        change_json(rng, document, [*nodes, *"01234"])
    Path("changed.json").write_bytes(as_json(document))
    graph = EGraph.from_json("changed.json")
    costs = [graph.extract(root)[0] for root in graph.roots[:3]]
    for root, cost in zip(graph.roots, costs, strict=False) if seed >= 100 else ():
        assert graph.extract(root, dag=True)[0] <= cost
    graph.rebuild()
    assert all(
        graph.extract(root)[0] <= cost for root, cost in zip(graph.roots, costs, strict=False)
    )
    graph.to_json("written.json")
    assert EGraph.from_json("written.json").num_nodes == graph.num_nodes
    return "ran"
