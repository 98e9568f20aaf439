"""Metrics of a run, each defined once, sample by sample. Traces, scores, sweeps, the tuner and the proof use these."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache, reduce, wraps
from typing import NamedTuple, cast, overload

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.formula import Memory, Number, Value, apply, as_value, clip, least, most, symbols, total, where
from fuzzyctl.formula.recurrence import Recurrence

RECOVERED = 0.05  #: of its peak error: the band after an upset, unless the task's tolerance is wider
_NEAR_EDGE = 0.87  # bands, from which an error counts in part in `soft_settling`
_WIDE_BAND = 4.0  # bands
_WIDE_SHARE = 0.13
_HUGE = 1e12
_RUNAWAY = 100.0  # times the largest error that the reference asked for
_GROWTH = 1.2  # from the first three quarters of a run to the last


class Sample(NamedTuple):
    """One tracked output of a run at one sample, as formulas.

    Attributes
    ----------
    k : the sample's number, from 0 to `n_samples` - 1
    r, y, u : the reference, the true output, and all the commands
    start, step, band : where the step starts, its signed size, and how close counts as settled. An output that must
        hold still while another moves has a step of 0.
    outputs : every output, tracked or not
    states : those that the plant names, in the order of its `state_names`
    rests : each output's reference or rest; with starts or weights, also the rest of each command and state
    """

    k: Value
    n_samples: Value
    dt: Value
    r: Value
    y: Value
    u: Sequence[Value]
    start: Value
    step: Value
    band: Value
    outputs: Sequence[Value]
    states: Sequence[Value] = ()
    rests: Sequence[Value] = ()

    @property
    def error(self) -> Value:
        """r - y."""
        return self.r - self.y

    @property
    def progress(self) -> Value:
        """0 at the start of the step, and 1 at its target."""
        return (self.y - self.start) * (1 / self.step)

    def last(self, parts: int) -> tuple[Value, Value]:
        """Whether this sample lies in the last of so many parts of the run, and how many samples do."""
        count = most(apply("floor", self.n_samples / parts), 1.0)
        return self.k >= self.n_samples - count, count


#: Gives its value for the run so far. `Memory.peak`, `total` and `previous` look back. Its name is the function's.
Figure = Callable[[Sample, Memory], Value]


def _integral(now: Sample, past: Memory, value: Value) -> Value:
    """By the trapezoidal rule."""
    is_end = (now.k <= 0) | (now.k >= now.n_samples - 1)
    return past.total(where(is_end, 0.5 * value, value)) * now.dt


def rmse(now: Sample, past: Memory) -> Value:
    return apply("sqrt", past.total(now.error**2) / now.n_samples)


def settling_time(now: Sample, past: Memory) -> Value:
    """When the final stay within the band began, unless that stay is too short to trust.

    An oscillation may happen to end inside the band. So the last stay must be longer than every earlier visit, or
    cover a tenth of the run.
    """
    inside = abs(now.error) < now.band
    entered = past.state()
    longest_visit = past.peak(where(inside | (entered <= 0), 0.0, now.k - entered))
    entered = past.keep(entered, where(inside, entered, now.k + 1))
    stay = now.n_samples - entered
    trusted = (entered <= 0) | (stay > longest_visit + 1) | (stay >= most(now.n_samples / 10, 2.0))
    return where(trusted, entered * now.dt, math.inf)


def overshoot(now: Sample, past: Memory) -> Value:
    """In percent of the step."""
    return 100 * past.peak(now.progress - 1)


def undershoot(now: Sample, past: Memory) -> Value:
    """How far the output went the wrong way from its start, in percent of the step."""
    return 100 * past.peak(-now.progress)


def rise_time(now: Sample, past: Memory) -> Value:
    reached = past.peak(now.progress)
    return where(reached >= 0.9, past.total((reached >= 0.1) & (reached < 0.9)) * now.dt, math.inf)


def steady_state_error(now: Sample, past: Memory) -> Value:
    at_end, count = now.last(20)
    return past.total(where(at_end, now.error, 0.0)) / count


def iae(now: Sample, past: Memory) -> Value:
    return _integral(now, past, abs(now.error))


def itae(now: Sample, past: Memory) -> Value:
    return _integral(now, past, now.k * now.dt * abs(now.error))


def control_effort(now: Sample, past: Memory) -> Value:
    return past.total(where(now.k < now.n_samples - 1, total(u**2 for u in now.u), 0.0)) * now.dt


def diverged(now: Sample, past: Memory) -> Value:
    """1 if the output overflowed, or ended far away and still growing."""
    first = past.total(where(now.k <= 0, now.y, 0.0))
    asked = past.peak(abs(now.r - first))
    (at_end, _) = now.last(4)
    late = past.peak(where(at_end, abs(now.error), 0.0))
    early = past.peak(where(at_end, 0.0, abs(now.error)))
    overflowed = past.peak(where(abs(now.y) < math.inf, 0.0, 1.0))
    return overflowed | ((asked > 0) & (late > _RUNAWAY * asked) & (late > _GROWTH * early))


def _command_change(now: Sample, past: Memory) -> Value:
    """The largest change of a command since the last sample."""
    return where(now.k > 0, most(*(abs(u - past.previous(u)) for u in now.u)), 0.0)


def travel(now: Sample, past: Memory) -> Value:
    """The command's total movement."""
    return past.total(_command_change(now, past))


def chatter(now: Sample, past: Memory) -> Value:
    """The command's RMS change per sample over the last eighth of the run."""
    at_end, count = now.last(8)
    return apply("sqrt", past.total(where(at_end, _command_change(now, past) ** 2, 0.0)) / count)


@cache
def switching(places: tuple[int, ...]) -> Figure:
    """The figure "switches": how often the on/off actuators at some places have gone on or off."""

    def switches(now: Sample, past: Memory) -> Value:
        changes = (where(abs(now.u[i] - past.previous(now.u[i])) > 0, 1.0, 0.0) for i in places)
        return past.total(where(now.k > 0, total(changes), 0.0))

    return switches


def smooth_chatter(weights: Sequence[float], switched: Collection[int]) -> Figure:
    """The `weighted` chatter of the commands that are not `switched`."""
    return weighted(chatter, tuple(0.0 if place in switched else weight for place, weight in enumerate(weights)))


@cache
def weighted(figure: Figure, weights: tuple[float, ...]) -> Figure:
    """A figure of the commands, each times its weight, for actuators that differ in range."""

    @wraps(figure)
    def scaled(now: Sample, past: Memory) -> Value:
        return figure(now._replace(u=[weight * u for weight, u in zip(weights, now.u, strict=True)]), past)

    return scaled if set(weights) != {1.0} else figure


def _size(error: Value) -> Value:
    """Infinite where the output has overflowed."""
    return where(abs(error) < math.inf, abs(error), math.inf)


def late_error(now: Sample, past: Memory) -> Value:
    """The largest error over the last eighth of the run, in bands."""
    return past.peak(where(now.last(8)[0], _size(now.error), 0.0)) / now.band


def peak_error(now: Sample, past: Memory) -> Value:
    """The largest error. In a move, that is the following error."""
    return past.peak(_size(now.error))


@overload
def recovery_band(band: Number, peak: Value) -> Value: ...
@overload
def recovery_band(band: Array | float, peak: Array) -> Array: ...
def recovery_band(band: Number | Array, peak: Value | Array) -> Value | Array:
    """The band after an upset, from the narrowest band and the peak error: as a formula, or for some runs."""
    if isinstance(peak, Value):
        return most(cast(Number, band), RECOVERED * peak)
    return np.maximum(cast(Array, band), RECOVERED * peak)


def recovery_time(now: Sample, past: Memory) -> Value:
    """The settling time after an upset, which has no step to set its band."""
    return settling_time(now._replace(band=recovery_band(now.band, peak_error(now, past))), past)


def soft_settling(now: Sample, past: Memory) -> Value:
    """The settling time in samples, with slopes where that has steps.

    An error just inside the band counts in part, so that the search keeps clear of the edge. A smaller share goes to
    a wider band, so that it also gains by shrinking an error that is still outside.
    """
    bands = least(_HUGE, abs(now.error) * (1 / now.band))
    near = clip((bands - _NEAR_EDGE) * (1 / (1 - _NEAR_EDGE)), 0, 1)
    wide = clip((bands - 1) * (1 / (_WIDE_BAND - 1)), 0, 1)
    return (1 - _WIDE_SHARE) * past.peak((now.k + 1) * near) + _WIDE_SHARE * past.peak((now.k + 1) * wide)


STANDARD: tuple[Figure, ...] = (
    rmse,
    settling_time,
    overshoot,
    undershoot,
    rise_time,
    steady_state_error,
    iae,
    itae,
    control_effort,
    diverged,
)
_OF_SETTLING = (settling_time, soft_settling, late_error)
START, STEP, BAND, N_SIZES = range(4)  #: what a metric needs to know of each output; see `Sample`


def _combined(figure: Figure, memory: Memory, samples: Sequence[Sample]) -> Value:
    """A figure over several outputs: the sum of an integral, and else the worst. Only one that moves can overshoot."""
    values = [figure(now, memory) for now in samples]
    if len(values) == 1:
        return values[0]
    if figure in (iae, itae):
        return total(values)
    if figure is steady_state_error:
        return reduce(lambda a, b: where(abs(b) > abs(a), b, a), values)
    if figure in (overshoot, undershoot, rise_time):
        values = [where(abs(now.step) > 0, value, 0.0) for now, value in zip(samples, values, strict=True)]
    return most(*values)


def worst_of(
    figures: Sequence[Figure],
    memory: Memory,
    clock: Sequence[Number],
    signals: tuple[Sequence[Value], Sequence[Value], Sequence[Value]],
    sizes: Sequence[Value],
    tracked: Sequence[int],
    states: Sequence[Value] = (),
) -> list[Value]:
    """Each figure over the tracked outputs. `clock` is (n_samples, dt), and `signals` is (r, y, u).

    `sizes` may go on with the rest of each command and state. The other outputs must then settle in their bands too.
    """
    (r, y, u) = signals
    (n_samples, dt) = map(as_value, clock)
    rests = sizes[N_SIZES * len(y) :]
    samples = []
    for i in range(len(y)):
        start, step, band = sizes[N_SIZES * i : N_SIZES * (i + 1)]
        samples.append(Sample(memory.sample, n_samples, dt, r[i], y[i], u, start, step, band, y, states, [*r, *rests]))
    of_tracked = [samples[i] for i in tracked]
    of_settling = samples if rests else of_tracked
    return [_combined(figure, memory, of_settling if figure in _OF_SETTLING else of_tracked) for figure in figures]


@cache
def _over_traces(
    figures: tuple[Figure, ...], n_outputs: int, n_inputs: int, n_states: int, n_sizes: int, tracked: tuple[int, ...]
) -> Recurrence:
    memory = Memory()
    clock = symbols(2)
    sizes = symbols(n_sizes)
    r = symbols(n_outputs)
    y = symbols(n_outputs)
    u = symbols(n_inputs)
    x = symbols(n_states)
    results = worst_of(figures, memory, clock, (r, y, u), sizes, tracked, x)
    return Recurrence.of(memory, results, shared=clock, cases=sizes, streams=[*r, *y, *u, *x], lanes=1)


def measure(
    figures: tuple[Figure, ...],
    r: Array,
    y: Array,
    u: Array,
    *,
    dt: float,
    sizes: Array,
    tracked: tuple[int, ...] = (0,),
    states: Array | None = None,
) -> Array:
    """(figures, runs), from signals of shape (runs, samples, channels) and a row of `sizes` for each run."""
    n_runs, n_samples, n_outputs = y.shape
    x = y[..., :0] if states is None else states
    streams = np.concatenate([np.broadcast_to(r, y.shape), y, u, x], axis=2, dtype=np.float64)
    recurrence = _over_traces(figures, n_outputs, u.shape[2], x.shape[2], sizes[0].size, tracked)
    return recurrence.run(n_samples, np.array([[n_samples, dt]]), sizes.reshape(n_runs, -1, 1), streams[..., None])[0]


_OF_A_STEP = (settling_time, overshoot, undershoot, rise_time)


@dataclass(frozen=True)
class Metrics:
    """How well an output followed its reference. With e = r - y:

    Attributes
    ----------
    rmse : root of the mean of e^2 over all samples
    settling_time : seconds from the step until y stays within the band; inf if it never does
    overshoot : how far y passed the target, in percent of the step
    undershoot : how far y went the wrong way from its start, in percent of the step
    rise_time : seconds from 10% to 90% of the step; inf if y never gets there
    steady_state_error : the mean of e over the last 5% of the run
    iae, itae : integrals of |e| and of t |e|, by the trapezoidal rule
    control_effort : integral of u^2 under the hold
    status : "settled", "never settled", "diverged" (every figure is inf), or "no step" (the reference is not
        one step, so settling time, overshoot, undershoot and rise time are NaN)
    """

    rmse: float
    settling_time: float
    overshoot: float
    undershoot: float
    rise_time: float
    steady_state_error: float
    iae: float
    itae: float
    control_effort: float
    status: str

    @property
    def settled(self) -> bool:
        """Whether the response to a step came to stay within the band."""
        return self.status == "settled"

    @property
    def diverged(self) -> bool:
        """Whether the output overflowed, or ended far away and still growing."""
        return self.status == "diverged"


def metrics_of(t: Array, r: Array, y: Array, u: Array, band: float, tolerance: float | None) -> Metrics:
    """The metrics of one output."""
    changes = np.flatnonzero(np.diff(r))
    first, start = (changes[0] + 1, r[0]) if changes.size else (0, y[0])
    step = r[-1] - start
    dt = float(t[1] - t[0])
    sizes = np.array([[start, step, band * abs(step) if tolerance is None else tolerance]])

    def found(wanted: Sequence[Figure], first: int) -> dict[str, float]:
        signals = (signal[first:].reshape(1, len(t) - first, -1) for signal in (r, y, u))
        values = measure(tuple(wanted), *signals, dt=dt, sizes=sizes[:, None])
        return {figure.__name__: float(value[0]) for figure, value in zip(wanted, values, strict=True)}

    values = found(STANDARD, 0)
    if values.pop("diverged"):
        return Metrics(**dict.fromkeys(values, math.inf), status="diverged")
    if changes.size > 1 or step == 0:
        return Metrics(**values | {figure.__name__: math.nan for figure in _OF_A_STEP}, status="no step")
    if first:
        values |= found(_OF_A_STEP, first)
    return Metrics(**values, status="never settled" if math.isinf(values["settling_time"]) else "settled")
