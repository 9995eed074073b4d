"""An artifact's optimised kernels: where they come from, and how they are kept.

What the optimiser makes of a kernel is kept as IR text under the kernel's digest: in the disk
cache, and in the artifact.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextvars import Context
from dataclasses import replace
from typing import Any, NamedTuple

from vyre.analysis.collectives import check_collectives
from vyre.analysis.effects import written_arrays
from vyre.artifact.records import need
from vyre.errors import ArtifactError, Code, DeviceError, LimitError, UnsupportedError, printable
from vyre.ir import ops
from vyre.ir.nodes import Kernel
from vyre.ir.parser import parse
from vyre.ir.printer import to_placed_text
from vyre.optimiser.outcome import Verdict
from vyre.runtime import cache
from vyre.runtime.backend import Capabilities
from vyre.runtime.lru import Lru
from vyre.runtime.support import check_support
from vyre.runtime.variant import Variant


class Entry(NamedTuple):
    """An outcome as it is kept. The line of a place in `ir` is its number in Variant.locations."""

    name: str
    kind: str
    digest: str
    verdict: Verdict
    ir: str | None
    before: int
    after: int
    rules: Mapping[str, int]


def _kind(is_gpu: bool) -> str:
    """Which costs a device has."""
    return "gpu" if is_gpu else "simd"


def _changes(kernel: Kernel) -> set[int | str]:
    written = written_arrays(kernel.body.walk())
    changed: set[int | str] = {k for k, param in enumerate(kernel.params) if param in written}
    return changed | {"output"} if kernel.uses(ops.PRINT) else changed


def _stored(kernel: Kernel, plain: Variant) -> str:
    return to_placed_text(
        replace(kernel, name=""), lambda place: f' @ ["", {plain.locations[place]}]'
    )


def _restored(text: str, plain: Variant) -> Kernel:
    """A stored kernel, which may be a stranger's, with the name and the places of `plain`."""
    kernel, original, places = parse(text), plain.inlined, list(plain.locations)
    forms = [
        ([param.type for param in each.params], each.grid_rank, each.workgroup, each.checks)
        for each in (kernel, original)
    ]
    located = [(op, op.location.line) for op in kernel.body.walk() if op.location]
    if (
        forms[0] != forms[1]
        or kernel.uses(ops.CALL)
        or not _changes(kernel) <= _changes(original)
        or not all(0 <= number < len(places) for _, number in located)
    ):
        message = printable(f"the optimised form of {original.name} does not fit that kernel")
        raise ArtifactError(Code.INVALID_ARTIFACT, message, "compile and save the program again.")
    for op, number in located:
        op.location = places[number]
    return replace(kernel, name=original.name)


class Optimiser:
    """Only `saved` goes into the artifact's file, so its bytes do not depend on later calls."""

    def __init__(self, is_active: bool) -> None:
        self.is_active = is_active  # If not, it has only what a file gave it.
        self.saved: dict[tuple[str, str], Entry] = {}
        self._done: Lru[tuple[Variant, str], tuple[Entry, Variant]] = Lru(4096)

    def variant(self, variant: Variant, is_gpu: bool, save: bool = False) -> Variant:
        """What to run in its place."""
        kind = _kind(is_gpu)
        if (done := self._done.get((variant, kind))) is None:
            plain = Variant(variant.kernel, frozenset(), {})
            entry = self.saved.get((kind, plain.digest)) or self._entry(plain, kind)
            if entry is None:
                return variant
            better = entry.ir and Variant(_restored(entry.ir, plain), variant.contiguous, {})
            self._done.put((variant, kind), done := (entry, better or variant))
        if save:
            self.saved.setdefault((kind, done[0].digest), done[0])
        return done[1]

    def for_device(self, variant: Variant, has: Capabilities) -> Variant:
        """A rule may bring in an operation or a type that another package's device lacks."""
        better = self.variant(variant, has.is_gpu)
        try:
            if better is not variant:
                check_support(better, "", has, list)
        except (LimitError, UnsupportedError):
            return variant
        return better

    def _entry(self, plain: Variant, kind: str) -> Entry | None:
        if not self.is_active:
            return None
        name, digest = plain.kernel.name, plain.digest

        def build() -> bytes:
            from vyre.optimiser.pipeline import optimised  # Only a miss of the cache needs it.

            # Its kernels run away from the caller's device, trace, profile and trusted code.
            found = Context().run(optimised, plain.inlined, kind)
            text = _stored(found.kernel, plain) if found.kernel else None
            entry = Entry(
                "", kind, digest, found.verdict, text, found.before, found.after, found.rules
            )
            return json.dumps(entry._asdict()).encode()

        try:
            kept = cache.fetch(f"optimised {kind} {digest}", build)
        except DeviceError:
            return Entry(name, kind, digest, Verdict.NO_CPU, None, 0, 0, {})
        fields = json.loads(kept)
        return Entry(**fields | {"name": name, "verdict": Verdict(fields["verdict"])})

    def adopt(self, entries: Iterable[Entry], variants: Iterable[Variant]) -> None:
        """Take a file's entries. Those for `variants` are fitted now, and the rest on use."""
        for entry in entries:
            is_rewritten = entry.verdict is Verdict.REWRITTEN
            need(is_rewritten == (entry.ir is not None), "a verdict does not match its kernel")
            if entry.ir is not None:
                check_collectives(parse(entry.ir))
            self.saved[entry.kind, entry.digest] = entry
        for variant in variants if any(entry.ir for entry in self.saved.values()) else ():
            digest = Variant(variant.kernel, frozenset(), {}).digest
            for is_gpu in (each for each in (False, True) if (_kind(each), digest) in self.saved):
                self.variant(variant, is_gpu)

    def summary(self) -> list[dict[str, Any]]:
        records, hidden = (entry._asdict() for entry in self.saved.values()), ("ir", "digest")
        return [{k: v for k, v in each.items() if k not in hidden} for each in records]

    def lines(self) -> Iterator[str]:
        entries = list(self.saved.values())
        counts = Counter(entry.verdict for entry in entries)
        told = ", ".join(f"{counts[verdict]} {verdict}" for verdict in Verdict if counts[verdict])
        yield f"Optimiser: {told or 'no kernel runs at these sizes'}"
        for entry in entries:
            if entry.verdict is Verdict.REWRITTEN:
                cost = f"cost {entry.after:,}, from {entry.before:,}"
                yield f"  {entry.name}, for {entry.kind}: {cost}"
                yield f"    rules: {', '.join(f'{k} {n}' for k, n in sorted(entry.rules.items()))}"
