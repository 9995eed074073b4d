import subprocess
import sys

import example_scripts as scripts
import numpy as np
import pytest

example = scripts.load("near_duplicates")


@pytest.fixture
def run(monkeypatch, capsys):
    return scripts.runner(example, monkeypatch, capsys)


def prose(seed, size=300):
    return bytes(np.random.default_rng(seed).integers(97, 123, size, np.uint8))


def corpus(folder):
    """Writes files, and returns what the example should print."""
    files = {
        "a": prose(0),
        "b": prose(1),
        "c": prose(0)[:-9] + b"changed",
        "d": b"\r\n".join(prose(1)[k : k + 20] for k in range(0, 300, 20)),
        "e": prose(0)[:100] + prose(2, 200),
        "f": b"new" + prose(0),
        **{"g": b"", "h": b" ", "i": b"hi", "j": b"ho"},
    }
    for name, contents in files.items():
        (folder / name).write_bytes(contents)
    groups = ("".join(f"{folder / name}\n" for name in group) for group in ("acf", "bd"))
    return "\n".join([*groups, "2 groups among 10 files\n"])


def test_every_device_finds_the_groups(device, run, tmp_path, monkeypatch):
    monkeypatch.setattr(example, "HASHES", 8)  # The interpreter is slow.
    monkeypatch.setattr(example, "BANDS", 2)
    expected = corpus(tmp_path)
    assert run(tmp_path) == expected


def test_pieces_and_batches_change_nothing(run, tmp_path, monkeypatch):
    expected = corpus(tmp_path)
    assert run(tmp_path) == expected
    monkeypatch.setattr(example, "PIECE", 50)
    monkeypatch.setattr(example, "BATCH", 2000)
    assert run(tmp_path) == expected
    assert run(tmp_path, "--threshold", 1).startswith(f"{tmp_path}/b\n{tmp_path}/d\n")


def test_signatures_estimate_the_share_of_common_shingles():
    a, b = prose(0, 3000), prose(0, 3000)[1000:] + prose(1, 1000)
    rows = example.sign(np.frombuffer(a + b, "u1"), np.int32([0, 3000, 6000]))
    assert np.mean(rows[0] == rows[1]) == pytest.approx(0.5, abs=0.13)


def test_an_empty_folder_has_no_groups(run, tmp_path):
    assert run(tmp_path) == "0 groups among 0 files\n"


def test_datasketch_finds_the_same_planted_duplicates():
    command = [sys.executable, "-m", "benchmarks.duplicates", "--quick"]
    done = subprocess.run(command, cwd=scripts.EXAMPLES.parent, capture_output=True, text=True)
    assert done.stdout == "Both find the planted duplicates.\n", done.stderr
