"""The tunings that an engineer would look up, for a plant that a first-order-plus-dead-time (FOPDT) model fits."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop.plant_linearisation import LinearisedPlant
from fuzzyctl.task.problem import Problem

_MISFIT = 0.03  # the most, as a share of the response's RMS
_LONGEST_LAG = 1e3  # times the run; beyond that, the plant is an integrator
_DERIVATIVE_FILTER = 0.1  # of the derivative time


class FOPDT(NamedTuple):
    """gain e^(-dead_time s) / (lag s + 1). The dead time includes the half sample that a hold adds."""

    gain: float
    lag: float
    dead_time: float

    def simc(self) -> dict[str, float]:
        """The fields of a PI by Skogestad's rule, with the closed loop's time constant equal to the dead time."""
        kp = self.lag / (2 * self.gain * self.dead_time)
        return {"kp": kp, "ki": kp / min(self.lag, 8 * self.dead_time)}

    def amigo(self) -> dict[str, float]:
        """The fields of a PID by the rule of Åström and Hägglund."""
        gain, lag, dead = self
        kp = (0.2 + 0.45 * lag / dead) / gain
        td = 0.5 * dead * lag / (0.3 * dead + lag)
        ti = dead * (0.4 * dead + 0.8 * lag) / (dead + 0.1 * lag)
        return {"kp": kp, "ki": kp / ti, "kd": kp * td, "tf": _DERIVATIVE_FILTER * td, "b": 0.0 if dead <= lag else 1.0}


TEXTBOOK: dict[str, Callable[[FOPDT], dict[str, float]]] = {
    "SIMC": FOPDT.simc,
    "AMIGO": FOPDT.amigo,
}


def _step_response(plant: LinearisedPlant, n_samples: int) -> Array:
    state = np.zeros(len(plant.system) - 1)
    response = np.zeros(n_samples + plant.delay)
    for k in range(n_samples):
        following = plant.system @ np.append(state, 1.0)
        state = following[:-1]
        response[plant.delay + k] = following[-1]
    return response[:n_samples]


def fit_fopdt(problem: Problem) -> FOPDT | None:
    """The model of the task's most sensitive point, so that a tuning for it is stable at all; None if none fits."""
    from scipy.optimize import least_squares

    if problem.scales.coupling:
        return None
    dt = problem.plant.dt
    t = np.arange(problem.n_samples) * problem.plant.dt
    early = round(problem.scales.quick[0] / dt) + 1
    try:
        plant = max((point.plant for point in problem.points), key=lambda plant: abs(_step_response(plant, early)[-1]))
    except FuzzyctlError:
        return None
    with np.errstate(all="ignore"):
        response = _step_response(plant, t.size)
        if not np.isfinite(size := np.linalg.norm(response)):
            return None

    def fitted(lag: float, delay: float) -> tuple[float, Array]:
        shape = -np.expm1(-np.maximum(t - delay, 0) / lag)
        gain = float(shape @ response / (shape @ shape))
        return gain, (gain * shape - response) / size

    bounds = (dt / 10, 0), (_LONGEST_LAG * t[-1], t[-1] / 2)
    start = t[-1] / 10, min(problem.scales.horizons[0][0], t[-1] / 2)
    lag, delay = least_squares(lambda x: fitted(*x)[1], start, bounds=bounds, x_scale=start, gtol=1e-12).x.tolist()
    gain, errors = fitted(lag, delay)
    return FOPDT(gain, lag, delay + dt / 2) if np.linalg.norm(errors) <= _MISFIT else None
