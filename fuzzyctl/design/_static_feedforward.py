"""The gains of feedforward, from the commands that hold a plant at rest under each measured disturbance."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.design._parameters import rounded
from fuzzyctl.loop import Feedforward, GainTable, Plant, trim
from fuzzyctl.loop.changed_plant import changed
from fuzzyctl.loop.feedforward import REFERENCE
from fuzzyctl.loop.named_values import value_of
from fuzzyctl.task.problem import Problem

_POINTS = 5  # of a table
_DIGITS = 4
_NEGLIGIBLE = 1e-4  # of a large command
_EVEN = 0.01  # A table whose factors are this near 1 is left out.
_NUDGE = 1e-3  # of a range
_FLAT = 0.1  # of the steepest secant: a slope that cannot serve as the gain


class _Rests:
    """The plant's commands at rest, where the signals differ from their nominal values."""

    def __init__(self, problem: Problem) -> None:
        task = problem.task
        self._problem = problem
        self.ranges = {name: task.disturbances[name].range for name in task.measured}
        self.nominal = {name: float(value_of(problem.plant, name)) for name in task.measured}
        tracked = list(problem.plant.named_channels.tracking(task.track).tracked)
        if task.setpoints and not problem.plant.wrap_periods[tracked].any():
            self.ranges[REFERENCE] = task.setpoints
        self._at = cache(self._resting)

    def _resting(self, values: tuple[tuple[str, float], ...]) -> Plant:
        plant = self._problem.plant
        track = self._problem.task.track
        if not values:
            return plant
        *others, (name, value) = values
        before = self._at(tuple(others))
        return trim(before, output=value, track=track) if name == REFERENCE else changed(before, {name: value}, track)

    def points(self, signal: str) -> Array:
        return np.unique(rounded(np.linspace(*self.ranges[signal], _POINTS), 2 * _DIGITS))

    def secant(self, name: str, ends: Sequence[float], where: Mapping[str, float]) -> Array:
        """The change of each command, for each unit by which a disturbance goes from one value to another."""
        first, last = (self._at((*where.items(), (name, float(end)))).rest_input() for end in ends)
        return (last - first) / (ends[1] - ends[0])

    def from_nominal(self, name: str, value: float) -> Array:
        """The `secant` to some value; at the nominal one, the slope."""
        low, high = self.ranges[name]
        origin = self.nominal[name]
        nudge = _NUDGE * (high - low)
        ends = (origin, value) if abs(value - origin) > nudge else (max(origin - nudge, low), min(origin + nudge, high))
        return self.secant(name, ends, {})

    def swing(self, name: str) -> Array:
        """The most by which a disturbance moves each command."""
        return np.max(
            [np.abs(self.from_nominal(name, end) * (end - self.nominal[name])) for end in self.ranges[name]], axis=0
        )


def _table(signal: str, points: Array, factors: Array) -> list[GainTable]:
    is_uneven = np.abs(factors - 1).max() > _EVEN
    return [GainTable(signal, points.tolist(), rounded(factors, _DIGITS).tolist())] if is_uneven else []


def _terms(rests: _Rests, name: str, others: Sequence[str], commands: Sequence[int]) -> Iterator[Feedforward]:
    origin = rests.nominal[name]
    points = rests.points(name)
    secants = np.array([rests.from_nominal(name, value) for value in points])
    slopes = rests.from_nominal(name, origin)
    for j in commands:
        steepest = secants[np.abs(secants[:, j]).argmax(), j]
        gain = float(rounded(slopes[j] if abs(slopes[j]) > _FLAT * abs(steepest) else steepest, _DIGITS))
        tables = _table(name, points, secants[:, j] / gain)
        ends = origin, float(points[np.abs(secants[:, j] * (points - origin)).argmax()])
        usual = rests.secant(name, ends, {})[j]
        for other in others:
            places = rests.points(other)
            at_ends = np.array([rests.secant(name, ends, {other: place})[j] for place in places[[0, -1]]])
            if _table(other, places[[0, -1]], at_ends / usual):
                tables += _table(
                    other, places, np.array([rests.secant(name, ends, {other: at})[j] for at in places]) / usual
                )
        yield Feedforward(name, gain, origin, tables=tables, command=j)


def static_feedforward(problem: Problem) -> list[Feedforward]:
    """For each measured disturbance, and each command that must change to hold the outputs against it.

    Its gain is scheduled on its own value, on the reference, and on the disturbances that move the commands less. So
    what two of them do together is counted once.
    """
    rests = _Rests(problem)
    swings = {name: rests.swing(name) / problem.scales.commands for name in problem.task.measured}
    others = [signal for signal in rests.ranges if signal not in swings]
    found: list[Feedforward] = []
    for name in sorted(swings, key=lambda name: swings[name].max()):
        if commands := np.flatnonzero(swings[name] > _NEGLIGIBLE).tolist():
            found += _terms(rests, name, others, commands)
        others.append(name)
    return found
