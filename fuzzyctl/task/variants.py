"""The plants that a task must hold for, and the uncertainty that an identified model adds."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError, ImpossibleTaskError
from fuzzyctl.identify import LearntPlant, ProcessModel
from fuzzyctl.loop import LinearPlant, Plant, trim
from fuzzyctl.loop.changed_plant import at_own_rest, changed, is_meant_to_rest, name_of, with_start_kept
from fuzzyctl.loop.contracts import UNLIMITED, hardware_keys, loop_keys, same_period
from fuzzyctl.loop.equilibrium import origin_of
from fuzzyctl.loop.simulation import PlantLike, as_plant
from fuzzyctl.task.specification import NOISY_BAND, Task

MAX_VARIANTS = 256
BETWEEN = 48  # plants drawn between the listed values, for design, and as many others for scoring
_WIDEST_BAND = 0.75  # of the smallest step, for the noise of an identified model
_SETPOINTS = 33  # over their range, unless there are many variants


def _like_the_plant(given: PlantLike, plant: Plant, task: Task, name: str) -> Plant:
    """A listed variant at rest, with the plant's names; and its limits, hardware and start, where it has none."""
    variant = as_plant(given, plant.dt)
    if (variant.n_outputs, variant.n_inputs) != (plant.n_outputs, plant.n_inputs):
        raise FuzzyctlError("each variant must have as many inputs and outputs as the plant.")
    if not same_period(variant.dt, plant.dt):
        raise FuzzyctlError(f"mismatched sample times: {name} has dt = {variant.dt:g} s; give it {plant.dt:g} s.")
    unset = (UNLIMITED, 0.0)
    fields: dict[str, object] = {
        field: getattr(plant, field)
        for field in ("input_limits", "rate_limits", "wrap")
        if getattr(variant, field) in unset and getattr(plant, field) not in unset
    }
    unstated = set(loop_keys(variant)) - hardware_keys(variant).keys()
    fields |= {name: value for name, value in hardware_keys(plant).items() if name in unstated}
    if variant.named_channels != plant.named_channels:
        fields |= {"output_names": plant.named_channels.outputs, "input_names": plant.named_channels.inputs}
    has_start = bool(variant.x0 or variant.u0 or np.any(np.hstack(getattr(variant, "offsets", [0.0]))))
    if isinstance(variant, LinearPlant) and not has_start:  # Its matrices describe deviations, as the plant's do.
        fields["offsets"] = plant.offsets if isinstance(plant, LinearPlant) else (plant.rest_input(), origin_of(plant))
    variant = variant.replace(**fields) if fields else variant
    if task.setpoints or not is_meant_to_rest(plant, task.track):
        return variant
    return at_own_rest(variant, variant if has_start else plant, task.track, name)


class Variants(NamedTuple):
    """The plants of a task, each at rest where its runs start.

    Attributes
    ----------
    plants : the named ones, of which the first is nominal; then some between them, for design and for scoring
    listed : for each named one, which variant it is; 0 is the plant itself
    n_for_design : design sees the first so many plants
    names : for each plant, which variant it is, in words; empty for the plant itself
    """

    plants: list[Plant]
    listed: list[int]
    n_for_design: int
    names: list[str]


def _at_outputs(plant: Plant, outputs: Array, track: Sequence[str]) -> list[Plant]:
    """The plant with its tracked outputs at rest at each value, sought from the nearest rest that is known."""
    first = plant.named_channels.tracking(track).tracked[0]
    known = {origin_of(plant)[first]: plant}
    found = {}
    (start,) = known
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
    return [trim(later, output=origin_of(plant))] if plant.x0 else [later]


def _are_its_own(values: Mapping[str, float], plant: Plant) -> bool:
    return all(np.array_equal(getattr(plant, name, ()), value) for name, value in values.items())


def variants_of(plant: Plant, task: Task) -> Variants:
    """With set-points, each listed variant is named at many of them, and the nominal plant rests in the middle."""
    if len(task.variants) + math.prod(map(len, task.vary.values())) > MAX_VARIANTS:
        raise FuzzyctlError(f"a task has at most {MAX_VARIANTS} variants; list fewer values, or use a sweep.")
    combinations = dict.fromkeys(itertools.product(*task.vary.values()))
    corners = [dict(zip(task.vary, values, strict=True)) for values in combinations]
    varied = with_start_kept if task.setpoints else partial(changed, track=task.track)  # Set-points say where it rests.
    corners = [corner for corner in corners if not _are_its_own(corner, plant)]
    numbered = {f"variant {i}": other for i, other in enumerate(task.variants, 1)}
    later = _later(plant)
    named = [plant, *(_like_the_plant(other, plant, task, name) for name, other in numbered.items())]
    named += [*(varied(plant, corner) for corner in corners), *later]
    names = ["", *numbered, *map(name_of, corners), *(["the model with its longest dead time"] * len(later))]
    rng = np.random.default_rng(0)
    n_between = 2 * BETWEEN if task.vary else 0
    draws = [{k: rng.uniform(min(v), max(v)) for k, v in task.vary.items()} for _ in range(n_between)]
    between = [varied(plant, values) for values in draws]
    if not task.setpoints:
        names += map(name_of, draws)
        return Variants([*named, *between], list(range(len(named))), len(named) + n_between // 2, names)
    half = int(np.clip(MAX_VARIANTS // (2 * len(named)), 2, _SETPOINTS // 2))
    outputs = np.roll(np.linspace(*task.setpoints, 2 * half + 1), -half)
    resting = [moved for variant in named for moved in _at_outputs(variant, outputs, task.track)]
    others = [_at_outputs(other, rng.uniform(*task.setpoints, 1), task.track)[0] for other in between]
    if not task.vary:
        others = _at_outputs(plant, rng.uniform(*task.setpoints, _SETPOINTS // 2), task.track)
    listed = np.repeat(range(len(named)), outputs.size).tolist()
    names = [*(names[variant] for variant in listed), *(map(name_of, draws) if task.vary else [""] * len(others))]
    return Variants([*resting, *others], listed, len(resting) + n_between // 2, names)


def logged_noise(plant: Plant, task: Task) -> float:
    """The deviation of the noise and rounding in an identified model's log, for the noisiest tracked output; or 0.

    Rounding counts as white noise, unless the plant's resolution or the task's timing rounds the readings.
    """
    if not isinstance(plant, LearntPlant) or plant.quality is None or not plant.quality.noise:
        return 0.0
    is_rounded = bool(task.timing and task.timing.quantum) or "resolution" in hardware_keys(plant)
    tracked = plant.named_channels.tracking(task.track).tracked
    return max(plant.quality.deviation(output, rounding=not is_rounded) for output in tracked)


def _tolerance(task: Task, noise: float) -> float:
    """The task's own, or else one that leaves room for the noise."""
    return task.tolerance or min([NOISY_BAND * noise, *(_WIDEST_BAND * smallest for smallest, _ in task.distances)])


def with_doubts(plant: Plant, task: Task) -> Task:
    """The task, with a range of gain that holds an identified model's, and its log's noise unless it states its own."""
    if not isinstance(plant, LearntPlant) or plant.quality is None:
        return task
    low, high = plant.quality.gain
    task = replace(task, gain=(min(task.gain[0], low), max(task.gain[1], high)))
    if task.states_noise or not (noise := logged_noise(plant, task)):
        return task
    return replace(task, noise=noise, tolerance=_tolerance(task, noise))
