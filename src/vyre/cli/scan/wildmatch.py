"""A glob of git's as a regular expression for RE2. As in git, names are bytes."""

from __future__ import annotations

import re
import string

_GRAPH = string.ascii_letters + string.digits + string.punctuation
_CLASSES = {
    "alnum": string.ascii_letters + string.digits,
    "alpha": string.ascii_letters,
    "blank": " \t",
    "cntrl": "".join(map(chr, [*range(32), 127])),
    "digit": string.digits,
    "graph": _GRAPH,
    "lower": string.ascii_lowercase,
    "print": _GRAPH + " ",
    "punct": string.punctuation,
    "space": " \t\n\r",
    "upper": string.ascii_uppercase,
    "xdigit": string.hexdigits,
}
_MEMBER = re.compile(rb"\[:([^\]]*):\]|(\\.|[^\\])(?:-(\\.|[^\]\\]))?", re.S)
_STARS = re.compile(rb"\*+")
_SLASH = ord("/")


def _bracket(glob: bytes, at: int, is_strict: bool) -> tuple[str, int]:
    """The class whose text begins at `at`, after its [, and where the glob goes on."""
    is_opposite = glob[at : at + 1] in (b"!", b"^")
    first = at = at + is_opposite
    members = set[int]()
    while at == first or not glob.startswith(b"]", at):
        if not (found := _MEMBER.match(glob, at)):
            raise ValueError("a [ is not closed")
        (name, low, high), at = found.groups(), found.end()
        if is_strict and high and high[-1] < low[-1]:
            raise ValueError("it has a bad range of characters")
        if name is None:
            members.update([low[-1]], range(low[-1], (high or low)[-1] + 1))
        elif known := _CLASSES.get(name.decode("latin-1")):
            members.update(known.encode())
        else:
            raise ValueError("it has an unknown class of characters")
    listed = sorted(members | {_SLASH} if is_opposite else members - {_SLASH})
    text = "".join(f"\\x{byte:02x}" for byte in listed)
    return f"[{'^' * is_opposite}{text}]" if text else r"[^\x00-\xff]", at + 1


def regex(glob: bytes, is_strict: bool) -> bytes:
    """It matches a whole path. A mistake raises ValueError, but git reads [z-a] as z."""
    parts, at = ["^" if _SLASH in glob else "(?:^|/)"], int(glob.startswith(b"/"))
    while at < len(glob):
        if stars := _STARS.match(glob, at):
            is_deep = len(stars[0]) > 1 and (at == 0 or glob[at - 1] == _SLASH)
            at = stars.end()
            if is_deep and glob.startswith(b"/", at):
                part, at = "(?:.*/)?", at + 1
            else:
                part = ".*" if is_deep and glob[at : at + 2] in (b"", b"\\/") else "[^/]*"
        elif glob.startswith(b"[", at):
            part, at = _bracket(glob, at + 1, is_strict)
        elif glob.startswith(b"?", at):
            part, at = "[^/]", at + 1
        elif (at := at + 1 + glob.startswith(b"\\", at)) > len(glob):
            raise ValueError("it ends with a backslash")
        else:
            part = f"\\x{glob[at - 1]:02x}"
        parts.append(part)
    return "".join([*parts, "$"]).encode()
