"""Read gitleaks' TOML format. An allowlist may hold real secrets, so no message quotes a value."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from vyre.errors import Code, InputError, brief, nearest
from vyre.library import cache

_MAX_BYTES = 16 << 20
_MAX_FILES = 16  # In a chain of `extend`.

# The keys of each table, and the type of each value. A list is one of strings.
_TABLES = "a table or a list of tables"
_ALLOWLIST = {"description": str, "condition": str, "regexTarget": str} | dict.fromkeys(
    ["commits", "paths", "regexes", "stopwords"], list
)
_LISTS = dict.fromkeys(["allowlist", "allowlists"], _TABLES)
_RULE = {"secretGroup": int, "entropy": float, "keywords": list, "tags": list, **_LISTS}
_RULE |= dict.fromkeys(["id", "description", "regex", "path"], str)
_EXTEND = {"path": str, "useDefault": bool, "disabledRules": list}
_FILE = {"extend": dict, "rules": _TABLES, **_LISTS}
_FILE |= dict.fromkeys(["title", "description", "minVersion"], str)
_KINDS: dict[Any, str] = {
    **{str: "a string", int: "a whole number from 0 up", float: "a number from 0 up"},
    **{bool: "true or false", list: "a list of strings", dict: "a table", _TABLES: _TABLES},
}
_CONDITIONS = {"": False, "OR": False, "||": False, "AND": True, "&&": True}


class Pattern(NamedTuple):
    text: str
    place: str  # Where it was written, for a message.


class Allowlist(NamedTuple):
    needs_all: bool  # Of its kinds of test. Otherwise any one is enough.
    commits: frozenset[str]
    paths: tuple[Pattern, ...]
    target: str  # What the regexes are tried on.
    regexes: tuple[Pattern, ...]
    stopwords: tuple[Pattern, ...]


class Rule(NamedTuple):
    id: str
    description: str
    regex: Pattern | None
    path: Pattern | None
    group: int
    entropy: float
    keywords: tuple[Pattern, ...]
    tags: tuple[str, ...]
    allowlists: tuple[Allowlist, ...]


class RuleFile(NamedTuple):
    rules: dict[str, Rule]
    allowlists: list[Allowlist]  # Those for every rule.
    files: list[str]  # Its own path, and those of the files that it extends.


def invalid(place: str, problem: str, fix: str) -> InputError:
    return InputError(Code.BAD_RULE_FILE, f"{place}: {problem}", fix)


def _is_a(kind: Any, value: Any) -> bool:
    if kind is _TABLES:
        return type(value) is dict or (type(value) is list and all(type(v) is dict for v in value))
    if kind is list:
        return type(value) is list and all(type(item) is str for item in value)
    if kind in (int, float):
        return type(value) in (int, kind) and 0 <= value < 2**63 and not math.isnan(value)
    return type(value) is kind


def _checked(table: dict[str, Any], kinds: dict[str, Any], place: str) -> dict[str, Any]:
    """Every key of `kinds`, with an empty value where none is given. As in gitleaks, a key's case
    does not matter."""
    spellings = {key.lower(): key for key in kinds}
    values: dict[str, Any] = {}
    for written, value in table.items():
        if (key := spellings.get(written.lower())) is None:
            fix = nearest(written, kinds, f"remove it. The keys here are {', '.join(kinds)}.")
            raise invalid(place, f"the key {brief(written)} is not supported", fix)
        if key in values:
            raise invalid(place, f"the key {key} is given twice", "keep one of them.")
        if not _is_a(kinds[key], value):
            raise invalid(place, f"{key} must be {_KINDS[kinds[key]]}", "correct its value.")
        values[key] = [value] if kinds[key] is _TABLES and type(value) is dict else value
    return {key: [] if kind is _TABLES else kind() for key, kind in kinds.items()} | values


def _patterns(values: dict[str, Any], key: str, place: str) -> tuple[Pattern, ...]:
    return tuple(Pattern(text, f"{place}, {key} {k}") for k, text in enumerate(values[key], 1))


def _allowlists(
    owner: dict[str, Any], kinds: dict[str, Any], within: str
) -> Iterator[tuple[Allowlist, list[str]]]:
    """Each with the rules that it names."""
    for number, table in enumerate(owner["allowlist"] + owner["allowlists"], 1):
        values = _checked(table, kinds, place := f"{within}, allowlist {number}")
        if (needs_all := _CONDITIONS.get(values["condition"].upper())) is None:
            raise invalid(place, "its condition is not known", 'write "AND" or "OR".')
        if (target := values["regexTarget"] or "secret") not in ("secret", "match", "line"):
            raise invalid(place, "its regexTarget is not known", "use secret, match or line.")
        commits = frozenset(commit.strip().lower() for commit in values["commits"]) - {""}
        paths, regexes, words = (
            _patterns(values, key, place) for key in ("paths", "regexes", "stopwords")
        )
        if not (commits or paths or regexes or words):
            raise invalid(place, "it is empty", "give it commits, paths, regexes or stopwords.")
        allowlist = Allowlist(needs_all, commits, paths, target, regexes, words)
        yield allowlist, values.get("targetRules", [])


def _rule(table: dict[str, Any], number: int, file: str) -> Rule:
    name = next((value for key, value in table.items() if key.lower() == "id"), None)
    place = f"{file}: rule {brief(name) if name and isinstance(name, str) else number}"
    values = _checked(table, _RULE, place)
    if not values["id"].strip():
        raise invalid(place, "it has no id", "give it one.")
    regex, path = (
        Pattern(values[key], f"{place}, {key}") if values[key] else None
        for key in ("regex", "path")
    )
    return Rule(
        *(values["id"], values["description"], regex, path),
        *(values["secretGroup"], values["entropy"], _patterns(values, "keywords", place)),
        tags=tuple(values["tags"]),
        allowlists=tuple(allowlist for allowlist, _ in _allowlists(values, _ALLOWLIST, place)),
    )


def _merged(base: Rule, change: Rule) -> Rule:
    """Lists are joined, and any other value that is given replaces the base's."""
    pairs: Any = zip(base, change, strict=True)
    return Rule._make(old + new if type(old) is tuple else new or old for old, new in pairs)


def _parsed(text: str) -> dict[str, Any]:
    import tomllib  # It takes longer over gitleaks' rules than a small search does.

    return tomllib.loads(text)


def _document(path: str) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except (OSError, ValueError) as error:
        message = f"cannot read the rule file {path!r}: {getattr(error, 'strerror', error)}"
        raise InputError(Code.UNREADABLE_PATTERNS, message, "check the path.") from None
    if len(data) > _MAX_BYTES:
        raise invalid(path, f"it has more than {_MAX_BYTES:,} bytes", "check the path.")
    try:
        text = data.decode("utf-8-sig")
        # It is checked first, since a file that was named by mistake may be full of secrets.
        return cache.fetch_object(f"toml {text}", lambda: _checked(_parsed(text), _FILE, path))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise invalid(f"{path}:{line}", "it is not UTF-8 text", "save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        if b"\0" in data:
            raise invalid(path, "it is not UTF-8 text", "save it as UTF-8.") from None
        fix = "correct it. Write a regex between ''' and ''', so that its backslashes are kept."
        raise invalid(path, f"it is not valid TOML: {error}", fix) from None


def _base(extend: dict[str, Any], path: str, depth: int) -> RuleFile:
    place = f"{path}: extend"
    values = _checked(extend, _EXTEND, place)
    if values["useDefault"]:
        fix = "vyre has no rules of its own. Save gitleaks' gitleaks.toml, and name it with path."
        raise invalid(place, "the key 'useDefault' is not supported", fix)
    if not (other := values["path"]):
        if values["disabledRules"]:
            raise invalid(place, "it has disabledRules but no path", "name the file to extend.")
        return RuleFile({}, [], [])
    if depth == _MAX_FILES:
        problem = f"more than {_MAX_FILES} files extend one another"
        raise invalid(place, problem, "check that none extends itself.")
    beside = os.path.join(os.path.dirname(path), other)
    base = _read(other if os.path.exists(other) else beside, depth + 1)
    for name in values["disabledRules"]:
        base.rules.pop(name, None)
    return base


def _read(path: str, depth: int) -> RuleFile:
    values = _document(path)
    rules, allowlists, files = _base(values["extend"], path, depth)
    own = (_rule(table, number, path) for number, table in enumerate(values["rules"], 1))
    for rule in {rule.id: rule for rule in own}.values():  # As in gitleaks, the last of an id wins.
        rules[rule.id] = _merged(rules[rule.id], rule) if rule.id in rules else rule
    for allowlist, names in _allowlists(values, {**_ALLOWLIST, "targetRules": list}, path):
        allowlists += [] if names else [allowlist]
        for name in names:
            if name not in rules:
                fix = nearest(name, rules, "remove it.")
                raise invalid(path, f"targetRules has {brief(name)}, which is no rule's id", fix)
            rules[name] = rules[name]._replace(allowlists=(*rules[name].allowlists, allowlist))
    return RuleFile(rules, allowlists, [path, *files])


def read(path: str) -> RuleFile:
    whole = _read(path, 1)
    for rule in whole.rules.values():
        if not (rule.regex or rule.path):
            raise invalid(
                f"{path}: rule {brief(rule.id)}", "it has no regex or path", "give it one."
            )
    if not whole.rules:
        raise invalid(path, "it has no rules", "add a [[rules]] table, or [extend] another file.")
    return whole
