"""Files whose checksums are right, and whose contents are not."""

import copy
from dataclasses import replace

import numpy as np
import pytest
from fixtures import files, model

import vyre as vy
from vyre.array import Builder, IndexMap, Program, Type, Value
from vyre.array import primitives as p
from vyre.array.sizes import axis, size
from vyre.artifact.loading import from_bytes
from vyre.artifact.lowering import Options
from vyre.ir import I32, I64
from vyre.lower import Compiled
from vyre.lower.compiled import Loaded
from vyre.lower.confinement import confined
from vyre.runtime import registry
from vyre.runtime.instructions import ONE, ZERO, Reserve, Swap

ORIGINAL, *PARTS = files.split(files.VERSION_2.read_bytes())
CALLER = 'function ["f", 0]\nbegin\nend\nkernel ["k", 1, null, "fault"]\nbegin\n  call ! 0\nend\n'
DIVERGENT = """kernel ["k", 1, 64, "fault"]
begin
  %0: i32 = local_id
  %1: bool = lt %0, i32(3)
  if %1
  begin
    barrier
  end
  begin
  end
end
"""
VERSION = "versions", 0
PROGRAM = *VERSION, "program"


def load(document, *parts):
    return from_bytes(files.join(document, *parts), "the file")


def put(*path, to):
    def change(document):
        for key in path[:-1]:
            document = document[key]
        document[path[-1]] = to

    return change


def op(name, **changes):
    """Changes the first such operation."""

    def change(document):
        ops = document["versions"][0]["program"]["body"]["ops"]
        next(op for op in ops if op["op"] == name).update(changes)

    return change


def returns(kind, **fields):
    return put(*VERSION, "result", to=[kind, fields])


def repeat_a_long_message(document):
    ops = document["versions"][0]["program"]["body"]["ops"]
    ops += [launch := next(op for op in ops if op["op"] == "launch")] * 2100
    kernels, number = document["kernels"], launch["attr"]["kernel"]
    kernels[number] = kernels[number].replace(
        "\nend", f'\nassert bool(True) ! "{"m" * 10**6}"\nend'
    )


SCALAR = {"shape": [], "indices": [0, 0]}
VIEW = {"number": 0, "is_input": True, "map": SCALAR, "symbols": [], "is_writeable": True}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (put("versions", to=[]), "has no program"),
        (put("parameters", 1, "form", 1, "dtype", to="u8"), "type of its parameter"),
        (put("parameters", 1, "form", 1, "dtype", to="O"), "unknown value 'O'"),
        (put("parameters", 1, "form", to=["Constant", {"description": ""}]), "other inputs"),
        (put("parameters", 1, "form", 0, to="Code"), "unknown kind"),
        (put("kernels", 0, to=CALLER), "not inlined"),
        (put("kernels", 0, to=DIVERGENT), "only part of a workgroup"),
        (put("places", to=[]), "a place that does not exist"),
        (put("budget", 1, "candidates", to=0), "candidates cannot be 0"),
        (put("code", to={"cpu:a": {"b": 99}}), "a part that does not exist"),
        (put(*PROGRAM, "name", to="n" * 256), "name has over 255"),
        (put(*PROGRAM, "writes", to=[0]), "last version"),
        (put(*PROGRAM, "requires", to=[[[1, "i0"]]]), "not in scope"),
        (put(*PROGRAM, "requires", to=[[[1, 0]] * 1025]), "over 1,024 terms"),
        (put(*VERSION, "dense", to=[4]), "a number is taken for an array"),
        (put(*VERSION, "decisions", 0, "sources", to=[[0, None]]), "wrong source"),
        (op("constant", op="shell"), "unknown value 'shell'"),
        (op("constant", attr={"element": "f64", "shape": [7], "data": 0}), "bytes of its type"),
        (op("constant", attr={"element": "bool", "shape": [48], "data": 0}), "neither 0 nor 1"),
        (op("contract", args=[10**6, 0]), "a value that does not exist"),
        (op("contract", args=[0, 0]), "matrices in equal batches"),
        (op("view", attr={"shape": ["x"], "indices": []}), "a size is not a list"),
        (op("map", attr="eval"), "unknown value 'eval'"),
        (repeat_a_long_message, "over 2,000,000 operations"),
        (returns("Output", number=99, dtype="f64"), "a result that does not exist"),
        (returns("Output", number=0, dtype="c128"), "another type"),
        (returns("Number", number=0, type=["type", "python bool"]), "another type"),
        (returns("Given", number=-1, is_leaf=True), "an argument that does not exist"),
        (returns("Fixed", item=["int", "f" * 3000]), "over 8192 bits"),
        (returns("View", **VIEW, dtype="c128"), "does not fit its array"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_nonsense_is_refused_by_name(change, cause):
    change(document := copy.deepcopy(ORIGINAL))
    with pytest.raises(vy.ArtifactError, match=cause) as caught:
        load(document, *PARTS)
    assert caught.value.code == "VY0807"


def test_unknown_fields_and_parts_are_ignored():
    document = copy.deepcopy(ORIGINAL)
    document["later"] = document["versions"][0]["later"] = {"a": []}
    op("view", later=1)(document)
    with vy.device("reference"):
        model.check(load(document, *PARTS, b"a later part"))


@pytest.mark.parametrize(
    ("length", "index"),
    [(7, [[1, "i0"]]), (2, [[-1, "i0"]]), (1, 6), (2, [[2**70, "i0"]]), (-1, 0)],
)
def test_a_returned_view_stays_inside_its_array(length, index):
    artifact = vy.compile(vy.program(lambda x: x[1:]), whole := np.arange(24.0))
    (document,) = files.split(artifact._to_bytes())
    for version in document["versions"]:
        version["result"][1]["map"] = {"shape": [length], "indices": [index]}
    for x in whole[6:12], whole[::4], vy.device("cpu").array(whole)[6:12]:
        with pytest.raises(vy.Error, match="reaches outside its array"):
            load(document)(x)


def unchecked(build):
    """A program of a vector and an integer, without the checks that the tracer would add."""
    x, k = Value(Type(I32, (size(Value(Type(I64))),)), "x"), Value(Type(I64), "k")
    b = Builder(x, k)
    b.body.yields = (build(b, x, k),)
    return Program("stranger", b.body)


def shifted(x, k):
    return IndexMap.of(x.shape, [size(axis(0)) + k])


def places(b, x, k):
    return b.emit(p.IOTA, attr=shifted(x, k))


@pytest.mark.parametrize(
    "build",
    [
        lambda b, x, k: b.map("neg", b.view(x, shifted(x, k))),
        lambda b, x, k: b.update(b.map("neg", x), shifted(x, k), x),
        lambda b, x, k: b.emit(p.GATHER, x, places(b, x, k)),
        lambda b, x, k: b.emit(p.SCATTER, x, x, places(b, x, k), attr=p.Scatter(is_unique=True)),
    ],
    ids=["view", "update", "gather", "scatter"],
)
def test_an_index_that_nothing_checks_still_faults(build, device):
    run = Options(vy.Budget(), None, {}, is_trusted=False).compiled(unchecked(build))
    x = np.arange(8, dtype=np.int32)
    assert abs(run([x, np.int64(0)])[0]).tolist() == x.tolist()
    for k in (1, -1):
        with pytest.raises(IndexError):
            run([x, np.int64(k)])


def sorted_routine(device):
    program = unchecked(lambda b, x, k: b.append(p.SORT, [b.map("neg", x)])[0])
    inputs = [np.arange(8, dtype=np.int32), np.int64(0)]
    return program, inputs, Compiled(program).lowered(inputs, device).routine


@pytest.mark.parametrize("length", [ZERO, ONE])
def test_memory_that_is_smaller_than_its_operand_is_not_used(host_device, length):
    """As if lowering had been misled about a length."""
    program, inputs, routine = sorted_routine(host_device)
    shrunk = [
        i._replace(shape=(length,)) if type(i) is Reserve else i for i in routine.instructions
    ]
    routine = confined(replace(routine, instructions=shrunk), "it")
    with pytest.raises(vy.ArtifactError, match="would reach outside its arrays"):
        Loaded(program, routine, host_device, registry.compile_all).run(inputs)


def test_an_input_cannot_change_hands():
    _, _, routine = sorted_routine(vy.device("reference"))
    swap = Swap(ONE + 1, routine.temporaries[0])
    with pytest.raises(vy.ArtifactError, match="would reach outside its arrays"):
        confined(replace(routine, instructions=[*routine.instructions, swap]), "it")
