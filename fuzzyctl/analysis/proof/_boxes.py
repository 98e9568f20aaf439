"""Boxes that cover a task's cases, and how they are cut so that the parts cover the whole."""

import math
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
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
_WIDTH_SHARE = 0.02  # of all blame, which goes by width alone, so that no side stays wide for ever
_KINKED = 0.3  # With this share of its blame along one slant, a box is cut along that.
_SLAB_SHARE = 0.5  # Its size then counts so much, since a slab that is thin and wide fits only one of its kinks.
_FITS = 0.45  # It can be if its planes depart from the slant by less than this share of its thickness.
_LEANS = 0.7  # Up to this share it gets new planes,
_WIDEST_LEAN = 0.3  # which widen it by at most this share of its size,
_CUTS_BETWEEN_LEANS = 10  # and only after so many cuts.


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
    def ranges(self) -> dict[str, Ends]:
        """All of those by name."""
        return {"step": self.step, "gain": self.gain, "load": self.load, **self.others}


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


class Box(NamedTuple):
    """Cases whose size lies between two planes, a `floor` and a `ceiling`, and each other number between its `ends`.

    A loop's command may reach a limit at the same moment all along a slanted plane, and a box is best cut along that.
    It may then hold some cases that it need not prove, which are those whose size is outside `sizes`. So does a box
    that reaches beyond the set-points.

    Attributes
    ----------
    share : about how much of the task it stands for
    depth, leant_at : how often it has been cut, and how often when it last got new planes
    """

    family: Family
    floor: Plane
    ceiling: Plane
    ends: tuple[Ends, ...]
    sizes: Ends
    share: float = 1.0
    depth: int = 0
    leant_at: int = -_CUTS_BETWEEN_LEANS

    @classmethod
    def around(cls, family: Family, ranges: Sequence[Ends]) -> "Box":
        """With a range for each number of a case."""
        sizes, *ends = ranges
        floor, ceiling = ((size, *[0.0] * len(ends)) for size in sizes)
        return cls(family, floor, ceiling, tuple(ends), sizes)

    @classmethod
    def at(cls, family: Family, numbers: Iterable[float]) -> "Box":
        """One case by itself."""
        return cls.around(family, [(float(own), float(own)) for own in numbers])

    @property
    def needed_sizes(self) -> Ends:
        """Of the cases that it must prove. They cross if there is none."""
        lows, highs = zip(_span(self.floor, self.ends), _span(self.ceiling, self.ends), strict=True)
        return max(min(lows), self.sizes[0]), min(max(highs), self.sizes[1])

    @property
    def is_needed(self) -> bool:
        """Whether it may hold a case of the task."""
        smallest, largest = self.needed_sizes
        if (start := self.family.moved_from) is None or smallest > largest:
            return smallest <= largest
        low, high = self.family.ranges[start - FIRST_NAMED]
        least, most = _span((0.0, 1.0, 1.0), [self.ends[start - GAIN], (smallest, largest)])
        return least <= high and most >= low

    @property
    def region(self) -> Region:
        family = self.family
        gain, load, *named = self.ends
        step, load, change = family.meaning(self.needed_sizes, load, _NOTHING)
        others = dict(zip(family.names, named, strict=True))
        what = f"{family.kind.name.lower()}s"
        if name := family.stimulus.disturbance:
            others[f"change in {name}"] = change
            what = f"changes in {name}"
        return Region(step, gain, load, int(family.site.variants[0]), others, what, self.share)

    @property
    def centre(self) -> list[float]:
        """The numbers of a case at the middle of the box, or near it."""
        others = [*map(_middle, self.ends)]
        size = (_at(self.floor, others) + _at(self.ceiling, others)) / 2
        return [min(max(size, self.sizes[0]), self.sizes[1]), *others]

    def _needed(self, parts: Sequence["Box"]) -> list["Box"]:
        needed = [part for part in parts if part.is_needed]
        return [part._replace(share=self.share / len(needed), depth=self.depth + 1) for part in needed]

    def _cut_by(self, plane: Plane) -> list["Box"]:
        """Whatever the plane, each size between the floor and the ceiling lies between it and one of those."""
        return self._needed([self._replace(ceiling=plane), self._replace(floor=plane)])

    def _halves(self, side: int) -> list["Box"]:
        if side == SIZE:
            return self._cut_by(tuple(map(_middle, zip(self.floor, self.ceiling, strict=True))))
        place = side - GAIN
        (low, high) = self.ends[place]
        middle = _middle(self.ends[place])
        parts = [(*self.ends[:place], half, *self.ends[place + 1 :]) for half in ((low, middle), (middle, high))]
        return self._needed([self._replace(ends=ends) for ends in parts])

    def _cut_along(self, slant: Mapping[int, float], *, blames_size: bool) -> list["Box"] | None:
        """By the plane through its middle on which what `slant` measures is the same, if that helps."""
        centre = [*map(_middle, self.ends)]
        thickness = _at(self.ceiling, centre) - _at(self.floor, centre)
        plane = [*map(_middle, zip(self.floor, self.ceiling, strict=True))]
        for side in slant.keys() - {SIZE}:
            low, high = self.ends[side - GAIN]
            tilt = slant[side] / slant[SIZE] * thickness / (high - low)
            plane[side] -= tilt
            plane[0] += tilt * centre[side - GAIN]
        spans = [_span(_less(own, tuple(plane)), self.ends) for own in (self.floor, self.ceiling)]
        misfit = max(high - low for low, high in spans) / 2
        if misfit < _FITS * thickness:
            return self._cut_by(tuple(plane)) if blames_size else None
        is_due = self.depth >= self.leant_at + _CUTS_BETWEEN_LEANS
        if not (is_due and misfit < min(_LEANS * thickness, _WIDEST_LEAN * abs(self.centre[SIZE]))):
            return None
        rounding = ROUNDING * max(
            map(abs, _span(tuple(map(abs, plane)), [(0.0, max(map(abs, own))) for own in self.ends]))
        )
        floor = (plane[0] + min(low for low, _ in spans) - rounding, *plane[1:])
        ceiling = (plane[0] + max(high for _, high in spans) + rounding, *plane[1:])
        leant = self._replace(floor=floor, ceiling=ceiling, sizes=self.needed_sizes, leant_at=self.depth)
        return leant._halves(SIZE)

    @property
    def _widths(self) -> dict[int, float]:
        """Of the sides that have one, each as a share of what is typical of it."""
        thickness = max(map(abs, _span(_less(self.ceiling, self.floor), self.ends)))
        found = {SIZE: thickness / max(map(abs, self.sizes))} if self.floor != self.ceiling else {}
        typical = [
            *(max(map(abs, own)) for own in self.ends[: FIRST_NAMED - GAIN]),
            *(b - a for a, b in self.family.ranges),
        ]
        sides = enumerate(zip(self.ends, typical, strict=True), GAIN)
        return found | {side: (high - low) / whole for side, ((low, high), whole) in sides if low < high}

    def parts(self, blame: Sequence[float], slant: Sequence[float]) -> list["Box"] | None:
        """Boxes that together hold its cases, cut across the side with most blame. None if it is a point.

        Both have a number for each side that has a width.
        """
        widths = self._widths
        if not (sides := [side for side, width in widths.items() if width > _NARROWEST]):
            return None
        weights = dict(zip(widths, blame, strict=False))
        slants = dict(zip(widths, slant, strict=False))
        whole = sum(weights.values())
        per_width = _WIDTH_SHARE * (whole or 1.0) / max(widths.values())
        is_kinked = SIZE in sides and slants[SIZE] and sum(map(abs, slants.values())) > _KINKED * whole
        if is_kinked:
            weights[SIZE] *= _SLAB_SHARE
        side = max(sides, key=lambda side: weights[side] + per_width * widths[side])
        return (is_kinked and self._cut_along(slants, blames_size=side == SIZE)) or self._halves(side)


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
        boxes = (Box.around(family, [own, task.gain, loads, *family.ranges]) for own in _first_sizes(problem, family))
        by_family += filter(None, [[box for box in boxes if box.is_needed]])
    return [box._replace(share=1 / len(by_family) / len(boxes)) for boxes in by_family for box in boxes]
