from program_samples import floats, mirror, through

import vyre as vy


def test_a_chain_of_temporaries_takes_turns_in_two_buffers(device):
    @vy.program
    def chain(x):
        for _ in range(7):
            x = through(mirror, x)
        return x

    artifact = vy.compile(chain, floats(10))
    assert "6 temporaries of 240 bytes share 2 buffers of 80 bytes" in artifact.explain()
    assert artifact(floats(3)).tolist() == [2, 1, 0]


def test_what_a_loop_reads_at_its_start_outlives_what_it_makes_later(host_device):
    @vy.program
    def repeated(x):
        kept, total, flag = through(mirror, x), vy.zeros_like(x), vy.zeros(1, vy.i32)
        flag[:] = 3

        def body():
            total[:] += kept
            total[:] = through(mirror, through(mirror, total + 1))
            flag[:] -= 1

        vy.while_loop(flag, body, max_steps=3)
        return total

    for fuse in (True, False):
        assert vy.compile(repeated, floats(3), fuse=fuse)(floats(3)).tolist() == [9, 6, 3]


def test_a_temporary_that_one_iteration_leaves_for_the_next_is_stored(host_device):
    @vy.program
    def fibonacci(x):
        older, flag = vy.zeros_like(x), vy.zeros(1, vy.i32)
        flag[:] = 5

        def body():
            new = x + older
            older[:] = x
            x[:] = new
            flag[:] -= 1

        vy.while_loop(flag, body, max_steps=5)

    fibonacci(x := floats(3))
    assert x.tolist() == [0, 8, 16]
