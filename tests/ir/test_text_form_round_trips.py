import numpy as np
import pytest

import vyre as vy
from vyre import ir
from vyre.conform import compare
from vyre.conform.generator import generate

TEXT = """\
function ["half", 0]
begin %0: f32
  %1: f32 = mul %0, f32(0.5) ! "fast"
end %1
kernel ["main", 1, null, "fault"]
begin %2: inout<f32;?> "x"
  %3: i32 = global_id ! 0
  %4: f32 = load %2, %3 @ ["main.c", 7]
  %5: f32 = loop %4
  begin %6: f32
    %7: bool = lt %6, f32(1.0)
    exit %7, %6
    %8: f32 = call %6 ! 0
  end %8
  store %2, %3, %5
  print %5 ! ["", ".2f", "\\n"]
end
"""


def test_text_is_parsed_run_and_printed_back(host_device, capfd):
    kernel, x = ir.parse(TEXT), np.array([0.25, 3, 10], np.float32)
    assert ir.to_text(kernel) == TEXT
    vy.kernel(kernel)[3](x)
    assert x.tolist() == [0.25, 0.75, 0.625]
    assert capfd.readouterr().out == "0.25\n0.75\n0.62\n"
    with pytest.raises(IndexError, match=r"^main\.c:7: "):
        vy.kernel(kernel)[4](x)


@pytest.mark.parametrize("seed", range(12))
def test_a_random_kernel_means_the_same_after_a_round_trip(seed):
    case = generate(seed)
    args, outcome = case.allocate()
    with vy.device("reference"):
        text = vy.from_source(case.source).inspect(case.grid, *args).ir
        parsed = ir.parse(text)
        assert ir.to_text(parsed) == text
        by_name = dict(zip(case.arguments, args, strict=True))
        try:
            vy.kernel(parsed)[case.grid](*(by_name[param.name] for param in parsed.params))
        except vy.KernelFault as fault:
            outcome = fault
    assert compare.differences(compare.run(case, "reference"), outcome) == []


def test_awkward_constants_and_names_survive():
    constants = [ir.Const(ir.F64, v) for v in (-0.0, 5e-324, 0.1, np.inf, np.nan, -np.nan)]
    constants += [ir.Const(ir.F32, 0.1), ir.Const(ir.U64, 2**64 - 1), ir.Const(ir.I64, -(2**63))]
    b = ir.Builder(ir.Value(ir.BOOL, 'a "name", \n%1'))
    for constant in constants:
        b.emit("neg", constant)
    parsed = ir.parse(ir.to_text(ir.Kernel("é\n", b.body)))
    assert [op.args[0] for op in parsed.body.ops] == constants
    assert [np.signbit(op.args[0].value) for op in parsed.body.ops[4:6]] == [False, True]
    assert (parsed.name, parsed.params[0].name) == ("é\n", 'a "name", \n%1')


@pytest.mark.parametrize(
    ("old", "new", "part"),
    [
        ("mul", "times", "a known operation, not 'times'"),
        ("%0, f32", "%9, f32", "%9 to be defined before its use"),
        ("%0, f32", "%0 f32", "the line to end here"),
        ("%3: i32", "%2: i32", "%2 to be defined once"),
        ("%3: i32", "%3: i31", "a type"),
        ("f32(1.0)", "f32(one)", "a f32 constant"),
        ("f32(1.0)", "u8(256)", "a constant that fits u8"),
        ("f32(1.0)", "f32(1e39)", "a constant that fits f32"),
        ("f32(1.0)", "f64(1.0)", "2 operands of one type"),
        ("%6 ! 0", "%6 ! 1", "an earlier function's number"),
        ("%3, %5", "%3, %6", "values in scope"),
        ("inout", "in", 'not "in"'),
        ('".2f"', '"d"', "cannot format f32"),
        ('".2f"', '"99999999999f"', "cannot format f32"),
        ("1, null", "1, 0", "a workgroup"),
        ('["main.c", 7]', "[" * 5000, "JSON"),
        ("\nend\n", "\n", '"end"'),
        ("\nend\n", "\nend\nend\n", "nothing after the kernel"),
    ],
    ids=lambda text: text[:20],
)
def test_malformed_text_says_what_it_needs(old, new, part):
    with pytest.raises(vy.CompileError) as caught:
        ir.parse(TEXT.replace(old, new, 1))
    assert (caught.value.code, part in caught.value.message) == ("VY0210", True), caught.value


def test_a_syntax_error_has_a_line_and_a_caret():
    with pytest.raises(vy.CompileError) as caught:
        ir.parse(TEXT.replace("%7: bool", "%7: boolean"))
    assert str(caught.value).splitlines()[:3] == [
        "<ir>:11: invalid IR: the text needs a type [VY0210]",
        "    %7: boolean = lt %6, f32(1.0)",
        "        ^^^^^^^^^^^^^^^^^^^^^^^^^",
    ]


@pytest.mark.parametrize("text", [None, TEXT.encode(), "", TEXT[:40], TEXT[:-5]], ids=range(5))
def test_what_is_not_a_whole_text_is_refused(text):
    with pytest.raises(vy.CompileError, match="VY0210"):
        ir.parse(text)


def test_a_long_word_is_shortened_in_an_error():
    with pytest.raises(vy.CompileError, match=r"not 'mm+\.\.\.m+' \[VY0210\]") as caught:
        ir.parse(TEXT.replace("mul", "m" * 100_000))
    assert len(str(caught.value)) < 2000


def test_a_lone_surrogate_is_printed_as_its_escape(host_device, capfd):
    vy.kernel(ir.parse(TEXT.replace('["", ', '["\\ud800", ')))[1](np.zeros(1, np.float32))
    assert capfd.readouterr().out == "\\ud8000.00\n"


@pytest.mark.parametrize(
    "bulk",
    [f'assert bool(True) ! "{"m" * 10**5}"', f"print {'u8(1), ' * 999}u8(1) ! {[''] * 2001}"],
    ids=["text", "operands"],
)
def test_a_bulky_operation_counts_as_several_when_it_is_inlined(bulk):
    text = 'function ["f", 0]\nbegin\n' + bulk.replace("'", '"') + "\nend\n"
    for k in range(13):
        text += f'function ["f", {k + 1}]\nbegin\ncall ! {k}\ncall ! {k}\nend\n'
    main = 'kernel ["k", 1, null, "fault"]\nbegin\ncall ! {}\nend'
    assert ir.parse(text + main.format(9)).name == "k"
    with pytest.raises(vy.LimitError, match="VY0503"):
        ir.parse(text + main.format(13))


def test_deeply_nested_text_is_a_limit_error():
    with pytest.raises(vy.LimitError):
        ir.parse('kernel ["k", 1, null, "fault"]\n' + "begin\nloop\n" * 2000)
