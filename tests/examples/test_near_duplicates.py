import io
import sys
from pathlib import Path

import example_scripts as scripts
import numpy as np
import pytest

import vyre as vy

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


def test_tiny_files_are_compared_however_much_white_space_they_hold(run, tmp_path):
    blanks = b" " * example.PIECE
    texts = [b"hi", blanks + b"hi", b"h" + 2 * blanks + b"i", blanks[2:] + b"hi", blanks, b"hi!"]
    for k, text in enumerate(texts):
        (tmp_path / str(k)).write_bytes(text)
    assert run(tmp_path).split("\n")[:-2] == [*(f"{tmp_path}/{k}" for k in range(4)), ""]


def test_thousands_of_identical_files_make_one_group():
    rows = np.random.default_rng(0).integers(0, 2**32, (2, example.HASHES), np.uint32)
    found = example.groups(np.arange(6000), np.tile(rows, (3000, 1)), 1)
    assert found == [list(range(0, 6000, 2)), list(range(1, 6000, 2))]


def test_a_close_neighbour_does_not_hide_a_further_one():
    rows = np.tile(np.arange(example.HASHES, dtype=np.uint32), (3, 1))
    rows[0, :38] += 1000  # The last file has just 70% of the first,
    rows[1, 38] += 1000  # and the second, which shares each of those bands, a little less.
    assert example.groups(np.arange(3), rows, 0.7) == [[0, 1, 2]]


def test_files_that_fill_the_space_of_hashes_are_left_out():
    least = np.random.default_rng(0).exponential(2**32 / np.array([[1e8], [8e9]]), (2, 128))
    signed, errors = [(np.arange(2), least.astype(np.uint32))], {}
    assert example.signatures_of(["large", "huge"], signed, errors)[0].tolist() == [0]
    assert list(errors) == ["huge"]


def test_a_file_that_fails_half_way_is_reported_and_in_no_group(run, tmp_path, monkeypatch):
    class Failing(io.BytesIO):
        def read(self, size):
            if self.tell():
                raise OSError(5, "Input/output error")
            return super().read(size)

    for name in "abc":
        (tmp_path / name).write_bytes(prose(0))
    monkeypatch.setattr(
        Path,
        "open",
        lambda path, *args, real=Path.open, **options: (
            Failing(prose(0)) if path == tmp_path / "b" else real(path, *args, **options)
        ),
    )
    output = run(tmp_path, errors=f"{tmp_path}/b was left out: Input/output error\n")
    assert output == f"{tmp_path}/a\n{tmp_path}/c\n\n1 groups among 3 files\n"


def test_without_dask_a_scheduler_needs_the_extra(run, tmp_path, monkeypatch):
    monkeypatch.delitem(vars(vy), "cluster", raising=False)
    monkeypatch.delitem(sys.modules, "vyre.cluster", raising=False)
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(vy.UnsupportedError, match=r"\.\[cluster\]"):
        run(tmp_path, "--scheduler=")


def test_an_empty_folder_has_no_groups(run, tmp_path):
    assert run(tmp_path) == "0 groups among 0 files\n"
