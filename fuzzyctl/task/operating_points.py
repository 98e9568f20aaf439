"""The points at which a loop must have its margin: over the set-points or targets, variants and gains, and sliding."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import product
from typing import NamedTuple

import numpy as np

from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import Controller, LinearPlant, Plant, trim
from fuzzyctl.loop.controller_linearisation import Origin
from fuzzyctl.loop.equilibrium import origin_of
from fuzzyctl.loop.named_values import named_values, unheld
from fuzzyctl.loop.plant_linearisation import LinearisedPlant, linearise_plant, linearise_sliding
from fuzzyctl.loop.state_space import blocks
from fuzzyctl.task.cases import Kind
from fuzzyctl.task.effects import relative_gains
from fuzzyctl.task.reach import Reach
from fuzzyctl.task.scales import Scales
from fuzzyctl.task.specification import Task

_OTHER_GAIN = 1.25  # a factor


class Point(NamedTuple):
    """A linearised plant, the outputs at which it is, and where in the task that is, in words."""

    plant: LinearisedPlant
    origin: Origin
    where: str = ""
    measured: Mapping[str, float] = {}  #: the plant's values there, by name
    variant: int = 0

    def origin_for(self, controller: Controller) -> Origin:
        """With the disturbances that a controller measures."""
        return (*self.origin, *(self.measured[name] for name in controller.measured))


def _is_unstable(linear: LinearisedPlant, n_samples: float) -> bool:
    """Whether a mode grows e-fold within a run."""
    poles = np.linalg.eigvals(blocks(linear.system, linear.n_inputs)[0])
    return bool((np.abs(poles) > np.exp(1 / n_samples)).any())


def _linearisations(plant: Plant, task: Task, scales: Scales) -> Iterator[LinearisedPlant]:
    """Friction makes another plant of one that is on the move.

    Only one that integrates can keep moving, and a steady push does not make an unstable one slide, but fall.
    """
    yield (first := linearise_plant(plant))
    may_slide = scales.integrates and not first.sliding and not isinstance(plant, LinearPlant)
    if may_slide and not _is_unstable(first, task.duration / plant.dt):
        with suppress(FuzzyctlError):
            yield linearise_sliding(plant)


def _at_targets(plant: Plant, task: Task, scales: Scales, reach: Reach, variant: int) -> Iterator[Plant]:
    """A nonlinear plant at rest where its longest steps or moves end, if it has quite another gain there."""
    if task.setpoints or isinstance(unheld(plant), LinearPlant):
        return
    tracked = plant.named_channels.tracking(task.track).tracked
    for kind, way, (place, output) in product((Kind.STEP, Kind.MOVE), task.directions, enumerate(tracked)):
        shortest, longest = reach.sizes(task, kind, way, variant, output)
        targets = reach.starts[variant, list(tracked)]
        targets[place] += way * longest
        with suppress(FuzzyctlError):
            if shortest <= longest:
                resting = trim(plant, output=targets, track=task.track)
                gain = relative_gains([plant, resting], tracked, scales.quick[0])[1]
                if not 1 / _OTHER_GAIN <= gain <= _OTHER_GAIN:
                    yield resting


def points_of(
    plants: Sequence[Plant], names: Sequence[str], sources: Sequence[int], task: Task, scales: Scales, reach: Reach
) -> list[Point]:
    """For some plants, each one of the listed variants, its `source`, at some set-point or disturbance.

    They have the fixed delays of the task's timing.
    """
    lag = task.timing.network_delay + task.timing.computation_delay if task.timing else 0.0
    rests = list(enumerate(plants))
    has_other_gains: dict[int, bool] = {}  # The first plant of each source speaks for the rest.
    for variant, (plant, source) in enumerate(zip(plants, sources, strict=False)):
        if has_other_gains.get(source, True):
            targets = list(_at_targets(plant, task, scales, reach, variant))
            has_other_gains.setdefault(source, bool(targets))
            rests += [(variant, own) for own in targets]
    found = []
    for variant, plant in rests:
        origin = origin_of(plant)
        values = named_values(plant)
        level = origin[plant.named_channels.tracking(task.track).tracked[0]]
        for linear in _linearisations(plant, task, scales):
            for gain in sorted(set(task.gain)):
                where = {
                    f"at an output of {level:.4g}": task.setpoints or plant is not plants[variant],
                    f"on {names[variant]}": names[variant],
                    f"at a gain of {gain:g}": task.gain != (1, 1),
                    "while it slides": linear.sliding,
                    "with the timing's fixed delays": lag,
                }
                text = ", ".join(text for text, holds in where.items() if holds)
                found.append(Point(linear.times(gain).delayed(lag, plant.dt), origin, text, values, variant))
    return found
