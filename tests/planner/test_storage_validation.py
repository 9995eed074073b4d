"""Files whose checksums are right, and whose contents are not."""

import copy
import re

import numpy as np
import pytest
from fixtures import files, survey
from vyre.api.saving import from_bytes

import vyre as vy

(ORIGINAL,) = files.split(files.VERSION_1.read_bytes())


def load(document):
    return from_bytes(files.join(document), "the file")


def find(document, name):
    """The first kernel of this name, and its first step."""
    kernels = document["kernels"]
    number = next(k for k, kernel in enumerate(kernels) if f'kernel ["{name}"' in kernel["ir"])
    steps = (step for top in document["body"] for step in top.get("body", [top]))
    return kernels[number], next(step for step in steps if step["kernel"] == number)


def step(name, **changes):
    return lambda document: find(document, name)[1].update(changes)


def text(name, pattern, replacement):
    def change(document):
        kernel = find(document, name)[0]
        kernel["ir"], count = re.subn(pattern, replacement, kernel["ir"])
        assert count

    return change


def put(*path, to):
    def change(document):
        for key in path[:-1]:
            document = document[key]
        document[path[-1]] = to

    return change


def term(*parts):
    return lambda document: document["terms"].append(list(parts))


def fuse_thousands(document):
    document["body"] = document["body"][:1] * 2000
    document["plan"] |= {"groups": [list(range(2000))], "recomputed": []}


def repeat_a_long_message(document):
    text("square", "\nend", f'\n  assert bool(True) ! "{"m" * 10**6}"\nend')(document)
    document["body"] += [find(document, "square")[1]] * 2100


def nest_loops(document):
    loop = next(step for step in document["body"] if step["kind"] == "loop")
    for _ in range(9):
        loop["body"] = [dict(loop)]


ONE = ORIGINAL["terms"].index(["constant", "int 1"])
RATIO = ORIGINAL["terms"].index(["argument", 2])
INNER = next(k for k, array in enumerate(ORIGINAL["arrays"]) if array["depth"])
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


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (put("arrays", 0, "shape", to=[ONE]), "shape is not that of its argument"),
        (put("arrays", 0, "type", to="f64"), "type is not that of its argument"),
        (put("arrays", 0, "argument", to=None), "do not have one array each"),
        (put("arrays", 0, "argument", to=2), "cannot be an argument"),
        (put("arrays", 2, "type", to="u8"), "passed as another type"),
        (put("arrays", 2, "shape", to=[ONE, ONE]), "passed with another rank"),
        (put("arrays", 2, "shape", to=[ONE] * 65), "rank is over 64"),
        (put("arrays", 2, "shape", to=[RATIO]), "size is not an integer"),
        (put("arrays", 2, "depth", to=1), "outside the loop that makes it"),
        (put("arrays", 2, "name", to="t" * 256), "name has over 255"),
        (text("square", '"square"', f'"{"k" * 256}"'), "name of at most 255"),
        (repeat_a_long_message, "over 2,000,000 operations"),
        (put("parameters", 0, "form", to=10**9), "rank is not 0 to 64"),
        (put("parameters", 3, "form", to="int"), "form is not float"),
        (put("terms", ONE, to=["constant", f"int {10**12:x}"]), "would be"),
        (term("add", 0, len(ORIGINAL["terms"])), "an earlier term"),
        (term("add", 0, -1), "an earlier term"),
        (term("size", 0, 1), "an axis"),
        (term("argument", 0), "x is not a scalar"),
        (term("eval", 0, 0), "operator is unknown"),
        (term("constant", "int " + "f" * 3000), "over 8192 bits"),
        (step("square", args=[0]), "do not match the kernel's parameters"),
        (step("square", args=[0, -1]), "an array that does not exist"),
        (step("square", grid=[ONE, ONE]), "grid's rank"),
        (step("square", kernel=True), "not an integer"),
        (step("square", kind="shell"), "unknown kind"),
        (step("pick", kind="map"), "more than its own elements"),
        (step("rise", kind="map"), "more than its own elements"),
        (step("sum", args=[0, 2]), "not a new scalar"),
        (step("sum", kernel=0), "does not combine two values"),
        (step("last_nonzero", start=RATIO), "a float is passed as i32"),
        (text("square", "out<", "in<"), 'not "in"'),
        (text("square", r"\?", "4"), "sizes are unknown"),
        (text("add", r"(store %\d+), %\d+", r"\1, i32(9)"), "storing its own element"),
        (text("add", r"(load %\d+), %\d+", r"\1, i32(9)"), "more than its own elements"),
        (text("add", '"fault"', '"quiet"'), "has options"),
        (put("kernels", 0, to={"ir": CALLER, "columns": []}), "not inlined"),
        (put("kernels", 0, to={"ir": DIVERGENT, "columns": []}), "only part of a workgroup"),
        (nest_loops, "loops nest over 8"),
        (put("body", to=ORIGINAL["body"][:1] * 20_001), "over 20,000 steps"),
        (put("result", to=["array", INNER]), "outside the loop that makes it"),
        (put("result", to=["dict", ["a", ["none"]], ["a", ["none"]]]), "key is repeated"),
        (put("plan", "groups", to=[[]]), "group is empty"),
        (put("plan", "groups", to=[[1], [1]]), "runs twice"),
        (put("plan", "recomputed", to=[999]), "a step that does not exist"),
        (fuse_thousands, "group has too many steps"),
        (put("plan", "cost", to=-1), "out of range"),
        (put("budget", "candidates", to="int 0"), "candidates cannot be 0"),
        (put("example", "sizes", 0, to=[1, 1]), "that of x does not suit it"),
        (put("code", to={"cpu:a": {"b": 1}}), "machine code that does not exist"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_nonsense_is_refused_by_name(change, cause):
    change(document := copy.deepcopy(ORIGINAL))
    with pytest.raises(vy.ArtifactError, match=cause) as caught:
        load(document)
    assert caught.value.code == "VY0807"


def test_a_plan_cannot_recompute_exponentially():
    @vy.program
    def powers(x):
        for _ in range(60):
            x = x * x
        return x

    (document,) = files.split(vy.compile(powers, np.ones(2))._to_bytes())
    document["plan"] |= {"groups": [[59]], "recomputed": list(range(59))}
    with pytest.raises(vy.ArtifactError, match="over 100,000 operations"):
        load(document)


def test_an_illegal_plan_is_replaced_and_unknown_fields_are_ignored():
    document = copy.deepcopy(ORIGINAL)
    steps = sorted(sum(document["plan"]["groups"], document["plan"]["recomputed"]))
    document["plan"] |= {"groups": [steps], "recomputed": [], "later": 1}
    document["later"] = document["body"][0]["later"] = {"a": []}
    with vy.device("reference"):
        survey.check(from_bytes(files.join(document, b"a later part"), "the file"))
