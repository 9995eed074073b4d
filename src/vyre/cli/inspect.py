"""Show a saved program's parameters, plan and what the optimiser did. It runs nothing."""

from __future__ import annotations

import argparse
import json
from typing import TYPE_CHECKING, Any

from vyre.errors import printable

if TYPE_CHECKING:
    from vyre.planner.graph import Parameter


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("artifact", metavar="ARTIFACT", help="a file that artifact.save wrote")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON")
    form.add_argument(
        "--picture", choices=["mermaid", "dot"], help="print the graph in this language"
    )


def run(options: argparse.Namespace) -> int:
    from vyre.api import saving  # The other commands do not need these.
    from vyre.planner import explain
    from vyre.runtime import container

    data = container.read(options.artifact)
    artifact = saving.from_bytes(data, options.artifact)
    if options.picture:
        print(artifact.explain(options.picture))
        return 0
    graph = artifact._runner.graph
    version = container.unpack(saving.FORMAT, data, options.artifact).version
    parameters = [
        _record(parameter, position in graph.written_arguments)
        for position, parameter in enumerate(graph.parameters)
    ]
    targets = {
        name: {"kernels": len(pieces), "bytes": sum(map(len, pieces.values()))}
        for name, pieces in artifact._code.items()
    }
    if options.json:
        about = {"format": version, "bytes": len(data), "parameters": parameters}
        optimiser = artifact._runner.optimiser
        made = {"targets": targets, "optimised": optimiser and optimiser.summary()}
        print(json.dumps(about | made | artifact._explain(explain.as_record), indent=2))
        return 0
    stored = (f"{n} ({t['kernels']} kernels, {t['bytes']:,} bytes)" for n, t in targets.items())
    for line in (
        f"{options.artifact}: format {version}, {len(data):,} bytes",
        f"Parameters: {'; '.join(map(_describe, parameters)) or 'none'}",
        f"Machine code: {', '.join(stored) or 'none'}",
    ):
        print(printable(line))
    print(artifact.explain())
    return 0


def _record(parameter: Parameter, written: bool) -> dict[str, Any]:
    record = {"name": parameter.name, "kind": parameter.kind}
    if parameter.kind == "constant":
        return record | {"value": parameter.form}
    record["type"] = parameter.type.name if parameter.type else parameter.form
    if parameter.kind == "scalar":
        return record
    return record | {"rank": parameter.form, "written": written}


def _describe(record: dict[str, Any]) -> str:
    if record["kind"] == "constant":
        return f"{record['name']} = {record['value']}"
    text = f"{record['name']}: {record['type']}"
    if record["kind"] == "scalar":
        return text
    return f"{text} array of rank {record['rank']}" + (", changed" if record["written"] else "")
