"""For near_duplicates.py: listing a folder, and behaving well in a shell."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

import vyre as vy

Errors = dict[Path, str]  # Why each of some paths could not be read.


def files_in(folder: Path, errors: Errors) -> list[Path]:
    """The regular files below it. A link is no file of its own, and a pipe could block."""
    found, pending = [], [folder]
    while pending:
        try:
            for entry in list(os.scandir(folder := pending.pop())):
                if entry.is_dir(follow_symlinks=False):
                    pending.append(Path(entry))
                elif entry.is_file(follow_symlinks=False):
                    found.append(Path(entry))
        except OSError as error:
            errors[folder] = error.strerror
    return sorted(found)


def printable(text: object) -> str:
    decoded = os.fsencode(str(text)).decode(errors="backslashreplace")
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in decoded)


def report(errors: Errors) -> int:
    for path, reason in sorted(errors.items()):
        print(printable(f"{path} was left out: {reason}"), file=sys.stderr)
    return 2 if errors else 0


def run(main: Callable[[], int]) -> None:
    if sys.stdout:
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
    except vy.Error as error:
        sys.exit(str(error))
    except OSError as error:
        # Python would try again, as it exits, to write what it could not.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        sys.exit(141 if isinstance(error, BrokenPipeError) else printable(error))
