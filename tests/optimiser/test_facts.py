"""The analysis and the conditions that run in the e-graph's kernels, beside exact arithmetic."""

import itertools
import random

import numpy as np

from vyre.conform.case import edge_values
from vyre.egraph import EGraph, Rule
from vyre.ir import ops
from vyre.ir.types import BOOL, SCALAR_TYPES
from vyre.optimiser import facts
from vyre.optimiser.conditions import conditions
from vyre.optimiser.patterns import Bounds, Operator, variables
from vyre.optimiser.rules import RULES
from vyre.optimiser.terms import Fact

TYPES = [type for type in SCALAR_TYPES.values() if not type.is_float]
UNARY = "neg abs not popcount"
BINARY = "add sub mul floordiv mod shl shr rotl mulhi min max and or xor"
ROUNDS = 24
NUMBERS = itertools.count()


def random_leaf(rng, g, type, is_constant):
    """Its class, its bounds, and values within them."""
    edges = [int(value) for value in edge_values(type).tolist()]
    ends = [
        type.wrap(
            rng.choice(
                [
                    rng.randint(-3, type.bits + 1),
                    rng.choice(edges),
                    rng.choice([1, -1]) * (1 << rng.randint(0, type.bits)) + rng.randint(-1, 1),
                    rng.getrandbits(rng.randint(1, type.bits)),
                ]
            )
        )
        for _ in range(1 if is_constant else 2)
    ]
    bounds = Bounds.of(min(ends), max(ends))
    name = facts.leaf_name(next(NUMBERS), type, Fact(bounds, True, 0))
    values = [*ends, *(rng.randint(*bounds[:2]) for _ in range(4))]
    return g.add_node(name), bounds, values + [k for k in (-1, 0, 1) if min(ends) <= k <= max(ends)]


def operators():
    for type in TYPES:
        names = "not and or xor min max" if type is BOOL else f"{UNARY} {BINARY}"
        for name in names.split():
            yield (
                Operator(ops.OPCODES[name], type, type),
                [type] * (1 + (name not in UNARY.split())),
            )
        yield from (
            (Operator(code, BOOL, type), [type] * 2) for code in (ops.EQ, ops.NE, ops.LT, ops.LE)
        )
        yield from ((Operator(ops.CAST, to, type), [type]) for to in TYPES)
        yield Operator(ops.SELECT, type, type), [BOOL, type, type]


def test_every_result_is_within_its_range_and_constants_are_folded():
    rng, g, cases, narrowed = random.Random(0), EGraph(analysis=facts.RANGES), [], 0
    for (operator, types), _ in itertools.product(operators(), range(ROUNDS)):
        ids, _, values = zip(
            *(random_leaf(rng, g, t, rng.random() < 0.5) for t in types), strict=True
        )
        node = g.add_node(str(operator), *ids)
        cases.append((operator, types, values, node))
    for operator, types, values, node in cases:
        columns = zip(*itertools.product(*map(set, values)), strict=True)
        operands = [np.array(each, t.dtype) for each, t in zip(columns, types, strict=True)]
        with np.errstate(all="ignore"):
            results = operator.code.evaluate(operator.type, *operands).tolist()
        low, high, nonzero = facts.fact_of(g.data(node)).bounds
        assert low <= min(results) and max(results) <= high, (operator, values)
        assert not (nonzero and 0 in results), (operator, values)
        if len(results) == 1 and operator.code.name not in "popcount rotl mulhi select":
            assert low == high, (operator, values)
        narrowed += 0 < high - low < operator.type.max - operator.type.min
    assert narrowed > len(cases) // 8


def test_a_condition_holds_in_the_kernel_just_where_it_does_in_python():
    """Only with numbers of over 24 bits may the kernel be the more careful."""
    rng, met = random.Random(0), 0
    for rule in (rule for rule in RULES if rule.when and not rule.find):
        for instance in rule.instances(TYPES):
            g, held, cases = EGraph(analysis=facts.RANGES), variables(instance.lhs), []
            for _ in range(ROUNDS):
                leaves = [random_leaf(rng, g, each.type, each.is_constant) for each in held]
                ids, bounds, _ = zip(*leaves, strict=True)
                known = {
                    v.name: b.low if v.is_constant else b for v, b in zip(held, bounds, strict=True)
                }
                cases.append((g.add_node("case.i8.i8", *ids), known, bounds))
            lhs = f"(case.i8.i8 {' '.join(f'?{v.name}' for v in held)})"
            g.saturate([Rule(lhs, lhs.replace("case", "hit"), when=list(conditions(instance)))], 1)
            classes = g.classes()
            for case, known, bounds in cases:
                holds = instance.witnesses(known) is not None
                passed = any(node.op == "hit.i8.i8" for node in classes[g.find(case)])
                is_small = all(-(2**24) < low and high < 2**24 for low, high, _ in bounds)
                assert passed == holds or (holds and not is_small), (rule.name, known)
                met += passed
    assert met > 300
