"""A compiled program."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from vyre.api import targets as ahead
from vyre.api.repeats import Checked, Repeats, leaves
from vyre.api.runner import Runner
from vyre.api.scripting import Bound
from vyre.api.signatures import Call, cell_guards
from vyre.api.tracer import tracing
from vyre.errors import ArgumentError, Code, CompileError, brief, printable
from vyre.float_mode import in_default_mode
from vyre.planner import explain
from vyre.planner.facts import Sizes
from vyre.planner.partition import Partition
from vyre.planner.plan import Budget, Plan
from vyre.planner.stages import Item
from vyre.runtime import cache as code_cache

# What saves, loads and caches is imported on first use, since most processes do none of that.
if TYPE_CHECKING:
    from concurrent.futures import Future

    from vyre.api.optimising import Helpers
    from vyre.api.output_cache import OutputCache
    from vyre.runtime.container import FilePath

T = TypeVar("T")


class Artifact:
    """A program's graph and its plan, which was made for arguments of the `example` sizes.

    `code` is always saved with it, and is run only if it is `trusted`.
    """

    def __init__(
        self,
        runner: Runner,
        plan: Plan,
        example: Sizes,
        budget: Budget | None,
        code: ahead.MachineCode,
        trusted: bool,
    ) -> None:
        self._runner = runner
        self._plan = plan
        self._example = example
        self._budget = budget
        self._code = code
        self._repeats = Repeats()
        usable = code.values() if trusted else ()
        self._trusted = {name: piece for pieces in usable for name, piece in pieces.items()}

    def __repr__(self) -> str:
        return f"<vyre artifact {self._runner.graph.name!r}, of {self._plan.launches} launches>"

    @property
    def plan(self) -> Plan:
        return self._plan

    def __call__(self, *args: Any, out: Any = None) -> Any:
        """Run the program. `out` is an array, or a tuple with one for each array returned."""
        self._refuse_tracing()
        return self._repeats.run(args, {}, out, self._checked)

    def _checked(self, args: Sequence[Any], keywords: object) -> Checked:
        call = self._call(args)
        functions = (getattr(value, "__wrapped__", value) for value in leaves(args))
        guards = [guard for function in functions for guard in cell_guards(function)]
        return Checked(self._runner, call, self._bind(call), guards, range(len(args)))

    @in_default_mode
    def _run(self, call: Call, out: Any = None) -> Any:
        return self._runner.run(call, out, self._bind(call))

    def _bind(self, call: Call) -> Bound:
        if not self._trusted:
            return self._runner.bind(call)
        token = code_cache.supplied.set(self._trusted)
        try:
            return self._runner.bind(call)
        finally:
            code_cache.supplied.reset(token)

    def _refuse_tracing(self) -> None:
        if tracer := tracing.get(None):
            fix = "call the @vy.program that it was compiled from."
            raise CompileError(
                Code.BAD_TRACE, "a program cannot call an artifact", fix, tracer.here()
            )

    @in_default_mode
    def _call(self, args: Sequence[Any]) -> Call:
        self._refuse_tracing()
        return Call(self._runner.graph, args)

    def submit(self, *args: Any, out: Any = None) -> Future[Any]:
        """Run in the background. Leave the arguments alone until the future is done.

        The future holds any error, that of a wrong argument too.
        """
        from vyre.api.background import Submitted

        self._refuse_tracing()

        def run() -> Any:
            call = self._call(args)
            result = self._run(call, out)
            call.device.synchronize()
            return result

        return Submitted(run)

    @in_default_mode
    def map(self, batch: Iterable[Sequence[Any]]) -> list[Any]:
        """The result for each tuple of arguments, in order. All are checked before any runs."""
        calls = list(map(self._call, each_call(batch)))
        bounds = list(map(self._bind, calls))
        return [self._runner.run(c, None, bound) for c, bound in zip(calls, bounds, strict=True)]

    def cached(self, max_entries: int = 32, max_bytes: int = 8 << 20) -> OutputCache:
        """A callable that remembers the results for exactly equal arguments, on the host.

        `max_bytes` counts arguments and results. The program must not change its arguments.
        """
        from vyre.api.output_cache import OutputCache

        return OutputCache(self._runner.graph, self._call, self._run, max_entries, max_bytes)

    def save(self, path: FilePath) -> None:
        """Write the file that `vy.load` opens. If this fails, an older file is left as it was."""
        from vyre.runtime import container

        container.write(container.file_name(path), self._to_bytes())

    @in_default_mode
    def _to_bytes(self) -> bytes:
        from vyre.api.saving import to_bytes
        from vyre.planner.storage import Planned

        planned = Planned(self._runner.graph, self._budget, self._plan, self._example)
        return to_bytes(planned, self._code, self._runner.optimiser)

    def __reduce__(self) -> tuple[Any, ...]:
        from vyre.api.saving import from_bytes

        helpers = self._runner.optimiser and self._runner.optimiser.helpers
        return from_bytes, (self._to_bytes(), "the pickled artifact", False, helpers)

    def explain(self, format: str = "text") -> str:
        """The plan and the optimiser's work as "text", or the plan drawn in "mermaid" or "dot"."""
        if not isinstance(format, str) or format not in explain.FORMATS:
            fix = f"use one of {', '.join(explain.FORMATS)}."
            raise ArgumentError(Code.ARGUMENT_TYPE, f"there is no format {brief(format)}", fix)
        told, optimiser = self._explain(explain.FORMATS[format]), self._runner.optimiser
        if format != "text":
            return told
        lines = optimiser.lines() if optimiser else ["Optimiser: off"]
        return "\n".join([told, *map(printable, lines)])

    @in_default_mode
    def _explain(self, describe: Callable[[Plan, Partition, Sequence[Item]], T]) -> T:
        partition = self._runner.partition(self._example)
        return describe(self._plan, partition, self._runner.stages(partition))


def each_call(batch: Iterable[Sequence[Any]]) -> Iterator[Sequence[Any]]:
    """The arguments of each call that a `map` is asked for."""
    for args in batch if isinstance(batch, Iterable) else [batch]:
        if not isinstance(args, tuple | list):
            message = f"map takes tuples of arguments, not {brief(type(args).__name__)}"
            raise ArgumentError(Code.ARGUMENT_TYPE, message, "write [(x,), (y,)], even for one.")
        yield args


def build(runner: Runner, call: Call, targets: Mapping[str, ahead.Target]) -> Artifact:
    plan, partition = runner.plan(call)
    code = ahead.precompile(runner, call, partition, targets)
    return Artifact(runner, plan, call.sizes, runner.budget, code, trusted=True)


def load(path: FilePath, trust_native: bool = False, helpers: Helpers | None = None) -> Artifact:
    """What `vy.load` does. Without `helpers`, only the file's own optimised kernels are used."""
    from vyre.api.saving import from_bytes
    from vyre.runtime import container

    if not isinstance(trust_native, bool):  # The string "no" must not mean yes.
        message = f"trust_native cannot be {brief(trust_native)}"
        raise ArgumentError(Code.ARGUMENT_TYPE, message, "use True or False.")
    name = container.file_name(path)
    return from_bytes(container.read(name), name, trust_native, helpers)
