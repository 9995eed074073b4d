"""Put the stand-in driver of libcuda/ where cuda-bindings will find it, and control it.

It has two devices: an sm_90 with memory pools, and an sm_80 without. The budgets are for the
first, so they share their compiled kernels with the other tests.
"""

import ctypes
import functools
import hashlib
import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from devices.cuda import simulate, wiring

from vyre.devices.cuda import binary, loops, megakernel
from vyre.devices.cuda.backend import CudaBackend

SOURCES = Path(__file__).with_name("libcuda")
MODEL = "vyre stand-in"
# These name the folders, which subprocesses share, of this run's kernels and of the built driver.
FOLDER, KEPT = simulate.FOLDER, "VYRE_TEST_DRIVER"
LIVE = (
    *"contexts streams events modules graphs pools allocations".split(),
    "executable graphs",
    "pinned bytes",
)

OUT_OF_MEMORY, ILLEGAL_ADDRESS, LAUNCH_TIMEOUT, NOT_SUPPORTED, UNKNOWN = 2, 700, 702, 801, 999
DEVICE_UNAVAILABLE = 46

_library = None


def build(folder) -> Path:
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(SOURCES.iterdir())))
    library = Path(folder) / f"libcuda-{digest.hexdigest()[:16]}.so"
    if not library.exists():
        partial = library.with_suffix(f".{os.getpid()}")
        flags = "-std=c++17", "-shared", "-fPIC", "-fvisibility=hidden", "-Wl,-soname,libcuda.so.1"
        subprocess.run(["g++", *flags, SOURCES / "libcuda.cpp", "-o", partial], check=True)
        partial.replace(library)
    return library


def install():
    """The loader answers a request for libcuda.so.1 with a loaded library of that soname."""
    global _library
    folder = os.environ[FOLDER]
    _library = ctypes.CDLL(build(os.environ.get(KEPT, folder)))
    _library.stand_in_get.restype = ctypes.c_longlong
    compile_for_gpu, control_for_gpu = CudaBackend.compile, loops.cubin

    @functools.cache
    def register(cubin, source):
        host = ctypes.CDLL(simulate.build(source, folder))
        links = host.vyre_sim_launch, host.vyre_sim_set_conditional
        _library.stand_in_register(cubin, ctypes.c_size_t(len(cubin)), *links)

    def compile_for_both(backend, variant):
        compiled = binary.compile_variant(variant, backend.gpu.arch)
        register(compiled.cubin, compiled.source)
        return compile_for_gpu(backend, variant)

    def control_for_both(arch):
        register(cubin := control_for_gpu(arch), loops.SOURCE)
        return cubin

    def server_for_both(source, arch):
        register(cubin := server_for_gpu(source, arch), source)
        return cubin

    CudaBackend.compile, loops.cubin = compile_for_both, control_for_both
    server_for_gpu, megakernel.cubin = megakernel.cubin, server_for_both


def count(name):
    """How often a driver function has been called, or another of the numbers in state.h."""
    return _library.stand_in_get(name.encode())


def live():
    return {name: count(name) for name in LIVE}


def configure(name, value):
    _library.stand_in_set(name.encode(), ctypes.c_longlong(value))


def fail(name, status, after=0):
    """Make one call of a driver function return `status`, when `after` more have succeeded."""
    _library.stand_in_fail(name.encode(), after, status)


def spare(name):
    """Call off a failure that is still to come."""
    fail(name, UNKNOWN, after=-1)


def lose(device, status):
    _library.stand_in_lose(device, status)


def python(*arguments):
    """Run a new interpreter that can import this module."""
    paths = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    command = [sys.executable, "-X", "faulthandler", "-W", "error", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)


def isolated(test):
    """Run a test in a process of its own with a fresh stand-in, even where there is a GPU.

    Its parameters must be JSON. Anything on stderr fails it, such as an error in a finaliser.
    """

    @functools.wraps(test)
    def in_subprocess(**parameters):
        if lack := wiring.stand_in_lacks():
            pytest.skip(f"the stand-in driver needs {lack}")
        code = "import sys; from devices.cuda import stand_in; stand_in.run(*sys.argv[1:])"
        done = python("-c", code, test.__code__.co_filename, test.__name__, json.dumps(parameters))
        assert (done.returncode, done.stderr) == (0, ""), done.stderr

    return in_subprocess


def run(path, name, parameters):
    sys.modules["wgpu"] = None  # Or each search for the best device would probe its adapters.
    install()
    runpy.run_path(path)[name].__wrapped__(**json.loads(parameters))
