"""Programs whose checksums are right: load, explain, save and call them."""

import json
import random
from functools import cache
from types import SimpleNamespace

import numpy as np
from fixtures import files, model

import vyre as vy
from fuzzing.kernels import Guarded, changed_ir
from fuzzing.mutating import (
    NUMBERS,
    as_json,
    change_json,
    changed_bytes,
    places,
    sample_number,
    steps,
)
from fuzzing.running import check_shown, patience
from vyre.array.functions import FUNCTIONS
from vyre.array.primitives import PRIMITIVES
from vyre.artifact import parameters
from vyre.artifact.loading import from_bytes
from vyre.conform.programs import generator
from vyre.conform.programs.compare import define
from vyre.ir.types import SCALAR_TYPES

WORDS = [*SCALAR_TYPES, *PRIMITIVES, *FUNCTIONS, "i0", "i1", "r0", "c64", "array", "scalar", "term"]
WORDS += ["loop", "pow", "broadcast", "bool", "float", "int", "float 7ff8000000000000"]
WORDS += [f"int {number:x}" for number in [*NUMBERS, 2**8000]]


@vy.program
def residues(n):
    """The optimiser rewrites it."""
    return n // 8 * 8 + n % 8 + (n * 6 + n * 2) // 4


@vy.program
def windows(x, places, n):
    """Its indices come from views, data and a loop."""
    for k in range(n):
        x[1:] += x[:-1] * k
    x[places] = x[places[::-1]]
    return x[1:], x.sum(), np.arange(3.0)[places[0]]


GRAPH = vy.graph.Graph.from_edges([0, 1], [1, 2])
RECORD = np.dtype([("at", "f4", 2), ("mass", "f2")])


def momentum(records, scales):
    return (records["at"] * records["mass"][:, None]).sum() * scales["by"][0]


def energy(x):
    for _ in range(x.size):
        x = np.sin(x) * x[::-1]
    return x.sum()


# Format 2's other contents: containers, constant arrays, records, a gradient and a graph.
RICH = [
    (model.model, model.arguments),
    (vy.program(momentum), lambda: (np.ones(3, RECORD), {"by": [2.0]})),
    (vy.grad(energy), lambda: (np.ones(3),)),
    (vy.program(lambda source: vy.graph.bfs(GRAPH, source)), lambda: (0,)),
]


@cache
def _rich(number):
    program, arguments = RICH[number]
    return files.split(vy.compile(program, *arguments(), optimise=False)._to_bytes())


def rich_artifact(seed):
    """It is called with its example's arguments, and its constant arrays change too."""
    rng = random.Random(seed)
    # The large ones are slow, and so are chosen less often.
    number = 1 if seed < 100 else rng.choices(range(len(RICH)), [2, 9, 8, 1])[0]
    document, *parts = _rich(number)
    if parts and rng.random() < 0.2:
        parts[k] = changed_bytes(rng, parts[k := rng.randrange(len(parts))] or b"\0")
    else:
        document = _changed(rng, document)

    def call(loaded):
        with vy.device("reference"), patience(2):
            loaded(*RICH[number][1]())
        return "ran"

    return _tried(files.join(as_json(document), *parts), call)


@cache
def sample(number):
    """Its format, and its parts."""
    if number == 0:
        return 1, files.split(files.VERSION_1.read_bytes())
    if number == 3:
        return 1, files.split(files.VERSION_1.with_name("version_1_medley.vyre").read_bytes())
    if number % 8 == 1:
        artifact = vy.compile(windows, np.ones(6), np.zeros(6, np.int32), 2, optimise=False)
    elif number % 8 == 2:
        artifact = vy.compile(residues, np.ones(6, np.uint32))
    else:
        case = generator.generate(number)
        artifact = vy.compile(define(case.source), *case.calls[0].allocate()[0])
    return 2, files.split(artifact._to_bytes())


def _change(rng, document):
    texts = [(h, k) for h, k in places(document) if type(h[k]) is str and h[k].startswith("kernel")]
    if texts and rng.random() < 0.2:
        holder, key = rng.choice(texts)
        holder[key] = changed_ir(rng, holder[key])
    elif type(versions := document.get("versions")) is list and rng.random() < 0.7:
        for version in versions[:1]:
            change_json(rng, version if type(version) is dict else {}, WORDS)
    else:
        change_json(rng, document, WORDS)


def _changed(rng, document):
    document = json.loads(json.dumps(document))
    for _ in steps(rng):
        _change(rng, document)
    return document


def _argument(form, size, guarded):
    if isinstance(form, parameters.Array):
        return guarded.array(form, (*[1] * 64, size, size)[66 - form.rank :])
    if isinstance(form, parameters.Number):
        return form.kind(0.5 if np.dtype(form.kind).kind == "f" else 2)
    return 3 if str(form) == "3" else SimpleNamespace(__qualname__=str(form))


def _call(artifact, size, device):
    guarded = Guarded()
    args = [_argument(parameter.form, size, guarded) for parameter in artifact._parameters]
    try:
        with vy.device(device), patience(2 if device == "reference" else 0):
            artifact(*args)
    finally:
        guarded.check()
    return "ran"


def artifact(seed):
    rng = random.Random(seed)
    try:
        version, (document, *parts) = sample(
            seed % 2 if seed < 200 else sample_number(rng, seed, 40)
        )
    except vy.Error:  # A random program may be meant to fail.
        version, (document, *parts) = sample(0)

    def call(loaded):
        size = rng.choice([0, 1, 6, 6, 6, 6])
        verdict = _call(loaded, size, "reference")
        return _call(loaded, size, "cpu") if seed % 8 < 2 else verdict

    return _tried(files.join(as_json(_changed(rng, document)), *parts, version=version), call)


def _tried(data, call):
    try:
        loaded = from_bytes(data, "changed")
        for format in "text", "mermaid", "dot":
            check_shown(loaded.explain(format))
        loaded._to_bytes()
        try:
            return call(loaded)
        except MemoryError:  # A program may ask for much memory.
            return "large"
    except vy.ArtifactError as error:
        # Most of a file is checked by building what it describes, whatever that then raises.
        raise error from None
    except vy.Error as error:
        if error.code != "VY0603":
            raise
        return "large"
