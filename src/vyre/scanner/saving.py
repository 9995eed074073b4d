"""A saved scanner: its patterns and options, in the container that artifacts use.

It holds no tables, so nothing in it needs trust: it is compiled again when it is loaded.
"""

from __future__ import annotations

import json
from typing import NamedTuple

import numpy as np

from vyre.library import container
from vyre.scanner.patterns import MAX_PATTERNS, Written
from vyre.scanner.syntax.dialects import Dialect

FORMAT = container.Format("scanner", 2)
_ENTRY = np.dtype([("length", "<u4"), ("is_str", "u1")])
_MAX_OPTIONS_BYTES = 1 << 20


class Saved(NamedTuple):
    patterns: Written
    literal: bool
    ignore_case: bool


def to_bytes(saved: Saved) -> bytes:
    dialect = saved.patterns.dialect.value
    options = {"dialect": dialect, "ignore_case": saved.ignore_case, "literal": saved.literal}
    texts = [p.encode() if isinstance(p, str) else p for p in saved.patterns]
    entries = np.zeros(len(texts), _ENTRY)
    entries["length"] = list(map(len, texts))
    entries["is_str"] = [isinstance(pattern, str) for pattern in saved.patterns]
    return container.pack(
        FORMAT, [json.dumps(options).encode(), entries.tobytes(), b"".join(texts)]
    )


def from_bytes(data: bytes, name: str) -> Saved:
    """`name` is what errors call the data."""
    version, parts = container.unpack(FORMAT, data, name)
    try:
        document, table, texts = parts[:3]
        # Both would take many times their size as Python objects.
        if len(document) > _MAX_OPTIONS_BYTES or len(table) > MAX_PATTERNS * _ENTRY.itemsize:
            raise ValueError(f"it has over {MAX_PATTERNS:,} patterns, or overlong options")
        options, entries = json.loads(document), np.frombuffer(table, _ENTRY)
        flags = options["literal"], options["ignore_case"]
        dialect = Dialect.RE2 if version == 1 else Dialect(options["dialect"])
        ends = entries["length"].cumsum(dtype=np.int64)
        if entries["length"].sum() != len(texts) or entries["is_str"].max(initial=0) > 1:
            raise ValueError("its table does not describe its patterns")
        rows = zip(entries.tolist(), ends.tolist(), strict=True)
        cut = ((texts[end - length : end], is_str) for (length, is_str), end in rows)
        patterns = tuple(text.decode() if is_str else text for text, is_str in cut)
        return Saved(Written(patterns, dialect), *flags)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise container.malformed(name, f"it is not laid out as a scanner ({error})") from None
