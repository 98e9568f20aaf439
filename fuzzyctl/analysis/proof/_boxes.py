"""Boxes that cover a task's cases, and how they are cut so that the parts cover the whole."""

import math
import operator
from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from fuzzyctl.analysis.proof._forms import GAIN, LOAD, ROUNDING, STEP
from fuzzyctl.analysis.proof._tape import CaseFamily
from fuzzyctl.task import Kind
from fuzzyctl.task.cases import Cases
from fuzzyctl.task.problem import Problem

Ends = tuple[float, float]

_BLAME_SHARE = 0.1  # Errors of products shrink faster with a box than those of kinks, so they count less.
_NARROWEST = 1e-12  # of a parameter's size
_LEANS = (0.3, 2.0)  # A box is leant if that widens it by a share between these,
_WIDEST_LEAN = 0.3  # and by at most this share of its step,
_CUTS_BETWEEN_LEANS = 8  # and it has been cut so often since the last time.


class Region(NamedTuple):
    """Some cases: the (low, high) of the step, the gain and the load, on one of the listed variants."""

    step: Ends
    gain: Ends
    load: Ends
    variant: int


def _middle(ends: Ends) -> float:
    return (ends[0] + ends[1]) / 2


def _widened(ends: Ends, slopes: Sequence[float], others: Sequence[Ends]) -> Ends:
    """The range of a number plus some slopes times others, rounded outwards."""
    parts = [ends, *(sorted(slope * end for end in own) for slope, own in zip(slopes, others, strict=True))]
    slack = ROUNDING * sum(abs(end) for part in parts for end in part) if any(slopes) else 0.0
    return sum(part[0] for part in parts) - slack, sum(part[1] for part in parts) + slack


class Box(NamedTuple):
    """Cases with each parameter between its `ends`.

    A loop's command may reach a limit at the same moment all along a slanted plane, and a box is best cut along that.
    So a box can lean: the step is its first parameter plus `slopes` times the gain and the load. It then holds some
    cases that it need not prove, which are those whose step is outside `steps`.

    Attributes
    ----------
    share : about how much of the task it stands for
    depth, leant_at : how often it has been cut, and how often when it was last leant
    """

    family: CaseFamily
    ends: tuple[Ends, ...]
    steps: Ends
    share: float
    slopes: tuple[float, float] = (0.0, 0.0)
    depth: int = 0
    leant_at: int = -_CUTS_BETWEEN_LEANS

    @property
    def region(self) -> Region:
        low, high = _widened(self.ends[STEP], self.slopes, self.ends[GAIN:])
        steps = max(low, self.steps[0]), min(high, self.steps[1])
        return Region(steps, self.ends[GAIN], self.ends[LOAD], self.family.variant)

    @property
    def centre(self) -> tuple[float, float, float]:
        """A case of the task, at the middle of the box or near it."""
        first, gain, load = map(_middle, self.ends)
        step = first + self.slopes[0] * gain + self.slopes[1] * load
        return min(max(step, self.steps[0]), self.steps[1]), gain, load

    def corner(self) -> "Box":
        """One case by itself. The box must not lean."""
        return self._replace(ends=tuple((high, high) for _, high in self.ends))

    def _leant(self, lean: Sequence[float]) -> "Box | None":
        """A box that holds this one, and across which only the first parameter moves what `lean` measures."""
        if self.family.kind is not Kind.STEP or self.depth < self.leant_at + _CUTS_BETWEEN_LEANS or not lean[STEP]:
            return None
        widths = [high - low for low, high in self.ends]
        growth = (abs(lean[GAIN]) + abs(lean[LOAD])) / abs(lean[STEP])
        if not _LEANS[0] < growth < _LEANS[1] or growth * widths[STEP] > _WIDEST_LEAN * abs(self.centre[STEP]):
            return None
        more = [lean[j] / lean[STEP] * widths[STEP] / widths[j] if widths[j] else 0.0 for j in (GAIN, LOAD)]
        slopes = self.slopes[0] - more[0], self.slopes[1] - more[1]
        change = [old - new for old, new in zip(self.slopes, slopes, strict=True)]
        first = _widened(self.ends[STEP], change, self.ends[GAIN:])
        return self._replace(
            ends=(first, *self.ends[GAIN:]), steps=self.region.step, slopes=slopes, leant_at=self.depth
        )

    def _halves(self, side: int) -> list["Box"]:
        (low, high) = self.ends[side]
        middle = _middle(self.ends[side])
        parts = [(*self.ends[:side], half, *self.ends[side + 1 :]) for half in ((low, middle), (middle, high))]
        halves = [self._replace(ends=ends, depth=self.depth + 1) for ends in parts]
        needed = [half for half in halves if not any(self.slopes) or operator.le(*half.region.step)]
        return [half._replace(share=self.share / len(needed)) for half in needed]

    def parts(self, blame: Sequence[float], lean: Sequence[float]) -> list["Box"] | None:
        """Boxes that together hold its cases, cut across the parameter with most blame. None if it is a point."""
        if leant := self._leant(lean):
            return leant._halves(STEP)
        sizes = [(high - low) / (max(abs(low), abs(high)) or 1.0) for low, high in self.ends]
        weights = [abs(own) + _BLAME_SHARE * other for own, other in zip(lean, blame, strict=True)]
        weights[STEP] += sizes[STEP] ** 2  # Dividing by a wide step blurs the overshoot.
        sides = [side for side, size in enumerate(sizes) if size > _NARROWEST]
        return self._halves(max(sides, key=lambda side: (weights[side], sizes[side]))) if sides else None


def _octaves(sizes: Ends, signs: Sequence[int]) -> Iterator[Ends]:
    edges = np.geomspace(*sizes, max(math.ceil(math.log2(sizes[1] / sizes[0])), 1) + 1).tolist()
    edges[0], edges[-1] = sizes
    for sign, (low, high) in product(signs, pairwise(edges)):
        yield (low, high) if sign > 0 else (-high, -low)


def first_boxes(problem: Problem) -> list[Box]:
    """For each family and sign, the sizes in octaves."""
    task = problem.task
    tracked = problem.channels.tracked
    inputs = range(problem.plant.n_inputs)
    variants = range(problem.n_named)
    found: list[tuple[CaseFamily, tuple[Ends, ...]]] = []
    if task.steps:
        for v, y, u, sign in product(variants, tracked, inputs if task.load else [0], task.directions):
            smallest, largest = map(float, problem.reach.sizes(task, Kind.STEP, sign, v, y))
            octaves = _octaves((smallest, largest), [sign]) if smallest <= largest else ()
            found += [(CaseFamily(v, Kind.STEP, y, u), (own, task.gain, (-task.load, task.load))) for own in octaves]
    if task.upsets:
        upsets = product(variants, inputs, _octaves(task.upsets, (1, -1)))
        found += [(CaseFamily(v, Kind.UPSET, tracked[0], u), ((0.0, 0.0), task.gain, own)) for v, u, own in upsets]
    return [Box(family, ends, ends[STEP], 1 / len(found)) for family, ends in found]


def centres(problem: Problem, boxes: Sequence[Box]) -> Cases:
    """The case at the centre of each box."""
    variant, kind, output, input = np.transpose([box.family for box in boxes])
    step, gain, load = np.transpose([box.centre for box in boxes])
    return problem.cases(kind, variant=variant, output=output, input=input, step=step, gain=gain, load=load)
