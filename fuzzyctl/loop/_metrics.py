"""Figures of merit of one response, measured against the commanded step."""

import math
from dataclasses import dataclass

import numpy as np

from fuzzyctl._jit import Array


@dataclass(frozen=True)
class Metrics:
    """How well an output followed its reference. With e = r - y:

    Attributes
    ----------
    rmse : root of the mean of e^2 over all samples
    settling_time : seconds from the step until y stays within the band; inf if it never does
    overshoot : how far y passed the target, in percent of the step
    rise_time : seconds from 10% to 90% of the step; inf if y never gets there
    steady_state_error : the mean of e over the last 5% of the run
    iae, itae : integrals of |e| and of t |e|, by the trapezoidal rule
    control_effort : integral of u^2 under the hold
    status : "settled", "never settled", "diverged" (every figure is inf), or "no step" (the reference is not
        one step, so settling time, overshoot and rise time are NaN)
    """

    rmse: float
    settling_time: float
    overshoot: float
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


def _has_diverged(r: Array, y: Array) -> bool:
    if not np.isfinite(y).all():
        return True
    asked, quarter = np.abs(r - y[0]).max(), max(len(y) // 4, 1)
    last, before = np.abs(r - y)[-quarter:].max(), np.abs(r - y)[:-quarter].max(initial=0.0)
    return bool(asked > 0 and last > 100 * asked and last > 1.2 * before)


def _settling_index(outside: Array) -> int | None:
    """The first sample of the final stay within the band, unless the stay is too short to trust.

    An oscillation may happen to end inside the band. So the last stay must be longer than every earlier
    visit, or cover a tenth of the run.
    """
    out = np.flatnonzero(outside)
    if out.size == 0:
        return 0
    stay, longest_visit = outside.size - 1 - out[-1], int(np.diff(out).max(initial=1)) - 1
    return int(out[-1]) + 1 if stay > longest_visit + 1 or stay >= max(outside.size / 10, 2) else None


def _step_figures(t: Array, r: Array, y: Array, band: float, tolerance: float | None) -> tuple | None:
    changes = np.flatnonzero(np.diff(r))
    first, start = (changes[0] + 1, r[0]) if changes.size else (0, y[0])
    size = r[-1] - start
    if changes.size > 1 or size == 0:
        return None
    t, progress = t[first:] - t[first], (y[first:] - start) / size
    index = _settling_index(np.abs(progress - 1) >= (band if tolerance is None else tolerance / abs(size)))
    rise = t[np.argmax(progress >= 0.9)] - t[np.argmax(progress >= 0.1)] if progress.max() >= 0.9 else math.inf
    return math.inf if index is None else float(t[index]), 100 * max(float(progress.max()) - 1, 0.0), float(rise)


def measure(t: Array, r: Array, y: Array, u: Array, band: float, tolerance: float | None) -> Metrics:
    """The metrics of one output."""
    if _has_diverged(r, y):
        return Metrics(*[math.inf] * 8, status="diverged")  # type: ignore[arg-type, misc]
    figures = _step_figures(t, r, y, band, tolerance)
    settling_time, overshoot, rise_time = figures or (math.nan,) * 3
    e, dt = r - y, np.diff(t)

    def integral(values: Array) -> float:
        return float(dt @ (values[:-1] + values[1:]) / 2)

    return Metrics(
        rmse=float(np.sqrt(np.mean(e**2))),
        settling_time=settling_time,
        overshoot=overshoot,
        rise_time=rise_time,
        steady_state_error=float(e[-max(len(e) // 20, 1) :].mean()),
        iae=integral(np.abs(e)),
        itae=integral((t - t[0]) * np.abs(e)),
        control_effort=float(dt @ (u[:-1].reshape(len(dt), -1) ** 2).sum(axis=1)),
        status="no step" if figures is None else "never settled" if math.isinf(settling_time) else "settled",
    )
