"""The recording of the program that is being traced. A kernel asks without loading the tracer."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from vyre.errors import Code, CompileError

if TYPE_CHECKING:
    from vyre.trace.recording import Recording

tracing: ContextVar[Recording | None] = ContextVar("vyre.tracing")


def current() -> Recording:
    if recording := tracing.get(None):
        return recording
    raise leaked()


def leaked() -> CompileError:
    message = "this value belongs to a program that is not being traced"
    return CompileError(Code.BAD_TRACE, message, "return it from that program instead.")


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
