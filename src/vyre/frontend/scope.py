"""The variables at one point of a function.

`break`, `continue` and `return` set hidden variables, so paths that have jumped run beside those
that have not, until the end of the loop's body. Mostly one value serves them all. Where they differ
in a variable's type, each kind of path keeps its own value, so that none is converted for another.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum

from vyre.frontend.values import Scalar, Term
from vyre.ir.nodes import FALSE, TRUE, Value

SKIP = "$skip"  # The statements that follow must not run.
BREAK = "$break"  # The innermost loop must end.
RETURN = "$return"  # The function must end.
RESULT = "$result"
CHOSEN = "$chosen"  # The value of a conditional expression.
FLAGS = (SKIP, BREAK, RETURN)

_TITLES = {RESULT: "the returned value", CHOSEN: "this value"}


def title(name: str) -> str:
    return _TITLES.get(name, name.partition("$")[0].rstrip("."))


class Paths(IntEnum):
    """Those that have met a `return` need no variables."""

    RUNNING = 0
    CONTINUED = 1
    BROKEN = 2


@dataclass
class Scope:
    terms: dict[str, Term]
    # Names with a value only on some paths to here, or only on paths that are being skipped.
    unsure: set[str] = field(default_factory=set)
    # What a name holds on paths that have jumped, if `terms` does not say that too.
    jumped: dict[tuple[str, Paths], Term] = field(default_factory=dict)
    # Whether every path to here has met an `assert False`.
    has_failed: bool = False
    # Names assigned in this region, in order.
    written: dict[str, None] = field(default_factory=dict)

    def fork(self) -> Scope:
        return Scope(dict(self.terms), set(self.unsure), dict(self.jumped), self.has_failed)

    def put(self, name: str, term: Term) -> None:
        self.terms[name] = term
        self.unsure.discard(name)
        self.written[name] = None

    def forget(self, name: str) -> None:
        self.terms.pop(name, None)
        self.unsure.add(name)
        self.written[name] = None

    def drop(self, suffix: str) -> None:
        """The variables whose names end so are of no further use."""
        for name in [name for name in self.written if name.endswith(suffix)]:
            self.terms.pop(name, None)
            self.unsure.discard(name)
            del self.written[name]

    def held(self, name: str, paths: Paths) -> Term | None:
        """None if no such path leads here."""
        if not self.may_have(paths):
            return None
        return self.jumped.get((name, paths)) or self.terms.get(name)

    def may_have(self, paths: Paths) -> bool:
        # Each flag implies the one before it, so such a path has the first and not the second.
        met, unmet = self.flag(FLAGS[paths - 1]) if paths else TRUE, self.flag(FLAGS[paths])
        return met != FALSE and unmet not in (TRUE, met)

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
