"""Record what a program's function does, as the tables and steps of a graph."""

from __future__ import annotations

import linecache
import numbers
import os
import sys
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from vyre.api.trace import expressions, launches
from vyre.api.trace.current import tracing as tracing
from vyre.api.trace.values import Symbol, Traced, TracedArray
from vyre.errors import ArgumentError, Code, CompileError, LimitError, Location, brief
from vyre.guards import Guard, fingerprint, refreshed
from vyre.ir.nodes import Kernel
from vyre.ir.types import BY_DTYPE, ScalarType
from vyre.planner.graph import MAX_STEPS, Node, Tensor
from vyre.planner.terms import Term
from vyre.runtime.arguments import checked_element
from vyre.runtime.array import Array
from vyre.runtime.device import Device

_MAX_AXES = 64  # As in NumPy.
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class _Lowered(NamedTuple):
    kernel: Kernel
    guards: Sequence[Guard]
    named: object  # Keeps alive what the key names by identity.


def _is_internal(frame: FrameType) -> bool:
    module = frame.f_globals.get("__name__", "")
    return frame.f_code.co_filename.startswith(_PACKAGE) or module.startswith("numpy.")


class Kind(NamedTuple):
    """All that a trace may know of its device, as its capabilities have it."""

    is_gpu: bool
    keeps_running: bool = False

    @staticmethod
    def of(device: Device) -> Kind:
        return Kind(device.capabilities.is_gpu, device.capabilities.keeps_running)


class Tracer:
    def __init__(self, arguments: int, kind: Kind) -> None:
        self._arguments = arguments
        self._kind = kind
        self.suits: set[Kind] = set()  # The kinds of device for which work has been divided.
        # The arrays that follow the function's own arguments in every call, and their stand-ins.
        self.held: dict[int, tuple[Any, TracedArray]] = {}
        self.terms: list[Term] = []
        self.tensors: list[Tensor] = []
        # The nodes of the program, and of each loop that is open.
        self.blocks: list[list[Node]] = [[]]
        self._guards: dict[tuple[int, object], Guard] = {}
        self._expired: set[int] = set()
        self._numbers: dict[Hashable, int] = {}
        self._parts: dict[int, frozenset[int]] = {}  # The sizes that a broadcast size comes from.
        self._symbols: dict[int, Symbol] = {}
        self._kernels: dict[Hashable, _Lowered] = {}
        self._count = 0

    def here(self) -> Location | None:
        """The user's line that is being traced."""
        frame: FrameType | None = sys._getframe(1)
        while frame and _is_internal(frame):
            frame = frame.f_back
        if frame is None:
            return None
        file, line = frame.f_code.co_filename, frame.f_lineno
        text = linecache.getline(file, line)
        return Location(file, line, len(text) - len(text.lstrip()), len(text.rstrip()), text)

    # What the graph depends on.

    @property
    def kind(self) -> Kind:
        homes = (array.device for array, _ in self.held.values() if isinstance(array, Array))
        return next(map(Kind.of, homes), self._kind)

    def for_gpu(self) -> bool:
        """Whether to divide work as a GPU wants it. No result may depend on the answer."""
        self.suits.add(self.kind)
        return self.kind.is_gpu

    def may_wait(self) -> bool:
        """Whether a workgroup may wait for one that has started. No result may depend on it."""
        return self.for_gpu() and self.kind.keeps_running

    def watch(self, guards: Sequence[Guard]) -> None:
        for guard in guards:
            self._guards.setdefault((id(guard.holder), guard.key), guard)

    def guards(self) -> list[Guard]:
        """What the function itself changed, such as a count of its runs, is not among them."""
        return [guard for guard in self._guards.values() if refreshed([guard])]

    def lowered(self, key: Hashable) -> Kernel | None:
        known = self._kernels.get(key)
        return known.kernel if known and refreshed(known.guards) is not None else None

    def remember(
        self, key: Hashable, kernel: Kernel, guards: Sequence[Guard], named: object = None
    ) -> Kernel:
        self._kernels[key] = _Lowered(kernel, guards, named)
        self.watch(guards)
        return kernel

    # Sizes and scalars.

    def term(self, *term: Any) -> int:
        key = term[0], fingerprint(term[1:])
        if key not in self._numbers:
            self._numbers[key] = len(self.terms)
            self.terms.append(term)
        return self._numbers[key]

    def size(self, number: int) -> Any:
        if self.terms[number][0] == "constant":
            return self.terms[number][1]
        return self._symbols.setdefault(number, Symbol(self, number, int, None))

    def term_of(self, value: Any) -> int:
        if isinstance(self.own(value), Symbol):
            return int(value.number)
        value = value.item() if isinstance(value, np.generic) else value
        plain = next(kind for kind in (bool, int, float) if isinstance(value, kind))
        return self.term("constant", plain(value))

    def sizes(self, given: Any, what: str) -> tuple[int, ...]:
        parts = tuple(given) if isinstance(given, tuple | list) else (given,)
        for part in parts:
            if isinstance(part, Symbol):
                is_size = part.kind is int
            else:
                is_whole = isinstance(part, numbers.Integral) and not isinstance(part, bool)
                is_size = is_whole and part >= 0
            if not is_size:
                message = f"{brief(given)} is not {what}"
                fix = "use integers that are not negative, or sizes such as x.size; divide with //."
                raise ArgumentError(Code.BAD_GRID, message, fix, self.here())
        return tuple(map(self.term_of, parts))

    def broadcast(self, a: int, b: int) -> int:
        parts = [self._parts.get(size, frozenset([size])) for size in (a, b)]
        if self.terms[b] == ("constant", 1) or parts[0] >= parts[1]:
            return a
        if self.terms[a] == ("constant", 1) or parts[1] >= parts[0]:
            return b
        both = self.term("broadcast", a, b)
        self._parts[both] = parts[0] | parts[1]
        return both

    # Arrays.

    def has_expired(self, array: TracedArray) -> bool:
        return array.number in self._expired

    def own(self, value: Any) -> Any:
        """`value`, unless it is traced and has outlived its trace or its loop."""
        if isinstance(value, Traced) and not value.tracer is self is tracing.get(None):
            message = "this value belongs to a program that is not being traced"
            value.refuse(message, "return it from that program.")
        if isinstance(value, TracedArray) and self.has_expired(value):
            value.refuse(
                "this array was made inside a while_loop's body, and is used after it",
                "make it before the loop, and update it in place: x[:] = ..., x += ...",
            )
        return value

    def array(self, value: Any, name: str) -> TracedArray:
        self.own(value)
        if not isinstance(value, TracedArray):
            what = "a number" if isinstance(value, Symbol) else type(value).__name__
            message = f"{name} must be one of the program's arrays, not {what}"
            fix = "pass it to the program as an argument, or make it with vy.empty or vy.zeros."
            raise CompileError(Code.BAD_TRACE, message, fix, self.here())
        return value

    def new_array(
        self, element: ScalarType, shape: Sequence[int], name: str = "", argument: int | None = None
    ) -> TracedArray:
        if len(shape) > _MAX_AXES:
            message = f"an array cannot have more than {_MAX_AXES} axes"
            raise LimitError(Code.TOO_DEEP, message, "merge some of them.", self.here())
        number = len(self.tensors)
        name = name or f"t{number}"
        self.tensors.append(Tensor(name, element, tuple(shape), argument, self.depth))
        return TracedArray(self, number)

    def hold(self, array: Any) -> TracedArray:
        """Let the program read an array that never changes, such as one of a graph's."""
        if id(array) not in self.held:
            position, number = self._arguments + len(self.held), len(self.tensors)
            shape = tuple(self.term("size", position, axis) for axis in range(array.ndim))
            self.tensors.append(Tensor(f"held{position}", BY_DTYPE[array.dtype], shape, position))
            self.held[id(array)] = array, TracedArray(self, number)
        return self.held[id(array)][1]

    def element_type(self, dtype: Any) -> ScalarType:
        try:
            return checked_element(dtype)
        except ArgumentError as error:
            error.at(self.here())
            raise

    # Steps.

    @property
    def depth(self) -> int:
        return len(self.blocks) - 1

    def add(self, node: Node) -> None:
        self._count += 1
        if self._count > MAX_STEPS:
            message = f"the program has more than {MAX_STEPS:,} steps"
            fix = "repeat with vy.while_loop."
            raise LimitError(Code.TOO_MANY_OPERATIONS, message, fix, node.location)
        self.blocks[-1].append(node)

    @contextmanager
    def loop_body(self) -> Iterator[list[Node]]:
        first = len(self.tensors)
        self.blocks.append([])
        try:
            yield self.blocks[-1]
        finally:
            self.blocks.pop()
            made = range(first, len(self.tensors))
            self._expired.update(k for k in made if self.tensors[k].argument is None)

    # Traced values reach these through their tracer.
    apply = expressions.apply
    convert = expressions.convert
    total = expressions.total
    element = launches.element
    launch = launches.launch
