"""Files that a library writes."""

from __future__ import annotations

from vyre.errors import ArtifactError, Code, InputError
from vyre.runtime import container


def write_file(name: str, data: bytes, code: Code) -> None:
    """Replace a file with all of `data`, or leave it as it was and raise an InputError."""
    try:
        container.write(name, data)
    except ArtifactError as error:
        raise InputError(code, error.message, error.fix) from None
