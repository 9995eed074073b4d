"""`a[j] += v` loses no update, and a launch that must race or repeat itself is refused."""

import numpy as np
import pytest

import vyre as vy
from vyre import In, InOut, Out, f32, i32, u8, u32


@vy.func
def bump(counts, key):
    counts[key] += 1


@vy.kernel
def updates(keys: In[i32], counts: InOut[i32], total: InOut[f32], bits: InOut[u32], odd: InOut[u8]):
    i = vy.global_id()
    bump(counts, keys[i])
    total[0] += 1.0
    total[1] -= 0.5
    bits[0] |= u32(1) << keys[i]
    bits[1] ^= u32(i)
    if i % 10 == 0:
        odd[keys[i] % 3] *= 3
    if i < 20:
        total[2] /= 2.0
        bits[2] >>= 1


def test_no_update_is_lost(device):
    keys = np.random.default_rng(0).integers(0, 7, 1000, np.int32)
    counts, total = np.zeros(7, np.int32), np.float32([0, 0, 2**21])
    bits, odd = np.uint32([0, 5, 2**21]), np.ones(3, np.uint8)
    updates[1000](keys, counts, total, bits, odd)
    assert counts.tolist() == np.bincount(keys).tolist()
    assert total.tolist() == [1000, -500, 2]
    assert bits.tolist() == [127, np.bitwise_xor.reduce(np.arange(1000)) ^ 5, 2]
    assert odd.tolist() == [pow(3, int(n), 256) for n in np.bincount(keys[::10] % 3)]


def test_no_update_is_lost_among_threads():
    keys, counts = np.arange(3_000_000, dtype=np.int32) % 7, np.zeros(7, np.int32)
    total, bits, odd = np.zeros(3, np.float32), np.zeros(3, np.uint32), np.ones(3, np.uint8)
    updates[len(keys)](keys, counts, total, bits, odd)
    assert counts.tolist() == np.bincount(keys).tolist() and total[0] == len(keys)


def test_updates_of_shared_memory_are_not_lost(device):
    @vy.kernel(workgroup=64)
    def tally(out: Out[i32]):
        counts, me = vy.shared(i32, 2), vy.local_id()
        counts[me % 2] += me
        vy.barrier()
        out[vy.global_id()] = counts[me % 2]

    tally[128](out := np.zeros(128, np.int32))
    assert out.tolist() == [sum(range(0, 64, 2)), sum(range(1, 64, 2))] * 64


def test_a_workgroup_that_reads_no_id_loses_no_update(host_device):
    @vy.kernel(workgroup=32)
    def main(out: InOut[i32]):
        count = vy.shared(i32, 1)
        count[0] += 1
        vy.barrier()
        out[0] += count[0]

    main[64](out := np.zeros(1, np.int32))
    assert out[0] == 64 * 32


def test_quiet_indices_that_wrap_to_one_element_lose_no_update(host_device):
    @vy.kernel(checks="quiet")
    def main(out: InOut[i32]):
        out[i32(vy.global_id()) * 2**15] += 1

    main[2**17 + 1](out := np.zeros(1, np.int32))
    assert out[0] == 2


def test_a_right_side_that_writes_the_array_keeps_pythons_order_or_is_refused(host_device):
    @vy.func
    def overwrite(a):
        a[0] = 100
        return 1

    @vy.kernel
    def main(a: InOut[i32]):
        a[vy.global_id()] += overwrite(a)

    @vy.kernel
    def contended(a: InOut[i32]):
        a[a[1] * vy.global_id()] += overwrite(a)

    main[1](a := np.int32([5, 0]))
    assert a[0] == 6
    with pytest.raises(vy.CompileError, match="its right side cannot write to a"):
        contended[1](a)


OWN = [
    "a[i] += 1",
    "a[w - i] += 1\nb[w - i] *= 2",
    "a[2 * i] += 1\na[i * 2 + 1] += 1",
    "for k in range(3):\n    a[3 * i + k] += 1",
    "for k in range(w):\n    a[i * w + k] += 1",
    "m[i, a[i]] += 1",
    "if i == 0:\n    a[b[0]] += 1",
    "if i != w:\n    return\na[0] += 1",
]
CONTENDED = [
    "a[i] += 1\na[i + 1] += 1",
    "a[i] += 1\nb[i + 1] += 1",  # They may be one array.
    "a[i] += 1\nvy.atomic_add(a, 0, 1)",
    "a[i // 2] += 1",
    "a[i * 0] += 1",
    "a[u8(i)] += 1",
    "a[i * w] += 1",
    "a[i + b[i]] += 1",
    "for k in range(4):\n    a[3 * i + k] += 1",
    "for k in range(w + 1):\n    a[i * w + k] += 1",
    "for k in range(w):\n    a[i + k] += 1",
    "m[i, 0] += 1\nm[0, i] += 1",
    "if i == 0:\n    a[0] += 1\nif i == 1:\n    a[0] += 1",
    "if i == b[i]:\n    a[0] += 1",
    "if i == 0 or w == 1:\n    a[0] += 1",
]
IN_WORKGROUPS = {
    "s[t] += s[t + w]": True,
    "for k in range(t, 64, 32):\n    s[k] += 1": True,
    "if t == 0:\n    a[vy.group_id()] += s[0]": True,
    "for k in range(t, 64, 16):\n    s[k] += 1": False,
    "for p in range(t, 64, 32):\n for q in range(t, 64, 32):\n  s[2 * t + p - q] += 1": False,
    "a[t] += 1": False,
    "a[vy.group_id()] += 1": False,
}


def lowered(body, options=""):
    start = "t, s = vy.local_id(), vy.shared(i32, 64)" if options else "i = vy.global_id()"
    lines = "".join(f"    {line}\n" for line in [start, *body.split("\n")])
    parameters = "a: InOut[i32], b: InOut[i32], m: InOut[i32], w: i32"
    kernel = vy.from_source(f"@vy.kernel({options})\ndef main({parameters}):\n{lines}")
    arrays = np.zeros(4, np.int32), np.zeros(4, np.int32), np.zeros((4, 4), np.int32)
    with vy.device("reference"):
        return kernel.inspect(32, *arrays, 1).ir


@pytest.mark.parametrize("body", OWN + CONTENDED)
def test_only_an_invocations_own_element_gets_a_plain_store(body):
    assert ("store" in lowered(body)) == (body in OWN)


@pytest.mark.parametrize(("body", "is_own"), IN_WORKGROUPS.items())
def test_the_same_in_workgroups(body, is_own):
    assert ("store" in lowered(body, "workgroup=32")) == is_own


@vy.kernel
def number(out: Out[i32]):
    out[vy.global_id()] = vy.global_id()


@pytest.mark.parametrize("is_resident", [False, True])
def test_an_axis_that_is_never_read_has_one_invocation(host_device, is_resident):
    out = host_device.zeros(1024, i32) if is_resident else np.zeros(1024, np.int32)
    for _ in range(3):  # Later launches take a shortcut.
        number[4, 1](out)
        with pytest.raises(vy.ArgumentError, match="number never reads axis 1"):
            number[4, 256](out)
    with pytest.raises(vy.ArgumentError, match="never reads axis 1"):
        host_device.run([(number, (4, 256), (out,))])


def test_the_same_in_a_program():
    out = np.zeros(4, np.int32)
    with pytest.raises(vy.ArgumentError, match="never reads axis 1"):
        vy.program(lambda out: number[4, 256](out))(out)
    by_size = vy.program(lambda out, x: number[4, x.size](out))
    with pytest.raises(vy.ArgumentError, match="never reads axis 1"):
        by_size(out, np.zeros(2))
    by_size(out, np.zeros(1))
    assert out.tolist() == [0, 1, 2, 3]


def racing(statement):
    header = "@vy.kernel\ndef main(x: In[i32], out: InOut[i32]):\n    i = vy.global_id()\n"
    return vy.from_source(f"{header}    {statement}\n")


@pytest.mark.parametrize("statement", ["out[0] = i", "out[x[0]] = x[i]", "out[0] = out[0] + 1"])
def test_different_values_for_one_element_are_refused(statement):
    x, out = np.int32([0, 1]), np.zeros(2, np.int32)
    with pytest.raises(vy.ArgumentError, match="different values in one element of out") as caught:
        racing(statement)[2](x, out)
    assert statement in caught.value.location.text and not out.any()
    racing(statement)[1](x, out)


@pytest.mark.parametrize(
    "statement",
    [
        "out[0] = x[1]",
        "if i == 1: out[0] = i",
        "out[x[i]] = 1 - i",
        "a, b = (i, 1) if x[1] else (-i, 2); out[0] = b",
        "a = b = 0\n    for k in range(x[1]): a, b = a + i, b + 1\n    out[0] = b",
    ],
)
def test_stores_that_need_not_race_are_allowed(statement):
    racing(statement)[2](np.int32([0, 1]), out := np.zeros(2, np.int32))
    assert out[0] == 1
