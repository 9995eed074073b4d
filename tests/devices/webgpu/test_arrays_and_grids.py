"""What WebGPU refuses, or gets wrong, about buffers and dispatches, and the runtime hides."""

import numpy as np
import pytest
from kernel_text import kernel

import vyre as vy
from vyre import In, InOut, Out, i32, u8
from vyre.devices.webgpu import commands, queue
from vyre.devices.webgpu.resources import PARAMETER_BYTES
from vyre.runtime.steps import Fill


@vy.kernel
def add(amount: i32, x: In, out: Out):
    i = vy.global_id()
    if i < len(x):
        out[i] = out.dtype(x[i] + amount)


def test_empty_arrays_can_be_bound(webgpu):
    whole = webgpu.array(np.arange(4, dtype=i32))
    add[3](1, webgpu.empty(0, i32), webgpu.empty(0, i32))
    add[3](1, whole[4:], whole[:0])
    assert whole.numpy().tolist() == [0, 1, 2, 3]


def test_copies_of_any_bytes_leave_the_others_alone(webgpu):
    model = np.arange(11, dtype=u8)
    array = webgpu.array(model)
    for start in range(11):
        for stop in range(start + 1, 12):
            model[start:stop] = fresh = model[start:stop] + u8(17 * start + stop)
            (part, whole) = webgpu.run(
                upload=[(array[start:stop], fresh)], read=[array[start:stop], array]
            )
            assert (part.tolist(), whole.tolist()) == (fresh.tolist(), model.tolist())


@pytest.mark.parametrize("byte", [0, 200])
def test_a_fill_of_any_bytes_leaves_the_others_alone(webgpu, byte):
    array = webgpu.array(np.ones(16, u8))
    webgpu.backend.run([Fill(array._borrow()[1].buffer, 3, 10, byte)])
    assert array.numpy().tolist() == [1] * 3 + [byte] * 10 + [1] * 3


def test_an_upload_does_not_overtake_what_was_recorded_before_it(webgpu):
    array = webgpu.zeros(8, u8)
    uploads = [(array[::2], np.full(4, 1, u8)), (array[1:2], np.full(1, 2, u8))]
    (found,) = webgpu.run(upload=[*uploads, (array[:4], np.full(4, 3, u8))], read=[array])
    assert found.tolist() == [3, 3, 3, 3, 1, 0, 1, 0]


@pytest.mark.parametrize("dtype", ["u1", "i2", "i4", "i8"])
def test_views_of_one_buffer_are_read_and_written_together(webgpu, dtype):
    model = np.arange(1001).astype(dtype)
    array = webgpu.array(model)
    add[500](3, array[1::2], array[-1:0:-2])
    add[333](1, array[5:338], array[5:338])
    model[-1:0:-2] = model[1::2] + 3
    model[5:338] += 1
    np.testing.assert_array_equal(array.numpy(), model)


def test_invocations_may_store_the_same_byte(webgpu):
    out = np.full(6, 0xF0, u8)
    kernel("out: Out[u8]", "out[1 + vy.global_id() % 3] = 0x3C")[30_000](out)
    assert out.tolist() == [0xF0, 0x3C, 0x3C, 0x3C, 0xF0, 0xF0]


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4"])
def test_atomics_that_webgpu_lacks_lose_no_update(webgpu, dtype):
    counts = np.zeros(7, dtype)
    kernel("a: InOut", "vy.atomic_add(a, 1 + vy.global_id() % 5, 1)")[1250](counts)
    assert counts.tolist() == [0, 250, 250, 250, 250, 250, 0]


def many_arrays(count):
    parameters = ", ".join(f"a{k}: {'InOut' if k % 3 else 'In'}" for k in range(count))
    lines = [
        f"a{k}[i] = a{k}.dtype(i32(a{k}[i]) + i32(a{k - 1}[i]))" for k in range(count) if k % 3
    ]
    return kernel(parameters, "\n".join(["for i in range(len(a0)):", *(f"    {x}" for x in lines)]))


def test_a_kernel_may_have_more_arrays_than_there_are_slots(webgpu):
    count = webgpu.backend.target.slots + 5
    main = many_arrays(count)
    for size in (5, 0):
        wholes = [(np.arange(20) + k).astype(["u1", "i4", "i2"][k % 3]) for k in range(count)]
        arrays = [webgpu.array(whole) for whole in wholes]
        keys = [slice(1, 1 + size) if k % 2 else slice(17, 17 - 2 * size, -2) for k in range(count)]
        main[1](*(array[key] for array, key in zip(arrays, keys, strict=True)))
        with vy.device("cpu"):
            main[1](*(whole[key] for whole, key in zip(wholes, keys, strict=True)))
        assert [a.tolist() for a in webgpu.run(read=arrays)] == [a.tolist() for a in wholes]


def test_crowded_launches_share_one_buffer_that_grows(webgpu, monkeypatch):
    count, resources = webgpu.backend.target.slots + 5, webgpu.backend._queue._resources
    main, sizes, storage = many_arrays(count), [], resources._storage
    arrays = [webgpu.array(np.full(2000, k % 3 == 0, i32)) for k in range(count)]
    monkeypatch.setattr(resources, "_storage", lambda size: sizes.append(size) or storage(size))
    for size in range(1000, 2001, 50):
        main[1](*(array[:size] for array in arrays))
    assert len(sizes) <= 2 and arrays[-1 - (count - 2) % 3].numpy()[[0, -1]].tolist() == [21, 1]


def test_an_array_past_the_binding_limit_is_refused_at_once(webgpu):
    limit = webgpu.capabilities.max_array_bytes
    with pytest.raises(vy.LimitError, match=f"{limit:,} bytes") as caught:
        webgpu.empty(limit // 4 + 1, i32)
    assert caught.value.code == "VY0507"
    with pytest.raises(vy.LimitError, match="in parts"):
        add[1](1, np.broadcast_to(i32(1), limit // 4 + 1), np.zeros(1, i32))
    assert webgpu.zeros(1).numpy() == 0


@pytest.mark.parametrize("workgroup", [None, 2])
def test_a_grid_may_have_more_than_65535_workgroups(webgpu, workgroup):
    size = workgroup or webgpu.backend.target.features.group_size
    grid = 3, 7, 3121 * size + (0 if workgroup else 1)
    body = f"""
    i = (vy.global_id(0) * {grid[1]} + vy.global_id(1)) * {grid[2]} + vy.global_id(2)
    out[i] += i + {f"vy.group_id() * {workgroup} + vy.local_id()" if workgroup else "i"}
    """
    out = np.zeros(np.prod(grid), i32)
    kernel("out: InOut[i32]", body, options=f"workgroup={workgroup}")[grid](out)
    np.testing.assert_array_equal(out, 2 * np.arange(len(out)))


def test_each_workgroup_finds_all_its_shared_memory_zeroed(webgpu):
    size = webgpu.capabilities.max_workgroup
    words = webgpu.capabilities.shared_bytes // 4 - size
    body = f"""
    tile, total = vy.shared(i32, {words}), 1
    for k in range(vy.local_id(), {words}, {size}):
        total += tile[k]
        tile[k] = 5
    out[vy.global_id()] = vy.subgroup_sum(total)
    """
    out = np.zeros(40 * size, i32)
    kernel("out: Out[i32]", body, options=f"workgroup={size}")[len(out)](out)
    assert set(out.tolist()) == {32}


def test_padding_cannot_take_shared_memory_past_the_limit(webgpu):
    words = webgpu.capabilities.shared_bytes // 4 - 100
    lines = [f"s{k} = vy.shared(u8, 1); s{k}[0] = 1" for k in range(400)]
    body = "\n".join([f"s = vy.shared(i32, {words}); s[out[0]] = 1", *lines])
    with pytest.raises(vy.LimitError, match="of shared memory"):
        kernel("out: In[i32]", body, options="workgroup=1")[1](np.zeros(1, i32))


def test_a_local_array_holds_2048_doubles(webgpu):
    body = """
    own = vy.local(f64, 2048)
    own[at[0]] = 0.1
    out[0], out[1] = own[at[1]], own[at[0]]
    """
    out = np.ones(2)
    kernel("at: In, out: Out", body)[1](np.array([2047, 1023], i32), out)
    assert out.tolist() == [0, 0.1]


def test_a_local_array_in_a_loop_starts_as_zeros_each_time(webgpu):
    body = """
    for k in range(len(out)):
        tally = vy.local(u8, 9)
        tally[k % 2] += 1
        out[k] = tally[0] + tally[1]
    """
    out = np.zeros(5, u8)
    kernel("out: Out[u8]", body)[1](out)
    assert out.tolist() == [1] * 5


@pytest.fixture
def submissions(monkeypatch):
    """A list that grows with each command buffer."""
    seen, submit = [], commands.Commands.submit

    def counted(self):
        seen.extend([None] * (self._encoder is not None))
        submit(self)

    monkeypatch.setattr(commands.Commands, "submit", counted)
    return seen


@vy.kernel
def increment(amount: i32, x: InOut[i32]):
    x[vy.global_id()] += amount


def test_a_programs_stages_and_copies_are_one_command_buffer(webgpu, submissions):
    @vy.program
    def stages(x, flags):
        for amount in range(6):
            increment[x.size](amount, x)
        return flags + 1

    x, flags = np.zeros(5, i32), np.ones(7, u8)
    artifact = vy.compile(stages, x, flags, fuse=False)
    submissions.clear()
    assert artifact(x, flags).tolist() == [2] * 7 and x.tolist() == [15] * 5
    assert (artifact.plan.launches, len(submissions)) == (7, 1)


def test_a_program_sees_new_numbers_and_new_arrays(webgpu):
    divide = vy.program(lambda x, y: x / y)
    for x in map(webgpu.array, np.array([[1], [-1]], "f4")):
        found = [float(divide(x, y)[0]) for y in (0.0, -0.0, 0.0, 2.0)]
        assert found == [float(x[0]) * factor for factor in (np.inf, -np.inf, np.inf, 0.5)]


def test_a_batch_may_have_more_arguments_than_the_device_has_room_for(webgpu):
    x, count = webgpu.zeros(1, i32), PARAMETER_BYTES // 256 + 99
    launches = [(increment, 1, (amount, x)) for amount in range(count)]
    assert webgpu.run(launches, read=[x])[0] == sum(range(count))


def test_a_loop_that_never_waits_is_held_back_and_keeps_its_fault(webgpu, monkeypatch):
    monkeypatch.setattr(queue, "MAX_SUBMISSIONS", 8)
    x = webgpu.zeros(1, i32)
    for count in range(50):
        increment[2 if count == 20 else 1](1, x)
        assert webgpu.backend._queue._commands.submissions < 8
    with pytest.raises(vy.KernelFault, match="index 1 "):
        webgpu.synchronize()
    assert x.numpy()[0] in (20, 21)


def test_an_array_may_be_freed_while_work_on_it_is_queued(webgpu):
    out = webgpu.zeros(3, i32)
    for amount in range(20):
        x = webgpu.array(np.arange(3, dtype=i32))
        add[3](amount, x, out)
        buffer = x._borrow()[1].buffer
        x.free()
        webgpu._pool.trim(0)
        resources = webgpu.backend._queue._resources
        assert buffer not in resources.buffers and all(buffer not in k[1:] for k in resources.bound)
    assert out.numpy().tolist() == [19, 20, 21]


def test_freed_memory_that_queued_work_holds_is_bounded(webgpu, monkeypatch):
    monkeypatch.setattr(queue, "MAX_DROPPED_BYTES", 3 << 12)
    webgpu._pool.trim(0)
    webgpu.synchronize()
    held = []
    for _ in range(7):
        increment[1](1, webgpu.empty(1 << 10, i32))
        webgpu._pool.trim(0)
        held.append(webgpu.backend._queue._commands.submissions)
    assert held == [1, 2, 3, 1, 2, 3, 1]


def test_copies_may_be_larger_than_the_buffers_that_they_pass_through(webgpu, monkeypatch):
    monkeypatch.setattr(queue, "UPLOAD_BYTES", 1 << 20)
    monkeypatch.setattr(queue, "MAX_WRITTEN_BYTES", 2 << 20)
    host = np.random.default_rng(0).integers(0, 255, (5 << 20) + 3, u8)
    array = webgpu.empty(len(host) + 1, u8)[1:]
    array.copy_from(host)
    first, rest = webgpu.run(read=[array[:2], array[1:]])
    assert first.tobytes() + rest[1:].tobytes() == host.tobytes()


def test_fusion_keeps_within_the_local_memory_of_a_shader(webgpu):
    @vy.kernel
    def through_table(x: In[i32], out: Out[i32]):
        i, table = vy.global_id(), vy.local(i32, 1100)
        table[x[i] % 1100] = 1
        out[i] = x[i] + table[2]

    @vy.program
    def twice(x):
        t, out = vy.empty_like(x), vy.empty_like(x)
        through_table[x.size](x, t)
        through_table[x.size](t, out)
        return out

    with webgpu:
        assert twice(np.array([1, 2], i32)).tolist() == [1, 3]
