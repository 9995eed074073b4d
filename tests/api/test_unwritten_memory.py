"""The reference faults on an element that nothing wrote, and a stranger's artifact sees zeros."""

import json
import re

import numpy as np
import pytest

import vyre as vy
from vyre.artifact.format_2 import FORMAT
from vyre.runtime import container

N = 1000


@vy.kernel
def number(out: vy.Out[vy.i32]):
    out[vy.global_id()] = vy.global_id() + 1


@vy.kernel
def copy(source: vy.In[vy.i32], out: vy.Out[vy.i32]):
    out[vy.global_id()] = source[vy.global_id()]


@vy.kernel
def count(total: vy.InOut[vy.i32]):
    vy.atomic_add(total, 0, 1)


@vy.program
def half_written(x, reads: vy.Const[int]):
    earlier = (x * 3).copy()
    count[1](earlier)
    total = earlier.sum()
    half, out = vy.empty_like(x), vy.empty_like(x)
    number[x.size // 2](half)
    copy[reads](half, out)
    return out, total


@vy.program
def blanks(x):
    half, seen, own = vy.empty_like(x), vy.empty_like(x), vy.empty_like(x)
    number[x.size // 2](half)
    copy[x.size](half, seen)
    count[1](own)
    return vy.empty_like(x), seen, own


@pytest.fixture
def reference():
    with vy.device("reference") as device:
        yield device


def unwritten(element):
    return pytest.raises(vy.KernelFault, match=re.escape(f"{element} is read, and nothing has"))


def leave_old_data(device):
    held = [device.array(np.full(N, 77, np.int32)) for _ in range(8)]
    held += [np.full(N, 77, np.int32) for _ in range(8)]


def test_a_kernel_that_reads_an_empty_array_faults(reference):
    leave_old_data(reference)
    a, out = reference.empty(N, vy.i32), np.zeros(N, np.int32)
    with unwritten("total[0]"):
        count[1](a)
    number[N // 2](a[::2])
    for _ in range(2):
        copy[N // 2](a[::2], out)
        with unwritten("source[1]") as caught:
            copy[N](a, out)
    assert caught.value.code == "VY0405" and caught.value.file == __file__
    a[1::2].copy_from(np.zeros(N // 2, np.int32))
    copy[N](a, out)
    assert out[:4].tolist() == [1, 0, 2, 0]


def test_a_copy_carries_what_is_unwritten(reference):
    a, out = reference.empty(4, vy.i32), np.zeros(4, np.int32)
    number[2](a)
    assert a[::-1].numpy()[2:].tolist() == [2, 1]
    copy[2](b := reference.array(a), out)
    with unwritten("source[2]"):
        copy[4](b, out)


def test_another_library_may_write_an_empty_array(reference):
    a, out = reference.empty(4, vy.i32), np.zeros(4, np.int32)
    np.from_dlpack(a)[:] = 5
    copy[4](a, out)
    assert out.tolist() == [5] * 4


def test_temporaries_and_results_of_a_program(reference):
    x = np.ones(N, np.int32)
    assert half_written(x, N // 2)[0][: N // 2].tolist() == list(range(1, N // 2 + 1))
    with unwritten(f"[{N // 2}]"):
        half_written(x, N // 2 + 1)

    @vy.program
    def counts_in_its_result(x):
        count[1](result := vy.empty_like(x))
        return result

    with unwritten("[0]"):
        counts_in_its_result(x)


def test_an_artifact_without_trust_finds_zeros(device, tmp_path):
    x, expected = np.ones(N, np.int32), np.zeros((3, N), np.int32)
    expected[1, : N // 2], expected[2, 0] = np.arange(1, N // 2 + 1), 1
    vy.compile(blanks, x).save(tmp_path / "blanks.vyre")
    loaded = vy.load(tmp_path / "blanks.vyre")
    for argument in (x, x, device.array(x)):
        leave_old_data(device)
        np.testing.assert_array_equal([np.asarray(a) for a in loaded(argument)], expected)
    given = np.full((3, N), 77, np.int32)
    loaded(x, out=tuple(given))
    np.testing.assert_array_equal(given, expected)


@vy.program
def simplified(x):
    return x * 3 + x * 5 + x * 7


def test_a_stored_optimised_kernel_that_leaves_its_result_alone(device, tmp_path):
    x, path = np.ones(N, np.int32), tmp_path / "altered.vyre"
    vy.compile(simplified, x).save(path)
    document = json.loads(container.unpack(FORMAT, path.read_bytes(), "it").parts[0])
    (entry,) = document["optimised"]
    entry["ir"] = re.sub(r".*store .*\n", "", entry["ir"])
    path.write_bytes(container.pack(FORMAT, [json.dumps(document).encode()]))
    loaded = vy.load(path)
    leave_old_data(device)
    assert not loaded(device.array(x)).numpy().any()


def test_a_result_that_is_written_in_full_is_not_zeroed_first(device, tmp_path):
    x = np.ones(N, np.int32)
    vy.compile(simplified, x).save(tmp_path / "simplified.vyre")
    loaded, before = vy.load(tmp_path / "simplified.vyre"), device.stats.launches
    assert loaded(x).tolist() == [15] * N and device.stats.launches == before + 1


def test_the_reference_gives_zeros_for_what_is_returned_unwritten(reference):
    @vy.program
    def half(x):
        number[x.size // 2](result := vy.empty_like(x))
        return result

    x, expected = np.ones(N, np.int32), [*range(1, N // 2 + 1), *[0] * (N // 2)]
    for argument, out in (x, None), (reference.array(x), None), (x, np.ones(2 * N, np.int32)[::2]):
        leave_old_data(reference)
        assert np.asarray(half(argument, out=out)).tolist() == expected
    leave_old_data(reference)
    assert not reference.empty(N, vy.i32).numpy().any()
