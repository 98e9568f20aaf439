"""How well a loop holds its position under noise and a periodic disturbance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fuzzyctl._checks import assign, finite_array, non_negative, positive
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import Controller
from fuzzyctl.loop.batch import count_samples
from fuzzyctl.task.cases import Cases, Kind, Stimulus, Stream
from fuzzyctl.task.problem import Problem


@dataclass(frozen=True, eq=False, kw_only=True)
class _Vibration(Stimulus):
    """A given force at the case's input, and a given error in the measurement of its output."""

    kind = Kind.UPSET
    force: Array
    sensor: Array

    def load(self, cases: Cases, t: Array) -> Array:
        return self.force[None]

    def noise(self, cases: Cases, t: Array, n_outputs: int) -> Array:
        return self.sensor[:, None] * (cases.output[:, None, None] == np.arange(n_outputs))


@dataclass(frozen=True, kw_only=True)
class Following:
    """Track following: hold still under noise and runout. With several channels, on the first input and tracked output.

    Parameters
    ----------
    duration : in seconds
    noise, force_noise : the standard deviations of white noise at the sensor, and at the plant's input
    runout : the (frequency in Hz, amplitude) of sines by which the target moves without the controller being told

    Examples
    --------
    >>> Following(duration=0.1, runout=[(120, 0.5)]).runout
    ((120.0, 0.5),)
    """

    duration: float
    noise: float = 0.0
    force_noise: float = 0.0
    runout: Sequence[tuple[float, float]] = ()

    def __post_init__(self) -> None:
        runout = finite_array("runout", self.runout)
        if runout.size and runout.shape[1:] != (2,):
            raise FuzzyctlError("runout must be a list of [frequency, amplitude] pairs.")
        assign(
            self,
            duration=positive("duration", self.duration),
            noise=non_negative("noise", self.noise),
            force_noise=non_negative("force_noise", self.force_noise),
            runout=tuple(map(tuple, runout.tolist())),
        )

    def errors(self, problem: Problem, controller: Controller, seed: int = 0) -> Array:
        """The true error's RMS after the first fifth of the run, on the nominal plant and each named variant."""
        n = count_samples(self.duration, controller.dt, 10 * problem.n_named)
        t = np.arange(n) * controller.dt
        runout = sum((size * np.sin(2 * np.pi * hertz * t) for hertz, size in self.runout), np.zeros(n))
        force, sensor = np.random.default_rng([seed, Stream.FOLLOWING]).normal(
            0, [[self.force_noise], [self.noise]], (2, n)
        )
        stimulus = _Vibration(force=force, sensor=sensor - runout)
        cases = Cases.of(n, stimulus, variant=np.arange(problem.n_named), output=problem.channels.tracked[0], seed=seed)
        runs = problem.run(controller, cases, problem.task.timing)
        errors = -runs.errors[..., 0] - np.interp(runs.trace(0).t, t, runout)
        return np.nan_to_num(np.sqrt(np.mean(errors[:, errors.shape[1] // 5 :] ** 2, axis=1)), nan=np.inf)
