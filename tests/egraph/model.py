"""A naive e-graph in plain Python, as the oracle. Terms are nested tuples, `(op, *children)`."""

import itertools
import math
from fractions import Fraction


def text(term):
    return f"({' '.join([term[0], *map(text, term[1:])])})" if term[1:] else term[0]


def tree(source):
    """The term that a text of plain names spells."""
    stack = [[]]
    for token in source.replace("(", "( ").replace(")", " )").split():
        if token == "(":
            stack.append([])
        elif token == ")":
            (op,), *children = stack.pop()
            stack[-1].append((op, *children))
        else:
            stack[-1].append((token,))
    return stack[0][0]


def random_term(rng, depth, leaves="abc", operators=("f1", "g1", "h2", "k2", "m3", "w5")):
    """An operator's digit is its arity."""
    if depth == 0 or rng.random() < 0.2:
        return (rng.choice(leaves),)
    op = rng.choice(operators)
    return op, *(random_term(rng, depth - 1, leaves, operators) for _ in range(int(op[1])))


class Model:
    def __init__(self):
        self.parents, self.nodes = [], {}

    def find(self, k):
        while self.parents[k] != k:
            k = self.parents[k]
        return k

    def union(self, a, b):
        low, high = sorted((self.find(a), self.find(b)))
        self.parents[high] = low

    def add(self, term, bound=()):
        if term[0] in bound:
            return bound[term[0]]
        key = term[0], *(self.find(self.add(child, bound)) for child in term[1:])
        if key not in self.nodes:
            self.nodes[key] = len(self.parents)
            self.parents.append(len(self.parents))
        return self.nodes[key]

    def rebuild(self):
        while True:
            old, self.nodes = self.nodes, {}
            for (op, *children), owner in old.items():
                self.union(owner, self.nodes.setdefault((op, *map(self.find, children)), owner))
            if len(self.nodes) == len(old):
                return

    @property
    def sizes(self):
        return len(self.nodes), len({self.find(owner) for owner in self.nodes.values()})

    def classes(self):
        classes = {}
        for node, owner in self.nodes.items():
            classes.setdefault(self.find(owner), []).append(node)
        return classes

    def step(self, rules):
        """One iteration: match everywhere, then apply everything.

        A rule is `(lhs, rhs, *others)`. Each other pattern comes with its class's name, or None.
        """
        classes = self.classes()

        def match(patterns, owners, bound):
            if not patterns:
                yield bound
            elif (op := patterns[0][0]).startswith("?"):
                if bound.get(op, owners[0]) == owners[0]:
                    yield from match(patterns[1:], owners[1:], bound | {op: owners[0]})
            else:
                for node in classes[owners[0]]:
                    if node[0] == op and len(node) == len(patterns[0]):
                        rest = patterns[0][1:] + patterns[1:], node[1:] + owners[1:]
                        yield from match(*rest, bound)

        def joined(others, bound):
            if not others:
                yield bound
                return
            (name, pattern), *rest = others
            for owner in classes:
                for more in match((pattern, (name or f"?{len(rest)}",)), (owner, owner), bound):
                    yield from joined(rest, more)

        found = [
            (owner, rhs, bound)
            for (lhs, rhs, *others), owner in itertools.product(rules, classes)
            for first in match((lhs,), (owner,), {})
            for bound in joined(others, first)
        ]
        for owner, rhs, bound in found:
            self.union(owner, self.add(rhs, bound))
        self.rebuild()


def least_costs(nodes):
    """The exact least tree cost of each class that has one, from `(class, cost, children)`."""
    best, changed = {}, True
    nodes = [(owner, Fraction(cost), below) for owner, cost, below in nodes if cost != math.inf]
    while changed:
        changed = False
        for owner, cost, children in nodes:
            if all(child in best for child in children):
                total = cost + sum(best[child] for child in children)
                if total < best.get(owner, math.inf):
                    best[owner], changed = total, True
    return best


def greedy_dag_cost(nodes, roots):
    """What the greedy DAG method of extraction-gym pays, from `(class, cost, children)`.

    Each class keeps the cheapest set of classes that any of its nodes has been seen to need.
    """
    sets, picked, changed = {}, {}, True
    while changed:
        changed = False
        for owner, cost, children in nodes:
            if cost == math.inf or any(k not in sets or owner in sets[k] for k in children):
                continue
            needed = {k: price for child in children for k, price in sets[child].items()}
            needed[owner] = cost
            if owner not in sets or sum(needed.values()) < sum(sets[owner].values()):
                sets[owner], picked[owner], changed = needed, (cost, children), True
    return dag_cost(picked, roots)


def dag_cost(picked, roots):
    """Of a `(cost, children)` for each class. It is infinite if the roots lead to a cycle."""
    done = {}

    def visit(owner, path):
        if owner not in done:
            cost, children = picked[owner]
            if owner in path or not all(visit(child, path | {owner}) for child in children):
                return False
            done[owner] = cost
        return True

    return math.fsum(done.values()) if all(visit(root, set()) for root in roots) else math.inf


def partition(find, ids):
    """For each id, the position of the first that is equal to it."""
    firsts = {}
    return [firsts.setdefault(find(k), position) for position, k in enumerate(ids)]
