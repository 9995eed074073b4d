"""Install the committed vyre as a user would, and run it outside the checkout.

    python tools/check_install.py python3.11 python3.15

For each Python, a built wheel and a git URL each go into an empty environment. The first Python
also gets each extra by itself. Only wheels may be installed beside vyre, as users need no compiler.

It needs uv, a WebGPU driver, and distilgpt2 from the Hugging Face hub or its cache.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

ROOT = Path(__file__).resolve().parents[1]
JOB = Path(__file__).with_name("installed_job.py")
DEVELOPERS = "test", "bench"  # The extras that are not for users.


def _run(*command: object, folder: Path) -> str:
    settings = {**os.environ, "VYRE_CACHE_DIR": str(folder / "cache"), "PYTHONPATH": ""}
    settings |= {"PYTHONDONTWRITEBYTECODE": "", "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(
        list(map(str, command)), cwd=folder, env=settings, capture_output=True, text=True
    )
    if done.returncode:
        raise ChildProcessError(done.stdout + done.stderr)
    return done.stdout.strip()


def _checks(python: str, source: str, extras: list[str], folder: Path) -> Iterator[str]:
    """One environment serves for all, and is cut down each time to just what is asked for."""
    inside = Path(mkdtemp(dir=folder), "bin", "python")
    _run("uv", "venv", "--python", python, inside.parents[1], folder=folder)
    install = "uv", "pip", "install", "--exact", "--python", inside, "--only-binary=:all:"
    for extra in ["", *extras]:
        wanted = f"vyre[{extra}] @ {source}" if extra else f"vyre @ {source}"
        try:
            _run(*install, *["--no-binary=vyre"] * ("git+" in source), wanted, folder=folder)
            yield f"{extra or 'no extra'}: {_run(inside, '-P', JOB, extra, folder=folder)}"
        except ChildProcessError as error:
            yield f"{extra or 'no extra'}: FAILED\n{error}"


def main(pythons: list[str]) -> int:
    failures = 0
    with TemporaryDirectory() as name:
        folder = Path(name)
        _run("git", "clone", ROOT, "clone", folder=folder)
        _run("uv", "build", "clone", "--out-dir", "built", folder=folder)
        (wheel,) = (folder / "built").glob("*.whl")
        sources = {"wheel": wheel.as_uri(), "git": f"git+{(folder / 'clone').as_uri()}"}
        project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
        extras = [e for e in project["optional-dependencies"] if not e.startswith(DEVELOPERS)]
        for python, kind in product(pythons, sources):
            for outcome in _checks(python, sources[kind], extras * (python == pythons[0]), folder):
                failures += "FAILED" in outcome
                print(f"{python}, {kind}, {outcome}", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or [sys.executable]))
