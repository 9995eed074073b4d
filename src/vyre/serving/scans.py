"""A scanner's jobs. A short text is a job of its program, and any other is a call of `scan`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from vyre.api.program import Program, program
from vyre.api.temporaries import zeros
from vyre.errors import ArgumentError, Code
from vyre.lower import Unsuited
from vyre.runtime.device import enters_devices
from vyre.scanner.hosting import as_text
from vyre.scanner.scanner import Scanner
from vyre.serving.collector import Collector
from vyre.serving.job import Job
from vyre.serving.routes import Posts, Routines
from vyre.trace.recording import Decision

# Beyond these, the scanner's own cache of states is worth more than a job without Python.
_MAX_TEXT_BYTES = _MAX_SCRATCH_WORDS = 1 << 16
_CACHE_WORDS = 1 << 12
_MAX_FORMS = 8


@cache
def _with_scratch(scan: Program) -> Program:
    """The scratch is a temporary, so that jobs share nothing and have no effects."""

    def scan_message(text: Any, capacity: Any, tables: Any) -> Any:
        scratch = zeros(1 if tables.words is None else tables.words, np.int32)
        rows, count = scan(text, capacity, tables, scratch)
        return rows[: count[0]].copy(), count

    return program(scan_message)


class _Form(NamedTuple):
    """A trace of that program. Its tables are many arrays, which are checked only once."""

    posts: Posts
    rest: tuple[Any, ...]  # The inputs after the text and the capacity.
    decisions: Sequence[Decision]


class Scans:
    def __init__(self, scanner: Scanner, collector: Collector) -> None:
        self._scanner, self._collector = scanner, collector
        self._forms: list[_Form] = []
        self._routines = None
        if collector.resident:
            self._scan = scanner.job(collector.device)
            self._tables = self._scan._with_cache(_CACHE_WORDS)
            if (self._tables.words or 0) <= _MAX_SCRATCH_WORDS:
                self._routines = Routines(_with_scratch(self._scan.program), collector)

    def entry(self, job: Job, args: Sequence[Any], priority: int, limit: int) -> None:
        if len(args) != 1:
            message = f"a scanner takes one text, and was given {len(args)} arguments"
            raise ArgumentError(Code.ARGUMENT_COUNT, message, "submit a job for each text.")
        text = as_text("data", args[0])
        if not (self._routines and type(text) is np.ndarray and 0 < len(text) <= _MAX_TEXT_BYTES):
            job._finish = itemgetter(0)
            self._collector.call(job, lambda: [self._scanner.scan(text)], priority, limit)
            return
        if type(args[0]) is not bytes:  # The result may need it after the job has ended.
            text = text.copy()
        job._finish, job._wants_host = partial(self._matches, text), True
        first = text, np.int64(self._scan.capacity(len(text)))
        if not any(self._post(form, job, first, priority, limit) for form in self._forms):
            self._forms = [form := self._form(*first), *self._forms][:_MAX_FORMS]
            self._post(form, job, first, priority, limit)

    def _post(self, form: _Form, job: Job, first: Any, priority: int, limit: int) -> bool:
        posts, inputs = form.posts, first + form.rest
        if form.decisions and not all(each.holds_for(inputs) for each in form.decisions):
            return False
        try:
            return posts.resident(job, inputs, priority, limit) or posts.as_call(
                job, inputs, priority, limit
            )
        except Unsuited:
            return False

    def _form(self, text: Any, capacity: Any) -> _Form:
        assert self._routines
        checked = self._routines.check((text, int(capacity), self._tables))
        call, posts = checked.prepared.call, self._routines.posts_for(checked)
        return _Form(posts, tuple(call.inputs[2:]), call.trace.decisions)

    def _matches(self, text: Any, outputs: list[Any]) -> Any:
        found = self._scan.matches(*outputs)
        return self._scan_again(text) if found is None else found

    @enters_devices
    def _scan_again(self, text: Any) -> Any:
        """It had more hits than there was room for. The scanner makes more room for later texts."""
        with self._collector.device:
            return self._scanner.scan(text)
