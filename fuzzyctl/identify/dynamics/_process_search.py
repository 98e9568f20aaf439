"""Find the simplest process model that the recordings support, from FOPDT upwards. A search counts time in samples.

In open loop the cost is the output error, which is that of a free run. A controller answers disturbances, so in closed
loop that error is correlated with the input and misleads the fit. There the cost is the prediction error of a
Box-Jenkins model: an autoregression takes from the errors all that their past tells, which the controller knew.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.identify.dynamics._process import Process
from fuzzyctl.identify.dynamics._process_fit import (
    SHORTEST_LAG,
    BoundedParameters,
    OutputData,
    OutputRecord,
    ProcessFit,
    ProcessStructure,
)
from fuzzyctl.identify.dynamics._process_model import ProcessModel
from fuzzyctl.identify.dynamics.recordings import MIN_ROWS, Recording, Recordings, averaged, ranges
from fuzzyctl.identify.dynamics.residuals import effective_sample_size, filtered, lagged, noise_order, whitening_filter

_LAGS = 9  # that the scan tries
_RESONANCES = 14  # likewise
_LIGHT_DAMPING = 0.2
_LEAST_ANSWER = 5  # samples that must follow the dead time
_JOINT_INPUTS = 4  # With more, the other inputs keep their times while one tries its forms.
_WHITE = 0.5  # of the errors: how many count as independent, if they are noise
_DRIFT = 0.02  # of the output's range
_EXACT = 1e-5  # of the output's spread: smaller errors are rounding
_EVIDENCE = 1.5  # times the price that the Bayesian information criterion sets on a parameter

_EVALUATIONS = 20

_SEARCH_ROWS = 4000
_POLISH_ROWS = 48_000
_FINER = 8  # times, from one resolution to the next
_NO_DELAY = 1e-9  # samples: a search ends so near to its bound
_RESOLVED = 2.0  # samples: a shorter lag needs a finer look
_SAMPLES_PER_SWING = 10
_SAMPLES_PER_SWING_IN_LOOP = 60
MOST_PATHS = 16  # from inputs to outputs, for process models to be tried on a record that is no step test
CONFIDENCE = 2.0  # standard errors
_CONFIDENCE_IN_LOOP = 3.0  # There the cost is far from a parabola, and standard errors come out too small.


def _without(fit: ProcessFit, source: int) -> ProcessFit:
    return replace(fit, structures={other: structure for other, structure in fit.structures.items() if other != source})


def _best_delay(fit: ProcessFit, source: int, structure: ProcessStructure) -> tuple[float, ProcessStructure]:
    """How much a structure explains of what the other inputs leave, at the best of all whole dead times."""
    from scipy.signal import fftconvolve

    data = fit.data
    others = _without(fit, source)
    left = others.errors if others.structures else np.hstack(data.outputs)[0]
    products = np.zeros(data.rows)
    squares = np.zeros(data.rows)
    at = 0
    for (run,) in data.responses(source, structure):
        n = len(run)
        y = left[at : at + n] - left[at : at + n].mean()
        at = at + n
        products[:n] += fftconvolve(y, run[::-1])[n - 1 :]
        squares[:n] += (np.cumsum(run**2) - np.cumsum(run) ** 2 / n)[::-1]
    explained = products**2 / (squares + 1e-9 * squares.max() + 1e-300)
    delay = int(np.argmax(explained[: data.rows - len(data.taps) - _LEAST_ANSWER]))
    return float(explained[delay]), structure._replace(delay=float(delay))


def _scanned(fit: ProcessFit, source: int, structures: Sequence[ProcessStructure]) -> ProcessStructure:
    return max((_best_delay(fit, source, structure) for structure in structures), key=lambda found: found[0])[1]


def _lags(data: OutputData) -> list[ProcessStructure]:
    return [ProcessStructure((lag,), 0.0) for lag in np.geomspace(0.5, data.rows, _LAGS).tolist()]


def _tuned(fit: ProcessFit, source: int, *starts: ProcessStructure) -> ProcessFit:
    fits = [replace(fit, structures=fit.structures | {source: start}).refined([source]) for start in starts]
    return min(fits, key=lambda found: found.mean_square).snapped(source)


def _with_second_lag(structure: ProcessStructure, lag: float) -> ProcessStructure:
    """Part of a dead time may be a lag."""
    return structure._replace(
        lags=(*structure.lags, max(lag, SHORTEST_LAG)), delay=max(structure.delay - 0.7 * lag, 0.0)
    )


def unstable_forms(data: OutputData) -> Iterator[ProcessFit]:
    """For one input, the best fit of each form that only a closed loop can be logged with."""
    fit = ProcessFit(data, {}, at_rest=False)
    tuned = partial(_tuned, fit, 0)
    poles = [ProcessStructure((lag,), 0.0, unstable=True) for lag in np.geomspace(2, data.rows / 4, _LAGS).tolist()]
    yield (one := tuned(_scanned(fit, 0, poles)))
    yield (pendulum := tuned(_scanned(fit, 0, [pole._replace(is_pendulum=True) for pole in poles])))
    first = one.structures[0]
    balanced = pendulum.structures[0]
    parted = balanced._replace(lags=(balanced.lags[0], balanced.lags[0] / 2), is_pendulum=False)
    yield tuned(_with_second_lag(first, max(first.delay, 1.0)), parted)
    yield tuned(ProcessStructure((), balanced.delay, integrates=True, double=True))


def _forms(fit: ProcessFit, source: int) -> Iterator[ProcessFit]:
    """The best fit of each form for one input, beside the structures that the others have."""
    rows = fit.data.rows
    tuned = partial(_tuned, fit, source)

    yield (one := tuned(_scanned(fit, source, _lags(fit.data))))
    first = one.structures[source]
    lag = first.lags[0]
    second = min(0.35 * lag, max(first.delay, 1.0))
    yield (two := tuned(_with_second_lag(first._replace(lags=(lag - second / 2,)), second)))
    slow_and_quick = first._replace(lags=(3 * lag, lag / 2), has_lead=True)
    inverse = first._replace(lags=(lag, lag / 2), delay=max(first.delay - lag, 0.0), has_lead=True)
    yield tuned(two.structures[source]._replace(has_lead=True), slow_and_quick, inverse)

    periods = np.geomspace(0.5, rows / 12, _RESONANCES).tolist()
    ringing = _scanned(fit, source, [ProcessStructure((period,), 0.0, damping=_LIGHT_DAMPING) for period in periods])
    damped = ProcessStructure((lag / 1.4,), max(first.delay - lag / 2, 0.0), damping=0.8)
    yield (resonance := tuned(ringing, damped))
    yield tuned(resonance.structures[source]._replace(has_lead=True))

    yield (ramp := tuned(_scanned(fit, source, [ProcessStructure((), 0.0, integrates=True)])))
    straight = ramp.structures[source]
    yield tuned(*(_with_second_lag(straight, share * max(straight.delay, 1.0)) for share in (0.1, 0.8)))


def simplest(fits: Sequence[ProcessFit]) -> ProcessFit:
    """By the Bayesian information criterion, counting errors that are correlated as fewer samples."""
    closest = min(fits, key=lambda fit: fit.mean_square)
    n = effective_sample_size(closest.errors)
    floor = _EXACT**2 * np.hstack(closest.data.outputs).var() + 1e-300
    return min(fits, key=lambda fit: n * math.log(fit.mean_square + floor) + _EVIDENCE * fit.n_parameters * math.log(n))


def _against_drift(fits: Sequence[ProcessFit]) -> ProcessFit:
    """In a step test, a lead or a moving start can mimic a drift. So it must leave only noise, or explain much."""
    best = simplest(fits)
    plain = simplest(
        [fit for fit in fits if fit.at_rest and not any(structure.has_lead for structure in fit.structures.values())]
    )
    span = max(np.ptp(piece.y) for piece in best.data.pieces)
    is_noise = effective_sample_size(best.errors) > _WHITE * best.errors.size or best.mean_square < (_EXACT * span) ** 2
    return best if is_noise or math.sqrt(plain.mean_square) - math.sqrt(best.mean_square) > _DRIFT * span else plain


def search_step_test(data: OutputData) -> ProcessFit:
    """As `search`, where too little moves to tell a slow tail from a disturbance."""
    if len(data.pieces[0].u) > 1:
        return search(data)
    return _against_drift([form for at_rest in (True, False) for form in _forms(ProcessFit(data, {}, at_rest), 0)])


def _rough(data: OutputData, at_rest: bool) -> ProcessFit:
    """One lag for each of several inputs, so that none has to explain the others' part while its form is sought."""
    sources = list(range(len(data.pieces[0].u)))
    alike = [ProcessFit(data, dict.fromkeys(sources, structure), at_rest) for structure in _lags(data)]
    fit = min(alike, key=lambda fit: fit.mean_square).refined(sources)
    for source in sources:
        fit = min(fit, next(_forms(fit, source)).refined(sources), key=lambda fit: fit.mean_square)
    return fit


def search(
    data: OutputData, finish: Callable[[ProcessFit], ProcessFit] = lambda fit: fit, *, may_rest: bool = True
) -> ProcessFit:
    """A structure for every input that has an effect, found for one at a time. Forms are compared after `finish`."""
    n_inputs = len(data.pieces[0].u)
    starts = (True, False) if may_rest else (False,)
    if n_inputs == 1:
        return simplest([finish(form) for at_rest in starts for form in _forms(ProcessFit(data, {}, at_rest), 0)])
    fit = simplest([_rough(data, at_rest) for at_rest in starts])
    for source in range(n_inputs):
        forms = [fit, *_forms(fit, source), *([_without(fit, source)] if len(fit.structures) > 1 else [])]
        if n_inputs <= _JOINT_INPUTS:
            forms = [form.refined(list(form.structures), 10) for form in forms]
        fit = simplest([finish(form) for form in forms])
    return fit


def _first_whitening_filter(data: OutputData) -> Array:
    """The denominator of a long ARX model, which is sound under feedback, is the inverse of its noise model."""
    order = noise_order(min(len(piece.y) for piece in data.pieces))
    tables = [np.column_stack([piece.y, piece.u.T]) for piece in data.pieces]
    tables = [table - table.mean(axis=0) for table in tables]
    past = np.vstack([lagged(table, range(1, order + 1), order) for table in tables])
    spread = past.std(axis=0) + 1e-300
    weights = np.linalg.lstsq(past / spread, np.concatenate([table[order:, 0] for table in tables]), rcond=1e-9)[0]
    return np.append(1.0, -(weights / spread)[:: tables[0].shape[1]])


def _disturbances(fit: ProcessFit, gains: Array) -> list[Array]:
    """The errors of the free run over each piece."""
    ends = np.cumsum([len(piece.y) for piece in fit.data.pieces])
    return np.split(replace(fit, data=fit.data.unfiltered).left_by(gains), ends[:-1])


def white_errors(fit: ProcessFit, gains: Array) -> Array:
    """What the autoregression that suits some gains leaves of their errors."""
    errors = _disturbances(fit, gains)
    taps = whitening_filter(errors, len(fit.data.taps) - 1)
    return np.concatenate([filtered(series[None], taps)[0] for series in errors])


def _with_its_noise(fit: ProcessFit) -> ProcessFit:
    """Plant and noise are refined together: in a loop they can stand in for each other, so turns would crawl."""
    sources = list(fit.structures)
    n = len(fit.gains)
    times = fit.parameters(sources)
    endless = np.full(n, np.inf)
    gains = BoundedParameters(fit.gains, np.abs(fit.gains) + 1e-300, -endless, endless)
    both = BoundedParameters(*(np.append(*pair) for pair in zip(gains, times, strict=True)))
    best = both.best(lambda vector: white_errors(fit.at(sources, vector[n:]), vector[:n]), _EVALUATIONS)
    found = fit.at(sources, best[n:])
    taps = whitening_filter(_disturbances(found, best[:n]), len(fit.data.taps) - 1)
    return replace(found, data=replace(fit.data, taps=taps))


def search_in_loop(data: OutputData) -> ProcessFit:
    """As `search`. The fit's data has the filter that makes its errors white."""
    data = replace(data, taps=_first_whitening_filter(data))
    stable = search(data, _with_its_noise)
    if len(data.pieces[0].u) > 1:  # Paths from several inputs would each have a copy of the one unstable pole.
        return stable
    return simplest([stable, *map(_with_its_noise, unstable_forms(data))])


def has_unstable_pole(data: OutputData) -> bool:
    """By a long ARX model: a quick sign, and no proof."""
    return bool(np.abs(np.roots(_first_whitening_filter(data))).max(initial=0) > 1)


class ProcessEstimate(NamedTuple):
    """A model, how much it flatters its own data, and how far off its gains (as a share) and dead times may be."""

    plant: ProcessModel
    optimism: float
    gain_uncertainty: float
    delay_uncertainty: float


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

    noise = change(1)
    age = 1
    while 4 * age < len(y) and change(age) - noise < y[::stride].var() - noise / 2:
        age *= 2
    return age


def _output_data(parts: Sequence[Recording], output: int) -> OutputData:
    pieces = [
        OutputRecord((part.u - part.u[0]).T.copy(), part.y[:, output].copy(), part.missing[:, output]) for part in parts
    ]
    return OutputData(pieces)


def _is_resolved(fit: ProcessFit) -> bool:
    return all(structure.integrates or sum(structure.lags) >= _RESOLVED for structure in fit.structures.values())


def _pruned(structure: ProcessStructure, block: float) -> ProcessStructure:
    """Without a second lag that is shorter than a block of samples: averaging may have feigned it."""
    if len(structure.lags) + int(structure.integrates) < 2 or min(structure.lags) >= block:
        return structure
    shortest, *others = sorted(structure.lags)
    return structure._replace(lags=tuple(others), delay=structure.delay + shortest, has_lead=False)


class _OutputFit(NamedTuple):
    """The fit of one output to a view of the recordings, in which a sample lasts `dt`."""

    fit: ProcessFit
    parts: Sequence[Recording]
    dt: float


def _fitted(recordings: Recordings, output: int, dt: float, in_loop: bool) -> _OutputFit:
    """Search on block means of a long record, and then polish on finer ones."""
    per_swing = _SAMPLES_PER_SWING_IN_LOOP if in_loop else _SAMPLES_PER_SWING
    longest, shortest = (pick(recordings.parts, key=lambda part: len(part.y)) for pick in (max, min))
    factor = math.ceil(len(recordings.y) / _SEARCH_ROWS)
    factor = max(min(factor, _swing_time(longest.y[:, output]) // per_swing, 2 * len(shortest.y) // MIN_ROWS), 1)
    if in_loop:
        parts = _view(recordings, factor, 2 * _SEARCH_ROWS)
        return _OutputFit(search_in_loop(_output_data(parts, output)), parts, factor * dt)
    may_rest = len(recordings.y) <= _SEARCH_ROWS  # A long record hardly feels its start.
    while True:
        parts = _view(recordings, factor, _SEARCH_ROWS)
        data = _output_data(parts, output)
        fit = search_step_test(data) if recordings.is_step_test else search(data, may_rest=may_rest)
        if factor == 1 or _is_resolved(fit):
            break
        factor = max(factor // _FINER, 1)
    if len(recordings.y) <= _SEARCH_ROWS:
        return _OutputFit(fit, parts, dt)
    finer = math.ceil(factor / _FINER)
    parts = _view(recordings, finer, _POLISH_ROWS)
    structures = {source: structure.slower(factor / finer) for source, structure in fit.structures.items()}
    pruned = {source: _pruned(structure, factor / finer) for source, structure in structures.items()}
    choices = [structures] if pruned == structures else [structures, pruned]
    rests = {fit.at_rest} if recordings.is_step_test else {fit.at_rest, False}
    starts = (ProcessFit(_output_data(parts, output), own, at_rest) for own in choices for at_rest in rests)
    return _OutputFit(simplest([start.refined(list(structures), 10) for start in starts]), parts, finer * dt)


def _rest(recordings: Recordings, outputs: Sequence[_OutputFit]) -> tuple[Array, Array]:
    """Inputs and outputs at which the model rests: where a step test starts, or else in the middle of the log."""
    first = recordings.parts[0]
    size = (len(outputs), len(recordings.input_names))
    u = first.u[0] if recordings.is_step_test else np.median(recordings.u, axis=0)
    gains = np.zeros(size)
    slopes = np.zeros(size)
    for i, own in enumerate(outputs):
        for source, process in own.fit.processes(own.dt).items():
            (slopes if process.integrates else gains)[i, source] = process.steady_gain
    offsets, drifts = zip(*(own.fit.drifts() for own in outputs), strict=True)
    starts = np.array([np.mean([part.u[0] for part in own.parts], axis=0) for own in outputs])
    units = [own.dt ** (1 + any(structure.double for structure in own.fit.structures.values())) for own in outputs]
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


def _uncertainties(own: _OutputFit, spans: Array, in_loop: bool) -> tuple[float, float]:
    """Of the gain and the dead time of the input that moves the output most."""
    effects = {}
    at = 0
    for source, structure in own.fit.structures.items():
        effects[source] = abs(own.fit.gains[at])
        at = at + structure.n_gains
    main = max(effects, key=lambda source: effects[source] * spans[source])
    errors, confidence = (white_errors, _CONFIDENCE_IN_LOOP) if in_loop else (ProcessFit.measured_errors, CONFIDENCE)
    gain, delay = own.fit.standard_errors(errors)[main]
    return confidence * gain / (effects[main] + 1e-300), confidence * min(delay, own.fit.data.rows) * own.dt


def looks_unstable(recordings: Recordings) -> bool:
    """Whether a quick fit that is sound under feedback has an unstable pole."""
    parts = _view(recordings, 1, 2 * _SEARCH_ROWS)
    return any(has_unstable_pole(_output_data(parts, output)) for output in range(len(recordings.output_names)))


def fit_processes(recordings: Recordings, dt: float, *, in_loop: bool = False) -> ProcessEstimate:
    """By the error of the free run; or `in_loop`, by a method that is sound under feedback."""
    outputs = [_fitted(recordings, i, dt, in_loop) for i in range(len(recordings.output_names))]
    sources = range(len(recordings.input_names))
    no_effect = Process(0.0, (dt,))
    processes = [[own.fit.processes(own.dt).get(source, no_effect) for source in sources] for own in outputs]
    delays = np.full((len(outputs), len(sources)), np.nan)
    for i, own in enumerate(outputs):
        for source, structure in own.fit.structures.items():
            delays[i, source] = structure.delay * own.dt if structure.delay > _NO_DELAY else 0.0
    u, y = _rest(recordings, outputs)
    plant = ProcessModel(
        processes=processes,
        names=(tuple(recordings.output_names), tuple(recordings.input_names)),
        dt=dt,
        delay=np.nan_to_num(delays, nan=np.nanmin(delays)).tolist(),
        offsets=(tuple(u), tuple(y)),
        covered=ranges(recordings.y),
    )
    gain, delay = np.max(
        [_uncertainties(own, np.ptp(recordings.u, axis=0), in_loop) for own in outputs], axis=0
    ).tolist()
    can_hold_out = not (in_loop or recordings.is_step_test)
    return ProcessEstimate(
        plant, float(np.mean([own.fit.optimism() for own in outputs])) if can_hold_out else 1.0, gain, delay
    )
