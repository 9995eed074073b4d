import json
import subprocess
import sys

import example_scripts as scripts
import pytest

RUN_CELLS = """
import json, sys
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

shell, shown = InteractiveShell.instance(), []
shell.displayhook.write_output_prompt = shell.displayhook.write_format_data = lambda *_: None
for source in json.load(sys.stdin):
    with capture_output(display=False) as captured:
        result = shell.run_cell(source)
    result.raise_error()
    shown.append([captured.stdout, shell.display_formatter.format(result.result)[0]])
json.dump(shown, sys.stdout, default=repr)
"""


def test_the_notebook_runs_and_shows_what_it_has_stored(tmp_path, monkeypatch):
    pytest.importorskip("IPython")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = json.loads((scripts.EXAMPLES / "tour.ipynb").read_text("utf-8"))
    cells = [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]
    sources = json.dumps(["".join(cell["source"]) for cell in cells])
    done = subprocess.run(
        [sys.executable, "-c", RUN_CELLS], input=sources, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    for cell, (printed, formats) in zip(cells, json.loads(done.stdout), strict=True):
        assert printed == "".join("".join(output.get("text", "")) for output in cell["outputs"])
        for output in cell["outputs"]:
            for kind, stored in output.get("data", {}).items():
                assert kind in formats
                assert kind == "image/png" or formats[kind] == "".join(stored)
