"""Compiled kernels in a context, and the faults that they report."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Iterable
from typing import Any, cast

from vyre.devices.clike.sites import Site
from vyre.devices.cuda import abi, binary, driver
from vyre.devices.cuda.parameters import Parameters
from vyre.devices.cuda.printing import Formats
from vyre.errors import KernelFault
from vyre.runtime.executable import Executable
from vyre.runtime.listing import Listing
from vyre.runtime.steps import Launch
from vyre.runtime.variant import Variant


class CudaExecutable(Executable):
    """When it dies its tag goes to `retired`. Its module stays until the stream is past it."""

    def __init__(
        self,
        variant: Variant,
        arch: str,
        function: Any,
        parameters: Parameters,
        tag: int,
        retired: deque[int],
    ) -> None:
        self.tag = tag
        self._retired = retired
        super().__init__(variant)
        self.arch = arch
        self.function = function
        self.parameters = parameters
        self.formats = Formats(variant.inlined) or None

    def __del__(self) -> None:
        self._retired.append(self.tag)

    def listing(self) -> Listing:
        return binary.listing(self.variant, self.arch)


def prints(launches: Iterable[Launch]) -> bool:
    return any(cast(CudaExecutable, launch.executable).formats for launch in launches)


def load_function(cubin: bytes) -> tuple[Any, Any]:
    """A new module, and the kernel in it."""
    module = driver.call("cuModuleLoadData", cubin)
    try:
        return module, driver.call("cuModuleGetFunction", module, abi.ENTRY.encode())
    except BaseException:
        driver.attempt("cuModuleUnload", module)
        raise


class Modules:
    """Its methods need the lock and the context."""

    def __init__(self, arch: str) -> None:
        self._arch = arch
        self._tags = itertools.count(1)
        self._loaded: dict[int, tuple[Any, tuple[Site, ...], Variant]] = {}
        self.retired: deque[int] = deque()

    def load(self, variant: Variant, compiled: binary.Binary, record: int) -> CudaExecutable:
        tag = next(self._tags)
        parameters = Parameters(compiled, variant.inlined, record, tag)
        module, function = load_function(compiled.cubin)
        self._loaded[tag] = module, compiled.sites, variant
        return CudaExecutable(variant, self._arch, function, parameters, tag, self.retired)

    def fault(self, record: bytes) -> KernelFault | None:
        tag = abi.fault_tag(record)
        return None if tag is None else abi.fault_error(record, *self._loaded[tag][1:])

    def unload(self, tag: int) -> None:
        """The stream has been waited for, its fault read, and no graph refers to the module."""
        driver.attempt("cuModuleUnload", self._loaded.pop(tag)[0])
