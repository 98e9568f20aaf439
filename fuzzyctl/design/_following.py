"""How well a loop holds its position under noise and a periodic disturbance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fuzzyctl._checks import assign, finite_array, non_negative, positive
from fuzzyctl._jit import Array
from fuzzyctl.design._problem import Problem
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import Controller, Loop, Signals, count_samples, traces_of


@dataclass(frozen=True, kw_only=True)
class Following:
    """Hold still for `duration` seconds.

    `noise` and `force_noise` are the deviations of white noise at the sensor and at the plant's input. `runout` lists
    the (frequency in Hz, amplitude) of sines by which the target moves without the controller being told.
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
        n, rng = count_samples(self.duration, controller.dt, 10), np.random.default_rng([seed, 6])
        t = np.arange(n) * controller.dt
        runout = sum((size * np.sin(2 * np.pi * hertz * t) for hertz, size in self.runout), np.zeros(n))
        force, sensor = rng.normal(0, [[self.force_noise], [self.noise]], (2, n))
        reference = np.full((1, 1, 1), problem.start)
        signals = Signals(n, np.ones(1), reference, force[None, :, None], (sensor - runout)[None, :, None])
        errors = []
        for plant in problem.plants[: problem.n_named]:
            trace = traces_of(Loop(plant, controller), signals, problem.task.timing, [[seed, 7]])[0]
            error = (trace.y - problem.start - np.interp(trace.t, t, runout))[len(trace.t) // 5 :]
            errors.append(np.inf if trace.metrics().diverged else np.sqrt(np.mean(error**2)))
        return np.array(errors)
