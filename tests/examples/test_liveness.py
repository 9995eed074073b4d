import example_scripts as scripts
import pytest

example = scripts.load("liveness")

# 0: i = 0;  1: n = 9;  2: while i < n:  3: i += 1;  4: return i
EDGES = [(0, 1), (1, 2), (2, 3), (3, 2), (2, 4)]
USES = [(0, 2), (1, 2), (0, 3), (0, 4)]
DEFS = [(0, 0), (1, 1), (0, 3)]
LIVE = [0b00, 0b01, 0b11, 0b11, 0b01]


@pytest.fixture
def run(monkeypatch, capsys):
    return scripts.runner(example, monkeypatch, capsys)


@pytest.fixture
def loop(tmp_path):
    files = ("cfg_edge", "p", EDGES), ("var_used_at", "v", USES), ("var_defined_at", "v", DEFS)
    for name, left, pairs in files:
        lines = (f'"{left}{a}"\t"p{b}"\n' for a, b in pairs)
        (tmp_path / f"{name}.facts").write_text("".join(lines))
    return tmp_path


def test_both_solvers_find_the_live_variables_of_a_loop():
    assert example.live_by_worklist(EDGES, USES, DEFS, 5) == LIVE
    assert example.live_by_vyre(EDGES, USES, DEFS, 5, 2)[:, 0].tolist() == LIVE


def test_the_report(run, loop):
    output = run(loop)
    assert output.startswith("5 points, 5 edges, 2 variables\n6 pairs")
    assert "Most at once: 2, at 'p2'" in output and "agrees" in output


def test_a_disagreement_is_a_failure(run, loop, monkeypatch):
    monkeypatch.setattr(example, "live_by_worklist", lambda *facts: [0] * 5)
    with pytest.raises(SystemExit, match="disagree"):
        run(loop)


def test_bad_input_is_named(run, loop):
    with pytest.raises(SystemExit, match=r"No such file.*absent"):
        run(loop / "absent")
    (loop / "var_used_at.facts").write_text("v0\tp1\n\nv0\n")
    with pytest.raises(SystemExit, match=r"var_used_at\.facts:3: expected two names"):
        run(loop)


def test_a_real_function(run, data):
    output = run(data / "dataflow")
    assert "48,801 edges" in output and "agrees" in output
