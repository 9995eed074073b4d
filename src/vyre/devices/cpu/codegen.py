"""From a variant to the LLVM IR of the function that abi.py describes."""

from __future__ import annotations

from dataclasses import dataclass

from vyre.devices.cpu import schedule as scheduling
from vyre.devices.cpu.abi import Worker
from vyre.devices.cpu.grid import Band, Body, Grid
from vyre.devices.cpu.schedule import Schedule
from vyre.devices.cpu.tails import is_repeatable
from vyre.devices.cpu.target import Target
from vyre.ir import ops
from vyre.ir.nodes import Kernel, Op
from vyre.passes.bands import jam_rows
from vyre.passes.bytewise import unpack_bytewise
from vyre.passes.exits import split_uniform_exits
from vyre.passes.interior import specialise_interior
from vyre.passes.invariants import hoist_invariants
from vyre.passes.loop_checks import check_ahead_of_loops
from vyre.passes.pipeline import optimise
from vyre.passes.range_tests import merge_range_tests
from vyre.passes.recurrences import carry_recurrences
from vyre.passes.rows import loop_over_last_axis
from vyre.runtime.variant import Variant

# A larger kernel gets no second version for the interior: its checks are a small part of it.
_MAX_SPECIALISED = 1500
# Nor does a larger one get a version for grids with very short rows.
_MAX_BY_ROWS = 400


def _helpers(target: Target) -> str:
    """Calls into the runtime. Both are rare, so they stay out of line.

    `poll` keeps all of its caller's registers, or they would be spilled inside every loop. On x86
    LLVM would end it with vzeroupper, and so clear half of each vector that it had just restored.
    """
    features = ",".join(filter(None, [target.features, "-vzeroupper"]))
    attribute = f'"target-features"="{features}"' if target.is_x86 else ""
    return f"""
define internal void @fault(ptr %worker, i64 %site, i64 %a, i64 %b) cold noinline nounwind {{
  %slot = getelementptr i8, ptr %worker, i64 {Worker.FAULT}
  %handler = load ptr, ptr %slot
  call i64 %handler(ptr %worker, i64 %site, i64 %a, i64 %b)
  ret void
}}
define internal preserve_allcc void @poll(ptr %worker) cold noinline nounwind
    {attribute} {{
  %slot = getelementptr i8, ptr %worker, i64 {Worker.POLL}
  %handler = load ptr, ptr %slot
  call i64 %handler(ptr %worker)
  ret void
}}
"""


@dataclass
class Generated:
    text: str
    kernel: Kernel  # Optimised, as most invocations run it.
    schedule: Schedule
    scratch_bytes: int
    sites: list[Op]
    accesses: list[tuple[Op, str]]


def _finished(kernel: Kernel) -> Kernel:
    """The last passes, for the version that most invocations run."""
    return merge_range_tests(split_uniform_exits(carry_recurrences(check_ahead_of_loops(kernel))))


def generate(variant: Variant, target: Target, width: int | None = None) -> Generated:
    """`width` overrides the number of lanes."""
    general = optimise(variant.inlined)
    contiguous = {general.params[position] for position in variant.contiguous}
    general = unpack_bytewise(general, lambda a: a in contiguous or a.array.space == "shared")
    interior, size = None, sum(1 for _ in general.body.walk())
    if not general.workgroup and size <= _MAX_SPECIALISED:
        interior = specialise_interior(general)
        plain, interior = interior.kernel, interior._replace(kernel=_finished(interior.kernel))
    general = split_uniform_exits(general) if interior else _finished(general)
    main = interior.kernel if interior else general
    # The edges take their width from the interior, and may print where it does not.
    width = 1 if general.uses(ops.PRINT) else width
    schedule, target = scheduling.choose_with_vectors(main, contiguous, target, width)
    whole_rows = None
    if general.grid_rank > 1 and interior and schedule.width > 1 and size <= _MAX_BY_ROWS:
        looped = hoist_invariants(loop_over_last_axis(general))
        whole_rows = Body(looped, scheduling.choose(looped, contiguous, target, width))
    band = None
    # The last gang of a band overlaps the one before, and its rows must not need other parameters.
    if interior and schedule.width > 1 and main.params == general.params and is_repeatable(main):
        if jammed := jam_rows(plain):
            jammed = _finished(jammed)
            band = Band(
                Body(jammed, scheduling.choose(jammed, contiguous, target, width)), interior.test
            )
    function = Grid(general, contiguous, target)
    with function.each_row(whole_rows, schedule.width // 2 - 1, band) as (first, end):
        if general.workgroup:
            function.workgroups(schedule, first, end)
        else:
            edges = schedule
            if interior:  # They seldom run, and more than two vectors take long to compile.
                lanes = min(schedule.width, 2 * target.vector_bytes * 8 // schedule.lane_bits)
                # A few long rows may be all of a grid, so each takes its own strips.
                lanes = 1 if schedule.walks_rows else lanes
                edges = scheduling.choose(general, contiguous, target, lanes)
            function.spans(interior, schedule, edges, first, end)
    shared, code = function.shared, function.code
    function.scalar.return_fuel()
    if function.streamed:
        code.call("void", "llvm.x86.sse.sfence")
    code.do("ret void")
    header = "define void @kernel(ptr %worker, ptr %words, i64 %begin, i64 %end) "
    # A subgroup's values often spill, and LLVM would leave them across the edges of cache lines.
    header += "alignstack(64) " * bool(general.workgroup and schedule.width == ops.SUBGROUP_SIZE)
    parts = [code.definition(header + target.attributes), *shared.functions, _helpers(target)]
    text = "\n".join([*parts, *code.declarations.values()])
    return Generated(text, main, schedule, shared.scratch_bytes, shared.sites, shared.accesses)
