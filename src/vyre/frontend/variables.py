"""Local variables as SSA values: assigning, reading, and merging them after a branch."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence

from vyre.errors import Code, CompileError
from vyre.frontend import conversions
from vyre.frontend.context import Context, Unit
from vyre.frontend.inference import Inference
from vyre.frontend.merging import conform, join, keeps_type
from vyre.frontend.scope import CHOSEN, FLAGS, RESULT, RETURN, SKIP, Paths, Scope, title
from vyre.frontend.source import Source
from vyre.frontend.values import (
    AS_INTEGER,
    Array,
    Choice,
    Conflict,
    Literal,
    Scalar,
    Site,
    Term,
    Tuple,
    arrays,
    rebuild,
)
from vyre.ir import ops
from vyre.ir.limits import MAX_NESTING, too_deep
from vyre.ir.nodes import FALSE, TRUE, Region, Value
from vyre.ir.types import F64, I32, ScalarType


class Variables(Context):
    def __init__(
        self, unit: Unit, source: Source, inference: Inference, params: Sequence[Value]
    ) -> None:
        super().__init__(unit, source, inference, params)
        self.scope = Scope({name: Scalar(FALSE) for name in FLAGS})
        self.declared: dict[str, ScalarType] = {}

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
        return _as_read(term)

    def assign(self, name: str, term: Term, target: ast.AST) -> None:
        if type := self.declared.get(name):
            term = conversions.declared(self, term, type, f"the {type} variable {name}")
        if isinstance(term, Array) and not term.value.name:
            term.value.name = name
        old = self.scope.terms.get(name) if self.scope.is_sure(name) else None
        inherited = old is not None and name not in self.scope.written
        self.scope.put(name, self._settle(term, old, inherited, (target, ())))

    def _settle(self, term: Term, old: Term | None, inherited: bool, site: Site) -> Term:
        """What a variable that held `old` holds once `term` is assigned to it."""
        if isinstance(term, Tuple):
            olds = old.items if isinstance(old, Tuple) else ()
            items = (
                self._settle(item, next(iter(olds[k:]), None), inherited, (site[0], (*site[1], k)))
                for k, item in enumerate(term.items)
            )
            return Tuple(tuple(items), term.named)
        inference = self.inference
        if isinstance(term, Literal | Choice):
            type = inference.types.get(site) or conversions.starting_type(term)
            default = conversions.default_type(term)
            if site not in inference.types and type is not default:
                error = conversions.does_not_fit(term, default).at(self.location)
                inference.doubts.setdefault(site, error)
            home = frozenset([site])
            value = conversions.promote(self, term, type)
            return Scalar(value, home - inference.confirmed, home, term if inherited else None)
        if not (isinstance(term, Scalar) and isinstance(old, Scalar) and old.home):
            return term
        if AS_INTEGER in old.home and not term.type.is_float:
            return term
        type = conversions.meet(old.type, term.type) or term.type
        if type is not old.type:
            if type.is_float != old.type.is_float:
                # What came before was integer arithmetic, which is better left exact.
                inference.confirmed |= old.home & inference.doubts.keys()
                return term
            if old.type is not I32 and not type.holds(old.type):
                return term
            inference.retype(old.home, type)
        if term.type is not type:
            return Scalar(self.cast(term.value, type), old.origins, old.home)
        inference.confirm(old.home - term.origins)
        return Scalar(term.value, term.origins, old.home)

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
            pattern = join(self, *terms, title(name))
            pairs = zip(*(conform(self, term, pattern) for term in terms), strict=True)
            chosen = [self.emit(ops.SELECT, scope.flag(SKIP), *pair) for pair in pairs]
            scope.terms[name] = rebuild(pattern, iter(chosen))
        scope.jumped.clear()

    def _pattern(self, name: str, a: Term | None, b: Term | None) -> Term:
        pattern = self.escaping(join(self, a, b, title(name)), name)
        older = self.scope.terms.get(name)
        if isinstance(older, Scalar) and older.type is F64 and all(map(_is_new_float, (a, b))):
            return older  # An f64 stays one, as it would if only one arm assigned it.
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


def _is_new_float(term: Term | None) -> bool:
    return isinstance(term, Scalar) and term.literal is not None and term.type.is_float


def _as_read(term: Term) -> Term:
    if isinstance(term, Tuple):
        return Tuple(tuple(map(_as_read, term.items)), term.named)
    if isinstance(term, Scalar) and (term.home or term.valid):
        return Scalar(term.value, term.origins)
    return term
