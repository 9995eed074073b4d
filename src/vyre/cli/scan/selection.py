"""Which files of a folder to scan: grep's --include and --exclude, ripgrep's -g, and .gitignore."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

import re2

from vyre.cli.scan import wildmatch
from vyre.errors import Code, InputError, brief

_MAX_IGNORE_BYTES = 1 << 20
_MAX_ALTERNATIVES = 1000
_BRACES = re.compile(r"(?<!\\)\{([^{}]*)\}")
# Python's engine takes exponential time over a glob with many stars.
_OPTIONS = re2.Options()
_OPTIONS.encoding, _OPTIONS.max_mem = re2.Options.Encoding.LATIN1, 256 << 20
_OPTIONS.dot_nl, _OPTIONS.never_capture, _OPTIONS.log_errors = True, True, False


class _Glob(NamedTuple):
    regex: bytes
    is_negated: bool
    is_for_folders: bool


def _glob(line: str, is_strict: bool = False) -> _Glob | None:
    """A line of an ignore file. A comment gives None, and a mistake raises ValueError."""
    text = line.rstrip(" ")
    if (len(text) - len(text.rstrip("\\"))) % 2:  # The first of the spaces is escaped.
        text = line[: len(text) + 1]
    if line.startswith("#") or not (glob := text.removeprefix("!").removesuffix("/")):
        return None
    regex = wildmatch.regex(os.fsencode(glob), is_strict)
    return _Glob(regex, text.startswith("!"), text.endswith("/"))


class _Globs:
    """Neighbours of one sign are joined, so that a path needs few searches."""

    def __init__(self, globs: Sequence[_Glob]) -> None:
        self._runs: list[list[tuple[Any, bool]]] = [
            [
                (re2.compile(b"|".join(glob.regex for glob in run), _OPTIONS), is_negated)
                for is_negated, run in groupby(reversed(own), lambda glob: glob.is_negated)
            ]
            for own in ([glob for glob in globs if not glob.is_for_folders], globs)
        ]

    def name(self, path: str, is_folder: bool) -> bool | None:
        """Whether the last glob that matches `path` is a plain one, or None if none does."""
        encoded = os.fsencode(path)
        for regex, is_negated in self._runs[is_folder]:
            if regex.search(encoded):
                return not is_negated
        return None


def _alternatives(text: str) -> Iterator[str]:
    if braces := _BRACES.search(text):
        for choice in braces[1].split(","):
            yield from _alternatives(text[: braces.start()] + choice + text[braces.end() :])
    else:
        yield text


def _typed_globs(text: str) -> Iterator[_Glob]:
    try:
        alternatives = list(islice(_alternatives(text), _MAX_ALTERNATIVES + 1))
        if len(alternatives) > _MAX_ALTERNATIVES:
            raise ValueError(f"it has more than {_MAX_ALTERNATIVES:,} alternatives")
        for alternative in alternatives:
            if not (glob := _glob(alternative, is_strict=True)):
                raise ValueError("it can match no file")
            yield glob
    except (ValueError, RecursionError) as error:
        message = f"the glob {brief(text)} is not valid: {error}"
        fix = r"write it as in a .gitignore file, with \ before a character that is meant plainly."
        raise InputError(Code.BAD_GLOB, message, fix) from None


class _IgnoreFile(NamedTuple):
    globs: _Globs
    skipped: int  # A path as the walk spells it becomes one from the file's folder by losing so
    prefix: str  # many characters, and gaining these.


def _ignore_file(path: Path, skipped: int, prefix: str) -> Iterator[_IgnoreFile]:
    """Like git, it follows no link and passes over a line that it cannot understand."""
    if path.is_symlink() or not path.is_file():
        return
    with path.open("rb") as file:
        data = file.read(_MAX_IGNORE_BYTES + 1)
    if len(data) > _MAX_IGNORE_BYTES:
        raise OSError(0, f"it has more than {_MAX_IGNORE_BYTES:,} bytes", path)
    globs: list[_Glob] = []
    for line in data.decode("utf-8-sig", "surrogateescape").split("\n"):
        try:
            globs += filter(None, [_glob(line.removesuffix("\r"))])
        except ValueError:
            continue
    yield _IgnoreFile(_Globs(globs), skipped, prefix)


Ignored = tuple[_IgnoreFile, ...]  # The innermost comes last.


class Selection:
    """`given` has each option's name and its glob, in the order of the command line."""

    def __init__(self, given: Iterable[tuple[str, str]], heeds_git: bool) -> None:
        globs: list[_Glob] = []
        self._files: list[tuple[str, bool]] = []
        self._folders: list[str] = []
        self._heeds_git = heeds_git
        for option, text in given:
            if option == "glob":
                globs += _typed_globs(text)
            elif option == "exclude-dir":
                self._folders.append(text.rstrip("/"))
            else:
                self._files.append((text.replace("[^", "[!"), option == "include"))
        self._globs = _Globs(globs) if globs else None
        self._needs_a_glob = not all(glob.is_negated for glob in globs)
        self._here = os.path.join(os.getcwd(), "") if self._globs else ""

    def _grep_keeps(self, names: Sequence[str], is_folder: bool) -> bool:
        if is_folder:
            return not any(fnmatchcase(name, glob) for glob in self._folders for name in names)
        for glob, is_included in reversed(self._files):
            if any(fnmatchcase(name, glob) for name in names):
                return is_included
        return not (self._files and self._files[0][1])

    def keeps_named(self, path: str, is_folder: bool) -> bool:
        """Only grep's options bear on a path of the command line, and on any of its endings."""
        parts = path.rstrip("/").split("/")
        return self._grep_keeps(["/".join(parts[k:]) for k in range(len(parts))], is_folder)

    def keeps(self, path: str, is_folder: bool, ignored: Ignored) -> bool:
        name = path.rpartition("/")[2]
        if not self._grep_keeps([name], is_folder):
            return False
        if self._globs:
            from_here = os.path.normpath(path).removeprefix(self._here).lstrip("/")
            if (is_named := self._globs.name(from_here, is_folder)) is not None:
                return is_named
            if self._needs_a_glob and not is_folder:
                return False
        for globs, skipped, prefix in reversed(ignored):
            if (is_named := globs.name(prefix + path[skipped:], is_folder)) is not None:
                return not is_named
        return not (self._heeds_git and name == ".git")

    def entering(self, folder: str, outer: Ignored | None) -> tuple[Ignored, list[OSError]]:
        """The ignore files that hold in a folder, and the errors from those that cannot be read.

        `outer` has those of the folder above. It is None where a walk begins.
        """
        if not self._heeds_git:
            return (), []
        places = [(Path(folder), "")]
        if outer is None and not os.path.lexists(Path(folder, ".git")):
            real, above = Path(folder).resolve(), []
            for parent in real.parents:
                above.append((parent, f"{real.relative_to(parent)}/"))
                if os.path.lexists(parent / ".git"):
                    places += above
                    break
        ignored, errors = list(outer or ()), []
        for place, prefix in reversed(places):
            names = [".gitignore"]
            if os.path.lexists(place / ".git"):  # A repository heeds nothing outside it.
                ignored, names = [], [".git/info/exclude", *names]
            for name in names:
                try:
                    ignored += _ignore_file(place / name, len(os.path.join(folder, "")), prefix)
                except OSError as error:
                    errors.append(error)
        return tuple(ignored), errors
