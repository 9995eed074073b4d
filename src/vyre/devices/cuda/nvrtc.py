"""NVIDIA's run-time compiler, which works without a GPU or a driver."""

from __future__ import annotations

import importlib
import os
import signal
from functools import cache
from typing import Any, NamedTuple

from vyre.devices.cuda.abi import OLDEST_ARCH
from vyre.errors import Code, DeviceError, brief, install_extra

# Floats as IEEE 754 defines them. Only the first differs from NVRTC's default.
_EXACT = ("--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true")


class Compiled(NamedTuple):
    cubin: bytes
    ptx: str


@cache
def _library() -> Any:
    try:
        library = importlib.import_module("cuda.bindings.nvrtc")
        library.nvrtcVersion()  # The first call loads the shared library.
    except (ImportError, OSError, RuntimeError) as error:
        fix = install_extra("cuda")
        failure = DeviceError(Code.NO_DEVICE, "NVRTC, the CUDA compiler, is not installed", fix)
        failure.notes.append(f"Loading it failed: {error}".splitlines()[0])
        raise failure from None
    return library


def _call(name: str, *args: Any) -> list[Any]:
    status, *results = getattr(_library(), name)(*args)
    if status:
        fix = f"check that memory is free, then {install_extra('cuda')}"
        raise DeviceError(Code.DEVICE_FAILED, f"{name} failed with {status.name}", fix)
    return list(results)


@cache
def version() -> str:
    return ".".join(map(str, _call("nvrtcVersion")))


@cache
def architectures() -> tuple[str, ...]:
    """Those that both vyre and this NVRTC support, oldest first."""
    (numbers,) = _call("nvrtcGetSupportedArchs")
    return tuple(f"sm_{number}" for number in sorted(numbers) if number >= OLDEST_ARCH)


def options(arch: str) -> tuple[str, ...]:
    if arch not in architectures():
        raise DeviceError(
            Code.NO_DEVICE,
            f"vyre cannot compile for the architecture {brief(arch)} with NVRTC {version()}",
            f"use one of {', '.join(architectures())}, or install an NVRTC that knows this GPU.",
        )
    return (f"--gpu-architecture={arch}", "--std=c++17", *_EXACT)


def _output(program: Any, kind: str) -> bytes:
    (size,) = _call(f"nvrtcGet{kind}Size", program)
    contents = bytearray(size)
    _call(f"nvrtcGet{kind}", program, contents)
    return bytes(contents)


def _text(program: Any, kind: str) -> str:
    return _output(program, kind).rstrip(b"\0").decode(errors="replace")


def compile_source(source: str, arch: str) -> Compiled:
    flags = [flag.encode() for flag in options(arch)]
    (program,) = _call("nvrtcCreateProgram", source.encode(), b"kernel.cu", 0, [], [])
    try:
        (status,) = _library().nvrtcCompileProgram(program, len(flags), flags)
        if status:
            message = f"NVRTC could not compile the kernel for {arch} ({status.name})"
            fix = "run the kernel on the CPU, and report this with the kernel's text."
            failure = DeviceError(Code.DEVICE_FAILED, message, fix)
            failure.notes += [s for s in _text(program, "ProgramLog").splitlines() if "error" in s]
            raise failure
        return Compiled(_output(program, "CUBIN"), _text(program, "PTX"))
    finally:
        _library().nvrtcDestroyProgram(program)
        # NVRTC 13.0 leaves these signals restarting system calls, so no wait would hear Ctrl-C.
        for number in (signal.SIGINT, signal.SIGTERM) if os.name == "posix" else ():
            signal.siginterrupt(number, True)
