"""Rewrite rules, and the steps by which a kernel matches and applies them.

Each distinct subpattern of a rule has a register, which holds its class. A step is a row whose
children and class are registers. The left side's steps go from its root down, and look a
subpattern up in the table as soon as its variables are known. A further pattern is joined through
the variables that it shares. The right side's steps go from its leaves up, and leave out what the
left side has already found.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import compress
from numbers import Integral
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from vyre.egraph import terms
from vyre.egraph.operators import Operator
from vyre.egraph.rows import CLASS, FIRST_OPERATOR, LINK, NOTHING, folded
from vyre.errors import ArgumentError, Code, InputError, LimitError, brief, nearest

MAX_RULE_SIZE = 500

# A step has a row's first four columns. The next three say where the row's children and class go:
# to the register itself, or to SPARE if that is already known and the row must agree with it.
TO_LEFT, TO_RIGHT, TO_CLASS, SOURCE, BACK, STEP_WIDTH = range(CLASS + 1, CLASS + 7)
SPARE, _FIRST_REGISTER = 1, 2
# Where a step finds its rows: in its class, in the table, or among all that have its operator.
IN_CLASS, IN_TABLE, BY_LEFT, BY_RIGHT = range(4)
# A rule's columns: the bounds of its three kinds of steps, the registers of its two roots, and the
# step at which the search goes on after a match.
MATCH, TEST, BUILD, END, ROOT, RESULT, RESUME, RULE_WIDTH = range(8)
ANY = -1  # The operator of a left side that is only a variable.

_NAMED = re.compile(r'\s*(\?[^\s()"]*)\s+=\s')
_PARTS = attrgetter("func", "args", "keywords")
Condition = Callable[..., Any]


class Step(NamedTuple):
    """A test has a step for each argument, with the number of its condition as `source`."""

    op: Operator | int
    left: int
    right: int
    owner: int
    to_left: int = SPARE
    to_right: int = SPARE
    to_owner: int = SPARE
    source: int = IN_CLASS
    back: int = 0  # How far the search goes back when this step has no more rows.


class _Patterns:
    """The distinct rows and variables of both sides."""

    def __init__(self) -> None:
        self.registers: dict[Any, int] = {}
        self.rows: list[Step] = []

    def add(self, term: terms.Term, name: str | None = None) -> int:
        """The register of the term's root, which is that of the variable `name` if there is one."""
        found: list[int] = []
        for position, (op, children) in enumerate(term.nodes):
            if position in term.variables:
                found.append(self._register(op))
                continue
            pair = folded([found[child] for child in children], self._link, NOTHING)
            is_named = position == len(term.nodes) - 1 and name is not None
            found.append(self._row((op, len(children)), *pair, name if is_named else None))
        return found[-1]

    def _register(self, key: Any) -> int:
        return self.registers.setdefault(key, _FIRST_REGISTER + len(self.registers))

    def _link(self, left: int, right: int) -> int:
        return self._row(LINK, left, right)

    def _row(self, op: Operator | int, left: int, right: int, name: str | None = None) -> int:
        key = op, left, right
        if name is not None or key not in self.registers:
            self.rows.append(Step(*key, self._register(name or key)))
            self.registers.setdefault(key, self.rows[-1].owner)
        return self.registers[name or key]

    def matching(self, root: int) -> Iterator[Step]:
        """The steps of the left side, which is all that has been added so far."""
        known, todo = {NOTHING}, list(self.rows)

        def source(row: Step) -> tuple[int, int]:
            """Its rank, and where to look. A known left child narrows a class's rows."""
            if row.left in known and row.right in known:
                return 0, IN_TABLE
            if row.owner in known:
                return 1 + (row.left not in known), IN_CLASS
            if row.right != NOTHING and row.right in known:
                return 3, BY_RIGHT
            return 3 + (row.left not in known), BY_LEFT

        row = next((row for row in todo if row.owner == root), None)
        if row is None:
            known.add(root)
            yield Step(ANY, SPARE, SPARE, root, to_owner=root)
        while todo:
            row = row or min(todo, key=source)
            where, targets = source(row)[1] if root in known else IN_CLASS, []
            for register in row.left, row.right, row.owner:
                targets.append(SPARE if register in known else register)
                known.add(register)
            yield Step(*row[:4], *targets, where)  # type: ignore[call-arg]
            todo.remove(row)
            row = None


def _with_jumps(steps: Sequence[Step], needed: set[int]) -> tuple[list[Step], int]:
    """The steps with their `back`, and the step to resume at after a match.

    The search returns to the last step that sets a register which is still to be read. Another row
    at a later step would lead to the same end, so unused variables are not enumerated.
    """
    setters = {r: k for k, s in enumerate(steps) for r in (s.to_left, s.to_right, s.to_owner)}
    live = {setters[r] for r in needed if r != NOTHING and r in setters}
    resume, jumping = max(live), list(steps)
    for k in range(len(steps) - 1, 0, -1):
        live.update(setters[r] for r in steps[k][1:4] if r != NOTHING)
        live.discard(k)
        jumping[k] = steps[k]._replace(back=k - max(live))
    return jumping, resume


class Plan(NamedTuple):
    matching: list[Step]
    tests: list[Test]
    building: list[Step]
    root: int
    result: int
    resume: int
    registers: int


def _left_side(texts: Sequence[str], title: str) -> Iterator[tuple[terms.Term, str | None]]:
    """Each pattern, and the variable that names its class."""
    for k, text in enumerate(texts):
        file = f"<left side of {title}>" if len(texts) == 1 else f"<pattern {k + 1} of {title}>"
        named = _NAMED.match(text)
        text = " " * named.end() + text[named.end() :] if named else text
        term = terms.parse(text, file, is_pattern=True)
        if len(term.nodes) - 1 in term.variables and (k or named):
            fix = "give it an operator, or write one variable in both places."
            raise terms.mistake(text, file, 0, Code.BAD_RULE, "this is only a variable", fix)
        yield term, named[1] if named else None


class Test(NamedTuple):
    """A call of a condition."""

    helper: Condition
    kinds: tuple[bool, ...]  # Whether each argument is a class,
    arguments: list[int]  # and its register if so, or else its value.


def _test(condition: Condition, variables: dict[str, int], title: str) -> Test:
    """A parameter stands for the variable of its name, unless a `partial` gives it a value."""
    is_partial = isinstance(condition, partial)
    helper, args, keywords = _PARTS(condition) if is_partial else (condition, (), {})
    function = inspect.unwrap(helper)
    if not inspect.isfunction(function) or function.__name__ == "<lambda>":
        message = f"the condition of {title} is {brief(helper)}, which a kernel cannot call"
        raise InputError(Code.BAD_RULE, message, "write it with def, as a @vy.func.")
    signature, whose = inspect.signature(function), f"the condition {function.__name__} of {title}"
    parameters = signature.parameters
    if not parameters or any(p.kind > p.POSITIONAL_OR_KEYWORD for p in parameters.values()):
        fix = "give it a plain parameter for each variable that it tests."
        raise InputError(Code.BAD_RULE, f"{whose} cannot be given variables", fix)
    try:
        given = signature.bind_partial(*args, **keywords).arguments
    except TypeError as error:
        raise InputError(Code.BAD_RULE, f"{whose}: {error}", "correct the partial.") from None
    values = [given.get(name, f"?{name}") for name in parameters]
    for name, value in zip(parameters, values, strict=True):
        if isinstance(value, str) and value not in variables:
            message = f"{whose} takes {value} for {name}, and {value} is not on the left side"
            fix = f"name the parameter after a variable: {', '.join(variables) or 'it has none'}."
            raise InputError(Code.BAD_RULE, message, fix)
        if not (
            isinstance(value, str) or (isinstance(value, Integral) and abs(int(value)) < 2**31)
        ):
            fix = 'give a variable such as "?a", or an integer of 32 bits.'
            raise InputError(Code.BAD_RULE, f"{whose} is given {brief(value)} for {name}", fix)
    kinds = tuple(isinstance(value, str) for value in values)
    return Test(helper, kinds, [variables.get(value, value) for value in values])


def _plan(lhs: Sequence[str], rhs: str, when: Sequence[Condition], title: str) -> Plan:
    left = list(_left_side(lhs, title))
    right = terms.parse(rhs, f"<right side of {title}>", is_pattern=True)
    sides = *(term for term, _ in left), right
    if (size := sum(len(c) for side in sides for _, c in side.nodes) + len(sides)) > MAX_RULE_SIZE:
        message = f"{title} has {size:,} subterms, and the limit is {MAX_RULE_SIZE}"
        raise LimitError(Code.EGRAPH_LIMIT, message, "split it into smaller rules.")
    bound = {term.nodes[position][0] for term, _ in left for position in term.variables}
    bound.update(name for _, name in left if name)
    for position, token in right.variables.items():
        if (name := right.nodes[position][0]) not in bound:
            problem = f"{brief(name)} is not on the left side"
            fix = nearest(name, bound, "use only the variables that the left side matches.")
            raise terms.mistake(rhs, f"<right side of {title}>", token, Code.BAD_RULE, problem, fix)
    patterns = _Patterns()
    root, *_ = (patterns.add(*each) for each in left)
    matching, matched = list(patterns.matching(root)), len(patterns.rows)
    result, registers = patterns.add(right), patterns.registers
    building = patterns.rows[matched:]
    variables = {name: registers[name] for name in sorted(bound)}
    tests = [_test(condition, variables, title) for condition in when]
    tested = (compress(test.arguments, test.kinds) for test in tests)
    needed = {root, result}.union(*(step[1:3] for step in building), *tested)
    matching, resume = _with_jumps(matching, needed)
    return Plan(matching, tests, building, root, result, resume, _FIRST_REGISTER + len(registers))


def _several(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, list | tuple) else (value,)


@dataclass(frozen=True)
class Rule:
    """Wherever `lhs` matches and `when` holds, `rhs` is equal to it.

    Names that start with `?` are variables. `lhs` may be several patterns, which must all match,
    and `rhs` is then equal to the first. `when` is a helper, or several, whose parameters are named
    after variables. `functools.partial` may give a parameter another variable, or an integer.
    """

    lhs: str | Sequence[str]
    rhs: str
    name: str = ""
    when: Condition | Sequence[Condition] | None = None
    _plan: Plan = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        patterns, when = _several(self.lhs), () if self.when is None else _several(self.when)
        for part in *(patterns or [self.lhs]), self.rhs, self.name:
            if not isinstance(part, str):
                fix = 'write it as Rule("(+ ?a ?b)", "(+ ?b ?a)", name="commute").'
                raise ArgumentError(Code.ARGUMENT_TYPE, f"{brief(part)} is not text", fix)
        name = self.name or f"{', '.join(patterns)} => {self.rhs}"
        title = f"rule {brief(name)}" if self.name or when else "the rule"
        object.__setattr__(self, "_plan", _plan(patterns, self.rhs, when, title))
        object.__setattr__(self, "name", name)
        for key, frozen in ("lhs", patterns), ("when", when):
            if isinstance(getattr(self, key), list):
                object.__setattr__(self, key, frozen)


def checked_rules(rules: Any) -> tuple[Rule, ...]:
    listed = (
        tuple(rules) if isinstance(rules, Iterable) and not isinstance(rules, str) else (rules,)
    )
    for rule in listed:
        if not isinstance(rule, Rule):
            fix = 'give a list of rules such as Rule("(+ ?a ?b)", "(+ ?b ?a)").'
            raise ArgumentError(Code.ARGUMENT_TYPE, f"{brief(rule)} is not a rule", fix)
    return listed


class RuleBook(NamedTuple):
    """Rules grouped by the operator at their root. Operators are numbered by `operators`."""

    names: list[str]
    sizes: Any  # The most rows that one match of each rule adds.
    rules: Any
    steps: Any
    operators: list[Operator]  # The first has the number FIRST_OPERATOR.
    groups: Any  # The first and the end of each operator's rules.
    universal: int  # So many rules come first, and match every class.
    registers: int
    conditions: dict[tuple[Condition, tuple[bool, ...]], str]  # Each with a rule that has it.
    joins: bool  # Whether any step is BY_LEFT or BY_RIGHT.


@lru_cache(16)
def rule_book(rules: tuple[Rule, ...]) -> RuleBook:
    numbers: dict[Operator, int] = {}
    conditions: dict[tuple[Condition, tuple[bool, ...]], str] = {}

    def number(op: Operator | int) -> int:
        return op if isinstance(op, int) else numbers.setdefault(op, FIRST_OPERATOR + len(numbers))

    ordered = sorted(dict.fromkeys(rules), key=lambda rule: number(rule._plan.matching[0].op))
    table, steps = [], list[Step]()
    for rule in ordered:
        plan, testing, bounds = rule._plan, list[Step](), [len(steps)]
        for helper, kinds, held in plan.tests:
            conditions.setdefault(key := (helper, kinds), rule.name)
            testing += (Step(ANY, 0, 0, r, source=list(conditions).index(key)) for r in held)
        for part in plan.matching, testing, plan.building:
            steps += (step._replace(op=number(step.op)) for step in part)
            bounds.append(len(steps))
        table.append((*bounds, plan.root, plan.result, bounds[MATCH] + plan.resume))
    roots = [number(rule._plan.matching[0].op) for rule in ordered]
    starts = np.searchsorted(roots, FIRST_OPERATOR + np.arange(len(numbers) + 1))
    return RuleBook(
        names=[rule.name for rule in ordered],
        sizes=np.array([max(len(rule._plan.building), 1) for rule in ordered], np.int64),
        rules=np.array(table, np.int32).reshape(-1, RULE_WIDTH),
        steps=np.array(steps, np.int32).reshape(-1, STEP_WIDTH),
        operators=list(numbers),
        groups=np.stack([starts[:-1], starts[1:]], axis=1),
        universal=roots.count(ANY),
        registers=max((rule._plan.registers for rule in ordered), default=0),
        conditions=conditions,
        joins=any(step.source >= BY_LEFT for rule in ordered for step in rule._plan.matching),
    )
