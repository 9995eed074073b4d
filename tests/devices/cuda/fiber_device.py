"""A device that runs the generated CUDA C on host arrays through fibers.h, with no driver."""

import ctypes

import numpy as np
from devices.cuda import simulate

from vyre.devices.cuda import abi
from vyre.devices.cuda.codegen import generate
from vyre.runtime.backend import Capabilities
from vyre.runtime.device import Device
from vyre.runtime.host import HostBackend, HostExecutable
from vyre.runtime.listing import Listing

TAG = 0xFEDCBA98


class FiberExecutable(HostExecutable):
    def __init__(self, variant, backend):
        super().__init__(variant)
        self.backend = backend
        self.generated = generate(variant)

    def listing(self):
        return Listing("", source=self.generated.source)

    def launch(self, grid, args):
        backend, kernel = self.backend, self.variant.inlined
        path = simulate.build(self.generated.source, backend.folder, backend.flags)
        library = ctypes.CDLL(str(path))
        geometry = abi.geometry(grid, kernel.workgroup, self.generated.lanes)
        words = []
        for arg in args:
            is_array = isinstance(arg, np.ndarray)
            words += [arg.ctypes.data, *arg.shape, *arg.strides] if is_array else [arg]
        parameters = abi.parameters(abi.fields([param.type for param in kernel.params]))
        assert parameters.size == library.vyre_sim_parameter_bytes()
        packed = parameters.pack(backend.record.ctypes.data, TAG, *geometry.words, *words)
        triple = ctypes.c_uint * 3
        library.vyre_sim_launch(
            triple(*geometry.blocks), triple(*geometry.threads), (ctypes.c_char_p * 1)(packed)
        )
        record = backend.record.tobytes()
        if abi.fault_tag(record) is not None and backend.reports_faults:
            assert abi.fault_tag(record) == TAG
            backend.record[:] = 0
            raise abi.fault_error(record, self.generated.sites, self.variant)


class FiberBackend(HostBackend):
    def __init__(self, folder, flags):
        self.capabilities = Capabilities(
            "generated CUDA C, on the host",
            missing_operations=frozenset(["print"]),  # The driver formats it.
            shared_bytes=abi.SHARED_BYTES,
            shares_host_memory=True,
            is_emulated=True,
        )
        self.folder, self.flags = folder, flags
        self.record = np.zeros(abi.FAULT_BYTES, np.uint8)
        self.reports_faults = True
        self.variants = []

    def compile(self, variant):
        self.variants.append(variant)
        return FiberExecutable(variant, self)


def fiber_device(folder, flags=simulate.BARE):
    return Device("fibers", FiberBackend(folder, flags))
