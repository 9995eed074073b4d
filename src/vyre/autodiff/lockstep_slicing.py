"""Find the operations of a kernel that its results depend on, and those with no exact translation.

Two things have none. The bits of a float have no derivative. And the order of atomics is the
device's choice, so whatever depends on it could differ between a launch and its translation.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import TypeAlias

from vyre.analysis.ownership import Ownership
from vyre.array.functions import FUNCTIONS
from vyre.errors import Code, CompileError, Location
from vyre.ir import ops, rules
from vyre.ir.nodes import Const, Kernel, LibraryFunction, Op, Outlined, Region, Value
from vyre.ir.ops import Effect, OpCode
from vyre.ir.rewriter import Rewriter
from vyre.ir.types import ArrayType
from vyre.passes.updates import settle_updates

# A call of the math library that stays whole. The attribute is the array IR's name for it.
MATH = OpCode("math", Effect.PURE, rules.structural)

Node: TypeAlias = Op | Value

_BY_HAND = "give the function that launches the kernel a gradient of its own, with vy.custom_vjp."


class _Inliner(Rewriter):
    """Inlines all calls but those of the functions that the array IR has too."""

    call_site: Location | None = None
    # The function of the library that the user called, if this is inside one.
    library: str | None = None

    def rewrite(self, op: Op) -> Sequence[Value]:
        self.location = location = op.location or self.call_site
        args, types = self.all(op.args), [result.type for result in op.results]
        if op.code is not ops.CALL:
            attr = self.library if op.code is ops.BITCAST else op.attr
            regions = [self.region(region) for region in op.regions]
            return self.append(op.code, args, types, attr, regions).results
        name = op.attr.name if isinstance(op.attr, LibraryFunction) else None
        # An integer power asserts that its exponent is not negative, which an idle lane's may be.
        if name in FUNCTIONS and not FUNCTIONS[name].code and name != "integer_power":
            return self.append(MATH, args, types, name).results
        outer = self.call_site, self.library
        self.call_site, self.library = location, self.library or name
        self.bind(op.attr.body.params, args)
        results = self.splice(op.attr.body)
        self.call_site, self.library = outer
        return results


def _reached(starts: Iterable[Node], edges: Callable[[Node], Iterable[Node]]) -> set[Node]:
    found, pending = set[Node](), list(starts)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += edges(node)
    return found


def _can_be_active(node: Node) -> bool:
    if isinstance(node, Op | Const):
        return False
    element = node.type.element if isinstance(node.type, ArrayType) else node.type
    return element.is_float


def _takes_bits(op: Op) -> bool:
    return op.code is ops.BITCAST or (op.code is MATH and not op.result.scalar.is_float)


class Dependences:
    """Of `kernel`, which has no calls. An array depends on every write to it, whenever that is."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self._ownership = Ownership(kernel)
        self._needs: defaultdict[Node, list[Node]] = defaultdict(list)
        self._writes: defaultdict[Value, list[Op]] = defaultdict(list)
        self._follow(kernel.body, ())
        self._feeds: defaultdict[Node, list[Node]] = defaultdict(list)
        for node, sources in self._needs.items():
            for source in sources if _can_be_active(node) else ():
                self._feeds[source].append(node)

    def _follow(self, region: Region, owner: tuple[Op, ...]) -> None:
        needs = self._needs
        for op in region.ops:
            for inner in op.regions:
                self._follow(inner, (op,))
            if op.is_loop:
                bounds, exits = op.args[: len(op.args) - len(op.initial)], op.exits
                needs[op] += *owner, *bounds, *(leave.args[0] for leave in exits)
                for k, (param, result) in enumerate(zip(op.carried, op.results, strict=True)):
                    needs[param] += op, result, op.initial[k], op.body.yields[k]
                    needs[result] += param, *(leave.args[1 + k] for leave in exits)
                continue
            operands = () if op.code is ops.DIM else op.args
            needs[op] += *owner, *operands
            for k, result in enumerate(op.results):
                needs[result] += op, *operands, *(arm.yields[k] for arm in op.regions)
            if op.code.effect is Effect.WRITE:
                needs[op.args[0]] += op, *op.stored
                self._writes[op.args[0]].append(op)

    def is_owned(self, *writes: Op) -> bool:
        """Whether no two invocations reach one element with them."""
        return writes[0].args[0].array.space == "local" or self._ownership.is_owned(writes)

    def _unordered(self) -> Mapping[Node, tuple[Op, str]]:
        """What depends on the order of atomics, each with the atomic and the words for it."""
        found: dict[Node, tuple[Op, str]] = {}
        for writes in self._writes.values():
            atomics = [op for op in writes if op.code is not ops.STORE]
            is_contended = atomics and not self.is_owned(*writes)
            for op in atomics:
                if op.code is ops.ATOMIC_CAS:
                    found[op] = op, "vy.atomic_cas, or a shared update such as a[j] *= v"
                elif is_contended and op.attr == "exchange":
                    found[op] = op, "vy.atomic_exchange"
                elif is_contended and op.attr != atomics[0].attr:
                    found[op] = op, "atomics of different kinds on one array"
                elif is_contended:
                    found[op.result] = op, f"the value that vy.atomic_{op.attr} returns"
        return found

    def slice(self, active: Iterable[Value], outputs: Iterable[Value]) -> set[Node]:
        """All that the `outputs` need, given the parameters that carry a derivative.

        An output that carries none is left out if it depends on the order of atomics.
        """
        carriers = _reached(active, self._feeds.__getitem__)
        unordered, needed = self._unordered(), set[Node]()
        bitcasts = [op for op in self.kernel.body.walk() if _takes_bits(op)]
        for output in outputs:
            sources = _reached([output], self._needs.__getitem__)
            racing = next((unordered[node] for node in unordered if node in sources), None)
            if racing and output in carriers:
                atomic, what = racing
                message = f"cannot differentiate through {what}: the order of atomics is not fixed"
                raise CompileError(Code.NO_DERIVATIVE, message, _BY_HAND, atomic.location)
            for op in bitcasts:
                if op in sources and op.args[0] in carriers:
                    what = f"math.{op.attr}" if op.attr else "vy.bitcast"
                    message = f"cannot differentiate {what}, which takes the bits of a float"
                    raise CompileError(Code.NO_DERIVATIVE, message, _BY_HAND, op.location)
            if not racing:
                needed |= sources
        return needed


@lru_cache(maxsize=256)
def dependences(kernel: Kernel) -> Dependences:
    """Of an equivalent kernel, in which the math functions are whole."""
    outline = kernel.outline if isinstance(kernel, Outlined) else kernel
    return Dependences(settle_updates(_Inliner().run(outline)))
