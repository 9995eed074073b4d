"""Check that the working tree keeps what an earlier release promised.

    python tools/check_release.py COMMIT [--only pages examples names saved]

It needs the test environment, and also the packages that COMMIT depends on. Each finding must be
mended, or have its upgrade step in CHANGELOG.md. Shell blocks that install or serve are not run.
"""

from __future__ import annotations

import argparse
import difflib
import json
import os
import random
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

TOOLS = Path(__file__).resolve().parent
ROOT = TOOLS.parent
SPEED = re.compile(r"[\d,.]+ (?:s|ms|[MG]B/s)\b|Vector width: \d+")

Checks = Iterator[tuple[str, str]]  # What was checked, and what is wrong with it, if anything.


def _python(tree: Path, *words: object, folder: Path) -> tuple[int, str]:
    """The status and output of Python with the vyre of `tree`."""
    paths = os.pathsep.join([str(tree / "src"), str(tree / "tests")])
    programs = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        [sys.executable, *map(str, words)],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": paths, "PATH": programs},
        capture_output=True,
        text=True,
    )
    return done.returncode, done.stdout + done.stderr * bool(done.returncode)


def _pages(old: Path) -> list[Path]:
    return [old / "README.md", *sorted(old.glob("docs/**/*.md"))]


def pages(old: Path) -> Checks:
    """The blocks assert their own results."""
    for page in _pages(old):
        if count := len(re.findall("^```(?:python|console)$", page.read_text("utf-8"), re.M)):
            status, output = _python(ROOT, TOOLS / "run_page.py", page, folder=_scratch(old))
            yield f"{page.relative_to(old)}, {count} blocks", output * bool(status)


def _scratch(old: Path) -> Path:
    return Path(mkdtemp(dir=old.parent))


def _inputs(folder: Path) -> dict[str, list[str]]:
    """The arguments of the examples that need some."""
    rng = random.Random(0)
    (folder / "mixed").write_bytes(b"plain text " * 9000 + rng.randbytes(50_000) + bytes(9000))
    (folder / "texts").mkdir()
    for k in range(8):
        key = b"\nkey = AKIAIOSFODNN7EXAMPLE\n" * (k % 2)
        (folder / "texts" / str(k)).write_bytes(random.Random(k % 5).randbytes(900 + k) + key)
    for name, first in ("cfg_edge", "p"), ("var_used_at", "v"), ("var_defined_at", "v"):
        rows = (f"{first}{rng.randrange(60)}\tp{rng.randrange(60)}\n" for _ in range(150))
        (folder / f"{name}.facts").write_text("".join(rows))
    arguments = {"entropy": ["mixed"], "liveness": ["."], "gpt2": ["Once upon a time"]}
    return arguments | {"secrets": ["texts"], "near_duplicates": ["texts"]}


def examples(old: Path) -> Checks:
    """Each prints the same with both versions, but for its speed."""
    arguments = _inputs(folder := _scratch(old))
    for path in sorted((old / "examples").iterdir()):
        if path.suffix == ".ipynb":
            cells = json.loads(path.read_bytes())["cells"]
            code = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
            (script := folder / "notebook.py").write_text("\n".join(code), "utf-8")
        elif (script := path).suffix != ".py" or "__main__" not in path.read_text("utf-8"):
            continue
        words = script, *arguments.get(path.stem, [])
        (status, was), (_, now) = runs = [_python(t, *words, folder=folder) for t in (old, ROOT)]
        lines = (f"status {s}\n{SPEED.sub('', text)}".splitlines(True) for s, text in runs)
        changes = "".join(difflib.unified_diff(*lines, "before", "now"))
        yield f"examples/{path.name}, {now.count(chr(10))} lines", was if status else changes


def _words(tree: Path) -> set[str]:
    texts = (path.read_text("utf-8") for path in tree.glob("src/**/*.py"))
    return {word for text in texts for word in re.findall(r"\w+", text)}


def _interface(tree: Path) -> dict[str, list[str]]:
    lines = (tree / "tests" / "public_interface.txt").read_text("utf-8").splitlines()
    parts = (re.split(r", |[,(){}]", line) for line in lines)
    return {name: list(filter(None, rest)) for name, *rest in parts}


def _extends(now: list[str] | None, was: list[str]) -> bool:
    """Parameters may be added at the end, and one that had no default may gain one."""
    return (
        now is not None
        and len(now) >= len(was)
        and all(old in (new, new.partition("=")[0]) for old, new in zip(was, now, strict=False))
    )


def names(old: Path) -> Checks:
    """The public names keep their parameters, and a page's code words are left or in the log."""
    now, before = _interface(ROOT), _interface(old)
    changed = [name for name, was in before.items() if not _extends(now.get(name), was)]
    report = "".join(f"{name}: {before[name]} is now {now.get(name)}\n" for name in changed)
    yield f"{len(before)} public names and options", report
    modules = {path.stem for path in old.glob("**/*")}  # Pages on the internals name them.
    announced = re.findall(r"`(\w+)`", (ROOT / "CHANGELOG.md").read_text("utf-8"))
    gone = _words(old) - _words(ROOT) - modules - set(announced)
    for page in _pages(old):
        code = " ".join(re.findall("`([^`\n]+)`", page.read_text("utf-8")))
        shown = set(re.findall(r"(?<!\\)\b\w+", code))
        yield f"{page.relative_to(old)}, {len(shown)} words", " ".join(sorted(shown & gone))


def saved(old: Path) -> Checks:
    folder = _scratch(old)
    for tree, step in (old, "save"), (ROOT, "open"):
        status, output = _python(tree, TOOLS / "saved_files.py", step, folder=folder)
        yield f"{step} {output.splitlines()[-1] * (not status)}", output * bool(status)


def main() -> int:
    checks = {check.__name__: check for check in (pages, examples, names, saved)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("commit")
    parser.add_argument("--only", nargs="+", choices=checks, default=list(checks))
    options, findings = parser.parse_args(), 0
    with TemporaryDirectory() as name:
        (old := Path(name, "old")).mkdir()
        archive = subprocess.check_output(["git", "archive", options.commit], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=old, check=True)
        for check in options.only:
            for what, finding in checks[check](old):
                findings += bool(finding)
                verdict = f"FINDING\n{finding}" if finding else "ok"
                print(f"{check}: {what}: {verdict}", flush=True)
    return int(findings > 0)


if __name__ == "__main__":
    sys.exit(main())
