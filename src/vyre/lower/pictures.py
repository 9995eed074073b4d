"""A plan as a picture: steps in clusters, the arrays between them, and the refused fusions."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count
from typing import Literal, NamedTuple

from vyre.array import primitives as p
from vyre.array.nodes import Op, Program, Value
from vyre.errors import printable
from vyre.lower.plan import Reason
from vyre.lower.stages import Item, Stage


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


class Picture(NamedTuple):
    name: str
    contents: Sequence[_Box | _Cluster]
    arrows: Sequence[_Arrow]


def draw(
    program: Program,
    items: Sequence[Item],
    titles: Mapping[Op, str],
    heading: Callable[[Item], str],
    refusals: Sequence[tuple[Op, Op, Reason]],
) -> Picture:
    """`titles` has the steps in order. One that several stages compute is drawn in the first."""
    names = {op: f"n{number}" for number, op in enumerate(titles)}
    undrawn, serials = dict(titles), count()

    def clusters(items: Sequence[Item]) -> Iterator[_Cluster]:
        for item in items:
            if isinstance(item, Stage):
                steps = [op for op in item.steps if op in undrawn][::-1]
                boxes = [_Box(names[op], undrawn.pop(op)) for op in steps]
                yield _Cluster(f"stage{next(serials)}", heading(item), boxes)
                continue
            for label, part in zip((heading(item), "else"), item.parts, strict=False):
                if part:
                    yield _Cluster(f"control{next(serials)}", label, list(clusters(part)))

    inputs = {param: f"a{k}" for k, param in enumerate(program.params)}
    results = [(value, f"a{len(inputs) + k}") for k, value in enumerate(program.results)]
    contents: list[_Box | _Cluster] = [
        *(_Box(name, param.name, is_step=False) for param, name in inputs.items()),
        *clusters(items),
        *(_Box(name, f"result {k}", is_step=False) for k, (_, name) in enumerate(results)),
    ]
    ends = [*results, *((last, inputs[param]) for param, last in program.written.items())]
    sources = _Sources(program, inputs, names)
    arrows = [
        _Arrow(source, target, value.name or str(value.element))
        for value, target in (*((arg, names[op]) for op in names for arg in op.args), *ends)
        for source in sources.of(value)
        if source != target
    ]
    arrows += [_Arrow(names[a], names[b], reason, "refused") for a, b, reason in refusals]
    return Picture(program.name, contents, list(dict.fromkeys(arrows)))


class _Sources:
    def __init__(self, program: Program, inputs: Mapping[Value, str], names: Mapping[Op, str]):
        self.boxes = {value: name for op, name in names.items() for value in op.results}
        self.boxes.update(inputs)
        self.earlier: dict[Value, Sequence[Value]] = {}
        for op in program.body.walk():
            for k, value in enumerate(op.results):
                self.earlier[value] = [region.yields[k] for region in op.regions] or op.args
                if op.primitive in (p.FOR, p.WHILE):
                    self.earlier[op.body.params[k + 1]] = op.args[k], op.body.yields[k]

    def of(self, value: Value) -> Iterator[str]:
        """The steps and inputs that it may come from, through views, loops and branches."""
        found = [value]
        for each in found:
            if each in self.boxes:
                yield self.boxes[each]
            else:
                found += [v for v in self.earlier.get(each, ()) if v not in found]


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


def as_mermaid(picture: Picture) -> str:
    lines = ["flowchart TD", *_mermaid_lines(picture.contents, "  ")]
    for source, target, label, kind in picture.arrows:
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


def as_dot(picture: Picture) -> str:
    lines = [f"digraph {_dot_text(picture.name)} {{"]
    lines += _dot_lines(picture.contents, "  ")
    for source, target, label, kind in picture.arrows:
        style = ", style=dashed, color=red, arrowhead=tee" if kind == "refused" else ""
        lines.append(f"  {source} -> {target} [label={_dot_text(label)}{style}];")
    return "\n".join([*lines, "}"])
