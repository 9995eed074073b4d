"""LLVM IR to machine code, and machine code into this process."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from vyre.devices.cpu.target import Target, host
from vyre.runtime.headroom import need_room_to_compile

VERSION = f"llvmlite {llvmlite.__version__}, LLVM {llvm.llvm_version_info}"
# LLVM's memory, for each character of IR.
_BYTES_PER_CHARACTER = 150

# A fork waits for LLVM to be idle, or the child would inherit its locks held.
lock = threading.RLock()
os.register_at_fork(
    before=lock.acquire,
    after_in_parent=lock.release,
    after_in_child=lock._at_fork_reinit,  # type: ignore[attr-defined]
)


@cache
def _initialise() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


@cache
def _machine(target: Target, effort: int) -> Any:
    _initialise()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, effort, "pic", "small", jit=True
    )


@cache
def _passes() -> Any:
    """Made once, because llvmlite never frees one."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_dead_code_elimination_pass()
    passes.add_loop_rotate_pass()
    return passes


@contextmanager
def _prepared(text: str, machine: Any) -> Iterator[Any]:
    """The generators emit tidy IR in the form that the back end matches best, so little is left.

    LLVM's usual pipeline would double the time to compile, and would narrow masks to one bit a
    lane, which AVX2 then has to pack and unpack on every iteration of a loop.
    """
    with lock, llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple = machine.triple
        module.data_layout = str(machine.target_data)
        module.verify()
        with (
            llvm.create_pipeline_tuning_options() as options,
            llvm.create_pass_builder(machine, options) as builder,
        ):
            _passes().run(module, builder)
        yield module


@contextmanager
def _padded_jumps() -> Iterator[None]:
    """LLVM has this choice only for the whole process, which Numba may share."""
    option = "-x86-branches-within-32B-boundaries"
    try:
        llvm.set_option("vyre", f"{option}=true")
        yield
    finally:
        llvm.set_option("vyre", f"{option}=false")


def object_code(text: str, target: Target, effort: int = 2) -> bytes:
    need_room_to_compile(_BYTES_PER_CHARACTER * len(text))
    with (
        lock,
        _prepared(text, machine := _machine(target, effort)) as module,
        _padded_jumps() if target.has_jump_erratum else nullcontext(),
    ):
        return bytes(machine.emit_object(module))


def assembly(text: str, target: Target) -> str:
    need_room_to_compile(_BYTES_PER_CHARACTER * len(text))
    with lock, _prepared(text, machine := _machine(target, 2)) as module:
        return str(machine.emit_assembly(module))


# The next load closes these. A finaliser would have to wait for whichever thread is compiling.
_unused: list[tuple[Any, Any]] = []


class Loaded:
    """Machine code that stays in memory for as long as this object lives."""

    def __init__(self, code: bytes, *exports: str) -> None:
        need_room_to_compile()
        library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        for name in exports:
            library.export_symbol(name)
        with lock:
            while _unused:
                for part in _unused.pop():
                    part.close()
            # An engine never forgets a library's name, so each gets an engine that can be closed.
            engine = llvm.create_lljit_compiler(_machine(host(), 2), use_jit_link=True)
            tracker = library.link(engine, "vyre")
        self.addresses: dict[str, int] = {name: tracker[name] for name in exports}
        weakref.finalize(self, _unused.append, (tracker, engine)).atexit = False
