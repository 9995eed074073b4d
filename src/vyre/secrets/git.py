"""The lines that each commit of a repository added, as git itself reports them.

A repository's configuration can name programs: diff drivers, text converters, a file monitor, and
the transport that fetches a missing object. Only git's plumbing runs here, with those turned off.
"""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack
from tempfile import TemporaryFile
from typing import IO

from vyre.errors import Code, InputError
from vyre.secrets.documents import Document

_PORTION = 1 << 20
_GIT = "git", "--no-pager", "--no-replace-objects", "-c", "core.fsmonitor="
# A merge shows the lines that none of its parents has. --text defeats an attribute such as -diff.
_DIFF = (
    *("diff-tree", "--stdin", "--root", "-r", "-c", "-M", "--patch", "--unified=0", "--text"),
    *("--no-ext-diff", "--no-textconv", "--ignore-submodules", "--no-color", "--no-prefix"),
)
_SETTINGS = {"GIT_ALLOW_PROTOCOL": "none", "GIT_NO_LAZY_FETCH": "1", "GIT_OPTIONAL_LOCKS": "0"}
# In a hook these would lead to another repository than the one that was named.
_UNSET = "GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_DIFF_OPTS"


class _Patch:
    """`line` is the next line of the output, or the start of it if it is long."""

    def __init__(self, output: IO[bytes]) -> None:
        self._output = output
        self.line = output.readline(_PORTION)

    def rest(self) -> Iterator[bytes]:
        """The line in portions, after which the next one is current."""
        while self.line:
            portion, self.line = self.line, self._output.readline(_PORTION)
            yield portion
            if portion.endswith(b"\n"):
                return

    def skip(self) -> None:
        for _ in self.rest():
            pass

    def added(self, parents: int) -> Iterator[bytes]:
        """The run of added lines that starts here."""
        while self.line.startswith(b"+" * parents):
            self.line = self.line[parents:] or self._output.readline(_PORTION)
            yield from self.rest()


def _name(line: bytes) -> str:
    name = line.removeprefix(b"+++ ").removesuffix(b"\n").removesuffix(b"\t")
    if name.startswith(b'"'):  # It is quoted as in C.
        name = name[1:-1].decode("unicode_escape").encode("latin-1")
    return os.fsdecode(name)


def _documents(patch: _Patch) -> Iterator[Document]:
    commit, path, parents, number = "", "", 0, 0  # Outside a hunk, there are no parents.
    while line := patch.line:
        if line.startswith(b"@@"):
            marks, *ranges = line.split(b" ")
            parents = len(marks) - 1
            number = int(ranges[parents].partition(b",")[0])
        elif parents and line.startswith(b"+" * parents):
            breaks = 0

            def counted(chunks: Iterator[bytes]) -> Iterator[bytes]:
                nonlocal breaks
                for chunk in chunks:
                    breaks += chunk.endswith(b"\n")
                    yield chunk

            yield Document(chunks := counted(patch.added(parents)), path, commit, number)
            for _ in chunks:  # Whatever the reader has left.
                pass
            number += breaks
            continue
        elif parents and line[:1] in b" +-\\":
            number += not (b"-" in line[:parents] or line.startswith(b"\\"))
        else:
            parents = 0
            if line.startswith(b"+++ "):
                path = _name(line)
            elif len(word := line.strip()) in (40, 64) and word.isalnum():
                commit = word.decode()
        patch.skip()


def history(repository: str | os.PathLike[str]) -> Iterator[Document]:
    """A `Document` for each run of lines that a commit added, on any branch or tag, newest first.

    Paths are from the top of the repository. If git fails, an `InputError` follows what it gave.
    """
    name = os.fspath(repository)
    settings = {key: value for key, value in os.environ.items() if key not in _UNSET} | _SETTINGS

    def failed(reason: str) -> InputError:
        message = f"cannot read the history of {name!r}: {reason}"
        return InputError(Code.GIT_FAILED, message, "check that `git log` works there.")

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

        commits = start(("rev-list", "--all", "--"), subprocess.DEVNULL)
        patches = start(_DIFF, commits.stdout)
        assert commits.stdout and patches.stdout
        commits.stdout.close()
        yield from _documents(_Patch(patches.stdout))
        if commits.wait() | patches.wait():
            errors.seek(max(errors.seek(0, os.SEEK_END) - 1000, 0))
            said = errors.read().decode(errors="replace").strip().splitlines()
            raise failed(next((s for s in said if s.startswith("fatal")), "git failed"))
