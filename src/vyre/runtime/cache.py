"""A bounded disk cache of compiled code.

An entry is a file that is renamed into place and starts with a checksum of its key and contents,
so processes need no lock. Any failure to read or write costs a recompile and nothing more.
"""

from __future__ import annotations

import hashlib
import os
import pickle
import re
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from vyre.forks import new_lock
from vyre.runtime import replacing

T = TypeVar("T")

MAX_BYTES = 256 << 20
MAX_ENTRIES = 4096

# Entries are spread over this many prefixes, each with its share of the limits, so that a write
# looks at few files.
_SHARDS = 16
# Only files with such names are ever deleted: the folder may hold others.
_OWN_NAME = re.compile(r"[0-9a-f]{64}\.vyre-cache")

# Threads that want the same entry wait for the first, and then read what it has built.
_fetching: WeakValueDictionary[str, Any] = WeakValueDictionary()

# The entries that came with the artifact that is running, by name, if its user trusts them.
supplied: ContextVar[Mapping[str, bytes]] = ContextVar("vyre.supplied")


def folder() -> Path:
    if chosen := os.environ.get("VYRE_CACHE_DIR"):
        return Path(os.path.expanduser(chosen))
    import platformdirs

    return platformdirs.user_cache_path("vyre")


def source_digest(package: Path) -> str:
    """Sizes and times would not do: reproducible builds give every version the same times."""
    digest, folders = hashlib.sha256(), [""]
    for inner in folders:
        with suppress(OSError):
            for name in sorted(os.listdir(f"{package}{inner}")):
                if name.endswith(".py"):
                    text = _source(f"{package}{inner}/{name}")
                    digest.update(os.fsencode(f"{inner}/{name} {len(text)}\n") + text)
                elif name.isidentifier() and name != "__pycache__":
                    folders.append(f"{inner}/{name}")
    return digest.hexdigest()


def _source(path: str) -> bytes:
    """Every process reads hundreds, and `open` would double the system calls."""
    text = b""
    with suppress(OSError):  # An editor's lock file is a link to nothing.
        file = os.open(path, os.O_RDONLY)
        try:
            while part := os.read(file, 1 << 16):
                text += part
        finally:
            os.close(file)
    return text


@cache
def _compiler_identity() -> str:
    """The version covers an install without sources, and one that is upgraded while it runs."""
    return f"{sys.modules['vyre'].__version__} {source_digest(Path(__file__).parents[1])}"


def name_of(key: str) -> str:
    """Differs between versions of the compiler, so that none runs another's code."""
    return hashlib.sha256(f"{_compiler_identity()}\n{key}".encode()).hexdigest()


def trusted(key: str) -> bytes | None:
    """The supplied entry for `key`. It is for that artifact alone, so no cache may keep it."""
    entries = supplied.get(None)
    return entries.get(name_of(key)) if entries else None


def holds(key: str) -> bool:
    """Only a hint: the entry may be damaged, or be gone by the time that it is fetched."""
    try:
        return bool(trusted(key)) or _path(name_of(key)).exists()
    except (OSError, RuntimeError):
        return False


def _path(name: str) -> Path:
    return folder() / f"{name}.vyre-cache"


def fetch(key: str, build: Callable[[], bytes]) -> bytes:
    """What `build` returned for `key` in any process, or else what it returns now."""
    name = name_of(key)
    with _fetching.setdefault(name, new_lock()):
        return _fetch(name, build)


def fetch_object(key: str, make: Callable[[], T]) -> T:
    """The same for an object. A cache of machine code is trusted as much as a pickle must be."""
    made: list[T] = []

    def build() -> bytes:
        made.append(make())
        return pickle.dumps(made[0], pickle.HIGHEST_PROTOCOL)

    try:
        stored = fetch(key, build)
    except RecursionError:  # It is too deep to pickle.
        if not made:
            raise
    return made[0] if made else pickle.loads(stored)


def _fetch(name: str, build: Callable[[], bytes]) -> bytes:
    try:
        path = _path(name)
    except (OSError, RuntimeError):  # This user has no home.
        return build()
    with suppress(OSError):
        stored = _read(path)
        if stored[:32] == _checksum(name, contents := stored[32:]):
            with suppress(OSError):
                os.utime(path)
            return contents
    contents = build()
    stored = _checksum(name, contents) + contents
    if len(stored) <= MAX_BYTES // _SHARDS:
        with suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            replacing.replace(str(path), stored, is_kept=False)
            _trim(path)
    return contents


def _read(path: Path) -> bytes:
    """Entries are machine code, so one that another user left in a shared folder is not used."""
    with path.open("rb") as file:
        if os.name == "posix" and os.fstat(file.fileno()).st_uid not in (0, os.geteuid()):
            return b""
        return file.read()


def _checksum(name: str, contents: bytes) -> bytes:
    digest = hashlib.sha256(name.encode())
    digest.update(contents)
    return digest.digest()


def _trim(newest: Path) -> None:
    """Delete the least recently used entries of `newest`'s shard until it is within its share."""
    # Making a Path of each name would take longer than asking the system about it.
    parent, own, entries = f"{newest.parent}{os.sep}", newest.name, []
    for name in os.listdir(parent):
        if name[0] == own[0] and _OWN_NAME.fullmatch(name):
            with suppress(FileNotFoundError):
                stat = os.stat(parent + name)
                # Clocks differ between machines that share a folder, so `newest` may look old.
                entries.append((name == own, stat.st_mtime_ns, stat.st_size, name))
    total = 0
    for count, (_, _, size, name) in enumerate(sorted(entries, reverse=True), 1):
        total += size
        if total > MAX_BYTES // _SHARDS or count > MAX_ENTRIES // _SHARDS:
            (newest.parent / name).unlink(missing_ok=True)
