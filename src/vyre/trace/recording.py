"""The program that is being recorded, what is known about it, and the Python state that it changed.

Both sides of a branch are traced, and a loop's body may be traced more than once. So every
assignment goes through `Recording.assign`, which notes it in the innermost scope, to be undone.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from vyre.array import primitives as p
from vyre.array.builder import FALSE, TRUE, Builder
from vyre.array.facts import Facts, implied
from vyre.array.faults import Fault
from vyre.array.interpreter import interpret
from vyre.array.nodes import Const, Data, Op, Program, Region, Type, Value
from vyre.array.simplify import without_dead_code
from vyre.array.sizes import Size, SizeLike, Symbol, size
from vyre.errors import Code, Error, LimitError
from vyre.guards import Guard
from vyre.immutable import immutable
from vyre.ir.types import BOOL, BY_DTYPE, I64
from vyre.runtime.device import Device
from vyre.runtime.lru import Lru
from vyre.trace.refusals import NeedsValue, Unreachable

UNBOUND: Any = type("Unbound", (), {"__repr__": lambda _: "nothing"})()
MAX_STEPS = 100_000
_MAX_DECIDING = 10_000
OUTSIDE = -1  # The time of birth of all that was there before the trace.


def now() -> int:
    """A time that is later than the birth of every value so far."""
    return int(Symbol().key[0])


class Place:
    """An item or an attribute that can be assigned. `born` is when its holder was made."""

    def __init__(
        self,
        holder: Any,
        key: Any,
        born: int,
        is_attribute: bool = False,
        is_variable: bool = False,
    ) -> None:
        self.holder, self.key, self.born, self.is_attribute = holder, key, born, is_attribute
        self.is_variable = is_variable  # Only a local variable may be unassigned on some paths.

    def __hash__(self) -> int:
        return hash((id(self.holder), self.key))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Place) and self.holder is other.holder and self.key == other.key

    def get(self) -> Any:
        if self.is_attribute:
            try:
                return getattr(self.holder, self.key)
            except (AttributeError, ValueError):  # An empty cell raises ValueError.
                return UNBOUND
        is_there = not isinstance(self.holder, dict) or self.key in self.holder
        return self.holder[self.key] if is_there else UNBOUND

    def set(self, value: Any) -> None:
        if value is not UNBOUND and self.is_attribute:
            setattr(self.holder, self.key, value)
        elif value is not UNBOUND:
            self.holder[self.key] = value
        elif self.get() is not UNBOUND:
            delattr(self.holder, self.key) if self.is_attribute else self.holder.pop(self.key)


@dataclass
class Scope:
    """A side of a branch, a loop's body, or the whole program."""

    born: int
    region: Region
    condition: Value | None = None
    is_loop: bool = False
    runs_once: bool = False  # As a function that is being differentiated does.
    # What each place that is older than the scope held before the scope first assigned it.
    before: dict[Place, Any] = field(default_factory=dict)
    # For a loop, the first value and the parameter of each older array that it has used.
    carried: dict[Any, tuple[Value, Value]] = field(default_factory=dict)
    is_spoilt: bool = False  # Whether it took for fixed an older number that it then wrote.

    def undo(self) -> None:
        for place, value in reversed(self.before.items()):
            place.set(value)
        for storage, (first, _) in self.carried.items():
            storage.value = first


# An input's position, and one of its axes for that axis's length, or None for its own value.
Origin: TypeAlias = tuple[int, int | None]


@immutable
class Decision:
    """A scalar whose value Python was given, as a program of a call's sizes and numbers."""

    program: Program
    sources: tuple[Origin, ...]
    outcome: Any = None
    _confirmed: Lru[tuple[object, ...], bool] = field(default_factory=lambda: Lru(64), init=False)

    def outcome_for(self, inputs: Sequence[Any]) -> Data | None:
        given = [
            np.asarray(inputs[k]) if axis is None else np.asarray(inputs[k].shape[axis], np.int64)
            for k, axis in self.sources
        ]
        try:
            return interpret(self.program, given, max_steps=_MAX_DECIDING)[0]
        except Error:  # It takes too long, or these inputs would not come this way.
            return None

    def holds_for(self, inputs: Sequence[Any]) -> bool:
        key = tuple(
            [inputs[k].tobytes() if n is None else inputs[k].shape[n] for k, n in self.sources]
        )
        if (holds := self._confirmed.get(key)) is None:
            outcome = self.outcome_for(inputs)
            holds = outcome is not None and bool(outcome.tobytes() == self.outcome.tobytes())
            self._confirmed.put(key, holds)
        return holds


class Kind(NamedTuple):
    """All that a trace may know of its device, as its capabilities have it."""

    is_gpu: bool = False
    keeps_running: bool = False
    has_tensor_cores: bool = False

    @staticmethod
    def of(device: Device) -> Kind:
        able = device.capabilities
        return Kind(able.is_gpu, able.keeps_running, able.has_tensor_cores)


class Recording(Builder):
    fast_math = False  # Whether the code being traced runs inside a program that has that option.
    is_for_a_file = False  # A file has no form for a result whose type the program chooses.

    def __init__(self, speculates: bool, capture: Callable[[Any], Any], kind: Kind) -> None:
        super().__init__()
        # Calls a function as the traced code would: from its source, if that is how the code runs.
        self.call: Callable[..., Any] = operator.call
        self.speculates = speculates
        self.kind, self.born = kind, now()
        self.is_scheduled = False  # Whether the program is for that kind of device alone.
        self.compared: list[tuple[object, object]] = []  # The arrays that `is` was asked about.
        self.knows_layout = False  # Whether it may be only for inputs that are dense as these are.
        self.assumes_ddof = False  # Whether it called a method whose default differs in pandas.
        self.capture = capture  # Makes an input of an array that the function found by itself.
        self.facts = Facts()
        self.scopes = [Scope(0, self.body, runs_once=True)]
        self.order = 0  # How many derivatives will be taken of what is being traced.
        self.example: list[Data] = []  # The inputs of the call that is being traced.
        self.origins: dict[Value, Origin] = {}
        self.decisions: Mapping[Value, Decision] = {}
        self.births: dict[int, tuple[int, object]] = {}
        self.copied: dict[int, object] = {}  # Containers that a merge has made two of.
        self.lists: Mapping[int, Any] = {}  # What has taken the place of a list, by the list's id.
        self.guesses: set[object] = set()
        self.misguesses: Collection[object] = ()  # Of the earlier tries at this trace.
        self.selections: dict[Value, tuple[Value, Value]] = {}  # For x[mask], the mask and x.
        self.faults: list[Fault] = []
        self.guards: list[Guard] = []  # Besides those on what the function itself reads.

    def for_gpu(self) -> bool:
        """Whether to divide work as a GPU wants it. No result may depend on the answer."""
        self.is_scheduled = True
        return self.kind.is_gpu

    def may_wait(self) -> bool:
        """Whether a workgroup may wait for one that has started. No result may depend on it."""
        return self.for_gpu() and self.kind.keeps_running

    def add_input(self, name: str, example: Data, rank: int | None) -> Value:
        """The first `rank` axes get symbols for their lengths. A number has no `rank`."""
        shape, position = list(map(size, example.shape)), len(self.example)
        self.example.append(example)
        for k in range(rank or 0):
            length = Value(Type(I64), f"{name}.{k}")
            self._add_origin(length, (position, k), example.shape[k])
            self.facts.dimensions.add(length)
            shape[k] = size(length)
        self.body.params += (param := Value(Type(BY_DTYPE[example.dtype], tuple(shape)), name),)
        if rank is None:
            self._add_origin(param, (position, None), example)
        return param

    def _add_origin(self, value: Value, origin: Origin, number: Any) -> None:
        self.origins[value] = origin
        if value.element is I64 and self.speculates:
            self.facts.example[value] = int(number)

    def append(self, *args: Any, **keywords: Any) -> tuple[Value, ...]:
        if len(self.current.ops) >= MAX_STEPS:
            message = f"the program has more than {MAX_STEPS:,} steps in a row"
            fix = "keep what a long loop changes in arrays and numbers, so that it stays a loop."
            raise LimitError(Code.TOO_MANY_OPERATIONS, message, fix)
        return super().append(*args, **keywords)

    # Python's state.

    @property
    def is_conditional(self) -> bool:
        """Whether what is being traced may run any number of times."""
        return not all(scope.runs_once for scope in self.scopes)

    def birth(self, item: object) -> int:
        """An object that native code made at an unknown time counts as older than every branch."""
        return self.births.get(id(item), (0,))[0]

    def note_birth(self, item: Any, time: int | None = None) -> Any:
        self.births.setdefault(id(item), (now() if time is None else time, item))
        return item

    def assign(self, place: Place, value: Any) -> None:
        scope = self.scopes[-1]
        before = place.get()
        place.set(value)
        if place.born < scope.born:
            scope.before.setdefault(place, before)

    def guess(self, site: object) -> bool:
        """Whether to go ahead with something that may turn out not to suit the function."""
        self.guesses.add(site)
        return site not in self.misguesses

    def precedes(self, symbols: Iterable[Symbol], time: int) -> bool:
        return all(s.key[0] < time or s in self.origins or isinstance(s, Const) for s in symbols)

    @contextmanager
    def scope(self, condition: Value | None = None, is_loop: bool = False) -> Iterator[Scope]:
        """Record into a new region. Afterwards, Python's state is as it was before."""
        self.scopes.append(scope := Scope(now(), Region(), condition, is_loop))
        try:
            with self.inside(scope.region), self.facts.scope():
                yield scope
        finally:
            self.scopes.pop().undo()

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Forget what the block assumed, if it fails."""
        saved, known = self.facts.save(), (self.decisions, self.lists, self.location)
        try:
            yield
        except Exception as error:
            if isinstance(error, Error):
                error.at(self.location)
            else:
                vars(error).setdefault("vyre_location", self.location)
            self.facts.restore(saved)
            self.decisions, self.lists, self.location = known
            raise

    # Checks.

    def check(self, holds: Value, fault: Fault, *values: Value) -> None:
        if holds == TRUE:
            return
        self.faults.append(fault)
        super().check(holds, fault, *values)
        if holds == FALSE:
            raise Unreachable
        if not holds.shape:
            self.facts.learn_condition(holds, True)

    def compare(self, name: str, a: SizeLike, b: SizeLike) -> Value:
        """`lt`, `le` or `eq` of two sizes, as a constant if it is known."""
        a, b = self.facts.normal(a), self.facts.normal(b)
        gap, proves = b - a - (name == "lt"), self.facts.proves
        if proves(gap) and (name != "eq" or proves(-gap)):
            return TRUE
        if proves(-gap - 1) or (name == "eq" and proves(gap - 1)):
            return FALSE
        return self.map(name, self.scalar(a), self.scalar(b))

    def require(self, goals: Iterable[SizeLike], fault: Fault, *shown: SizeLike) -> None:
        """See to it that no size among `goals` is negative from here on."""
        for goal in goals:
            if not self.facts.assumes(goal):
                self.check(self.compare("le", 0, goal), fault, *map(self.scalar, shown))

    def require_equal(self, a: Size, b: Size, fault: Fault) -> None:
        if not self.facts.assumes_equal(a, b):
            self.check(self.compare("eq", a, b), fault, self.scalar(a), self.scalar(b))

    # Specialisation.

    def peek(self, value: Value) -> Decision | None:
        """What a scalar is in the example, if sizes and scalar arguments soon settle that."""
        if isinstance(value, Const):
            return Decision(Program("decide", Region(yields=(value,))), (), value.data)
        ops: set[Op] = set()
        pending = [value]
        while pending:
            if (op := pending.pop().op) and op not in ops:
                ops.add(op)
                pending += op.free_values()
        body = Region((), sorted(ops, key=lambda op: op.result.key), (value,))
        if any(op.regions for op in ops):
            body = without_dead_code(Program("decide", body), effects=()).body
        body.params = tuple(body.free_values())
        if not all(param in self.origins for param in body.params):
            return None
        decision = Decision(Program("decide", body), tuple(self.origins[v] for v in body.params))
        outcome = decision.outcome_for(self.example)
        return None if outcome is None else replace(decision, outcome=outcome)

    def specialise(self, value: Value) -> Any:
        """The Python number that `value` is. The trace will suit only calls where it is that."""
        decision = self.peek(value)
        if decision is None:
            reason = "depends on data or on a loop of the program"
            fix = "keep it in arithmetic, indices and conditions, or pass it as an argument."
            if self.order and value.element.is_float:
                reason = f"is being differentiated, or {reason}"
                fix = "compute with operators, and with the functions in docs/reference/numpy.md."
            raise NeedsValue(Code.BAD_TRACE, f"Python needs this value now, but it {reason}", fix)
        number = decision.outcome.item()
        if value.element is I64 and self._is_of_inputs(p.size_of(value)):
            if (gap := self.facts.normal(p.size_of(value) - number)) != 0:
                self.facts.equate(gap)
        elif decision.sources and not self._assumes_condition(value, number):
            self.decisions = {**self.decisions, value: decision}
        return number

    def _is_of_inputs(self, value: Size) -> bool:
        return value.symbols <= self.origins.keys()

    def _assumes_condition(self, condition: Value, holds: bool) -> bool:
        """A comparison of sizes can be kept true without fixing the sizes themselves."""
        op = condition.made_by(p.MAP)
        if op and op.attr.name == "not" and condition.element is BOOL:
            return self._assumes_condition(op.args[0], not holds)
        if not (op and op.attr.name in ("lt", "le", "eq") and op.args[0].element is I64):
            return False
        gap = self.facts.normal(p.size_of(op.args[0]) - p.size_of(op.args[1]))
        if not self._is_of_inputs(gap):
            return False
        if op.attr.name == "eq" and holds:
            return bool(self.specialise(self.scalar(gap)) == 0)
        facts = implied(condition, holds) or [gap * gap - 1]
        self.facts.assumed += tuple(map(self.facts.normal, facts))
        return True
