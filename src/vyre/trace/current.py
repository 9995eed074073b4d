"""The recording of the program that is being traced. A kernel asks without loading the tracer."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from vyre.trace.recording import Recording

tracing: ContextVar[Recording | None] = ContextVar("vyre.tracing")


@contextmanager
def recording_into(recording: Recording | None) -> Iterator[None]:
    token = tracing.set(recording)
    try:
        yield
    finally:
        tracing.reset(token)


@contextmanager
def untraced() -> Iterator[None]:
    """Run the block now, even inside a program: for work on data that is known already."""
    if tracing.get(None) is None:  # Setting the variable would make every shortcut miss.
        yield
    else:
        with recording_into(None):
            yield
