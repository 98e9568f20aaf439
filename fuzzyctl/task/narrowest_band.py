"""How narrow a band a loop can hold, with a sensor that rounds and an actuator that has play or is on/off."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._display import rounded_up
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError, ImpossibleTaskError
from fuzzyctl.loop import Plant, Relay, limit_rows
from fuzzyctl.loop.contracts import by_channel, hardware_keys, relays_of
from fuzzyctl.loop.hardware import check_hardware, resolutions
from fuzzyctl.loop.plant_linearisation import linearise_plant
from fuzzyctl.loop.state_space import Response
from fuzzyctl.task.cases import Kind
from fuzzyctl.task.scales import Scales
from fuzzyctl.task.specification import Task

WIDEST_BAND = 0.75  #: of the smallest step, for a tolerance that the task does not give
_DUTY_RANGE = (0.05, 0.95)  # Beyond it, pulses are too far apart to add up.
_N_DUTIES = 5
_CYCLES_APART = 4
_RIPPLE_ROOM = 1.5  # times the ripple at a constant duty, which feedback makes uneven
_SURE = 0.8  # of the linear model's ripple, which no loop gets below
_HUNTING_SHARE = 0.15  # of the output's swing under the whole play
_HUNTING_TIME = 4.0  # quick horizons in a radian of the hunting
_MOST_HARMONICS = 200
_LASTING = 100.0  # durations, over which the gain counts as static
_MOST_PLANTS = 12  # that are linearised


class _Cause(NamedTuple):
    """With the band that no loop can hold, and the one that a well-tuned loop holds."""

    name: str
    least: float
    usual: float


class _Ripple:
    """The tracked outputs' steady swing under a relay, from the Fourier series of its pulses."""

    def __init__(self, response: Response, relay: Relay, dt: float, tracked: list[int]) -> None:
        self._response = response
        self._relay = relay
        self._times = relay.in_samples(dt)
        self._tracked = tracked

    def gains(self, z: ArrayLike) -> Array:
        """(points, outputs), for the whole way from off to on."""
        return self._response.matrices(z)[:, self._tracked, self._relay.command] * np.ptp(self._relay.levels)

    def _under(self, n_on: int, period: int) -> Array:
        pulses = np.fft.rfft(np.arange(period) < n_on)[1 : _MOST_HARMONICS + 1]
        harmonics = pulses[:, None] * self.gains(np.exp(2j * np.pi / period * np.arange(1, pulses.size + 1)))
        return np.fft.irfft(np.vstack([np.zeros(len(self._tracked)), harmonics]), period, axis=0)

    def at(self, duty: float) -> Array:
        """(samples, outputs), about their mean."""
        times = self._times
        period = round(max(times.cycle, times.min_on / duty, times.min_off / (1 - duty)))
        return self._under(round(duty * period), period)

    @property
    def of_one_sample(self) -> float:
        """Pulses come in whole samples, so that now and then one is a sample longer than the rest."""
        return float(np.ptp(self._under(1, _CYCLES_APART * round(self._times.cycle)), axis=0).max())


def _of_relay(plant: Plant, task: Task, ripple: _Ripple, relay: Relay) -> _Cause:
    """Over the duties that hold the task's targets against its loads."""
    static_gain = np.abs(ripple.gains(np.exp(plant.dt / (_LASTING * task.duration)))).max()
    farthest = 0.0 if task.setpoints else max((largest for _, largest in task.distances), default=0.0)
    for_targets = farthest * task.gain[1] / task.gain[0] / static_gain if static_gain else 0.0
    span = np.ptp(relay.levels)
    change = max([for_targets + task.load / span, *(load / span for load in task.sizes(Kind.UPSET) or ())])
    duties = (plant.rest_input()[relay.command] - relay.levels[0]) / span + np.linspace(-change, change, _N_DUTIES)
    kept = np.clip(duties, *_DUTY_RANGE)
    swings = [ripple.at(duty) for duty in kept.tolist()]
    is_forced = plant.n_inputs == 1 and np.array_equal(kept, duties)  # Another input might cancel it.
    least = _SURE * min(map(np.ptp, swings)) / 2 if is_forced else 0.0
    usual = _RIPPLE_ROOM * (max(np.abs(swing).max() for swing in swings) + ripple.of_one_sample)
    return _Cause("the ripple of the on/off actuator", least, usual)


def _of_actuators(plant: Plant, task: Task, scales: Scales, tracked: list[int]) -> Iterator[_Cause]:
    """From the linear model, at the task's highest gain."""
    response = Response(linearise_plant(plant).times(task.gain[1]).system, plant.n_inputs)
    for relay in relays_of(plant):
        yield _of_relay(plant, task, _Ripple(response, relay, plant.dt, tracked), relay)
    low, high = limit_rows(plant.input_limits, plant.n_inputs).T
    plays = {
        "the actuator's backlash": by_channel(plant, "backlash"),
        "the actuator's dead band": 2 * by_channel(plant, "deadband") * ((low < 0) & (high > 0)),
    }
    gains = np.abs(response.matrices(np.exp(1j * plant.dt / (_HUNTING_TIME * scales.quick[0])))[0, tracked])
    for name, play in plays.items():
        yield _Cause(name, 0.0, _HUNTING_SHARE * float((gains @ play).max()))


def _causes(plant: Plant, task: Task, scales: Scales) -> list[_Cause]:
    """The integral drives the output to the edge between two readings, up to half a step from the reference."""
    tracked = list(plant.named_channels.tracking(task.track).tracked)
    step = float(resolutions(plant)[tracked].max())
    found = [_Cause("the sensor's resolution", step / 2, step)]
    if hardware_keys(plant).keys() - {"resolution"}:
        check_hardware(plant)
        with suppress(FuzzyctlError):  # A plant with no slope gets no estimate.
            found += _of_actuators(plant, task, scales, tracked)
    return [cause for cause in found if cause.usual]


class NarrowestBand(NamedTuple):
    """What the hardware of a task's plants leaves of the error for good. It is 0 if they are ideal.

    Attributes
    ----------
    least : no loop holds a narrower band
    usual : a well-tuned loop holds this one
    causes : in words
    """

    least: float = 0.0
    usual: float = 0.0
    causes: str = ""

    @classmethod
    def of(cls, plants: Sequence[Plant], task: Task, scales: Scales) -> Self:
        """The widest over some of the plants: of those that have the same hardware, a few from first to last."""
        alike: dict[object, list[Plant]] = {}
        for plant in filter(hardware_keys, plants):
            alike.setdefault(tuple(hardware_keys(plant).items()), []).append(plant)
        picked = (
            group[place]
            for group in alike.values()
            for place in np.unique(np.linspace(0, len(group) - 1, _MOST_PLANTS).round().astype(int))
        )
        each = [_causes(plant, task, scales) for plant in picked]
        if not any(each):
            return cls()
        least = max(cause.least for causes in each for cause in causes)
        usual = max(sum(cause.usual for cause in causes) for causes in each)
        *others, last = dict.fromkeys(cause.name for causes in each for cause in causes)
        return cls(float(least), rounded_up(usual), f"{', '.join(others)} and {last}" if others else last)

    def _band_of(self, task: Task) -> float:
        """That of the smallest step or move; with none, the tolerance."""
        return min((float(task.bands(np.array(smallest))) for smallest, _ in task.distances), default=task.tolerance)

    def applied_to(self, task: Task, asked: Task) -> Task:
        """The task with the `usual` band as its tolerance, but never wider than a band that the user `asked` for.

        One that cannot be held is refused.
        """
        if not self.usual:
            return task
        if not asked.tolerance:
            share = asked.band if asked.states_band else WIDEST_BAND
            widest = min([self.usual, *(share * smallest for smallest, _ in task.distances)])
            task = replace(task, tolerance=max(task.tolerance, widest))
        if task.distances and (band := self._band_of(task)) < self.least:
            raise ImpossibleTaskError(
                f"the task is impossible: the smallest step must settle within {band:.3g}, and with {self.causes} no "
                f"loop holds less than {self.least:.3g}. {self._remedy(task)}"
            )
        return task

    def _remedy(self, task: Task) -> str:
        if any(WIDEST_BAND * smallest < self.usual for smallest, _ in task.distances):
            return f"Ask for steps of at least {rounded_up(self.usual / WIDEST_BAND):g}, and leave tolerance out."
        return f"Set tolerance to about {self.usual:g}, or leave band and tolerance out."

    def warning(self, task: Task) -> str:
        """A sentence if the task's band is narrower than the `usual` one, and else nothing."""
        if (band := self._band_of(task)) >= self.usual:
            return ""
        return (
            f"with {self.causes}, a loop usually holds a band of {self.usual:g}, and the task asks for {band:.3g}. "
            f"{self._remedy(task)}"
        )
