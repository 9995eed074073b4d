"""What native code can do besides integer arithmetic. Every value is a 64-bit word."""

from __future__ import annotations

from collections.abc import Callable

from vyre.devices.cpu.target import host


def _primitive(*instructions: str) -> Callable[..., int]:
    """LLVM instructions. {a}, {b} and {c} are the arguments, and {0}, {1}... earlier results."""

    def primitive(*args: object) -> int:
        raise NotImplementedError("native code is compiled, never interpreted")

    primitive.instructions = instructions  # type: ignore[attr-defined]
    return primitive


_POINTER = "inttoptr i64 {a} to ptr"

load = _primitive(_POINTER, "load i64, ptr {0}")
load_int = _primitive(_POINTER, "load i32, ptr {0}", "sext i32 {1} to i64")
store = _primitive(_POINTER, "store i64 {b}, ptr {0}")
atomic_load = _primitive(_POINTER, "load atomic i64, ptr {0} seq_cst, align 8")
atomic_store = _primitive(_POINTER, "store atomic i64 {b}, ptr {0} seq_cst, align 8")
fetch_add = _primitive(_POINTER, "atomicrmw add ptr {0}, i64 {b} seq_cst")
swap = _primitive(_POINTER, "atomicrmw xchg ptr {0}, i64 {b} seq_cst")
# 1 if the word at {a} was {b}, and so has become {c}.
compare_and_swap = _primitive(
    _POINTER,
    "cmpxchg ptr {0}, i64 {b}, i64 {c} seq_cst seq_cst",
    "extractvalue {{i64, i1}} {1}, 1",
    "zext i1 {2} to i64",
)
# Uninitialised bytes that last until the function returns.
stack = _primitive("alloca i8, i64 {a}, align 16", "ptrtoint ptr {0} to i64")
# The result of a C function that returns an int.
as_int = _primitive("trunc i64 {a} to i32", "sext i32 {0} to i64")
# The bits of the double that equals the float with these bits.
widen_float = _primitive(
    "trunc i64 {a} to i32",
    "bitcast i32 {0} to float",
    "fpext float {1} to double",
    "bitcast double {2} to i64",
)

if host().is_x86:
    # The low six bits of MXCSR only record the exceptions that have happened.
    DEFAULT_MODE, MODE_BITS = 0x1F80, ~0x3F
    float_mode = _primitive(
        "alloca i32",
        "call void @llvm.x86.sse.stmxcsr(ptr {0})",
        "load i32, ptr {0}",
        "zext i32 {1} to i64",
    )
    set_float_mode = _primitive(
        "alloca i64", "store i64 {a}, ptr {0}", "call void @llvm.x86.sse.ldmxcsr(ptr {0})"
    )
else:
    DEFAULT_MODE, MODE_BITS = 0, ~0
    float_mode = _primitive("call i64 @llvm.aarch64.get.fpcr()")
    set_float_mode = _primitive("call void @llvm.aarch64.set.fpcr(i64 {a})")


class _C:
    """`c.name(...)` calls a C function, and `c.call(address, ...)` calls through a pointer."""

    def __getattr__(self, name: str) -> Callable[..., int]:
        return _primitive()


c = _C()
