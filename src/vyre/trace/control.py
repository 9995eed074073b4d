"""Branches and loops of the program, whose bodies are Python functions that change any state.

A body is traced in a scope, which notes the places that it assigns and the arrays that it writes.
Those become the results of the operation. Neither function here changes anything if it fails, so
the caller can fall back on running the body as plain Python.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from vyre.array import primitives as p
from vyre.array.builder import FALSE, TRUE
from vyre.array.nodes import Const, Region, Type, Value, dependent
from vyre.array.sizes import Size, size
from vyre.errors import Code, CompileError, Error
from vyre.ir.types import BOOL, I64
from vyre.trace.conversions import size_of
from vyre.trace.current import current
from vyre.trace.memory import Storage
from vyre.trace.merging import DEAD, Merge, Path, Sample
from vyre.trace.mixed import Kind, Mixed
from vyre.trace.recording import Place, Scope, now
from vyre.trace.refusals import Misguess, Restart, Unmergeable, Unreachable
from vyre.trace.values import Traced, call, integer, is_number, traced

_MAX_PASSES = 12

# Says, at the end of a path, whether anything can still read a place.
Liveness = Callable[[Place], bool]


def _always(place: Place) -> bool:
    return True


def condition_of(item: Any) -> Value:
    """The truth of any value, as a bool scalar."""
    value: Value = traced(call(bool, item) if isinstance(item, Traced) else bool(item)).value
    return value


def is_recoverable(error: Exception) -> bool:
    """Whether running a body as plain Python might succeed where tracing it did not."""
    if isinstance(error, Misguess):
        return False
    return not isinstance(error, Error) or error.code not in (Code.INVALID_IR, Code.TOO_MANY_STEPS)


def conditional(error: Exception) -> Exception:
    """An exception from a path that may never be taken is not the function's own to catch."""
    if isinstance(error, CompileError) and not isinstance(
        error, ValueError | TypeError | IndexError
    ):
        return error
    message = error.message if isinstance(error, Error) else f"{type(error).__name__}: {error}"
    fix = error.fix if isinstance(error, Error) else "every path is traced, so each must be valid."
    place = error.location if isinstance(error, Error) else getattr(error, "vyre_location", None)
    return CompileError(getattr(error, "code", Code.BAD_TRACE), message, fix, place)


class _End:
    """The state at the end of a scope."""

    def __init__(self, scope: Scope, is_live: Liveness, is_reached: bool) -> None:
        self.region = scope.region
        self.samples: dict[Place, Sample] = {}
        self.versions: dict[Storage, Value] = {}
        self.stale: dict[Storage, CompileError] = {}
        for place in scope.before:
            if not isinstance(place.holder, Storage):
                self.samples[place] = Sample(place.get() if is_reached and is_live(place) else DEAD)
            elif place.key == "value":
                self.versions[place.holder] = place.holder.value
            elif place.holder.stale:
                self.stale[place.holder] = place.holder.stale


class _Side:
    """One side of a branch. It is sampled later, since the other side may assign more places."""

    def __init__(self, condition: Value, holds: bool, body: Callable[[], Any]) -> None:
        recording = current()
        self.is_reached, self.result = True, None
        with recording.scope(condition) as self.scope:
            recording.facts.learn_condition(condition, holds)
            try:
                self.result = body()
            except Unreachable:
                self.is_reached = False
            self.after = {place: place.get() for place in self.scope.before}

    @contextmanager
    def resumed(self, places: Collection[Place]) -> Iterator[Scope]:
        with current().scope() as scope:
            for place in places:
                current().assign(place, self.after[place] if place in self.after else place.get())
            yield scope


def branch(
    test: Any, then: Callable[[], Any], otherwise: Callable[[], Any], is_live: Liveness = _always
) -> Any:
    """Python's `then() if test else otherwise()`.

    If the two sides cannot be one program, and sizes and scalars decide the test, the program is
    specialised on it.
    """
    recording, condition = current(), condition_of(test)
    if not isinstance(condition, Const):
        try:
            return attempted(partial(_both, condition, (then, otherwise), is_live))
        except Exception as error:
            if not is_recoverable(error) or recording.peek(condition) is None:
                raise conditional(error) from error.__cause__
    return then() if recording.specialise(condition) else otherwise()


def attempted(run: Callable[[], Any]) -> Any:
    recording, location = current(), current().location
    with recording.attempt():
        while True:
            try:
                return run()
            except Restart as restart:
                if restart.born < recording.scopes[-1].born:
                    raise
                recording.location = location
                restart.prepare()


def _both(condition: Value, bodies: Sequence[Callable[[], Any]], is_live: Liveness) -> Any:
    recording, born, location = current(), now(), current().location
    sides = [_Side(condition, True, bodies[0]), _Side(condition, False, bodies[1])]
    recording.location = location
    places = {place: None for side in sides for place in side.after}
    for place in places:
        if isinstance(place.holder, Storage):
            place.holder.latest()
    outcome = Place({}, "return", born)
    ends = []
    for side in sides:
        with side.resumed(places) as scope:
            ends.append(end := _End(scope, is_live, side.is_reached))
            end.region = side.scope.region
            end.samples[outcome] = Sample(side.result if side.is_reached else DEAD)
    merge = Merge([end.samples for end in ends], born)
    if merge.is_retyped and recording.peek(condition):
        raise Unmergeable(Code.CONFLICTING_TYPES, "the types depend on the test", "specialise it.")
    written = list(ends[0].versions)
    for end in ends:
        with recording.inside(end.region):
            end.region.yields = (*merge.values(end.samples), *(end.versions[s] for s in written))
    types = (*merge.types(ends[0].samples), *(storage.value.type for storage in written))
    results = _choose(condition, types, [end.region for end in ends])
    _settle(merge, results, written, ends)
    if not any(side.is_reached for side in sides):
        raise Unreachable
    if not all(side.is_reached for side in sides):
        recording.facts.learn_condition(condition, sides[0].is_reached)
    return outcome.get()


def _choose(condition: Value, types: Sequence[Type], regions: Sequence[Region]) -> Sequence[Value]:
    """A little arithmetic on scalars is done on both sides, and needs no branch."""
    recording = current()
    ops = [op for region in regions for op in region.ops]
    is_cheap = len(ops) <= 8 and all(
        op.primitive in (p.CAST, p.IOTA) or (op.primitive is p.MAP and op.attr.code) for op in ops
    )
    if not is_cheap or any(op.result.shape for op in ops) or any(type.shape for type in types):
        return recording.append(p.COND, [condition], tuple(types), regions)
    recording.current.ops += ops

    def select(a: Value, b: Value) -> Value:
        if a == b or (a, b) == (TRUE, FALSE):
            return a if a == b else condition
        if (a, b) == (FALSE, TRUE):
            return recording.map("not", condition)
        if a == TRUE or b == FALSE:
            return (
                recording.map("or", condition, b)
                if a == TRUE
                else recording.map("and", condition, a)
            )
        return recording.map("select", condition, a, b)

    return list(map(select, regions[0].yields, regions[1].yields))


def _settle(
    merge: Merge, results: Sequence[Value], written: Sequence[Storage], ends: Sequence[_End]
) -> None:
    """Give the places and the storages what the operation has left in them."""
    count = len(results) - len(written)
    for storage, version in zip(written, results[count:], strict=True):
        storage.set("value", version)
    for end in ends:
        for storage, error in end.stale.items():
            storage.set("stale", error)
    for place, item in merge.rebuild(results[:count], branch).items():
        current().assign(place, item)


def loop(
    count: Size | None,
    test: Any,
    body: Callable[[Size], Any],
    changing: Collection[Place] = (),
    is_live: Liveness = _always,
    is_exact: bool = False,
) -> None:
    """Run `body(index)` up to `count` times, and only while `test`, and then its result, is true.

    The body is traced until what it leaves has the form that it started with. Naming the places
    that it is likely to be `changing` saves a pass. If `is_exact`, a number may not be rounded to
    fit the type that it has in later steps.
    """
    recording, entered, lists = current(), condition_of(test), current().lists

    def run() -> None:
        # A list that a loop which does not run would have changed stays as Python has it.
        if recording.lists is not lists and count is not None and _never_runs(count):
            recording.lists = lists
        else:
            _loop(count, entered, body, changing, is_live, is_exact)

    attempted(run)


def _never_runs(count: Size) -> bool:
    return not current().facts.assumes(count - 1) and current().facts.assumes(-count)


def _loop(
    count: Size | None,
    entered: Value,
    body: Callable[[Size], Any],
    changing: Collection[Place],
    is_live: Liveness,
    is_exact: bool,
) -> None:
    recording, born = current(), now()
    first = {place: Sample(place.get()) for place in changing if is_live(place)}
    paths: list[Path] = [{place: Sample(place.get(), varies=True) for place in first}]
    for _ in range(_MAX_PASSES):
        merge = _merged(first, paths, born)
        with recording.scope(is_loop=True) as scope:
            params = dependent([Type(BOOL), *merge.types(first)])
            index = Value(Type(I64), "index")
            recording.facts.learn(index)
            if count is not None:
                recording.facts.learn_index(index, count)
            for place, item in merge.rebuild(params[1:], branch).items():
                recording.assign(place, item)
            location, goes_on, is_reached = recording.location, condition_of(True), False
            with suppress(Unreachable):
                goes_on, is_reached = condition_of(body(size(index))), True
            recording.location = location
            end = _End(scope, is_live, is_reached)
        for place in end.samples:
            if place not in first:
                first[place] = Sample(place.get() if is_live(place) else DEAD)
            first[place].expect_lengths_of(end.samples[place])
        paths.append(end.samples)
        wider = _merged(first, paths, born)
        if is_exact and wider.is_rounded:
            message = "a number changes its type in this loop"
            raise Unmergeable(Code.CONFLICTING_TYPES, message, "start it with its later type.")
        # Not `merge` itself, since the body may have shown some of its lengths to be equal.
        if not scope.is_spoilt and wider.is_like(_merged(first, paths[:-1], born)):
            break
    else:
        message = "the variables of this loop change their types or lengths with every step"
        raise Unmergeable(Code.CONFLICTING_TYPES, message, "keep them in arrays of one shape.")
    # A loop that does not run leaves its numbers with the types that they had.
    if wider.is_converted and count is not None and _never_runs(count):
        return
    for storage, error in end.stale.items():
        if storage in scope.carried:
            raise error
    carried = scope.carried
    with recording.inside(scope.region):
        last = [goes_on, *merge.values(end.samples)]
    last += [end.versions.get(storage, param) for storage, (_, param) in carried.items()]
    params += tuple(param for _, param in carried.values())
    args = [entered, *merge.values(first), *(value for value, _ in carried.values())]
    is_counted = count is not None and entered == goes_on == TRUE
    scope.region.params = (index, *params[is_counted:])
    scope.region.yields = tuple(last[is_counted:])
    primitive = p.FOR if is_counted else p.WHILE
    results = recording.append(primitive, args[is_counted:], count, [scope.region])
    results = results[not is_counted :]
    count_merged = len(results) - len(carried)
    versions = dict(zip(carried, results[count_merged:], strict=True))
    written = [storage for storage in carried if storage in end.versions]
    _settle(merge, [*results[:count_merged], *(versions[s] for s in written)], written, [end])
    for place, sample in end.samples.items():  # After a step, a number has that step's type.
        if isinstance(x := place.get(), Mixed) and is_number(y := sample.item):
            has_run = entered == TRUE and (count is None or recording.facts.assumes(count - 1))
            if has_run and not isinstance(y, Mixed):
                recording.assign(place, x.options[x.form.kinds.index(Kind.of(y))])


def _merged(first: Path, paths: Sequence[Path], born: int) -> Merge:
    """A path that did not assign a place left there what was there at first."""
    return Merge([first, *({**first, **path} for path in paths)], born, first=1)


def repeat(count: Any, body: Callable[[Any], object]) -> None:
    """For the library: `for index in range(count)`, where the body changes only arrays."""

    def step(index: Size) -> bool:
        body(integer(index))
        return True

    loop(size_of(count), True, step)


def repeat_while(test: Callable[[], Any], body: Callable[[], object], limit: Any = None) -> None:
    """For the library: `while test()`, where the body changes only arrays."""

    def step(_: Size) -> Any:
        body()
        return test()

    loop(None if limit is None else size_of(limit), test(), step)
