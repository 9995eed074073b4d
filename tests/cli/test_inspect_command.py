import html
import json
import re

import numpy as np
import pytest
from fixtures import files

import vyre as vy
from vyre.cli.main import main


@vy.program
def centre(x, k):
    x -= x.sum() * k
    return x + 1


@pytest.fixture
def saved(tmp_path):
    vy.compile(centre, np.ones(8, np.float32), 0.5, targets=["cpu"]).save(tmp_path / "a.vyre")
    return tmp_path / "a.vyre"


@pytest.fixture
def inspect(capsys):
    def run(*arguments):
        try:
            status = main(["inspect", *map(str, arguments)])
        except SystemExit as exit:
            status = exit.code
        return status, *capsys.readouterr()

    return run


def test_the_text_has_the_signature_the_targets_and_the_plan(inspect, saved):
    status, out, err = inspect(saved)
    about, parameters, code, plan = out.split("\n", 3)
    assert (status, err, about) == (0, "", f"{saved}: format 2, {saved.stat().st_size:,} bytes")
    assert parameters == "Parameters: x: f32 array of rank 1, changed; k: float"
    assert code.startswith("Machine code: cpu:")
    assert plan == vy.load(saved).explain() + "\n"


def test_json_has_the_same_facts(inspect, saved):
    record, plan = json.loads(inspect(saved, "--json")[1]), vy.load(saved).plan
    assert (record["name"], record["format"], record["launches"]) == ("centre", 2, plan.launches)
    assert record["stages"][0]["steps"][0] == "sum#0"
    assert record["stages"][-1]["grid"] == [8]
    assert [r["reason"] for r in record["rejected"]] == [r.reason for r in plan.rejected] != []
    assert [name.partition(":")[0] for name in record["targets"]] == ["cpu"]
    last = json.loads(inspect(files.VERSION_1, "--json")[1])["parameters"][-1]
    assert last == {"name": "power", "kind": "constant", "value": "3"}


@pytest.mark.parametrize(
    ("language", "cluster", "refusal"),
    [
        ("mermaid", "subgraph stage", r'n(\d+) -\.-x\|"(.*)"\| n(\d+)'),
        ("dot", "subgraph cluster_stage", r'n(\d+) -> n(\d+) \[label="(.*)", style=dashed'),
    ],
)
def test_a_picture_has_each_stage_and_each_refusal(inspect, language, cluster, refusal):
    status, out, _ = inspect(files.VERSION_1, "--picture", language)
    plan = vy.load(files.VERSION_1).plan
    assert (status, out.count(cluster)) == (0, plan.launches)
    wanted = [{r.first.split("#")[1], r.second.split("#")[1], r.reason} for r in plan.rejected]
    assert [set(found) for found in re.findall(refusal, out)] == wanted != []
    declared = re.findall(r"^ *([an]\d+)(?:\(?\[| \[)", out, re.M)
    assert sorted(declared) == sorted(set(re.findall(r"\b[an]\d+\b", out)))


def test_names_stay_text(inspect, saved):
    name = '"]; a --> <b>&lt; `c` %%{d}%% \\N direction TB\n\x1b[2J é'
    shown = name.replace("\n", "\\n").replace("\x1b", "\\x1b")
    document, *code = files.split(saved.read_bytes())
    program = document["versions"][0]["program"]
    program["name"] = program["body"]["names"][0] = document["parameters"][0]["name"] = name
    saved.write_bytes(files.join(document, *code))

    label = re.search(r'^  a0\(\["([\w ,()#;]*)"\]\)$', vy.load(saved).explain("mermaid"), re.M)[1]
    assert re.sub(r"#(\d+);", lambda m: chr(int(m[1])), label) == shown
    assert "direction TB" not in label
    dot = vy.load(saved).explain("dot")
    label = re.search(r'^  a0 \[label="((?:[^"\\]|\\["\\])*)", shape=ellipse\];$', dot, re.M)[1]
    assert html.unescape(re.sub(r"\\(.)", r"\1", label)) == shown
    for options in ([], ["--json"], ["--picture", "dot"], ["--picture", "mermaid"]):
        assert "\x1b" not in inspect(saved, *options)[1]


@pytest.mark.parametrize("format", ["png", None, []])
def test_an_unknown_format_lists_the_known_ones(format):
    with pytest.raises(vy.ArgumentError, match="text, mermaid, dot"):
        vy.load(files.VERSION_1).explain(format)


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ([], "required: ARTIFACT"),
        (["absent.vyre"], "cannot read 'absent.vyre': No such file"),
        ([__file__], "is not a vyre artifact [VY0802]"),
        ([files.VERSION_1, "--picture", "png"], "invalid choice"),
        ([files.VERSION_1, "--picture", "dot", "--json"], "not allowed with"),
    ],
)
def test_a_mistake_is_one_message(inspect, arguments, text):
    status, out, err = inspect(*arguments)
    assert (status, out, text in err) == (2, "", True)
    assert len(err.splitlines()) <= 2
