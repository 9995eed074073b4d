"""The functions of llvmlite's shared library that vyre calls.

llvmlite's Python classes take a third of a warm first call to import, and let only one thread into
LLVM at a time. pyproject.toml pins the version whose signatures these are.
"""

from __future__ import annotations

import ctypes
import os
import sys
from ctypes import c_bool, c_char_p, c_int, c_size_t, c_uint8, c_uint64, c_void_p
from functools import cache
from typing import Any

import llvmlite

_SUFFIX = "dylib" if sys.platform == "darwin" else "so"
_TYPES = {"p": c_void_p, "s": c_char_p, "i": c_int, "n": c_size_t, "b": c_bool, "-": None}
# A result, and then the parameters. At an `m` the function leaves a message, or some other text.
_SIGNATURES = {
    "GetVersionInfo": "i",
    "GetProcessTriple": "-m",
    "GetHostCPUName": "-m",
    "GetHostCPUFeatures": "im",
    "DisposeString": "-p",
    "SetCommandLine": "-ss",
    "InitializeAllTargetInfos": "-",
    "InitializeAllTargets": "-",
    "InitializeAllTargetMCs": "-",
    "InitializeAllAsmPrinters": "-",
    "GetTargetFromTriple": "psm",
    "CreateTargetMachine": "ppsssissiis",
    "CreateTargetMachineData": "pp",
    "CopyStringRepOfTargetData": "-pm",
    "DisposeTargetData": "-p",
    "ContextCreate": "p",
    "ContextDispose": "-p",
    "ParseAssembly": "ppsm",
    "SetTarget": "-ps",
    "SetDataLayout": "-ps",
    "VerifyModule": "bpm",
    "DisposeModule": "-p",
    "CreateNewModulePassManager": "p",
    "module_AddSROAPass": "-p",
    "module_AddDCEPass": "-p",
    "module_AddLoopRotatePass": "-p",
    "CreatePipelineTuningOptions": "p",
    "DisposePipelineTuningOptions": "-p",
    "CreatePassBuilder": "ppp",
    "DisposePassBuilder": "-p",
    "RunNewModulePassManager": "-ppp",
    "TargetMachineEmitToMemory": "pppim",
    "GetBufferStart": "pp",
    "GetBufferSize": "np",
    "DisposeMemoryBuffer": "-p",
    "CreateLLJITCompiler": "ppbbm",
    "LLJITDispose": "-p",
    "LLJIT_Link": "ppspnpnpnm",
    "LLJIT_Dylib_Tracker_Dispose": "bpm",
}
# The others keep the GIL, because getting it back from a busy thread takes 5 ms.
_LONG = "ParseAssembly", "RunNewModulePassManager", "TargetMachineEmitToMemory"


class LinkElement(ctypes.Structure):
    OBJECT, LIBRARY = 2, 3
    _fields_ = ("kind", c_uint8), ("data", c_char_p), ("size", c_size_t)


class LinkSymbol(ctypes.Structure):
    _fields_ = ("name", c_char_p), ("address", c_uint64)


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(os.path.join(llvmlite.__path__[0], "binding", f"libllvmlite.{_SUFFIX}"))


@cache
def _function(name: str) -> Any:
    prototype = ctypes.CFUNCTYPE if name in _LONG else ctypes.PYFUNCTYPE
    types: list[Any] = [_TYPES[letter] for letter in _SIGNATURES[name].replace("m", "p")]
    return prototype(*types)((f"LLVMPY_{name}", _library()))


def _with_text(name: str, *args: Any) -> tuple[Any, str]:
    place = c_char_p()
    result = _function(name)(*args, ctypes.byref(place))
    text = (place.value or b"").decode(errors="replace")
    call("DisposeString", place)
    return result, text


def call(name: str, *args: Any) -> Any:
    if not _SIGNATURES[name].endswith("m"):
        return _function(name)(*args)
    result, message = _with_text(name, *args)
    if message or result is None:
        raise RuntimeError(f"LLVM's {name} failed: {message}")
    return result


def text(name: str, *args: Any) -> str:
    return _with_text(name, *args)[1]


def version() -> str:
    return f"llvmlite {llvmlite.__version__}, LLVM {call('GetVersionInfo'):x}"
