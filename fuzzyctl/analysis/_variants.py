"""The plants that a task must hold for."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fuzzyctl._checks import choice
from fuzzyctl._jit import Array
from fuzzyctl.analysis._task import Task
from fuzzyctl.errors import FuzzyctlError, ImpossibleTaskError
from fuzzyctl.identify import ProcessModel
from fuzzyctl.loop import Plant, trim
from fuzzyctl.loop.internals import as_plant, output_of

MAX_VARIANTS = 256
BETWEEN = 48  # plants drawn between the listed values, for design, and as many others for scoring
_SETPOINTS = 33  # over their range, unless there are many variants


def changeable(plant: Plant) -> list[str]:
    """The fields in which a variant may differ."""
    return [field.name for field in dataclasses.fields(plant) if field.init and field.name != "dt"]


def changed(plant: Plant, values: Mapping[str, float]) -> Plant:
    """The plant with other values in some of its fields."""
    names = changeable(plant)
    return plant.replace(**{choice(f"field of {type(plant).__name__},", name, names): v for name, v in values.items()})


class Variants(NamedTuple):
    """The plants of a task, each at rest where its runs start.

    Attributes
    ----------
    plants : the named ones, of which the first is nominal; then some between them, for design and for scoring
    listed : for each named one, which variant it is; 0 is the plant itself
    n_for_design : design sees the first so many plants
    """

    plants: list[Plant]
    listed: list[int]
    n_for_design: int


def _at_outputs(plant: Plant, outputs: Array, track: Sequence[str]) -> list[Plant]:
    """The plant with its tracked outputs at rest at each value, sought from the nearest rest that is known."""
    first = plant.named_channels.tracking(track).tracked[0]
    known = {float(output_of(plant, np.ravel(plant.initial_state()))[first]): plant}
    found, (start,) = {}, known
    for output in sorted(outputs.tolist(), key=lambda output: abs(output - start)):
        try:
            found[output] = known[output] = trim(
                known[min(known, key=lambda other: abs(other - output))], output=output, track=track
            )
        except FuzzyctlError as error:
            raise ImpossibleTaskError(f"the plant cannot rest at every one of the setpoints: {error}") from None
    return [found[output] for output in outputs.tolist()]


def _later(plant: Plant) -> list[Plant]:
    """An identified model with the longest dead time that its log allows."""
    if not isinstance(plant, ProcessModel) or plant.quality is None or not plant.quality.delay:
        return []
    later = plant.replace(delay=plant.delay + plant.quality.delay, x0=(), u0=())
    return [trim(later, output=output_of(plant, plant.initial_state()))] if plant.x0 else [later]


def variants_of(plant: Plant, task: Task) -> Variants:
    """With set-points, each listed variant is named at many of them, and the nominal plant rests in the middle."""
    if len(task.variants) + math.prod(map(len, task.vary.values())) > MAX_VARIANTS:
        raise FuzzyctlError(f"a task has at most {MAX_VARIANTS} variants; list fewer values, or use a sweep.")
    corners = [dict(zip(task.vary, values, strict=True)) for values in itertools.product(*task.vary.values())]
    named = [plant, *(as_plant(other, plant.dt) for other in task.variants), *(changed(plant, c) for c in corners if c)]
    named += _later(plant)
    named = [other for i, other in enumerate(named) if other not in named[:i]]
    if any((other.n_outputs, other.n_inputs) != (plant.n_outputs, plant.n_inputs) for other in named):
        raise FuzzyctlError("each variant must have as many inputs and outputs as the plant.")
    names = {"output_names": plant.named_channels.outputs, "input_names": plant.named_channels.inputs}
    named = [other if other.named_channels == plant.named_channels else other.replace(**names) for other in named]
    rng = np.random.default_rng(0)
    n_between = 2 * BETWEEN if task.vary else 0
    draws = ({k: rng.uniform(min(v), max(v)) for k, v in task.vary.items()} for _ in range(n_between))
    between = [changed(plant, values) for values in draws]
    if not task.setpoints:
        return Variants([*named, *between], list(range(len(named))), len(named) + n_between // 2)
    half = int(np.clip(MAX_VARIANTS // (2 * len(named)), 2, _SETPOINTS // 2))
    outputs = np.roll(np.linspace(*task.setpoints, 2 * half + 1), -half)
    resting = [moved for variant in named for moved in _at_outputs(variant, outputs, task.track)]
    others = [_at_outputs(other, rng.uniform(*task.setpoints, 1), task.track)[0] for other in between]
    if not task.vary:
        others = _at_outputs(plant, rng.uniform(*task.setpoints, _SETPOINTS // 2), task.track)
    listed = np.repeat(range(len(named)), outputs.size).tolist()
    return Variants([*resting, *others], listed, len(resting) + n_between // 2)
