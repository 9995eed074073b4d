"""Lower whole functions: a kernel, and each helper once for each set of argument types."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from dataclasses import replace

from vyre.errors import Code, CompileError, Error
from vyre.frontend import calls, structs
from vyre.frontend.context import Context, Inference, Specialisation, Unit
from vyre.frontend.scope import RESULT
from vyre.frontend.source import Helper, Source
from vyre.frontend.statements import Statements
from vyre.frontend.values import (
    NONE,
    Array,
    Conflict,
    Static,
    Term,
    Vector,
    arrays,
    describe,
    from_python,
    leaves,
    plain,
    rebuild,
    shape_of,
)
from vyre.ir.limits import MAX_NESTING, too_deep
from vyre.ir.nodes import Function, LibraryFunction, Region, Value

# The library captures nothing and has no source locations, so all kernels can share its IR.
_LIBRARY: dict[object, Specialisation] = {}


class _Function(Statements):
    def lower(self, arguments: Mapping[str, Term]) -> Term:
        tree = self.source.tree
        for name, term in arguments.items():
            if self.may_change(name, term):
                with self.at(self.source.parameter(name)):
                    self.assign(name, term)
            else:
                self.scope.put(name, term)
        self.block([*tree.body, ast.copy_location(ast.Return(None), tree)])
        result = self.scope.terms.get(RESULT, NONE)
        if isinstance(result, Conflict):
            raise result.error.at(self.source.locate(tree))
        return plain(result)

    def call_helper(
        self, helper: Helper, args: Sequence[Term], keywords: Mapping[str, Term]
    ) -> Term:
        source = helper._source
        given = calls.bind(source.name, source.signature, args, keywords).arguments
        arguments = {}
        for name, parameter in source.signature.parameters.items():
            term = given[name] if name in given else from_python(parameter.default)
            what = f"the parameter {name} of {source.name}"
            arguments[name] = plain(structs.annotated(self, term, source.annotation(name), what))
        passed = {array.value: array for term in arguments.values() for array in arrays(term)}
        sharing = [list(passed).index(a.value) for t in arguments.values() for a in arrays(t)]
        key = helper, tuple(map(shape_of, arguments.values())), tuple(sharing)
        known = _LIBRARY if source.is_library else self.unit.specialisations
        if key not in known:
            try:
                known[key] = _specialise(self.unit, source, arguments)
            except Error as error:
                if self.location and error.location:
                    error.notes.append(f"In {source.name}, called at {self.location}")
                raise
        function, result = known[key].function, known[key].result
        scalars = [leaf for term in arguments.values() for leaf in leaves(term)]
        returned = self.call(function, *passed, *scalars)
        moved = dict(zip(function.body.params, passed.values(), strict=False))
        return rebuild(result, iter(returned), moved)


def _specialise(unit: Unit, source: Source, arguments: Mapping[str, Term]) -> Specialisation:
    if source in unit.calls:
        message = f"{source.name} calls itself"
        raise CompileError(Code.RECURSION, message, "use a loop, with vy.local for a stack.")
    if len(unit.calls) >= MAX_NESTING:
        raise too_deep()
    moved: dict[Value, Array] = {}
    scalars: list[Value] = []
    inner = {}
    for name, term in arguments.items():
        for array in arrays(term):
            moved.setdefault(
                array.value, replace(array, value=Value(array.value.type, name), depth=0)
            )
        fresh = [Value(leaf.type) for leaf in leaves(term)]
        scalars += fresh
        inner[name] = rebuild(term, iter(fresh), moved)
    params = [array.value for array in moved.values()] + scalars
    unit.calls.append(source)
    try:
        body, result = _lower(unit, source, params, inner)
    finally:
        unit.calls.pop()
    if any(array.value not in params for array in arrays(result)):
        message = f"{source.name} cannot return an array that it makes"
        fix = "make the array in the caller, and pass it in."
        raise CompileError(Code.WRONG_TYPE, message, fix, source.locate(source.tree))
    if isinstance(result, Static) and result.object is None:
        _refuse_lost_change(source, arguments)
    body.yields = tuple(leaves(result))
    kind = LibraryFunction if source.is_library else Function
    return Specialisation(kind(source.name, body), result)


def _refuse_lost_change(source: Source, arguments: Mapping[str, Term]) -> None:
    """In NumPy such a helper would change its caller's array. Here it could change nothing."""
    if any(array.access != "in" for term in arguments.values() for array in arrays(term)):
        return
    updates = (node.target for node in ast.walk(source.tree) if isinstance(node, ast.AugAssign))
    changed = source.assigned_in_part | {node.id for node in updates if isinstance(node, ast.Name)}
    for name in sorted(changed & arguments.keys()):
        if isinstance(arguments[name], Vector):
            message = f"{source.name} changes only its own copy of {name}, and returns nothing"
            fix = f"return {name}, and assign the result."
            raise CompileError(Code.WRONG_TYPE, message, fix, source.locate(source.parameter(name)))


def _lower(
    unit: Unit, source: Source, params: Sequence[Value], arguments: Mapping[str, Term]
) -> tuple[Region, Term]:
    inference, operations = Inference(), unit.operations
    while True:
        unit.operations = operations
        function = _Function(unit, source, inference, params)
        try:
            result = function.lower(arguments)
        except CompileError:
            if not inference.wider:
                raise
        if not inference.learn():
            return function.body, result


def blank_function(unit: Unit) -> Context:
    """For IR that has no Python source of its own."""
    return _Function(unit, Source(blank_function, {}), Inference(), ())


def lower_kernel(
    unit: Unit, source: Source, params: Sequence[Value], arguments: Mapping[str, Term]
) -> Region:
    """The body of a kernel, whose `arguments` are made of `params`."""
    try:
        body, result = _lower(unit, source, params, arguments)
    except RecursionError:
        raise too_deep().at(source.locate(source.tree)) from None
    if not (isinstance(result, Static) and result.object is None):
        returns = (node for node in ast.walk(source.tree) if isinstance(node, ast.Return))
        raise CompileError(
            Code.WRONG_TYPE,
            f"a kernel cannot return {describe(result)}",
            "write results to an Out array.",
            source.locate(next(node for node in returns if node.value)),
        )
    return body
