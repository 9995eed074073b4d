"""An artifact as plain data, for `vyre inspect`."""

from __future__ import annotations

from typing import Any

from vyre.artifact.artifact import Artifact
from vyre.artifact.parameters import Array, Constant, Number, Parameter, type_name


def as_record(artifact: Artifact) -> dict[str, Any]:
    changed, optimiser = artifact._changed(), artifact._options.optimiser
    return {
        "parameters": [_parameter(each, each.name in changed) for each in artifact._parameters],
        "targets": {
            name: {"kernels": len(pieces), "bytes": sum(map(len, pieces.values()))}
            for name, pieces in artifact._options.code.items()
        },
        "optimised": optimiser and optimiser.summary(),
        **artifact._explanation.as_record(),
    }


def _parameter(parameter: Parameter, written: bool) -> dict[str, Any]:
    name, form, _ = parameter
    match form:
        case Constant():
            return {"name": name, "kind": "constant", "value": str(form)}
        case Number():
            return {"name": name, "kind": "scalar", "type": str(form)}
        case Array(dtype, rank):
            return {
                "name": name,
                "kind": "array",
                "type": type_name(dtype),
                "rank": rank,
                "written": written,
            }
    return {"name": name, "kind": "container", "type": str(form), "written": written}
