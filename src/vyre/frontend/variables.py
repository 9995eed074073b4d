"""Local variables as SSA values: assigning, reading, and merging them after a branch."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from vyre.errors import Code, CompileError
from vyre.frontend import coercion, conversions, layouts
from vyre.frontend.context import Context, Inference, Unit
from vyre.frontend.merging import adopts, conform, join, keeps_type
from vyre.frontend.scope import CHOSEN, FLAGS, RESULT, RETURN, SKIP, Paths, Scope, title
from vyre.frontend.source import Source
from vyre.frontend.values import (
    Array,
    Choice,
    Composite,
    Conflict,
    Literal,
    Scalar,
    Term,
    Tuple,
    View,
    arrays,
    plain,
    rebuild,
)
from vyre.ir import ops
from vyre.ir.limits import MAX_NESTING, too_deep
from vyre.ir.nodes import FALSE, TRUE, Region, Value


def changeable(ctx: Context, term: Term, inherited: bool = False) -> Term:
    """A literal in a variable that changes is no constant, so `s = 0; s += x[0]` is exact."""
    if isinstance(term, Composite):
        return term.holding([changeable(ctx, item, inherited) for item in term.items])
    if not isinstance(term, Literal | Choice):
        return term
    return replace(conversions.typed(ctx, term), literal=term if inherited else None)


def is_held_by_value(term: Term | None) -> bool:
    """Whether to assign to a part of it is to assign its variable."""
    return isinstance(term, Tuple) and not arrays(term)


class Variables(Context):
    def __init__(
        self, unit: Unit, source: Source, inference: Inference, params: Sequence[Value]
    ) -> None:
        super().__init__(unit, source, inference, params)
        self.scope = Scope({name: Scalar(FALSE) for name in FLAGS})
        self.declared: dict[str, layouts.NumberType | layouts.SmallType] = {}
        self.visits: Counter[ast.AST] = Counter()  # Of loops, which unrolling repeats.

    def read(self, name: str) -> Term:
        term = self.scope.terms.get(name)
        if term is None or name in self.scope.unsure:
            how = "may not be assigned" if name in self.scope.unsure else "is not assigned yet"
            fix = f"give {name} a value before the branch or loop that assigns it."
            raise CompileError(Code.UNASSIGNED, f"{name} {how}", fix)
        if isinstance(term, Conflict):
            raise term.error.at(self.location)
        if isinstance(term, Scalar) and term.valid is not None:
            self.do(ops.ASSERT, term.valid, attr=f"{name} has no value, as its loop did not run")
        return plain(term)

    def assign(self, name: str, term: Term) -> None:
        if wanted := self.declared.get(name):
            place = f"the {layouts.title(wanted)} variable {name}"
            term = coercion.coerce(self, term, wanted, coercion.Rule.DECLARE, place)
        for array in arrays(term) if isinstance(term, Array | View) else ():
            array.value.name = array.value.name or title(name)
        if self.may_change(name, term):
            inherited = self.scope.is_sure(name) and name not in self.scope.written
            term = changeable(self, term, inherited)
        self.scope.put(name, term)

    def may_change(self, name: str, term: Term) -> bool:
        is_updated = name in self.source.assigned_in_part and is_held_by_value(term)
        return is_updated or name in self.source.reassigned

    def enter(self, region: Region, scope: Scope, lower: Callable[[], object]) -> None:
        """Lower something into a nested region, with its own variables."""
        if self.depth >= MAX_NESTING:
            raise too_deep()
        outer, location = self.scope, self.location
        self.scope = scope
        with self.inside(region):
            lower()
        self.scope, self.location = outer, location

    def escaping(self, pattern: Term, name: str) -> Term:
        """`pattern`, unless it holds an array that ends with the region being left."""
        if all(array.depth <= self.depth for array in arrays(pattern)):
            return pattern
        message = f"{title(name)} is an array that exists only inside a branch or loop"
        return Conflict(CompileError(Code.CONFLICTING_TYPES, message, "make the array earlier."))

    def branch(
        self, condition: Value, then: Callable[[], object], otherwise: Callable[[], object]
    ) -> None:
        """Lower both arms of an `if`, and merge the variables that they assign."""
        regions, scopes = (Region(), Region()), (self.scope.fork(), self.scope.fork())
        for region, scope, arm in zip(regions, scopes, (then, otherwise), strict=True):
            self.enter(region, scope, arm)

        # What an arm holds after `assert False` is never read, so it may as well jump as the other.
        live = [scope for scope in scopes if not scope.has_failed] or list(scopes)
        self.scope.has_failed = live[0].has_failed
        if len(live) == 1:
            failed = scopes[live[0] is scopes[0]]
            failed.set_flags(TRUE, *(name for name in FLAGS if live[0].flag(name) == TRUE))

        def matters(scope: Scope, name: str) -> bool:
            is_live = scope.has_failed == self.scope.has_failed
            return name in FLAGS or (is_live and (name == RESULT or scope.flag(RETURN) != TRUE))

        names = {name: None for scope in scopes for name in scope.written if matters(scope, name)}
        names.update((name, None) for name, _ in self.scope.jumped)
        merged = []
        for name in names:
            meeting = list(self._meet(name, [s if matters(s, name) else None for s in scopes]))
            if not meeting:
                self.scope.forget(name)
            for paths, pattern, terms in meeting:
                sides = []
                for region, term in zip(regions, terms, strict=True):
                    with self.inside(region):
                        sides.append(conform(self, term, pattern))
                merged.append((name, paths, pattern, list(zip(*sides, strict=True))))
        # Flags that always agree stay one value, which is how loops and guards recognise them.
        pairs = dict.fromkeys(pair for *_, both in merged for pair in both if pair[0] != pair[1])
        for side, region in enumerate(regions):
            region.yields = tuple(pair[side] for pair in pairs)
        results = dict(zip(pairs, self.if_(condition, *regions), strict=True))
        self.scope.jumped.clear()
        for name, paths, pattern, both in merged:
            term = rebuild(pattern, (results.get(pair, pair[0]) for pair in both))
            if paths is not Paths.RUNNING:
                self.scope.jumped[name, paths] = term
                continue
            self.scope.put(name, term)
            if not all(scope.is_skipped or scope.is_sure(name) for scope in live):
                self.scope.unsure.add(name)

    def _meet(
        self, name: str, arms: Sequence[Scope | None]
    ) -> Iterator[tuple[Paths, Term, list[Term | None]]]:
        """Each value that `name` needs after a branch: its paths, its pattern, and the arms'."""
        if name in (*FLAGS, RESULT):
            kinds = {Paths.RUNNING: [arm.terms.get(name) if arm else None for arm in arms]}
        else:
            kinds = {k: [arm.held(name, k) if arm else None for arm in arms] for k in Paths}
        kinds = {paths: terms for paths, terms in kinds.items() if any(terms)}
        if not kinds:
            return
        sides = [[term for term in side if term] for side in zip(*kinds.values(), strict=True)]
        terms = [side[0] if side else None for side in sides]
        pattern = self._pattern(name, *terms)
        if len(kinds) == 1 or all(t is s[0] and keeps_type(t, pattern) for s in sides for t in s):
            yield Paths.RUNNING, pattern, terms
            return
        for k, (paths, terms) in enumerate(kinds.items()):
            yield paths if k else Paths.RUNNING, self._pattern(name, *terms), terms

    def rejoin(self) -> None:
        """At the end of a loop's body, merge the paths that met a `continue` with the others."""
        scope = self.scope
        for (name, _), continued in scope.jumped.items():
            terms = continued, scope.terms[name]
            pattern = join(*terms, title(name))
            pairs = zip(*(conform(self, term, pattern) for term in terms), strict=True)
            chosen = [self.emit(ops.SELECT, scope.flag(SKIP), *pair) for pair in pairs]
            scope.terms[name] = rebuild(pattern, iter(chosen))
        scope.jumped.clear()

    def _pattern(self, name: str, a: Term | None, b: Term | None) -> Term:
        pattern = self.escaping(join(a, b, title(name)), name)
        older = self.scope.terms.get(name)
        if isinstance(older, Scalar) and adopts(a, older) and adopts(b, older):
            return join(a, older, name)  # It keeps its type, as if only one arm had assigned it.
        return pattern

    def choose(
        self, condition: Value, then: Callable[[], Term], otherwise: Callable[[], Term]
    ) -> Term:
        """A conditional expression, which evaluates only the side that it takes."""
        self.branch(
            condition,
            lambda: self.scope.put(CHOSEN, then()),
            lambda: self.scope.put(CHOSEN, otherwise()),
        )
        term = self.read(CHOSEN)
        del self.scope.terms[CHOSEN], self.scope.written[CHOSEN]
        return term
