"""Keep traces in the disk cache, so that a new process neither loads nor runs the tracer.

The key describes the function, all that it can reach, and the call. Within a process, a trace is
right for as long as its guards hold. So it is kept only if the description covers every guard.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from vyre.api import library_cache
from vyre.api.description import Description, plain_text
from vyre.api.library_cache import Foreign
from vyre.array.sizes import Symbol
from vyre.array.views import IndexMap
from vyre.dispatch import Arguments
from vyre.dispatch.arguments import ConstantForm, Form, TreeForm
from vyre.lower import stored
from vyre.runtime import cache
from vyre.trace.recording import Kind
from vyre.trace.results import Recipe
from vyre.trace.traces import Trace


class _Entry(NamedTuple):
    trace: Trace  # Without its guards.
    digest: str
    guards: list[int]  # Among the description's.
    library_guards: list[library_cache.Record]


def trace(program: object, arguments: Arguments, kind: Kind, run: Callable[[], Trace]) -> Trace:
    """What `run` gives, which traces the program for these arguments.

    The library's programs seldom speculate, so a trace of theirs is first tried at all sizes.
    """
    forms, repeats, sizes = _outline(arguments)

    def at_these_sizes() -> Trace:
        return _stored((program, forms, repeats, sizes, tuple(kind)), arguments, run)

    if not str(getattr(program, "__module__", "")).startswith("vyre."):
        return at_these_sizes()
    return _stored((program, forms, repeats, tuple(kind)), arguments, at_these_sizes)


def _stored(described: tuple[Any, ...], arguments: Arguments, run: Callable[[], Trace]) -> Trace:
    try:
        description = Description(*described)
    except (Foreign, RecursionError):
        return run()
    fresh: list[Trace] = []

    def make() -> _Entry:
        fresh.append(run())
        return _entry(fresh[0], description)

    try:
        key = f"trace {description.digest} {sys.flags.optimize} {stored.TOOLS}"
        entry = cache.fetch_object(key, make)
        if not fresh:
            guards = [description.guards[k] for k in entry.guards]
            # A module that has not been imported cannot have been changed.
            records = (each for each in entry.library_guards if each[0] in sys.modules)
            found = replace(entry.trace, guards=guards + library_cache.confirmed(records))
            stored.digests[found.program] = entry.digest
            if found.bound(arguments).is_suited():
                return found
    except Foreign:
        pass
    return fresh[0] if fresh else run()


def _form(form: Form, arguments: Arguments) -> tuple[Any, ...]:
    """Not a closure, which as a cycle would keep the caller's arrays after the call."""
    if isinstance(form, TreeForm):
        return "tree", *form.kind, *(_form(child, arguments) for child in form.children)
    if isinstance(form, ConstantForm):
        return "constant", arguments.constants[form.constant]
    return type(form).__name__, *form


def _outline(arguments: Arguments) -> tuple[Any, ...]:
    """A trace speculates on sizes and integers. With those in the key, history cannot matter."""
    given, views = arguments.given, arguments.views
    return (
        tuple(_form(form, arguments) for form in arguments.signature),
        tuple((k, first, given[k] is given[first]) for k, first in arguments.repeats.items()),
        tuple(
            views[k].shape if k in views else leaf if isinstance(leaf, int | np.integer) else None
            for k, leaf in enumerate(arguments.leaves)
        ),
    )


def _entry(trace: Trace, description: Description) -> _Entry:
    if trace.volatile or trace.captured or trace.assignments or trace.met:
        raise Foreign
    _check_plain((trace.result, trace.refills))
    numbers = {(id(g.holder), g.key, id(g.value)): k for k, g in enumerate(description.guards)}
    guards, records = [], []
    for guard in trace.guards:
        if (key := (id(guard.holder), guard.key, id(guard.value))) in numbers:
            guards.append(numbers[key])
        else:
            records.append(library_cache.record(guard))
    records = list(dict.fromkeys(records))
    return _Entry(replace(trace, guards=()), stored.digest(trace.program), guards, records)


def _check_plain(item: object) -> None:
    """A result such as a function must be this process's own."""
    if isinstance(item, Recipe | tuple | list):
        for part in vars(item).values() if isinstance(item, Recipe) else item:
            _check_plain(part)
    elif not isinstance(item, IndexMap | Symbol):
        plain_text(item)
