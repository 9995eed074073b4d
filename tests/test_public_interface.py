"""Every public name, parameter and option is a promise. Run this file to write the list anew."""

import argparse
import dis
import importlib
import inspect
import re
from pathlib import Path

import numpy as np

import vyre as vy
from vyre.cli import main
from vyre.errors import IndexFault

ROOT = Path(__file__).resolve().parents[1]
PINNED = ROOT / "tests" / "public_interface.txt"
MODULES = "vyre ops ops.bitset toolkit library graph egraph secrets cluster ir backend".split()
# Users get these from vyre, and do not call the class.
NOT_CONSTRUCTED = {"Array", "Traced", "Graph", "Script", "Variant"}
# Members that vyre's own packages share. They are not in the manual, and may change.
PRIVATE = {
    "Error": "at location notes",
    "Schedule": "batch bucket_bits grain group piece team",
    "Plan": "checks_on_graph choice cost unfused_cost",
    "Device": "backend",
    "Traced": "is_weak kind lengths parts python_type specialised value",
    "Builder": "append cast current depth location",
    "Value": "array axis_title made_by op scalar",
    "Region": "free_values walk",
    "Kernel": "uses",
    "ArrayType": "is_argument nbytes rank",
    "Executable": "shortcut",
    "Backend": "settings",
    "Variant": "aliases digest kernel locations single_axes",
    "Script": "launches prepared",
}


@vy.kernel
def clear(x: vy.Out):
    x[0] = 0


@vy.program
def centre(x):
    return x - x.sum()


def results():
    """One of each kind of object that the interface returns, by the name that the list gives it."""
    x, device, graph = np.ones(4, np.float32), vy.device("reference"), vy.egraph.EGraph()
    with device, vy.profile() as profile:
        clear[1](x)
    artifact, root = vy.compile(centre, x, optimise=False), graph.add("a")
    with vy.device("cpu"):
        listing = clear.inspect(1, x)
    return {
        "kernel": clear,
        "access": listing.accesses[0],
        "artifact": artifact,
        "plan": artifact.plan,
        "rejection": artifact.plan.rejected[0],
        "cached": artifact.cached(),
        "cache_info": artifact.cached().cache_info(),
        "device": device,
        "stats": device.stats,
        "profile": profile,
        "entry": profile.entries[0],
        "index_fault": IndexFault("", "", ""),
        "saturation": graph.saturate([]),
        "choice": graph.choose([root])[root],
        "node": graph.classes()[root][0],
    }


def signature(function):
    found = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in found.parameters.values() if p.name != "self"]
    text = str(found.replace(parameters=bare, return_annotation=found.empty))
    return re.sub(r"frozenset\(\{.*?\}\)", "...", text)  # Their order varies.


def set_by(method):
    steps = dis.get_instructions(method) if inspect.isfunction(method) else ()
    return [step.argval for step in steps if step.opname == "STORE_ATTR"]


def members(title, kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("vyre")]
    names = {name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}
    names |= {name for base in ours for name in set_by(base.__init__)}
    names -= {name for base in ours for name in PRIVATE.get(base.__name__, "").split()}
    for name in sorted(name for name in names if not name.startswith("_")):
        member = getattr(kind, name, None)
        is_method = inspect.isroutine(member) and callable(member)
        yield f"{title}.{name}{signature(member) if is_method else ''}"


def exported(title, value):
    if not getattr(value, "__module__", "").startswith("vyre") or not callable(value):
        yield title
    elif not inspect.isclass(value):
        yield title + signature(value)
    elif issubclass(value, vy.Error):
        yield f"{title}(code, message, fix) < {value.__base__.__name__}"
    else:
        is_made = value.__name__ not in NOT_CONSTRUCTED and not getattr(value, "_is_protocol", 0)
        yield title + (signature(value) if is_made else "")
        yield from members(title, value)


def options(title, parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, command in action.choices.items():
                yield from options(f"{title} {name}", command)
            continue
        words = "|".join(action.option_strings) or action.metavar or action.dest
        yield f"{title} {words}" + (f" {{{','.join(action.choices)}}}" if action.choices else "")


def interface():
    for short in MODULES:
        module = importlib.import_module(short if short == "vyre" else f"vyre.{short}")
        for name in sorted(module.__all__):
            yield from exported(f"{module.__name__}.{name}", getattr(module, name))
    for name, value in results().items():
        yield from members(f"<{name}>", type(value))
        if callable(value) and name != "kernel":
            yield f"<{name}>{signature(value.__call__)}"
    yield from ("$ vyre -h|--help", "$ vyre --version")
    for name in main.COMMANDS:
        yield from options(f"$ vyre {name}", main._parser(name))


def test_the_interface_is_the_pinned_one():
    assert list(interface()) == PINNED.read_text().splitlines()


def test_the_manual_mentions_every_public_name():
    manual = " ".join(page.read_text("utf-8") for page in (ROOT / "docs").rglob("*.md"))
    words = set(re.findall(r"\w+", manual))
    # The manual gives families in short, as in "`vy.atomic_add`, `_min`" and "`I8` to `I64`".
    words |= {family + word for family in ("atomic", "subgroup") for word in words}
    words |= {f"{kind}{bits}" for kind in "iuIU" for bits in (16, 32)}
    # For a device's contract, the manual sends its reader to help(vyre.backend).
    names = re.findall(r"^(?!vyre\.backend)[^$(\n]*\.(\w+)(?:\(|$)", PINNED.read_text(), re.M)
    assert len(names) > 200
    assert " ".join(sorted(set(names) - words)) == ""


def test_every_public_function_and_class_has_a_docstring():
    found = {f"<{name}>": type(value) for name, value in results().items()}
    for short in MODULES:
        module = importlib.import_module(short if short == "vyre" else f"vyre.{short}")
        found |= {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
    ours = {
        title: value
        for title, value in found.items()
        if callable(value) and value.__module__.startswith("vyre")
    }
    for title, kind in list(ours.items()):
        for line in members(title, kind) if inspect.isclass(kind) else ():
            method, has_signature, _ = line.partition("(")
            if has_signature:
                ours[method] = getattr(kind, method.rpartition(".")[2])

    def is_described(value):
        """A dataclass or a NamedTuple makes up a docstring, which is only its signature."""
        text = value.__doc__ if inspect.isclass(value) else inspect.getdoc(value)
        return text and not text.startswith(f"{getattr(value, '__name__', '')}(")

    assert len(ours) > 200
    assert [title for title, value in ours.items() if not is_described(value)] == []


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in interface()))
