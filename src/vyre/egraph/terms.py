"""Terms as text: `(op child ...)`, read and written without recursion.

A term is a list of nodes, children first, so one that shares subterms stays small. In text,
`#1=(f x)` names a subterm and `#1#` repeats it.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from vyre.errors import Code, InputError, Location, brief

# A longer term is written with each shared subterm once.
MAX_EXPANDED = 1 << 24

_TOKEN = re.compile(r'[()]|#\d+=|"(?:[^"\\]|\\.)*+"?|[^\s()"]+', re.DOTALL)
_PLAIN = re.compile(r'(?!\?|#\d+[=#])[^\s()"]+')
_LABEL = re.compile(r"#\d+[=#]")
_SHOWN = 40  # Characters on each side of a mistake.


class Node(NamedTuple):
    """An operator and the classes of its children."""

    op: str
    children: tuple[int, ...]


class Term(NamedTuple):
    """Children are positions in `nodes`, and the last node is the root."""

    nodes: list[tuple[str, tuple[int, ...]]]
    variables: dict[int, int]  # For each node that is a variable, the number of its token.


def place(text: str, file: str, start: int, end: int) -> Location:
    """Where `text[start:end]` is, showing only as much of a long line as is near it."""
    line_start = text.rfind("\n", 0, start) + 1
    first = max(line_start, start - _SHOWN)
    shown = text[first : min(end, start + _SHOWN) + _SHOWN].partition("\n")[0]
    return Location(file, text.count("\n", 0, start) + 1, start - first, end - first, shown)


def mistake(text: str, file: str, token: int, code: Code, problem: str, fix: str) -> InputError:
    spans = (found.span() for k, found in enumerate(_TOKEN.finditer(text)) if k == token)
    start, end = next(spans, (0, 0))
    column = start - text.rfind("\n", 0, start)
    return InputError(code, f"{problem}, at column {column}", fix, place(text, file, start, end))


def parse(text: str, file: str, is_pattern: bool = False) -> Term:
    """`file` is what errors call the text."""

    def bad(token: int, problem: str, fix: str) -> InputError:
        return mistake(text, file, token, Code.BAD_TERM, problem, fix)

    def name_at(k: int) -> str:
        if tokens[k][0] != '"':
            return tokens[k]
        try:
            return str(json.loads(tokens[k], strict=False))
        except ValueError:
            fix = "write it as a JSON string, with both its quotes."
            raise bad(k, "a quoted name is not closed, or has a bad escape", fix) from None

    tokens: list[str] = _TOKEN.findall(text)
    term = Term([], {})
    nodes, labelled = term.nodes, dict[str, int]()
    # The nodes and labels that are not complete: each one's token, and its children so far.
    opened: list[tuple[int, list[int]]] = []
    steps = iter(enumerate(tokens))
    for k, token in steps:
        is_label = token[0] == "#" and _LABEL.fullmatch(token)
        if nodes and not opened and token != ")":
            raise bad(k, "there is more after the term's end", "write one term, as in (+ a b).")
        if token == "(":
            head = next(steps, (k, ")"))[1]
            if head[0] in "()?" or (head[0] == "#" and _LABEL.fullmatch(head)):
                fix = "put an operator's name first, as in (+ a b)."
                raise bad(k, "a parenthesis is not followed by an operator", fix)
            if head[0] == '"':
                name_at(k + 1)
            opened.append((k, []))
            continue
        if is_label and token[-1] == "=":
            if token[:-1] in labelled:
                raise bad(k, f"{brief(token)} is there twice", "give each subterm its own number.")
            labelled[token[:-1]] = -1
            opened.append((k, []))
            continue
        done = len(nodes)
        if token == ")":
            if not opened or tokens[opened[-1][0]] != "(":
                raise bad(k, "a parenthesis closes nothing", "remove it, or add what is missing.")
            start, children = opened.pop()
            nodes.append((name_at(start + 1), tuple(children)))
        elif is_label:
            if (done := labelled.get(token[:-1], -1)) < 0:
                fix = f"write {token[:-1]}= before the subterm, earlier in the text."
                raise bad(k, f"{brief(token)} names no subterm", fix)
        else:
            if token[0] == "?" and not is_pattern:
                fix = "use variables only in rules, or put the name in double quotes."
                raise bad(k, f"{brief(token)} is a variable", fix)
            if token[0] == "?":
                term.variables[done] = k
            nodes.append((name_at(k), ()))
        while opened and tokens[opened[-1][0]] != "(":
            labelled[tokens[opened.pop()[0]][:-1]] = done
        if opened:
            opened[-1][1].append(done)
    if opened and tokens[opened[-1][0]] == "(":
        raise bad(opened[-1][0], "a parenthesis is never closed", "add a ) where its term ends.")
    if opened or not nodes:
        raise bad(len(tokens) - 1, "a term is missing", "write one, as in (+ a b).")
    return term


def spelled(name: str) -> str:
    is_plain = name.isprintable() and _PLAIN.fullmatch(name)
    return name if is_plain else json.dumps(name, ensure_ascii=not name.isprintable())


def write(nodes: Mapping[int, Sequence[Any]], root: int) -> str:
    """The text of the term at `root`. Each node starts with its operator and children."""
    names = {op: spelled(op) for op in {op for op, *_ in nodes.values()}}
    lengths, uses = dict[int, int](), dict.fromkeys(nodes, 0)
    for key, (op, children, *_) in nodes.items():
        length = len(names[op]) + 2 * bool(children)
        for child in children:
            length += lengths[child] + 1
            uses[child] += 1
        lengths[key] = min(length, MAX_EXPANDED + 1)
    expands = lengths[root] <= MAX_EXPANDED
    pieces: list[str] = []
    repeats: dict[int, str] = {}  # What to write when a shared subterm comes again.
    # Text, a node to write, or a shared node that ends here with the piece at which it began.
    todo: list[str | int | tuple[int, int]] = [root]
    while todo:
        item = todo.pop()
        if isinstance(item, str):
            pieces.append(item)
        elif isinstance(item, tuple):
            repeats[item[0]] = "".join(pieces[item[1] :])
            pieces[item[1] :] = [repeats[item[0]]]
        elif item in repeats:
            pieces.append(repeats[item])
        elif not (children := nodes[item][1]):
            pieces.append(names[nodes[item][0]])
        else:
            if uses[item] > 1 and expands:
                todo.append((item, len(pieces)))
            elif uses[item] > 1:
                repeats[item] = f"#{len(repeats) + 1}#"
                pieces.append(f"#{len(repeats)}=")
            pieces.append("(" + names[nodes[item][0]])
            todo.append(")")
            for child in reversed(children):
                todo += child, " "
    return "".join(pieces)
