"""A compiled program."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from vyre.api.staged import Checked, Staged
from vyre.array.nodes import Program
from vyre.array.sizes import Symbol
from vyre.artifact.lowering import Options
from vyre.artifact.parameters import Parameter
from vyre.artifact.versions import check_shapes
from vyre.errors import ArgumentError, Code, CompileError, brief, printable
from vyre.float_mode import in_default_mode
from vyre.lower.plan import Plan
from vyre.lower.target import Target
from vyre.runtime import container
from vyre.trace.current import tracing

# What caches and runs in the background is imported on first use, since few processes need it.
if TYPE_CHECKING:
    from concurrent.futures import Future

    from vyre.artifact.output_cache import OutputCache
    from vyre.lower.explain import Explanation


class Example(NamedTuple):
    """The call that the plan and the explanations are about."""

    program: Program
    target: Target
    sizes: Mapping[Symbol, int]


class Artifact(ABC):
    """A program that takes any sizes, runs on any device, and needs no source.

    Each format of file has a class that derives from this one.
    """

    def __init__(
        self, name: str, parameters: Sequence[Parameter], options: Options, example: Example
    ) -> None:
        self._name, self._parameters, self._options, self._example = (
            name,
            parameters,
            options,
            example,
        )

    @abstractmethod
    def _call(self, args: Sequence[Any], out: Any) -> Any:
        """The quick way to run what `_prepare` would."""

    @abstractmethod
    def _prepare(self, args: Sequence[Any]) -> Checked: ...

    @abstractmethod
    def _changed(self) -> list[str]:
        """The parameters that a call may change."""

    @abstractmethod
    def _returns_nothing(self) -> bool: ...

    @abstractmethod
    def _to_bytes(self) -> bytes: ...

    def __repr__(self) -> str:
        return f"<vyre artifact {self._name!r}, of {self.plan.launches} launches>"

    @cached_property
    @in_default_mode
    def _explanation(self) -> Explanation:
        from vyre.lower.explain import Explanation

        program, target, sizes = self._example
        return Explanation(program, self._options.compiled(program).lowered_for(target), sizes)

    @property
    def plan(self) -> Plan:
        return self._explanation.plan

    def __call__(self, *args: Any, out: Any = None) -> Any:
        """Run the program. `out` is an array, or a tuple with one for each array returned."""
        _refuse_tracing()
        return self._call(args, out)

    @in_default_mode
    def _checked(self, args: Sequence[Any]) -> Checked:
        _refuse_tracing()
        return self._prepare(args)

    def submit(self, *args: Any, out: Any = None) -> Future[Any]:
        """Run in the background. Leave the arguments alone until the future is done.

        The future holds any error, that of a wrong argument too.
        """
        from vyre.artifact.background import Submitted

        _refuse_tracing()

        def run() -> Any:
            _, prepared, finish = self._checked(args)
            result = finish(prepared.run(out))
            prepared.call.device.synchronize()
            return result

        return Submitted(run)

    def map(self, batch: Iterable[Sequence[Any]]) -> list[Any]:
        """The result for each tuple of arguments, in order. All are checked before any runs."""
        calls = list(each_call(batch))
        for args in calls:
            check_shapes(self._checked(args).prepared.call)
        return [self(*args) for args in calls]

    def cached(self, max_entries: int = 32, max_bytes: int = 8 << 20) -> OutputCache:
        """A callable that remembers the results for exactly equal arguments, on the host.

        `max_bytes` counts arguments and results. The program must not change its arguments.

        A hit needs the same device, arrays of equal dtype, shape and bytes, and numbers of equal
        type and bits, so 1 and 1.0 differ. The entry that was used least recently goes first. Every
        result is the caller's own copy, errors are not remembered, and threads may share the cache.
        A program that prints is refused, and so is a resident argument.
        """
        from vyre.artifact.output_cache import OutputCache, refuse_effects

        refuse_effects(self._name, self._example.program, self._changed())
        return OutputCache(self._name, self._checked, max_entries, max_bytes)

    def save(self, path: container.FilePath) -> None:
        """Write the file that `vy.load` opens. If this fails, an older file is left as it was.

        A killed process may leave a `.vyre-*.tmp` file, which the next save in that folder deletes.
        """
        container.write(container.file_name(path), self._to_bytes())

    def __reduce__(self) -> tuple[Any, ...]:
        from vyre.artifact.loading import from_bytes

        optimise = bool(self._options.optimiser and self._options.optimiser.is_active)
        return from_bytes, (self._to_bytes(), "the pickled artifact", False, optimise)

    @in_default_mode
    def explain(self, format: str = "text") -> str:
        """The plan and the optimiser's work as "text", or the plan drawn in "mermaid" or "dot"."""
        from vyre.lower import explain

        if not isinstance(format, str) or format not in explain.FORMATS:
            fix = f"use one of {', '.join(explain.FORMATS)}."
            raise ArgumentError(Code.ARGUMENT_TYPE, f"there is no format {brief(format)}", fix)
        told, optimiser = explain.FORMATS[format](self._explanation), self._options.optimiser
        if format != "text":
            return told
        lines = optimiser.lines() if optimiser else ["Optimiser: off"]
        return "\n".join([told, *map(printable, lines)])


def enter(staged: Staged, args: Sequence[Any], out: Any) -> Any:
    """An artifact's own `out` is never a parameter, even if one has that name."""
    if out is None:
        return staged.cache.entry(*args)
    if staged.parameters.takes("out"):
        return staged.prepare(args, {}).run(out)
    return staged.cache.entry(*args, out=out)


def _refuse_tracing() -> None:
    if recording := tracing.get(None):
        message, fix = (
            "a program cannot call an artifact",
            "call the @vy.program that it was compiled from.",
        )
        raise CompileError(Code.BAD_TRACE, message, fix, recording.location)


def each_call(batch: Iterable[Sequence[Any]]) -> Iterator[Sequence[Any]]:
    """The arguments of each call that a `map` is asked for."""
    for args in batch if isinstance(batch, Iterable) else [batch]:
        if not isinstance(args, tuple | list):
            message = f"map takes tuples of arguments, not {brief(type(args).__name__)}"
            raise ArgumentError(Code.ARGUMENT_TYPE, message, "write [(x,), (y,)], even for one.")
        yield args
