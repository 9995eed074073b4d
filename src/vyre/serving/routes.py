"""From the arguments of a job to its place in a ring.

A job is a call in three parts. Its arguments are checked on the thread that submits it, by the same
code as a direct call's. A worker runs the routine. Whoever asks for the result then makes it of the
routine's outputs.

A program that changes its own state cannot be split so, since it must see what the job before it
has left. Its jobs are whole calls, which take turns.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple, Protocol
from weakref import WeakKeyDictionary

from vyre.api.program import Program
from vyre.api.program_shortcut import ProgramShortcut, Writer
from vyre.api.staged import Prepared
from vyre.artifact.artifact import Artifact
from vyre.artifact.format_2 import Traces
from vyre.devices.cpu.native.ring_records import NO_LIMIT
from vyre.dispatch import Cache
from vyre.dispatch.cache import Version
from vyre.dispatch.generated import Scope
from vyre.errors import ArgumentError, Code
from vyre.lower import Unsuited
from vyre.lower.compiled import Loaded
from vyre.runtime.device import Array, enters_devices
from vyre.runtime.lru import Lru
from vyre.runtime.serving import Post
from vyre.serving.batches import can_share
from vyre.serving.collector import Collector
from vyre.serving.job import Job
from vyre.trace.traces import Trace

_TEXT = """
constant = {constant}

def entry(job, args, priority, limit, keywords=()):
    try:
        is_known = {tests}
    except (ValueError, KeyError):
        is_known = False
    if is_known:
        job._finish = {finish}
        {written}
        try:
            if {posting}:
                return {watch}
        except Unsuited:
            pass
    fallback(job, args, priority, limit)
"""


class Route(Protocol):
    @property
    def entry(self) -> Callable[[Job, Sequence[Any], int, int], object]:
        """Takes a job, its arguments, its priority, and the nanoseconds that it may take."""


class Posts(NamedTuple):
    """The ways to post one routine."""

    resident: Post
    as_call: Post


class _Checked(NamedTuple):
    prepared: Prepared
    finish: Callable[[Any], Any] | None  # Makes the caller's result of the trace's.
    loaded: Loaded
    turns: int  # How many jobs had changed the programs' state by then.

    def result(self, outputs: Sequence[Any]) -> Any:
        call = self.prepared.call
        made = call.trace.finish(call.run(outputs))
        return self.finish(made) if self.finish else made


def _never(*_: object) -> bool:
    return False


def _run_and_wait(loaded: Loaded, inputs: Sequence[Any]) -> list[Any]:
    """Or the next job would get this one's fault."""
    outputs = loaded.run(inputs)
    loaded.device.synchronize()
    return outputs


def _written_leaves(trace: Trace) -> list[int]:
    return [trace.takes[k] for k in trace.program.writes]


class Method:
    def __init__(self, program: Program, instance: object, collector: Collector) -> None:
        self._cache, self._instance = Routines(program, collector, is_method=True).cache, instance

    def entry(self, job: Job, args: Sequence[Any], priority: int, limit: int) -> None:
        self._cache.entry(job, (self._instance, *args), priority, limit)


class Routines:
    def __init__(
        self, served: Program | Artifact, collector: Collector, is_method: bool = False
    ) -> None:
        self._served, self._collector, self._is_method = served, collector, is_method
        self.cache: Cache[None] = Cache(self._accept)
        self._posts: Lru[Loaded, Posts] = Lru(64)
        self._known: WeakKeyDictionary[Version[Any], dict[Hashable, Any]] = WeakKeyDictionary()
        self._takes_turns = False

    @enters_devices
    def check(self, args: Sequence[Any]) -> _Checked:
        served, collector, device = self._served, self._collector, self._collector.device
        with device, collector.state:
            turns = collector.turns
            if isinstance(served, Program):
                prepared, finish = served._staged.prepare(args, {}), None
            else:
                _, prepared, finish = served._checked(args)
        call, compiled, _ = prepared
        if call.device is not device:
            message = (
                f"the server runs on {device.name}, and the job has arrays on {call.device.name}"
            )
            fix = f"open the server inside `with vy.device({call.device.name!r}):`."
            raise ArgumentError(Code.WRONG_DEVICE, message, fix)
        return _Checked(prepared, finish, compiled.loaded(call.inputs, device), turns)

    def _changes_state(self, trace: Trace) -> bool:
        """Whether it changes anything but the elements of the arrays that the job is given."""
        given = 0 if self._is_method else len(trace.takes)
        captured = {k for k, _ in trace.shared}
        is_writing = any(k >= given or k in captured for k in trace.program.writes)
        return bool(is_writing or trace.assignments or trace.refills)

    def _take_turn(self, args: Sequence[Any], early: _Checked | None) -> list[Any]:
        collector = self._collector
        checked = early if early and early.turns == collector.turns else self.check(args)
        outputs = _run_and_wait(checked.loaded, checked.prepared.call.inputs)
        with collector.state:
            collector.turns += 1
            return [checked.result(outputs)]

    def _accept(self, job: Job, args: Sequence[Any], priority: int, limit: int) -> None:
        checked = None if self._takes_turns else self.check(args)
        if not checked or self._changes_state(checked.prepared.call.trace):
            self._takes_turns, job._finish, collector = True, itemgetter(0), self._collector
            turn = partial(self._take_turn, args, checked)
            collector.call(job, turn, priority, limit, collector.in_turn)
            return
        call, _, version = prepared = checked.prepared
        inputs, posts = tuple(call.inputs), self.posts_for(checked)
        job._finish = checked.result  # It holds the call, and so keeps the inputs alive.
        if written := [call.arguments.given[k] for k in _written_leaves(call.trace)]:
            job._written = [*map(id, (*written, *call.arguments.containers))]
        if not (is_resident := posts.resident(job, inputs, priority, limit)):
            posts.as_call(job, inputs, priority, limit)
        if self._has_late_effects(prepared):
            job.done()
        # Older artifacts translate their arguments, so a trace's tests would not recognise them.
        if version and isinstance(self._served, Program | Traces):
            is_native = is_resident and not (self._collector.copies or call.trace.decisions)
            write = partial(self._write, prepared, posts, len(args), is_native)
            known, form = self._known.setdefault(version, {}), (len(args), is_native)
            if shortcut := ProgramShortcut.kept(known, call, version.guards, form, write):
                self.cache.remember(shortcut)

    def _has_late_effects(self, prepared: Prepared) -> bool:
        """Whether making the result changes the arguments, so that it cannot wait to be asked."""
        return self._collector.copies and bool(prepared.call.trace.program.writes)

    def _write(
        self, prepared: Prepared, posts: Posts, count: int, is_native: bool, writer: Writer
    ) -> tuple[str, Scope]:
        assert prepared.version
        posting = "post(job, inputs, priority, limit)"
        if is_native:
            writer.read_natively = prepared.call.trace.takes
        else:
            posting += " or as_call(job, inputs, priority, limit)"
        tests = writer.recognition(prepared.version.guards, count, {}, None)
        watch = "job.done()" * self._has_late_effects(prepared)
        writer.scope.names.update(post=posts.resident, as_call=posts.as_call)
        finish, constant = f"lambda outputs: {writer.returned()}", "None"
        # One that needs nothing of the arguments is made only once.
        if not re.search(r"\b(inputs|[agt]\d+)\b", finish):
            finish, constant = "constant", finish
        written = ""
        if names := [*map(writer.leaf, _written_leaves(prepared.call.trace))]:
            names += re.findall(r"\b(t\d+) :=", tests)
            written = f"job._written = [{', '.join(f'id({name})' for name in names)}]"
        text = _TEXT.format(
            tests=tests,
            finish=finish,
            constant=constant,
            posting=posting,
            watch=watch,
            written=written,
        )
        return text, writer.scope

    @enters_devices
    def posts_for(self, checked: _Checked) -> Posts:
        loaded, program = checked.loaded, checked.prepared.compiled.program
        if posts := self._posts.get(loaded):
            return posts
        collector, (routine, executables, _) = self._collector, loaded._parts
        batches = collector.batches if collector.batches and can_share(routine) else None

        def check(inputs: Sequence[Any]) -> None:
            if program.bind(inputs) is None:
                raise Unsuited.of(program.name)

        def as_call(job: Job, inputs: tuple[Any, ...], priority: int, limit: int) -> bool:
            check(inputs)
            # A job's timeout must not stop other jobs, nor depend on them.
            if Array in map(type, inputs):
                return collector.call(job, partial(_run_and_wait, loaded, inputs), priority, limit)
            if batches and limit == NO_LIMIT:
                return collector.call(job, batches.call(loaded, inputs), priority, limit)
            return collector.call(job, partial(loaded.run, inputs), priority, limit)

        resident = collector.resident
        post = resident and resident.admit(routine, executables, check, as_call)
        self._posts.put(loaded, posts := Posts(post or _never, as_call))
        return posts
