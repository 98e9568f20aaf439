"""The plants that a task must hold for."""

import dataclasses
import itertools
import math
from collections.abc import Mapping

import numpy as np

from fuzzyctl._checks import choice
from fuzzyctl.analysis._task import Task
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import Plant, as_plant

MAX_VARIANTS = 256
BETWEEN = 48  # plants drawn between the listed values, for design, and as many others for scoring


def changeable(plant: Plant) -> list[str]:
    """The fields in which a variant may differ."""
    return [field.name for field in dataclasses.fields(plant) if field.init and field.name != "dt"]


def changed(plant: Plant, values: Mapping[str, float]) -> Plant:
    """The plant with other values in some of its fields."""
    names = changeable(plant)
    return plant.replace(**{choice(f"field of {type(plant).__name__},", name, names): v for name, v in values.items()})


def variants_of(plant: Plant, task: Task) -> tuple[list[Plant], int]:
    """The nominal plant and the named variants, and their number; then those between, for design and for scoring."""
    if len(task.variants) + math.prod(map(len, task.vary.values())) > MAX_VARIANTS:
        raise FuzzyctlError(f"a task has at most {MAX_VARIANTS} variants; list fewer values, or use a sweep.")
    corners = [dict(zip(task.vary, values, strict=True)) for values in itertools.product(*task.vary.values())]
    named = [plant, *(as_plant(other, plant.dt) for other in task.variants), *(changed(plant, c) for c in corners if c)]
    named = [other for i, other in enumerate(named) if other not in named[:i]]
    rng = np.random.default_rng(0)
    n_between = 2 * BETWEEN if task.vary else 0
    draws = ({k: rng.uniform(min(v), max(v)) for k, v in task.vary.items()} for _ in range(n_between))
    return [*named, *(changed(plant, values) for values in draws)], len(named)
