"""Ctrl-C at the edge of a `with device:` that the library wrote must not leave it entered."""

import ast
import sys
from contextvars import copy_context
from pathlib import Path

import pytest

import vyre as vy
from vyre.runtime import registry
from vyre.runtime.device import Device


def rebuild():
    graph = vy.egraph.EGraph("reference")
    graph.add("(f a)")
    graph.rebuild()


def build():
    with vy.device("reference"):
        vy.graph.Graph.from_edges([0], [1])


@pytest.mark.parametrize("call", [rebuild, build])
def test_the_callers_device_is_unchanged(call, monkeypatch):
    enter = Device.__enter__

    def interrupted(device):
        enter(device)
        if sys._getframe(1).f_globals["__name__"].startswith("vyre."):
            raise KeyboardInterrupt

    def device_afterwards():
        with pytest.raises(KeyboardInterrupt):
            call()
        return registry.current()[0].name

    monkeypatch.setattr(Device, "__enter__", interrupted)
    assert copy_context().run(device_afterwards) == "cpu"


def enters_a_device(function):
    items = (node for node in ast.walk(function) if isinstance(node, ast.withitem))
    return any("device" in ast.unparse(item) for item in items)


@pytest.mark.parametrize("package", ["egraph", "graph", "scanner"])
def test_every_such_block_is_in_a_marked_function(package):
    texts = (path.read_text("utf-8") for path in Path(*vy.__path__, package).rglob("*.py"))
    nodes = (node for text in texts if "device" in text for node in ast.walk(ast.parse(text)))
    found = [node for node in nodes if isinstance(node, ast.FunctionDef) and enters_a_device(node)]
    unmarked = [f.name for f in found if "enters_devices" not in map(ast.unparse, f.decorator_list)]
    assert found and not unmarked
