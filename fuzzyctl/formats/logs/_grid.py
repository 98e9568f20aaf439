"""One recording of a log on an even grid of time."""

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats.logs._quality import Mask
from fuzzyctl.formats.logs._stamps import where
from fuzzyctl.formats.logs._timeline import Timeline

_JITTER = 0.03  # of a step: time that is this even is not resampled
_MIN_GAP = 1.9  # usual steps: a longer one has lost a sample
_ROUNDING = 1e-6  # of a step


class Grid:
    """Times `period` apart that cover some `rows` of a timeline."""

    def __init__(self, line: Timeline, rows: slice, period: float) -> None:
        self._line = line
        self._rows = rows
        self._period = period
        self._t = line.t[rows]
        self._is_even = bool(np.abs(np.diff(self._t) - period).max() <= _JITTER * period)
        span = self._t[-1] - self._t[0]
        if self._is_even:
            self._times = self._t
        elif line.usual / 10 <= period <= span / 3:
            self._times = self._t[0] + np.arange(int(span / period + _ROUNDING) + 1) * period
        else:
            raise FuzzyctlError(f"dt = {period:g} s does not suit a log of {span:g} s in steps of {line.usual:g} s.")

    def __len__(self) -> int:
        return len(self._times)

    def held(self, values: Array) -> Array:
        """The mean, over each step, of a signal that keeps each value until the next."""
        values = values[self._rows]
        if self._is_even:
            return values
        t, period = self._t, self._period
        area = np.append(0.0, np.cumsum((values - values[0]) * np.append(np.diff(t), period)))
        area_at_edges = np.interp(np.append(self._times, self._times[-1] + period), np.append(t, t[-1] + period), area)
        return np.clip(values[0] + np.diff(area_at_edges) / period, values.min(), values.max())

    def smooth(self, name: str) -> tuple[Array, Mask]:
        """An output, and where it is filled in for want of a reading."""
        values = self._line.smooth[name][self._rows]
        is_measured = ~np.isnan(values)
        if self._is_even and is_measured.all():
            return values, ~is_measured
        if not is_measured.any():
            span = where(self._line.stamps, self._rows.start, self._rows.stop - 1)
            raise FuzzyctlError(f"{name!r} has no reading in the recording that ends {span}. Delete those rows.")
        t = self._t[is_measured]
        filled = np.interp(self._times, t, values[is_measured])
        if self._is_even:
            return filled, ~is_measured
        if name in self._line.on_change:
            standing = values[np.searchsorted(self._t, self._times + _ROUNDING * self._period, "right") - 1]
            return np.where(np.isnan(standing), filled, standing), np.isnan(standing)
        step = max(self._line.usual, self._period)
        edges = np.concatenate([[-np.inf], t, [np.inf]])
        after = np.searchsorted(edges, self._times)
        since, until = self._times - edges[after - 1], edges[after] - self._times
        return filled, (since + until > _MIN_GAP * step) & (np.minimum(since, until) > step / 2)

    def notes(self) -> list[str]:
        """What resampling has changed."""
        if self._is_even:
            return []
        steps, period = np.diff(self._t), self._period
        notes = [
            f"Time steps run from {steps.min():.4g} to {steps.max():.4g} s, so the log was resampled at {period:.4g} s."
        ]
        gaps = steps[steps > _MIN_GAP * max(self._line.usual, period)]
        if gaps.size and not self._line.on_change:
            filled = int(np.sum(np.round(gaps / period) - 1))
            longest = self._rows.start + int(steps.argmax())
            notes.append(
                f"{filled} sample(s) that were never logged are interpolated across {gaps.size} gap(s), the longest "
                f"{where(self._line.stamps, longest, longest + 1)}."
            )
        return notes
