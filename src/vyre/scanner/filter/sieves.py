"""A set of atoms, and the sieves that find them in a block."""

from __future__ import annotations

from itertools import islice
from typing import Any, NamedTuple

import numpy as np

import vyre as vy
from vyre import In, Out, global_id, kernel, u8, u64, unpack
from vyre.library import runs
from vyre.scanner.annotations import HostArray
from vyre.scanner.filter import alphabet, gram_kernels, planes, rarity, teddy
from vyre.scanner.filter import atoms as recording
from vyre.scanner.filter.atoms import CASE_BIT, Atom
from vyre.scanner.filter.table import Table
from vyre.scanner.hits import Hits
from vyre.scanner.schedule import Division

_MAX_PROBED = 64  # The planes are never cheaper for more atoms than this.


@kernel
def _join(text: In[u8], eights: Out[u64]) -> None:
    eights[global_id()] = unpack(u64, text, 8 * global_id())


class Text(NamedTuple):
    """A program's arrays. Piece k is `bytes[bounds[k]:bounds[k + 1]]`."""

    bytes: Any
    bounds: Any
    eights: Any  # For a GPU, the same as whole words of eight bytes.

    @staticmethod
    def of(division: Division, bytes: Any, bounds: Any, eights: Any = None) -> Text:
        if division.is_gpu and eights is None:
            eights = vy.empty(bytes.size // 8, u64)
            _join[eights.size](bytes, eights)
        return Text(bytes, bounds, eights)


class Form(NamedTuple):
    """All that a program knows of some sieves. On a CPU it is only which kinds there are."""

    has_teddy: bool
    has_hashes: bool
    planes: int  # The number of plane sieves, and the most classes that one has.
    classes: int = 0
    has_edges: bool = False
    grams: tuple[tuple[int, int, bool, bool], ...] = ()

    def reduced(self, division: Division) -> Form:
        return self if division.is_gpu else Form(self.has_teddy, self.has_hashes, self.planes > 0)

    def sift(self, division: Division, text: Text, table: Any, hits: Hits) -> None:
        """Steps of a program, which add every confirmed atom of the text."""
        if division.is_gpu:
            from vyre.scanner.filter import gram_gpu, planes_gpu

            for number, form in enumerate(self.grams):
                gram_gpu.sift(text, table, number, form, division.lanes, hits)
            if self.planes:
                planes_gpu.sift(text, table, self, division.lanes, hits)
            return
        # Hashing is slow enough to hide the wait for the text, so it goes first.
        kernels = gram_kernels.sift_grams, teddy.sift_few, planes.sift_planes
        for each, is_used in zip(
            kernels, (self.has_hashes, self.has_teddy, self.planes), strict=True
        ):
            if is_used:
                grid = 32 * runs(text.bytes.size, division.span)
                each[grid](text.bytes, text.bounds, table, division.span, hits)


def _plane_costs(strings: list[Atom], lengths: Any, rarities: Any) -> HostArray:
    """What each of the shortest strings would cost in the planes. Siblings pay only once."""
    costs = np.full(len(strings), np.inf)
    seen: set[int] = set()
    for k in np.argsort(lengths, kind="stable").tolist():
        atom = strings[k].probed or strings[k]
        if id(atom) in seen:
            costs[k] = 0
        elif len(seen) == _MAX_PROBED:
            break
        elif atom.probes:
            own = [rarity.of_class(probe.members) for probe in atom.probes]
            costs[k] = planes.choose_probes(list(atom.probes), own)[1]
        else:
            costs[k] = planes.probe_string(atom, rarities)[1]
        seen.add(id(atom))
    return costs


def build(atoms: list[Atom]) -> tuple[Form, HostArray | None]:
    """The sieves for some atoms, and their table."""
    from vyre.scanner.filter import grams, tiers  # Tables from the cache need neither.

    if not atoms:
        return Form(False, False, 0), None
    strings = [atom for atom in atoms if atom.value]
    probed = [atom for atom in atoms if not atom.value]
    hashed: list[tuple[grams.Shape, list[Atom]]] = []
    if strings:
        fold = CASE_BIT if any(atom.care.strip(b"\xff") for atom in strings) else 0
        values = [atom.value for atom in strings]
        rarities = rarity.of_bytes(np.frombuffer(b"".join(values), np.uint8), fold)
        lengths = np.minimum(list(map(len, values)), tiers.LONGEST)
        costs = _plane_costs(strings, lengths, rarities)
        for tier in tiers.choose(lengths, values, rarities, costs):
            own = np.flatnonzero((lengths >= tier.shortest) & (lengths <= tier.longest))
            members = [strings[k] for k in own.tolist()]
            if tier.shape:
                hashed.append((tier.shape, members))
                continue
            for atom in {id(a.probed or a): a.probed or a for a in members}.values():
                probes = atom.probes or planes.probe_string(atom, rarities)[0]
                probed.append(atom._replace(probes=probes))
    batches = list(planes.batches(probed))
    table = Table(len(hashed) + len(batches))
    kept = [atom for _, members in hashed for atom in members] + probed
    records, addresses, forms = recording.tabulate(table, kept), [], []
    for shape, members in hashed:
        own, records = np.split(records, [len(members)])
        values = [atom.value for atom in members]
        fields, screen_has_tags = grams.build(table, values, own, shape, fold, rarities)
        fields.append(teddy.build(table, members, own.tolist(), rarities) if shape.is_teddy else 0)
        fields.append(alphabet.build(table, values, shape.stride, fold))
        addresses.append(table.add(fields))
        forms.append((shape.gram, shape.stride, shape.beyond > 0, screen_has_tags))
    rest = iter(records.tolist())
    built = [planes.build(table, batch, list(islice(rest, len(batch)))) for batch in batches]
    table.header[:] = len(hashed), len(built), *addresses, *(each[0] for each in built)
    kinds = {shape.is_teddy for shape, _ in hashed}
    classes, edges = (max([each[k] for each in built], default=0) for k in (1, 2))
    form = Form(True in kinds, False in kinds, len(built), classes, edges > 0, tuple(forms))
    return form, table.joined()
