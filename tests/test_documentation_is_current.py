import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from vyre.errors import Code
from vyre.ir.ops import OPCODES

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]


def blocks(page, language):
    return list(re.finditer(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))


def script(page):
    """The page's Python blocks as one program, with each line where the page has it."""
    text, code = page.read_text("utf-8"), ""
    for block in blocks(page, "python"):
        code += "\n" * (text.count("\n", 0, block.start(1)) - code.count("\n")) + block[1]
    return code


def check_transcript(text):
    """Each command prints what follows it, where a line of three dots stands for any lines."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.M):
        printed = subprocess.check_output(command, shell=True, env={**os.environ, "PATH": path})
        expected = ".*".join(map(re.escape, shown.split("...\n")))
        assert re.fullmatch(expected, printed.decode(), re.S), command


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "(?:python|console)")], ids=lambda p: p.name
)
def test_the_examples_on_a_page_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    program = tmp_path / f"{page.stem}_examples.py"
    program.write_text(script(page), "utf-8")
    runpy.run_path(str(program), run_name="__main__")
    for block in blocks(page, "console"):
        check_transcript(block[1])


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
        for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / name if name else page
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []


def test_the_index_lists_every_page():
    index = (DOCS / "README.md").read_text("utf-8")
    names = [page.relative_to(DOCS).as_posix() for page in DOCS.rglob("*.md")]
    assert [name for name in names if f"({name})" not in index] == ["README.md"]


def test_every_page_that_the_code_names_exists():
    folders = [ROOT / name for name in ("src", "examples", "benchmarks", "tools", "tests")]
    code = " ".join(path.read_text("utf-8") for folder in folders for path in folder.rglob("*.py"))
    named = set(re.findall(r"docs/[\w/-]+\.md", code))
    assert len(named) > 10
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_the_error_codes_are_exactly_those_in_the_tables():
    listed = re.findall(r"^\| (VY\d+) \|", (DOCS / "reference/errors.md").read_text("utf-8"), re.M)
    assert sorted(listed) == sorted(code.value for code in Code.__members__.values())


def test_every_operation_of_the_ir_is_described():
    text = (DOCS / "internals/ir.md").read_text("utf-8")
    assert [name for name in OPCODES if f"`{name}`" not in text] == []
