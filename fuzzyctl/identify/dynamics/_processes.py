"""From recordings to a process model: at which resolution to look."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.identify.dynamics._box_jenkins import has_unstable_pole, search_in_loop, white_errors
from fuzzyctl.identify.dynamics._process import Process
from fuzzyctl.identify.dynamics._process_fit import Fit, Piece, Shape, Target
from fuzzyctl.identify.dynamics._process_model import ProcessModel
from fuzzyctl.identify.dynamics._process_search import search, search_step_test, simplest
from fuzzyctl.identify.dynamics._recordings import MIN_ROWS, Recording, Recordings, ranges

_SEARCH_ROWS, _POLISH_ROWS = 4000, 48_000
_FINER = 8  # times, from one resolution to the next
_NO_DELAY = 1e-9  # samples: a search ends so near to its bound
_RESOLVED = 2.0  # samples: a shorter lag needs a finer look
_SAMPLES_PER_SWING, _SAMPLES_PER_SWING_IN_LOOP = 10, 60
MOST_PATHS = 16  # from inputs to outputs, for process models to be tried on a record that is no step test
CONFIDENCE = 2.0  # standard errors
_CONFIDENCE_IN_LOOP = 3.0  # There the cost is far from a parabola, and standard errors come out too small.


class Estimate(NamedTuple):
    """A model, how much it flatters its own data, and how far off its gains (as a share) and dead times may be."""

    plant: ProcessModel
    optimism: float
    gain_doubt: float
    delay_doubt: float


def averaged(part: Recording, factor: int) -> Recording:
    """Means of blocks. Those of the inputs start where those of the outputs have their middle."""
    if factor == 1:
        return part
    count = (len(part.u) - factor // 2) // factor
    u, y, r = (
        table[first : first + count * factor].reshape(count, factor, table.shape[1]).mean(axis=1)
        for table, first in ((part.u, factor // 2), (part.y, 0), (part.r, factor // 2))
    )
    return Recording(u, y, r, part.missing[: count * factor].reshape(count, factor, -1).min(axis=1))


def _busiest(part: Recording, rows: int) -> Recording:
    """The stretch in which the inputs vary most."""
    if len(part.u) <= rows:
        return part
    starts = np.linspace(0, len(part.u) - rows, 2 + 4 * len(part.u) // rows).astype(int)
    floor = 0.01 * part.u.std(axis=0) + 1e-300
    start = max(starts.tolist(), key=lambda start: np.log(part.u[start : start + rows].std(axis=0) + floor).sum())
    return part.cut(start, start + rows)


def _view(recordings: Recordings, factor: int, rows: int) -> list[Recording]:
    total = len(recordings.u)
    return [_busiest(averaged(part, factor), max(rows * len(part.u) // total, MIN_ROWS)) for part in recordings.parts]


def _swing_time(y: Array) -> int:
    """In about how many samples an output forgets half of where it was."""
    stride = 1 + len(y) // _POLISH_ROWS

    def change(age: int) -> float:
        return float(np.var(y[age::stride] - y[:-age:stride]))

    noise, age = change(1), 1
    while 4 * age < len(y) and change(age) - noise < y[::stride].var() - noise / 2:
        age *= 2
    return age


def _target(parts: Sequence[Recording], output: int) -> Target:
    pieces = [Piece((part.u - part.u[0]).T.copy(), part.y[:, output].copy(), part.missing[:, output]) for part in parts]
    return Target(pieces)


def _is_resolved(fit: Fit) -> bool:
    return all(shape.integrates or sum(shape.lags) >= _RESOLVED for shape in fit.shapes.values())


def _pruned(shape: Shape, block: float) -> Shape:
    """Without a second lag that is shorter than a block of samples: averaging may have feigned it."""
    if len(shape.lags) + int(shape.integrates) < 2 or min(shape.lags) >= block:
        return shape
    shortest, *others = sorted(shape.lags)
    return shape._replace(lags=tuple(others), delay=shape.delay + shortest, has_lead=False)


class _Output(NamedTuple):
    """The fit of one output to a view of the recordings, in which a sample lasts `dt`."""

    fit: Fit
    parts: Sequence[Recording]
    dt: float


def _fitted(recordings: Recordings, output: int, dt: float, in_loop: bool) -> _Output:
    """Search on block means of a long record, and then polish on finer ones."""
    per_swing = _SAMPLES_PER_SWING_IN_LOOP if in_loop else _SAMPLES_PER_SWING
    longest, shortest = (pick(recordings.parts, key=lambda part: len(part.y)) for pick in (max, min))
    factor = math.ceil(len(recordings.y) / _SEARCH_ROWS)
    factor = max(min(factor, _swing_time(longest.y[:, output]) // per_swing, 2 * len(shortest.y) // MIN_ROWS), 1)
    if in_loop:
        parts = _view(recordings, factor, 2 * _SEARCH_ROWS)
        return _Output(search_in_loop(_target(parts, output)), parts, factor * dt)
    may_rest = len(recordings.y) <= _SEARCH_ROWS  # A long record hardly feels its start.
    while True:
        parts = _view(recordings, factor, _SEARCH_ROWS)
        target = _target(parts, output)
        fit = search_step_test(target) if recordings.is_step_test else search(target, may_rest=may_rest)
        if factor == 1 or _is_resolved(fit):
            break
        factor = max(factor // _FINER, 1)
    if len(recordings.y) <= _SEARCH_ROWS:
        return _Output(fit, parts, dt)
    finer = math.ceil(factor / _FINER)
    parts = _view(recordings, finer, _POLISH_ROWS)
    shapes = {source: shape.slower(factor / finer) for source, shape in fit.shapes.items()}
    pruned = {source: _pruned(shape, factor / finer) for source, shape in shapes.items()}
    choices = [shapes] if pruned == shapes else [shapes, pruned]
    rests = {fit.at_rest} if recordings.is_step_test else {fit.at_rest, False}
    starts = (Fit(_target(parts, output), own, at_rest) for own in choices for at_rest in rests)
    return _Output(simplest([start.refined(list(shapes), 10) for start in starts]), parts, finer * dt)


def _rest(recordings: Recordings, outputs: Sequence[_Output]) -> tuple[Array, Array]:
    """Inputs and outputs at which the model rests: where a step test starts, or else in the middle of the log."""
    first, shape = recordings.parts[0], (len(outputs), len(recordings.input_names))
    u = first.u[0] if recordings.is_step_test else np.median(recordings.u, axis=0)
    gains, slopes = np.zeros(shape), np.zeros(shape)
    for i, own in enumerate(outputs):
        for source, process in own.fit.processes(own.dt).items():
            (slopes if process.integrates else gains)[i, source] = process.steady_gain
    offsets, drifts = zip(*(own.fit.drifts() for own in outputs), strict=True)
    starts = np.array([np.mean([part.u[0] for part in own.parts], axis=0) for own in outputs])
    units = [own.dt ** (1 + any(shape.double for shape in own.fit.shapes.values())) for own in outputs]
    moving = np.sum(slopes * (u - starts), axis=1) + np.mean(drifts, axis=1) / units
    u = u - np.linalg.lstsq(slopes, np.where(slopes.any(axis=1), moving, 0.0))[0]
    y = np.mean(offsets, axis=1) + np.sum(gains * (u - starts), axis=1)
    if recordings.is_step_test:
        return u, y
    middle = np.median(recordings.y, axis=0)
    if gains.size == 1 and gains.any():
        moved = np.clip(u + (middle - y) / gains[0], recordings.u.min(), recordings.u.max())
        return moved, y + gains[0] * (moved - u)
    return u, np.where(slopes.any(axis=1), middle, y)


def _doubts(own: _Output, spans: Array, in_loop: bool) -> tuple[float, float]:
    """Of the gain and the dead time of the input that moves the output most."""
    effects, at = {}, 0
    for source, shape in own.fit.shapes.items():
        effects[source], at = abs(own.fit.gains[at]), at + shape.n_gains
    main = max(effects, key=lambda source: effects[source] * spans[source])
    errors, confidence = (white_errors, _CONFIDENCE_IN_LOOP) if in_loop else (Fit.measured_errors, CONFIDENCE)
    gain, delay = own.fit.deviations(errors)[main]
    return confidence * gain / (effects[main] + 1e-300), confidence * min(delay, own.fit.target.rows) * own.dt


def looks_unstable(recordings: Recordings) -> bool:
    """Whether a quick fit that is sound under feedback has an unstable pole."""
    parts = _view(recordings, 1, 2 * _SEARCH_ROWS)
    return any(has_unstable_pole(_target(parts, output)) for output in range(len(recordings.output_names)))


def fit_processes(recordings: Recordings, dt: float, *, in_loop: bool = False) -> Estimate:
    """By the error of the free run; or `in_loop`, by a method that is sound under feedback."""
    outputs = [_fitted(recordings, i, dt, in_loop) for i in range(len(recordings.output_names))]
    sources, no_effect = range(len(recordings.input_names)), Process(0.0, (dt,))
    processes = [[own.fit.processes(own.dt).get(source, no_effect) for source in sources] for own in outputs]
    delays = np.full((len(outputs), len(sources)), np.nan)
    for i, own in enumerate(outputs):
        for source, shape in own.fit.shapes.items():
            delays[i, source] = shape.delay * own.dt if shape.delay > _NO_DELAY else 0.0
    u, y = _rest(recordings, outputs)
    plant = ProcessModel(
        processes=processes,
        names=(tuple(recordings.output_names), tuple(recordings.input_names)),
        dt=dt,
        delay=np.nan_to_num(delays, nan=np.nanmin(delays)).tolist(),
        offsets=(tuple(u), tuple(y)),
        covered=ranges(recordings.y),
    )
    gain, delay = np.max([_doubts(own, np.ptp(recordings.u, axis=0), in_loop) for own in outputs], axis=0).tolist()
    can_hold_out = not (in_loop or recordings.is_step_test)
    return Estimate(
        plant, float(np.mean([own.fit.optimism() for own in outputs])) if can_hold_out else 1.0, gain, delay
    )
