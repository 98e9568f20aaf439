"""Timing faults: SimPy schedules the reference engine's sensor, controller and actuator, each in its own time."""

from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fuzzyctl._checks import assign, non_negative
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop._trace import Trace
from fuzzyctl.loop.batch import MAX_VALUES, Loop
from fuzzyctl.loop.contracts import Plant, split_delay
from fuzzyctl.loop.engine import (
    CYCLE,
    N_RELAY_STATES,
    OVERFLOW,
    REST,
    REST_INPUT,
    SAFE,
    Signals,
    actuator_of,
    limited,
    past_play,
    plant_input,
    quantised,
    round_readings,
    switched,
)
from fuzzyctl.loop.hardware import resolutions
from fuzzyctl.loop.kernels import flows
from fuzzyctl.loop.named_values import changer
from fuzzyctl.loop.status import DIVERGED, DROPPED

if TYPE_CHECKING:
    from simpy import Event

Process = Generator["Event", object, None]

_SENSE, _ARRIVE, _CLOCK, _SEND, _TAKE_UP, _ACT, _RECORD, _DISTURB, _N_RANKS = range(9)
_TICKS = 2**40  # in one sample. Time is a whole number of ticks, so events that coincide do so exactly.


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

    def to_first_order(self, dt: float, n_samples: int, seeds: Iterable[Sequence[int]]) -> Array:
        """As `Signals.faults`, for the runs that `run_events` has from some seeds. A search has no time for events.

        A device on its own clock counts as half its period late.
        """
        draws = [np.random.default_rng(seed).random((n_samples, 3)) for seed in seeds]
        shift, late, lost = np.transpose(draws, (2, 0, 1))
        skew = (2 * shift - 1) * self.jitter
        delay = self.network_delay + late * self.network_jitter + self.computation_delay
        delay += (self.sensor_period + self.actuator_period) / 2
        columns = lost < self.drop, skew / dt, np.maximum(skew + delay, 0) / dt, self.quantum, self.command_quantum
        return np.stack(np.broadcast_arrays(*columns), axis=2, dtype=np.float64)

    def check(self, plant: Plant) -> None:
        """Refuse timing that does not suit the plant."""
        if 2 * self.jitter >= (self.sensor_period or plant.dt):
            raise FuzzyctlError("jitter must be less than half the sensor's period, or samples would swap places.")
        if any(0 < period < plant.dt / 1000 for period in (self.sensor_period, self.actuator_period)):
            raise FuzzyctlError("a sensor or an actuator can run at most 1000 times in each sample.")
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


class _Devices:
    """The sensor, the controller and the actuator as processes around a plant, which is advanced to each event."""

    def __init__(self, loop: Loop, signals: Signals, timing: Timing, seed: Sequence[int]) -> None:
        import simpy

        self.env = simpy.Environment()
        self.timing = timing
        self.signals = signals
        self.rng = np.random.default_rng(seed)
        self.plant = loop.plant
        self.drive = loop.drive
        self.source = loop.drive.source  # with the present values of its disturbances
        self.is_flowing = flows(self.plant)
        self.disturbances = loop.drive.completed(signals.disturbances)[0]
        self.measured = dict(zip(loop.controller.measured, self.disturbances.T[loop.measured], strict=True))
        self.x = loop.starts[0]
        self.at = 0  # the tick to which the plant has been advanced
        self.tracked = list(loop.tracked)
        self.running = (loop.controller.replace(relays=()) if loop.controller.relays else loop.controller).start()
        self.running.state[:] = loop.law_state[: self.running.state.size]
        self.running.safe[:] = loop.guard[:, SAFE]
        self.actuators = actuator_of(self.plant)
        self.resolutions = resolutions(self.plant)
        self.relays = loop.relays
        self.relay_states = np.zeros((len(self.relays), N_RELAY_STATES))
        self.rest = self.actuators[:, REST_INPUT]
        self.positions = self.rest.copy()
        self.sent = self.actuators[:, REST].copy()  # by the controller
        self.last = self.sent.copy()  # within the limits
        self.command = self.sent.copy()  # after any relay
        self.applied = np.array(self.source.rest_input(), dtype=np.float64)
        self.commanded_at = -_TICKS
        self.load = np.zeros_like(self.rest)
        self.newest: tuple[int, Array] | None = None
        self.status = np.zeros(signals.n_samples, np.uint8)

    def ticks(self, seconds: float) -> int:
        samples, rest = split_delay(seconds, self.plant.dt)
        return samples * _TICKS + round(rest / self.plant.dt * _TICKS)

    def until(self, tick: int, rank: int) -> "Event":
        """Wait for a tick. Within one tick, things happen in the order of their ranks."""
        return self.env.timeout(_N_RANKS * tick + rank - self.env.now)

    @property
    def now(self) -> int:
        return int(self.env.now) // _N_RANKS

    def value(self, signal: Array) -> Array:
        """The row of a signal that holds now."""
        return signal[0, min(self.now // _TICKS, signal.shape[1] - 1)]

    def output(self) -> Array:
        if self.now > self.at and np.isfinite(self.x).all():
            span = (self.now - self.at) / _TICKS * self.plant.dt
            flow = self.source.state_after if self.is_flowing else partial(Plant.state_after, self.source)
            self.x = np.ravel(flow(self.x, self.applied.copy(), span))
        self.at = self.now
        y = np.ravel(self.source.output(self.x[: self.plant.n_states or None])) if np.isfinite(self.x).all() else np.nan
        return np.where(np.abs(y) < OVERFLOW, y, np.full(self.plant.n_outputs, np.nan))

    def push(self) -> None:
        """The plant's input has changed, or its load."""
        self.output()
        self.applied[self.drive.actuators] = plant_input(self.positions, self.load, self.signals.gain[0], self.rest)

    def sensor(self) -> Process:
        period = self.ticks(self.timing.sensor_period) or _TICKS
        timing = self.timing
        for k in range((self.signals.n_samples - 1) * _TICKS // period + 1):
            shift, late, lost = self.rng.random(3)
            yield self.until(max(k * period + round((2 * shift - 1) * self.ticks(timing.jitter)), 0), _SENSE)
            nearest = min(round(k * period / _TICKS), self.signals.noise.shape[1] - 1)
            y = self.output() + self.signals.noise[0, nearest]
            round_readings(y, 0, self.resolutions, timing.quantum)
            if lost < timing.drop:
                self.status[k * period // _TICKS] |= DROPPED
            else:
                self.env.process(self.network(k, y, self.ticks(timing.network_delay + late * timing.network_jitter)))

    def network(self, k: int, y: Array, delay: int) -> Process:
        yield self.until(self.now + delay, _ARRIVE)
        if self.newest is None or k > self.newest[0]:  # A sample that was overtaken is of no use.
            self.newest = k, y
            if not self.timing.sensor_period:
                yield from self.controller(max(k, self.now // _TICKS), y)

    def clock(self) -> Process:
        for k in range(self.signals.n_samples):
            yield self.until(k * _TICKS, _CLOCK)
            if self.newest:
                self.env.process(self.controller(k, self.newest[1]))

    def controller(self, k: int, y: Array) -> Process:
        r = self.signals.reference[0, min(k, self.signals.reference.shape[1] - 1), self.tracked]
        measured = {name: values[min(k, len(values) - 1)] for name, values in self.measured.items()}
        command = self.running.command(r, y, **measured)
        self.status[k] |= self.running.status.value
        u = quantised(command, self.timing.command_quantum)
        yield self.until(self.now + self.ticks(self.timing.computation_delay), _SEND)
        self.sent = u
        if not self.timing.actuator_period:
            yield from self.actuate()

    def actuator(self) -> Process:
        while True:
            yield self.until(self.now + self.ticks(self.timing.actuator_period) * (self.env.now > 0), _TAKE_UP)
            self.env.process(self.actuate())

    def actuate(self) -> Process:
        samples = max(self.now - self.commanded_at, 1) / _TICKS
        pairs = enumerate(zip(self.sent, self.last, strict=True))
        self.last = np.array([limited(sent, last, samples, self.actuators, i) for i, (sent, last) in pairs])
        u = self.last.copy()
        for i in np.flatnonzero(self.relays[:, CYCLE]).tolist():
            u[i] = switched(u[i], samples, self.relays, self.relay_states, i)
        self.command = u
        self.commanded_at = self.now
        yield self.until(self.now + self.ticks(self.plant.delay), _ACT)
        self.positions = np.array([past_play(u[i], self.positions[i], self.actuators, i) for i in range(u.size)])
        self.push()

    def disturber(self) -> Process:
        """As in the fixed-step engine, a load changes at the moment in each sample at which an ideal command does."""
        for k, load in enumerate(self.signals.load[0]):
            yield self.until(k * _TICKS + self.ticks(self.plant.delay) % _TICKS, _ACT)
            self.load = load
            self.push()

    def field_changer(self) -> Process:
        changed = changer(self.source, self.drive.fields)
        for k, values in enumerate(self.disturbances[:, self.drive.columns(list(self.drive.fields))].tolist()):
            yield self.until(k * _TICKS, _DISTURB)
            self.output()
            self.source = changed(values)

    def input_changer(self) -> Process:
        """An input that is a disturbance has the plant's dead time."""
        columns, places = self.drive.to_inputs.T
        for k, values in enumerate(self.disturbances[:, columns]):
            yield self.until(k * _TICKS + self.ticks(self.plant.delay), _ACT)
            self.output()
            self.applied[places] = values

    def recorder(self, rows: list[Array]) -> Process:
        for i in range((self.signals.n_samples - 1) * self.timing.points + 1):
            yield self.until(i * _TICKS // self.timing.points, _RECORD)
            signals = self.value(self.signals.reference), self.output(), self.command
            rows.append(np.concatenate([*signals, self.x[: len(self.plant.state_names)]]))


def run_events(loop: Loop, signals: Signals, timing: Timing, seed: Sequence[int]) -> Trace:
    """One case of a loop under some timing."""
    plant: Plant = loop.plant
    timing.check(plant)
    if signals.n_samples * timing.points * (2 * plant.n_outputs + plant.n_inputs) > MAX_VALUES // 20:
        raise FuzzyctlError("this run is too large for the event engine; shorten it, or record fewer points.")
    devices = _Devices(loop, signals, timing, seed)
    rows: list[Array] = []
    devices.env.process(devices.sensor())
    devices.env.process(devices.disturber())
    if loop.drive.fields:
        devices.env.process(devices.field_changer())
    if loop.drive.to_inputs.size:
        devices.env.process(devices.input_changer())
    if timing.sensor_period:
        devices.env.process(devices.clock())
    if timing.actuator_period:
        devices.env.process(devices.actuator())
    with np.errstate(all="ignore"):
        devices.env.run(devices.env.process(devices.recorder(rows)))
    r, y, u, x = np.split(np.array(rows), np.cumsum([plant.n_outputs, plant.n_outputs, plant.n_inputs]), axis=1)
    plant.unwrap_in_time(y)
    status = np.zeros(len(y), np.uint8)
    status[:: timing.points] = devices.status
    status[np.isnan(y).any(axis=1)] |= DIVERGED
    t = np.arange(len(y)) * plant.dt / timing.points
    return replace(Trace.of(t, r, y, u, status, loop.tracked), states=dict(zip(plant.state_names, x.T, strict=True)))
