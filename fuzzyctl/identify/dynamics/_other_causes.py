"""Notice that a model credits its inputs with the work of something else.

An input that was left out is a confounder: its effect is fitted as a long dead time, often with the wrong sign.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from fuzzyctl._checks import finite_array
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.identify._labels import labels_of
from fuzzyctl.identify.dynamics._process import Process
from fuzzyctl.identify.dynamics._process_model import ProcessModel
from fuzzyctl.identify.dynamics._process_search import fit_processes
from fuzzyctl.identify.dynamics.learnt_plant import LearntPlant
from fuzzyctl.identify.dynamics.recordings import MIN_ROWS, Recording, Recordings, Signals, averaged, each_recording
from fuzzyctl.identify.dynamics.residuals import effective_sample_size, normalised_rmse, unexplained
from fuzzyctl.identify.dynamics.validation import free_run_error, free_runs

_ROWS = 4000  # at most, by averaging
_BANK = 8  # lags, through which a signal is tried at first
_MOST_FITTED = 3  # columns for each output
_BETTER = 0.75  # of a model's error
_DIFFERENT = 0.25  # of the inputs' effect
_FOLLOWS = 0.5  # of a column's spread: the most that a model of it may miss, if it answers the inputs
_AT_ONCE = 5.0  # samples
_LONG_DELAY = 8  # samples
_EARLY_LAGS = 6  # that are tried within a dead time
_EARLY_DELAYS = 10
_TELLING = 0.1  # of the answer that a model gives
_SIGNIFICANT = 4.0  # standard errors
_AS_WELL = 1.1  # times a model's error


class Cause(NamedTuple):
    """Another column that explains part of an output, and whether the inputs' effect is another one beside it."""

    sentence: str
    misleads: bool


def other_columns(others: Signals, recordings: Recordings) -> dict[str, list[Array]]:
    """By name, each one's values in each recording. Those that never move are left out."""
    given = each_recording(others)
    tables = [finite_array("others", table) for table in given]
    if [np.shape(table)[:1] for table in tables] != [(len(part.y),) for part in recordings.parts]:
        raise FuzzyctlError("others needs one row for each sample of each recording, as y has.")
    tables = [np.column_stack([table]) for table in tables]
    if len({table.shape[1:] for table in tables}) > 1:
        raise FuzzyctlError("others needs the same columns in each recording.")
    names = labels_of(given[0]) or [f"column {i} of others" for i in range(tables[0].shape[1])]
    columns = {str(name): [table[:, i] for table in tables] for i, name in enumerate(names)}
    return {name: parts for name, parts in columns.items() if any(np.ptp(values) for values in parts)}


def _factor(recordings: Recordings) -> int:
    shortest = min(len(part.y) for part in recordings.parts)
    return max(min(-(-len(recordings.y) // _ROWS), shortest // (2 * MIN_ROWS)), 1)


def _coarse(recordings: Recordings, runs: Sequence[Array], output: int) -> tuple[Recordings, Array]:
    """Block means of the recordings with one output, and of its run."""
    factor = _factor(recordings)
    parts = [part._replace(y=part.y[:, [output]], missing=part.missing[:, [output]]) for part in recordings.parts]
    modelled = [averaged(part._replace(y=run[:, [output]]), factor).y for part, run in zip(parts, runs, strict=True)]
    coarse = [averaged(part, factor) for part in parts]
    return Recordings(coarse, recordings.input_names, [recordings.output_names[output]]), np.vstack(modelled)[:, 0]


def _response(log: Recordings, source: int, process: Process, delay: float = 0.0, dt: float = 1.0) -> Array:
    return np.concatenate([process.response(part.u[:, source] - part.u[0, source], delay, dt) for part in log.parts])


def _bank(log: Recordings, source: int, delay: float = 0.0) -> Array:
    """(samples, lags): one input through ever slower lags."""
    lags = np.geomspace(0.5, len(log.y) / 4, _BANK).tolist()
    return np.column_stack([_response(log, source, Process(1.0, (lag,)), delay) for lag in lags])


def _offsets(log: Recordings) -> Array:
    """(samples, recordings): each recording may stand at a level of its own."""
    return np.repeat(np.eye(len(log.parts)), [len(part.y) for part in log.parts], axis=0)


def _is_an_effect(log: Recordings, joint: ProcessModel, is_reversed: bool) -> bool:
    """Whether the last input of a log is a measurement of the same plant: a second sensor, or a stage on the way."""
    column = log.u[:, -1]
    is_held = np.mean(np.diff(column) == 0) > 0.5 and np.abs(np.diff(column)).max() > np.ptp(column) / 4
    path = joint.processes[0][-1]
    if not (is_held or path.integrates) and joint.dead_times[0, -1] + sum(path.lags) - path.lead < 1:
        return True  # It does not move before the output does.
    parts = [Recording(part.u[:, :-1], part.u[:, -1:], part.r, np.zeros_like(part.missing)) for part in log.parts]
    own = Recordings(parts, log.input_names[:-1], log.output_names)
    model = fit_processes(own, 1.0).plant
    if free_run_error(own, free_runs(model, own)) > _FOLLOWS:
        return False
    main = int(np.argmax(np.abs([process.gain for process in model.processes[0]]) * np.ptp(own.u, axis=0)))
    answer = model.processes[0][main]
    is_lagged = answer.integrates or sum(answer.lags) > 1
    return bool(model.dead_times[0, main] <= _AT_ONCE or (is_lagged and not is_reversed))


def _cause(log: Recordings, run: Array) -> Cause | None:
    """From a fit of the output to all the inputs of a log, of which the last is not among those of the `run`."""
    joint = fit_processes(log, 1.0).plant
    joint_runs = free_runs(joint, log)
    before = normalised_rmse(run[:, None] - log.y, log.y, log.missing)
    after = free_run_error(log, joint_runs)
    if not after < _BETTER * before:
        return None
    own = np.vstack(joint_runs)[:, 0] - _response(log, -1, joint.processes[0][-1], joint.dead_times[0, -1])
    own, claimed = unexplained(_offsets(log), np.column_stack([own, run])).T
    is_reversed = own.std() > _TELLING * claimed.std() and own @ claimed < _TELLING * (own @ own)
    if _is_an_effect(log, joint, bool(is_reversed)):
        return None
    sentence = (
        f"The column {log.input_names[-1]!r} moves {log.output_names[0]} too: with it as an input, a model misses by "
        f"{after:.1%} of the output's spread, and without it by {before:.1%}. Give it as a further input."
    )
    return Cause(sentence, bool(np.std(own - claimed) > _DIFFERENT * own.std()))


def other_causes(recordings: Recordings, runs: Sequence[Array], columns: dict[str, list[Array]]) -> Iterator[Cause]:
    """For each output, the column that best explains what a model's free runs miss, if one does."""
    if not columns:
        return
    factor = _factor(recordings)
    coarse = {
        name: [averaged(part._replace(u=v[:, None]), factor).u for part, v in zip(recordings.parts, own, strict=True)]
        for name, own in columns.items()
    }
    for output in range(len(recordings.output_names)):
        log, run = _coarse(recordings, runs, output)
        known = np.column_stack([_offsets(log), run, *(_bank(log, j) for j in range(len(log.input_names)))])
        trials = []
        for name, tables in coarse.items():
            parts = [part._replace(u=np.hstack([part.u, v])) for part, v in zip(log.parts, tables, strict=True)]
            wider = replace(log, parts=parts, input_names=[*log.input_names, name])
            trials.append((unexplained(np.hstack([known, _bank(wider, -1)]), log.y).std(), wider))
        trials.sort(key=lambda trial: trial[0])
        for left, wider in trials[:_MOST_FITTED]:
            try:
                cause = _cause(wider, run) if left**2 < _BETTER * np.var(run - log.y[:, 0]) else None
            except FuzzyctlError:  # Its dead times differ by more than a plant can hold.
                continue
            if cause:
                yield cause
                break


def _answers_early(log: Recordings, run: Array, start_up: Array, source: int, delay: float) -> bool:
    """Whether an answer that is over within the dead time explains much of the output, or as much as the run does.

    `start_up` is the part of the run that the inputs did not cause. It may have been fitted to that very answer.
    """
    y = log.y[:, 0]
    offsets = _offsets(log)
    lags = np.geomspace(0.5, delay / 3, _EARLY_LAGS).tolist()
    starts = np.linspace(0, delay, _EARLY_DELAYS, endpoint=False).tolist()
    shapes = [(lag, start) for lag, start in product(lags, starts) if start + 3 * lag < delay + 1]
    early = np.column_stack([_response(log, source, Process(1.0, (lag,)), start) for lag, start in shapes])
    late = np.column_stack([offsets, run, start_up, _bank(log, source, delay)])
    errors, *news = unexplained(late, np.column_stack([y, early])).T
    best = max(range(len(news)), key=lambda i: (news[i] @ errors) ** 2 / (news[i] @ news[i] + 1e-300))
    gain = news[best] @ errors / (news[best] @ news[best] + 1e-300)
    left = errors - gain * news[best]
    is_significant = np.std(gain * news[best]) > _SIGNIFICANT * left.std() / np.sqrt(effective_sample_size(left))
    if is_significant and np.ptp(gain * early[:, best]) > _TELLING * np.ptp(run - start_up):
        return True
    return any(
        unexplained(np.column_stack([offsets, rival]), y).std() < _AS_WELL * errors.std()
        for rival in early.T
        if len(log.input_names) == 1 and np.cov(rival, run)[0, 1] ** 2 < _FOLLOWS**2 * rival.var() * run.var()
    )


def _dead_samples(plant: LearntPlant) -> Array:
    """By [output][input]; 0 where there is no path."""
    if isinstance(plant, ProcessModel):
        return plant.dead_times / plant.dt * [[bool(path.gain) for path in row] for row in plant.processes]
    return np.full((plant.n_outputs, plant.n_inputs), plant.dead_samples - 1)


def early_answers(plant: LearntPlant, recordings: Recordings, runs: Sequence[Array]) -> Iterator[str]:
    """An output must not answer an input within the model's dead time."""
    factor = _factor(recordings)
    dead_samples = _dead_samples(plant)
    for output, source in np.argwhere(dead_samples >= _LONG_DELAY * factor).tolist():
        log, run = _coarse(recordings, runs, output)
        start_up = np.zeros_like(run)
        if isinstance(plant, ProcessModel):
            paths = enumerate(zip(plant.processes[output], plant.dead_times[output], strict=True))
            start_up = run - sum(_response(log, j, path, delay, factor * plant.dt) for j, (path, delay) in paths)
        if _answers_early(log, run, start_up, source, dead_samples[output, source] / factor):
            yield (
                f"The log does not fix the dead time: {log.output_names[0]} answers {log.input_names[source]} well "
                f"before the model's {dead_samples[output, source] * plant.dt:.3g} s are over. Its later moves may "
                "have another cause. Give that as a further input, or hold it still, and step at uneven intervals."
            )
            return
