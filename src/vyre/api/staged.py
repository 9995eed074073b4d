"""Call a traced function: find a trace that suits the arguments, run it, and make its results."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence, Set
from typing import Any, NamedTuple

from vyre.api.outputs import Outputs
from vyre.api.program_shortcut import ProgramShortcut
from vyre.array.nodes import Program
from vyre.dispatch import Arguments, Cache, Parameters
from vyre.dispatch.cache import Version
from vyre.float_mode import in_default_mode
from vyre.lower import Compiled
from vyre.lower.stored import digest
from vyre.runtime import columns
from vyre.runtime.lru import Lru
from vyre.trace.current import tracing
from vyre.trace.recording import Recording
from vyre.trace.traces import Call, Trace


class _Ready(NamedTuple):
    trace: Trace
    compiled: Compiled
    shortcuts: dict[Hashable, ProgramShortcut | None]


class Prepared(NamedTuple):
    """A call that has been checked. The `version` is None if it will not be used again."""

    call: Call
    compiled: Compiled
    version: Version[_Ready] | None

    @in_default_mode
    def run(self, out: Any = None) -> Any:
        call, inputs = self.call, self.call.inputs
        if out is None:
            return call.trace.finish(call.run(self.compiled(inputs, call.device)))
        outputs = Outputs(call, out)
        results = self.compiled(inputs, call.device, outputs.direct)
        return outputs.finish(call.run(results))


class Checked(NamedTuple):
    """An artifact's call, ready to run. `finish` makes the caller's result of the trace's."""

    arguments: Arguments
    prepared: Prepared
    finish: Callable[[Any], Any] = lambda result: result


class Staged:
    """What programs and artifacts have in common. A call goes to `cache.entry`.

    `trace_for` gives a trace that suits some arguments, when none that it gave before does.
    `inline` takes the calls that are made while another program is being traced. An artifact
    has none, since it refuses them.
    """

    def __init__(
        self,
        parameters: Parameters,
        trace_for: Callable[[Arguments], Trace],
        compile: Callable[[Program], Compiled] = Compiled,
        inline: Callable[[Recording, Sequence[Any], Mapping[str, Any]], Any] | None = None,
    ) -> None:
        self.parameters, self._trace_for, self._compile = parameters, trace_for, compile
        self._inline = inline
        self.is_sealed = False  # See `library.sealed`.
        self.cache: Cache[_Ready] = Cache(self._call)
        # A function that is traced again often gives the same program.
        self._compiled: Lru[Hashable, Compiled] = Lru(64)

    @in_default_mode
    def prepare(
        self, args: Sequence[Any], keywords: Mapping[str, Any], captured: Set[int] = frozenset()
    ) -> Prepared:
        arguments = Arguments(self.parameters, args, keywords, captured=captured)
        columns.check_aligned(arguments.names, arguments.given)
        given, containers = arguments.given, {*map(id, arguments.containers)}
        repeats = ((k, first, given[k] is given[first]) for k, first in arguments.repeats.items())
        key = arguments.signature, *repeats
        version: Version[_Ready] | None
        for version in self.cache.find(key):
            if (call := version.value.trace.bound(arguments)).is_suited():
                compiled = version.value.compiled
                break
        else:
            trace = self._trace_for(arguments).without(arguments.named())
            call, compiled = trace.bound(arguments), self._compiled_for(trace.program)
            ready, named = _Ready(trace, compiled, {}), arguments.named()
            version = None if trace.volatile else self.cache.add(key, ready, trace.guards, named)
        # An argument's stand-in is a copy, which must not be taken for another object than this.
        if both := containers & call.trace.met.keys():
            return self.prepare(args, keywords, both | captured)
        call.check()
        return Prepared(call, compiled, version)

    def _compiled_for(self, program: Program) -> Compiled:
        if (compiled := self._compiled.get(key := digest(program))) is None:
            self._compiled.put(key, compiled := self._compile(program))
        return compiled

    def _call(self, /, *args: Any, **keywords: Any) -> Any:
        if (recording := tracing.get(None)) and self._inline:
            return self._inline(recording, args, keywords)
        out = None if self.parameters.takes("out") else keywords.pop("out", None)
        call, compiled, version = prepared = self.prepare(args, keywords)
        result = prepared.run(out)
        if version:
            known, guards = version.value.shortcuts, () if self.is_sealed else version.guards
            if shortcut := ProgramShortcut.of(known, call, compiled, guards, args, keywords, out):
                self.cache.remember(shortcut)
        return result
