"""Check that a kernel is well formed: scopes, types, structure and limits."""

from __future__ import annotations

from collections.abc import Sequence

from vyre.ir import ops
from vyre.ir.builder import invalid
from vyre.ir.limits import MAX_NAME, MAX_WORKGROUP, check_size
from vyre.ir.nodes import Const, Function, Kernel, Op, Region, Value
from vyre.ir.ops import Effect
from vyre.ir.rules import Mismatch, need, scalar
from vyre.ir.types import BOOL, ArrayType, ScalarType, Type


def verify(kernel: Kernel) -> None:
    """Raise CompileError if `kernel` is not valid IR, or LimitError if it is too large."""
    if not (isinstance(kernel, Kernel) and isinstance(kernel.body, Region)):
        raise invalid("expected a Kernel whose body is a Region")
    check_size(kernel.body)
    try:
        _check_name(kernel.name)
        need(_is_from_one_to(3, kernel.grid_rank), "a grid of one to three axes")
        need(kernel.checks in ("fault", "quiet"), 'checks of "fault" or "quiet"')
        size = kernel.workgroup
        need(
            size is None or _is_from_one_to(MAX_WORKGROUP, size),
            f"a workgroup of 1 to {MAX_WORKGROUP}",
        )
        need(not kernel.body.yields, "a body that yields nothing")
        for param in kernel.params:
            need(isinstance(param, Value), "parameters that are values")
            if isinstance(param.type, ArrayType):
                need(param.type.is_argument, "arguments, not shared or local arrays")
                need(set(param.type.shape) == {None}, "arrays whose sizes are unknown")
        _Verifier(kernel).region(kernel.body, set(), None)
    except Mismatch as mismatch:
        raise invalid(f"the kernel {mismatch}") from None


def _check_name(name: object) -> None:
    if not (isinstance(name, str) and len(name) <= MAX_NAME):
        raise Mismatch(f"needs a name of at most {MAX_NAME} characters")


def _is_from_one_to(limit: int, number: object) -> bool:
    return type(number) is int and 1 <= number <= limit


def _types(values: Sequence[Value]) -> list[Type]:
    return [value.type for value in values]


class _Verifier:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.defined: set[Value] = set()
        self.functions: set[Function] = set()

    def region(self, region: Region, scope: set[Value], owner: Op | None) -> None:
        own: list[Value] = []

        def define(values: Sequence[Value]) -> None:
            for value in values:
                need(isinstance(value, Value), "parameters that are values")
                need(isinstance(value.type, ScalarType | ArrayType), "the types of vyre.ir")
                need(value not in self.defined, "each value to be defined once")
                need(not isinstance(value, Const), "parameters that are not constants")
                _check_name(value.name)
                self.defined.add(value)
            scope.update(values)
            own.extend(values)

        def in_scope(values: Sequence[Value]) -> None:
            need(all(isinstance(v, Value) for v in values), "values, with Const for a number")
            need(all(v in scope or isinstance(v, Const) for v in values), "values in scope")

        define(region.params)
        for op in region.ops:
            try:
                in_scope(op.args)
                self.operation(op, owner)
                for inner in op.regions:
                    self.region(inner, scope, op)
                define(op.results)
            except Mismatch as mismatch:
                raise invalid(f"{op.code} {mismatch}", op.location) from None
        in_scope(region.yields)
        for value in region.yields:
            scalar(value.type)
        scope.difference_update(own)

    def operation(self, op: Op, owner: Op | None) -> None:
        count = 2 if op.code is ops.IF else int(op.is_loop)
        need(len(op.regions) == count, f"{count} regions")
        results = _types(op.results)
        if op.code.effect is Effect.CONTROL:
            self.control(op, results, owner)
            return
        result = op.code.rule(_types(op.args), op.attr, results[0] if results else None)
        need(results == ([result] if result else []), f"the result type {result}")
        if op.code is ops.GLOBAL_ID:
            need(op.attr < self.kernel.grid_rank, "an axis of the grid")
        if op.code.effect is Effect.COLLECTIVE or op.code in _NEED_WORKGROUP:
            need(self.kernel.workgroup, "a workgroup")

    def control(self, op: Op, results: list[Type], owner: Op | None) -> None:
        args = _types(op.args)
        if op.code is ops.CALL:
            need(isinstance(op.attr, Function), "a function")
            body = op.attr.body
            need(args == _types(body.params), "arguments that match the function")
            need(results == _types(body.yields), "results that match the function")
            if op.attr not in self.functions:
                self.functions.add(op.attr)
                self.region(body, set(), None)
            return
        need(op.attr is None, "no attribute")
        need(all(_types(r.yields) == results for r in op.regions), "yields that match its results")
        if op.code is ops.EXIT:
            need(owner and owner.is_loop and not results, "to stand directly in a loop's body")
            need(owner and args == [BOOL, *_types(owner.results)], "a bool and the loop's results")
        elif op.code is ops.IF:
            need(args == [BOOL], "one bool condition")
            need(not any(region.params for region in op.regions), "regions without parameters")
        else:
            need(_types(op.initial) == results == _types(op.carried), "matching carried values")
            if op.code is ops.FOR:
                counters = args[:3] + _types(op.body.params[:1])
                need(len(counters) == 4 and len(set(counters)) == 1, "one type for its range")
                scalar(counters[0], "iu")


_NEED_WORKGROUP = (ops.LOCAL_ID, ops.GROUP_ID, ops.SHARED)
