"""Compile `print` to one operation: fixed text, with a format for each run-time value."""

from __future__ import annotations

from vyre.errors import Code, CompileError
from vyre.frontend import conversions, methods
from vyre.frontend.context import Context
from vyre.frontend.layouts import SmallType
from vyre.frontend.values import NONE, Complex, Literal, Static, Term, Tuple, Vector
from vyre.ir import ops
from vyre.ir.nodes import Value
from vyre.ir.rules import format_problem


class Formatted(tuple[tuple[Term, str], ...]):
    """An f-string: its parts, each with a format."""


def _check_format(sample: object, spec: str) -> None:
    if problem := format_problem(sample, spec):
        message = f"cannot print with the format {spec!r}: {problem}"
        raise CompileError(Code.BAD_CALL, message, "correct the format.")


def lower_print(
    ctx: Context, *args: Term, sep: Term = NONE, end: Term = NONE, flush: Term = NONE
) -> Term:
    texts: list[str] = [""]
    values: list[Value] = []

    def write(term: Term, spec: str = "", instead_of_none: str = "None") -> None:
        match term:
            case Static(None) if not spec:
                texts[-1] += instead_of_none
            case Static(Formatted() as parts):
                for part in parts:
                    write(*part)
            case Static(constant) | Literal(constant):
                _check_format(constant, spec)
                texts[-1] += format(constant, spec)
            case Vector() | Complex():
                texts[-1] += f"{SmallType(term.shape)}(" if isinstance(term, Vector) else "complex("
                for k, item in enumerate(term.items):
                    texts[-1] += ", " if k else ""
                    write(item, spec)
                texts[-1] += ")"
            case Tuple():
                methods.refuse(ctx, term, "__format__", "__str__", "__repr__")
                _check_format((), spec)
                texts[-1] += f"{term.named.__name__}(" if term.named else "("
                for k, item in enumerate(term.items):
                    texts[-1] += ", " if k else ""
                    texts[-1] += f"{term.named._fields[k]}=" if term.named else ""
                    write(item)
                texts[-1] += ",)" if len(term.items) == 1 and not term.named else ")"
            case _:
                values.append(value := conversions.typed(ctx, term).value)
                _check_format(value.scalar.dtype.type(value.scalar.max), spec)
                _check_format(value.scalar.dtype.type(value.scalar.min), spec)
                texts.extend([spec, ""])

    for k, term in enumerate(args):
        if k:
            write(sep, instead_of_none=" ")
        write(term)
    write(end, instead_of_none="\n")
    ctx.do(ops.PRINT, *values, attr=tuple(texts))
    return NONE
