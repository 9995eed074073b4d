"""Turn a variant into CUDA C, which is the same for every architecture and includes no header."""

from __future__ import annotations

from typing import NamedTuple

from vyre.analysis.effects import written_arrays
from vyre.devices.clike.emitter import Emitter
from vyre.devices.clike.sites import Site
from vyre.devices.cuda import abi, prelude
from vyre.devices.cuda.dialect import Cuda
from vyre.devices.cuda.tuning import contract_fast_math, gather_checks, register_loops
from vyre.devices.cuda.widening import widen
from vyre.errors import Code, LimitError, UnsupportedError
from vyre.ir.nodes import Kernel
from vyre.passes.batching import batch_loops
from vyre.passes.bytewise import unpack_bytewise
from vyre.passes.pipeline import optimise
from vyre.runtime.variant import Variant


class Generated(NamedTuple):
    kernel: Kernel
    source: str
    sites: list[Site]
    lanes: int  # For `abi.geometry`.


def generate(variant: Variant) -> Generated:
    layout = abi.fields([param.type for param in variant.inlined.params])
    _refuse_impossible(variant.inlined, abi.parameters(layout).size)
    dense = {variant.inlined.params[k] for k in variant.contiguous}
    # `unpack` reads whole words, which might race with a store to their other bytes.
    constant = dense - written_arrays(variant.inlined.body.walk())
    plain = contract_fast_math(unpack_bytewise(optimise(variant.inlined), constant.__contains__))
    widened = widen(gather_checks(batch_loops(plain, dense, register_loops(plain))), dense)
    kernel = widened.kernel

    dialect = Cuda(widened, dense)
    out = Emitter(kernel, dialect)
    bounds = f"__launch_bounds__({kernel.workgroup or abi.BLOCK_THREADS})"
    with out.block(f'extern "C" __global__ void {bounds} {abi.ENTRY}(const Parameters p)'):
        dialect.prologue(out)
        out.region(kernel.body)
    body = "\n".join(out.lines)

    members = [f"  {abi.FIELD_TYPES[letter]} {name};" for name, letter in layout.items()]
    parts = [prelude.TYPES, *prelude.functions_for(body), "struct Parameters {", *members, "};"]
    sites = [Site.of(op, variant) for op in dialect.checks.sites]
    return Generated(plain, "\n".join([*parts, body, ""]), sites, widened.lanes)


def _refuse_impossible(kernel: Kernel, parameter_bytes: int) -> None:
    """Compiling for a named architecture involves no device that would have refused already."""
    for op in kernel.body.walk():
        if op.code.name in abi.MISSING_OPERATIONS:
            message, fix = f"cuda does not support {op.code}", "run it on cpu, or do without."
            raise UnsupportedError(Code.UNSUPPORTED, message, fix, op.location)
    if parameter_bytes > abi.MAX_PARAMETER_BYTES:
        raise LimitError(
            Code.TOO_MUCH_MEMORY,
            f"the arguments of {kernel.name} take {parameter_bytes} bytes, "
            f"and cuda allows {abi.MAX_PARAMETER_BYTES}",
            "pass numbers in an array, and join small arrays into one.",
        )
