"""The shortcut for a launch that is like a recent one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from vyre.dispatch.cache import Entry
from vyre.dispatch.generated import Scope
from vyre.guards import Guard
from vyre.ir.limits import MAX_ELEMENTS
from vyre.ir.types import BOOL, F32, ArrayType
from vyre.runtime import pytorch
from vyre.runtime.arguments import F32_MAX
from vyre.runtime.device import Device
from vyre.runtime.executable import Executable
from vyre.runtime.interrupts import heed, open_timeouts
from vyre.runtime.steps import Launch, Span

# Every call is tested in full. One with the very same arguments then reuses the last one's step,
# which is kept only if its buffers are plain addresses, so that it keeps no memory alive.
_RESIDENT = """
def entry(grid, /, *args, **keywords):
    global last
    try:
        [{names}] = args
        is_known = not keywords and {tests}
    except ValueError:  # Another number of arguments, or a captured variable that was deleted.
        is_known = False
    if not is_known:
        return fallback(grid, *args, **keywords)
    steps, last_sizes, {remembered} = last
    if not ({unchanged}):
        {unpacking}
        steps = (new(Launch, (executable, sizes, ({values}))),)
        if {addresses}:
            last = steps, sizes, {current}
    launches.value += 1
    run(steps)
"""


@dataclass
class LaunchShortcut:
    device: Device
    executable: Executable
    constants: dict[int, Any]
    guards: Sequence[Guard]
    # For a launch on resident arrays alone, the kind of each array argument.
    kinds: Sequence[object] | None
    settings: Sequence[Guard]  # Those of the guards that the backend asked for.
    # An entry that was made before PyTorch was imported takes no tensors.
    knows_tensors: bool = field(default_factory=pytorch.is_loaded, init=False)

    def same_as(self, other: Any) -> bool:
        return (
            isinstance(other, LaunchShortcut)
            and self.executable is other.executable
            and (self.kinds, self.knows_tensors) == (other.kinds, other.knows_tensors)
            and len(self.guards) == len(other.guards)
            and all(a.value is b.value for a, b in zip(self.guards, other.guards, strict=True))
        )

    def entry(self, fallback: Entry) -> Entry:
        if self.kinds is None:
            launches = self.device._launches
            return self.executable.shortcut(self.constants, self.guards, launches, fallback)
        return _ResidentEntry(self, self.kinds).function(fallback)


class _ResidentEntry:
    """Fills in _RESIDENT."""

    def __init__(self, shortcut: LaunchShortcut, kinds: Sequence[object]) -> None:
        self._shortcut = shortcut
        self._kinds = kinds
        self._kernel = shortcut.executable.variant.inlined
        self._aliases = shortcut.executable.variant.aliases
        # A NamedTuple's own constructor is three times as slow.
        self._scope = Scope(Launch=Launch, Span=Span, new=tuple.__new__)

    def function(self, fallback: Entry) -> Entry:
        shortcut, params = self._shortcut, self._kernel.params
        names = [f"a{k}" for k in range(len(params))]
        for position in sorted(shortcut.constants):
            names.insert(position, f"c{position}")
        arrays = [
            k
            for k, param in enumerate(params)
            if isinstance(param.type, ArrayType) and k not in self._aliases
        ]
        tests = [
            *self._grid_tests(),
            *self._scalar_tests(),
            *self._array_tests(arrays),
            *map(self._scope.guard_test, shortcut.guards),
            "not (open_timeouts.value and heed())",
        ]
        own = [k for k in range(len(params)) if k not in self._aliases]
        current = [f"a{k}._layout" if k in arrays else f"a{k}" for k in own]
        current += [f"b{k}.buffer" for k in arrays]
        unchanged = (f"{now} is last{k}" for k, now in enumerate(current))
        spans = (
            f"_, o, t, n, s = a{k}._layout; s{k} = new(Span, (b{k}.buffer, o, t, n, s))"
            for k in arrays
        )
        sources = (self._aliases.get(k, k) for k in range(len(params)))
        text = _RESIDENT.format(
            names=", ".join(names),
            tests=" and ".join(tests),
            remembered=", ".join(f"last{k}" for k in range(len(current))),
            unchanged=" and ".join([*unchanged, "sizes == last_sizes"]),
            unpacking="; ".join(spans),
            values="".join(f"{'s' if k in arrays else 'a'}{k}, " for k in sources),
            addresses=f"type(b{arrays[0]}.buffer) is int",
            current=", ".join(current),
        )
        return self._scope.function(
            text,
            fallback=fallback,
            executable=shortcut.executable,
            heed=heed,
            open_timeouts=open_timeouts,
            last=[None] * (2 + len(current)),
            launches=shortcut.device._launches,
            run=shortcut.device.backend.run,
        )

    def _grid_tests(self) -> Iterator[str]:
        sizes = [f"n{axis}" for axis in range(self._kernel.grid_rank)]
        yield f"len(sizes := grid if type(grid) is tuple else (grid,)) == {len(sizes)}"
        for axis, size in enumerate(sizes):
            yield f"type({size} := sizes[{axis}]) is int and {size} > 0"
        yield from (f"{sizes[axis]} == 1" for axis in self._shortcut.executable.variant.single_axes)
        yield f"{' * '.join(sizes)} <= {MAX_ELEMENTS}"
        if self._kernel.workgroup:
            yield f"{sizes[-1]} % {self._kernel.workgroup} == 0"

    def _scalar_tests(self) -> Iterator[str]:
        for position, constant in self._shortcut.constants.items():
            yield f"c{position} is {self._scope.name(constant)}"
        if any(param.type is F32 for param in self._kernel.params):
            yield "is_default_mode()"  # The backend rounds such an argument.
        for k, param in enumerate(self._kernel.params):
            if isinstance(type := param.type, ArrayType):
                continue
            if type is F32:
                yield f"type(a{k}) is float and {-F32_MAX!r} <= a{k} <= {F32_MAX!r}"
            elif type is BOOL or type.is_float:
                yield f"type(a{k}) is {'bool' if type is BOOL else 'float'}"
            else:
                yield f"type(a{k}) is int and {type.min} <= a{k} <= {type.max}"

    def _array_tests(self, arrays: Sequence[int]) -> Iterator[str]:
        """They leave each array's block in a variable, which keeps its memory during the launch."""
        written = {k for k in arrays if self._kernel.params[k].array.space != "in"}
        blocks: list[str] = []
        # The written arrays go last, so that each is compared with all the others.
        for k in sorted(arrays, key=written.__contains__):
            yield f"type(a{k}) is Array and a{k}._kind == {self._scope.name(self._kinds[k])}"
            yield f"(b{k} := a{k}._memory.block) is not None and not b{k}.exported"
            if k in written:
                yield from (f"b{k} is not {block}" for block in blocks)
            blocks.append(f"b{k}")
        for later, first in self._aliases.items():
            yield f"a{later} is a{first}"
