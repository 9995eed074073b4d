"""A set of atoms, and the sieves that find them in a block."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from vyre.runtime.arguments import HostArray
from vyre.scanner.filter import atoms as recording
from vyre.scanner.filter import planes, rarity
from vyre.scanner.filter.atoms import CASE_BIT, Atom
from vyre.scanner.filter.work import Resident, Work

_MAX_PROBED = 64  # The planes are never cheaper for more atoms than this.


@dataclass
class Hits:
    """Rows of a pattern, a first position and a last, in no order. Only a regular expression can
    have a last that is not its first."""

    flat: Any  # It stays on a GPU until the host needs it.

    def __len__(self) -> int:
        return len(self.flat) // 3

    def rows(self) -> HostArray:
        return np.asarray(self.flat).reshape(-1, 3)

    def split(self, pattern: int, has_later: bool) -> tuple[Hits, Hits]:
        """Those of the patterns from this one on, if there are such patterns, and the others."""
        if not has_later:
            return NO_HITS, self
        rows = self.rows()
        is_later = rows[:, 0] >= pattern
        return Hits(rows.compress(is_later, 0).ravel()), Hits(rows.compress(~is_later, 0).ravel())


NO_HITS = Hits(np.empty(0, np.int32))


class Crowded(Exception):
    """A block has more hits than there is room for."""


def reported(work: Work, rows: int) -> Hits:
    """What kernels have reported since `work.clear_hits(rows)`."""
    count = int(work.hits[0])
    if count > rows:
        raise Crowded
    hits = Hits(work.hits[1 : 3 * count + 1]) if count else NO_HITS
    if work.schedule.batch == 1:
        return hits
    found = hits.rows()  # Lanes have left the ends of their batches unused.
    return Hits(found.compress(found[:, 0] >= 0, 0).ravel())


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


class Sieves:
    def __init__(self, atoms: list[Atom]) -> None:
        from vyre.scanner.filter import grams, tiers  # Tables from the cache need neither.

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
        kept = probed + [atom for _, members in hashed for atom in members]
        table, guards, starts = recording.tabulate(kept)
        sieves: list[Any] = list(planes.build(probed, starts[: len(probed)].tolist()))
        starts = starts[len(probed) :]
        for shape, members in hashed:
            own, starts = np.split(starts, [len(members)])
            values = [atom.value for atom in members]
            # Hashing is slow enough to hide the wait for the text, so it goes first.
            sieves.insert(0, grams.build(values, own, shape, fold, rarities))
        self.has_planes = bool(probed)
        self._tables = Resident([table, guards, *sieves])

    def find(self, work: Work, rows: int) -> Hits:
        """Every confirmed atom of the block, if they fit in so many `rows`."""
        records, guards, *sieves = self._tables.on(work.device)
        work.clear_hits(rows)
        for sieve in sieves:
            sieve.run(work, records, guards)
        return reported(work, rows)
