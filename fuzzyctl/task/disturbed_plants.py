"""The values of the disturbances at which a task's listed plants rest: the corners, and where the loop differs."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from fuzzyctl._checks import choice
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import Plant
from fuzzyctl.loop.changed_plant import changed, with_start_kept
from fuzzyctl.loop.drive import check_disturbance
from fuzzyctl.loop.named_values import changeable, holding, is_number, value_of
from fuzzyctl.loop.plant_linearisation import linearise_plant
from fuzzyctl.task.cases import Range
from fuzzyctl.task.specification import Task

_SAME_SYSTEM = 1e-4  # of each entry
_ALONG_AN_AXIS = 50  # plants, shared among the corners of what else changes the loop
_MOST_POINTS = 25
_WIDE = 3.0  # From this ratio of its ends, points in a range are even in their logarithm.


class Place(NamedTuple):
    """Where a plant rests: at which of the task's set-points, and at which values of the disturbances."""

    level: int
    values: tuple[tuple[str, float], ...]


def with_disturbances(plant: Plant, task: Task) -> Plant:
    """The plant without the inputs that are disturbances. One whose own value is outside its range gets the middle."""
    plant = holding(plant, task.disturbances)
    outside = {}
    for name, how in task.disturbances.items():
        constants = [own for own in changeable(plant) if is_number(value_of(plant, own))]
        if how.changes or how.measured or name not in constants:
            check_disturbance(plant, name)
        choice("disturbance", name, constants)
        if name in task.vary:
            raise FuzzyctlError(f"{name} is in both vary and disturbances; keep one.")
        low, high = how.range
        if not low <= value_of(plant, name) <= high:
            outside[name] = (low + high) / 2
    if not outside:
        return plant
    return with_start_kept(plant, outside) if task.setpoints else changed(plant, outside, task.track)


def spaced(ends: Range, count: int) -> Array:
    """Points from one end of a range to the other."""
    low, high = ends
    return np.geomspace(low, high, count) if high > _WIDE * low > 0 else np.linspace(low, high, count)


def _differ(first: Plant, second: Plant) -> bool:
    """Whether their linearisations do."""
    try:
        one, other = map(linearise_plant, (first, second))
    except FuzzyctlError:
        return False
    if (one.delay, one.system.shape) != (other.delay, other.system.shape):
        return True
    rounding = 1e-7 * np.abs(one.system).max(axis=1, keepdims=True)
    return bool((np.abs(one.system - other.system) > _SAME_SYSTEM * np.abs(one.system) + rounding).any())


def _corners(ranges: Mapping[str, Sequence[float]]) -> list[dict[str, float]]:
    return [dict(zip(ranges, values, strict=True)) for values in product(*ranges.values())]


def _count(n_corners: int) -> int:
    return int(np.clip(_ALONG_AN_AXIS // n_corners, 3, _MOST_POINTS))


def _places(resting: Sequence[Plant], by_height: Sequence[int], kept: Sequence[int], task: Task) -> Iterator[Place]:
    def at(levels: Sequence[int], combinations: Sequence[Mapping[str, float]]) -> Iterator[Place]:
        return (Place(level, tuple(sorted(values.items()))) for level in levels for values in combinations)

    ranges = {name: how.range for name, how in task.disturbances.items()}
    ends = [by_height[0], by_height[-1]]
    yield from at([*kept, *ends], _corners(ranges))
    for name, how in task.disturbances.items():  # From these, the largest change just reaches an end of the range.
        low, high = how.range
        if 0 < (largest := how.largest_change(task.duration)) < high - low:
            yield from at(ends, _corners({name: (low + largest, high - largest)}))
    # A gain schedule must have its margin between the corners too.
    felt = {
        name: own
        for name, own in ranges.items()
        if _differ(*(changed(resting[0], {name: end}, task.track) for end in own))
    }
    feels_setpoint = len(resting) > 1 and _differ(*(resting[level] for level in ends))
    if feels_setpoint and felt:
        count = min(_count(2 ** len(felt)), len(by_height))
        yield from at([by_height[i] for i in np.linspace(0, len(by_height) - 1, count, dtype=int)], _corners(felt))
    for name in (name for name in felt if task.disturbances[name].measured):
        levels = ends if feels_setpoint else [0]
        between = spaced(felt[name], _count(len(levels) * 2 ** (len(felt) - 1)))[1:-1].tolist()
        yield from at(levels, _corners({**felt, name: between}))


def places_of(resting: Sequence[Plant], levels: Array, kept: Sequence[int], task: Task) -> list[Place]:
    """For a plant that is `resting` at each of some set-points. Those `kept` get every corner, as the ends do."""
    return list(dict.fromkeys(_places(resting, np.argsort(levels).tolist(), kept, task))) if task.disturbances else []
