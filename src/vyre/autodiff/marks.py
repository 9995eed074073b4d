"""The two operations that say how to differentiate a value. They exist only under a derivative.

Each gives its first operands as they are, and the outermost derivative removes them.
"""

from __future__ import annotations

from collections.abc import Sequence

from vyre.array.functions import Function
from vyre.array.nodes import Op, Primitive, Region, Type, Value
from vyre.errors import Code, CompileError, Location
from vyre.immutable import entity

# follow a, b: the elements of `a`, with the derivative of `b`.
FOLLOW = Function("follow", 2, "f", lambda a, _: a)


@entity
class Rule:
    """`pull_back` takes a cotangent for each result, and yields one for each input.

    It uses the values in `kept`, which the operation's last operands stand for. If there is no
    such region, `refusal` names what cannot be differentiated. All the results and inputs share
    their first `batch` axes, along which they are separate problems.
    """

    results: int
    inputs: int
    pull_back: Region | None
    kept: tuple[Value, ...] = ()
    refusal: str = ""
    batch: int = 0


def _custom_rule(args: Sequence[Value], rule: Rule, _: Sequence[Region]) -> list[Type]:
    return [arg.type for arg in args[: rule.results]]


# custom results..., inputs..., kept...: the results, whose derivative is that of a rule.
CUSTOM = Primitive("custom", _custom_rule, lambda _, op, *args: args[: op.attr.results])


def inputs_of(op: Op) -> tuple[Value, ...]:
    return op.args[op.attr.results : op.attr.results + op.attr.inputs]


def no_derivative(what: str, location: Location | None) -> CompileError:
    fix = "put this step in a function, and give that its gradient with vy.custom_vjp."
    return CompileError(Code.NO_DERIVATIVE, f"{what} has no derivative", fix, location)
