"""Match the arguments of a launch to a kernel's parameters."""

from __future__ import annotations

import numbers
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from vyre.api.definitions import Definition
from vyre.errors import ArgumentError, Code, CompileError, brief
from vyre.frontend.annotations import ArraySpec, ConstSpec, NumberSpec, scalar_type
from vyre.frontend.values import from_python
from vyre.guards import Guard, fingerprint
from vyre.ir.types import BY_DTYPE, ScalarType
from vyre.runtime import registry
from vyre.runtime.arguments import (
    HostArray,
    checked_array,
    checked_scalar,
    find_aliases,
    is_contiguous,
)
from vyre.runtime.array import Array
from vyre.runtime.device import Device
from vyre.runtime.foreign import as_resident


class ArrayArguments:
    """The arrays among `values`: their checks, their aliases, and the device that they decide."""

    def __init__(self) -> None:
        self.values: list[Any] = []
        self.views: dict[int, HostArray] = {}
        self._names: dict[int, str] = {}
        self._written: set[int] = set()

    def add_array(
        self, name: str, value: Any, element: ScalarType | None, written: bool
    ) -> HostArray | Array:
        """Check the array that is to be the next of `values`."""
        position = len(self.values)
        resident = None if isinstance(value, np.ndarray) else as_resident(name, value)
        value = value if resident is None else resident._outline(name)
        view = self.views[position] = checked_array(name, value, element, written)
        self._names[position] = name
        if written:
            self._written.add(position)
        return view if resident is None else resident

    def settle(self, device: Device | None) -> None:
        self.resident = {k for k in self.views if isinstance(self.values[k], Array)}
        self.device, self.choice = self._choose(device)
        # The others are copied to the device, where they have no gaps and overlap nothing of its.
        shares = self.device.capabilities.shares_host_memory
        self.in_place = set(self.views) if shares else self.resident
        self.aliases: dict[int, int] = {}
        for group in (self.in_place, self.views.keys() - self.in_place) if self._written else ():
            views = {k: self.views[k] for k in sorted(group)}
            self.aliases |= find_aliases(views, self._written, self._names)

    def _choose(self, device: Device | None) -> tuple[Device, list[Guard]]:
        """Work runs where its resident arrays are. The guards are what else decided."""
        reason = "the launch is"
        for position in sorted(self.resident):
            name, home = self._names[position], self.values[position].device
            if device is None:
                device, reason = home, f"{name} is"
            elif home is not device:
                message = f"{name} is on {home.name}, and {reason} on {device.name}"
                fix = f"copy it there, with vy.device({device.name!r}).array({name}.numpy())."
                if not name.isidentifier():  # A graph's array.
                    fix = f"move it there, with its .to({device.name!r})."
                raise ArgumentError(Code.WRONG_DEVICE, message, fix)
        return (device, []) if device else registry.current()


class Binding(ArrayArguments):
    """A launch's checked arguments. `values` has no constants. Equal keys mean the same code."""

    def __init__(
        self,
        definition: Definition,
        args: Sequence[Any],
        keywords: Mapping[str, Any],
        device: Device | None = None,
    ) -> None:
        super().__init__()
        self.all: list[Any] = []  # One for each parameter: for a scalar, its type.
        self.constants: dict[int, Any] = {}  # As given, by position in `all`.
        types: list[Hashable] = []
        given = in_order(definition, args, keywords)
        for (name, spec), value in zip(definition.specs.items(), given, strict=True):
            if isinstance(spec, ConstSpec):
                self.constants[len(self.all)] = value
                self.all.append(checked_constant(name, value, spec.kind))
                types.append(fingerprint(self.all[-1]))
                continue
            if isinstance(spec, ArraySpec):
                value = self.add_array(name, value, spec.element, spec.access != "in")
                check_family(name, spec, value.dtype)
                types.append((value.dtype, value.ndim))
                self.all.append(value)
            else:
                type = spec.holder(name, value) if isinstance(spec, NumberSpec) else spec
                value = checked_scalar(name, value, type)
                types.append(type)
                self.all.append(type)
            self.values.append(value)
        self.settle(device)
        views = self.views.items()
        self.contiguous = frozenset(
            k for k, v in views if k not in self.in_place or is_contiguous(v)
        )
        self.key = tuple(types), self.contiguous, tuple(self.aliases.items())

    @property
    def kinds(self) -> list[object] | None:
        """If every array is resident, the kind of each argument."""
        if self.views and len(self.resident) == len(self.views):
            return [value._kind if isinstance(value, Array) else None for value in self.values]
        return None


def check_family(name: str, spec: ArraySpec, dtype: np.dtype[Any]) -> None:
    if spec.family and not spec.admits(BY_DTYPE[dtype]):
        message = f"{name} must hold {spec.holds}, not {dtype}"
        fix = f"pass such an array, or leave out [{spec.family.__name__}] to accept any type."
        raise ArgumentError(Code.ARGUMENT_TYPE, message, fix)


def in_order(
    definition: Definition, args: Sequence[Any], keywords: Mapping[str, Any]
) -> Sequence[Any]:
    if not keywords and len(args) == len(definition.specs):
        return args
    try:
        bound = definition.signature.bind(*args, **keywords)
    except TypeError as error:
        name = definition.name
        fix = f"call it as {name}[grid]({', '.join(definition.specs)})."
        raise ArgumentError(Code.ARGUMENT_COUNT, f"cannot launch {name}: {error}", fix) from None
    bound.apply_defaults()
    return list(bound.arguments.values())


def checked_constant(name: str, value: Any, kind: type | None) -> Any:
    if kind is int and isinstance(value, numbers.Integral):
        return int(value)
    if kind is float and isinstance(value, numbers.Real):
        return float(value)
    if kind is bool and isinstance(value, bool | np.bool_):
        return bool(value)
    if kind and issubclass(kind, np.generic) and (type := scalar_type(kind)):
        return kind(checked_scalar(name, value, type))
    try:
        from_python(value)
    except CompileError:
        pass
    else:
        if kind is None or isinstance(value, kind):
            return value
    wanted = f"a constant {kind.__name__}" if kind else "a constant"
    fix = "pass such a value, or change the parameter's annotation."
    raise ArgumentError(Code.ARGUMENT_TYPE, f"{name} must be {wanted}, not {brief(value)}", fix)
