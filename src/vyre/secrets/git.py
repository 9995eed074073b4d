"""The files that each commit of a repository changed, and the lines that it added to them.

A file is searched whole, since a new line may be part of a longer secret, or need an old keyword.

A repository's configuration can name programs: diff drivers, text converters, a file monitor, and
the transport that fetches a missing object. Only git's plumbing runs here, with those turned off.
"""

from __future__ import annotations

import codecs
import os
import subprocess
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from vyre.errors import Code, InputError
from vyre.secrets.documents import Document

_PORTION = 1 << 20
_GIT = "git", "--no-pager", "--no-replace-objects", "-c", "core.fsmonitor="
# A merge shows the lines that none of its parents has. --text defeats an attribute such as -diff.
_DIFF = (
    *("diff-tree", "--stdin", "--root", "-r", "-c", "-M", "--patch", "--unified=0", "--text"),
    *("--no-ext-diff", "--no-textconv", "--ignore-submodules", "--no-color", "--no-prefix"),
    *("--raw", "--no-abbrev", "--combined-all-paths"),
)
# Only the newest stash has a ref, and the others are in its log.
_STASHES = "rev-list", "--walk-reflogs", "--ignore-missing", "refs/stash", "--"
_SETTINGS = {"GIT_ALLOW_PROTOCOL": "none", "GIT_NO_LAZY_FETCH": "1", "GIT_OPTIONAL_LOCKS": "0"}
# In a hook these would lead to another repository than the one that was named.
_UNSET = "GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_DIFF_OPTS"
_NO_FILE = b"000000", b"160000"  # The modes of what was deleted, and of a submodule.
# UTF-32's mark begins with UTF-16's, so it comes first.
_WIDE = {
    (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE): "utf-32",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "utf-16",
}


class _Change(NamedTuple):
    commit: str
    blob: bytes
    old_paths: tuple[str, ...]
    added: list[range] | None


def _heads(output: IO[bytes]) -> Iterator[bytes]:
    """Each line, or the start of it if it is long."""
    while line := output.readline(_PORTION):
        yield line
        while line and not line.endswith(b"\n"):
            line = output.readline(_PORTION)


def _name(name: bytes) -> str:
    name = name.removesuffix(b"\n").removesuffix(b"\t")
    if name.startswith(b'"'):  # It is quoted as in C.
        name = name[1:-1].decode("unicode_escape").encode("latin-1")
    return os.fsdecode(name)


def _changes(output: IO[bytes]) -> Iterator[tuple[str, _Change]]:
    """Git gives a commit's id, then a line for each of its files, and then their patches."""
    files: dict[str, _Change] = {}
    commit, path, parents, number = "", "", 0, 0  # Outside a hunk, there are no parents.
    for line in _heads(output):
        if line.startswith(b"@@"):
            marks, *ranges = line.split(b" ")
            parents = len(marks) - 1
            number = int(ranges[parents].partition(b",")[0])
        elif parents and line.startswith(b"+" * parents):
            if path in files and (added := files[path].added) is not None:
                start = added.pop().start if added and added[-1].stop == number else number
                added.append(range(start, number + 1))
            number += 1
        elif parents and line[:1] in b" +-\\":
            number += not (b"-" in line[:parents] or line.startswith(b"\\"))
        else:
            parents = 0
            if line.startswith(b":"):
                record, *names = line.split(b"\t")
                *old_paths, path = map(_name, names)
                *fields, blob, _ = record.split()
                if fields[len(fields) // 2] not in _NO_FILE:
                    files[path] = _Change(commit, blob, tuple(old_paths), [])
            elif line.startswith(heading := b"+++ ") or line.startswith(
                heading := b"diff --combined "
            ):
                path = _name(line.removeprefix(heading))
            elif line.startswith(b"Binary files") and path in files:  # Merges ignore --text.
                files[path] = files[path]._replace(added=None)
            elif len(word := line.strip()) in (40, 64) and word.isalnum():
                yield from files.items()
                commit, files = word.decode(), {}
    yield from files.items()


def _blob(objects: subprocess.Popen[bytes], name: bytes) -> Iterator[bytes]:
    """Read it to its end before asking for another."""
    assert objects.stdin and objects.stdout
    os.write(objects.stdin.fileno(), name + b"\n")
    size = objects.stdout.readline().rpartition(b" blob ")[2].strip()
    left = int(size) if size.isdigit() else -1
    while left > 0 and (portion := objects.stdout.read(min(left, _PORTION))):
        left -= len(portion)
        yield portion
    if left or objects.stdout.read(1) != b"\n":
        raise EOFError


def _documents(patches: IO[bytes], objects: subprocess.Popen[bytes]) -> Iterator[Document]:
    is_cut = False

    def portions(blob: bytes) -> Iterator[bytes]:
        nonlocal is_cut
        try:
            yield from _blob(objects, blob)
        except (EOFError, BrokenPipeError):
            is_cut = True

    for path, (commit, blob, old_paths, added) in _changes(patches):
        if added == [] and not old_paths:
            continue
        head = next(rest := portions(blob), b"")
        chunks = chain([head.removeprefix(codecs.BOM_UTF8)], rest)
        yield Document(chunks, path, commit, added=added, old_paths=old_paths)
        deque(rest, 0)  # Whatever the reader has left.
        if encoding := next((name for marks, name in _WIDE.items() if head.startswith(marks)), ""):
            # Its bytes come first, for any ASCII that was appended. Git's lines are not its text's.
            texts = codecs.iterdecode(rest := portions(blob), encoding, "replace")
            lines = added if added == [] else None
            yield Document(map(str.encode, texts), path, commit, added=lines, old_paths=old_paths)
            deque(rest, 0)
    if is_cut:
        raise EOFError


def history(repository: str | os.PathLike[str]) -> Iterator[Document]:
    """A `Document` for each file that a commit added to or moved, on any branch, tag or stash.

    Paths are from the top of the repository. If git fails, or the clone is shallow, an
    `InputError` follows what there was.
    """
    name = os.fspath(repository)
    settings = {key: value for key, value in os.environ.items() if key not in _UNSET} | _SETTINGS

    def failed(reason: str, fix: str = "check that `git log` works there.") -> InputError:
        message = f"cannot read the history of {name!r}: {reason}"
        return InputError(Code.GIT_FAILED, message, fix)

    with ExitStack() as stack:
        errors = stack.enter_context(TemporaryFile())

        def start(
            words: tuple[str, ...], source: IO[bytes] | int | None
        ) -> subprocess.Popen[bytes]:
            command = [*_GIT, "-C", name, *words]
            try:
                process = subprocess.Popen(
                    command, stdin=source, stdout=subprocess.PIPE, stderr=errors, env=settings
                )
            except OSError as error:
                raise failed(f"git cannot be run: {error.strerror}") from None
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        stashes = start(_STASHES, subprocess.DEVNULL)
        commits = start(("rev-list", "--all", "--stdin", "--"), stashes.stdout)
        patches = start(_DIFF, commits.stdout)
        assert commits.stdout and patches.stdout
        commits.stdout.close()
        try:
            objects = start(("cat-file", "--batch"), subprocess.PIPE)
            yield from _documents(patches.stdout, objects)
        except EOFError:
            raise failed("a file of one of its commits is missing or damaged") from None
        if stashes.wait() | commits.wait() | patches.wait():
            errors.seek(max(errors.seek(0, os.SEEK_END) - 1000, 0))
            said = errors.read().decode(errors="replace").strip().splitlines()
            raise failed(next((s for s in said if s.startswith("fatal")), "git failed"))
        shallow = start(("rev-parse", "--is-shallow-repository"), subprocess.DEVNULL)
        if shallow.communicate()[0].strip() == b"true":
            reason = "it is a shallow clone, so its older commits were not searched"
            raise failed(reason, "run `git fetch --unshallow`, or scan its files without --git.")
