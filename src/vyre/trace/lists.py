"""Lists whose lengths or items only the running program knows, such as one that a loop appends to.

The items are the first rows of an array, which doubles when it is full. That suits numbers, arrays
of one shape, and tuples of those. To keep a list so is a guess: if the function goes on to use it
in some other way, it is traced again with a list of Python's.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from vyre.array.sizes import size
from vyre.errors import Code
from vyre.trace import control
from vyre.trace.conversions import convert, result_type, size_of
from vyre.trace.current import current
from vyre.trace.library.indexing import position
from vyre.trace.memory import Storage
from vyre.trace.mixed import Kind, Mixed, are_apart
from vyre.trace.outside import reachable
from vyre.trace.recording import UNBOUND, Place, now
from vyre.trace.refusals import Misguess, Restart, Unmergeable
from vyre.trace.values import Array, Listed, Scalar, call, integer, is_number, new_array, traced

_ROOM = 16


def _fields(item: Any) -> list[Any]:
    return list(item) if type(item) is tuple else [item]


def _form(item: Any) -> object:
    """Equal for two items that can be rows of the same arrays. None if one cannot be a row."""
    forms = [
        (x.dtype, x.lengths) if isinstance(x, Array) and x.ndim else is_number(x)
        for x in _fields(item)
    ]
    return (type(item) is tuple, forms) if forms and all(forms) else None


class List(Listed):
    """Each field of the items has a column. `first` are items that Python knows as they are."""

    def __init__(self, columns: Sequence[Any], count: Any, like: Any, site: object, born: int):
        self.site, self.first = site, list[Any]()
        self.is_tuple = type(like) is tuple
        self.are_weak = [traced(x).is_weak for x in _fields(like)]
        self._state = Place({"list": (count, *columns)}, "list", born)
        self._added: set[Storage] = set()
        current().note_birth(self, born)

    @property
    def count(self) -> Any:
        return self._state.get()[0]

    @property
    def columns(self) -> list[Any]:
        count, *columns = self._state.get()
        current().facts.learn(size_of(count), *(x.lengths[0] - size_of(count) for x in columns))
        return [x[:count] for x in columns]

    @property
    def has_arguments(self) -> bool:
        """Whether an item after the `first` may be a view of one of the program's arguments."""
        return any(storage.is_input for storage in self._added)

    def as_array(self) -> Any:
        return np.stack(self.columns, 1) if self.is_tuple else self.columns[0].copy()

    def refuse(self, *_: Any) -> NoReturn:
        message = "this use of a list whose length depends on data is not supported in a program"
        raise Misguess(self.site, message, "convert the list with np.array first.")

    __iter__ = __len__ = __eq__ = __str__ = __format__ = __reduce_ex__ = refuse
    __add__ = __radd__ = __mul__ = __rmul__ = __delitem__ = refuse

    def __getattr__(self, name: str) -> Any:
        if hasattr(list, name) and not name.startswith("_"):
            self.refuse()
        raise AttributeError(f"'list' object has no attribute {name!r}")

    def __getitem__(self, key: Any) -> Any:
        if not (isinstance(key, slice) or is_number(key)):
            self.refuse()
        found = [_sharing(x[key], [x]) if x[key].ndim else x[key] for x in self.columns]
        if isinstance(key, slice):
            like = (0,) * len(found) if self.is_tuple else 0
            part = List(found, found[0].shape[0], like, self.site, found[0].born)
            part.are_weak = list(self.are_weak)
            return part
        found = [
            x.item() if is_weak else x for x, is_weak in zip(found, self.are_weak, strict=True)
        ]
        return tuple(found) if self.is_tuple else found[0]

    def __setitem__(self, key: Any, item: Any) -> None:
        if not is_number(key):
            self.refuse()
        self.columns[0][key]  # The index must be within the list, and not just within its room.
        self._forget_first()
        self._put(key + self.count * (key < 0), item, self.count)

    def append(self, item: Any) -> None:
        self._put(self.count, item, self.count + 1)

    def pop(self, *index: Any) -> Any:
        if index:
            self.refuse()
        item = self[-1]
        self._forget_first()
        current().assign(self._state, (self.count - 1, *self._state.get()[1:]))
        return item

    def _forget_first(self) -> None:
        for x in (x for item in self.first for x in _fields(item) if isinstance(x, Array)):
            self._added |= {x.windows[0].storage, *x.windows[0].storage.links}
        self.first = []

    def _put(self, index: Any, item: Any, count: Any) -> None:
        columns, fields = list(self._state.get()[1:]), _fields(item)
        if not _form(item) or (type(item) is tuple, len(fields)) != (self.is_tuple, len(columns)):
            self.refuse()
        for k, (old, x) in enumerate(zip(columns, map(traced, fields), strict=True)):
            x = Scalar(x.parts, like=x) if isinstance(x, Mixed) else x
            if x.ndim != old.ndim - 1 or not all(
                map(current().facts.assumes_equal, x.lengths, old.lengths[1:])
            ):
                message = "the items of this list have different shapes"
                raise Misguess(self.site, message, "join them with np.concatenate at each step.")
            if not x.ndim and are_apart([Kind(old.dtype, self.are_weak[k]), Kind.of(x)]):
                message = "the numbers of this list have different types"
                raise Misguess(self.site, message, "give them all one, as with int(x[i]).")
            if old.dtype != (x.dtype if x.ndim else result_type(x, old)):
                message = f"this list has items of {old.dtype} and of {x.dtype}"
                raise Unmergeable(Code.CONFLICTING_TYPES, message, "give them all one type.")
            if self.are_weak[k] and not x.is_weak:
                self.are_weak[k] = False
                for scope in current().scopes:
                    scope.is_spoilt |= scope.born > self._state.born
            rows = new_array(old.parts, old)
            if count is not self.count:
                rows = _with_room(rows, index)
            rows[index] = x
            if x.ndim:
                self._added |= {x.windows[0].storage, *x.windows[0].storage.links}
            columns[k] = _sharing(rows, [old, x] if x.ndim else [])
        current().assign(self._state, (count, *columns))


def _with_room(rows: Any, index: Any) -> Any:
    """This is a loop of at most one step, because a branch would copy the rows on either side."""
    place = Place({"rows": rows}, "rows", now())

    def double() -> None:
        old = place.get()
        larger = call(np.empty, (2 * old.shape[0] + 1, *old.shape[1:]), old.dtype)
        larger[: old.shape[0]] = old
        current().assign(place, larger)

    control.repeat_while(lambda: index >= place.get().shape[0], double)
    current().facts.learn(size_of(index), place.get().lengths[0] - size_of(index) - 1)
    return new_array(place.get().parts, rows)


def _sharing(array: Any, sources: Iterable[Any]) -> Any:
    """A copy that stands for a reference. After a write to either, the other cannot be used."""
    copy = new_array(array.parts, array)
    shared: dict[Storage, None] = {}
    for storage, _ in (window for source in sources for window in source.windows):
        shared.update(dict.fromkeys([storage, *storage.links]))
    for storage, _ in copy.windows:
        for other in shared:
            storage.link(other, None)
    return copy


def listed(x: Any, are_weak: bool = False) -> Any:
    """The elements of a vector, as a list."""
    recording = current()
    site = recording.location
    if x.lengths[0].constant is not None or not recording.guess(site):
        return recording.note_birth([item.item() if are_weak else item for item in x])
    rows = new_array(x.parts, x)
    return List([rows], x.shape[0], 0 if are_weak else np.int64(0), site, rows.born)


def take_over(items: list[Any], item: Any) -> None:
    """If a list can be the program's, trace the loop or the branch that changes it again, so."""
    recording, form = current(), _form(item)
    born, site = recording.birth(items), recording.location
    younger = [scope for scope in recording.scopes if scope.born > born]
    if born <= 0 or not younger or form is None or any(_form(x) != form for x in items):
        return
    rows = [_fields(x) for x in (*items, item)]
    if any(are_apart(map(Kind.of, column)) for column in zip(*rows, strict=True)):
        return
    if any(isinstance(x, Mixed) and x.kind in "iu" for row in rows for x in row):
        return
    lengths = [length for x in _fields(item) for length in traced(x).lengths]
    if not recording.precedes((s for n in lengths for s in n.symbols), younger[0].born):
        return
    if any(place.holder is items for scope in younger for place in scope.before):
        return
    if recording.guess(site):
        raise Restart(born, partial(_convert, items, _Sample(item), site))


class _Sample:
    """All that is needed of an item, which does not outlive the body that made it."""

    def __init__(self, item: Any) -> None:
        fields = list(map(traced, _fields(item)))
        zeros = [x.python_type() if x.is_weak else x.dtype.type(0) for x in fields]
        self.zero = tuple(zeros) if type(item) is tuple else zeros[0]
        self.shapes = [x.shape for x in fields]


def _convert(items: list[Any], sample: _Sample, site: object) -> None:
    recording, columns, are_weak = current(), [], []
    for k, (zero, shape) in enumerate(zip(_fields(sample.zero), sample.shapes, strict=True)):
        known = [traced(_fields(item)[k]) for item in items]
        rows = call(np.empty, (len(items) + _ROOM, *shape), result_type(zero, *known))
        if items:
            rows[: len(items)] = convert([_fields(item)[k] for item in items], rows.dtype)
        columns.append(_sharing(rows, known if shape else []))
        are_weak.append(all(x.is_weak for x in (traced(zero), *known)))
    taken = List(columns, len(items), sample.zero, site, recording.birth(items))
    taken.first, taken.are_weak = list(items), are_weak
    recording.lists = {**recording.lists, id(items): taken}


def check_current(*items: Any) -> None:
    """A list whose place has been taken is out of date, so nothing may look into it."""
    taken = current().lists
    for item in reachable(*items) if taken else ():
        if id(item) in taken:
            taken[id(item)].refuse()


def called(function: Any, args: Sequence[Any], keywords: Any) -> Any:
    """The result of a call that makes a list of the program's, or uses one. Otherwise UNBOUND."""
    owner = getattr(function, "__self__", None)
    if isinstance(owner, List):
        return function(*args, **keywords)
    if type(owner) is list and not keywords:
        if (function.__name__, len(args)) == ("append", 1):
            take_over(owner, args[0])
        elif (function.__name__, len(args)) == ("pop", 0) and owner:
            take_over(owner, owner[-1])
    items = args[0] if len(args) == 1 else None
    if isinstance(items, Array) and items.ndim == 1:
        if function is sorted and keywords.keys() <= {"reverse"}:
            order = -1 if keywords.get("reverse") else 1
            return listed(np.sort(items[::order])[::order])
        if function is list:
            return listed(items)
    if isinstance(items, List) and not keywords:
        if function is list:
            return items[:]
        if any(function is f for f in (sum, min, max, any, all)):
            if items.is_tuple:
                items.refuse()
            found = call(function, items.as_array())
            return found.item() if all(items.are_weak) and not found.is_weak else found
    return UNBOUND


def is_countable(index: Any) -> bool:
    """Whether an index will be known once the loops around it are run step by step."""
    recording = current()
    others = (s for s in size_of(index).symbols if s not in recording.facts.counts)
    return all(recording.peek(recording.scalar(s)) for s in others)


def chosen(items: Sequence[Any], index: Any) -> Any:
    """The item of one of Python's lists at an index that depends on data."""

    def among(items: Sequence[Any], place: Any) -> Any:
        if (half := len(items) // 2) == 0:
            return items[0]
        sides = partial(among, items[:half], place), partial(among, items[half:], place - half)
        return control.branch(place < half, *sides)

    return among(items, integer(position(size_of(index), size(len(items)), 0)))
