"""LLVM IR to machine code, and machine code into this process."""

from __future__ import annotations

import ctypes
import os
import threading
import weakref
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import starmap

from vyre.devices.cpu import binding
from vyre.devices.cpu.binding import LinkElement, LinkSymbol, call
from vyre.devices.cpu.target import Target, host
from vyre.runtime.headroom import need_room_to_compile

# LLVM's memory, for each character of IR.
_BYTES_PER_CHARACTER = 150

# Held to use what LLVM keeps for the whole process. Compiling needs none of that.
_lock = threading.RLock()
# A lock for each compile that is running, and whether it pads jumps.
_running: dict[threading.RLock, bool] = {}


def _wait_until_idle() -> None:
    """The child of a fork would inherit LLVM's own locks held."""
    _lock.acquire()
    for busy in list(_running):
        with busy:
            pass


def _start_afresh() -> None:
    _lock._at_fork_reinit()  # type: ignore[attr-defined]
    _running.clear()


os.register_at_fork(
    before=_wait_until_idle, after_in_parent=_lock.release, after_in_child=_start_afresh
)


@cache
def _initialise() -> None:
    for part in ("TargetInfos", "Targets", "TargetMCs", "AsmPrinters"):
        call(f"InitializeAll{part}")


class _Compiler:
    """For one thread at a time. It is kept, because llvmlite never frees a list of passes."""

    def __init__(self, target: Target, effort: int) -> None:
        _initialise()
        self.triple = target.triple.encode()
        processor = self.triple, target.cpu.encode(), target.features.encode()
        family = call("GetTargetFromTriple", self.triple)
        self.machine = call(
            "CreateTargetMachine", family, *processor, effort, b"pic", b"small", 0, 1, b""
        )
        data = call("CreateTargetMachineData", self.machine)
        self.layout = binding.text("CopyStringRepOfTargetData", data).encode()
        call("DisposeTargetData", data)
        # The generators emit tidy IR in the form that the back end matches best. LLVM's usual
        # pipeline would double the time to compile, and would narrow masks to one bit a lane, which
        # AVX2 then has to pack and unpack on every iteration of a loop.
        self.passes = call("CreateNewModulePassManager")
        for name in ("SROA", "DCE", "LoopRotate"):
            call(f"module_Add{name}Pass", self.passes)

    def compile(self, text: str, is_object: bool) -> bytes:
        with ExitStack() as stack:

            def owned(made: int, dispose: str) -> int:
                stack.callback(call, dispose, made)
                return made

            context = owned(call("ContextCreate"), "ContextDispose")
            module = owned(call("ParseAssembly", context, text.encode()), "DisposeModule")
            call("SetTarget", module, self.triple)
            call("SetDataLayout", module, self.layout)
            call("VerifyModule", module)
            options = owned(call("CreatePipelineTuningOptions"), "DisposePipelineTuningOptions")
            builder = owned(call("CreatePassBuilder", self.machine, options), "DisposePassBuilder")
            call("RunNewModulePassManager", self.passes, module, builder)
            code = call("TargetMachineEmitToMemory", self.machine, module, is_object)
            owned(code, "DisposeMemoryBuffer")
            return ctypes.string_at(call("GetBufferStart", code), call("GetBufferSize", code))


_idle: defaultdict[tuple[Target, int], list[_Compiler]] = defaultdict(list)


def _pad_jumps(choice: bytes) -> None:
    """LLVM has this choice only for the whole process, which Numba may share."""
    if not any(_running.values()):
        call("SetCommandLine", b"vyre", b"-x86-branches-within-32B-boundaries=" + choice)


@contextmanager
def _compiler(target: Target, effort: int, pads_jumps: bool = False) -> Iterator[_Compiler]:
    busy, idle = threading.RLock(), _idle[target, effort]
    try:
        with busy:
            with _lock:
                compiler = idle.pop() if idle else _Compiler(target, effort)
                if pads_jumps:
                    _pad_jumps(b"true")
                _running[busy] = pads_jumps
            yield compiler
        idle.append(compiler)
    finally:
        with _lock:
            if _running.pop(busy, False):
                _pad_jumps(b"false")


def object_code(text: str, target: Target, effort: int = 2) -> bytes:
    need_room_to_compile(_BYTES_PER_CHARACTER * len(text))
    with _compiler(target, effort, target.has_jump_erratum) as compiler:
        return compiler.compile(text, is_object=True)


def assembly(text: str, target: Target) -> str:
    need_room_to_compile(_BYTES_PER_CHARACTER * len(text))
    with _compiler(target, 2) as compiler:
        return compiler.compile(text, is_object=False).decode()


@cache
def _host_machine() -> int:
    machine: int = _Compiler(host(), 2).machine
    return machine


class _Engine:
    """It takes longer to make than a library does to load, but never forgets a library's name."""

    LIBRARIES = 32
    newest: _Engine | None = None

    def __init__(self) -> None:
        self.handle = call("CreateLLJITCompiler", _host_machine(), False, True)
        self.loaded = self.unloaded = 0

    @classmethod
    def with_room(cls) -> _Engine:
        if not cls.newest or cls.newest.loaded == cls.LIBRARIES:
            cls.newest = cls()
        return cls.newest

    def load(self, code: bytes, symbols: ctypes.Array[LinkSymbol]) -> int:
        # The library without a name is this process.
        parts = (LinkElement.OBJECT, code, len(code)), (LinkElement.LIBRARY, b"", 0)
        self.loaded += 1
        name, elements = (
            f"vyre{self.loaded}".encode(),
            (LinkElement * 2)(*starmap(LinkElement, parts)),
        )
        tracker: int = call(
            "LLJIT_Link", self.handle, name, elements, 2, None, 0, symbols, len(symbols)
        )
        return tracker

    def unload(self, tracker: int) -> None:
        call("LLJIT_Dylib_Tracker_Dispose", tracker)
        self.unloaded += 1
        if self.unloaded == self.LIBRARIES:
            call("LLJITDispose", self.handle)


# The next load unloads these. A finaliser may run in the middle of another call of LLVM.
_unused: list[tuple[_Engine, int]] = []


class Loaded:
    """Machine code that stays in memory for as long as this object lives."""

    def __init__(self, code: bytes, *exports: str) -> None:
        need_room_to_compile()
        symbols = (LinkSymbol * len(exports))(*(LinkSymbol(name.encode()) for name in exports))
        with _lock:
            while _unused:
                _Engine.unload(*_unused.pop())
            engine = _Engine.with_room()
            tracker = engine.load(code, symbols)
        self.addresses: dict[str, int] = {each.name.decode(): each.address for each in symbols}
        weakref.finalize(self, _unused.append, (engine, tracker)).atexit = False
