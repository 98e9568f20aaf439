"""Fit two stages in series to a short record of one input and one output, by their simulation error.

All signals are standardised. Each stage starts as a lag. Further terms then fade in where the first stage is high, and
where the output is, and a ridge holds those near 0. On the grid of low and high, that makes four rules.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array, compiled
from fuzzyctl.identify.dynamics._narx_model import INPUT, N_SIGNALS, N_STATES, OUTPUT, STAGE
from fuzzyctl.identify.dynamics._narx_search import CrossValidation

N_RULES = 4
MOST_PIECES = 8  # Each has a starting state to fit.
FEWEST_SAMPLES = 300
FAR_STAGE = 10.0  # spreads of the input: where a run holds the stage

# The parameters. First the two lags, as logarithms of their rates, and the output's gain and offset.
_STAGE_RATE, _OUTPUT_RATE, _GAIN, _OFFSET, _N_LINEAR = range(5)
# Where the stage and the output turn from low to high, and the logarithms of how sharply.
_STAGE_EDGE, _OUTPUT_EDGE, _STAGE_SHARPNESS, _OUTPUT_SHARPNESS, _TERMS = range(_N_LINEAR, _N_LINEAR + 5)
# Three further linear terms, each on the signals and 1. The second name is where it holds. The starting states follow.
_TERM_SIZE = N_SIGNALS + 1
_STAGE_IF_STAGE, _OUTPUT_IF_STAGE, _OUTPUT_IF_OUTPUT, _STARTS = range(_TERMS, _TERMS + 4 * _TERM_SIZE, _TERM_SIZE)
# The output does not act back on the stage, and reads the input only past a high stage.
_ABSENT = (_STAGE_IF_STAGE + OUTPUT, _OUTPUT_IF_OUTPUT + INPUT)

_RIDGES = (100.0, 10.0, 1.0)  # times the mean square error of the two lags
_EDGES = (0.2, 0.5, 0.8)  # quantiles of the stage
_SHARPNESS = 2.0  # at first, per spread of the signal
_MOST_SHARPNESS = math.log(30.0)
_FIRST_RATES = (0.3, 0.05, 0.01)  # per sample
_EARLIER = (0, 2, 4, 8, 16)  # samples: a linear model may take part of a lag for dead time
_NEARBY = 4  # samples from the best of those, within which the lag is then sought
_FIRST_ROWS = 20  # of each piece. They set its starting state, so every fit sees them.
_EVALUATIONS = 30
_PRICE = 1.15  # A simpler model's error must be so much larger, which luck in validation seldom makes it.


@compiled
def _sharpness(logarithm: float) -> float:
    return math.exp(min(logarithm, _MOST_SHARPNESS))


@compiled
def _share(value: float, edge: float, sharpness: float) -> float:
    return 1.0 / (1.0 + math.exp(-sharpness * (value - edge)))


@compiled
def _linear_term(p: Array, at: int, stage: float, y: float, u: float) -> float:
    return p[at + STAGE] * stage + p[at + OUTPUT] * y + p[at + INPUT] * u + p[at + N_SIGNALS]


@compiled
def _rate(log_rate: float) -> float:
    """The share of its way that a lag goes in a sample."""
    return -math.expm1(-math.exp(log_rate))


@compiled
def _simulate(p: Array, u: Array, lag: int, pieces: Array, low: float, high: float, states: Array) -> None:
    stage_rate = _rate(p[_STAGE_RATE])
    output_rate = _rate(p[_OUTPUT_RATE])
    stage_sharpness = _sharpness(p[_STAGE_SHARPNESS])
    output_sharpness = _sharpness(p[_OUTPUT_SHARPNESS])
    for piece in range(len(pieces)):
        stage = p[_STARTS + N_STATES * piece + STAGE]
        y = p[_STARTS + N_STATES * piece + OUTPUT]
        for k in range(pieces[piece, 0], pieces[piece, 1]):
            states[k, STAGE] = stage
            states[k, OUTPUT] = y
            command = u[max(k + 1 - lag, 0)]
            high_stage = _share(stage, p[_STAGE_EDGE], stage_sharpness)
            high_output = _share(y, p[_OUTPUT_EDGE], output_sharpness)
            stage_goal = command + high_stage * _linear_term(p, _STAGE_IF_STAGE, stage, y, command)
            goal = p[_GAIN] * stage + p[_OFFSET] + high_stage * _linear_term(p, _OUTPUT_IF_STAGE, stage, y, command)
            goal += high_output * _linear_term(p, _OUTPUT_IF_OUTPUT, stage, y, command)
            stage = min(max(stage + stage_rate * (stage_goal - stage), -FAR_STAGE), FAR_STAGE)
            y = min(max(y + output_rate * (goal - y), low), high)


class TwoStageRules(NamedTuple):
    """Four rules on standardised signals, as `Sugeno.from_gaussians` takes them; the lag; the held-out RMSE."""

    centres: Array
    widths: Array
    coefficients: Array
    lag: int
    error: float


def _as_rules(p: Array, lag: int, error: float) -> TwoStageRules:
    """Two Gaussians of one width, a distance of 1 apart, share their weight as a sigmoid does."""
    rates = np.array([[_rate(p[_STAGE_RATE])], [_rate(p[_OUTPUT_RATE])]])
    levels = list(product((False, True), repeat=N_STATES))
    coefficients = []
    for is_stage_high, is_output_high in levels:
        goals = np.zeros((N_STATES, _TERM_SIZE))
        goals[STAGE, INPUT] = 1.0
        goals[OUTPUT, STAGE] = p[_GAIN]
        goals[OUTPUT, N_SIGNALS] = p[_OFFSET]
        if is_stage_high:
            goals += p[_STAGE_IF_STAGE:_OUTPUT_IF_OUTPUT].reshape(N_STATES, _TERM_SIZE)
        if is_output_high:
            goals[OUTPUT] += p[_OUTPUT_IF_OUTPUT:_STARTS]
        coefficients.append(rates * goals + (1 - rates) * np.eye(N_STATES, _TERM_SIZE))
    centres = np.zeros((N_RULES, N_SIGNALS))
    widths = np.full((N_RULES, N_SIGNALS), np.inf)
    centres[:, :N_STATES] = p[[_STAGE_EDGE, _OUTPUT_EDGE]] + np.array(levels) - 0.5
    widths[:, :N_STATES] = np.exp(-0.5 * np.minimum(p[[_STAGE_SHARPNESS, _OUTPUT_SHARPNESS]], _MOST_SHARPNESS))
    return TwoStageRules(centres, widths, np.array(coefficients), lag, error)


@dataclass(frozen=True, eq=False)
class _StageFit:
    """Fits that see only the `counted` samples of a search's record."""

    search: CrossValidation
    lag: int
    counted: Array

    def states(self, p: Array) -> Array:
        record = self.search.record
        states = np.zeros((len(record.y), N_STATES))
        low, high = record.bounds[0]
        _simulate(p, record.u[:, 0], self.lag, np.array(record.pieces), low, high, states)
        return states

    def errors(self, p: Array, rows: Array) -> Array:
        return np.nan_to_num(self.states(p)[rows, OUTPUT] - self.search.record.y[rows, 0])

    def square(self, p: Array) -> float:
        return float(np.mean(self.errors(p, self.counted) ** 2))

    def _refined(self, start: Array, free: Array, home: Array, ridge: float) -> Array:
        from scipy.optimize import least_squares

        def whole(values: Array) -> Array:
            p = start.copy()
            p[free] = values
            return p

        def misfit(values: Array) -> Array:
            p = whole(values)
            return np.append(self.errors(p, self.counted), math.sqrt(ridge) * (p - home)[_N_LINEAR:_STARTS])

        return whole(least_squares(misfit, start[free], max_nfev=_EVALUATIONS, ftol=1e-4).x)

    @cached_property
    def lags(self) -> Array:
        """The linear model."""
        record = self.search.record
        fits = []
        starts = [(record.u[first, 0], record.y[first, 0]) for first, _ in record.pieces]
        for rate in _FIRST_RATES:
            p = np.append(np.zeros(_STARTS), starts)
            p[_STAGE_RATE] = math.log(2 * rate)
            p[_OUTPUT_RATE] = math.log(rate)
            fits.append(self._refined(p, np.r_[:_N_LINEAR, _STARTS : p.size], p, 0.0))
        return min(fits, key=self.square)

    def _homes(self) -> list[Array]:
        """Where the rules may start. The linear model cannot tell which of its lags comes first."""
        lags = self.lags
        swapped = self.lags.copy()
        homes = []
        swapped[[_STAGE_RATE, _OUTPUT_RATE]] = lags[[_OUTPUT_RATE, _STAGE_RATE]]
        for order, quantile in product((lags, swapped), _EDGES):
            home = order.copy()
            stage = self.states(order)[self.counted, STAGE]
            home[_STAGE_EDGE] = np.quantile(stage, quantile)
            home[[_STAGE_SHARPNESS, _OUTPUT_SHARPNESS]] = np.log(_SHARPNESS / np.array([stage.std() + 1e-9, 1.0]))
            homes.append(home)
        return homes

    @cached_property
    def rules(self) -> list[Array]:
        """One fit for each ridge. The best start is chosen under the middle one."""
        lags = self.lags
        free = np.setdiff1d(np.arange(lags.size), _ABSENT)
        strong, middle, weak = (ridge * self.square(lags) for ridge in _RIDGES)
        fits = [(self._refined(home, free, home, middle), home) for home in self._homes()]
        best, home = min(fits, key=lambda pair: self.square(pair[0]))
        return [self._refined(best, free, home, strong), best, self._refined(best, free, home, weak)]

    @cached_property
    def error(self) -> float:
        """The least RMSE of the rules."""
        return math.sqrt(min(map(self.square, self.rules)))


def suits(search: CrossValidation) -> bool:
    """Whether a record is of the kind for two stages. A long one leaves NARX rules enough to learn the same."""
    record = search.record
    is_single = record.u.shape[1] == record.y.shape[1] == 1
    return is_single and search.is_short and record.samples.size >= FEWEST_SAMPLES and len(record.pieces) <= MOST_PIECES


def _held_out_errors(search: CrossValidation, lag: int) -> tuple[float, Array]:
    """The RMSE of the two lags, and of the rules under each ridge."""
    firsts = np.zeros_like(search.everything)
    squares = []
    for first, end in search.record.pieces:
        firsts[first : min(first + _FIRST_ROWS, end)] = True
    for fitted, held_out in zip(search.fitted, search.held_out, strict=True):
        fitter = _StageFit(search, lag, fitted | firsts)
        squares.append([np.mean(fitter.errors(p, held_out & ~firsts) ** 2) for p in (fitter.lags, *fitter.rules)])
    errors = np.sqrt(np.mean(squares, axis=0))
    return float(errors[0]), errors[1:]


def _at_best_lag(start: _StageFit) -> _StageFit:
    """Downhill from a rough lag, a sample at a time."""
    best = start
    for step in (-1, 1):
        while best.lag + step >= 1 and abs(best.lag - start.lag) < _NEARBY:
            neighbour = replace(best, lag=best.lag + step)
            if neighbour.error >= best.error:
                break
            best = neighbour
        if best is not start:
            break
    return best


def fit_stages(search: CrossValidation, linear_lag: int, rival_error: float) -> TwoStageRules | None:
    """The rules for the ridge that validates best, if they clearly beat both a rival and the two lags alone."""
    fitters = [_StageFit(search, lag, search.everything) for lag in {1, *(max(linear_lag - k, 1) for k in _EARLIER)}]
    rough = min(fitters, key=lambda fitter: fitter.error)
    if _PRICE * rough.error >= min(math.sqrt(fitter.square(fitter.lags)) for fitter in fitters):
        return None
    best = _at_best_lag(rough)
    if _PRICE * best.error >= rival_error:
        return None
    linear_error, errors = _held_out_errors(search, best.lag)
    if not _PRICE * errors.min() < min(rival_error, linear_error):
        return None
    return _as_rules(best.rules[np.argmin(errors)], best.lag, float(errors.min()))
