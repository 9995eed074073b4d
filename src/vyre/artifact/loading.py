"""Open a saved program, of any format."""

from __future__ import annotations

import json

from vyre.artifact import format_2
from vyre.artifact.artifact import Artifact
from vyre.artifact.records import Invalid, Record, entry
from vyre.errors import ArgumentError, Code, Error, TimeLimit, brief
from vyre.float_mode import in_default_mode
from vyre.runtime import container
from vyre.trace.current import untraced


def load(path: container.FilePath, trust_native: bool = False) -> Artifact:
    """Open a saved program. Its IR is verified, and is compiled here when it is first called.

    With `trust_native`, stored machine code is run instead if it suits this vyre and this device.
    Such code can do anything, so trust only a file that you would run as an executable.

    Stored code serves only its own artifact, and never enters the disk cache. A pickled artifact is
    loaded without trust. A file that cannot be used is an ArtifactError that names the cause.
    """
    if not isinstance(trust_native, bool):  # The string "no" must not mean yes.
        message = f"trust_native cannot be {brief(trust_native)}"
        raise ArgumentError(Code.ARGUMENT_TYPE, message, "use True or False.")
    name = container.file_name(path)
    return from_bytes(container.read(name), name, trust_native, optimise=True)


@in_default_mode
def from_bytes(
    data: bytes, name: str, trust_native: bool = False, optimise: bool = False
) -> Artifact:
    """`name` is what errors call the data. Without `optimise`, no other kernel is optimised."""
    version, parts = container.unpack(format_2.FORMAT, data, name)
    if parts:
        container.check_limit(f"the program in {name}", len(parts[0]), format_2.MAX_DOCUMENT_BYTES)
    try:
        document = _parse(entry(parts, 0, "a document"))
        if version == 1:
            from vyre.artifact.format_1 import Steps

            with untraced():
                return Steps(document, parts, data, trust_native, optimise)
        return format_2.decode(document, parts, trust_native, optimise)
    except Invalid as error:
        raise container.malformed(name, str(error)) from None
    except TimeLimit:
        raise
    except Error as error:
        raise container.malformed(name, error.message) from None
    except Exception as error:
        # Whatever the compiler makes of a program that no trace gives, the file is to blame.
        raise container.malformed(name, f"it makes no sense: {error!r}") from error


def _parse(text: bytes) -> Record:
    try:
        return Record(json.loads(text.decode()), "the document")
    except (ValueError, RecursionError) as error:
        raise Invalid(f"its document is not JSON ({error})") from None
