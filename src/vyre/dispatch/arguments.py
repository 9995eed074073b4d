"""The one description of a call's arguments."""

from __future__ import annotations

import inspect
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from vyre.dispatch import records, trees
from vyre.dispatch.parameters import Parameters, check_elements, checked_constant, checked_number
from vyre.dispatch.parts import Parts, has_parts
from vyre.errors import ArgumentError, Code, LimitError
from vyre.frontend.annotations import ArraySpec, ConstSpec, NumberSpec, Spec
from vyre.guards import Guard, fingerprint
from vyre.ir import small_floats
from vyre.ir.limits import too_deep
from vyre.ir.types import I64, ScalarType
from vyre.runtime import columns, registry
from vyre.runtime.arguments import HostArray, checked_array, find_aliases, host_view, identity
from vyre.runtime.device import Array, Device
from vyre.runtime.foreign import as_resident

MAX_LEAVES = 10_000
_GATHERING = inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD


class ArrayForm(NamedTuple):
    """All that compiled code takes for granted about an array. `leaf` is its place among those."""

    leaf: int
    dtype: np.dtype[Any]
    ndim: int
    is_dense: bool


class NumberForm(NamedTuple):
    leaf: int
    type: type


class ConstantForm(NamedTuple):
    constant: int
    key: Hashable


class TreeForm(NamedTuple):
    container: int
    kind: trees.Kind
    keys: Hashable  # The kind's own would take 1 for 1.0.
    children: tuple[Any, ...]


class SameTree(NamedTuple):
    """A container that was met before."""

    container: int


Form: TypeAlias = ArrayForm | NumberForm | ConstantForm | TreeForm | SameTree


class Arguments:
    """A call, sorted into `leaves`, which are its arrays and numbers, and `constants`.

    `signature` has a form for each parameter. Calls with the same one differ only in the sizes and
    the values of their leaves, and in where those are. A leaf is a number, a NumPy view or a
    resident array, and `given` has it as the caller passed it.
    """

    def __init__(
        self,
        parameters: Parameters,
        args: Sequence[Any],
        keywords: Mapping[str, Any],
        device: Device | None = None,
        captured: Collection[int] = (),
    ) -> None:
        """The containers whose ids are `captured` are constants: the function finds them too."""
        self.parameters, self._captured = parameters, captured
        self.values = parameters.bind(args, keywords)
        self.leaves: list[Any] = []
        self.given: list[Any] = []
        self.names: list[str] = []
        self.views: dict[int, HostArray] = {}  # For a resident array, its outline.
        self.resident: list[int] = []
        self.containers: list[Any] = []
        self.constants: list[Any] = []
        self.opened: list[int] = []  # The containers that are objects with parts.
        self._seen: dict[int, int] = {}
        named = zip(parameters.specs.items(), parameters.kinds, self.values, strict=True)
        try:
            self.signature = tuple(
                [
                    self._tree(name, value, spec)
                    if kind in _GATHERING
                    else self._describe(name, value, spec)
                    for (name, spec), kind, value in named
                ]
            )
        except RecursionError:
            raise too_deep() from None
        self.device, self.choice = self._choose(device)

    def _describe(self, name: str, value: Any, spec: Spec | None) -> Form:
        if spec is None and isinstance(value, np.ndarray) and value.dtype.names and value.ndim:
            return self._tree(name, value, None)
        if isinstance(spec, ArraySpec) or (spec is None and isinstance(value, np.ndarray | Array)):
            return self._array(name, value, spec)
        if isinstance(spec, ScalarType | NumberSpec):
            number = checked_number(name, value, spec)
            return NumberForm(self._add(name, value, number), type(number))
        if isinstance(spec, ConstSpec):
            value = checked_constant(name, value, spec.kind)
        elif is_number(value):
            return NumberForm(self._add(name, value, value), type(value))
        elif id(value) in self._seen:
            return SameTree(self._seen[id(value)])
        elif id(value) not in self._captured and trees.split(value):
            return self._tree(name, value, None)
        elif is_array(value):
            return self._array(name, value, None)
        elif self.parameters.parts is not None and has_parts(type(value)):
            keys = tuple(self.parameters.parts.get(len(self.opened), ()))
            self.opened.append(len(self.containers))
            return self._items(name, value, trees.Kind(type(value), keys), map(value._part, keys))
        columns.refuse_table(name, value)
        self.constants.append(value)
        return ConstantForm(len(self.constants) - 1, constant_key(value))

    def _add(self, name: str, given: Any, leaf: Any) -> int:
        if len(self.leaves) == MAX_LEAVES:
            message = f"the arguments hold more than {MAX_LEAVES:,} separate arrays and numbers"
            raise LimitError(Code.TOO_MANY_OPERATIONS, message, f"make one array of {name}.")
        self.names.append(name)
        self.given.append(given)
        self.leaves.append(leaf)
        return len(self.leaves) - 1

    def _tree(self, name: str, container: Any, spec: Spec | None) -> TreeForm:
        kind, items = trees.split(container) or records.split(container)
        if not isinstance(container, tuple | slice):
            self._seen[id(container)] = len(self.containers)
        return self._items(name, container, kind, items, spec)

    def _items(
        self,
        name: str,
        whole: Any,
        kind: trees.Kind,
        items: Iterable[Any],
        spec: Spec | None = None,
    ) -> TreeForm:
        number = len(self.containers)
        self.containers.append(whole)
        children = tuple([self._describe(name, item, spec) for item in items])
        return TreeForm(number, kind, fingerprint(kind.keys), children)

    def _array(self, name: str, value: Any, spec: ArraySpec | None) -> ArrayForm:
        if spec is None and isinstance(value, np.matrix):
            message = f"{name} is a matrix, whose operations are not an array's"
            raise ArgumentError(Code.ARGUMENT_TYPE, message, "convert it with np.asarray.")
        resident = as_resident(name, value)
        view = host_view(name, value) if resident is None else resident._outline(name)
        if not spec and small_floats.name_of(view.dtype):
            checked_array(name, np.atleast_1d(view.view(np.uint16)), None, False)
        elif spec or view.dtype not in (np.complex64, np.complex128):
            is_written = spec is not None and spec.access != "in"
            checked = view.reshape(1) if not view.ndim else view if resident is not None else value
            checked_array(name, checked, spec.element if spec else None, is_written)
        if spec and spec.family:
            check_elements(name, spec, view.dtype)
        leaf = self._add(name, value, view if resident is None else resident)
        self.views[leaf] = view
        self.resident += [leaf] * (resident is not None)
        return ArrayForm(leaf, view.dtype, view.ndim, view.flags.c_contiguous)

    def _choose(self, device: Device | None) -> tuple[Device, list[Guard]]:
        """Work runs where its resident arrays are. The guards are what else decided."""
        reason = "the launch is"
        for leaf in self.resident:
            name, home = self.names[leaf], self.leaves[leaf].device
            if device is None:
                device, reason = home, f"{name} is"
            elif home is not device:
                message = f"{name} is on {home.name}, and {reason} on {device.name}"
                fix = f"copy it there, with vy.device({device.name!r}).array({name}.numpy())."
                raise ArgumentError(Code.WRONG_DEVICE, message, fix)
        return (device, []) if device else registry.current()

    @property
    def in_place(self) -> Collection[int]:
        """The other arrays are copied to the device, where they have no gaps."""
        return self.views.keys() if self.device.capabilities.shares_host_memory else self.resident

    @cached_property
    def repeats(self) -> dict[int, int]:
        """For each array that shows the very elements of an earlier one, the first of those."""
        first: dict[object, int] = {}
        views = self.views.items() if len(self.views) > 1 else ()
        found = {k: first.setdefault(identity(v) if v.size else id(v), k) for k, v in views}
        return {k: earlier for k, earlier in found.items() if earlier != k}

    def aliases(self, written: set[int]) -> dict[int, int]:
        """The repeats of the written arrays. Any other overlap with one of those is refused."""
        aliases: dict[int, int] = {}
        names, in_place = dict(enumerate(self.names)), self.in_place
        for group in (in_place, self.views.keys() - in_place) if written else ():
            aliases |= find_aliases({k: self.views[k] for k in sorted(group)}, written, names)
        return aliases

    def rebuilt(
        self, leaves: Sequence[Any], stands_in: bool = False
    ) -> tuple[list[Any], list[Any]]:
        """The value of each parameter around other leaves, and the new containers.

        An object with parts stays as it is, unless another `stands_in` for it.
        """
        containers = list(self.containers)
        values = [self._rebuilt(form, leaves, containers, stands_in) for form in self.signature]
        return values, containers

    def _rebuilt(
        self, form: Form, leaves: Sequence[Any], containers: list[Any], stands_in: bool
    ) -> Any:
        if isinstance(form, TreeForm):
            number = form.container
            items = [self._rebuilt(child, leaves, containers, stands_in) for child in form.children]
            if number not in self.opened:
                containers[number] = form.kind.build(items)
            elif stands_in:
                names: Any = form.kind.keys
                parts = Parts(self.opened.index(number), zip(names, items, strict=True))
                containers[number] = form.kind.type._stand_in(parts)
        if isinstance(form, TreeForm | SameTree):
            return containers[form.container]
        return (self.constants if isinstance(form, ConstantForm) else leaves)[form[0]]

    def named(self) -> Iterator[object]:
        """The objects that the signature tells apart by their addresses."""
        pending = list(self.constants)
        for constant in pending:
            if isinstance(constant, tuple):
                pending += constant
            else:
                yield from _parts(constant)


def is_number(value: object) -> bool:
    """Subclasses of Python's numbers, such as enums, are constants."""
    if type(value) is int:
        return I64.min <= value <= I64.max
    return type(value) in (bool, float, complex) or (
        isinstance(value, np.generic) and small_floats.kind_of(value.dtype) in "biufc"
    )


def is_array(value: Any) -> bool:
    """Whether it holds elements that can be viewed, on the host or on a device."""
    if value is None or isinstance(value, type | np.generic):
        return False
    if hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__"):
        return True
    try:
        return columns.is_column(value) or memoryview(value) is not None
    except TypeError:
        return False


def _parts(constant: Any) -> tuple[Any, ...]:
    """A method is a new object each time that it is looked up."""
    return (constant.__func__, constant.__self__) if inspect.ismethod(constant) else (constant,)


def constant_key(constant: Any) -> Hashable:
    if isinstance(constant, range | np.dtype | frozenset):
        return type(constant), constant
    return fingerprint(_parts(constant))
