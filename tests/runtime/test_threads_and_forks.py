"""Each of these needs a new process, in which nothing is imported or compiled yet."""

from devices.cpu.processes import script

PRELUDE = """
import os, signal, sys, threading, warnings
import numpy as np
import vyre as vy

warnings.simplefilter("ignore", DeprecationWarning)  # Of a fork while there are threads.
x = np.arange(8, dtype=np.int32)

def fill(number):
    out = np.zeros_like(x)
    text = f"@vy.kernel\\ndef fill(out: Out[i32]):\\n    out[vy.global_id()] = {number}"
    vy.from_source(text)[8](out)
    assert (out == number).all()
"""


def test_eight_threads_start_at_once(tmp_path):
    program = """
    from concurrent.futures import ThreadPoolExecutor

    @vy.kernel
    def add(k: vy.Const[int], data: vy.InOut[vy.i32]):
        data[vy.global_id()] += k

    def total(a, k):
        return vy.ops.sum(a * k)

    shared, together = {}, threading.Barrier(8)

    def work(number):
        together.wait()
        getattr(vy, ["ops", "graph", "egraph", "Scanner"][number % 4])
        fill(number // 4)
        program = shared.setdefault("program", vy.program(total))
        artifact = shared.setdefault("artifact", vy.compile(program, x, 1))
        with vy.device(["cpu", "reference"][number % 2]) as device, vy.profile() as profile:
            for _ in range(5):
                add[8](number // 4, data := device.array(x))
                assert int(program(data, 2)) == 56 + 16 * (number // 4)
            assert artifact.submit(x, number).result() == 28 * number
        return [entry.device for entry in profile.entries if entry.name == "add"]

    filters = list(warnings.filters)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == [["cpu"] * 5, ["reference"] * 5] * 4
    print(vy.device("cpu").stats.uploads, warnings.filters == filters)
    """
    assert script(tmp_path, PRELUDE, program) == "20 True\n"


def test_a_child_does_again_what_another_thread_was_in_the_middle_of(tmp_path):
    program = """
    def fork_within(place, work):
        reached, go_on = threading.Event(), threading.Event()

        def pause(frame, event, _):
            if f"{frame.f_globals['__name__']}.{frame.f_code.co_name}" == place:
                sys.setprofile(None)
                reached.set()
                go_on.wait()

        thread = threading.Thread(target=lambda: (sys.setprofile(pause), work()), daemon=True)
        thread.start()
        assert reached.wait(100), place
        if (child := os.fork()) == 0:
            signal.alarm(100)
            work()
            os._exit(0)
        go_on.set()
        thread.join()
        print(os.waitpid(child, 0)[1], end="", flush=True)

    fork_within("vyre.frontend.lower.<module>", lambda: fill(0))  # An import.
    fork_within("ast.parse", lambda: fill(1))  # A lock of vyre's.
    fork_within("vyre.ir.printer.to_placed_text", lambda: fill(1))  # A cached property.
    artifact = vy.compile(vy.program(lambda a: a), x)
    fork_within("vyre.lower.compiled.run", lambda: (artifact.submit(x).result(), artifact(x)))
    cached = artifact.cached()
    fork_within("vyre.artifact.output_cache.__hash__", lambda: cached(x))
    """
    assert script(tmp_path, PRELUDE, program) == "00000"
