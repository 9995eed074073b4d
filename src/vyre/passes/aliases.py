"""Make parameters that receive the same view one array, so that distinct arrays never overlap."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from vyre.ir.nodes import Kernel, Outlined, Region, Value
from vyre.ir.rewriter import Rewriter


def merge_aliases(kernel: Kernel, aliases: Mapping[int, int]) -> Kernel:
    """`aliases` maps a parameter's position to that of an earlier one, which takes its uses."""
    params = list(kernel.params)
    for first in set(aliases.values()):
        params[first] = Value(replace(params[first].array, space="inout"), params[first].name)
    return _with_parameters(kernel, tuple(params), aliases)


def _with_parameters(
    kernel: Kernel, params: tuple[Value, ...], aliases: Mapping[int, int]
) -> Kernel:
    if isinstance(kernel, Outlined):
        kernel = replace(kernel, outline=_with_parameters(kernel.outline, params, aliases))
    rewriter = Rewriter()
    rewriter.bind(kernel.params, [params[aliases.get(k, k)] for k in range(len(params))])
    return rewriter.run(replace(kernel, body=Region(params, kernel.body.ops)))
