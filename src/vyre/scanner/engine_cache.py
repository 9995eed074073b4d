"""Keep the tables of a large set of expressions on disk, as building them takes longer than most
scans. Other sets are built quickly, and would push kernels out of the cache, so
they are kept only on request."""

from __future__ import annotations

import io
import pickle
import sys
from itertools import islice
from typing import Any

import numpy as np

from vyre.library import cache
from vyre.scanner.engine import Engine
from vyre.scanner.patterns import Written, classify, literal_in

_MIN_EXPRESSIONS = 16
_MAX_CHARACTERS = 1 << 19  # The cache would refuse the tables of many more.


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """A dtype would come back as a copy, which the quick way into a kernel does not know."""
        return (np.dtype, (value.str,)) if isinstance(value, np.dtype) else NotImplemented


def _pickled(engine: Engine) -> bytes:
    _Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(engine)
    return file.getvalue()


def _has_many_expressions(patterns: Written) -> bool:
    expressions = (pattern for pattern in patterns if literal_in(pattern)[0] is None)
    return len(list(islice(expressions, _MIN_EXPRESSIONS))) == _MIN_EXPRESSIONS


def engine_for(patterns: Written, are_literal: bool, ignore_case: bool, is_asked: bool) -> Engine:
    def build() -> Engine:
        return Engine(classify(patterns, are_literal, ignore_case))

    is_wanted = is_asked or (not are_literal and _has_many_expressions(patterns))
    if not is_wanted or sum(map(len, patterns)) > _MAX_CHARACTERS:
        return build()
    # A subclass's own repr need not tell its values apart.
    texts = [str.__repr__(p) if isinstance(p, str) else bytes.__repr__(p) for p in patterns]
    options = f"{patterns.dialect.value} {are_literal} {ignore_case}"
    key = f"scanner {sys.version} {np.__version__} {options} {' '.join(texts)}"
    # The cache holds machine code too, so it is already trusted as much as a pickle must be.
    engine: Engine = pickle.loads(cache.fetch(key, lambda: _pickled(build())))
    return engine
