"""Boxes that cover a task's cases, and how they are cut so that the parts cover the whole."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise, product
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from fuzzyctl.analysis.proof._families import CHANGE, FIRST_NAMED, GAIN, LOAD, STEP, Family, Site, families_of
from fuzzyctl.analysis.proof._forms import ROUNDING
from fuzzyctl.task import Kind
from fuzzyctl.task.problem import Problem

Ends = tuple[float, float]

_NOTHING = (0.0, 0.0)
_NARROWEST = 1e-12  # of a number's size
_WIDTH_SHARE = 0.02  # of all blame, which goes by width alone, so that no side stays wide for ever
_LEANS = (0.3, 2.0)  # A box is leant if that widens it by a share between these,
_WIDEST_LEAN = 0.3  # and by at most this share of its step,
_CUTS_BETWEEN_LEANS = 8  # and it has been cut so often since the last time,
_KINKED = 0.5  # and this share of its blame lies along one slant.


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


def _widened(ends: Ends, slopes: Sequence[float], others: Sequence[Ends]) -> Ends:
    """The range of a number plus some slopes times others, rounded outwards."""
    if not any(slopes):
        return ends
    parts = [ends, *(sorted(slope * end for end in own) for slope, own in zip(slopes, others, strict=True))]
    slack = ROUNDING * sum(abs(end) for part in parts for end in part)
    return sum(part[0] for part in parts) - slack, sum(part[1] for part in parts) + slack


class Box(NamedTuple):
    """Cases with each number between its `ends`.

    A loop's command may reach a limit at the same moment all along a slanted plane, and a box is best cut along that.
    So a box can lean: the step is its first number plus `slopes` times the others. It then holds some cases that it
    need not prove, which are those whose step is outside `steps`. So does one that reaches beyond the set-points.

    Attributes
    ----------
    share : about how much of the task it stands for
    depth, leant_at : how often it has been cut, and how often when it was last leant
    """

    family: Family
    ends: tuple[Ends, ...]
    steps: Ends
    slopes: tuple[float, ...]
    share: float = 1.0
    depth: int = 0
    leant_at: int = -_CUTS_BETWEEN_LEANS

    @classmethod
    def around(cls, family: Family, ends: Sequence[Ends]) -> "Box":
        """One that does not lean."""
        return cls(family, tuple(ends), ends[STEP], (0.0,) * len(ends))

    @property
    def step_ends(self) -> Ends:
        """Of the cases that it must prove. They cross if there is none."""
        low, high = _widened(self.ends[STEP], self.slopes, self.ends)
        return max(low, self.steps[0]), min(high, self.steps[1])

    @property
    def is_needed(self) -> bool:
        """Whether it may hold a case of the task."""
        steps = self.step_ends
        if not self.family.stays_within or steps[0] > steps[1]:
            return steps[0] <= steps[1]
        start, moves, (low, high) = self.family.stays_within
        least, most = _widened(self.ends[start], [1.0], [steps if moves == STEP else self.ends[moves]])
        return least <= high and most >= low

    @property
    def region(self) -> Region:
        family = self.family
        others = dict(zip(family.names, self.ends[FIRST_NAMED:], strict=True))
        what = f"{family.kind.name.lower()}s"
        if name := family.stimulus.disturbance:
            others[f"change in {name}"] = self.ends[CHANGE]
            what = f"changes in {name}"
        variant = int(family.site.variants[0])
        return Region(self.step_ends, self.ends[GAIN], self.ends[LOAD], variant, others, what, self.share)

    @property
    def centre(self) -> list[float]:
        """The numbers of a case at the middle of the box, or near it."""
        numbers = [*map(_middle, self.ends)]
        step = numbers[STEP] + sum(slope * number for slope, number in zip(self.slopes, numbers, strict=True))
        return [min(max(step, self.steps[0]), self.steps[1]), *numbers[GAIN:]]

    def _leant(self, blame: Mapping[int, float], slant: Mapping[int, float]) -> "Box | None":
        """A box that holds this one, and across which only the first number moves what `slant` measures."""
        if self.depth < self.leant_at + _CUTS_BETWEEN_LEANS or not slant.get(STEP):
            return None
        widths = [high - low for low, high in self.ends]
        whole = sum(map(abs, slant.values()))
        growth = whole / abs(slant[STEP]) - 1
        if not _LEANS[0] < growth < _LEANS[1] or growth * widths[STEP] > _WIDEST_LEAN * abs(self.centre[STEP]):
            return None
        if whole < _KINKED * sum(blame.values()):
            return None
        slopes = list(self.slopes)
        for side in slant.keys() - {STEP}:
            slopes[side] -= slant[side] / slant[STEP] * widths[STEP] / widths[side]
        change = [old - new for old, new in zip(self.slopes, slopes, strict=True)]
        ends = (_widened(self.ends[STEP], change, self.ends), *self.ends[GAIN:])
        return self._replace(ends=ends, steps=self.step_ends, slopes=tuple(slopes), leant_at=self.depth)

    def _halves(self, side: int) -> list["Box"]:
        (low, high) = self.ends[side]
        middle = _middle(self.ends[side])
        parts = [(*self.ends[:side], half, *self.ends[side + 1 :]) for half in ((low, middle), (middle, high))]
        needed = [half for half in (self._replace(ends=ends) for ends in parts) if half.is_needed]
        return [half._replace(share=self.share / len(needed), depth=self.depth + 1) for half in needed]

    def parts(self, blame: Sequence[float], slant: Sequence[float]) -> list["Box"] | None:
        """Boxes that together hold its cases, cut across the side with most blame. None if it is a point.

        Both have a number for each side that has a width.
        """
        sizes = {i: (high - low) / max(abs(low), abs(high)) for i, (low, high) in enumerate(self.ends) if low < high}
        weights = dict(zip(sizes, blame, strict=False))
        if leant := self._leant(weights, dict(zip(sizes, slant, strict=False))):
            return leant._halves(STEP)
        whole = [self.family.site.ranges.get(name) or self.family.starts[name] for name in self.family.names]
        for side, (low, high) in enumerate(whole, FIRST_NAMED):
            if side in sizes:
                sizes[side] = (self.ends[side][1] - self.ends[side][0]) / (high - low)
        if not (sides := [side for side, size in sizes.items() if size > _NARROWEST]):
            return None
        per_size = _WIDTH_SHARE * (sum(weights.values()) or 1.0) / max(sizes.values())
        return self._halves(max(sides, key=lambda side: weights[side] + per_size * sizes[side]))


def _octaves(sizes: Ends, signs: Sequence[int]) -> Iterator[Ends]:
    edges = np.geomspace(*sizes, max(math.ceil(math.log2(sizes[1] / sizes[0])), 1) + 1).tolist()
    edges[0], edges[-1] = sizes
    for sign, (low, high) in product(signs, pairwise(edges)):
        yield (low, high) if sign > 0 else (-high, -low)


def _first_numbers(problem: Problem, family: Family) -> Iterator[tuple[Ends, ...]]:
    """The step, the gain, the load and the change, with the sizes in octaves."""
    task = problem.task
    loads = (-task.load, task.load)
    if family.kind is Kind.START:
        yield _NOTHING, task.gain, loads, _NOTHING
    elif family.kind is Kind.UPSET:
        for own in _octaves(family.stimulus.sizes, (1, -1)):
            yield _NOTHING, task.gain, *((_NOTHING, own) if family.stimulus.disturbance else (own, _NOTHING))
    for sign in task.directions if family.kind is Kind.STEP else ():
        smallest, largest = problem.reach.sizes(task, Kind.STEP, sign, family.site.variants, family.output)
        if (has_any := smallest <= largest).any():
            sizes = float(smallest[has_any].min()), float(largest[has_any].max())
            yield from ((own, task.gain, loads, _NOTHING) for own in _octaves(sizes, [sign]))


def first_boxes(problem: Problem, sites: Sequence[Site]) -> list[Box]:
    """Each family has the same share of the task."""
    by_family = []
    for family in (family for site in sites for family in families_of(problem, site)):
        named = [*family.site.ranges.values(), *family.starts.values()]
        boxes = (Box.around(family, [*numbers, *named]) for numbers in _first_numbers(problem, family))
        by_family += filter(None, [[box for box in boxes if box.is_needed]])
    return [box._replace(share=1 / len(by_family) / len(boxes)) for boxes in by_family for box in boxes]
