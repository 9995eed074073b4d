"""Make one Python value of those that several paths leave in a place.

Each path gives a sample. Their form is the most that they have in common: whatever differs becomes
a result of the branch, or a value that the loop carries. Lengths that differ in the same way share
one result, so arrays that shrink together are still known to have the same length.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from vyre.array import primitives as p
from vyre.array.builder import FALSE, TRUE
from vyre.array.faults import Fault
from vyre.array.nodes import Type, Value, substituted
from vyre.array.sizes import ZERO, Shape, Size, Symbol, result, size
from vyre.array.views import IndexMap
from vyre.dispatch import trees
from vyre.errors import Code, CompileError, brief
from vyre.guards import fingerprint
from vyre.immutable import entity, immutable
from vyre.ir.types import BOOL, I64
from vyre.trace import mixed
from vyre.trace.conversions import convert, result_type
from vyre.trace.current import current
from vyre.trace.memory import Link, Storage, Window
from vyre.trace.recording import UNBOUND, Place
from vyre.trace.refusals import Unmergeable, Unreachable, unsupported
from vyre.trace.values import (
    Array,
    DType,
    Scalar,
    Traced,
    element_of,
    is_number,
    new_array,
    python_number,
    traced,
)

_MAX_DEPTH = 20
DEAD: Any = object()  # Nothing on this path reads the place again.


class Maybe(NamedTuple):
    """A variable that has been assigned only if a flag of the program is true."""

    value: Any
    flag: Value


@entity
class OrNone:
    """A value that is None unless a flag of the program is true."""

    value: Any
    flag: Value

    def __bool__(self) -> bool:
        raise unsupported("this use of a value that may be None", "test it with `is None` first.")

    def __eq__(self, other: object) -> bool:
        return bool(self)

    def present(self) -> Any:
        fault = Fault("type", "this value is None", "test it with `is None` first.")
        current().check(self.flag, fault)
        return self.value


class _Part(NamedTuple):
    window: Window
    version: Value
    is_whole: bool
    links: Mapping[Storage, Link]
    stale: CompileError | None


class Sample:
    """What a place holds at the end of a path. It stays so when the path is undone."""

    def __init__(self, item: Any, varies: bool = False, depth: int = 0) -> None:
        self.bound: Value = FALSE if item is UNBOUND else TRUE
        if isinstance(item, Maybe):
            item, self.bound = item
        self.is_something: Value = FALSE if item is None or item is DEAD else TRUE
        if isinstance(item, OrNone):
            item, self.is_something = item.value, item.flag
        item = current().lists.get(id(item), item)
        self.item = traced(item) if isinstance(item, np.ndarray) else item
        self.is_present = item is not UNBOUND and item is not DEAD
        self.is_dead = item is DEAD
        self.varies = varies  # Whether to take it that other paths have other numbers here.
        self.parts = [
            _Part(w, w.storage.latest(), w.is_whole, w.storage.links, w.storage.stale)
            for w in (self.item.windows if isinstance(self.item, Array) else ())
        ]
        tree = trees.split(item, current().birth(item) > 0) if depth < _MAX_DEPTH else None
        self.kind = tree[0] if tree else None
        self.children = [Sample(child, False, depth + 1) for child in tree[1]] if tree else []

    def expect_lengths_of(self, other: Sample) -> None:
        """Assume that lengths which agree in this call always do, as in a loop on `x = a @ x`."""
        facts = current().facts
        if self.parts and other.parts and self.item.ndim == other.item.ndim:
            for a, b in zip(*(s.parts[0].window.map.shape for s in (self, other)), strict=True):
                if facts.in_example(facts.normal(a - b)) == 0:
                    facts.assumes_equal(a, b)
        for child, theirs in zip(self.children, other.children, strict=False):
            child.expect_lengths_of(theirs)


@immutable
class _Same:
    item: Any = field(compare=False)


@immutable
class _Number:
    dtype: DType
    is_weak: bool


@immutable
class _Array:
    dtype: DType
    shape: Shape
    is_writeable: bool
    is_row_major: bool


@immutable
class _Tree:
    kind: trees.Kind
    children: tuple[Form, ...]
    originals: tuple[Any, ...] = field(compare=False)


@immutable
class _Optional:
    """What may be unassigned, or else what may be None."""

    inner: Form
    may_be_none: bool = False


Form: TypeAlias = mixed.Form | _Same | _Number | _Array | _Tree | _Optional
Path: TypeAlias = Mapping[Place, Sample]
# One of the merged storages, by its number, and an earlier one or an older storage.
_Pair: TypeAlias = tuple[int, int | Storage]


class Merge:
    """The forms of some places over some paths, which parted at the time `born`.

    The values of the program come in this order: `first` others, the lengths, the forms' own, and
    the flags of links.
    """

    def __init__(self, paths: Sequence[Path], born: int, first: int = 0) -> None:
        self.born, self.first = born, first
        self.is_retyped = False  # Whether some number has another type than on one of the paths.
        self.is_converted = False  # Whether it has another dtype too.
        self.is_rounded = False  # Whether the first path would be better off by itself.
        self._lengths: dict[tuple[Size | None, ...], Size] = {}
        self.forms: dict[Place, Form] = {}
        for place in paths[0]:
            self._name = "the result" if place.key == "return" else brief(place.key).strip("'")
            form = self.forms[place] = self._form([path[place] for path in paths])
            if isinstance(form, _Optional) and not (form.may_be_none or place.is_variable):
                message = f"{self._name} exists on one path and not on another"
                raise Unmergeable(Code.CONFLICTING_TYPES, message, "assign it beforehand.")
        # Each pair that may be one allocation, and whether a flag can tell.
        self.links: dict[_Pair, bool] = {}
        for path in paths:
            for pair, link in self._aliases(path).items():
                self.links[pair] = self.links.get(pair, True) and isinstance(link, Value)

    def is_like(self, other: Merge) -> bool:
        return self.forms == other.forms and self.links == other.links

    def _form(self, samples: Sequence[Sample]) -> Form:
        present = [sample for sample in samples if sample.is_present]
        if not present:
            return _Same(UNBOUND)
        things = [sample for sample in present if sample.item is not None]
        if things and any(sample.is_something != TRUE for sample in present):
            self.is_retyped, self.is_rounded = True, self.is_rounded or present[0].item is None
            others = [sample if sample in things else Sample(DEAD) for sample in samples]
            form: Form = _Optional(self._present_form(others, things), may_be_none=True)
        else:
            form = self._present_form(samples, present)
        is_bound = all(sample.is_dead or sample.bound == TRUE for sample in samples)
        return form if is_bound else _Optional(form)

    def _present_form(self, samples: Sequence[Sample], present: Sequence[Sample]) -> Form:
        items, one = [sample.item for sample in present], present[0]
        is_fixed = not any(sample.varies for sample in present) and self._is_older(one)
        if is_fixed and all(_is_same(one.item, item) for item in items):
            return _Same(one.item)
        if all(map(is_number, items)):
            if form := mixed.Form.of(items):
                self.is_retyped = self.is_converted = True
                return form
            return self._number_form(items)
        if all(isinstance(x, Array) or is_number(x) for x in items):
            arrays = list(map(traced, items))
            if len({(x.dtype, x.ndim) for x in arrays}) == 1 and all(s.parts for s in present):
                return self._array_form(samples, present)
            if all(x.ndim == 0 for x in arrays) and len({x.dtype for x in arrays}) == 1:
                raise self._unmergeable(items, "make it a number on each, with x[()].")
        elif one.kind and all(sample.kind == one.kind for sample in present):
            children = [
                self._form([s.children[k] if s.is_present else Sample(DEAD) for s in samples])
                for k in range(len(one.children))
            ]
            older = (item for item in items if current().birth(item) < self.born)
            return _Tree(one.kind, tuple(children), tuple(older))
        raise self._unmergeable(items, "give it one dtype and one number of axes on every path.")

    def _unmergeable(self, items: Sequence[Any], fix: str) -> Unmergeable:
        kinds = list(dict.fromkeys(map(_described, items)))
        message = f"{self._name} is {kinds[0]} on one path and {kinds[-1]} on another"
        return Unmergeable(Code.CONFLICTING_TYPES, message, fix)

    def _is_older(self, sample: Sample) -> bool:
        item, recording = sample.item, current()
        if isinstance(item, Scalar):
            held = item.held
            return recording.precedes(held.symbols if isinstance(held, Size) else held, self.born)
        if isinstance(item, Array):
            storage, shown = item.windows[0]
            return storage.born < self.born and recording.precedes(shown.symbols, self.born)
        if isinstance(item, tuple | slice):
            flags = (child.is_something for child in sample.children)
            return recording.precedes(flags, self.born) and all(
                map(self._is_older, sample.children)
            )
        return recording.birth(item) < self.born

    def _number_form(self, items: Sequence[Any]) -> _Number:
        numbers = list(map(traced, items))
        form = _Number(result_type(*numbers), all(x.is_weak for x in numbers))
        for item, x in zip(items, numbers, strict=True):
            self.is_retyped |= (x.dtype, x.is_weak) != (form.dtype, form.is_weak)
            if x.dtype != form.dtype:
                with np.errstate(all="ignore"):
                    is_exact = type(item) in (bool, int, float) and (
                        np.array(item).astype(form.dtype).item() == item
                    )
                self.is_converted, self.is_rounded = True, self.is_rounded or not is_exact
        return form

    def _array_form(self, samples: Sequence[Sample], present: Sequence[Sample]) -> _Array:
        recording, shape = current(), []
        for k in range(present[0].item.ndim):
            lengths = tuple(
                recording.facts.normal(s.parts[0].window.map.shape[k]) if s.is_present else None
                for s in samples
            )
            length, *others = {n for n in lengths if n is not None}
            is_fixed = not others and recording.precedes(length.symbols, self.born)
            if not is_fixed or (None in lengths and not recording.facts.proves(length)):
                fresh = size(result(self.first + len(self._lengths)))
                length = self._lengths.setdefault(lengths, fresh)
            shape.append(length)
        is_writeable = all(sample.item.is_writeable for sample in present)
        is_dense = all(sample.item.is_dense for sample in present)
        return _Array(present[0].item.dtype, tuple(shape), is_writeable, is_dense)

    def _leaves(self, path: Path) -> Iterator[tuple[Form, Sample]]:
        def walk(form: Form, sample: Sample) -> Iterator[tuple[Form, Sample]]:
            if isinstance(form, _Tree):
                children = sample.children or [Sample(DEAD)] * len(form.children)
                for child in zip(form.children, children, strict=True):
                    yield from walk(*child)
            elif not isinstance(form, _Same):
                yield form, sample
                if isinstance(form, _Optional):
                    yield from walk(form.inner, Sample(DEAD) if sample.item is None else sample)

        for place, form in self.forms.items():
            yield from walk(form, path[place])

    def _aliases(self, path: Path) -> dict[_Pair, Link]:
        parts: list[_Part | None] = []
        for form, sample in self._leaves(path):
            if isinstance(form, _Array):
                parts += sample.parts or [None] * (1 + (form.dtype.kind == "c"))
        found: dict[_Pair, Link] = {}
        for k, part in enumerate(parts):
            if part:
                links = {**part.links, part.window.storage: TRUE}
                for storage, link in links.items():
                    link = link if part.is_whole else None
                    if storage.born < self.born:
                        found[k, storage] = link
                    for j, other in enumerate(parts[:k]):
                        if other and other.window.storage is storage:
                            found[k, j] = link if other.is_whole else None
        return found

    def types(self, path: Path) -> list[Type]:
        types = [Type(I64)] * len(self._lengths)
        for form, _ in self._leaves(path):
            if isinstance(form, _Number | _Array):
                type = Type(element_of(form.dtype), getattr(form, "shape", ()))
                types += [type] * (1 + (form.dtype.kind == "c"))
            elif isinstance(form, mixed.Form):
                types += form.types()
            else:
                types.append(Type(BOOL))
        return types + [Type(BOOL)] * sum(self.links.values())

    def values(self, path: Path) -> list[Value]:
        """Record the values that one path gives, in the region of that path."""
        recording, leaves = current(), list(self._leaves(path))
        lengths: dict[Symbol, Size] = {
            result(self.first + k): ZERO for k in range(len(self._lengths))
        }
        for form, sample in leaves:
            if isinstance(form, _Array) and sample.is_present:
                pairs = zip(form.shape, sample.parts[0].window.map.shape, strict=True)
                lengths.update(
                    (s, n) for wanted, n in pairs for s in wanted.symbols & lengths.keys()
                )
        values = [recording.scalar(length) for length in lengths.values()]
        for form, sample in leaves:
            if isinstance(form, _Number):
                values += _converted(sample.item if sample.is_present else False, form.dtype)
            elif isinstance(form, mixed.Form):
                values += form.values(sample.item if sample.is_present else None)
            elif isinstance(form, _Optional):
                values.append(sample.is_something if form.may_be_none else sample.bound)
            elif isinstance(form, _Array) and not sample.is_present:
                nothing = recording.empty(element_of(form.dtype), substituted(form.shape, lengths))
                values += [nothing] * (1 + (form.dtype.kind == "c"))
            elif isinstance(form, _Array):
                for part in sample.parts:
                    if part.stale:
                        raise part.stale
                    map = IndexMap.of(substituted(form.shape, lengths), part.window.map.indices)
                    values.append(part.window.storage.unpacked(recording.view(part.version, map)))
        aliases = self._aliases(path)
        flags = (aliases.get(pair, FALSE) for pair, has_flag in self.links.items() if has_flag)
        return values + [flag for flag in flags if isinstance(flag, Value)]

    def rebuild(self, values: Sequence[Value], branch: Any) -> dict[Place, Any]:
        """What each place holds, given the values of the program that `types` describes."""
        recording, pending = current(), iter(values)
        recording.facts.learn(*(p.size_of(next(pending)) for _ in self._lengths))
        storages: list[Storage] = []

        def build(form: Form) -> Any:
            if isinstance(form, _Same):
                return form.item
            if isinstance(form, mixed.Form):
                return form.build(pending, branch)
            if isinstance(form, _Optional):
                flag = next(pending)
                return (OrNone if form.may_be_none else Maybe)(build(form.inner), flag)
            if isinstance(form, _Tree):
                container = recording.note_birth(form.kind.build(list(map(build, form.children))))
                if form.originals and not isinstance(container, tuple | slice):
                    recording.copied.update((id(c), c) for c in (container, *form.originals))
                return container
            parts = [next(pending) for _ in range(1 + (form.dtype.kind == "c"))]
            if isinstance(form, _Number):
                return python_number(*parts) if form.is_weak else Scalar(parts, like=form)
            array = Array(new_array(parts, form).windows, form.is_writeable)
            for storage, _ in array.windows:
                storage.is_row_major = form.is_row_major
                storages.append(storage)
            return array

        built = {place: build(form) for place, form in self.forms.items()}
        for (k, other), has_flag in self.links.items():
            link = next(pending) if has_flag else None
            storages[k].link(storages[other] if isinstance(other, int) else other, link)
        return built


def _converted(item: Any, dtype: DType) -> Sequence[Value]:
    """A fault here would be in no place of the user's, and would end a path that goes on."""
    try:
        return tuple(convert(item, dtype).parts)
    except Unreachable:
        message = f"a number on one path does not fit the {dtype} on another"
        raise Unmergeable(Code.CONFLICTING_TYPES, message, "give it one type on both.") from None


def _is_same(a: Any, b: Any) -> bool:
    if isinstance(a, Array) and isinstance(b, Array):
        return a.windows == b.windows and a.is_writeable == b.is_writeable
    if isinstance(a, Scalar) and isinstance(b, Scalar):
        return (a.held, a.is_weak) == (b.held, b.is_weak)
    return fingerprint(a) == fingerprint(b)


def _described(item: Any) -> str:
    if isinstance(item, Array):
        return f"an array of {item.dtype} with {item.ndim} axes"
    if isinstance(item, list | tuple | dict):
        return f"a {type(item).__name__} of {len(item)}"
    return f"a number of type {item.dtype}" if isinstance(item, Traced) else brief(item)
