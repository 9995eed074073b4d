"""An artifact as plain data, for `vyre inspect`."""

from __future__ import annotations

from typing import Any

from vyre.api.artifact import Artifact
from vyre.planner import explain
from vyre.planner.graph import Parameter


def as_record(artifact: Artifact) -> dict[str, Any]:
    graph, optimiser = artifact._runner.graph, artifact._runner.optimiser
    return {
        "parameters": [
            _parameter(parameter, position in graph.written_arguments)
            for position, parameter in enumerate(graph.parameters)
        ],
        "targets": {
            name: {"kernels": len(pieces), "bytes": sum(map(len, pieces.values()))}
            for name, pieces in artifact._code.items()
        },
        "optimised": optimiser and optimiser.summary(),
        **artifact._explain(explain.as_record),
    }


def _parameter(parameter: Parameter, written: bool) -> dict[str, Any]:
    record = {"name": parameter.name, "kind": parameter.kind}
    if parameter.kind == "constant":
        return record | {"value": parameter.form}
    record["type"] = parameter.type.name if parameter.type else parameter.form
    if parameter.kind == "scalar":
        return record
    return record | {"rank": parameter.form, "written": written}
