"""Boxes that cover a task's cases, and how they are cut so that the parts cover the whole."""

import math
import operator
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise, product
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from fuzzyctl.analysis.proof._families import FIRST_NAMED, GAIN, SIZE, Family, Site, families_of
from fuzzyctl.analysis.proof._forms import ROUNDING
from fuzzyctl.task import Kind
from fuzzyctl.task.problem import Problem

Ends = tuple[float, float]
Plane = tuple[float, ...]  #: a size, as a constant and a slope for each other number of a case

_NOTHING = (0.0, 0.0)
_NARROWEST = 1e-12  # of a number's size
_WIDTH_SHARE = 0.005  # of all blame, which goes by width alone, so that no side stays wide for ever
_SIZE_WEIGHT = 0.7  # of its blame, since a slab that is thin and wide fits only one of its kinks
_WORTH_LEANING = 0.6  # of the boxes that it would take without
_UNAVOIDABLE = 0.05  # of all blame: what each side is taken to keep, however a box leans
_MOST_THICKENING = 5.0  # What a lean may add to a box's thickness, as a multiple of that,
_WIDEST_LEAN = 0.6  # and as a share of its size.
_CUTS_BETWEEN_LEANS = 2


class Blame(NamedTuple):
    """A side's part in the errors of a box, as in `Forms.causes`. The last two are moments, for a regression."""

    size: float = 0.0
    slant: float = 0.0
    square: float = 0.0


class Region(NamedTuple):
    """Some cases on one of the listed variants: the (low, high) of the step, the gain and the load.

    Attributes
    ----------
    others : the same by name, for the "set-point", the plant's values, the "change in" a disturbance and the starts
    what : the kind of its cases, in words
    share : about how much of the task it stands for
    """

    step: Ends
    gain: Ends
    load: Ends
    variant: int
    others: Mapping[str, Ends] = MappingProxyType({})
    what: str = ""
    share: float = 0.0

    @property
    def mirrored(self) -> "Region":
        """With the opposite steps and loads."""
        return self._replace(step=_opposite(self.step), load=_opposite(self.load))

    @property
    def ranges(self) -> dict[str, Ends]:
        """All of those by name."""
        return {"step": self.step, "gain": self.gain, "load": self.load, **self.others}


def _opposite(ends: Ends) -> Ends:
    return 0.0 - ends[1], 0.0 - ends[0]


def _middle(ends: Ends) -> float:
    return (ends[0] + ends[1]) / 2


def _span(plane: Plane, ends: Sequence[Ends]) -> Ends:
    """The least and the most of a plane over some ranges, rounded outwards."""
    low = high = plane[0]
    slack = 0.0
    for slope, (first, last) in zip(plane[1:], ends, strict=True):
        if slope:
            low += min(slope * first, slope * last)
            high += max(slope * first, slope * last)
            slack += ROUNDING * (abs(plane[0]) + abs(slope) * (abs(first) + abs(last)))
    return low - slack, high + slack


def _at(plane: Plane, point: Sequence[float]) -> float:
    return plane[0] + sum(map(operator.mul, plane[1:], point))


def _less(plane: Plane, other: Plane) -> Plane:
    return tuple(map(operator.sub, plane, other))


def _where_not_negative(plane: Plane, ends: Sequence[Ends]) -> tuple[Ends, ...] | None:
    """Ranges within the given ones that hold each point at which a plane is 0 or more. None if there is no such."""
    bottom, top = _span(plane, ends)
    if top < 0:
        return None
    if bottom >= 0:
        return tuple(ends)
    return tuple(
        (max(low, high - top / slope) if slope > 0 else low, min(high, low - top / slope) if slope < 0 else high)
        for slope, (low, high) in zip(plane[1:], ends, strict=True)
    )


class Box(NamedTuple):
    """Cases whose size is an offset plus some `slopes` times their other numbers, which lie between their `ends`.

    A loop's command may reach a limit at the same moment all along a slanted plane, and a box is best cut along that.
    A box that leans so, or that reaches beyond the set-points, holds some cases that it need not prove.

    Attributes
    ----------
    sizes : the range of sizes of the first box that it is a part of
    floors, ceilings : it need not prove a case whose size is below one of the first, or above one of the second
    share : about how much of the task it stands for
    depth, leant_at : how often it has been cut, and how often when it last got new slopes
    has_mirror : whether it also stands for the cases with the opposite sizes and loads, which are in its share
    """

    family: Family
    offsets: Ends
    slopes: tuple[float, ...]
    ends: tuple[Ends, ...]
    sizes: Ends
    floors: tuple[Plane, ...] = ()
    ceilings: tuple[Plane, ...] = ()
    share: float = 1.0
    depth: int = 0
    leant_at: int = -_CUTS_BETWEEN_LEANS
    has_mirror: bool = False

    @classmethod
    def around(cls, family: Family, ranges: Sequence[Ends]) -> "Box":
        """With a range for each number of a case."""
        sizes, *ends = ranges
        return cls(family, sizes, (0.0,) * len(ends), tuple(ends), sizes)

    @classmethod
    def at(cls, family: Family, numbers: Iterable[float]) -> "Box":
        """One case by itself."""
        return cls.around(family, [(float(own), float(own)) for own in numbers])

    @property
    def _all_floors(self) -> tuple[Plane, ...]:
        return (*self.floors, (self.offsets[0], *self.slopes))

    @property
    def _all_ceilings(self) -> tuple[Plane, ...]:
        return (*self.ceilings, (self.offsets[1], *self.slopes))

    @property
    def needed_sizes(self) -> Ends:
        """Of the cases that it must prove."""
        smallest = max(self.sizes[0], *(_span(plane, self.ends)[0] for plane in self._all_floors))
        return smallest, min(self.sizes[1], *(_span(plane, self.ends)[1] for plane in self._all_ceilings))

    def trimmed(self) -> "Box | None":
        """Without some of the cases that it need not prove. None if it has no others."""
        if not (self.floors or self.ceilings):
            return self
        ends = self.ends
        for floor, ceiling in product(self._all_floors, self._all_ceilings):
            if (narrower := _where_not_negative(_less(ceiling, floor), ends)) is None:
                return None
            ends = narrower
        middle = (0.0, *self.slopes)
        below, above = ({own: _span(_less(own, middle), ends) for own in side} for side in (self.floors, self.ceilings))
        low = max([self.offsets[0], *(least for least, _ in below.values())])
        high = min([self.offsets[1], *(most for _, most in above.values())])
        floors = tuple(plane for plane, (_, most) in below.items() if most > low)
        ceilings = tuple(plane for plane, (least, _) in above.items() if least < high)
        return self._replace(offsets=(low, high), ends=ends, floors=floors, ceilings=ceilings) if low <= high else None

    @property
    def regions(self) -> list[Region]:
        """Its own, and its mirror image if it stands for that too."""
        family = self.family
        gain, load, *named = self.ends
        step, load, change = family.meaning(self.needed_sizes, load, _NOTHING)
        others = dict(zip(family.names, named, strict=True))
        what = f"{family.kind.name.lower()}s"
        if name := family.stimulus.disturbance:
            others[f"change in {name}"] = change
            what = f"changes in {name}"
        own = Region(step, gain, load, int(family.site.variants[0]), others, what, self.share / (1 + self.has_mirror))
        return [own, own.mirrored] if self.has_mirror else [own]

    @property
    def centre(self) -> list[float]:
        """The numbers of a case at the middle of the box, or near it."""
        others = [*map(_middle, self.ends)]
        size = _at((_middle(self.offsets), *self.slopes), others)
        return [min(max(size, self.sizes[0]), self.sizes[1]), *others]

    def _halves(self, side: int) -> list["Box"]:
        ranges = [self.offsets, *self.ends]
        low, high = ranges[side]
        middle = _middle(ranges[side])
        needed: list[Box] = []
        for half in ((low, middle), (middle, high)):
            ranges[side] = half
            needed += filter(None, [self._replace(offsets=ranges[SIZE], ends=tuple(ranges[GAIN:])).trimmed()])
        return [part._replace(share=self.share / len(needed), depth=self.depth + 1) for part in needed]

    def _leant(self, tilts: Mapping[int, float]) -> "Box":
        """One that holds it, and that along each of some sides falls by so many times its thickness more."""
        slopes = list(self.slopes)
        for side, tilt in tilts.items():
            low, high = self.ends[side - GAIN]
            slopes[side - GAIN] -= tilt * (self.offsets[1] - self.offsets[0]) / (high - low)
        floors = self._all_floors
        ceilings = self._all_ceilings
        low = _span(_less(floors[-1], (0.0, *slopes)), self.ends)[0]
        high = _span(_less(ceilings[-1], (0.0, *slopes)), self.ends)[1]
        return self._replace(
            offsets=(low, high), slopes=tuple(slopes), floors=floors, ceilings=ceilings, leant_at=self.depth
        )

    @property
    def _widths(self) -> dict[int, float]:
        """Of the sides that have one, each as a share of what is typical of it."""
        typical = [
            *(max(map(abs, own)) for own in (self.sizes, *self.ends[: FIRST_NAMED - GAIN])),
            *(b - a for a, b in self.family.ranges),
        ]
        sides = enumerate(zip((self.offsets, *self.ends), typical, strict=True))
        return {side: (high - low) / whole for side, ((low, high), whole) in sides if low < high}

    def _best_lean(self, blames: Mapping[int, Blame]) -> tuple["Box", dict[int, float]]:
        """It leans as its errors do, if that spares enough cuts of its other sides. Returns each side's blame then."""
        weights = {side: own.size for side, own in blames.items()}
        if not (SIZE in blames and blames[SIZE].slant > 0 and self.depth >= self.leant_at + _CUTS_BETWEEN_LEANS):
            return self, weights
        tilts = {side: own.slant / blames[SIZE].slant for side, own in blames.items() if side != SIZE and own.square}
        wanted = sum(map(abs, tilts.values()))
        allowed = min(_MOST_THICKENING, _WIDEST_LEAN * abs(self.centre[SIZE]) / (self.offsets[1] - self.offsets[0]))
        share = min(allowed / wanted, 1.0) if wanted else 0.0
        left = {}
        for side, tilt in tilts.items():
            explained = share * (2 - share) * tilt * blames[side].slant / blames[side].square
            left[side] = weights[side] * math.sqrt(max(1 - explained, 0.0))
        kept = _UNAVOIDABLE * sum(weights.values())
        if not math.prod((left[side] + kept) / (weights[side] + kept) for side in left) < _WORTH_LEANING:
            return self, weights
        leant = self._leant({side: share * tilt for side, tilt in tilts.items()})
        return leant, weights | left | {SIZE: weights[SIZE] * (1 + share * wanted)}

    def parts(self, blames: Sequence[Blame]) -> list["Box"] | None:
        """Boxes that together hold the cases that it must prove, cut across the side with most blame.

        There is a blame for each side that has a width. None if it is a point.
        """
        widths = self._widths
        own = {side: blame for side, blame in zip(widths, blames, strict=False) if widths[side] > _NARROWEST}
        if not own:
            return None
        box, weights = self._best_lean(own)
        per_width = _WIDTH_SHARE * (sum(weights.values()) or 1.0) / max(widths.values())
        if SIZE in weights:
            weights[SIZE] *= _SIZE_WEIGHT
        return box._halves(max(weights, key=lambda side: weights[side] + per_width * widths[side]))


def _first_box(family: Family, ranges: Sequence[Ends]) -> Box | None:
    """It need not prove a step or a change that ends outside the range that it starts in."""
    box = Box.around(family, ranges)
    if (start := family.moved_from) is None:
        return box
    slopes = [-float(side == start) for side in range(GAIN, len(ranges))]
    floor, ceiling = ((end, *slopes) for end in ranges[start])
    return box._replace(floors=(floor,), ceilings=(ceiling,)).trimmed()


def _octaves(sizes: Ends, signs: Sequence[int]) -> Iterator[Ends]:
    edges = np.geomspace(*sizes, max(math.ceil(math.log2(sizes[1] / sizes[0])), 1) + 1).tolist()
    edges[0], edges[-1] = sizes
    for sign, (low, high) in product(signs, pairwise(edges)):
        yield (low, high) if sign > 0 else (-high, -low)


def _first_sizes(problem: Problem, family: Family) -> Iterator[Ends]:
    task = problem.task
    if family.kind is Kind.START:
        yield _NOTHING
    elif family.kind is Kind.UPSET:
        yield from _octaves(family.stimulus.sizes, (1, -1))
    for sign in task.directions if family.kind is Kind.STEP else ():
        smallest, largest = problem.reach.sizes(task, Kind.STEP, sign, family.site.variants, family.output)
        if (has_any := smallest <= largest).any():
            yield from _octaves((float(smallest[has_any].min()), float(largest[has_any].max())), [sign])


def first_boxes(problem: Problem, sites: Sequence[Site]) -> list[Box]:
    """Each family has the same share of the task."""
    task = problem.task
    by_family: list[list[Box]] = []
    for family in (family for site in sites for family in families_of(problem, site)):
        loads = _NOTHING if family.kind is Kind.UPSET else (-task.load, task.load)
        boxes = (_first_box(family, [own, task.gain, loads, *family.ranges]) for own in _first_sizes(problem, family))
        by_family += filter(None, [[box for box in boxes if box]])
    return [box._replace(share=1 / len(by_family) / len(boxes)) for boxes in by_family for box in boxes]


def without_mirror_images(boxes: Sequence[Box], symmetric: Collection[Family]) -> list[Box]:
    """In a symmetric family, one of the `first_boxes` also stands for that with the opposite sizes, if there is one."""
    whole = {(box.family, box.sizes) for box in boxes if box.family in symmetric and not (box.floors or box.ceilings)}
    kept = []
    for box in boxes:
        if not {(box.family, box.sizes), (box.family, _opposite(box.sizes))} <= whole:
            kept.append(box)
        elif box.sizes[0] > 0:
            kept.append(box._replace(share=2 * box.share, has_mirror=True))
    return kept
