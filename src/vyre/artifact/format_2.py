"""An artifact that is a list of traces, and the file of format 2 that holds it.

The first part of the file is a JSON document. The others are constant arrays and machine code.

The document numbers those from 0, and has these fields:

- parameters: for each its `name`, its `default` in a list, and its `form`, which is an Array, a
  Number, a Constant or a Container of forms.
- versions: the traces, of which a call gets the first that suits it. The first assumes that sizes
  relate as in the example, a later one assumes nothing, and others are for repeated arrays or
  another kind of device.
- kernels: the text of each distinct kernel that the program launches. Its lines are numbers of
  `places`, each of which is a file's name, a line and two columns.
- budget: the budget and what any measurements chose, or null if fusion is off.
- example: the `layouts`, `sizes` and `kind` of device that the plan is about.
- optimised: null if the optimiser is off. For each fused kernel and `kind` of device, its `name`,
  the `digest` of its IR, the `verdict`, the costs `before` and `after`, the `rules`, and the new
  `ir` or null.
- code: for each target, a part for each kernel, under a hash of the compiler, the target and the
  kernel.

A version has these:

- program: a program of the array IR, whose inputs are the arguments' arrays and numbers in order.
- result, refills: how to make the result of the program's outputs, and the new items of the
  containers that it changes.
- decisions: small programs of sizes and numbers, each with the `outcome` that Python was given.
- repeats, identities, dense: the arrays that must be an earlier one, what `is` must say of two, and
  those that must be in C order.
- is_gpu: the kind of device that it is best on, or null.

In a program, values are numbered as they are defined, starting with the inputs' `sizes`. An
operation has its primitive's name as `op`, and any `args`, `attr`, `regions` and `place`. A
constant operand is its type and its bytes in hexadecimal. A size is an integer or a list of terms,
each a factor followed by its variables. Any other record is an object with the fields of its class,
and a choice of classes is a pair of the class's name and that object.

Fused kernels are not stored, because a loaded program is lowered for the device that runs it. A
stored optimised form then replaces the kernel that has its digest. It is verified like all IR, must
have the same parameters, grid rank, workgroup and checks, and may write or print only if that
kernel does.
"""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from vyre.analysis.collectives import check_collectives
from vyre.api.staged import Checked, Staged
from vyre.array.nodes import Program, Type, Value
from vyre.artifact import parameters as forms
from vyre.artifact import versions as choices
from vyre.artifact.artifact import Artifact, Example, enter
from vyre.artifact.constants import ADDRESS
from vyre.artifact.encoding import Reader, Tables, Writer
from vyre.artifact.lowering import Options
from vyre.artifact.optimising import Entry, Optimiser
from vyre.artifact.parameters import Parameter
from vyre.artifact.records import Invalid, Record, each, entry, need, within
from vyre.artifact.targets import MachineCode
from vyre.artifact.versions import Version
from vyre.dispatch import Arguments
from vyre.errors import ArtifactError, Code, Location
from vyre.float_mode import in_default_mode
from vyre.ir import ops
from vyre.ir.nodes import Kernel
from vyre.ir.parser import parse
from vyre.ir.types import I64
from vyre.lower.budget import Budget
from vyre.lower.search import Measured
from vyre.lower.target import Clearing, Layout, Target
from vyre.runtime import container
from vyre.trace import results
from vyre.trace.recording import Kind
from vyre.trace.traces import Trace

FORMAT = container.Format("program", 2)
MAX_DOCUMENT_BYTES = 32 << 20


class Sample(NamedTuple):
    """The example, as a call of the first version. `sizes` are those of `size_symbols`."""

    layouts: Sequence[str]
    kind: Kind
    sizes: Sequence[int]


class Contents(NamedTuple):
    parameters: Sequence[Parameter]
    versions: Sequence[Version]
    example: Sample
    budget: Measured | Budget | None
    optimised: Sequence[Entry] | None
    code: MachineCode


def size_symbols(program: Program) -> list[Value]:
    """The inputs' lengths, and the integer inputs that are part of a shape, a grid or a count."""
    found = (s for op in program.body.walk() for s in op.uses()[len(op.args) :])
    used = set(found).union(*(param.type.symbols for param in program.params))
    return [*program.dimensions, *(p for p in program.params if p in used and p.type == Type(I64))]


def _trace_for(
    parameters: Sequence[Parameter], versions: Sequence[Version], arguments: Arguments
) -> Trace:
    forms.check(parameters, arguments)
    return choices.choose(versions, arguments)


class Traces(Artifact):
    """It keeps its constant arguments `alive`, since some are known by their addresses."""

    def __init__(
        self,
        parameters: Sequence[Parameter],
        versions: Sequence[Version],
        sample: Sample,
        options: Options,
        alive: Sequence[object] = (),
    ) -> None:
        program = versions[0].program
        layouts = tuple(Layout[name.upper()] for name in sample.layouts)
        target = Target(layouts, Clearing.NONE, *sample.kind)
        sizes = zip(size_symbols(program), sample.sizes, strict=True)
        super().__init__(program.name, parameters, options, Example(program, target, dict(sizes)))
        self._versions, self._sample, self._alive = versions, sample, alive
        trace_for = partial(_trace_for, parameters, versions)
        self._staged = Staged(forms.binder(program.name, parameters), trace_for, options.compiled)

    def _call(self, args: Sequence[Any], out: Any) -> Any:
        return enter(self._staged, args, out)

    def _prepare(self, args: Sequence[Any]) -> Checked:
        prepared = self._staged.prepare(args, {})
        return Checked(prepared.call.arguments, prepared)

    def _changed(self) -> list[str]:
        leaves, containers = forms.leaves(self._parameters), forms.containers(self._parameters)
        names = {leaves[k][0] for version in self._versions for k in version.written}
        names |= {containers[k] for version in self._versions for k, _, _ in version.refills}
        return [parameter.name for parameter in self._parameters if parameter.name in names]

    def _returns_nothing(self) -> bool:
        found = choices.recipes([self._versions[0].result])
        return all(isinstance(r, results.Tree) or r == results.Fixed(None) for r in found)

    @in_default_mode
    def _to_bytes(self) -> bytes:
        budget, optimiser, code = self._options.budget, self._options.optimiser, self._options.code
        entries = None if optimiser is None else list(optimiser.saved.values())
        try:
            return _encode(
                Contents(self._parameters, self._versions, self._sample, budget, entries, code)
            )
        except (Invalid, RecursionError) as error:
            raise cannot_save(self._name, error) from None


def cannot_save(name: str, error: Exception) -> ArtifactError:
    cause = str(error) if isinstance(error, Invalid) else "its containers nest too deep"
    fix = "take and return only arrays, numbers and text, in tuples, lists, dicts or dataclasses."
    return ArtifactError(Code.INVALID_ARTIFACT, f"cannot save {name}: {cause}", fix)


def _file_names(places: Sequence[Location]) -> dict[str, str]:
    """Names without folders, which would tell of the machine. No two files get the same."""
    names: dict[str, str] = {}
    for path in dict.fromkeys(place.file for place in places):
        name = base = os.path.basename(path)
        count = 1
        while name in names.values():
            name = f"{base} ({(count := count + 1)})"
        names[path] = name
    return names


def _encode(contents: Contents) -> bytes:
    program = contents.versions[0].program.name
    for name, form, _ in contents.parameters:
        for part in forms.walk(form):
            if isinstance(part, forms.Constant) and ADDRESS in part.description:
                message = (
                    f"cannot save {program}: no other process could recognise its argument {name}"
                )
                fix = (
                    "let the program capture that object, or pass its arrays in a tuple or a dict."
                )
                raise ArtifactError(Code.INVALID_ARTIFACT, message, fix)
    writer = Writer()
    document = writer.write(contents, Contents)
    _, places, parts = writer.tables
    files = _file_names(places)
    document["places"] = [[files[place.file], *place[1:4]] for place in places]
    document["kernels"] = list(writer.kernels)
    text = json.dumps(document, sort_keys=True, separators=(",", ":"), allow_nan=False).encode()
    container.check_limit(f"the program {program}", len(text), MAX_DOCUMENT_BYTES)
    return container.pack(FORMAT, [text, *parts])


def checked_kernel(text: str) -> Kernel:
    kernel = parse(text)
    need(not kernel.uses(ops.CALL), "a kernel is not inlined")
    check_collectives(kernel)
    return kernel


def decode(document: Record, parts: Sequence[bytes], is_trusted: bool, optimise: bool) -> Artifact:
    """Raises Invalid, or the error of a kernel, a program or a budget that is not valid."""
    reader = Reader(Tables([], [], parts[1:]))
    stored = reader.read(
        document.fields.get("places"), Sequence[tuple[str, int, int, int]], '"places"'
    )
    places, kernels = [Location(*place) for place in stored], []
    for number, text in enumerate(each(document.fields.get("kernels"), str, '"kernels"')):
        with within(f"kernel {number}"):
            kernels.append(checked_kernel(text))
            for op in kernels[-1].body.walk():
                op.location = op.location and entry(places, op.location.line, "a place")
    reader.tables = Tables(kernels, places, parts[1:])
    parameters, versions, sample, budget, entries, code = reader.read(document.fields, Contents)
    need(versions, "it has no program")
    for number, version in enumerate(versions):
        with within(f"version {number}"):
            choices.validate(version, parameters)
    optimiser = None if entries is None else Optimiser(optimise)
    artifact = Traces(parameters, versions, sample, Options(budget, optimiser, code, is_trusted))
    # The first call needs these kernels, and nonsense is better found now than then.
    program, target, _ = artifact._example
    routine = artifact._options.compiled(program).routine_for(target)
    if optimiser:
        with within("an optimised kernel"):
            optimiser.adopt(entries, routine.kernels)
    return artifact
