"""The steps from the array IR to a routine, in order. docs/internals/lowering.md describes them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from vyre.array.nodes import Program
from vyre.lower.batching import batch_products
from vyre.lower.budget import Budget
from vyre.lower.bufferize import bufferize
from vyre.lower.expansion import expand
from vyre.lower.expressions import Buffer
from vyre.lower.fusion import Fusion, choose_stored
from vyre.lower.grids import arrange_grids
from vyre.lower.hoisting import hoist_invariants
from vyre.lower.launches import with_exact_loads
from vyre.lower.parallel import parallelise
from vyre.lower.products import block_products
from vyre.lower.rows import fuse_rows
from vyre.lower.schedule import count_on_device, expand_reductions, group_serial, split_reductions
from vyre.lower.script import write_routine
from vyre.lower.search import Search
from vyre.lower.serial_totals import sum_serially
from vyre.lower.siblings import contract_temporaries, merge_siblings, update_in_place
from vyre.lower.sinking import sink_loops
from vyre.lower.slots import define_shared_outside
from vyre.lower.statements import Block
from vyre.lower.strips import mine_strips
from vyre.lower.target import Clearing, Layout, Target
from vyre.lower.tiny import with_tiny_forms
from vyre.lower.unrolling import unroll
from vyre.lower.wavefronts import tile_in_time
from vyre.runtime.instructions import Routine
from vyre.trace.recording import Kind


class Lowered(NamedTuple):
    routine: Routine
    # What it was made from, for explanations.
    program: Program  # With the library's algorithms in it.
    fusion: Fusion
    block: Block
    search: Search


def _passes(search: Search, target: Target) -> Sequence[Callable[[Block], Block]]:
    return (
        hoist_invariants,
        parallelise,
        *([] if target.is_gpu else [with_tiny_forms]),
        batch_products,
        *([] if target.is_gpu else [partial(mine_strips, search=search)]),
        partial(block_products, target=target),
        partial(fuse_rows, search=search, is_gpu=target.is_gpu),
        partial(split_reductions, is_gpu=target.is_gpu),
        partial(merge_siblings, search=search, is_gpu=target.is_gpu),
        contract_temporaries,
        update_in_place,
        partial(sink_loops, is_gpu=target.is_gpu),
        *([] if target.is_gpu else [tile_in_time]),
        count_on_device,
        group_serial,
        sum_serially,
        expand_reductions,
        partial(arrange_grids, is_gpu=target.is_gpu),
        define_shared_outside,
    )


def lower(program: Program, target: Target, budget: Budget | None) -> Lowered:
    """One routine for all sizes. With no `budget`, every operation is a kernel of its own."""
    inputs = {
        param: Buffer(
            param.element,
            param.shape,
            param.name,
            input=position,
            is_dense=layout is Layout.DENSE,
            has_dense_rows=layout is not Layout.STRIDED,
        )
        for position, (param, layout) in enumerate(zip(program.params, target.layouts, strict=True))
        if layout is not Layout.NUMBER
    }
    search, numbers = Search(budget), set(program.params) - set(inputs)
    kind = Kind(target.is_gpu, target.keeps_running, target.has_tensor_cores)
    program = unroll(program)
    program = expand(
        program, kind, lambda given: choose_stored(given, numbers, Search(budget)).streams.values()
    )
    if target.clearing is Clearing.UPDATED:
        program = with_exact_loads(program)
    fusion = choose_stored(program, numbers, search, target.is_gpu)
    block = bufferize(program, inputs, fusion, search, target.clearing, target.is_gpu)
    for step in _passes(search, target):
        block = step(block)
    return Lowered(write_routine(program, inputs, block), program, fusion, block, search)
