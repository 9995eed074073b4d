"""The operators, methods and properties that a NamedTuple's class defines.

Each is compiled as a helper. Where that is not possible it is refused, since a plain tuple's
meaning would be another answer.
"""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from types import FunctionType

from vyre.errors import Code, CompileError
from vyre.frontend.context import Context
from vyre.frontend.source import Helper
from vyre.frontend.values import Static, Term, Tuple, cannot_use, defined_by


def defined(ctx: Context, term: Term, name: str) -> object:
    """What the class of `term` has under `name` in place of a tuple's own, or None."""
    if not (isinstance(term, Tuple) and term.named):
        return None
    if name in term.named._fields:
        return None
    ctx.unit.captures.watch(term.named, name)
    return defined_by(term.named, name)


def refuse(ctx: Context, term: Term, *names: str) -> None:
    for name in names:
        if isinstance(term, Tuple) and defined(ctx, term, name) is not None:
            raise cannot_use(term.named, name)


def call(
    ctx: Context,
    term: Term,
    name: str,
    args: Sequence[Term] = (),
    keywords: Mapping[str, Term] | None = None,
) -> Term | None:
    """The result of a method or a property, or None if the class of `term` defines none."""
    found = defined(ctx, term, name)
    if found is None or not isinstance(term, Tuple):
        return None
    found = found.fget if isinstance(found, property) else found
    if isinstance(found, FunctionType) and found.__name__ != "<lambda>":
        found = ctx.helper(found, {term.named.__name__: term.named})
    if not isinstance(found, Helper):
        raise cannot_use(term.named, name)
    return ctx.call_helper(found, [term, *args], keywords or {})


def is_property(ctx: Context, term: Term, name: str) -> bool:
    return isinstance(defined(ctx, term, name), property)


def binary(ctx: Context, name: str, reflected: str, left: Term, right: Term) -> Term | None:
    """As Python chooses between the two sides' methods. None if neither side has one."""
    first, second = (t.named if isinstance(t, Tuple) else None for t in (left, right))
    is_comparison = not reflected.startswith("__r")
    attempts = [(left, name, right), (right, reflected, left)]
    if first and second and first is not second and issubclass(second, first):
        is_new = inspect.getattr_static(first, reflected, None) is not defined_by(second, reflected)
        attempts = attempts[::-1] if is_comparison or is_new else attempts
    elif first is second and not is_comparison:
        del attempts[1]
    declined = None
    for owner, method, other in attempts:
        result = call(ctx, owner, method, [other])
        if isinstance(result, Static) and result.object is NotImplemented:
            declined = method
        elif result is not None:
            return result
        elif is_comparison and isinstance(owner, Tuple) and isinstance(other, Tuple):
            if owner.named:  # It has a tuple's own comparison, which accepts any tuple.
                break
    if declined:
        message = f"{declined} returns NotImplemented for these operands"
        raise CompileError(Code.WRONG_TYPE, message, "give it operands that it accepts.")
    return None
