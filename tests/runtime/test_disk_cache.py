import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from vyre.runtime import cache, replacing


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("VYRE_CACHE_DIR", str(tmp_path / "deep" / "cache"))
    return tmp_path / "deep" / "cache"


def store(key, contents=b"first"):
    """The file that holds the new entry."""
    before = set(cache.folder().glob("*"))
    assert cache.fetch(key, lambda: contents) == contents
    (path,) = set(cache.folder().glob("*")) - before
    return path


def is_kept(key):
    return cache.fetch(key, lambda: b"rebuilt") != b"rebuilt"


@pytest.fixture
def one_shard(monkeypatch):
    """Keys that compete for room, with room for three entries or 1,000 bytes."""
    paths = {f"key {n}": store(f"key {n}") for n in range(200)}
    for path in paths.values():
        path.unlink()
    monkeypatch.setattr(cache, "MAX_ENTRIES", 3 * 16)
    monkeypatch.setattr(cache, "MAX_BYTES", 1000 * 16)
    shards = [[key for key in paths if paths[key].name[0] == c] for c in "0123456789abcdef"]
    return max(shards, key=len)


def test_an_entry_is_built_once_in_a_private_folder(folder):
    store("a", b"")
    store("b")
    assert [cache.fetch(key, pytest.fail) for key in "ab"] == [b"", b"first"]
    assert folder.stat().st_mode & 0o077 == 0


def test_an_entry_is_private_in_a_folder_that_is_not(folder):
    folder.mkdir(parents=True)
    folder.chmod(0o777)
    before = os.umask(0)
    try:
        assert store("a").stat().st_mode & 0o777 == 0o600
    finally:
        os.umask(before)


def test_threads_that_want_one_entry_build_it_once():
    builds = []

    def build():
        builds.append(time.sleep(0.02))
        return b"built"

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(cache.fetch, ["a"] * 8, [build] * 8)) == {b"built"}
    assert len(builds) == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda own, other: b"",
        lambda own, other: own[:10],
        lambda own, other: own[:32],
        lambda own, other: own[:-1],
        lambda own, other: own + b"\0",
        lambda own, other: own[:-1] + b"?",
        lambda own, other: bytes(len(own)),
        lambda own, other: other,
    ],
    ids=["empty", "stub", "no body", "truncated", "extended", "altered", "zeroed", "swapped"],
)
def test_a_damaged_entry_is_rebuilt_and_replaced(damage):
    own, other = store("a"), store("b", b"other")
    own.write_bytes(damage(own.read_bytes(), other.read_bytes()))
    assert not is_kept("a")
    assert cache.fetch("a", pytest.fail) == b"rebuilt"


def test_an_entry_that_cannot_be_replaced_leaves_no_litter(folder):
    path = store("a")
    path.unlink()
    path.mkdir()
    assert not is_kept("a")
    assert list(folder.iterdir()) == [path]


def test_an_entry_of_another_user_is_not_run(monkeypatch):
    store("a")
    monkeypatch.setattr(os, "fstat", lambda _: os.stat_result([0] * 4 + [os.geteuid() + 1] * 6))
    assert not is_kept("a")


@pytest.mark.parametrize("name", ["file", "file/inside", "loop", "x" * 300])
def test_an_impossible_folder_costs_only_a_rebuild(tmp_path, monkeypatch, name):
    (tmp_path / "file").write_text("mine")
    (tmp_path / "loop").symlink_to("loop")
    monkeypatch.setenv("VYRE_CACHE_DIR", str(tmp_path / name))
    assert not is_kept("a") and not is_kept("a")
    assert (tmp_path / "file").read_text() == "mine"


def test_a_read_only_folder_is_still_read(monkeypatch, folder):
    def refuse(*_, **__):
        raise OSError(30, "Read-only file system")

    path = store("a")
    monkeypatch.setattr(os, "utime", refuse)
    monkeypatch.setattr(replacing, "open", refuse, raising=False)
    assert is_kept("a") and not is_kept("b")
    assert list(folder.iterdir()) == [path]


def test_a_failed_build_is_raised_and_stores_nothing(folder):
    with pytest.raises(FileNotFoundError):
        cache.fetch("a", (folder / "absent").read_bytes)
    assert not folder.exists()


@pytest.mark.parametrize(("size", "most"), [(1, 32), (400, 16)])
def test_the_size_is_bounded_and_other_files_are_left_alone(monkeypatch, folder, size, most):
    monkeypatch.setattr(cache, "MAX_ENTRIES", 32)
    monkeypatch.setattr(cache, "MAX_BYTES", 8000)
    folder.mkdir(parents=True)
    others = {folder / f"{c * 64}{end}" for c in "0123456789abcdef" for end in ("", ".vyre-cache~")}
    for path in others:
        path.write_bytes(bytes(9000))
    for n in range(200):
        cache.fetch(str(n), lambda: bytes(size))
    assert most - 2 <= len(set(folder.iterdir()) - others) <= most
    assert all(path.stat().st_size == 9000 for path in others)


def test_the_least_recently_used_entry_goes_first(one_shard):
    paths = [store(key) for key in one_shard[:3]]
    for age, path in enumerate(paths):
        os.utime(path, (age, age))
    assert is_kept(one_shard[0])
    store(one_shard[3])
    assert [path.exists() for path in paths] == [True, False, True]


def test_entries_dated_in_the_future_do_not_keep_a_new_one_out(one_shard):
    for key in one_shard[:3]:
        os.utime(store(key), (2**32, 2**32))
    store(one_shard[3])
    assert is_kept(one_shard[3])


def test_an_entry_that_is_too_large_evicts_nothing(one_shard, folder):
    small = store(one_shard[0])
    assert cache.fetch(one_shard[1], lambda: bytes(2000)) == bytes(2000)
    assert list(folder.iterdir()) == [small]


def test_another_compiler_does_not_use_the_entry(monkeypatch):
    store("a")
    monkeypatch.setattr(cache, "_compiler_identity", lambda: "another")
    assert not is_kept("a")


def test_the_compiler_is_known_by_its_contents_not_its_times_or_place(tmp_path):
    def digest(name, text, time):
        source = tmp_path / name / "passes" / "fold.py"
        source.parent.mkdir(parents=True)
        source.write_text(text)
        os.utime(source, (time, time))
        source.with_name(".#fold.py").symlink_to("nothing")
        return cache.source_digest(tmp_path / name)

    assert digest("a", "x = 1", 1) == digest("moved", "x = 1", 2) != digest("b", "x = 2", 1)
