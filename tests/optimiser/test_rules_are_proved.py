import random

import numpy as np
import pytest
import z3
from optimiser import proofs

from vyre.conform.case import edge_values
from vyre.ir import ops
from vyre.ir.nodes import Const
from vyre.ir.types import BOOL, I8, I32, SCALAR_TYPES, U8, U64
from vyre.optimiser.patterns import Bounds, Rewrite, Tree, Variable, variables
from vyre.optimiser.rules import RULES

# Terms holds no other types.
TYPES = [type for type in SCALAR_TYPES.values() if not type.is_float]
NAMED = {rule.name: rule for rule in RULES}


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
def test_a_rule_holds_at_every_type_that_it_is_used_for(rule):
    instances = list(rule.instances(TYPES))
    assert instances and NAMED[rule.name] is rule
    assert [each.types for each in instances if not proofs.is_proved(each)] == []


def without_condition(name, position):
    """The rule, less one of its conditions."""
    rule = NAMED[name]
    (instance,) = rule.instances([I32])

    class Weakened(type(instance)):
        def ask(self, function, bound):
            conditions = instance.ask(function, bound)
            return conditions[:position] + conditions[position + 1 :]

    return Weakened(*instance)


@pytest.mark.parametrize(
    ("type", "lhs", "rhs"),
    [
        (U64, "(shr (shl ?a 1) 1)", "?a"),
        (I32, "(lt ?a (add ?a 1))", "true"),
        (I32, "(or (shl ?a 8) (shr ?a 24))", "(rotl ?a 8)"),
        (I8, "(le 0 (abs ?a))", "true"),
        (I32, "(floordiv (mul ?a 3) 3)", "?a"),
        (I32, "(add (mul (floordiv ?a ?b) ?b) (mod ?a ?b))", "?a"),
        (U8, "(mod (add ?a 3) 3)", "(mod ?a 3)"),
    ],
)
def test_a_wrong_rule_is_not_proved(type, lhs, rhs):
    (instance,) = Rewrite("wrong", lhs, rhs).instances([type])
    assert not proofs.is_proved(instance)


@pytest.mark.parametrize(
    ("name", "position"),
    [("divide-by-multiplying", 3), ("divide-twice", 2), ("row-of-index", 3), ("needless-mask", 0)],
)
def test_a_rule_is_not_proved_without_its_condition(name, position):
    assert not proofs.is_proved(without_condition(name, position))


def evaluate(pattern, values):
    """By the arithmetic of the reference device."""
    if isinstance(pattern, Tree):
        operands = (evaluate(child, values) for child in pattern.children)
        return pattern.operator.code.evaluate(pattern.operator.type, *operands)
    if isinstance(pattern, Variable):
        return np.array(values[pattern.name], pattern.type.dtype, ndmin=1)
    return np.array([pattern.value], pattern.type.dtype)


def random_match(instance, rng):
    """What the optimiser would know of a match, and values that agree with that."""
    known, values = {}, {}
    for name, type, is_constant in variables(instance.lhs):
        pool = [*range(-3, 9), *(rng.getrandbits(type.bits) for _ in range(3)), type.max]
        ends = [type.wrap(rng.choice(pool)) for _ in range(1 if is_constant else 2)]
        low, high = min(ends), max(ends)
        known[name] = low if is_constant else Bounds.of(low, high)
        values[name] = [low, high, *(rng.randint(low, high) for _ in range(14))]
    return known, values


@pytest.mark.parametrize("rule", [r for r in RULES if r.when], ids=lambda rule: rule.name)
def test_a_condition_can_be_met_and_then_the_reference_agrees(rule):
    rng, met = random.Random(0), 0
    for instance in rule.instances(TYPES):
        for _ in range(150):
            known, values = random_match(instance, rng)
            if (found := instance.witnesses(known)) is not None:
                met += 1
                with np.errstate(all="ignore"):
                    sides = [evaluate(side, values | found) for side in instance[2:]]
                assert (sides[0] == sides[1]).all(), (instance.types, known, found)
    assert met


def operators(pattern):
    if isinstance(pattern, Tree):
        yield pattern.operator
        for child in pattern.children:
            yield from operators(child)


def test_the_bit_vectors_compute_what_the_reference_does():
    rng = random.Random(0)
    instances = (each for rule in RULES for each in rule.instances(TYPES))
    used = {op: None for each in instances for side in each[2:] for op in operators(side)}
    for op in (op for op in used if op.code not in (ops.FLOORDIV, ops.MOD)):
        unary = op.code in (ops.NEG, ops.ABS, ops.NOT, ops.CAST)
        types = [BOOL] * (op.code is ops.SELECT) + [op.operand] * (1 if unary else 2)
        model = proofs.Bits(max(op.type.bits, op.operand.bits))
        for _ in range(8):
            args = [Const(type, rng.choice(edge_values(type).tolist())) for type in types]
            with np.errstate(all="ignore"):
                expected = evaluate(Tree(op, tuple(args)), {}).item()
            found = model.apply(op, *(model.constant(a.type, a.value) for a in args))
            assert op.type.wrap(z3.simplify(found).as_long()) == expected, (op, args)
