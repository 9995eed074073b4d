"""Run an example in this process, so that it uses the test's device."""

import importlib.util
import sys
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


def load(name):
    spec = importlib.util.spec_from_file_location(f"{name}_example", EXAMPLES / f"{name}.py")
    example = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(example)
    return example


def runner(example, monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["example.py", *map(str, arguments)])
        assert not example.main()
        return capsys.readouterr().out

    return run
