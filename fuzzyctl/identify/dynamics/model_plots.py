"""A model's step responses and static curves, by which an engineer knows whether it is the plant."""

from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.identify.dynamics._behaviour import approach, held_at, holds, long_run, middle
from fuzzyctl.identify.dynamics._process_model import ProcessModel
from fuzzyctl.identify.dynamics.learnt_plant import LearntPlant
from fuzzyctl.identify.dynamics.recordings import Recordings

_STEP_FROM = (0.15, 0.45, 0.75)  # as shares of an input's range
_STEP = 0.1  # likewise
_LEVELS = 21
_SETTLED = 0.01  # of a response, or of an output's range
_GROWTHS = 3  # time constants of an unstable pole, that are shown
_DOUBLE_INTEGRATOR_TIME = 20.0  # samples
_LONGEST_RUNAWAY = 20_000  # samples
_SHOWN = 1.4  # times the time in which the responses settle


class ModelPlots(NamedTuple):
    """Of one input, with the others in the middle of the log.

    Attributes
    ----------
    steps : by the level from which it starts, the outputs' change for a unit of input, as (samples, outputs)
    levels, rests : inputs, and the outputs that the model comes to; NaN where it does not come to rest
    seen : the log's own rests, as rows of the input and the outputs; none if there are several inputs
    """

    steps: dict[float, Array]
    levels: Array
    rests: Array
    seen: Array


def _step_response(plant: LearntPlant, recordings: Recordings, start: Array, step: Array) -> Array:
    samples = long_run(recordings)
    inputs = approach(recordings, start)
    held, stepped = (
        plant.from_standstill(np.vstack([inputs, np.tile(level, (samples, 1))]), middle(recordings.y))[-samples:]
        for level in (start, start + step)
    )
    return (stepped - held) / step.sum()


def _running_away(plant: ProcessModel, source: int) -> ModelPlots:
    """The first moments after a step. The plant comes to no rest."""
    paths = [row[source] for row in plant.processes]
    growth = min((path.lags[0] / plant.dt for path in paths if path.unstable), default=_DOUBLE_INTEGRATOR_TIME)
    step = np.ones(plant.dead_samples + int(min(_GROWTHS * growth, _LONGEST_RUNAWAY)) + 5)
    runs = [
        path.response(step, delay, plant.dt) for path, delay in zip(paths, plant.dead_times[:, source], strict=True)
    ]
    nowhere = np.zeros((0, 1 + plant.n_outputs))
    return ModelPlots({0.0: np.column_stack(runs)}, nowhere[:, 0], nowhere[:, 1:], nowhere)


def model_plots(plant: LearntPlant, recordings: Recordings, source: int) -> ModelPlots:
    """Over the range that one input has in the log."""
    if isinstance(plant, ProcessModel) and plant.needs_feedback:
        return _running_away(plant, source)
    low = recordings.u[:, source].min()
    span = np.ptp(recordings.u[:, source])
    own = np.arange(plant.n_inputs) == source

    def at(share: float) -> Array:
        return np.where(own, low + share * span, middle(recordings.u))

    steps = {
        float(low + share * span): _step_response(plant, recordings, at(share), np.where(own, _STEP * span, 0.0))
        for share in _STEP_FROM
    }
    runs = np.array(list(steps.values()))
    is_busy = (np.abs(runs - runs[:, -1:]) > _SETTLED * np.ptp(runs, axis=1, keepdims=True)).any(axis=(0, 2))
    shown = int(_SHOWN * np.flatnonzero(is_busy).max(initial=0)) + 5
    shares = np.linspace(0, 1, _LEVELS)
    spans = np.ptp(recordings.y, axis=0)
    ends = np.array([np.array_split(held_at(plant, recordings, at(share)), 4)[-1] for share in shares])
    is_at_rest = (np.ptp(ends, axis=1) < _SETTLED * spans) & (np.abs(ends[:, -1] - middle(recordings.y)) < 5 * spans)
    rests = [hold for hold in holds(recordings, plant.dead_samples) if hold.is_rest and plant.n_inputs == 1]
    seen = np.reshape([[*hold.u, *hold.y] for hold in rests], (-1, 1 + plant.n_outputs))
    steps = {level: run[:shown] for level, run in steps.items()}
    return ModelPlots(steps, low + shares * span, np.where(is_at_rest, ends[:, -1], np.nan), seen)
