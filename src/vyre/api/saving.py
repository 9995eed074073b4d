"""An artifact as the parts of a file: one JSON document, then each piece of machine code."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

from vyre.api.artifact import Artifact
from vyre.api.optimising import Helpers, Optimiser
from vyre.api.runner import Runner
from vyre.api.targets import MachineCode
from vyre.errors import ArtifactError, Code, Error
from vyre.float_mode import in_default_mode
from vyre.planner import storage
from vyre.planner.records import Invalid, Record, entry, need, within
from vyre.planner.stages import all_stages
from vyre.planner.storage import Planned
from vyre.runtime import container

FORMAT = container.Format("program", 1)
MAX_DOCUMENT_BYTES = 32 << 20
# The most that a file may make this process spend, when its plan does not hold for a call.
_MAX_REPLANNING_WORK = 300_000


def to_bytes(planned: Planned, code: MachineCode, optimiser: Optimiser | None) -> bytes:
    try:
        document = storage.encode(planned)
    except Invalid as error:
        message = f"cannot save {planned.graph.name}: {error}"
        raise ArtifactError(Code.INVALID_ARTIFACT, message, "simplify or split it.") from None
    if optimiser:
        document["optimised"] = optimiser.as_json()
    pieces: list[bytes] = []
    document["code"] = {target: {} for target in code}
    for target in sorted(code):
        for key in sorted(code[target]):
            pieces.append(code[target][key])
            document["code"][target][key] = len(pieces)
    text = json.dumps(document, sort_keys=True, separators=(",", ":"), allow_nan=False)
    container.check_limit(f"the graph of {planned.graph.name}", len(text), MAX_DOCUMENT_BYTES)
    return container.pack(FORMAT, [text.encode(), *pieces])


@in_default_mode
def from_bytes(
    data: bytes, name: str, trust_native: bool = False, helpers: Helpers | None = None
) -> Artifact:
    """`name` is what errors call the data."""
    parts = container.unpack(FORMAT, data, name).parts
    if parts:
        container.check_limit(f"the graph in {name}", len(parts[0]), MAX_DOCUMENT_BYTES)
    try:
        document = Record(_parse(entry(parts, 0, "a document")), "the document")
        planned, code = storage.decode(document), _read_code(document.record("code"), parts)
        graph, budget, plan, example = planned
        modest = budget and replace(budget, work=min(budget.work, _MAX_REPLANNING_WORK))
        optimiser = Optimiser(helpers) if document.has("optimised") else None
        runner = Runner(graph, modest, [plan.choice], optimiser, is_foreign=not trust_native)
        # The first call needs these kernels, and nonsense is better found now than then.
        stages = all_stages(runner.stages(runner.partition(example)))
        if optimiser:
            with within("an optimised kernel"):
                optimiser.adopt(document.records("optimised"), {stage.kernel for stage in stages})
    except Invalid as error:
        raise container.malformed(name, str(error)) from None
    except Error as error:
        raise container.malformed(name, error.message) from None
    except Exception as error:
        # Whatever the planner makes of a graph that no program has, the file is to blame.
        raise container.malformed(name, f"it cannot be planned: {error!r}") from error
    return Artifact(runner, plan, example, budget, code, trust_native)


def _parse(text: bytes) -> Any:
    try:
        return json.loads(text.decode())
    except (ValueError, RecursionError) as error:
        raise Invalid(f"its document is not JSON ({error})") from None


def _read_code(targets: Record, parts: list[bytes]) -> MachineCode:
    code: dict[str, dict[str, bytes]] = {}
    used = {0}
    for target in targets.fields:
        code[target] = {}
        for key, number in targets.record(target).fields.items():
            code[target][key] = entry(parts, number, "a piece of machine code")
            need(number not in used, f"part {number} is used twice")
            used.add(number)
    return code
