"""Write a file so that, whatever happens, it holds either all the new bytes or the old ones.

They go to a partial file beside it, which is then renamed. A process that is killed leaves that
behind, so each process clears a folder of them before it first writes there. It cannot tell which
are still in use, and need not: a writer whose partial file has gone starts again.
"""

from __future__ import annotations

import os
import re
import stat
from contextlib import suppress
from functools import lru_cache

_PARTIAL = re.compile(r"\.vyre-[0-9a-f]{16}\.tmp")


def replace(target: str, data: bytes, is_kept: bool) -> None:
    """A file that `is_kept` keeps its mode and survives a loss of power. A cache's is private."""
    _clear(os.path.dirname(target) or os.curdir, os.getpid())
    while not _attempt(target, data, is_kept):
        pass


@lru_cache(1024)
def _clear(folder: str, process: int) -> None:
    with suppress(OSError):
        for name in filter(_PARTIAL.fullmatch, os.listdir(folder)):
            with suppress(OSError):
                os.unlink(os.path.join(folder, name))


def _attempt(target: str, data: bytes, is_kept: bool) -> bool:
    partial = os.path.join(os.path.dirname(target), f".vyre-{os.urandom(8).hex()}.tmp")
    is_made, mode = False, 0o666 if is_kept and not os.path.exists(target) else 0o600
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            is_made = True
            if is_kept:
                with suppress(OSError):  # There may be no old file, or no modes on this disk.
                    os.chmod(partial, stat.S_IMODE(os.stat(target).st_mode))
            file.write(data)
            if is_kept:
                file.flush()
                os.fsync(file.fileno())
        os.replace(partial, target)
    except OSError:
        if is_made and not os.path.lexists(partial):
            return False
        raise
    finally:
        with suppress(OSError):
            os.unlink(partial)
    return True
