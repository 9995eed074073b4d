"""Every error that vyre raises, and the stable codes that they carry."""

from __future__ import annotations

from collections.abc import Iterable
from enum import StrEnum
from typing import Any, NamedTuple, Self


class Code(StrEnum):
    """A code never changes its meaning. docs/reference/errors.md lists them all."""

    NO_SOURCE = "VY0101"
    SYNTAX = "VY0102"
    UNSUPPORTED_SYNTAX = "VY0103"
    UNKNOWN_NAME = "VY0104"
    UNASSIGNED = "VY0105"
    BAD_ANNOTATION = "VY0106"
    BAD_CALL = "VY0107"
    RECURSION = "VY0108"
    NOT_CONSTANT = "VY0109"
    BAD_OPTION = "VY0110"
    BAD_CAPTURE = "VY0111"
    BAD_TRACE = "VY0112"
    NO_DERIVATIVE = "VY0113"
    WRONG_TYPE = "VY0201"
    LITERAL_RANGE = "VY0202"
    MIXED_INTEGERS = "VY0203"
    LOSSY_STORE = "VY0204"
    CONFLICTING_TYPES = "VY0205"
    BAD_INDEX = "VY0206"
    BAD_ACCESS = "VY0207"
    DIVERGENT_COLLECTIVE = "VY0208"
    NEEDS_WORKGROUP = "VY0209"
    INVALID_IR = "VY0210"
    ARGUMENT_COUNT = "VY0301"
    ARGUMENT_TYPE = "VY0302"
    ARGUMENT_RANGE = "VY0303"
    READ_ONLY = "VY0304"
    OVERLAP = "VY0305"
    BAD_GRID = "VY0306"
    FREED = "VY0307"
    WRONG_DEVICE = "VY0308"
    BAD_SLICE = "VY0309"
    BAD_SHAPE = "VY0310"
    INDEX_FAULT = "VY0401"
    DIVISION_FAULT = "VY0402"
    ASSERTION_FAULT = "VY0403"
    DATA_RACE = "VY0404"
    UNWRITTEN = "VY0405"
    OVERFLOW_FAULT = "VY0406"
    VALUE_FAULT = "VY0407"
    MATRIX_FAULT = "VY0408"
    NAME_FAULT = "VY0409"
    TYPE_FAULT = "VY0410"
    RAISED_FAULT = "VY0411"
    TOO_MANY_ELEMENTS = "VY0501"
    TOO_MUCH_MEMORY = "VY0502"
    TOO_MANY_OPERATIONS = "VY0503"
    TOO_DEEP = "VY0504"
    WORKGROUP_TOO_LARGE = "VY0505"
    TOO_MANY_STEPS = "VY0506"
    ARRAY_TOO_LARGE = "VY0507"
    TIMED_OUT = "VY0508"
    NO_DEVICE = "VY0601"
    BAD_SETTING = "VY0602"
    OUT_OF_MEMORY = "VY0603"
    DEVICE_FAILED = "VY0604"
    STOPPED = "VY0605"
    CLOSED = "VY0606"
    UNSUPPORTED = "VY0701"
    FILE_ACCESS = "VY0801"
    NOT_AN_ARTIFACT = "VY0802"
    TRUNCATED_ARTIFACT = "VY0803"
    ALTERED_ARTIFACT = "VY0804"
    NEWER_ARTIFACT = "VY0805"
    ARTIFACT_TOO_LARGE = "VY0806"
    INVALID_ARTIFACT = "VY0807"
    BAD_VERTEX = "VY0901"
    BAD_WEIGHT = "VY0902"
    BAD_GRAPH = "VY0903"
    CYCLE = "VY0904"
    UNREADABLE_FILE = "VY0910"
    NOT_UTF8 = "VY0911"
    NOT_A_GRAPH = "VY0912"
    BAD_ROW = "VY0913"
    BAD_COLUMNS = "VY0914"
    AMBIGUOUS_FILE = "VY0915"
    WRONG_COUNT = "VY0916"
    FILE_LIMIT = "VY0917"
    MISSING_READER = "VY0918"
    BAD_GROUP = "VY1001"
    BAD_CLASS = "VY1002"
    BAD_REPEAT = "VY1003"
    BAD_ESCAPE = "VY1004"
    NOT_REGULAR = "VY1005"
    EMPTY_MATCH = "VY1006"
    PATTERN_LIMIT = "VY1007"
    PATTERN_SET_LIMIT = "VY1008"
    AMBIGUOUS_PATTERN = "VY1009"
    UNREADABLE_TEXT = "VY1010"
    UNREADABLE_PATTERNS = "VY1020"
    PATTERNS_NOT_UTF8 = "VY1021"
    NO_PATTERNS = "VY1022"
    INPUT_IS_OUTPUT = "VY1023"
    BAD_GLOB = "VY1024"
    DAMAGED_ARCHIVE = "VY1025"
    SCAN_LIMIT = "VY1026"
    BAD_RULE_FILE = "VY1027"
    GIT_FAILED = "VY1028"
    BAD_TERM = "VY1101"
    BAD_RULE = "VY1102"
    NO_SUCH_CLASS = "VY1103"
    BAD_COST = "VY1104"
    NO_TERM = "VY1105"
    BAD_EGRAPH_FILE = "VY1106"
    EGRAPH_FILE_ACCESS = "VY1107"
    EGRAPH_LIMIT = "VY1108"
    BAD_ANALYSIS = "VY1109"
    CONFLICT = "VY1110"
    MISSING_DASK = "VY1201"
    NO_SCHEDULER = "VY1202"
    NO_WORKERS = "VY1203"
    VERSION_MISMATCH = "VY1204"
    NOT_SHIPPED = "VY1205"
    TASK_FAILED = "VY1206"
    PATHS_DIFFER = "VY1207"


class Location(NamedTuple):
    """A span of one source line. Columns count characters from 0; `text` is the line, if known."""

    file: str
    line: int
    column: int = 0
    end: int = 0
    text: str = ""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def excerpt(self) -> list[str]:
        """The line, and a caret under the span."""
        text = self.text.rstrip().replace("\t", " ")
        if not text:
            return []
        indent = len(text) - len(text.lstrip())
        before = printable(text[indent : self.column])
        span = printable(text[self.column : self.end])
        return [printable(text[indent:]), " " * len(before) + "^" * max(len(span), 1)]


def printable(text: str) -> str:
    """`text` with its control characters escaped, so that it cannot drive a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _shortened(line: str) -> str:
    """A name in a message may come from a file, and be of any length."""
    return printable(line if len(line) <= 1500 else f"{line[:1000]}...{line[-400:]}")


def nearest(name: str, known: Iterable[str], otherwise: str) -> str:
    """A fix that suggests the closest of the `known` names, or `otherwise` if none is close."""
    import difflib  # Only a mistake needs it.

    matches = difflib.get_close_matches(name, sorted(known), n=1)
    return f"did you mean {matches[0]}?" if matches else otherwise


def install_extra(name: str) -> str:
    """The fix for a missing extra. vyre is not on PyPI, so its name there would be a stranger's."""
    return f"run pip install '.[{name}]' in vyre's checkout."


class Error(Exception):
    """The base of vyre's errors: `code` is stable, and `fix` says what to do.

    `file` and `line` give the place, and `message` may be reworded between releases.
    docs/reference/errors.md lists the codes.
    """

    def __init__(self, code: str, message: str, fix: str, location: Location | None = None) -> None:
        super().__init__(code, message, fix)
        self.code = str(code)
        self.message = message
        self.fix = fix
        self.location = location
        self.notes: list[str] = []

    @property
    def file(self) -> str | None:
        return self.location.file if self.location else None

    @property
    def line(self) -> int | None:
        return self.location.line if self.location else None

    def at(self, location: Location | None) -> Self:
        """Place the error, unless a more precise place is already known."""
        self.location = self.location or location
        return self

    def __str__(self) -> str:
        place = f"{self.location}: " if self.location else ""
        lines = [_shortened(f"{place}{self.message} [{self.code}]")]
        if self.location:
            lines += ["    " + line for line in self.location.excerpt()]
        lines += [*map(printable, self.notes), _shortened(f"Fix: {self.fix}")]
        return "\n".join(lines)


class CompileError(Error):
    """A kernel or a program uses something that vyre cannot compile."""


class ArgumentError(Error):
    """An argument or a grid does not suit the call."""


class KernelFault(Error):
    """A kernel or a program failed while it ran.

    Most faults are also the exception that Python would raise, such as IndexError. The arrays that
    were being written hold partial results.
    """


class UnsupportedError(Error):
    """A device cannot do what a valid kernel asks."""


class LimitError(Error):
    """A documented limit was passed."""


class DeviceError(Error):
    """A device is missing, or has failed."""


class ArtifactError(Error):
    """A saved file cannot be used."""


class InputError(Error):
    """A pattern, graph or file is not valid."""


class IndexFault(KernelFault, IndexError):
    """An index was out of range; `index` and `length` hold the values."""

    index: int
    length: int


class DivisionFault(KernelFault, ZeroDivisionError):
    """An integer was divided by zero."""


class AssertionFault(KernelFault, AssertionError):
    """An `assert` failed."""


class OverflowFault(KernelFault, OverflowError):
    """An unnamed integer needed more than 64 bits, or was stored where it does not fit."""


class TimeLimit(LimitError, TimeoutError):
    """Work was stopped by `vy.timeout`, or by the timeout of a job."""


class ServerClosed(DeviceError, RuntimeError):
    """A server takes no more jobs, as an executor takes none after `shutdown`."""


def a_or_an(noun: str) -> str:
    return f"an {noun}" if noun.lower().startswith((*"aeio", "nd")) else f"a {noun}"


def brief(value: Any) -> str:
    """A user's value, short enough for a message."""
    if isinstance(value, int) and value.bit_length() > 256:
        return f"an integer of {value.bit_length()} bits"
    text = repr(value)
    return text if len(text) <= 80 else text[:77] + "..."
