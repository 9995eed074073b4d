"""Programs whose checksums are right: load, explain, save and call them."""

import json
import math
import random
from functools import cache
from pathlib import Path
from types import SimpleNamespace

from fixtures import files
from vyre.api.signatures import Call
from vyre.planner.facts import Facts
from vyre.planner.graph import Loop
from vyre.planner.terms import OPERATORS

import vyre as vy
from fuzzing.kernels import Guarded, changed_ir, kernel_loops
from fuzzing.mutating import NUMBERS, as_json, change_json, places, sample_number, steps
from fuzzing.running import check_shown, patience
from vyre.conform.programs import generator
from vyre.conform.programs.compare import define
from vyre.ir.types import SCALAR_TYPES

WORDS = [*SCALAR_TYPES, *OPERATORS, "launch", "map", "reduce", "loop", "array", "scalar", "term"]
WORDS += ["constant", "bool", "float", "int", "float 7ff8000000000000", "float 7ff0000000000000"]
WORDS += [f"int {number:x}" for number in [*NUMBERS, 2**8000]]


@vy.program
def residues(n):
    """The optimiser rewrites it."""
    return n // 8 * 8 + n % 8 + (n * 6 + n * 2) // 4


@cache
def sample(number):
    if number == 0:
        return json.dumps(files.split(files.VERSION_1.read_bytes())[0])
    if number % 8 == 2:
        artifact = vy.compile(residues, Guarded().array(SCALAR_TYPES["u32"], 6), targets=[])
    else:
        case = generator.generate(number)
        artifact = vy.compile(define(case.source), *case.calls[0].allocate()[0], targets=[])
    artifact.save("sample.vyre")
    return json.dumps(files.split(Path("sample.vyre").read_bytes())[0])


def _change(rng, document):
    texts = [holder for holder, key in places(document) if key == "ir" and type(holder[key]) is str]
    if texts and rng.random() < 0.2:
        holder = rng.choice(texts)
        holder["ir"] = changed_ir(rng, holder["ir"])
    else:
        change_json(rng, document, WORDS)


def _argument(parameter, size, guarded):
    if parameter.kind == "array":
        return guarded.array(parameter.type, (*[1] * 64, size, size)[66 - parameter.form :])
    if parameter.kind == "constant":
        return SimpleNamespace(__qualname__=parameter.form) if parameter.form else None
    return {"bool": True, "int": 2, "float": 0.5}[parameter.form]


def _call(artifact, size, device):
    graph, guarded = artifact._runner.graph, Guarded()
    args = [_argument(parameter, size, guarded) for parameter in graph.parameters]
    with vy.device(device):
        facts = Facts(graph, (call := Call(graph, args)).sizes)
        if max(map(math.prod, [(), *facts.shapes, *facts.grids.values()])) > 10_000:
            return "large"  # A program may ask for much memory.
        artifact._bind(call)
        may_loop = any(isinstance(n, Loop) or kernel_loops(n.kernel) for n in graph.nodes)
        try:
            with patience(1 if may_loop and device == "reference" else 0):
                artifact(*args)
        finally:
            guarded.check()
    return "ran"


def artifact(seed):
    rng = random.Random(seed)
    try:
        document = json.loads(sample(sample_number(rng, seed, 40)))
    except vy.Error:  # A random program may be meant to fail.
        document = json.loads(sample(0))
    for _ in steps(rng):
        _change(rng, document)
    Path("changed.vyre").write_bytes(files.join(as_json(document)))
    loaded = vy.load("changed.vyre")
    for format in "text", "mermaid", "dot":
        check_shown(loaded.explain(format))
    loaded._to_bytes()
    size = rng.choice([0, 1, 6, 6, 6, 6])
    verdict = _call(loaded, size, "reference")
    return _call(loaded, size, "cpu") if seed % 8 == 0 else verdict
