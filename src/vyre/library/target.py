"""What a program is being traced for. Asking does not load the tracer."""

from __future__ import annotations

from vyre.trace.current import tracing


def is_tracing() -> bool:
    """Whether the caller is inside a program."""
    return tracing.get(None) is not None


def for_gpu() -> bool:
    """Whether the program being traced wants very many small invocations, not a few long ones."""
    recording = tracing.get(None)
    return bool(recording and recording.for_gpu())


def may_wait() -> bool:
    """Whether the program being traced is for a device with `Capabilities.keeps_running`."""
    recording = tracing.get(None)
    return bool(recording and recording.may_wait())
