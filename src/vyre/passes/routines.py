"""Long formulas on words, as functions of the IR: each is built once, and each use is a call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

from vyre.ir.builder import Builder
from vyre.ir.nodes import Function, Kernel, Value
from vyre.ir.types import U32
from vyre.passes.dead_code import remove_dead_code
from vyre.passes.fold import fold
from vyre.passes.formulas import Formula
from vyre.passes.pipeline import optimise
from vyre.passes.subexpressions import share_subexpressions

Words = Sequence[Formula]

# The last fold matters: WGSL refuses arithmetic on constants that overflows.
TIDY = fold, share_subexpressions, remove_dead_code, fold


def routine(formula: Callable[..., Words]) -> Callable[..., Words]:
    """`formula` takes and gives sequences of u32, and its name becomes the function's."""

    @cache
    def build(*lengths: int) -> Function:
        params = [[Value(U32) for _ in range(length)] for length in lengths]
        builder = Builder(*(value for words in params for value in words))
        results = formula(*([Formula(builder, value) for value in words] for words in params))
        builder.body.yields = tuple(word.value for word in results)
        return Function(formula.__name__, optimise(Kernel("", builder.body), TIDY).body)

    def call(*operands: Words) -> Words:
        builder, args = operands[0][0].builder, (w.value for words in operands for w in words)
        return [Formula(builder, v) for v in builder.call(build(*map(len, operands)), *args)]

    return call
