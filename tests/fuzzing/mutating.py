"""Change text by its tokens, JSON by its values, and bytes, mostly so that they look right."""

import copy
import json
import re

NUMBERS = [0, 1, -1, 2, 3, 32, 33, 64, 65, 255, 1000, 1025, 2**16, 2**31 - 1, 2**31, -(2**31)]
NUMBERS += [2**32, 2**63, 2**64 - 1, 10**30, 10**400]
WORDS = ["", " ", "\0", "\n", "\x1b[2J", "\ud800", "\udc80", "\u202e", "é", "\u0663", "\U0010ffff"]
WORDS += ['"', "\\", "*/", "{0}", "%s", "class", "__debug__", "x" * 10_000]
# What json.dumps cannot write stands as text, between marks.
RAW = ["NaN", "-Infinity", "1e999", "9" * 5000, "[" * 900 + "]" * 900, "[" * 10**5 + "]" * 10**5]
VALUES = [None, True, False, 1.5, -0.0, 1e308, [], [0], [[]], {}, {"": None}, *NUMBERS, *WORDS]
VALUES += [f"<raw>{text}</raw>" for text in RAW]


def sample_number(rng, seed, count):
    """One of `count`. Early seeds keep to the first few, so that a short run prepares less."""
    return rng.randrange(min(1 + seed // 100, count))


def steps(rng):
    return range(rng.choice([1, 1, 1, 1, 2, 2, 4]))


def changed_number(rng, number):
    return rng.choice([number - 1, number + 1, rng.randrange(16), rng.choice(NUMBERS)])


def changed_text(rng, text, kinds, others=()):
    """`kinds` maps a pattern to tokens that may replace a match, beside the text's own."""
    pattern = rng.choice(list(kinds))
    found = list(re.finditer(pattern, text[:20_000]))
    share = rng.random()
    if found and share < 0.7:
        start, end = (old := rng.choice(found)).span()
        if re.fullmatch(r"-?[0-9]{1,20}", old[0]) and share < 0.4:
            new = str(changed_number(rng, int(old[0])))
        elif kinds[pattern] and rng.random() < 0.5:
            new = rng.choice(kinds[pattern])
        else:
            new = rng.choice(found)[0]
        return text[:start] + new + text[end:]
    if share < 0.85 and "\n" in text:
        lines = text.split("\n")
        start, end = (rng.randrange(len(lines)) for _ in "ab")
        lines[end:end] = [lines.pop(start)] * rng.choice([0, 1, 1, 2])
        return "\n".join(lines)
    start = rng.randint(0, len(text))
    end = start + rng.choice([0, 0, 1, 2, 5, 30])
    new = rng.choice([text[start:end], rng.choice([*WORDS, *others])])
    return text[:start] + (new * rng.choice([0, 1, 1, 1, 2, 100, 5000]))[:200_000] + text[end:]


def changed_bytes(rng, data):
    """One bit flipped, the end lost, or a stretch dropped or replaced."""
    at, share = rng.randrange(len(data)), rng.random()
    if share < 0.5:
        return data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :]
    new = rng.choice([b"", bytes(4), b"\xff" * 4, b"\xd8" * 2, rng.randbytes(4)])
    return data[:at] + (new + data[at + rng.choice([0, 1, 4]) :] if share < 0.85 else b"")


def places(value):
    """Each holder and key. Of a long list, the first items stand for the rest."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(min(len(value), 60)):
            yield value, key
            yield from places(value[key])


def change_json(rng, document, words=()):
    """`words` are more strings that mean something to the reader."""
    if not document:
        return
    # By section first, so that a long one does not take all the changes.
    section = rng.choice(list(document))
    found = [(document, section), *places(document[section])]
    holder, key = rng.choice(found)
    old, share = holder[key], rng.random()
    if share < 0.3 and type(old) is int:
        holder[key] = changed_number(rng, old)
    elif share < 0.3 and type(old) is str:
        holder[key] = rng.choice([*words, *WORDS])
    elif share < 0.65:  # A value that stands under the same name elsewhere.
        alike = [h[k] for h, k in found if k == key and type(h[k]) is type(old)]
        holder[key] = copy.deepcopy(rng.choice(alike))
    elif share < 0.75:
        del holder[key]
    elif share < 0.85 and type(holder) is list:
        times = rng.choice([1, 1, 2, 70, 1 + 100_000 // len(json.dumps(old))])
        holder[key:key] = json.loads(json.dumps([old] * times))
    else:
        holder[key] = copy.deepcopy(rng.choice(VALUES))


def as_json(document):
    return re.sub('"<raw>|</raw>"', "", json.dumps(document)).encode()
