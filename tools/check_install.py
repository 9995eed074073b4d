"""Install the committed vyre as a user would, and run it outside the checkout.

    python tools/check_install.py python3.11 python3.15

For each Python, a built wheel and a git URL each go into empty environments: one with no extra, and
one for each extra. Only wheels may be installed beside it, as users need no compiler. It needs uv.
"""

from __future__ import annotations

import os
import subprocess
import sys
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[1]
JOB = Path(__file__).with_name("installed_job.py")
EXTRAS = "", "cuda", "webgpu", "graph", "cluster"


def _run(*command: object, folder: Path) -> str:
    settings = {**os.environ, "VYRE_CACHE_DIR": str(folder / "cache"), "PYTHONPATH": ""}
    done = subprocess.run(
        list(map(str, command)), cwd=folder, env=settings, capture_output=True, text=True
    )
    if done.returncode:
        raise ChildProcessError(done.stdout + done.stderr)
    return done.stdout.strip()


def _check(python: str, source: str, extra: str, folder: Path) -> str:
    inside = folder / "environment" / "bin" / "python"
    _run("uv", "venv", "--clear", "--python", python, inside.parents[1], folder=folder)
    wanted = f"vyre[{extra}] @ {source}" if extra else f"vyre @ {source}"
    wheels_only = "--only-binary=:all:", "--no-binary=vyre" if "git+" in source else "--quiet"
    _run("uv", "pip", "install", "--python", inside, *wheels_only, wanted, folder=folder)
    return _run(inside, "-P", JOB, extra, folder=folder)


def main(pythons: list[str]) -> int:
    failures = 0
    with TemporaryDirectory() as name:
        folder = Path(name)
        _run("git", "clone", ROOT, "clone", folder=folder)
        _run("uv", "build", "clone", "--out-dir", "built", folder=folder)
        (wheel,) = (folder / "built").glob("*.whl")
        sources = {"wheel": wheel.as_uri(), "git": f"git+{(folder / 'clone').as_uri()}"}
        for python, kind, extra in product(pythons, sources, EXTRAS):
            try:
                outcome = _check(python, sources[kind], extra, folder)
            except ChildProcessError as error:
                outcome, failures = f"FAILED\n{error}", failures + 1
            print(f"{python}, {kind}, {extra or 'no extra'}: {outcome}", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or [sys.executable]))
