"""A plan as a picture: steps in clusters, the arrays between them, and the refused fusions."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from vyre.errors import printable
from vyre.planner.graph import Loop
from vyre.planner.partition import Partition
from vyre.planner.plan import Plan
from vyre.planner.stages import Item


class _Box(NamedTuple):
    """Its name is made of numbers. Only a label holds a user's text."""

    name: str
    label: str
    is_step: bool = True


class _Cluster(NamedTuple):
    name: str
    label: str
    contents: Sequence[_Box | _Cluster]


class _Arrow(NamedTuple):
    source: str
    target: str
    label: str
    kind: Literal["data", "refused"] = "data"


def _block(partition: Partition, owner: Loop | None) -> Iterator[_Box | _Cluster]:
    graph = partition.problem.graph
    for node in partition.problem.blocks[owner]:
        if (number := graph.numbers[node]) in partition.recomputed:
            yield _Box(f"n{number}", f"{graph.title(node)} (recomputed)")
    for number in partition.sequence(owner):
        if isinstance(node := graph.nodes[number], Loop):
            test = _Box(f"n{number}", f"while {graph.tensors[node.flag].name}[0]")
            yield _Cluster(f"loop{number}", graph.title(node), [test, *_block(partition, node)])
        else:
            group = partition.groups[number]
            steps = [_Box(f"n{n}", graph.title(graph.nodes[n])) for n in sorted(group.members)]
            yield _Cluster(f"stage{min(group.members)}", f"over {group.grid}", steps)


def _contents(partition: Partition) -> Iterator[_Box | _Cluster]:
    graph = partition.problem.graph
    for array in graph.arguments.values():
        yield _Box(f"a{array}", graph.tensors[array].name, is_step=False)
    yield from _block(partition, None)
    for array in graph.outputs:
        yield _Box(f"a{array}", f"result {graph.tensors[array].name}", is_step=False)


def _arrows(plan: Plan, partition: Partition) -> list[_Arrow]:
    """A step's input comes from the last step before it that writes the array."""
    problem, graph = partition.problem, partition.problem.graph
    origins = {array: f"a{array}" for array in graph.arguments.values()}
    found = []
    for node in sorted(problem.depths, key=graph.numbers.__getitem__):
        name = f"n{graph.numbers[node]}"
        if isinstance(node, Loop):
            reads = [node.flag]
        else:
            reads = [a for a, touch in problem.facts.uses[node] if touch.reads]
        found += [_Arrow(origins[a], name, graph.tensors[a].name) for a in reads if a in origins]
        origins |= {array: name for array, writes in problem.touched(node).items() if writes}
    for array in sorted(graph.lasting):
        if origins.get(array, f"a{array}") != f"a{array}":
            found.append(_Arrow(origins[array], f"a{array}", graph.tensors[array].name))
    names = {graph.title(node): f"n{number}" for number, node in enumerate(graph.nodes)}
    found += [_Arrow(names[r.first], names[r.second], r.reason, "refused") for r in plan.rejected]
    return list(dict.fromkeys(found))


# What Mermaid would take for syntax, HTML or Markdown. It finds "direction TB" even in quotes.
_MERMAID_SPECIAL = re.compile(r"[^\w ,()]|(?<![^\W_])_|_(?![^\W_])|(?<=direction) ")


def _mermaid_text(text: str) -> str:
    escaped = _MERMAID_SPECIAL.sub(lambda match: f"#{ord(match[0])};", printable(text))
    return f'"{escaped or " "}"'


def _mermaid_lines(contents: Sequence[_Box | _Cluster], indent: str) -> Iterator[str]:
    for item in contents:
        label = _mermaid_text(item.label)
        if isinstance(item, _Box):
            yield indent + item.name + (f"[{label}]" if item.is_step else f"([{label}])")
        else:
            yield f"{indent}subgraph {item.name}[{label}]"
            yield from _mermaid_lines(item.contents, indent + "  ")
            yield f"{indent}end"


def as_mermaid(plan: Plan, partition: Partition, items: Sequence[Item]) -> str:
    lines = ["flowchart TD", *_mermaid_lines(list(_contents(partition)), "  ")]
    for source, target, label, kind in _arrows(plan, partition):
        arrow = "-.-x" if kind == "refused" else "-->"
        lines.append(f"  {source} {arrow}|{_mermaid_text(label)}| {target}")
    return "\n".join(lines)


_DOT_SPECIAL = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def _dot_text(text: str) -> str:
    return f'"{printable(text).translate(_DOT_SPECIAL)}"'


def _dot_lines(contents: Sequence[_Box | _Cluster], indent: str) -> Iterator[str]:
    for item in contents:
        label = f"label={_dot_text(item.label)}"
        if isinstance(item, _Box):
            yield f"{indent}{item.name} [{label}, shape={'box' if item.is_step else 'ellipse'}];"
        else:
            yield f"{indent}subgraph cluster_{item.name} {{"
            yield f"{indent}  {label};"
            yield from _dot_lines(item.contents, indent + "  ")
            yield f"{indent}}}"


def as_dot(plan: Plan, partition: Partition, items: Sequence[Item]) -> str:
    lines = [f"digraph {_dot_text(partition.problem.graph.name)} {{"]
    lines += _dot_lines(list(_contents(partition)), "  ")
    for source, target, label, kind in _arrows(plan, partition):
        style = ", style=dashed, color=red, arrowhead=tee" if kind == "refused" else ""
        lines.append(f"  {source} -> {target} [label={_dot_text(label)}{style}];")
    return "\n".join([*lines, "}"])
