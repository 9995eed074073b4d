"""Put rows in order, and drop the dead ones."""

from __future__ import annotations

from typing import Any

import numpy as np

import vyre as vy
from vyre.egraph.engine import Engine
from vyre.egraph.rows import CLASS, DEAD, LEFT, OP, RIGHT

KEY_LIMIT = 2**63


@vy.program
def compacted(rows: Any) -> Any:
    return rows[np.flatnonzero(rows[:, OP] != DEAD)]


@vy.program
def _by_key(rows: Any, weights: Any) -> Any:
    keys = sum(rows[:, column] * weights[column] for column in (OP, LEFT, RIGHT, CLASS))
    return rows[vy.ops.argsort(keys)]


def in_order(engine: Engine, rows: Any, bounds: dict[int, int]) -> Any:
    """The rows, stably sorted by the columns of `bounds`. As many as fit share one key."""
    columns = list(bounds)
    while columns:
        weights, weight = np.zeros(CLASS + 1, np.int64), 1
        while columns and weight * bounds[columns[-1]] < KEY_LIMIT:
            weights[column := columns.pop()] = weight
            weight *= bounds[column]
        rows = _by_key(rows, engine.hold(weights))
    return rows
