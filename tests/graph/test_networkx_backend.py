"""NetworkX's own tests of the functions that the backend has, run through it."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import networkx as nx

from vyre.graph import networkx_backend

PROJECT = tomllib.loads((Path(__file__).resolve().parents[2] / "pyproject.toml").read_text())
SUITES = """
components/tests/test_connected.py components/tests/test_weakly_connected.py
components/tests/test_strongly_connected.py tests/test_dominance.py tests/test_cluster.py
tests/test_core.py centrality/tests/test_betweenness_centrality.py
link_analysis/tests/test_pagerank.py shortest_paths/tests/test_unweighted.py
shortest_paths/tests/test_weighted.py::TestWeightedPath
""".split()
FUNCTIONS = [
    name
    for name, value in vars(networkx_backend).items()
    if callable(value) and hasattr(getattr(nx, name, None), "backends")
]
# A plug-in that notes each call that the backend answered itself. It also imports NetworkX before
# pytest puts the installed packages first on the path.
WITNESS = """
import functools
from vyre.graph import networkx_backend

def watched(name, function):
    @functools.wraps(function)
    def call(*args, **keywords):
        result = function(*args, **keywords)
        with open("answered", "a") as file:
            print(name, file=file)
        return result
    return call

for name in {names}:
    setattr(networkx_backend, name, watched(name, getattr(networkx_backend, name)))
"""


def test_networkxs_tests_pass(tmp_path):
    entry = PROJECT["project"]["entry-points"]["networkx.backends"]["vyre"]
    (info := tmp_path / "vyre-0.dist-info").mkdir()  # The checkout may not be installed.
    (info / "METADATA").write_text("Name: vyre\nVersion: 0\n")
    (info / "entry_points.txt").write_text(f"[networkx.backends]\nvyre = {entry}\n")
    (tmp_path / "witness.py").write_text(WITNESS.format(names=FUNCTIONS))
    suites = [f"{Path(nx.__file__).parent}/algorithms/{suite}" for suite in SUITES]
    settings = {"NETWORKX_TEST_BACKEND": "vyre", "NETWORKX_FALLBACK_TO_NX": "True"}
    settings["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    options = "-q", "-p", "witness", "-p", "no:cacheprovider", "-c", os.devnull, "--tb=short"
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            *options,
            f"--confcutdir={Path(nx.__file__).parent}",
            *suites,
        ],
        cwd=tmp_path,
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr
    assert int(re.search(r"(\d+) passed", done.stdout)[1]) > 150, done.stdout
    assert len(FUNCTIONS) == 11
    assert set((tmp_path / "answered").read_text().split()) == set(FUNCTIONS)
