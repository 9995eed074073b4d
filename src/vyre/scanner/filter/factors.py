"""Choose the atoms of a regular expression: every match holds at least one of them.

A chain offers runs of classes at fixed distances. A narrow part of a run can be spelled out as
strings, for the gram sieves, and any part can be probed in the planes. Where neither is rare, one
of the pattern's choices is opened, and each alternative gets a chain and atoms of its own.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache, reduce
from itertools import islice, product
from operator import or_
from typing import NamedTuple

from vyre.scanner.filter import rarity
from vyre.scanner.filter.atoms import CASE_BIT, Atom, Probe
from vyre.scanner.filter.chains import Chain, Step, alternatives, by_width, chain_of, items_of
from vyre.scanner.filter.guards import Guard, guard_of
from vyre.scanner.filter.planes import MAX_OFFSET, choose_probes
from vyre.scanner.tree import Bytes, Node, span

_MAX_TAKEN = 40  # Bytes of one repeat that join a run.
_MAX_STRING = 32
_MAX_SPELLINGS = 48
_MAX_CHAINS = 64
_MAX_OPENED, _EFFORT = 8, 200  # The choices to try in one chain, and those times its items.
_MAX_PROBED = 4  # The runs of one chain to try in the planes.
_MAX_DEPTH = 4
_GRAM, _MAX_SHARING, _COMMON_RARITY = 3, 8, 0.5
_BREAKS = 1 << ord(" ") | 1 << ord("\n")
_PRINTED = span(32, 126) | _BREAKS
_MATCHER_COST = 3.0
_ENTRY_COST = 1e-3
_GOOD_ENOUGH = 0.015
_SPLITTING_COST = 0.5


class Factor(NamedTuple):
    atoms: list[Atom]
    # A match has from `nearest` to `reach` bytes in front of its atom. All are in `alphabet`,
    # except for at most `strays`.
    nearest: int
    reach: int | None
    alphabet: int
    strays: int


class _Run(NamedTuple):
    """Classes at fixed distances, and the steps of the chain on each side of them."""

    chain: Chain
    head: list[Step]
    classes: list[int]
    tail: list[Step]

    def before(self, offset: int) -> list[Step]:
        return [*self.head, *map(Step, self.classes[:offset])]

    def guards(self, start: int, end: int) -> tuple[Guard, Guard]:
        after = [*map(Step, self.classes[end : end + 32]), *self.tail]
        return (
            guard_of(after, self.chain.after),
            guard_of(self.before(start)[::-1], self.chain.before),
        )


class _Option(NamedTuple):
    """Where a chain's atom could lie: as strings of `length`, or else as `probes`."""

    shared: float  # The cost of a sieve's pass, which other atoms can share.
    own: float
    run: _Run
    start: int
    length: int = 0
    probes: tuple[Probe, ...] = ()


def _cost(options: list[_Option]) -> float:
    return max(option.shared for option in options) + sum(option.own for option in options)


def _runs(chain: Chain) -> Iterator[_Run]:
    head: list[Step] = []
    classes: list[int] = []
    for k, step in enumerate(chain.steps):
        taken = min(step.low, _MAX_TAKEN)
        classes += [step.members] * taken
        if step.high != taken:
            rest = step.without(taken)
            if classes:
                yield _Run(chain, head, classes, [rest, *chain.steps[k + 1 :]])
            head, classes = [*chain.steps[:k], rest], [step.members] * taken
    if classes:
        yield _Run(chain, head, classes, [])


@lru_cache(maxsize=4096)
def _spellings(members: int) -> list[tuple[int, int]]:
    """A value and a mask of cared-for bits, for each byte or pair of cases in a class."""
    paired = {b: bool(members >> (b ^ CASE_BIT) & 1) for b in range(256) if members >> b & 1}
    return sorted({(b | CASE_BIT, ~CASE_BIT & 255) if paired[b] else (b, 255) for b in paired})


def _union(steps: Iterable[Step]) -> int:
    return reduce(or_, (step.members for step in steps), 0)


def _reach_cost(run: _Run) -> float:
    """Windows are longer, and a block's end needs one, if the atom can lie far into its match."""
    cost = sum(min(step.high or 0, 1000) for step in run.head) * 1e-6
    endless = _union(step for step in run.head if step.high is None)
    if endless & _PRINTED == _PRINTED:
        return cost + _MATCHER_COST
    return cost + (0.05 if endless & _BREAKS == _BREAKS else 0.002 if endless else 0)


def _grams(string: bytes) -> list[bytes]:
    string = string.lower()
    return [string[k : k + _GRAM] for k in range(len(string) - _GRAM + 1)]


def _as_strings(run: _Run, common: set[bytes]) -> _Option | None:
    classes, best, least = run.classes, None, math.inf
    counts = [len(_spellings(members)) for members in classes]
    rarities = [rarity.of_class(members) for members in classes]
    if common:
        spelling = bytes(_spellings(members)[0][0] if members else 0 for members in classes)
        for k, gram in enumerate(_grams(spelling)):
            if gram in common:
                rarities[k : k + _GRAM] = [_COMMON_RARITY] * _GRAM
    for start in range(len(classes)):
        strings, bits = 1, 0.0
        for k in range(start, min(start + _MAX_STRING, len(classes))):
            strings *= counts[k]
            if strings > _MAX_SPELLINGS:
                break
            bits += rarities[k] / (3 if k > start and classes[k] == classes[k - 1] else 1)
            length = k + 1 - start
            shared = 0.35 / length**2
            own = rarity.CANDIDATE_COST * 2**-bits + strings * _ENTRY_COST
            if shared + own < least:
                best, least = (shared, own, start, length), shared + own
        if least < _GOOD_ENOUGH / 10:
            break
    return best and _Option(best[0], best[1] + _reach_cost(run), run, *best[2:])


def _as_probes(run: _Run, near: int = 0) -> _Option:
    start = max(near - MAX_OFFSET // 2, 0)
    offered = [Probe(*pair) for pair in enumerate(run.classes[start : start + MAX_OFFSET])]
    if not run.tail and start + len(offered) == len(run.classes):
        offered.append(Probe(len(offered), run.chain.after, True))
    if not run.head and start == 0:
        offered.append(Probe(-1, run.chain.before, True))
    probes, cost = choose_probes(offered, [rarity.of_class(probe.members) for probe in offered])
    return _Option(0, cost + _reach_cost(run), run, start, probes=probes)


def _best_option(items: list[Node], common: set[bytes]) -> _Option:
    runs = list(_runs(chain_of(items)))
    options = [option for run in runs if (option := _as_strings(run, common))]
    if min((o.shared + o.own for o in options), default=1) > rarity.PLANE_COST + rarity.MARKS_COST:
        runs.sort(key=lambda run: -sum(map(rarity.of_class, run.classes)))
        options += map(_as_probes, runs[:_MAX_PROBED])
    return min(options, key=lambda option: option.shared + option.own)


def _openings(items: list[Node], most: float) -> Iterator[list[list[Node]]]:
    """For each choice that could sharpen the chain: the items, with each alternative in turn."""
    for k, item in enumerate(items):
        parts = alternatives(item)
        is_class = any(isinstance(p, Bytes) and p.members.bit_count() > 8 for p in parts)
        if 0 < len(parts) <= most and (len(items) == 1 or not is_class):
            yield [items_of(*items[:k], part, *items[k + 1 :]) for part in parts]


def _search(
    items: list[Node], here: _Option, common: set[bytes], chains: int, depth: int
) -> list[_Option]:
    if depth == _MAX_DEPTH or _cost([here]) <= _GOOD_ENOUGH:
        return [here]
    # The first choice may be of any size: it is often a list of words.
    openings = _openings(items, chains if depth else math.inf)
    openings = islice(openings, min(max(_EFFORT // len(items), 1), _MAX_OPENED))
    tried = [(variants, [_best_option(v, common) for v in variants]) for variants in openings]
    if not tried:
        return [here]
    variants, options = min(tried, key=lambda pair: _cost(pair[1]))
    each = max(chains // len(variants), 0 if depth else 4)
    found = [
        o
        for pair in zip(variants, options, strict=True)
        for o in _search(*pair, common, each, depth + 1)
    ]
    return found if _cost(found) < _cost([here]) else [here]


def _atoms(pattern: int, option: _Option, probed: _Option) -> list[Atom]:
    wide = Atom(pattern, b"", b"", *probed.run.guards(probed.start, probed.start), probed.probes)
    if not option.length:
        return [wide]
    end = option.start + option.length
    ahead, behind = option.run.guards(option.start, end)
    strings = product(*map(_spellings, option.run.classes[option.start : end]))
    halves = (map(bytes, zip(*string, strict=True)) for string in strings)
    return [Atom(pattern, value, care, ahead, behind, (), wide) for value, care in halves]


def _options(whole: list[Node], common: set[bytes]) -> list[_Option]:
    def search(items: list[Node]) -> list[_Option]:
        return _search(items, _best_option(items, common), common, _MAX_CHAINS, 0)

    options = search(whole)
    # A class whose characters differ in length breaks a run. The matches in ASCII then get atoms
    # of their own, and any byte that begins a longer character calls the matcher for the rest.
    if _cost(options) > 8 * _SPLITTING_COST and (halves := by_width(whole)):
        narrow, wide = map(search, halves)
        if 2 * (_cost(narrow) + _SPLITTING_COST) < _cost(options):
            return narrow + wide
    return options


def _factor(tree: Node, pattern: int, common: set[bytes]) -> Factor:
    atoms: list[Atom] = []
    fronts: list[list[Step]] = []
    for option in _options(items_of(tree), common):
        probed = _as_probes(option.run, option.start) if option.length else option
        atoms += _atoms(pattern, option, probed)
        fronts += [[*o.run.chain.lead, *o.run.before(o.start)] for o in (option, probed)]
    nearest = min(sum(step.low for step in steps) for steps in fronts)
    every = [step for steps in fronts for step in steps]
    if all(step.high is not None for step in every):
        reach = max(sum(step.high or 0 for step in steps) for steps in fronts)
        return Factor(atoms, nearest, reach, _union(every), 0)
    # In `GET [^ ]*`, the one space must not let a window run back over all the others.
    alphabet = _union(step for step in every if step.high is None)
    strays = max(sum(s.high or 0 for s in steps if s.members & ~alphabet) for steps in fronts)
    return Factor(atoms, nearest, None, alphabet, strays)


def choose(trees: list[Node]) -> list[Factor]:
    """An atom that many patterns have, such as `User-Agent: `, would call on all their guards. It
    is likely to be common in the text too, so those patterns choose again."""
    common: set[bytes] = set()
    factors = [_factor(tree, k, common) for k, tree in enumerate(trees)]
    for _ in range(2):
        owned = [{atom.value for atom in factor.atoms} for factor in factors]
        counts = Counter(value for values in owned for value in values)
        shared = {
            v for v, n in counts.items() if n > _MAX_SHARING and not common.issuperset(_grams(v))
        }
        common.update(gram for value in shared for gram in _grams(value))
        for k, values in enumerate(owned):
            if values & shared:
                factors[k] = _factor(trees[k], k, common)
    return factors
