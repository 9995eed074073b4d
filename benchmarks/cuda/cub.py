"""CUB from the CUDA toolkit, called without the copies that CuPy makes round it."""

from __future__ import annotations

import ctypes
import hashlib
import os
import subprocess
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import vyre as vy
from benchmarks.cuda.sides import Side
from vyre.runtime.cache import folder

_SOURCE = Path(__file__).with_name("cub.cu")
_TYPES = {"float32": "float", "int32": "int", "uint32": "unsigned"}


def command(algorithm: str, dtype: str, arch: str) -> list[str]:
    defines = f"-DALGORITHM=RUN_{algorithm.upper()}", f"-DELEMENT={_TYPES[dtype]}"
    return ["nvcc", "-O2", "-shared", "-Xcompiler=-fPIC", f"-arch={arch}", *defines, str(_SOURCE)]


@cache
def _function(algorithm: str, dtype: str) -> Any:
    words = command(algorithm, dtype, vy.device("cuda").backend.gpu.arch)
    digest = hashlib.sha256(repr(words).encode() + _SOURCE.read_bytes()).hexdigest()[:16]
    library = folder() / f"cub-{digest}.so"
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        draft = library.with_suffix(f".{os.getpid()}")
        subprocess.run([*words, "-o", draft], check=True)
        draft.replace(library)
    return ctypes.CDLL(library).run


def side(algorithm: str, host: Any) -> Side:
    import cupy

    source, size = cupy.asarray(host), ctypes.c_size_t()
    arrays = [source, cupy.empty(() if algorithm == "sum" else host.shape, host.dtype)]
    if algorithm == "argsort":
        arrays[1:1] = [cupy.empty(host.shape, np.int32)]
        arrays.append(cupy.asarray(np.arange(len(host), dtype=np.int32)))
    pointers = [ctypes.c_void_p(array.data.ptr) for array in arrays] + [None] * (4 - len(arrays))
    function = _function(algorithm, host.dtype.name)

    def run(scratch: int) -> Any:
        if status := function(ctypes.c_void_p(scratch), ctypes.byref(size), len(host), *pointers):
            raise RuntimeError(f"CUB's {algorithm} gave CUDA error {status}")
        return arrays[1]

    run(0)
    scratch = cupy.empty(size.value, np.uint8)
    return Side(lambda: run(scratch.data.ptr), cupy.asnumpy)
