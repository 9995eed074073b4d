"""The egraph-serialize JSON format, in which a child names any one node of its class."""

from __future__ import annotations

import json
import math
import os
import sys
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from vyre.egraph.costs import Cost, checked
from vyre.egraph.terms import place
from vyre.errors import Code, InputError, LimitError, brief, nearest
from vyre.library import write_file

MAX_FILE_BYTES = 1 << 30
_FIELDS = frozenset(["op", "children", "eclass", "cost", "subsumed"])
_SECTIONS = frozenset(["nodes", "root_eclasses"])
_EXPORT = 'export it in the egraph-serialize format: {"nodes": {...}, "root_eclasses": [...]}.'


class Entry(NamedTuple):
    """A node of a file. A reader numbers classes from 1, in the order of their first nodes."""

    owner: int
    op: str
    children: tuple[int, ...]
    cost: Cost


def _document(name: str) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        fields = dict(pairs)
        if len(fields) < len(pairs):
            for key, value in pairs:
                if value is not fields[key] and value != fields[key]:
                    message = f"{name}: the key {brief(key)} has two different values"
                    raise InputError(Code.BAD_EGRAPH_FILE, message, "rename or remove one.")
        return fields

    try:
        with open(name, "rb") as file:
            size, data = os.fstat(file.fileno()).st_size, bytearray()  # A pipe's size is 0.
            while max(size, len(data)) <= MAX_FILE_BYTES and (block := file.read(1 << 20)):
                data += block
    except (OSError, ValueError) as error:
        problem = f"cannot read {name}: {getattr(error, 'strerror', None) or error}"
        fix = "name a file, and check its path and permissions."
        raise InputError(Code.EGRAPH_FILE_ACCESS, problem, fix) from None
    if max(size, len(data)) > MAX_FILE_BYTES:
        message = f"{name} is larger than the limit of {MAX_FILE_BYTES:,} bytes"
        raise LimitError(Code.EGRAPH_LIMIT, message, "export a smaller graph.")
    try:
        return json.loads(data, object_pairs_hook=without_repeats)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        message = f"{name}:{line}: this is not UTF-8 text"
        raise InputError(Code.BAD_EGRAPH_FILE, message, "save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        where = place(error.doc, name, error.pos, error.pos + 1)
        message = f"this is not JSON: {error.msg.removesuffix(' at')}, at column {error.colno}"
        fix = "correct it there, or copy the file again if it is cut short."
        raise InputError(Code.BAD_EGRAPH_FILE, message, fix, where) from None
    except (RecursionError, ValueError):
        message = f"{name}: its JSON is nested too deeply, or holds a number that is too long"
        raise InputError(Code.BAD_EGRAPH_FILE, message, _EXPORT) from None


@lru_cache(64)
def _meant(field: str, missing: frozenset[str]) -> str:
    """A fix, if an unknown field looks like a misspelling of one that would get its default."""
    return nearest(field[:20].lower(), missing, "")


def read(name: str) -> tuple[list[Entry], list[int]]:
    """The nodes of a file, and its roots."""

    def bad(where: str, problem: str, fix: str) -> InputError:
        return InputError(Code.BAD_EGRAPH_FILE, f"{name}: {where} {problem}", fix)

    def text(value: Any, key: str | None, field: str) -> str:
        if type(value) not in (str, int):
            has = f'no "{field}"' if value is None else f'{brief(value)} for "{field}"'
            where = "the file" if key is None else f"node {brief(key)}"
            raise bad(where, f"has {has}", "write a string there.")
        return str(value)

    def check_fields(
        where: str, fields: dict[str, Any], known: frozenset[str], listed: str
    ) -> None:
        """Others are ignored, unless they seem meant for one that is missing."""
        for field, value in fields.items():
            if field not in known:
                missing = known.difference(fields, () if value is True else ["subsumed"])
                is_its_list = value and isinstance(value, list) and listed in missing
                if fix := f"did you mean {listed}?" if is_its_list else _meant(field, missing):
                    raise bad(where, f"has the field {brief(field)}", fix)

    document = _document(name)
    nodes = document.get("nodes") if isinstance(document, dict) else None
    if not isinstance(nodes, dict):
        raise bad("the file", 'has no object called "nodes"', _EXPORT)
    check_fields("the file", document, _SECTIONS, "root_eclasses")
    classes, owners = dict[str, int](), dict[str, int]()
    for key, node in nodes.items():
        if not isinstance(node, dict):
            fix = 'write an object with "op", "children", "eclass" and "cost".'
            raise bad(f"node {brief(key)}", f"is {brief(node)}", fix)
        owners[key] = classes.setdefault(text(node.get("eclass"), key, "eclass"), len(classes) + 1)

    def child(value: Any, key: str) -> int:
        if (found := owners.get(text(value, key, "children"))) is None:
            fix = "name a node of that class." if str(value) in classes else "add that node."
            raise bad(f"node {brief(key)}", f"has the child {brief(value)}, which is no node", fix)
        return found

    entries = []
    for key, node in nodes.items():
        children, is_subsumed = node.get("children", []), node.get("subsumed", False)
        if not _FIELDS.issuperset(node):
            check_fields(f"node {brief(key)}", node, _FIELDS, "children")
        if not isinstance(children, list):
            raise bad(f"node {brief(key)}", 'has no list for "children"', "list their node ids.")
        if not isinstance(is_subsumed, bool):
            problem = f'has {brief(is_subsumed)} for "subsumed"'
            raise bad(f"node {brief(key)}", problem, "write true or false.")
        op, cost = text(node.get("op"), key, "op"), node.get("cost", 1.0)
        if cost is None:  # JSON has no infinity, which egglog gives to the parts that it left out.
            cost = math.inf
        if type(cost) is not float or not cost >= 0:
            cost = checked(cost, f"node {brief(key)} in {name}")
        below = tuple([child(value, key) for value in children])
        entries.append(Entry(owners[key], op, below, math.inf if is_subsumed else cost))
    roots = document.get("root_eclasses", [])
    if not isinstance(roots, list):
        raise bad("the file", 'has no list for "root_eclasses"', "list the roots' class ids.")
    for root in roots:
        if text(root, None, "root_eclasses") not in classes:
            raise bad(f"the root {brief(root)}", "is no class", 'give the "eclass" of a node.')
    return entries, [classes[str(root)] for root in roots]


def write(name: str, entries: Iterable[Entry], roots: list[int]) -> None:
    """`entries` are grouped by class. One that is forbidden is written as subsumed."""
    nodes, counts = dict[str, Any](), dict[int, int]()
    for owner, op, children, cost in entries:
        counts[owner] = number = counts.get(owner, -1) + 1
        node = {"op": op, "children": [f"{child}.0" for child in children], "eclass": str(owner)}
        if sys.float_info.max < cost < math.inf:
            message = f"the cost of {brief(op)} is too large for a file, which holds floats"
            raise InputError(Code.BAD_COST, message, "use a smaller one, or math.inf to forbid it.")
        price = (
            {"cost": sys.float_info.max, "subsumed": True} if cost == math.inf else {"cost": cost}
        )
        nodes[f"{owner}.{number}"] = node | price
    document = {"nodes": nodes, "root_eclasses": [str(root) for root in roots]}
    write_file(name, json.dumps(document).encode() + b"\n", Code.EGRAPH_FILE_ACCESS)
