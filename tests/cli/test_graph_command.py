import csv
import io
import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest

from vyre.cli import tables
from vyre.cli.main import main

ROADS = "from,to,km\nOslo,New York,1.5\nNew York,Rome,2\nLima,Quito,4\n"


@pytest.fixture
def command(capsys):
    def run(*arguments):
        try:
            status = main(["graph", *map(str, arguments)])
        except SystemExit as exit:
            status = exit.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def write(tmp_path):
    def write(text):
        (tmp_path / "g.csv").write_text(text, "utf-8")
        return tmp_path / "g.csv"

    return write


def as_dict(output):
    return dict(list(csv.reader(io.StringIO(output)))[1:])


def test_levels_use_the_files_own_labels(command, write):
    expected = "vertex,level\n10,-1\n20,0\n30,1\n"
    assert command("bfs", write("10 20\n20 30\n"), "--source", 20)[:2] == (0, expected)


@pytest.mark.parametrize(
    ("text", "how"),
    [
        (
            ROADS,
            "an edge list from line 2, with commas between source 'from', target 'to', "
            "weight 'km'; vertices: 5; directed, weighted edges: 3",
        ),
        (
            "% sym\n1 2\n",
            "an edge list from line 2, with spaces between source column 0, target column 1; "
            "direction on line 1; vertices: 2; undirected, unweighted edges: 1",
        ),
        ("p sp 3 1\na 1 2 5\n", "DIMACS; vertices: 3; directed, weighted edges: 1"),
    ],
)
def test_one_line_says_how_the_file_was_read(command, write, text, how):
    path = write(text)
    assert command("components", path)[2] == f"vyre: read {path} as {how}\n"


def test_whole_distances_are_exact_up_to_the_bound(command, write):
    output = command("sssp", write(f"1 2 {2**53 - 2}\n2 3 1\n4 1 9\n"), "-s", 1)[1]
    assert as_dict(output)["3"] == f"{2**53 - 1}.0"


def test_direction_device_and_several_sources(command, write):
    options = "-s", "Rome", "-s", "Quito", "--undirected", "--device", "reference"
    found = as_dict(command("bfs", write(ROADS), *options)[1])
    assert found == {"Lima": "1", "New York": "1", "Oslo": "2", "Quito": "0", "Rome": "0"}


def test_a_number_can_name_a_vertex_that_is_text(command, write):
    assert as_dict(command("bfs", write("007 7\n"), "-s", "7")[1]) == {"007": "-1", "7": "0"}


@pytest.mark.parametrize(
    ("algorithm", "key", "values"), [("bfs", "level", [0, 1]), ("sssp", "distance", [0, 2])]
)
def test_json_has_null_for_what_is_unreached(command, write, monkeypatch, algorithm, key, values):
    monkeypatch.setattr(tables, "_ROWS", 2)
    output = command(algorithm, write("-1 2 5\n2 3 2\n"), "-s", 2, "--json")[1]
    pairs = zip([-1, 2, 3], [None, *values], strict=True)
    assert json.loads(output) == [{"vertex": vertex, key: value} for vertex, value in pairs]


def test_a_component_is_named_by_a_label(command, write):
    found = as_dict(command("components", write(ROADS))[1])
    assert list(found.values()) == ["Lima", "New York", "New York", "Lima", "New York"]


def test_an_empty_graph_has_an_empty_result(command, write):
    assert command("components", write("p sp 0 0\n"))[1] == "vertex,component\n"
    assert json.loads(command("components", write("p sp 0 0\n"), "--json")[1]) == []


def test_the_options_for_reading_are_passed_on(command, write):
    path = write("Title\nw\tb\ta\n1.234\t#y\tx\n")
    options = "--skip=1", "--header", "--separator=tab", "--columns=a,1,w", "--decimal=,"
    output = command("sssp", path, "-s", "x", *options, "--comments=")[1]
    assert as_dict(output) == {"#y": "1234.0", "x": "0.0"}


def test_labels_cannot_drive_a_terminal_or_a_spreadsheet(command, write):
    path = write('src,dst\n=1+1,a\x1b[2J\n@x,"é, ""q"""\n-5,@x\n')
    _, output, note = command("components", path)
    assert list(as_dict(output)) == ["-5", "'=1+1", "'@x", "a\\x1b[2J", 'é, "q"']
    assert as_dict(output)["a\\x1b[2J"] == "'=1+1"
    assert note.count("\n") == 2 and "'=1+1'" in note and "--json" in note
    _, output, note = command("components", path, "--json")
    labels = [record["vertex"] for record in json.loads(output)]
    assert labels == ["-5", "=1+1", "@x", "a\x1b[2J", 'é, "q"']
    assert "\x1b" not in output and "altered" not in note


@pytest.mark.parametrize(
    ("text", "arguments", "said"),
    [
        ("10 20\n20 30\n", ["bfs", "-s", "15"], "has no vertex 15"),
        ("10 20\n", ["bfs", "-s", "9" * 19], "such as 10, 20"),
        ("10 20\n", ["bfs", "-s", "\x1b"], "no vertex '\\x1b'"),
        (ROADS, ["sssp", "-s", "oslo"], "did you mean Oslo?"),
        (ROADS, ["bfs"], "--source"),
        (ROADS, ["components", "--directed", "--undirected"], "not allowed with"),
        (ROADS, ["components", "--device", "cdua"], "did you mean cuda?"),
        (ROADS, ["components", "--columns", "from,too"], "did you mean to?"),
        (ROADS, ["pagerank", "--damping", "7"], "damping"),
        ("1 2 -3\n", ["sssp", "-s", "1"], "-3"),
        ("source,target,timestamp\n1,2,9\n", ["sssp", "-s", "1"], "--columns 0,1,2"),
        (f"1 2 {2**53 + 1}\n", ["sssp", "-s", "1"], "distance to 2 is too large"),
        (f"1 2 {2**53 - 1}\n2 3 2\n", ["sssp", "-s", "1"], "distance to 3 is too large"),
        ("1 2\n2 3\n4\n", ["pagerank"], "g.csv:3:"),
    ],
)
def test_a_mistake_is_one_message(command, write, text, arguments, said):
    status, out, err = command(*arguments, write(text))
    assert (status, out) == (2, "") and said in err
    assert len(re.findall(r"^vyre(?!: read )", err, re.M)) == 1


def test_a_warning_is_one_line(command, write):
    status, _, err = command("components", write("a b,a\xa0b\n"))
    assert (status, err.count("\n")) == (0, 2) and "\nvyre: 'a b' and 'a\\xa0b' look" in err


def test_help(command):
    assert all(name in command("--help")[1] for name in ["bfs", "sssp", "components", "pagerank"])
    assert all(flag in command("sssp", "--help")[1] for flag in ["--source", "--json", "--device"])
    assert command()[0] == 2


def test_a_closed_pipe_ends_quietly(write):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        arguments = [sys.executable, "-m", "vyre", "graph", "components", write(ROADS)]
        done = subprocess.run(arguments, stdout=pipe, stderr=subprocess.PIPE)
    assert done.returncode == 141 and re.fullmatch(rb"vyre: read .*\n", done.stderr)


@pytest.mark.parametrize(("kind", "source"), [("directed", 1), ("undirected", 2)])
@pytest.mark.parametrize(
    ("algorithm", "suffix"),
    [("bfs", "BFS"), ("sssp", "SSSP"), ("components", "WCC"), ("pagerank", "PR")],
)
def test_the_ldbc_examples(command, data, kind, source, algorithm, suffix):
    options = {"components": [], "pagerank": ["--iterations", 2]}.get(algorithm, ["-s", source])
    output = command(algorithm, data / "ldbc" / f"example-{kind}.e", f"--{kind}", *options)[1]
    expected = np.loadtxt(data / "ldbc" / f"example-{kind}-{suffix}")
    expected[expected == 2.0**63] = -1
    found = np.loadtxt(io.StringIO(output), delimiter=",", skiprows=1)
    np.testing.assert_allclose(found, expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["strong-components"], "a a a d e"),
        (["dominators", "--root", "b"], "c b b c "),
        (["triangles"], "1 1 1 0 0"),
        (["clustering", "--undirected"], f"1.0 1.0 {1 / 3} 0.0 0.0"),
        (["cores"], "2 2 2 1 1"),
        (["betweenness", "-s", "a"], "0.0 2.0 1.0 0.0 0.0"),
        (["communities", "--iterations", "1"], "b a a c d"),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_each_algorithm_has_a_command(command, write, arguments, expected):
    status, output, _ = command(*arguments, write("from,to\na,b\nb,c\nc,a\nc,d\ne,d\n"))
    assert (status, list(as_dict(output).values())) == (0, expected.split(" "))


def test_levels_are_longest_paths(command, write):
    output = command("levels", write("from,to\na,b\nb,c\na,c\n"))[1]
    assert as_dict(output) == {"a": "0", "b": "1", "c": "2"}


def test_an_unreached_vertex_has_no_dominator_in_json(command, write):
    output = command("dominators", write("-1 20\n30 20\n"), "--root=-1", "--json")[1]
    assert [row["dominator"] for row in json.loads(output)] == [-1, -1, None]
