"""The plants that a task must hold for, and the uncertainty that an identified model adds."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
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
from fuzzyctl.loop.named_values import changeable, held_inputs, holding, unheld, value_of
from fuzzyctl.loop.simulation import PlantLike, as_plant
from fuzzyctl.task.disturbed_plants import places_of, with_disturbances
from fuzzyctl.task.narrowest_band import WIDEST_BAND
from fuzzyctl.task.specification import NOISY_BAND, Task

MAX_VARIANTS = 256
MAX_DISTURBED = 4096  # listed plants, at the corners of the disturbances and between them
DISTURBED = -1
BETWEEN = 48  # plants drawn between the listed values, for design, and as many others for scoring
_SETPOINTS = 33  # over their range, unless there are many variants


def _like_the_plant(given: PlantLike, plant: Plant, task: Task, name: str) -> Plant:
    """A listed variant at rest, with the plant's names; and its limits, hardware and start, where it has none."""
    variant = holding(as_plant(given, plant.dt), held_inputs(plant))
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
    listed : for each named one, which variant it is; 0 is the plant itself, and DISTURBED one at other disturbances
    n_for_design : design sees the first so many plants
    names : for each plant, which variant it is, in words; empty for the plant itself
    sources : for each plant, the listed variant that it is, or that it is at other values
    """

    plants: list[Plant]
    listed: list[int]
    n_for_design: int
    names: list[str]
    sources: list[int]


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
    model = unheld(plant)
    if not isinstance(model, ProcessModel) or model.quality is None or not model.quality.delay:
        return []
    later = plant.replace(delay=plant.delay + model.quality.delay, x0=(), u0=plant.u0 if plant is not model else ())
    return [trim(later, output=origin_of(plant))] if plant.x0 else [later]


def _are_its_own(values: Mapping[str, float], plant: Plant) -> bool:
    return all(
        name in changeable(plant) and np.array_equal(value_of(plant, name), value) for name, value in values.items()
    )


def _listed(plant: Plant, task: Task, varied: Callable[[Plant, Mapping[str, float]], Plant]) -> list[tuple[str, Plant]]:
    """The plant itself and the variants that the task lists, each with its name."""
    if len(task.variants) + math.prod(map(len, task.vary.values())) > MAX_VARIANTS:
        raise FuzzyctlError(f"a task has at most {MAX_VARIANTS} variants; list fewer values, or use a sweep.")
    combinations = dict.fromkeys(itertools.product(*task.vary.values()))
    corners = [dict(zip(task.vary, values, strict=True)) for values in combinations]
    numbered = {f"variant {i}": other for i, other in enumerate(task.variants, 1)}
    return [
        ("", plant),
        *((name, _like_the_plant(other, plant, task, name)) for name, other in numbered.items()),
        *((name_of(corner), varied(plant, corner)) for corner in corners if not _are_its_own(corner, plant)),
        *(("the model with its longest dead time", later) for later in _later(plant)),
    ]


def _levels(task: Task, n_listed: int) -> Array:
    """The set-points at which each listed variant is named: the middle one first, and where a profile begins last."""
    assert task.setpoints
    half = int(np.clip(MAX_VARIANTS // (2 * n_listed), 2, _SETPOINTS // 2))
    levels = np.roll(np.linspace(*task.setpoints, 2 * half + 1), -half)
    return np.append(levels, task.followed.values[0]) if task.followed else levels


def _disturbed(
    names: Sequence[str], resting: Sequence[Sequence[Plant]], levels: Array, task: Task
) -> list[tuple[str, Plant]]:
    """Each listed variant, which is `resting` at each level, at the corners of the disturbances and between them."""
    places = places_of(resting[0], levels, [0, len(levels) - 1] if task.followed else [0], task)
    if len(places) * len(names) > MAX_DISTURBED:
        raise FuzzyctlError(
            f"the variants at every corner of the disturbances make {len(places) * len(names)} plants, and the "
            f"limit is {MAX_DISTURBED}. List fewer, or sweep some as plant.FIELD."
        )
    return [
        (name_of(dict(values), name or "the plant"), changed(own[level], dict(values), task.track))
        for name, own in zip(names, resting, strict=True)
        for level, values in places
    ]


def _at_profile_start(plant: Plant, task: Task) -> Plant:
    if task.followed and len(plant.named_channels.tracking(task.track).tracked) > 1:
        raise FuzzyctlError("a profile is the reference of one output; name that one alone in track.")
    return (
        _at_outputs(plant, task.followed.values[:1], task.track)[0] if task.followed and not task.setpoints else plant
    )


def variants_of(plant: Plant, task: Task) -> Variants:
    """With set-points, each listed variant is named at many of them, and the nominal plant rests in the middle."""
    plant = _at_profile_start(with_disturbances(plant, task), task)
    varied = with_start_kept if task.setpoints else partial(changed, track=task.track)  # Set-points say where it rests.
    names, listed = zip(*_listed(plant, task, varied), strict=True)
    rng = np.random.default_rng(0)
    ranges = {name: (min(values), max(values)) for name, values in task.vary.items()}
    ranges |= {name: how.range for name, how in task.disturbances.items()}
    draws = [{name: rng.uniform(*ends) for name, ends in ranges.items()} for _ in range(2 * BETWEEN if ranges else 0)]
    between = [(name_of(values), varied(plant, values)) for values in draws]
    levels = np.zeros(1)
    resting = [[variant] for variant in listed]
    if task.setpoints:
        levels = _levels(task, len(listed))
        resting = [_at_outputs(variant, levels, task.track) for variant in listed]
        starts = rng.uniform(*task.setpoints, len(between) or _SETPOINTS // 2)
        if task.followed and between:
            starts[:: 2 if len(task.stimuli) > 1 else 1] = levels[-1]
        pairs = zip(between, starts[:, None], strict=False)
        between = [(name, _at_outputs(other, start, task.track)[0]) for (name, other), start in pairs]
        between = between or [("", other) for other in _at_outputs(plant, starts, task.track)]
    named = [(name, variant) for name, own in zip(names, resting, strict=True) for variant in own]
    disturbed = _disturbed(names, resting, levels, task)
    numbers = [*np.repeat(range(len(listed)), levels.size).tolist(), *[DISTURBED] * len(disturbed)]
    all_names, plants = map(list, zip(*named, *disturbed, *between, strict=True))
    sources = [
        own for count in (len(named), len(disturbed)) for own in range(len(listed)) for _ in range(count // len(listed))
    ]
    return Variants(plants, numbers, len(numbers) + len(draws) // 2, all_names, sources + [0] * len(between))


def logged_noise(plant: Plant, task: Task) -> float:
    """The deviation of the noise and rounding in an identified model's log, for the noisiest tracked output; or 0.

    Rounding counts as white noise, unless the plant's resolution or the task's timing rounds the readings.
    """
    plant = unheld(plant)
    if not isinstance(plant, LearntPlant) or plant.quality is None or not plant.quality.noise:
        return 0.0
    is_rounded = bool(task.timing and task.timing.quantum) or "resolution" in hardware_keys(plant)
    tracked = plant.named_channels.tracking(task.track).tracked
    return max(plant.quality.deviation(output, rounding=not is_rounded) for output in tracked)


def _tolerance(task: Task, noise: float) -> float:
    """The task's own, or else one that leaves room for the noise."""
    return task.tolerance or min([NOISY_BAND * noise, *(WIDEST_BAND * smallest for smallest, _ in task.distances)])


def with_doubts(plant: Plant, task: Task) -> Task:
    """The task, with a range of gain that holds an identified model's, and its log's noise unless it states its own."""
    plant = unheld(plant)
    if not isinstance(plant, LearntPlant) or plant.quality is None:
        return task
    low, high = plant.quality.gain
    task = replace(task, gain=(min(task.gain[0], low), max(task.gain[1], high)))
    if task.states_noise or not (noise := logged_noise(plant, task)):
        return task
    return replace(task, noise=noise, tolerance=_tolerance(task, noise))
