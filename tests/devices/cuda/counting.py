"""Count what a call asks of an H100, by running it on the stand-in driver with counter.cpp."""

import ctypes
import functools
import struct
from typing import NamedTuple

from devices.cuda import sass, simulate, stand_in

import vyre as vy
from vyre.devices.cuda import binary, loops

ARCH = "sm_90"
# A kernel is hot if it loads this much of what its call loads.
HOT = 0.1


class Traffic(NamedTuple):
    """The totals of counter.cpp. A request is one access to global memory by one warp."""

    launches: int
    broadcasts: int  # Loads of one address by several lanes, which the next four leave out.
    requests: int
    bytes: int  # The distinct bytes of each request.
    sectors: int
    ideal_sectors: int  # What each request would touch if its bytes were side by side.
    loaded: int  # The bytes of the distinct sectors that each block loads.
    stored: int  # The same for stores and atomics.
    waves: int  # The turns that accesses to shared memory take.
    ideal_waves: int  # The same, if no two lanes wanted different words of one bank.
    accesses: int  # By a warp, to either memory, with the broadcasts.
    lanes: int  # Those that take part in each.


class Kernel(NamedTuple):
    name: str
    cubin: bytes
    traffic: Traffic


class Counts(NamedTuple):
    """docs/internals/gpu-budgets.md defines these."""

    sectors: float
    reads: float
    moved: float
    request: float
    banks: float
    lanes: float
    width: int
    flight: int
    registers: int
    local: int
    launches: int
    waits: int


def take_traffic(library):
    layout = struct.Struct(f"{len(Traffic._fields)}Q")
    library.vyre_sim_take_counts(totals := ctypes.create_string_buffer(layout.size))
    return Traffic(*layout.unpack(totals))


class Counter:
    """For a process that has installed the stand-in, and has not used it yet."""

    def __init__(self):
        self.gpu = vy.device("cuda")
        assert self.gpu.backend.gpu.arch == ARCH
        self._names = {loops.SOURCE: ("loop control", loops.cubin)}
        self._libraries = {}
        build, compile_variant = simulate.build, binary.compile_variant

        def build_counting(source, folder):
            path = build(source, folder, simulate.counting_flags())
            self._libraries[source] = ctypes.CDLL(path)
            return path

        def compile_named(variant, arch):
            compiled = compile_variant(variant, arch)
            self._names[compiled.source] = variant.kernel.name, lambda arch: compiled.cubin
            return compiled

        simulate.build, binary.compile_variant = build_counting, compile_named

    def measure(self, prepares):
        """For each call of hot_calls.py: its counts, and each kernel's name and counts."""
        runs = list(map(self._run, prepares))
        cubins = list({kernel.cubin for kernels, *_ in runs for kernel in kernels})
        loads = dict(zip(cubins, sass.loads(cubins, ARCH), strict=True))
        for kernels, waits, *sizes in runs:
            each = [(kernel.name, _summarise([kernel], loads, 0, *sizes)) for kernel in kernels]
            yield _summarise(kernels, loads, waits, *sizes), each

    def _run(self, prepare):
        call, *sizes = prepare(self.gpu)
        self._take()
        before = stand_in.count("waits")
        call()
        waits = stand_in.count("waits") - before
        return self._take(), waits, *sizes

    def _take(self):
        self.gpu.synchronize()
        found = []
        for source, library in self._libraries.items():
            if (traffic := take_traffic(library)).launches:
                name, cubin = self._names[source]
                found.append(Kernel(name, cubin(ARCH), traffic))
        return found


_resources = functools.cache(sass.resources)


def _summarise(kernels, loads, waits, input_bytes, output_bytes):
    total = Traffic(*map(sum, zip(*(kernel.traffic for kernel in kernels), strict=True)))
    least_hot = min(HOT * total.loaded, max(kernel.traffic.loaded for kernel in kernels))
    _, hot, traffic = zip(*(k for k in kernels if k.traffic.loaded >= least_hot), strict=True)
    return Counts(
        sectors=total.sectors / max(total.ideal_sectors, 1),
        reads=total.loaded / input_bytes,
        moved=(total.loaded + total.stored) / (input_bytes + output_bytes),
        request=total.bytes / max(total.requests, 1),
        banks=total.waves / total.ideal_waves if total.waves else 1.0,
        lanes=min(each.lanes / max(each.accesses, 1) for each in traffic),
        width=min(loads[cubin].widest for cubin in hot),
        flight=min(loads[cubin].in_flight for cubin in hot),
        registers=max(_resources(cubin).registers for cubin in hot),
        local=max(_resources(kernel.cubin).local_bytes for kernel in kernels),
        launches=total.launches,
        waits=waits,
    )
