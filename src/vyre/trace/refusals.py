"""The errors of tracing. Whoever evaluates the user's line adds its place."""

from __future__ import annotations

from collections.abc import Callable

from vyre.errors import Code, CompileError


class Unmergeable(CompileError):
    """Two paths leave values that no one variable of the program can hold."""


class Missing(CompileError):
    """The library does not have a function, or one of its options."""


class NeedsValue(CompileError):
    """Python needs a number that only the running program will know."""


class Misguess(CompileError):
    """What was guessed at `site` does not hold, so the function may be traced again without it."""

    def __init__(self, site: object, message: str, fix: str) -> None:
        super().__init__(Code.BAD_TRACE, message, fix)
        self.site = site

    def __reduce__(self) -> tuple[object, ...]:
        return CompileError, (self.code, self.message, self.fix, self.location)


class Mistake(CompileError):
    """NumPy would refuse this too. Each subclass is also the exception that it would raise."""


class BadValue(Mistake, ValueError):
    pass


class BadType(Mistake, TypeError):
    pass


class BadIndex(Mistake, IndexError):
    pass


class Unreachable(BaseException):
    """A check that always fails has been recorded, so nothing after it on this path can run."""


class Restart(BaseException):
    """The outermost loop or branch that is younger than `born` must `prepare`, and begin again."""

    def __init__(self, born: int, prepare: Callable[[], None]) -> None:
        self.born, self.prepare = born, prepare


def unsupported(what: str, fix: str = "do that outside the program.") -> CompileError:
    return CompileError(Code.BAD_TRACE, f"{what} is not supported in a program", fix)


def missing(name: str, fix: str = "do that outside the program, or in a kernel.") -> CompileError:
    return Missing(Code.BAD_TRACE, f"{name} is not supported in a program", fix)


def bad_value(message: str, fix: str = "correct the arguments.") -> CompileError:
    return BadValue(Code.BAD_CALL, message, fix)


def bad_type(message: str, fix: str = "convert the operands with .astype.") -> CompileError:
    return BadType(Code.WRONG_TYPE, message, fix)


def bad_index(message: str, fix: str = "correct the index.") -> CompileError:
    return BadIndex(Code.BAD_INDEX, message, fix)
