"""What a task's disturbances and set-points do to its plant: how far they move it, and how they change its gain."""

from collections.abc import Sequence

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import Plant
from fuzzyctl.loop.batch import Loop
from fuzzyctl.loop.changed_plant import changed
from fuzzyctl.loop.engine import Signals
from fuzzyctl.loop.hardware import idealised
from fuzzyctl.loop.named_values import value_of
from fuzzyctl.loop.open_loop import playback
from fuzzyctl.loop.plant_linearisation import linearise_plant
from fuzzyctl.loop.state_space import Response
from fuzzyctl.task.cases import Cases
from fuzzyctl.task.disturbances import DisturbanceChange
from fuzzyctl.task.disturbed_plants import spaced
from fuzzyctl.task.specification import Task

Schedule = tuple[tuple[float, float], ...]  #: pairs (a signal's value, the plant's gain there over its nominal one)

_TRIED_PLANTS = 4
_SHOWS = 1e-9  # of the outputs
_SCHEDULE_POINTS = 9


def _effect(plant: Plant, stimulus: DisturbanceChange, task: Task, n_samples: int) -> Array:
    """How far the largest change has moved any tracked output by each sample, with no control."""
    plant = idealised(plant)
    name = stimulus.disturbance
    start = np.array([value_of(plant, name)])
    change = max((stimulus.within_range(way * stimulus.sizes[1], start) for way in (1, -1)), key=abs)
    cases = Cases.of(n_samples, stimulus, change=[0.0, *change])
    values = start + stimulus.change(cases, np.arange(n_samples) * plant.dt)
    signals = Signals.at_rest(n_samples, plant)._replace(gain=np.ones(2), disturbances=values[..., None])
    holding_still = playback(plant, np.tile(plant.rest_input(), (n_samples, 1)))
    y = Loop(plant, holding_still, disturbances={name: stimulus.how.range}).run(signals).y[0]
    steady, disturbed = y[..., list(plant.named_channels.tracking(task.track).tracked)]
    moved = np.nan_to_num(np.abs(disturbed - steady).max(axis=1), posinf=0.0)
    return np.maximum.accumulate(np.where(moved > _SHOWS * np.abs(steady[0]).max(), moved, 0.0))


def early_errors(plants: Sequence[Plant], task: Task, seconds: float) -> tuple[tuple[str, float], ...]:
    """For each disturbance that changes, the error that it makes within so long of its first showing."""
    dt = plants[0].dt
    window = round(seconds / dt)
    found = []
    for stimulus in task.changes:
        errors = [0.0]
        for place in dict.fromkeys(np.linspace(0, len(plants) - 1, _TRIED_PLANTS, dtype=int).tolist()):
            effect = _effect(plants[place], stimulus, task, 2 * window + 2)
            if not (errors[-1] or effect[-1] or place):  # It may have a long dead time of its own.
                effect = _effect(plants[place], stimulus, task, round(task.duration / dt / 2) + 1)
            errors.append(float(effect[min(int(np.argmax(effect > 0)) + window, effect.size - 1)]))
        found.append((stimulus.disturbance, max(errors)))
    return tuple(found)


def relative_gains(plants: Sequence[Plant], tracked: Sequence[int], seconds: float) -> Array:
    """Each plant's gain over the first's, for a loop that answers in so long; 1 if they have none.

    That of a MIMO plant is the geometric mean of its singular values.
    """
    z = np.exp(1j * plants[0].dt / seconds)
    try:
        responses = [Response(linearise_plant(plant).system, plant.n_inputs).matrices(z)[0] for plant in plants]
    except FuzzyctlError:
        return np.ones(len(plants))
    gains = np.linalg.svd(np.array(responses)[:, list(tracked)], compute_uv=False).prod(axis=1) ** (1 / len(tracked))
    return gains / gains[0]


def measured_schedules(plant: Plant, task: Task, seconds: float) -> tuple[tuple[str, Schedule], ...]:
    """For each measured disturbance, the plant's `relative_gains` over its range."""
    tracked = plant.named_channels.tracking(task.track).tracked
    found = []
    for name in task.measured:
        values = spaced(task.disturbances[name].range, _SCHEDULE_POINTS).tolist()
        plants = [changed(plant, {name: value}, task.track) for value in values]
        gains = relative_gains([plant, *plants], tracked, seconds)[1:]
        found.append((name, tuple(zip(values, gains.tolist(), strict=True))))
    return tuple(found)
