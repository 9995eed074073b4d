"""Run a page's Python and console blocks in the current folder, going on after one that fails.

check_release.py starts it, with tests/ on the path for the devices that stand in for GPUs.
"""

import os
import re
import subprocess
import sys
import traceback
from pathlib import Path

import pytest
from devices.cuda import stand_in, wiring
from devices.webgpu import software_driver


def transcript(text: str) -> None:
    """Each command prints what follows it, where a line of three dots stands for any lines."""
    for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.M):
        printed = subprocess.check_output(command, shell=True).decode()
        expected = ".*".join(map(re.escape, shown.split("...\n")))
        assert re.fullmatch(expected, printed, re.S), f"{command} printed:\n{printed}"


def main(page: str) -> int:
    text = Path(page).read_text("utf-8")
    software_driver.install(pytest.MonkeyPatch())
    if 'device("cuda' in text and not wiring.real_gpu():
        os.environ[stand_in.FOLDER] = os.getcwd()
        stand_in.install()
    blocks = list(re.finditer(r"^```(python|console)\n(.*?)^```", text, re.M | re.S))
    # vyre reads a kernel's source from its file, so each block stands at its line in one script.
    script, placed = "", {}
    for block in (block for block in blocks if block[1] == "python"):
        placed[block] = "\n" * text.count("\n", 0, block.start(2)) + block[2]
        script += placed[block][script.count("\n") :]
    (path := Path("page.py").resolve()).write_text(script, "utf-8")
    names, failures = {"__name__": "__main__", "__file__": str(path)}, 0
    for block in blocks:
        try:
            if block in placed:
                exec(compile(placed[block], path, "exec"), names)
            else:
                transcript(block[2])
        except Exception:
            traceback.print_exc()
            failures += 1
    return failures


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
