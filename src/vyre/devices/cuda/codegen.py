"""Turn a variant into CUDA C, which is the same for every architecture and includes no header."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from vyre.analysis.effects import written_arrays
from vyre.devices.clike.emitter import Emitter
from vyre.devices.clike.sites import Site
from vyre.devices.cuda import abi, prelude
from vyre.devices.cuda.dialect import Cuda
from vyre.devices.cuda.joining import join_loads
from vyre.devices.cuda.printing import Formats
from vyre.devices.cuda.registers import launch_bounds, register_loops
from vyre.devices.cuda.stopping import add_stops
from vyre.devices.cuda.tuning import contract_fast_math, gather_checks
from vyre.devices.cuda.widening import Widened, widen
from vyre.errors import Code, LimitError
from vyre.ir.nodes import Kernel, Value
from vyre.passes.batching import LONG, batch_loops
from vyre.passes.bytewise import unpack_bytewise
from vyre.passes.fold import fold
from vyre.passes.orderings import decide_orderings
from vyre.passes.pipeline import PASSES, Pass, optimise
from vyre.passes.range_tests import merge_range_tests
from vyre.passes.unroll import unroll_short_loops
from vyre.passes.vector_operations import expand_vector_operations
from vyre.runtime.variant import Variant

_INSTEAD: dict[Pass, list[Pass]] = {
    # A loop that makes a whole stretch is left for `batch_loops`.
    unroll_short_loops: [decide_orderings, fold, partial(unroll_short_loops, max_trips=LONG - 1)]
}
_PASSES = [each for step in PASSES for each in _INSTEAD.get(step, [step])]


class Generated(NamedTuple):
    kernel: Kernel
    source: str
    sites: list[Site]
    lanes: int  # For `abi.geometry`.


def generate(variant: Variant) -> Generated:
    plain, dense, constant = _optimised(variant)
    batched = batch_loops(plain, constant, register_loops(plain))
    widened = widen(gather_checks(batched), dense)
    kernel = add_stops(merge_range_tests(join_loads(widened.kernel, constant)))
    bounds = f"__launch_bounds__({', '.join(map(str, launch_bounds(kernel)))})"
    header = f'extern "C" __global__ void {bounds} {abi.ENTRY}(const Parameters p)'
    text, sites = _written(variant, widened._replace(kernel=kernel), dense, header)
    parts = [prelude.TYPES, *prelude.functions_for(text), text, ""]
    return Generated(plain, "\n".join(parts), sites, widened.lanes)


def generate_stage(variant: Variant, header: str) -> str:
    """The same as a function with another header, and without the prelude.

    A thread runs one invocation, and needs others only for the kernel's own collectives.
    """
    plain, dense, _ = _optimised(variant)
    kernel = add_stops(merge_range_tests(gather_checks(plain)))
    return _written(variant, Widened(kernel), dense, header)[0]


def _optimised(variant: Variant) -> tuple[Kernel, set[Value], set[Value]]:
    """The kernel, its arrays whose rows have no gaps, and those of them that it does not write."""
    layout = abi.fields([param.type for param in variant.inlined.params])
    _refuse_impossible(variant.inlined, abi.parameters(layout).size)
    dense = {variant.inlined.params[k] for k in variant.contiguous}
    # `unpack` reads whole words, and lanes load each other's rows. Either might race with a store.
    constant = dense - written_arrays(variant.inlined.body.walk())
    plain = unpack_bytewise(
        optimise(variant.inlined, [expand_vector_operations, *_PASSES]), constant.__contains__
    )
    return contract_fast_math(plain), dense, constant


def _written(
    variant: Variant, widened: Widened, dense: set[Value], header: str
) -> tuple[str, list[Site]]:
    """The structure of parameters, and the function."""
    dialect = Cuda(widened, dense, Formats(variant.inlined))
    out = Emitter(widened.kernel, dialect)
    with out.block(header):
        dialect.prologue(out)
        out.region(widened.kernel.body)
    layout = abi.fields([param.type for param in variant.inlined.params])
    members = [f"  {abi.FIELD_TYPES[letter]} {name};" for name, letter in layout.items()]
    sites = [Site.of(op, variant) for op in dialect.checks.sites]
    return "\n".join(["struct Parameters {", *members, "};", *out.lines]), sites


def _refuse_impossible(kernel: Kernel, parameter_bytes: int) -> None:
    """Compiling for a named architecture involves no device that would have refused already."""
    if parameter_bytes > abi.MAX_PARAMETER_BYTES:
        raise LimitError(
            Code.TOO_MUCH_MEMORY,
            f"the arguments of {kernel.name} take {parameter_bytes} bytes, "
            f"and cuda allows {abi.MAX_PARAMETER_BYTES}",
            "pass numbers in an array, and join small arrays into one.",
        )
