"""Errors and warnings, which must neither join the output nor end the command."""

import sys


def complain(message: str) -> None:
    try:
        if sys.stderr:  # It may have been closed, and print would then use standard output.
            print(message, file=sys.stderr, flush=True)
    except OSError:
        sys.stderr = None  # Python would try again as it exits, and change the status.
