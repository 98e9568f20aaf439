"""What a model does under constant inputs, beside what the log did."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.identify.dynamics._narx_model import NARXModel
from fuzzyctl.identify.dynamics._process_model import ProcessModel
from fuzzyctl.identify.dynamics.learnt_plant import LearntPlant
from fuzzyctl.identify.dynamics.recordings import Recordings
from fuzzyctl.identify.dynamics.residuals import noise_variance

# As shares of a signal's range in the log:
_STILL = 0.02  # what moves less stands still
_ELSEWHERE = 0.25  # a model that ends further from a rest does not share it
_SWINGING = 0.1
_PARTED = 3.0  # Runs under one input that lie so far apart have not merely started apart.
_GONE = 10.0

_SHORTEST_HOLD = 20
_MOST_HOLDS = 24
_PAUSE = 8  # samples
_LONG_RUN = (1000, 20_000)  # samples: the least and the most
_LEVELS = (0.1, 0.3, 0.5, 0.7, 0.9)  # quantiles of the inputs at which a model is held
_SPEEDING_UP = 6.0  # from the second quarter of a run to the last; a double integrator on a ramp gives 5.3
_SETTLED = 0.15  # of a step response, still to come
_LATER = 10  # times the log: how far a step response is followed
_LONGEST_RESPONSE = 100_000  # samples
_ENDLESS = 1e100


class Hold(NamedTuple):
    """The second half of a stretch of a log in which the inputs stood still."""

    u: Array
    y: Array
    samples: int
    is_rest: bool
    is_swinging: bool


def _stretches(u: Array, span: Array, shortest: int) -> list[tuple[int, int]]:
    """The longest between the inputs' jumps, of those in which they do not creep either."""
    jumps = np.flatnonzero((np.abs(np.diff(u, axis=0)) > _STILL * span).any(axis=1)) + 1
    ends = np.concatenate([[0], jumps, [len(u)]])
    longest = np.argsort(-np.diff(ends), kind="stable")[:_MOST_HOLDS]
    pairs = ((int(ends[i]), int(ends[i + 1])) for i in longest)
    return [(a, b) for a, b in pairs if b - a >= shortest and (u[a:b].std(axis=0) <= _STILL / 4 * span).all()]


def holds(recordings: Recordings, lag: int) -> list[Hold]:
    """Those that last well beyond a dead time of `lag` samples."""
    u_span = np.ptp(recordings.u, axis=0)
    y_span = np.ptp(recordings.y, axis=0)
    found = []
    for part in recordings.parts:
        for start, end in _stretches(part.u, u_span, _SHORTEST_HOLD):
            if start and end - start < 2 * lag + _SHORTEST_HOLD:
                continue
            y = part.y[(start + end) // 2 : end]
            t = np.linspace(0, 1, end - (start + end) // 2)
            slope, level = np.polyfit(t, y, 1)
            around = y - level - np.outer(t, slope)
            swing = np.sqrt(np.maximum(around.var(axis=0) - noise_variance(around), 0)) / y_span
            is_rest = (np.abs(slope) < _STILL * y_span).all() and (swing < _STILL).all()
            hold = Hold(part.u[start:end].mean(axis=0), y.mean(axis=0), len(y), is_rest, (swing > _SWINGING).any())
            found.append(hold)
    return sorted(found, key=lambda hold: -hold.samples)[:_MOST_HOLDS]


def long_run(recordings: Recordings) -> int:
    """For how many samples a model is held, to see where it ends."""
    return int(np.clip(2 * max(len(part.y) for part in recordings.parts), *_LONG_RUN))


def _listed(values: Array) -> str:
    return ", ".join(f"{value:.4g}" for value in values)


def _unrest(y: Array, span: float) -> str:
    """How an output that was left alone fails to come to rest. A steady ramp is no such failure."""
    is_gone = ~(np.abs(y - y[0]) < _GONE * span)
    quarters = np.array_split(y[: int(np.argmax(is_gone))] if is_gone.any() else y, 4)
    early = quarters[1]
    late = quarters[3]
    if len(late) < 2 or (np.ptp(late) > _STILL * span and np.ptp(late) > _SPEEDING_UP * np.ptp(early)):
        return "runs away"
    travel = np.abs(np.diff(late)).sum()
    is_swinging = np.ptp(late) > _STILL * span and travel > 1.5 * np.ptp(late)
    return "oscillates by itself" if is_swinging and np.ptp(late) > 0.7 * np.ptp(early) else ""


def middle(table: Array) -> Array:
    """The median of each column."""
    return np.median(table[:: 1 + len(table) // _LONG_RUN[1]], axis=0)


def approach(recordings: Recordings, level: Array) -> Array:
    """Inputs that go gently from the middle of the log to a level, and then stay there for a long time."""
    samples = long_run(recordings)
    return np.vstack([np.linspace(middle(recordings.u), level, samples // 4), np.tile(level, (samples, 1))])


def held_at(plant: LearntPlant, recordings: Recordings, level: Array) -> Array:
    """The outputs under an `approach`."""
    return plant.from_standstill(approach(recordings, level), middle(recordings.y))


def _levels(recordings: Recordings) -> Array:
    """Inputs that the log had together, from low to high in each."""
    u = recordings.u[:: 1 + len(recordings.u) // _LONG_RUN[1]]
    return np.unique(u[np.argsort(u, axis=0)[(np.array(_LEVELS) * len(u)).astype(int)].ravel()], axis=0)


def _outermost_pauses(y: Array) -> Array:
    """Of the outputs at which the log pauses, the highest and the lowest. There may be none."""
    stretches = y[: len(y) // _PAUSE * _PAUSE].reshape(-1, _PAUSE, y.shape[1])
    pauses = stretches[(np.ptp(stretches, axis=1) < _STILL * np.ptp(y, axis=0)).all(axis=1), 0]
    return pauses[np.union1d(pauses.argmin(axis=0), pauses.argmax(axis=0))] if len(pauses) else pauses


def _lost_from_an_end(plant: LearntPlant, y: Array, levels: Array) -> Iterator[str]:
    """Rules may hold in the middle of the log, and yet run away on a step from a high or low output."""
    starts = _outermost_pauses(y)
    centre = middle(y)
    span = np.ptp(y, axis=0)
    for level in levels:
        u = np.tile(level, (_LONG_RUN[0], 1))
        usual = plant.from_standstill(u, centre)
        if not (np.abs(usual - centre) < _PARTED * span).all():  # It integrates, and the run has left the log.
            continue
        for start in starts:
            if not (np.abs(plant.from_standstill(u, start) - usual) < _PARTED * span).all():
                yield (
                    f"From an output of {_listed(start)}, with the input held at {_listed(level)}, the model runs far "
                    "out of the log's range. Record large steps too."
                )
                return


def behaviour_faults(plant: LearntPlant, recordings: Recordings) -> Iterator[str]:
    """A model must rest where the log rests, and be stable unless the plant was not."""
    seen = holds(recordings, plant.dead_samples)
    span = np.ptp(recordings.y, axis=0)
    rests = [hold for hold in seen if hold.is_rest]
    for hold in rests:
        end = plant.from_standstill(np.tile(hold.u, (min(4 * hold.samples, _LONG_RUN[1]), 1)), hold.y)[-1]
        if not (np.abs(end - hold.y) <= _ELSEWHERE * span).all():
            yield (
                f"With the input at {_listed(hold.u)} the log rests at {_listed(hold.y)}, but from there the model "
                f"goes to {_listed(end)}. Record more steps around that level."
            )
            break
    if isinstance(plant, ProcessModel) or any(hold.is_swinging for hold in seen):
        return
    levels = _levels(recordings)
    for u in (*(hold.u for hold in rests), *levels):
        run = held_at(plant, recordings, u)
        if how := next(filter(None, map(_unrest, run.T, span)), ""):
            yield f"With the input held at {_listed(u)} the model {how}, and the log does not. Record longer holds."
            return
    yield from _lost_from_an_end(plant, recordings.y, levels)


def rings_on(plant: LearntPlant, recordings: Recordings) -> bool:
    """Whether the answer to a step still swings after as long as the log."""
    inputs = np.tile(recordings.u.max(axis=0), (long_run(recordings), 1))
    inputs[0] = recordings.u.min(axis=0)
    late = np.array_split(plant.from_standstill(inputs, middle(recordings.y)), 2)[1]
    travel = np.abs(np.diff(late, axis=0)).sum(axis=0)
    return not (travel - np.ptp(late, axis=0) < _STILL * np.ptp(recordings.y, axis=0)).all()


def _time_to_answer(recordings: Recordings, source: int) -> int:
    """The most samples that follow a clear move of an input. A recording that holds it where it was left goes on."""
    span = np.ptp(recordings.u[:, source])
    times = [0]
    left_at = np.inf
    for part in recordings.parts:
        goes_on = times[-1] and (np.abs(part.u[:, source] - left_at) <= _SWINGING * span).all()
        left_at = part.u[-1, source]
        if goes_on:
            times[-1] += len(part.u)
            continue
        has_moved = np.abs(part.u[:, source] - part.u[0, source]) > _SWINGING * span
        times.append(len(part.u) - int(np.argmax(has_moved)) if has_moved.any() else 0)
    return max(times)


def _too_short(name: str, elapsed: float, needed: float) -> str:
    return (
        f"The log is shorter than the plant's response: {name} is still on its way when the log ends, {elapsed:.4g} s "
        f"after the input moves, so its gain is a guess. Record for {needed:.3g} s after a step, or until {name} "
        "stands still."
    )


def unfinished_arx(plant: NARXModel, recordings: Recordings, witness: ProcessModel | None = None) -> Iterator[str]:
    """As `unfinished`, by the step responses of a linear ARX model. One that ramps on is an integrator.

    A `witness` is a process model whose gains the log fixes. It vouches for a like gain. Beyond a step test it also
    vouches for an integrator, to which ARX gives a slow pole.
    """
    times = [_time_to_answer(recordings, source) for source in range(plant.n_inputs)]
    inputs = np.tile(middle(recordings.u), (min(_LATER * max(times) + 2, _LONGEST_RESPONSE), 1))
    unbounded = plant.replace(bounds=((-_ENDLESS, _ENDLESS),) * plant.n_outputs)
    held = unbounded.from_standstill(inputs, middle(recordings.y))
    is_stepped = np.arange(len(inputs))[:, None] > 0
    steps = np.diag(np.ptp(recordings.u, axis=0))
    responses = [unbounded.from_standstill(inputs + is_stepped * step, middle(recordings.y)) - held for step in steps]
    for output, own in enumerate(np.transpose(responses, (2, 0, 1))):
        source = int(np.argmax(np.abs(own[:, -1])))
        response = own[source]
        samples = times[source]
        if not 0 < samples < len(response) // 2 or abs(response[-1]) < np.abs(response).max() / 2:
            continue
        if witness:
            path = witness.processes[output][source]
            is_alike = abs(path.gain * steps[source, source] / response[-1] - 1) <= _SETTLED
            is_vouched_for = not recordings.is_step_test if path.integrates else is_alike
            if is_vouched_for:
                continue
        is_near = np.abs(response / response[-1] - 1) <= _SETTLED
        is_ramp = abs(response[-1]) > (1 - _SETTLED) * abs(response[samples]) * len(response) / samples
        if not (is_near[: samples + 1].any() or is_ramp):
            yield _too_short(recordings.output_names[output], samples * plant.dt, 2 * is_near.argmax() * plant.dt)


def _time_from_start(plant: ProcessModel, recordings: Recordings, output: int) -> int:
    """The most samples of a recording that starts far from rest. Its start is as good as a step."""
    gains = [process.steady_gain for process in plant.processes[output]]
    rest = np.broadcast_to(plant.offsets[1], plant.n_outputs)[output]
    span = np.ptp(recordings.y[:, output])
    distances = (rest + (part.u[0] - plant.offsets[0]) @ gains - part.y[0, output] for part in recordings.parts)
    return max(len(part.y) * bool(abs(far) > span) for part, far in zip(recordings.parts, distances, strict=True))


def unfinished(plant: ProcessModel, recordings: Recordings) -> Iterator[str]:
    """A log must last until the response from each output's main input has all but ended."""
    for output, (name, row) in enumerate(zip(recordings.output_names, plant.processes, strict=True)):
        delays = plant.dead_times[output]
        source = int(np.argmax(np.abs([process.gain for process in row]) * np.ptp(recordings.u, axis=0)))
        process = row[source]
        samples = _time_to_answer(recordings, source)
        if process.integrates or process.unstable or not process.gain or not samples:
            continue
        samples = max(samples, _time_from_start(plant, recordings, output))
        response = process.response(np.ones(samples), delays[source], plant.dt) / process.gain
        if np.abs(response - 1).min() > _SETTLED:
            yield _too_short(name, samples * plant.dt, delays[source] + 4 * sum(process.lags))
