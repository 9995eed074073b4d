import numpy as np
import pytest
from devices.cpu.processes import script
from program_samples import floats

import vyre as vy


@vy.program
def halve(x, limit):
    y, steps = x.copy(), vy.zeros((), vy.i32)
    flag = y.max() > 1

    def body():
        nonlocal y, steps
        y *= 0.5
        steps += 1
        flag[...] = y.max() > 1

    vy.while_loop(flag, body, max_steps=limit)
    return y, steps


def test_a_loop_runs_until_its_flag_is_clear(device):
    y, steps = halve(floats(9), 3)
    assert (y.tolist(), steps) == ((floats(9) / 8).tolist(), 3)
    assert halve(floats(2), 0)[1] == 0


def test_a_flag_that_is_still_set_at_the_limit_is_an_error(device):
    with pytest.raises(vy.LimitError, match="max_steps=2") as caught:
        halve(floats(9), 2)
    assert (caught.value.code, caught.value.file) == ("VY0506", __file__)


@pytest.mark.parametrize(
    ("first", "is_set"),
    [
        (np.float32(-0.0), False),
        (np.float64(np.nan), True),
        (np.int64(1 << 40), True),
        (np.int8(-128), True),
        (np.uint8(0), False),
    ],
)
def test_only_the_first_element_of_the_flag_counts(host_device, first, is_set):
    @vy.program
    def once(flag):
        ran = vy.zeros((), vy.bool)
        vy.while_loop(flag, lambda: (ran.fill(True), flag.fill(0)), max_steps=1)
        return ran

    assert once(np.array([first, 1], first.dtype)) == is_set


def test_loops_nest_and_a_counter_can_index(host_device):
    @vy.program
    def triangle(n):
        out, i = vy.zeros(n, vy.i32), vy.zeros((), vy.i32)
        i[...] = n

        def outer():
            j = i.copy()
            i[...] -= 1

            def inner():
                out[i] += j
                j[...] -= 1

            vy.while_loop(j, inner, max_steps=n)

        vy.while_loop(i, outer, max_steps=n)
        return out

    assert triangle(4).tolist() == [1, 3, 6, 10]


def swaps(x, flag):
    y = x.copy()

    def body():
        nonlocal x, y
        y[:] = x[::-1] * 2 + 1
        x, y = y, x
        flag[...] -= 1

    return body, lambda: (x, y)


def counts(x, flag):
    step, state = 0, {"x": x}

    def body():
        nonlocal step
        step += 1
        state["x"] = state["x"] * 2 + step
        flag[...] -= 1

    return body, lambda: (step, state["x"])


@pytest.mark.parametrize("parts", [swaps, counts])
def test_a_body_may_assign_the_variables_around_it(parts):
    @vy.program
    def repeated(x, flag):
        body, result = parts(x, flag)
        vy.while_loop(flag, body, max_steps=3)
        return result()

    body, result = parts(floats(3), np.array(3))
    body(), body(), body()
    np.testing.assert_equal(repeated(floats(3), np.array(3)), result())


def test_a_total_that_is_written_in_place_changes_from_step_to_step():
    @vy.program
    def doubling(x):
        total, count = x.sum(), vy.zeros((), vy.i32)
        first, flag = total.copy(), total < 20

        def body():
            x[:] += total  # Before the first write of `total`.
            total[...] *= 2
            count[...] += 1
            flag[...] = total < 20

        vy.while_loop(flag, body, max_steps=9)
        return first, total, count

    assert doubling(x := floats(3)) == (3, 24, 3)
    assert x.tolist() == [21, 22, 23]


def test_an_array_cannot_leave_the_body_that_made_it():
    @vy.program
    def leaks(x):
        made = []
        vy.while_loop(x, lambda: made.insert(0, x + 1), max_steps=3)
        return made

    with pytest.raises(vy.CompileError, match="changing an older list"):
        leaks(floats(3))


def test_ctrl_c_stops_an_endless_loop_and_leaves_vyre_usable(tmp_path):
    program = """
    import os, signal, threading, time
    import numpy as np
    import vyre as vy

    @vy.program
    def spin(flag, count):
        vy.while_loop(flag, lambda: np.add(count, 1, out=count), max_steps=1 << 62)

    def interrupt():
        while not count[0]:
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    count = np.zeros(1, np.int64)
    threading.Thread(target=interrupt, daemon=True).start()
    try:
        spin(np.ones(1), count)
    except KeyboardInterrupt:
        print(vy.program(np.sum)(np.arange(5)))
    """
    assert script(tmp_path, program) == "10\n"
