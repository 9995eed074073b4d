import os
import signal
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


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "files").mkdir()
    for name in "abc":
        (folder / name).write_text(f"\nghp_{RANDOM}\n")
    return folder


def test_joined_pattern_files_work_and_anchors_mean_lines(run, tmp_path, folder):
    (patterns := tmp_path / "patterns").write_bytes("\ufeff\ufffd\r\ufeff^ghp_.*$\n".encode())
    assert run(folder, "--patterns", patterns) == "".join(f"{folder}/{n}:2:1\n" for n in "abc")


def test_a_pattern_files_mistakes_are_told_by_line(tmp_path, capsys):
    (patterns := tmp_path / "patterns").write_text("a\n\nb \n\nc(\n")
    with pytest.raises(SystemExit, match=r"patterns:5: .*never closed"):
        example.read_patterns(patterns)
    assert "patterns:3: warning: the space" in capsys.readouterr().err


def test_files_that_vanish_or_shrink_are_reported_and_the_rest_are_scanned(
    run, folder, monkeypatch
):
    def changing(paths, errors, real=example.files_in):
        yield folder / "0"
        yield from real(paths, errors)
        (folder / "a").unlink()
        (folder / "b").write_text("")

    monkeypatch.setattr(example, "files_in", changing)
    reasons = dict.fromkeys("0a", "No such file or directory")
    reasons["b"] = "it shrank while it was being read"
    errors = "".join(f"{folder}/{name} was left out: {why}\n" for name, why in reasons.items())
    assert run(folder, errors=errors) == f"{folder}/c:2:1\n"


def test_wide_text_does_not_pass_for_clean(run, folder):
    (folder / "a").write_text(f"ghp_{RANDOM}", "utf-16")
    errors = f"{folder}/a was left out: it is UTF-16 or UTF-32, which `vyre scan` reads\n"
    assert run(folder, errors=errors) == f"{folder}/b:2:1\n{folder}/c:2:1\n"


def test_links_and_pipes_are_passed_over_and_odd_names_are_escaped(run, folder):
    os.mkfifo(folder / "pipe")
    (folder / "link").symlink_to("a")
    (folder / "loop").symlink_to(".")
    (folder / "c").rename(folder / os.fsdecode(b"\xff\n"))
    assert run(folder) == "".join(f"{folder}/{name}:2:1\n" for name in ("a", "b", r"\xff\n"))


def test_a_closed_pipe_ends_it_quietly(folder):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, scripts.EXAMPLES / "secrets.py", folder]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_ctrl_c_ends_it_quietly(capsys):
    with pytest.raises(SystemExit, match="130"):
        example.run(lambda: signal.raise_signal(signal.SIGINT))
    assert capsys.readouterr() == ("", "")


def test_it_does_not_hide_pythons_own_module_from_its_neighbours():
    code = "import numpy.random, secrets; print(len(secrets.token_hex(4)))"
    done = subprocess.run([sys.executable, "-c", code], cwd=scripts.EXAMPLES, capture_output=True)
    assert done.stdout == b"8\n", done.stderr
