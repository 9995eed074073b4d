"""gitleaks' meaning for one text, with RE2 and with no decoding."""

import math
from collections import Counter
from functools import cache

import re2

compiled = cache(re2.compile)


def entropy(text):
    shares = [count / len(text.encode()) for count in Counter(text).values()]
    return -sum(share * math.log2(share) for share in shares)


def allowed(table, path, parts):
    target = parts[table.get("regexTarget", "secret")]
    tests = {
        "paths": lambda pattern: path and compiled(pattern).search(path),
        "regexes": lambda pattern: target and compiled(pattern).search(target),
        "stopwords": lambda word: word.lower() in parts["secret"].lower(),
    }
    passed = [any(map(test, table[key])) for key, test in tests.items() if key in table]
    return all(passed) if table.get("condition") == "AND" else any(passed)


def matches(rule, text):
    if "regex" not in rule:
        yield 0, dict.fromkeys(["secret", "match", "line"], "")
        return
    for found in compiled(rule["regex"]).finditer(text):
        match = found[0].strip("\n")
        start = text.index(match, found.start())
        line = text[text.rfind("\n", 0, start) + 1 : (text + "\n").find("\n", start + len(match))]
        groups = [group or "" for group in found.groups()]
        number = rule.get("secretGroup")
        secret = groups[number - 1] if number else next(filter(None, groups), match)
        if "gitleaks:allow" not in line and entropy(secret) > rule.get("entropy", -1):
            yield start, {"secret": secret, "match": match, "line": line}


def findings(config, path, text):
    """The line, column, rule and secret of each."""
    found, lowered = [], text.lower()
    shared = config.get("allowlists") or [config["allowlist"]]
    for rule in config["rules"]:
        lists = [a for a in shared if rule["id"] in a.get("targetRules", [rule["id"]])]
        if not compiled(rule.get("path", "")).search(path):
            continue
        if not any(word.lower() in lowered for word in rule.get("keywords", [""])):
            continue
        for start, parts in matches(rule, text):
            if not any(allowed(a, path, parts) for a in lists + rule.get("allowlists", [])):
                *earlier, last = text[:start].split("\n")
                found.append(
                    (len(earlier) + 1, len(last.encode()) + 1, rule["id"], parts["secret"])
                )
    exact = [(line, secret) for line, _, rule, secret in found if "generic" not in rule]
    return sorted(
        (line, column, rule, secret)
        for line, column, rule, secret in found
        if "generic" not in rule or not any(line == at and secret in other for at, other in exact)
    )
