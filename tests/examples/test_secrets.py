import subprocess
import sys

import example_scripts as scripts
import pytest

example = scripts.load("secrets")
RANDOM = "Zq3Xv9Kd1Lp7Rt5Wm2Bn8Hc4Jf6Gs0YaUeTo"


@pytest.fixture
def run(monkeypatch, capsys):
    return scripts.runner(example, monkeypatch, capsys)


def test_random_matches_are_kept_with_their_places(device, run, tmp_path):
    (tmp_path / "inner").mkdir()
    (tmp_path / "empty").touch()
    (tmp_path / "inner" / "b\x1b.py").write_text(f"\n\nx = 'ghp_{RANDOM}' 'ghp_{RANDOM}'")
    (tmp_path / "a.ini").write_bytes(f'ghp_{"x" * 36}\r\n  token = "{RANDOM}"\r\n'.encode())
    expected = ["a.ini:2:3", r"inner/b\x1b.py:3:6", r"inner/b\x1b.py:3:49"]
    assert run(tmp_path).splitlines() == [f"{tmp_path}/{place}" for place in expected]


@pytest.mark.parametrize(("threshold", "count"), [(0, 2), (2, 1), (2.01, 0)])
def test_four_equally_common_bytes_have_two_bits(run, tmp_path, threshold, count):
    (folder := tmp_path / "files").mkdir()
    (folder / "a").write_text("aaaa abcdabcd")
    (patterns := tmp_path / "patterns").write_bytes(b"\xef\xbb\xbf[a-d]+\r\n\r\n")
    assert run(folder, "--patterns", patterns, "--threshold", threshold).count("\n") == count


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "latin-1"])
def test_patterns_in_another_encoding_are_refused(run, tmp_path, encoding):
    (patterns := tmp_path / "patterns").write_text("clé", encoding)
    with pytest.raises(SystemExit, match="not UTF-8"):
        run(tmp_path, "--patterns", patterns)


def test_it_does_not_hide_pythons_own_module_from_its_neighbours():
    code = "import numpy.random, secrets; print(len(secrets.token_hex(4)))"
    done = subprocess.run([sys.executable, "-c", code], cwd=scripts.EXAMPLES, capture_output=True)
    assert done.stdout == b"8\n", done.stderr
