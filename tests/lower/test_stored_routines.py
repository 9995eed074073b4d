"""A routine from the disk cache is the one that lowering would give."""

import runpy

import numpy as np
import pytest
from devices.cpu.processes import script

import vyre as vy
from vyre.array import Builder, Program, Type, Value
from vyre.array import primitives as p
from vyre.array.faults import Fault
from vyre.array.sizes import size
from vyre.errors import Location
from vyre.ir import BOOL, F64, I64
from vyre.lower import Compiled, Unsuited, pipeline
from vyre.lower.budget import Budget


@pytest.fixture
def lowerings(tmp_path):
    """The programs that are lowered, with an empty cache."""
    seen, lower = [], pipeline.lower
    with pytest.MonkeyPatch.context() as patch, vy.device("reference"):
        patch.setenv("VYRE_CACHE_DIR", str(tmp_path))
        patch.setattr(pipeline, "lower", lambda *args: seen.append(args[0]) or lower(*args))
        yield seen


def squares(budget=Budget(), least=0):  # noqa: B008
    n = size(Value(Type(I64)))
    b = Builder(x := Value(Type(F64, (n,))))
    b.body.yields = (b.map("add", b.map("mul", x, x), x),)
    return Compiled(Program("squares", b.body, requires=(n - least,)), budget)


def test_each_layout_and_budget_is_lowered_once(lowerings):
    x = np.arange(6.0)
    for _ in range(2):
        assert squares()([x])[0].tolist() == [0, 2, 6, 12, 20, 30]
        assert squares()([x[::2]])[0].tolist() == [0, 6, 20]
        assert len(squares(None).routine([x], vy.device("reference")).kernels) == 2
        assert len(lowerings) == 3
    for _ in range(2):
        squares(Budget(seconds=100))([x])
    assert len(lowerings) == 5


def test_a_stored_routine_still_tests_its_inputs(lowerings):
    for _ in range(2):
        assert squares(least=2)([np.ones(2)])[0].tolist() == [2, 2]
        with pytest.raises(Unsuited):
            squares(least=2)([np.ones(1)])
    assert squares(least=1)([np.ones(1)])[0].tolist() == [2] and len(lowerings) == 2


def test_constants_that_print_alike_are_told_apart(lowerings):
    for bits in (0x7FF8 << 48, 0xFFF8 << 48, 0x7FF8 << 48 | 1):
        b, data = Builder(), np.full(2, bits, np.uint64)
        b.body.yields = b.append(p.CONSTANT, (), p.Literal.of(data.view(np.float64)))
        assert Compiled(Program("constant", b.body))([])[0].tobytes() == data.tobytes()


def test_a_fault_has_its_own_line_and_fix(lowerings):
    for line, fix in [(1, "this."), (2, "this."), (2, "that."), (1, "this.")]:
        b = Builder(holds := Value(Type(BOOL)))
        b.location = Location("mine.py", line)
        b.check(holds, Fault("value", "no", fix))
        with pytest.raises(ValueError) as caught:
            Compiled(Program("checked", b.body))([np.False_])
        assert (caught.value.location.line, caught.value.fix) == (line, fix)
    assert len(lowerings) == 3


def test_a_kernel_that_has_changed_or_moved_is_lowered_again(lowerings, tmp_path):
    def run(gap, number, index):
        text = f"{gap}@vy.kernel\ndef put(k: vy.i32, out: vy.InOut[vy.i32]):\n    out[k] = {number}"
        (path := tmp_path / "put.py").write_text(text)
        put, out = runpy.run_path(str(path), {"vy": vy})["put"], np.zeros(1, np.int32)
        vy.program(lambda k, out: put[1](k, out))(index, out)
        return out[0]

    assert [run("", number, 0) for number in (1, 20, 1)] == [1, 20, 1] and len(lowerings) == 2
    for gap, line in [("", 3), ("\n", 4)]:
        with pytest.raises(IndexError) as caught:
            run(gap, 1, 1)
        assert caught.value.line == line


def test_a_new_process_loads_none_of_the_compiler_and_no_kernels_ir(tmp_path):
    program = """
    import gc, sys
    import numpy as np
    import vyre as vy

    @vy.program
    def smooth(x, steps):
        for _ in range(steps):
            x[1:-1] = (x[:-2] + x[2:]) / 2
        return x[1:3]

    compiler = {"vyre.trace.tracing", "vyre.lower.pipeline", "vyre.devices.cpu.codegen"}
    print(smooth(np.array([0.0, 0, 0, 8]), 2), len(compiler & sys.modules.keys()))
    print(sum(isinstance(each, vy.ir.nodes.Op) for each in gc.get_objects()))
    """
    assert [script(tmp_path, program) for _ in range(2)][1] == "[2. 4.] 0\n0\n"
