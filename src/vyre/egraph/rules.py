"""Rewrite rules, and the steps by which a kernel matches and applies them.

Each distinct subpattern of a rule has a register, which holds its class. A step is a row whose
children and class are registers. The left side's steps go from its root down, and look a
subpattern up in the table as soon as its variables are known. The right side's go from its leaves
up, and leave out what the left side has already found.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from vyre.egraph import terms
from vyre.egraph.operators import Operator
from vyre.egraph.rows import CLASS, FIRST_OPERATOR, LINK, NOTHING, folded
from vyre.errors import ArgumentError, Code, LimitError, brief, nearest

MAX_RULE_SIZE = 500

# A step has a row's first four columns, and then these: where the row's children and class go.
# That is the register itself, or SPARE if it is already known and the row must agree with it.
TO_LEFT, TO_RIGHT, TO_CLASS, LOOKS_UP, STEP_WIDTH = range(CLASS + 1, CLASS + 6)
SPARE, _FIRST_REGISTER = 1, 2
# A rule's columns: the bounds of its two sides' steps, and the registers of their roots.
MATCH, BUILD, END, ROOT, RESULT, RULE_WIDTH = range(6)
ANY = -1  # The operator of a left side that is only a variable.

Step = tuple[Any, ...]


class _Patterns:
    """The distinct rows and variables of both sides, by register."""

    def __init__(self) -> None:
        self.registers: dict[Any, int] = {}
        self.rows: dict[int, tuple[Operator | int, int, int]] = {}
        self.variables: dict[int, frozenset[int]] = {NOTHING: frozenset()}

    def add(self, term: terms.Term) -> int:
        found: list[int] = []
        for position, (name, children) in enumerate(term.nodes):
            if position in term.variables:
                found.append(register := self._register(name))
                self.variables[register] = frozenset([register])
            else:
                pair = folded([found[child] for child in children], self._link, NOTHING)
                found.append(self._row((name, len(children)), *pair))
        return found[-1]

    def _register(self, key: Any) -> int:
        return self.registers.setdefault(key, _FIRST_REGISTER + len(self.registers))

    def _link(self, left: int, right: int) -> int:
        return self._row(LINK, left, right)

    def _row(self, op: Operator | int, left: int, right: int) -> int:
        register = self._register((op, left, right))
        self.rows[register] = op, left, right
        self.variables[register] = self.variables[left] | self.variables[right]
        return register

    def matching(self, root: int) -> Iterator[Step]:
        """The steps of the left side, which is all that has been added so far."""
        if root not in self.rows:
            yield ANY, SPARE, SPARE, root, SPARE, SPARE, root, 0
        known, todo, row = {NOTHING}, dict(self.rows), root
        while todo:
            op, left, right = todo.pop(row)
            looks_up = row != root and left in known and right in known
            targets = []
            for register in left, right, row:
                targets.append(SPARE if register in known else register)
                known.add(register)
            yield op, left, right, row, *targets, int(looks_up)
            # A lookup gives one row at most, and a known left child narrows a class's rows.
            ready = [r for r, (_, one, other) in todo.items() if one in known and other in known]
            open_rows = [r for r in todo if r in known]
            row = next(iter(ready or [r for r in open_rows if todo[r][1] in known] or open_rows), 0)


class Plan(NamedTuple):
    matching: list[Step]
    building: list[Step]
    root: int
    result: int
    registers: int


def _plan(lhs: str, rhs: str, title: str) -> Plan:
    left = terms.parse(lhs, f"<left side of {title}>", is_pattern=True)
    right = terms.parse(rhs, f"<right side of {title}>", is_pattern=True)
    if (size := sum(len(c) for side in (left, right) for _, c in side.nodes) + 2) > MAX_RULE_SIZE:
        message = f"{title} has {size:,} subterms, and the limit is {MAX_RULE_SIZE}"
        raise LimitError(Code.EGRAPH_LIMIT, message, "split it into smaller rules.")
    bound = {left.nodes[position][0] for position in left.variables}
    for position, token in right.variables.items():
        if (name := right.nodes[position][0]) not in bound:
            problem = f"{brief(name)} is not on the left side"
            fix = nearest(name, bound, "use only the variables that the left side matches.")
            raise terms.mistake(rhs, f"<right side of {title}>", token, Code.BAD_RULE, problem, fix)
    patterns = _Patterns()
    root = patterns.add(left)
    matching, matched = list(patterns.matching(root)), len(patterns.rows)
    result = patterns.add(right)
    building = [(*row, own, 0, 0, 0, 0) for own, row in list(patterns.rows.items())[matched:]]
    return Plan(matching, building, root, result, _FIRST_REGISTER + len(patterns.registers))


@dataclass(frozen=True)
class Rule:
    """Wherever `lhs` matches, `rhs` is equal to it. Names that start with `?` are variables."""

    lhs: str
    rhs: str
    name: str = ""
    _plan: Plan = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        for part in self.lhs, self.rhs, self.name:
            if not isinstance(part, str):
                fix = 'write it as Rule("(+ ?a ?b)", "(+ ?b ?a)", name="commute").'
                raise ArgumentError(Code.ARGUMENT_TYPE, f"{brief(part)} is not text", fix)
        title = f"rule {brief(self.name)}" if self.name else "the rule"
        object.__setattr__(self, "_plan", _plan(self.lhs, self.rhs, title))
        if not self.name:
            object.__setattr__(self, "name", f"{self.lhs} => {self.rhs}")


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


@lru_cache(16)
def rule_book(rules: tuple[Rule, ...]) -> RuleBook:
    numbers: dict[Operator, int] = {}

    def number(op: Operator | int) -> int:
        return op if isinstance(op, int) else numbers.setdefault(op, FIRST_OPERATOR + len(numbers))

    ordered = sorted(dict.fromkeys(rules), key=lambda rule: number(rule._plan.matching[0][0]))
    table, steps = [], list[Step]()
    for matching, building, root, result, _ in (rule._plan for rule in ordered):
        middle = len(steps) + len(matching)
        table.append((len(steps), middle, middle + len(building), root, result))
        steps += [(number(op), *rest) for op, *rest in (*matching, *building)]
    roots = [steps[row[MATCH]][0] for row in table]
    bounds = np.searchsorted(roots, FIRST_OPERATOR + np.arange(len(numbers) + 1))
    return RuleBook(
        names=[rule.name for rule in ordered],
        sizes=np.array([max(len(rule._plan.building), 1) for rule in ordered], np.int64),
        rules=np.array(table, np.int32).reshape(-1, RULE_WIDTH),
        steps=np.array(steps, np.int32).reshape(-1, STEP_WIDTH),
        operators=list(numbers),
        groups=np.stack([bounds[:-1], bounds[1:]], axis=1),
        universal=roots.count(ANY),
        registers=max((rule._plan.registers for rule in ordered), default=0),
    )
