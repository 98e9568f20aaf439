"""Model validation: a model's error on its log, how far its gain may be off, and its faults."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.identify.dynamics._behaviour import behaviour_faults, unfinished
from fuzzyctl.identify.dynamics._feedback import from_outside, instruments, outside_moves
from fuzzyctl.identify.dynamics._process_model import ProcessModel
from fuzzyctl.identify.dynamics._process_search import CONFIDENCE, ProcessEstimate
from fuzzyctl.identify.dynamics.learnt_plant import LearntPlant, Quality
from fuzzyctl.identify.dynamics.recordings import BLOCKS, Recordings, ranges
from fuzzyctl.identify.dynamics.residuals import (
    effective_sample_size,
    filtered,
    noise_order,
    normalised_rmse,
    sensors,
    unexplained,
    whitening_filter,
)

_LOOP_ROWS = 20_000
_FRESH_STARTS = 6
_FRESH_ROWS = 20
_STRETCH_ROWS = 5000  # at most, by averaging
_MOST_FACTOR = 2.0  # A model whose gain may be off by more, either way, fails.
_MOST_RATIO = 3.0  # So does one whose gain surely varies by more.
_WIDEST_FACTOR = 4.0
_FEW_SAMPLES = 3
_KNOWN_GAIN = 0.03  # Many moves may fix a gain so closely, though none is held until the output rests.
_TELLING_DELAY = 0.1  # of the dead time and a sample: a smaller uncertainty of it is no other plant
# Of the output's spread. A stretch in which the model moves less says nothing of its gain; or too little to fail it.
_TELLING = 0.05
_DECISIVE = 0.2


def free_runs(plant: LearntPlant, recordings: Recordings) -> list[Array]:
    """Over each recording that the model was fitted to. One that needs feedback is kept near by an observer."""
    return [plant.fitted_run(part.u, part.y) for part in recordings.parts]


def free_run_error(recordings: Recordings, runs: Sequence[Array]) -> float:
    """As a share of the spread of the worst output, less its noise."""
    return normalised_rmse(np.vstack(runs) - recordings.y, recordings.y, recordings.missing)


def _as_observed(
    plant: LearntPlant, recordings: Recordings, runs: Sequence[Array]
) -> tuple[Recordings, Sequence[Array]]:
    """An observer's errors are a free run's through a filter. These are the outputs and the free runs through it."""
    if not (isinstance(plant, ProcessModel) and plant.needs_feedback):
        return recordings, runs
    parts = []
    for part in recordings.parts:
        outputs = [own.stabilised(y) for own, y in zip(plant.observers(part.u), part.y.T, strict=True)]
        parts.append(part._replace(y=np.column_stack(outputs), r=np.cumsum(outside_moves(part), axis=0)))
    filtered_runs = [new.y - old.y + run for new, old, run in zip(parts, recordings.parts, runs, strict=True)]
    return replace(recordings, parts=parts), filtered_runs


def loop_error(plant: LearntPlant, recordings: Recordings) -> float:
    """The `error_in_loop` of a model on any log of a closed loop."""
    return error_in_loop(*_as_observed(plant, recordings, free_runs(plant, recordings)))


def error_in_loop(recordings: Recordings, runs: Sequence[Array]) -> float:
    """The share of the answer to outside moves that a model misses, beyond chance. Disturbances do not count."""
    missed, answer = np.zeros((2, len(recordings.output_names)))
    for whole, run in zip(recordings.parts, runs, strict=True):
        part = whole.cut(0, _LOOP_ROWS)
        order = noise_order(len(part.y))
        basis = instruments(outside_moves(part), order)
        for i, (y, errors) in enumerate(zip(part.y.T, (part.y - run[:_LOOP_ROWS]).T, strict=True)):
            errors = errors - errors.mean()
            white, output = filtered(np.array([errors, y - y.mean()]), whitening_filter([errors], order))
            chance = white.var() * (len(basis) + CONFIDENCE * math.sqrt(2 * len(basis)))
            missed[i] += np.sum((basis @ white) ** 2) - chance
            answer[i] += np.sum((basis @ output) ** 2)
    return float(np.sqrt(np.max(np.maximum(missed, 0) / (answer + 1e-300))))


def misses_outside_moves(recordings: Recordings, runs: Sequence[Array]) -> float:
    """The RMS error that follows moves from outside, over the output that does. It is 1 for a controller's inverse."""
    missed = answer = np.zeros(len(recordings.output_names))
    for whole, run in zip(recordings.parts, runs, strict=True):
        part = whole.cut(0, _LOOP_ROWS)
        errors, y = np.split(from_outside(part, np.hstack([part.y - run[:_LOOP_ROWS], part.y])), 2)
        missed = missed + errors
        answer = answer + y
    return float(np.sqrt(np.max(missed / (answer + 1e-300))))


def error_anew(plant: LearntPlant, recordings: Recordings) -> float:
    """Of runs that start afresh within the log, over the outputs' spread. A fit may suit its own start alone."""
    squares = []
    for part in recordings.parts:
        length = min(len(part.y) // 3, _LOOP_ROWS)
        first = min(_FRESH_ROWS + plant.dead_samples, length // 2)
        for start in np.linspace(0, len(part.y) - length, _FRESH_STARTS).astype(int)[1:].tolist():
            u, y, *_ = part.cut(start, start + length)
            squares.append(np.mean((plant.run(u, y[:first]) - y)[first:] ** 2, axis=0))
    return float(np.nan_to_num(np.sqrt(np.mean(squares / recordings.y.var(axis=0))), nan=np.inf))


def _stretches(recordings: Recordings, runs: Sequence[Array], in_loop: bool) -> Iterator[tuple[Array, float]]:
    """Each output and its run, as two rows, over each eighth of the log; and the spread of the whole run.

    In a loop both are filtered until their difference is white. They are then parted by the output's level too.
    """
    for part, run in zip(recordings.parts, runs, strict=True):
        count = max(round(BLOCKS * len(part.y) / len(recordings.y)), 1)
        factor = 1 + len(part.y) // (count * _STRETCH_ROWS)
        for pair in np.stack([part.y.T, run.T], axis=1):
            pair = pair[:, : len(part.y) // factor * factor].reshape(2, -1, factor).mean(axis=2)
            stretches = []
            if in_loop:
                errors = pair[0] - pair[1]
                order = noise_order(pair.shape[1])
                by_level = np.argsort(pair[0, order - 1 : -1])
                pair = filtered(pair, whitening_filter([errors - errors.mean()], order))
                stretches = [pair[:, np.sort(rows)] for rows in np.array_split(by_level, count)]
            for stretch in (*stretches, *np.array_split(pair, count, axis=1)):
                yield stretch, float(pair[1].std())


def _gain_factors(recordings: Recordings, runs: Sequence[Array], in_loop: bool) -> Iterator[tuple[float, float]]:
    """For each stretch, by which factor the plant's moves surely differ from the model's, and the size of those."""
    for stretch, spread in _stretches(recordings, runs, in_loop):
        y, run = unexplained(np.vander(np.linspace(-1, 1, stretch.shape[1]), 2), stretch.T).T
        if run.std() > _TELLING * spread:
            factor = y @ run / (run @ run)
            left = y - factor * run
            uncertainty = CONFIDENCE * left.std() / run.std() / math.sqrt(effective_sample_size(left))
            yield float(np.clip(1.0, factor - uncertainty, factor + uncertainty)), float(run.std() / spread)


def _may_be_later(plant: ProcessModel, recordings: Recordings, seconds: float) -> bool:
    """Whether a longer dead time fits as well. Its standard error misleads if a short lag trades with it."""
    spread = recordings.y.std(axis=0)
    errors, later = (
        ((np.vstack(free_runs(own, recordings)) - recordings.y) / spread).T.ravel()
        for own in (plant, plant.replace(delay=plant.delay + seconds, x0=(), u0=()))
    )
    return bool(later @ later < (errors @ errors) * (1 + CONFIDENCE**2 / effective_sample_size(errors)))


def process_faults(estimate: ProcessEstimate, recordings: Recordings) -> list[str]:
    """What the log leaves open of a process model."""
    plant = estimate.plant
    is_gain_known = estimate.gain_uncertainty < _KNOWN_GAIN and not recordings.is_step_test
    faults = [] if is_gain_known else list(unfinished(plant, recordings))
    if not estimate.gain_uncertainty < 1 - 1 / _MOST_FACTOR:
        faults.append(
            "The log does not fix the plant's gain: the output's answer is lost in its noise, or the log is shorter "
            "than the plant's response. Make a larger step, and record for longer after it."
        )
    paths = [process for row in plant.processes for process in row]
    answer_time = plant.dead_times.max() + max(sum(process.lags) for process in paths) + _FEW_SAMPLES * plant.dt
    if (
        not plant.integrates
        and estimate.delay_uncertainty > answer_time
        and _may_be_later(plant, recordings, answer_time)
    ):
        faults.append(
            f"The log does not fix the dead time: it may be {answer_time:.3g} s longer, which is more than the model "
            "takes to answer. Move the input in larger and sharper steps."
        )
    if sum(process.unstable for process in paths) > 1:
        faults.append(
            "Several outputs are unstable, and the model would give each its own copy of a pole that they share. "
            "Identify one output at a time."
        )
    return faults


def quality_of(
    plant: LearntPlant, recordings: Recordings, runs: Sequence[Array], estimate: ProcessEstimate | None = None,
    *, in_loop: bool = False,
) -> Quality:  # fmt: skip
    """From its `free_runs`, and a process model's `estimate`. `in_loop` is for one that was fitted under feedback."""
    noise, resolution = zip(*sensors(recordings, runs), strict=True)
    quality = Quality(
        error=0.0, method="", noise=noise, resolution=resolution, in_loop=in_loop, inputs=ranges(recordings.u)
    )
    observed = _as_observed(plant, recordings, runs)
    if in_loop:
        quality = quality.tested(error_in_loop(*observed), "the loop's answer to its set-point")
    else:
        quality = quality.tested(free_run_error(recordings, runs), "the fitted rows")
    faults = []
    uncertainty = quality.error
    delay = 0.0
    if estimate is not None:
        faults = process_faults(estimate, recordings)
        uncertainty = max(uncertainty, estimate.gain_uncertainty)
        if estimate.delay_uncertainty > _TELLING_DELAY * (plant.delay + plant.dt):
            delay = estimate.delay_uncertainty
    factors = [(1.0, 1.0), *_gain_factors(*observed, in_loop)]
    low, high = (pick(factor for factor, size in factors if size > _DECISIVE) for pick in (min, max))
    if not 1 / _MOST_FACTOR <= low <= high <= min(_MOST_FACTOR, _MOST_RATIO * low):
        faults.append(
            f"From one part of the log to another, the plant moves {low:.2g} to {high:.2g} times as far as the model. "
            "Record steps at several levels, or keep to a narrower range."
        )
    if not in_loop:  # There, a rest shows the disturbance as much as the plant.
        faults += behaviour_faults(plant, recordings)
    least = max(1 - uncertainty, 1 / _WIDEST_FACTOR)
    lesser = np.clip([factor for factor, _ in factors], 1 / _MOST_FACTOR, _MOST_FACTOR)
    ends = min(low, least, lesser.min()), max(high, 1 / least, lesser.max())
    low, high = np.clip(ends, 1 / _WIDEST_FACTOR, _WIDEST_FACTOR).tolist()
    return replace(quality, gain=(round(low, 2), round(high, 2)), delay=delay, faults=(*faults, *quality.faults))
