"""Timing faults, and the events that they make: SimPy schedules the sensor, the controller and the actuator.

When things happen does not depend on any signal. So the schedule of a run is made first, and `event_engine` plays it.
"""

from array import array
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fuzzyctl._checks import assign, non_negative
from fuzzyctl._jit import Array, Indices
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop.contracts import Plant, split_delay
from fuzzyctl.loop.kernels import flows

TICKS = 2**40  #: in one sample. Time is a whole number of ticks, so events that coincide do so exactly.
MAX_EVENTS = 20_000_000  #: of one run
_KEPT_EVENTS = 2000  # of one run
_KEPT_RUNS = 1024

#: The columns of a schedule. A reading or a command on its way is kept in a numbered SLOT.
TICK, ACTION, SAMPLE, SLOT, _RANK = range(5)
#: What happens. The last three give the plant its load, its disturbed inputs and its disturbed fields.
SENSE, LOSE, CONTROL, SEND, LIMIT, ACT, RECORD, LOAD, INPUTS, FIELDS = range(10)
# Within one tick, things happen in the order of their ranks.
_SENSING, _ARRIVING, _CLOCKING, _SENDING, _TAKING_UP, _ACTING, _RECORDING, _DISTURBING, _N_RANKS = range(9)


@dataclass(frozen=True, kw_only=True)
class Timing:
    """How a real loop departs from ideal sampling. Times are in seconds, and 0 means ideal.

    Parameters
    ----------
    jitter : each sample is taken up to this much early or late, evenly at random
    network_delay, network_jitter : from sensor to controller: a fixed part, and up to this much more at random
    computation_delay : from the controller's start to its command
    drop : the chance that a sample is lost. The controller then skips its turn, and the last command stays.
    quantum, command_quantum : the sensor's and the actuator's resolution, in their own units. The first replaces
        the plant's `resolution`.
    sensor_period : the sensor's own period. The controller then runs on its own clock, on the newest sample.
    actuator_period : the actuator's own period; it then takes up the newest command only at its ticks
    points : how many times the output is recorded in each sample

    Examples
    --------
    >>> import control
    >>> from fuzzyctl import simulate
    >>> from fuzzyctl.controllers import PID
    >>> late = Timing(computation_delay=0.05)
    >>> simulate(control.tf(1, [1, 0]), PID(1.0, dt=0.1), 1.0, 0.1, timing=late).y.round(6).tolist()
    [0.0, 0.05]
    """

    jitter: float = 0.0
    network_delay: float = 0.0
    network_jitter: float = 0.0
    computation_delay: float = 0.0
    drop: float = 0.0
    quantum: float = 0.0
    command_quantum: float = 0.0
    sensor_period: float = 0.0
    actuator_period: float = 0.0
    points: int = 1

    def __post_init__(self) -> None:
        assign(self, **{f.name: non_negative(f.name, getattr(self, f.name)) for f in fields(self)})
        if self.drop >= 1 or self.points % 1 or not 1 <= self.points <= 1000:
            raise FuzzyctlError("drop is a chance below 1, and points a whole number from 1 to 1000.")
        assign(self, points=int(self.points))

    @property
    def _fixed_delay(self) -> float:
        return self.network_delay + self.computation_delay + (self.sensor_period + self.actuator_period) / 2

    def lateness(self, dt: float) -> tuple[float, float]:
        """The fewest and the most samples by which `to_first_order` delays a command."""
        least = max(self._fixed_delay - self.jitter, 0.0)
        return least / dt, (self._fixed_delay + self.jitter + self.network_jitter) / dt

    def to_first_order(self, dt: float, n_samples: int, seeds: Iterable[Sequence[int]]) -> Array:
        """As `Signals.faults`, for the runs that `Scheduler` makes from some seeds. A search has no time for events.

        A device on its own clock counts as half its period late.
        """
        draws = [np.random.default_rng(seed).random((n_samples, 3)) for seed in seeds]
        shift, late, lost = np.transpose(draws, (2, 0, 1))
        skew = (2 * shift - 1) * self.jitter
        delay = self._fixed_delay + late * self.network_jitter
        columns = lost < self.drop, skew / dt, np.maximum(skew + delay, 0) / dt, self.quantum, self.command_quantum
        return np.stack(np.broadcast_arrays(*columns), axis=2, dtype=np.float64)

    def n_records(self, n_samples: int) -> int:
        """How many times the output of a run is recorded."""
        return (n_samples - 1) * self.points + 1

    def n_events(self, dt: float, n_samples: int) -> float:
        """About how many a run has."""
        turns = sum(dt / (period or dt) for period in (self.sensor_period, self.actuator_period))
        return n_samples * (self.points + 2 + 2 * turns)

    def check(self, plant: Plant, n_samples: int = 1) -> None:
        """Refuse timing that does not suit the plant, or a run with too many events."""
        if 2 * self.jitter >= (self.sensor_period or plant.dt):
            raise FuzzyctlError("jitter must be less than half the sensor's period, or samples would swap places.")
        if any(0 < period < plant.dt / 1000 for period in (self.sensor_period, self.actuator_period)):
            raise FuzzyctlError("a sensor or an actuator can run at most 1000 times in each sample.")
        if self.n_events(plant.dt, n_samples) > MAX_EVENTS:
            raise FuzzyctlError("this run is too large for the event engine; shorten it, or record fewer points.")
        times = [self.network_delay, self.computation_delay, self.sensor_period, self.actuator_period]
        between = (
            self.jitter or self.network_jitter or self.points > 1 or any(split_delay(t, plant.dt)[1] for t in times)
        )
        if not flows(plant) and split_delay(plant.delay, plant.dt)[1]:
            between = True
        if between and not flows(plant):
            raise FuzzyctlError(
                f"a {type(plant).__name__} exists only at its samples, so it takes no jitter or points, and only "
                "delays and periods of whole samples. Give a continuous plant."
            )


class TimedCases(NamedTuple):
    """The timing of some cases, and for each the seed from which its faults are drawn."""

    timing: Timing
    seeds: Sequence[Sequence[int]]


def _ticks(seconds: float, dt: float) -> int:
    samples, rest = split_delay(seconds, dt)
    return samples * TICKS + round(rest / dt * TICKS)


class _Devices:
    """The sensor, the controller and the actuator. Each notes what it does, and sets the time of what follows."""

    def __init__(self, timing: Timing, dt: float, delay: float, n_samples: int, seed: Sequence[int]) -> None:
        import simpy

        self.env = simpy.Environment()
        self.events = array("q")
        self._has_own_clock = bool(timing.sensor_period)
        self._sensor_period = _ticks(timing.sensor_period, dt) or TICKS
        self._actuator_period = _ticks(timing.actuator_period, dt)
        self._computing = _ticks(timing.computation_delay, dt)
        self._dead_time = _ticks(delay, dt)
        self._newest = -1  # of the readings that have arrived
        self._n_computed = 0
        self._n_limited = 0
        n_readings = (n_samples - 1) * TICKS // self._sensor_period + 1
        shift, late, lost = np.random.default_rng(seed).random((n_readings, 3)).T
        shifts = np.round((2 * shift - 1) * _ticks(timing.jitter, dt)).astype(np.int64)
        self._times = np.maximum(np.arange(n_readings) * self._sensor_period + shifts, 0).data
        delays = np.round(late * timing.network_jitter / dt * TICKS).astype(np.int64)
        self._delays = (delays + _ticks(timing.network_delay, dt)).data
        self._is_lost = (lost < timing.drop).data
        self._at(self._times[0], _SENSING, self._sense, 0)
        if self._has_own_clock:
            self._at(0, _CLOCKING, self._clock, 0)
        if self._actuator_period:
            self._at(0, _TAKING_UP, self._take_up, 0)

    def _at(self, tick: int, rank: int, then: Callable[[int, int, object], None], number: int) -> None:
        env = self.env
        env.timeout(_N_RANKS * tick + rank - env.now).callbacks.append(partial(then, tick, number))

    def _sense(self, tick: int, reading: int, _: object) -> None:
        if self._is_lost[reading]:
            self.events.extend((tick, LOSE, reading * self._sensor_period // TICKS, reading, _SENSING))
        else:
            nearest = round(reading * self._sensor_period / TICKS)
            self.events.extend((tick, SENSE, nearest, reading, _SENSING))
            self._at(tick + self._delays[reading], _ARRIVING, self._arrive, reading)
        if reading + 1 < len(self._times):
            self._at(self._times[reading + 1], _SENSING, self._sense, reading + 1)

    def _arrive(self, tick: int, reading: int, _: object) -> None:
        if reading > self._newest:  # One that was overtaken is of no use.
            self._newest = reading
            if not self._has_own_clock:
                self._control(tick, max(reading, tick // TICKS), _ARRIVING)

    def _clock(self, tick: int, sample: int, _: object) -> None:
        if self._newest >= 0:
            self._control(tick, sample, _CLOCKING)
        self._at(tick + TICKS, _CLOCKING, self._clock, sample + 1)

    def _control(self, tick: int, sample: int, rank: int) -> None:
        self.events.extend((tick, CONTROL, sample, self._newest, rank))
        self._at(tick + self._computing, _SENDING, self._send, self._n_computed)
        self._n_computed += 1

    def _send(self, tick: int, command: int, _: object) -> None:
        self.events.extend((tick, SEND, 0, command, _SENDING))
        if not self._actuator_period:
            self._limit(tick, _SENDING)

    def _take_up(self, tick: int, turn: int, _: object) -> None:
        self._limit(tick, _TAKING_UP)
        self._at(tick + self._actuator_period, _TAKING_UP, self._take_up, turn + 1)

    def _limit(self, tick: int, rank: int) -> None:
        self.events.extend((tick, LIMIT, 0, self._n_limited, rank))
        self.events.extend((tick + self._dead_time, ACT, 0, self._n_limited, _ACTING))
        self._n_limited += 1


def _device_events(timing: Timing, dt: float, delay: float, n_samples: int, seed: tuple[int, ...]) -> Indices:
    devices = _Devices(timing, dt, delay, n_samples, seed)
    devices.env.run(_N_RANKS * (n_samples - 1) * TICKS + _RECORDING)
    return np.frombuffer(devices.events, np.int64).reshape(-1, _RANK + 1)


@lru_cache(maxsize=_KEPT_RUNS)
def _kept_events(
    timing: Timing, dt: float, delay: float, n_samples: int, seed: tuple[int, ...]
) -> tuple[Indices, NDArray[np.int16]]:
    """Every rival meets the same cases. So short runs keep their events: the ticks, and the other columns."""
    events = _device_events(timing, dt, delay, n_samples, seed)
    return events[:, TICK].copy(), events[:, ACTION:].astype(np.int16)


def _regular(action: int, rank: int, count: int, first: int = 0, points: int = 1) -> Indices:
    """So many events, `points` in each sample, from a `first` tick on."""
    numbers = np.arange(count)
    samples, parts = np.divmod(numbers, points)
    events = np.empty((count, _RANK + 1), np.int64)
    events[:, TICK] = first + samples * TICKS + parts * TICKS // points
    events[:, ACTION] = action
    events[:, SAMPLE] = samples
    events[:, SLOT] = numbers
    events[:, _RANK] = rank
    return events


class Scheduler:
    """The events of runs that differ only in their seed.

    The load has `n_loads` samples, after which it stays; and the disturbances likewise.
    """

    def __init__(self, timing: Timing, plant: Plant, n_samples: int, n_loads: int, n_disturbances: int) -> None:
        self._run = timing, plant.dt, plant.delay, n_samples
        self._is_short = timing.n_events(plant.dt, n_samples) <= _KEPT_EVENTS
        self._end = (n_samples - 1) * TICKS
        dead_time = _ticks(plant.delay, plant.dt)
        # As in the fixed-step engine, a load changes at the moment in each sample at which an ideal command does.
        self._regular = [
            _regular(RECORD, _RECORDING, timing.n_records(n_samples), points=timing.points),
            _regular(LOAD, _ACTING, n_loads, dead_time % TICKS),
            _regular(INPUTS, _ACTING, n_disturbances, dead_time),
            _regular(FIELDS, _DISTURBING, n_disturbances),
        ]

    def schedule(self, seed: Sequence[int]) -> tuple[Indices, Indices]:
        """A row for each event; and the numbers of those that come before the run ends, in their order."""
        if self._is_short:
            of_devices = np.column_stack(_kept_events(*self._run, tuple(seed)))
        else:
            of_devices = _device_events(*self._run, tuple(seed))
        events = np.vstack([of_devices, *self._regular])
        order = np.lexsort((events[:, _RANK], events[:, TICK]))
        return events, order[: np.count_nonzero(events[:, TICK] <= self._end)]
