"""spin finds no fault in the model of the ring, and finds each one that is put in.

`make stress` runs this file as a program, which checks larger combinations of the parts.
"""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

MODEL = Path(__file__).with_name("ring.pml")
TWO_LANES, SLEEP, BELL, GPU = 1, 2, 4, 8
# In the order of their numbers in the model, each with the part that it is in.
FLAWS = {
    "NO_LOOK_BEFORE_SLEEP": SLEEP,
    "NO_WAKING_IF_LONG": SLEEP,
    "CELL_AFTER_CLAIM": 0,
    "NO_LOOK_AFTER_WATCH": BELL,
    "BLIND_CANCEL": 0,
}


def build(folder, *flags):
    shutil.copy(MODEL, folder)
    subprocess.run(["spin", "-a", MODEL.name], cwd=folder, check=True)
    subprocess.run(["gcc", "-w", "-DSAFETY", *flags, "pan.c", "-o", "pan"], cwd=folder, check=True)


def errors(folder, parts, flaw=0):
    command, settings = ["./pan", "-n"], {"PARTS": str(parts), "FLAW": str(flaw)}
    done = subprocess.run(command, cwd=folder, env=settings, capture_output=True, text=True)
    count = int(re.search(r"errors: (\d+)", done.stdout)[1])
    assert count or not re.search("too small|not completed", done.stdout)
    return count


def test_each_job_ends_exactly_once_in_every_interleaving(tmp_path):
    if not (shutil.which("spin") and shutil.which("gcc")):
        pytest.skip("the model needs spin and gcc")
    build(tmp_path)
    assert [errors(tmp_path, parts) for parts in (SLEEP, BELL, GPU)] == [0, 0, 0]
    for number, (name, parts) in enumerate(FLAWS.items(), 1):
        assert errors(tmp_path, parts, number), name


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        build(scratch, "-O2", "-DCOLLAPSE")
        for combined in TWO_LANES | SLEEP, TWO_LANES | BELL, SLEEP | BELL, TWO_LANES | GPU:
            assert not errors(scratch, combined), combined
    print("spin found no error in the ring's model")
