"""Make an artifact of a program: trace it, plan it, optimise it and compile it for its targets."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from typing import Any

from vyre.api.program import Program
from vyre.artifact import targets as ahead
from vyre.artifact.artifact import Artifact
from vyre.artifact.encoding import Writer
from vyre.artifact.format_2 import Sample, Traces, cannot_save, size_symbols
from vyre.artifact.lowering import Options
from vyre.artifact.optimising import Optimiser
from vyre.artifact.parameters import Parameter, form_of
from vyre.artifact.records import Invalid
from vyre.artifact.tracing import versions_of
from vyre.artifact.versions import Version
from vyre.dispatch import Arguments
from vyre.dispatch.arguments import TreeForm
from vyre.dispatch.parts import PartNeeded
from vyre.errors import ArgumentError, Code, CompileError, brief
from vyre.float_mode import in_default_mode
from vyre.lower import Compiled
from vyre.lower.budget import Budget
from vyre.lower.measuring import measure
from vyre.lower.target import Clearing, Layout, Target
from vyre.runtime.variant import Variant
from vyre.trace.current import untraced
from vyre.trace.recording import Kind


@in_default_mode
def compile(
    program: Program,
    /,
    *args: Any,
    targets: Iterable[str] = (),
    budget: Budget | None = None,
    fuse: bool = True,
    optimise: bool = True,
) -> Artifact:
    """Trace, plan and optimise `program` for arguments like `args`, which it does not change.

    The artifact takes any sizes, and runs on any device. It also stores machine code for each of
    `targets`, such as "cpu", "cuda" or "cuda:sm_90". With `optimise=False`, its kernels get only
    the passes that every kernel gets.

    "cuda" means this machine's GPUs or, if it has none, sm_80, sm_89 and sm_90, and needs only
    NVRTC. `budget` bounds the search for fusions, and `fuse=False` skips it. The same program,
    examples and kind of device give the same bytes, unless the budget has `seconds` or
    `measurements`.

    Every call of the artifact must match `args` in:

    - the dtype and rank of each array and number, though a number is converted if it can be;
    - the class name, length and keys of each container, in order;
    - whether a graph is directed, has kinds, and has weights, and their dtype;
    - each constant. A function is known by its bytecode, so Python's version must match too;
    - each size or number whose value Python needed, as for a dict key;
    - C order, for an array whose reshape the program writes.

    A call may leave out the last arguments if the example did, and their defaults are numbers,
    strings, dtypes, None or tuples of those. Passing one array twice needs a trace of its own if
    the program writes it or tests it with `is`. The artifact has those for the example and for up
    to 32 other ways, and refuses the rest. `save` refuses an argument that only its identity tells
    from others, such as a lock, so let the program capture that.
    """
    if not isinstance(optimise, bool):
        message = f"optimise cannot be {brief(optimise)}"
        raise ArgumentError(Code.ARGUMENT_TYPE, message, "use True or False.")
    if not isinstance(program, Program):
        fix = "decorate a function with @vy.program; it may launch a single kernel."
        raise ArgumentError(Code.ARGUMENT_TYPE, f"{brief(program)} is not a program", fix)
    if not isinstance(budget, Budget | None):
        fix = "write, for example, budget=vy.Budget(candidates=64)."
        raise ArgumentError(Code.ARGUMENT_TYPE, f"{brief(budget)} is not a budget", fix)
    resolved = ahead.resolve(targets)
    arguments, kind, versions = _traced(program, args, {each.kind for each in resolved.values()})
    first, inputs = versions[0].program, versions[0].inputs(arguments)
    layouts, sizes = Compiled(first).target(inputs, arguments.device).layouts, first.bind(inputs)
    assert sizes is not None
    names = [layout.name.lower() for layout in layouts]
    sample = Sample(names, kind, [sizes[symbol] for symbol in size_symbols(first)])
    budget = (budget or Budget()) if fuse else None
    with untraced():
        budget = budget and measure(first, budget, inputs, arguments.device)
        options = Options(
            budget, Optimiser(is_active=True) if optimise else None, {}, is_trusted=True
        )
        code = _precompile(options, versions, layouts, kind, resolved)
    options.use(code)
    return Traces(_parameters(arguments, len(args)), versions, sample, options, arguments.constants)


def _traced(
    program: Program, args: Sequence[Any], kinds: set[Kind]
) -> tuple[Arguments, Kind, list[Version]]:
    """It starts again whenever the program turns out to need another part of an argument."""
    parts: dict[int, list[str]] = {}
    while True:
        arguments = _example(program, args, parts)
        kind = Kind.of(arguments.device)
        kind = next(iter(kinds)) if len(kinds) == 1 and not kind.is_gpu else kind
        try:
            return arguments, kind, versions_of(program, arguments, kind.is_gpu)
        except PartNeeded as needed:
            parts.setdefault(needed.position, []).append(needed.name)
        except Invalid as error:
            raise cannot_save(program.__name__, error) from None


def _example(program: Program, args: Sequence[Any], parts: Mapping[int, list[str]]) -> Arguments:
    """An integer for a parameter that is annotated `float` stands for any float."""
    parameters, values = copy(program._parameters), list(program._parameters.bind(args, {}))
    parameters.parts = parts
    for k, name in enumerate(parameters.specs):
        with suppress(CompileError, OverflowError):
            if (
                type(values[k]) is int
                and program._source
                and program._source.annotation(name) is float
            ):
                values[k] = float(values[k])
    return Arguments(parameters, *parameters.unbind(values))


def _parameters(arguments: Arguments, given: int) -> list[Parameter]:
    """A `*parameter` gives one for each item. Those that the example left out may be left out."""
    found, bound = [], arguments.parameters
    for (name, spec), kind, form, value in zip(
        bound.specs.items(), bound.kinds, arguments.signature, arguments.values, strict=True
    ):
        if isinstance(form, TreeForm) and kind in (kind.VAR_POSITIONAL, kind.VAR_KEYWORD):
            items = enumerate(form.children)
            found += [Parameter(f"{name}{k}", form_of(arguments, item, spec)) for k, item in items]
        else:
            default = (value,) if len(found) >= given and _is_plain(value) else ()
            found.append(Parameter(name, form_of(arguments, form, spec), default))
    last = max((k for k, parameter in enumerate(found) if not parameter.default), default=0)
    return [
        parameter._replace(default=()) if k < last else parameter
        for k, parameter in enumerate(found)
    ]


def _is_plain(value: Any) -> bool:
    with suppress(Invalid):
        Writer().plain(value)
        return True
    return False


def _precompile(
    options: Options,
    versions: Sequence[Version],
    example: Sequence[Layout],
    kind: Kind,
    targets: Mapping[str, ahead.Target],
) -> ahead.MachineCode:
    """Also optimise the kernels: for the targets, or if there are none for the example's device."""
    optimiser = options.optimiser

    def kernels(kind: Kind) -> Iterator[Variant]:
        """What the example would compile, and what it would if its arrays were dense and apart."""
        suited = [
            version for version in versions if version.is_gpu in (None, kind.is_gpu)
        ] or versions
        given = dict(zip(versions[0].takes, example, strict=True))
        given |= {k: given[first] for k, first in versions[0].repeats}
        dense = {
            k: Layout.NUMBER if each is Layout.NUMBER else Layout.DENSE for k, each in given.items()
        }
        for repeats, layouts in ((versions[0].repeats, given), ([], dense)):
            for version in [each for each in suited if each.repeats == repeats][:1]:
                target = Target(tuple(layouts[k] for k in version.takes), Clearing.NONE, *kind)
                for variant in options.compiled(version.program).routine_for(target).kernels:
                    yield (
                        optimiser.variant(variant, kind.is_gpu, save=True) if optimiser else variant
                    )

    if not targets:
        list(kernels(kind))
    return {
        name: dict(
            target.backend.precompile(each, target.architecture)
            for each in dict.fromkeys(kernels(target.kind))
        )
        for name, target in targets.items()
    }
