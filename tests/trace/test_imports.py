import ast
import graphlib
from pathlib import Path

import vyre

ROOT = Path(vyre.__file__).parent


def test_the_files_of_the_program_layer_import_each_other_in_no_circle():
    files = {
        ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        for package in ("array", "trace", "lower")
        for path in (ROOT / package).rglob("*.py")
    }

    def imported(node):
        if isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in files else node.module for name in names)
        elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
            for child in ast.iter_child_nodes(node):
                yield from imported(child)

    graph = {
        name: set(imported(ast.parse(path.read_text("utf-8")))) for name, path in files.items()
    }
    assert "vyre.trace.values" in graph["vyre.trace.objects"]
    graphlib.TopologicalSorter(graph).prepare()
