"""The functions of the math module, on edge values and on random ones of every size."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from vyre.api.from_source import from_source
from vyre.conform.case import edge_values, random_values
from vyre.conform.checks import Check, Disagreement, expect
from vyre.conform.expressions import BINARY_MATH, UNARY_MATH
from vyre.ir.types import F32, F64, ScalarType
from vyre.runtime import registry
from vyre.runtime.device import Device

_RANDOM = 1000


def _check(name: str, count: int, type: ScalarType, device: Device) -> float | None:
    rng, edges = np.random.default_rng(0), edge_values(type)
    a, b = (
        np.concatenate([x.ravel(), random_values(rng, type, (_RANDOM,)), rng.uniform(-1, 1, 200)])
        for x in np.meshgrid(edges, edges)
    )
    operands = [a.astype(type.dtype), b.astype(type.dtype)]
    source = (
        f"@vy.kernel\ndef main(a: In[{type}], b: In[{type}], out: Out[{type}]):\n"
        f"    i = vy.global_id()\n    out[i] = math.{name}({', '.join(['a[i]', 'b[i]'][:count])})\n"
    )
    main, found, expected = from_source(source), *np.zeros((2, len(a)), type.dtype)
    main[len(a)](*operands, found)
    with registry.device("reference"):
        main[len(a)](*operands, expected)
    try:
        return expect(found, expected, name, operands[:count])
    except Disagreement as error:
        error.kernel = source
        raise


def checks() -> Iterator[Check]:
    for type in (F32, F64):
        for count, names in enumerate((UNARY_MATH, BINARY_MATH), 1):
            for name in names.split():
                yield Check(f"{name} of {type}", partial(_check, name, count, type))
