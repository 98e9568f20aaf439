"""Find the simplest processes that the data supports, for one output. Time is in samples."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fuzzyctl.identify.dynamics._process_fit import SHORTEST_LAG, Fit, Shape, Target
from fuzzyctl.identify.dynamics._statistics import independent_samples

_LAGS, _RESONANCES, _LIGHT_DAMPING = 9, 14, 0.2  # that the scan tries
_LEAST_ANSWER = 5  # samples that must follow the dead time
_JOINT_INPUTS = 4  # With more, the other inputs keep their times while one tries its forms.
_WHITE = 0.5  # of the errors: how many count as independent, if they are noise
_DRIFT = 0.02  # of the output's range
_EXACT = 1e-5  # of the output's spread: smaller errors are rounding
_EVIDENCE = 1.5  # times the price that the Bayesian information criterion sets on a parameter


def _without(fit: Fit, source: int) -> Fit:
    return replace(fit, shapes={other: shape for other, shape in fit.shapes.items() if other != source})


def _best_delay(fit: Fit, source: int, shape: Shape) -> tuple[float, Shape]:
    """How much a shape explains of what the other inputs leave, at the best of all whole dead times."""
    from scipy.signal import fftconvolve

    target, others = fit.target, _without(fit, source)
    left = others.errors if others.shapes else np.hstack(target.outputs)[0]
    products, squares, at = np.zeros(target.rows), np.zeros(target.rows), 0
    for (run,) in target.responses(source, shape):
        n = len(run)
        y, at = left[at : at + n] - left[at : at + n].mean(), at + n
        products[:n] += fftconvolve(y, run[::-1])[n - 1 :]
        squares[:n] += (np.cumsum(run**2) - np.cumsum(run) ** 2 / n)[::-1]
    explained = products**2 / (squares + 1e-9 * squares.max() + 1e-300)
    delay = int(np.argmax(explained[: target.rows - len(target.taps) - _LEAST_ANSWER]))
    return float(explained[delay]), shape._replace(delay=float(delay))


def _scanned(fit: Fit, source: int, shapes: Sequence[Shape]) -> Shape:
    return max((_best_delay(fit, source, shape) for shape in shapes), key=lambda found: found[0])[1]


def _lags(target: Target) -> list[Shape]:
    return [Shape((lag,), 0.0) for lag in np.geomspace(0.5, target.rows, _LAGS).tolist()]


def _tuned(fit: Fit, source: int, *starts: Shape) -> Fit:
    fits = [replace(fit, shapes=fit.shapes | {source: start}).refined([source]) for start in starts]
    return min(fits, key=lambda found: found.mean_square).snapped(source)


def _with_second_lag(shape: Shape, lag: float) -> Shape:
    """Part of a dead time may be a lag."""
    return shape._replace(lags=(*shape.lags, max(lag, SHORTEST_LAG)), delay=max(shape.delay - 0.7 * lag, 0.0))


def unstable_forms(target: Target) -> Iterator[Fit]:
    """For one input, the best fit of each form that only a closed loop can be logged with."""
    fit = Fit(target, {}, at_rest=False)
    tuned = partial(_tuned, fit, 0)
    poles = [Shape((lag,), 0.0, unstable=True) for lag in np.geomspace(2, target.rows / 4, _LAGS).tolist()]
    yield (one := tuned(_scanned(fit, 0, poles)))
    yield (pendulum := tuned(_scanned(fit, 0, [pole._replace(is_pendulum=True) for pole in poles])))
    first = one.shapes[0]
    balanced = pendulum.shapes[0]
    parted = balanced._replace(lags=(balanced.lags[0], balanced.lags[0] / 2), is_pendulum=False)
    yield tuned(_with_second_lag(first, max(first.delay, 1.0)), parted)
    yield tuned(Shape((), balanced.delay, integrates=True, double=True))


def _forms(fit: Fit, source: int) -> Iterator[Fit]:
    """The best fit of each form for one input, beside the shapes that the others have."""
    rows = fit.target.rows
    tuned = partial(_tuned, fit, source)

    yield (one := tuned(_scanned(fit, source, _lags(fit.target))))
    first = one.shapes[source]
    lag = first.lags[0]
    second = min(0.35 * lag, max(first.delay, 1.0))
    yield (two := tuned(_with_second_lag(first._replace(lags=(lag - second / 2,)), second)))
    slow_and_quick = first._replace(lags=(3 * lag, lag / 2), has_lead=True)
    inverse = first._replace(lags=(lag, lag / 2), delay=max(first.delay - lag, 0.0), has_lead=True)
    yield tuned(two.shapes[source]._replace(has_lead=True), slow_and_quick, inverse)

    periods = np.geomspace(0.5, rows / 12, _RESONANCES).tolist()
    ringing = _scanned(fit, source, [Shape((period,), 0.0, damping=_LIGHT_DAMPING) for period in periods])
    damped = Shape((lag / 1.4,), max(first.delay - lag / 2, 0.0), damping=0.8)
    yield (resonance := tuned(ringing, damped))
    yield tuned(resonance.shapes[source]._replace(has_lead=True))

    yield (ramp := tuned(_scanned(fit, source, [Shape((), 0.0, integrates=True)])))
    straight = ramp.shapes[source]
    yield tuned(*(_with_second_lag(straight, share * max(straight.delay, 1.0)) for share in (0.1, 0.8)))


def simplest(fits: Sequence[Fit]) -> Fit:
    """By the Bayesian information criterion, counting errors that are correlated as fewer samples."""
    closest = min(fits, key=lambda fit: fit.mean_square)
    n, floor = independent_samples(closest.errors), _EXACT**2 * np.hstack(closest.target.outputs).var() + 1e-300
    return min(fits, key=lambda fit: n * math.log(fit.mean_square + floor) + _EVIDENCE * fit.n_parameters * math.log(n))


def _against_drift(fits: Sequence[Fit]) -> Fit:
    """In a step test, a lead or a moving start can mimic a drift. So it must leave only noise, or explain much."""
    best = simplest(fits)
    plain = simplest([fit for fit in fits if fit.at_rest and not any(shape.has_lead for shape in fit.shapes.values())])
    span = max(np.ptp(piece.y) for piece in best.target.pieces)
    is_noise = independent_samples(best.errors) > _WHITE * best.errors.size or best.mean_square < (_EXACT * span) ** 2
    return best if is_noise or math.sqrt(plain.mean_square) - math.sqrt(best.mean_square) > _DRIFT * span else plain


def search_step_test(target: Target) -> Fit:
    """As `search`, where too little moves to tell a slow tail from a disturbance."""
    if len(target.pieces[0].u) > 1:
        return search(target)
    return _against_drift([form for at_rest in (True, False) for form in _forms(Fit(target, {}, at_rest), 0)])


def _rough(target: Target, at_rest: bool) -> Fit:
    """One lag for each of several inputs, so that none has to explain the others' part while its form is sought."""
    sources = list(range(len(target.pieces[0].u)))
    alike = [Fit(target, dict.fromkeys(sources, shape), at_rest) for shape in _lags(target)]
    fit = min(alike, key=lambda fit: fit.mean_square).refined(sources)
    for source in sources:
        fit = min(fit, next(_forms(fit, source)).refined(sources), key=lambda fit: fit.mean_square)
    return fit


def search(target: Target, finish: Callable[[Fit], Fit] = lambda fit: fit, *, may_rest: bool = True) -> Fit:
    """A shape for every input that has an effect, found for one at a time. Forms are compared after `finish`."""
    n_inputs, starts = len(target.pieces[0].u), (True, False) if may_rest else (False,)
    if n_inputs == 1:
        return simplest([finish(form) for at_rest in starts for form in _forms(Fit(target, {}, at_rest), 0)])
    fit = simplest([_rough(target, at_rest) for at_rest in starts])
    for source in range(n_inputs):
        forms = [fit, *_forms(fit, source), *([_without(fit, source)] if len(fit.shapes) > 1 else [])]
        if n_inputs <= _JOINT_INPUTS:
            forms = [form.refined(list(form.shapes), 10) for form in forms]
        fit = simplest([finish(form) for form in forms])
    return fit
