"""The variables at one point of a function.

`break`, `continue` and `return` set hidden variables, so paths that have jumped run beside those
that have not, until the end of the loop's body. Mostly one value serves them all. Where a path that
jumped gave a variable another type, it has a second value, which the statements between never see.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum

from vyre.frontend.values import Scalar, Term
from vyre.ir.nodes import TRUE, Value

SKIP = "$skip"  # The statements that follow must not run.
BREAK = "$break"  # The innermost loop must end.
RETURN = "$return"  # The function must end.
RESULT = "$result"
CHOSEN = "$chosen"  # The value of a conditional expression.
FLAGS = (SKIP, BREAK, RETURN)

_TITLES = {RESULT: "the returned value", CHOSEN: "this value"}


def title(name: str) -> str:
    return _TITLES.get(name, name)


class Paths(IntEnum):
    """Each includes those before it."""

    RUNNING = 0  # Those that run the next statement.
    STAYING = 1  # And those that have met a `continue`.
    ALL = 2  # And those that have met a `break`.


@dataclass
class Scope:
    terms: dict[str, Term]
    # Names with a value only on some paths to here, or only on paths that are being skipped.
    unsure: set[str] = field(default_factory=set)
    # What a name holds on more paths than the running ones, if `terms` does not say that too.
    wider: dict[tuple[str, Paths], Term] = field(default_factory=dict)
    # Whether every path to here has met an `assert False`.
    has_failed: bool = False
    # Names assigned in this region, in order.
    written: dict[str, None] = field(default_factory=dict)

    def fork(self) -> Scope:
        return Scope(dict(self.terms), set(self.unsure), dict(self.wider), self.has_failed)

    def put(self, name: str, term: Term) -> None:
        self.terms[name] = term
        self.unsure.discard(name)
        self.written[name] = None

    def forget(self, name: str) -> None:
        self.terms.pop(name, None)
        self.unsure.add(name)
        self.written[name] = None

    def held(self, name: str, paths: Paths) -> Term | None:
        while self.wider and paths:
            if term := self.wider.get((name, paths)):
                return term
            paths = Paths(paths - 1)
        return self.terms.get(name)

    def narrow_to(self, paths: Paths) -> None:
        """Note that the other paths have left."""
        self.wider = {key: term for key, term in self.wider.items() if key[1] <= paths}

    def may_have(self, paths: Paths) -> bool:
        return self.flag(FLAGS[paths]) != TRUE

    def flag(self, name: str) -> Value:
        flag = self.terms[name]
        assert isinstance(flag, Scalar)
        return flag.value

    def set_flags(self, value: Value, *names: str) -> None:
        for name in names:
            self.put(name, Scalar(value))

    def is_sure(self, name: str) -> bool:
        term = self.terms.get(name)
        maybe_unset = isinstance(term, Scalar) and term.valid is not None
        return term is not None and name not in self.unsure and not maybe_unset

    @property
    def is_skipped(self) -> bool:
        return self.flag(SKIP) == TRUE
