import os
import resource
import signal
from contextlib import contextmanager

import pytest
from devices.cpu.processes import script

import vyre as vy
from vyre.runtime import cache, container, replacing


@pytest.fixture
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("files")


@contextmanager
def room_for(nbytes):
    """Python ignores SIGXFSZ, so a longer write fails halfway, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (nbytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_fails_a_save_and_no_compile(folder, monkeypatch):
    monkeypatch.setenv("VYRE_CACHE_DIR", str(folder))
    (path := folder / "saved.vyre").write_bytes(b"old")
    with room_for(100), pytest.raises(vy.ArtifactError, match="make room on that disk"):
        assert cache.fetch("key", lambda: bytes(1000)) == bytes(1000)
        container.write(str(path), bytes(1000))
    assert (os.listdir(folder), path.read_bytes()) == ([path.name], b"old")


def test_killed_writers_leave_the_old_file_and_no_heap_of_litter(folder, tmp_path):
    program = f"""
    import os, signal
    from vyre.runtime import cache, container

    os.environ["VYRE_CACHE_DIR"] = folder = {str(folder)!r}
    container.write(path := f"{{folder}}/saved.vyre", b"old")
    for write in [lambda: container.write(path, b"new"), lambda: cache.fetch("key", bytes)] * 2:
        if (child := os.fork()) == 0:
            os.replace = lambda *_: signal.raise_signal(signal.SIGKILL)
            write()
        print(os.waitpid(child, 0)[1], len(os.listdir(folder)), open(path).read())
    """
    quiet = "import warnings; warnings.simplefilter('ignore')"
    assert script(tmp_path, quiet, program) == f"{signal.SIGKILL:d} 2 old\n" * 4
    container.write(str(folder / "saved.vyre"), b"new")
    assert os.listdir(folder) == ["saved.vyre"]


def test_a_writer_starts_again_if_another_process_clears_its_partial_file(folder, monkeypatch):
    def cleared_once(_):
        monkeypatch.undo()
        replacing._clear(str(folder), process=-1)
        assert os.listdir(folder) == [".vyre-mine.tmp"]

    (folder / ".vyre-mine.tmp").touch()
    monkeypatch.setattr(os, "fsync", cleared_once)
    container.write(str(folder / "saved.vyre"), b"new")
    assert (folder / "saved.vyre").read_bytes() == b"new"
