"""Run an example in this process, so that it uses the test's device."""

import importlib.util
import sys
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
sys.path.append(str(EXAMPLES))


def load(name):
    spec = importlib.util.spec_from_file_location(f"{name}_example", EXAMPLES / f"{name}.py")
    example = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(example)
    return example


def runner(example, monkeypatch, capsys):
    def run(*arguments, errors=""):
        monkeypatch.setattr(sys, "argv", ["example.py", *map(str, arguments)])
        status, printed = example.main(), capsys.readouterr()
        assert (status or 0, printed.err) == (2 if errors else 0, errors)
        return printed.out

    return run
