import runpy
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from graph import algorithm_cases as model
from graph.algorithm_cases import assert_same, random_edges

import vyre as vy
from vyre import InOut, Out, f32, i32
from vyre.graph import Graph
from vyre.library import schedule
from vyre.toolkit import for_edges, queue, select, traverse

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "own_bfs.py"
N = 60
SRC, DST = random_edges(N, 4, skew=3)
WEIGHTS = np.random.default_rng(0).random(len(SRC), f32)
G = Graph.from_edges(SRC, DST, WEIGHTS, N)
SCHEDULES = pytest.mark.parametrize("plan", [schedule._SMALL, model.FINE], ids=["coarse", "fine"])


def test_the_example_is_a_short_search(tmp_path, monkeypatch, capsys):
    (tmp_path / "g.csv").write_text("from,to\na,b\na,c\nc,d\ne,a\n")
    monkeypatch.setattr(sys, "argv", ["own_bfs.py", str(tmp_path / "g.csv")])
    bfs = runpy.run_path(str(EXAMPLE), run_name="__main__")["bfs"]
    assert capsys.readouterr().out == "0 1\n1 2\n2 1\n"
    assert len(EXAMPLE.read_text().splitlines()) <= 40
    src, dst = random_edges(5000, 8, skew=3)
    found = bfs(Graph.from_edges(src, dst, None, 5000), src[0])
    assert_same(found, model.levels(5000, src, dst, True, [src[0]]))
    with pytest.raises(vy.KernelFault, match="a source is not a vertex"):
        bfs(G, N)


class Relax(NamedTuple):
    best: InOut[f32]
    known: InOut[f32]

    def enter(self, vertex, step):
        self.known[vertex] = self.best[vertex]

    def visit(self, edge):
        distance = self.known[edge.source] + edge.weight
        return distance < vy.atomic_min(self.best, edge.target, distance)


@vy.program
def bellman_ford(g, source, plan: vy.Const):
    best = np.full(g.num_nodes, np.inf, f32)
    best[source] = 0
    traverse(g, source, Relax(best, np.empty_like(best)), schedule=plan)
    return best


def test_vertices_may_enter_again(device):
    assert_same(bellman_ford(G, SRC[0], None), model.distances(N, SRC, DST, True, WEIGHTS, SRC[:1]))


class Light(NamedTuple):
    levels: Out[i32]
    limit: f32

    def visit(self, edge):
        return edge.weight < self.limit

    def enter(self, vertex, step):
        self.levels[vertex] = step


@vy.program
def light_levels(g, sources, steps, plan: vy.Const):
    levels = np.full(g.num_nodes, -1, i32)
    options = {"once": True, "reverse": g.reversed(), "steps": steps, "schedule": plan}
    reached = traverse(g, sources, Light(levels, 0.7), **options)
    return levels, reached.items[: reached.length[0]]


@SCHEDULES
def test_a_visitor_chooses_edges_in_a_push_and_a_pull(plan):
    light = WEIGHTS < f32(0.7)
    for sources, steps in (SRC[:1], N), (np.r_[SRC[:40], -1], N), (SRC[:1], 1):
        levels, order = light_levels(G, sources.astype(i32), steps, plan)
        expected = model.levels(N, SRC[light], DST[light], True, sources[sources >= 0])
        assert_same(levels, np.where(expected > steps, -1, expected))
        assert levels[order].tolist() == sorted(levels[levels >= 0])


@SCHEDULES
def test_no_step_has_a_race(plan):
    g = Graph.from_edges([0] * 9 + [1, 2], [*range(1, 10), 9, 9], np.float32([3] * 9 + [0, 1]))
    with vy.device("reference"):
        assert bellman_ford(g, 0, plan).tolist() == [0] + [3] * 9


class Heavy(NamedTuple):
    counts: InOut[i32]

    def keeps(self, vertex):
        return vertex % 3 != 0

    def visit(self, edge):
        self.counts[edge.source] += 1
        return edge.weight > 0.5


@vy.program
def heavy_ends(g):
    chosen, ends = queue(g.num_nodes), queue(g.targets.size)
    heavy = Heavy(np.zeros(g.num_nodes, i32))
    select(g.num_nodes, heavy, chosen)
    for_edges(g, heavy, chosen, into=ends)
    return heavy.counts, ends.items, ends.length


def test_one_step_visits_each_edge_of_the_chosen_vertices(device):
    counts, ends, (length,) = heavy_ends(G)
    assert counts.tolist() == np.bincount(SRC[SRC % 3 != 0], minlength=N).tolist()
    assert sorted(ends[:length]) == sorted(DST[(SRC % 3 != 0) & (WEIGHTS > 0.5)])


@vy.kernel
def row_weights(g: Graph, totals: Out[f32]):
    v = vy.global_id()
    totals[v] = sum(g.weights[g.offsets[v] : g.offsets[v + 1]])


def test_a_kernel_takes_a_graph(device):
    totals = np.empty(N, f32)
    for g, ends in (G, SRC), (G.reversed().to(device), DST), (G, SRC):
        row_weights[N](g, totals)
        np.testing.assert_allclose(totals, np.bincount(ends, WEIGHTS, N), rtol=1e-5)


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda x: traverse(G, 0, (x,)), "must be a NamedTuple with the method visit"),
        (lambda x: traverse(x, 0, Heavy(x)), "graph must be a Graph"),
        (lambda x: traverse(G, 0.5, Heavy(x)), "sources must hold integers"),
        (lambda x: traverse(G, 0, Heavy(x), reverse=G), "reverse needs once=True"),
        (lambda x: select(4, Heavy(x), x), "into cannot be"),
    ],
)
def test_a_bad_argument_is_named(call, text):
    with pytest.raises(vy.ArgumentError, match=text):
        vy.program(call)(np.zeros(N, i32))
    with pytest.raises(vy.CompileError, match="works only inside a"):
        call(np.zeros(N, i32))


@vy.program
def out_degrees(rows, vertices, plan: vy.Const):
    heavy = Heavy(np.zeros(rows.num_nodes, i32))
    for_edges(rows, heavy, vertices, schedule=plan)
    return heavy.counts


def test_one_artifact_takes_the_rows_of_any_graph():
    artifact = vy.compile(
        vy.program(lambda rows: out_degrees(rows, None, None)), G.rows, optimise=False
    )
    assert artifact(Graph.from_edges([1, 1], [0, 2], np.ones(2, f32)).rows).tolist() == [0, 2, 0]


@SCHEDULES
def test_a_hub_that_is_listed_many_times_is_a_fault(plan):
    star = Graph.from_edges([0] * 200, range(200))
    assert out_degrees(star.rows, np.int32([0, 1]), plan)[0] == 200
    with pytest.raises(vy.KernelFault):
        out_degrees(star.rows, np.zeros(40, i32), plan)


@SCHEDULES
def test_a_queue_without_room_is_named(plan):
    @vy.program
    def choose(room):
        select(N, Heavy(room), chosen := queue(room.size), schedule=plan)
        return chosen.length[0]

    with vy.device("reference"):
        assert choose(np.zeros(40, i32)) == 40
        with pytest.raises(vy.KernelFault, match="the queue is full"):
            choose(np.zeros(39, i32))


def test_an_array_that_no_step_touches_is_left_alone():
    @vy.program
    def idle(levels):
        for _ in range(levels[0]):
            for_edges(G, Light(levels, 0.5))

    idle(levels := np.int32([2, 7]))
    assert levels.tolist() == [2, 7]


class Thrifty(NamedTuple):
    allowed: vy.InOut[vy.i32]

    def visit(self, edge):
        return True

    def proceeds(self, step, edges):
        self.allowed[0] = self.allowed[0] - edges
        return self.allowed[0] >= 0


def test_a_visitor_may_end_a_traversal():
    @vy.program
    def reach(g, allowed):
        return traverse(g, 0, Thrifty(allowed), once=True).length[0]

    tree, allowed = Graph.from_edges(np.arange(30) // 2, np.arange(1, 31)), np.int32([7])
    assert (reach(tree, allowed), allowed[0]) == (1 + 2 + 4, 7 - 2 - 4 - 8)
