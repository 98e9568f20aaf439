"""The points at which a loop must have its margin: over the set-points, variants and gains, and while it slides."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from fuzzyctl.analysis._linearise import Origin
from fuzzyctl.analysis._plant_slopes import LinearisedPlant, linearise_plant, linearise_sliding
from fuzzyctl.analysis._scales import Scales
from fuzzyctl.analysis._task import Task
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import LinearPlant, Plant
from fuzzyctl.loop.internals import output_of


class Point(NamedTuple):
    """A linearised plant, the outputs at which it is, and where in the task that is, in words."""

    plant: LinearisedPlant
    origin: Origin
    where: str = ""


def origin_of(plant: Plant) -> Origin:
    """The outputs at the start."""
    return tuple(output_of(plant, np.ravel(plant.initial_state())).tolist())


def _linearisations(plant: Plant, scales: Scales) -> Iterator[LinearisedPlant]:
    """Friction makes another plant of one that is on the move. Only one that integrates can keep moving."""
    yield (first := linearise_plant(plant))
    if scales.integrates and not scales.coupling and not first.sliding and not isinstance(plant, LinearPlant):
        with suppress(FuzzyctlError):
            yield linearise_sliding(plant)


def points_of(plants: Sequence[Plant], variants: Sequence[int], task: Task, scales: Scales) -> list[Point]:
    """For some plants, each of which is one of the listed `variants` at some set-point."""
    found = []
    for plant, variant in zip(plants, variants, strict=True):
        origin = origin_of(plant)
        level = origin[plant.named_channels.tracking(task.track).tracked[0]]
        for linear in _linearisations(plant, scales):
            for gain in sorted(set(task.gain)):
                where = {
                    f"at an output of {level:.4g}": task.setpoints,
                    f"on variant {variant}": variant,
                    f"at a gain of {gain:g}": task.gain != (1, 1),
                    "while it slides": linear.sliding,
                }
                found.append(
                    Point(linear.times(gain), origin, ", ".join(text for text, holds in where.items() if holds))
                )
    return found
