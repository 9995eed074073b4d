"""What every part of the front end shares while it lowers one function."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from vyre.frontend.captures import Captures
from vyre.frontend.source import Helper, Source
from vyre.frontend.values import Term, leaves
from vyre.ir import ops
from vyre.ir.builder import Builder
from vyre.ir.nodes import Function, Value
from vyre.ir.types import F32, F64, ScalarType


@dataclass
class Specialisation:
    """A helper lowered for one set of argument types."""

    function: Function
    result: Term


@dataclass
class Unit:
    """One kernel and the helpers that it reaches."""

    grid_rank: int
    workgroup: int | None
    fast_math: bool
    is_quiet: bool = False
    captures: Captures = field(default_factory=Captures)
    specialisations: dict[object, Specialisation] = field(default_factory=dict)
    calls: list[Source] = field(default_factory=list)
    undecorated: dict[object, Helper] = field(default_factory=dict)
    operations: int = 0


@dataclass
class Inference:
    """The types that loops give their variables, as in `s = 0.0` and then `s += x[k]`.

    A function is lowered with those known so far, and again until it learns nothing. Types only
    widen, so this ends.
    """

    # By the loop, how often it was met before, and the variable.
    carried: dict[tuple[ast.AST, int, str], Term] = field(default_factory=dict)
    wider: dict[tuple[ast.AST, int, str], Term] = field(default_factory=dict)
    # The loops that generators stand for, which must be the same ones each time.
    generators: dict[object, Any] = field(default_factory=dict)

    def learn(self) -> bool:
        """Take on what the last lowering found, if anything.

        A double may have been one only because another variable was not yet known to be an f32.
        """
        types = {key: {leaf.type for leaf in leaves(term)} for key, term in self.wider.items()}
        is_early = any(F32 in own and F64 not in own for own in types.values())
        found, self.wider = self.wider, {}
        self.carried |= {k: term for k, term in found.items() if not (is_early and F64 in types[k])}
        return bool(found)


class Context(Builder, ABC):
    def __init__(
        self, unit: Unit, source: Source, inference: Inference, params: Sequence[Value]
    ) -> None:
        super().__init__(*params)
        self.unit = unit
        self.source = source
        self.inference = inference
        # The math library relies on the order of its operations, whatever the kernel allows.
        self.float_mode = "fast" if unit.fast_math and not source.is_library else None

    @abstractmethod
    def call_helper(
        self, helper: Helper, args: Sequence[Term], keywords: Mapping[str, Term]
    ) -> Term: ...

    def checked(self, code: ops.OpCode, type: ScalarType, *args: Value) -> Value:
        """An operation whose exact result is a `type`, or else a fault."""
        return self.append(code, args, [type], ops.CHECKED).result

    def helper(self, function: FunctionType, scope: Mapping[str, Any]) -> Helper:
        """A function that has no decorator, and whose text is therefore read late."""
        if function not in self.unit.undecorated:
            source = Source(function, scope)
            source.recall(self.source)
            self.unit.undecorated[function] = Helper(source)
        return self.unit.undecorated[function]

    def library(self, name: str, *args: Term) -> Term:
        """Call a function of the math library."""
        from vyre.frontend import mathlib  # Most kernels do not need it.

        return self.call_helper(mathlib.find(name), args, {})
