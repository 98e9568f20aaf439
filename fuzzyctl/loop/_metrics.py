"""Figures of merit of one response, measured against the commanded step."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.loop._figures import STANDARD, Figure, measure, overshoot, rise_time, settling_time, undershoot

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
    step, dt = r[-1] - start, float(t[1] - t[0])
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
