"""Show a saved program's parameters, plan and what the optimiser did. It runs nothing."""

from __future__ import annotations

import argparse
import json
from typing import Any

from vyre.errors import printable


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("artifact", metavar="ARTIFACT", help="a file that artifact.save wrote")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON")
    form.add_argument(
        "--picture", choices=["mermaid", "dot"], help="print the graph in this language"
    )


def run(options: argparse.Namespace) -> int:
    from vyre.artifact import describing, format_2, loading  # The other commands do not need these.
    from vyre.runtime import container

    data = container.read(options.artifact)
    artifact = loading.from_bytes(data, options.artifact)
    if options.picture:
        print(artifact.explain(options.picture))
        return 0
    version = container.unpack(format_2.FORMAT, data, options.artifact).version
    record = describing.as_record(artifact)
    if options.json:
        print(json.dumps({"format": version, "bytes": len(data)} | record, indent=2))
        return 0
    stored = (
        f"{name} ({target['kernels']} kernels, {target['bytes']:,} bytes)"
        for name, target in record["targets"].items()
    )
    for line in (
        f"{options.artifact}: format {version}, {len(data):,} bytes",
        f"Parameters: {'; '.join(map(_describe, record['parameters'])) or 'none'}",
        f"Machine code: {', '.join(stored) or 'none'}",
    ):
        print(printable(line))
    print(artifact.explain())
    return 0


def _describe(record: dict[str, Any]) -> str:
    if record["kind"] == "constant":
        return f"{record['name']} = {record['value']}"
    text = f"{record['name']}: {record['type']}"
    if record["kind"] == "scalar":
        return text
    if record["kind"] == "container":
        return text + (", changed" if record["written"] else "")
    return f"{text} array of rank {record['rank']}" + (", changed" if record["written"] else "")
