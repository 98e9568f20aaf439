"""The signals of a log on an even grid of time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fuzzyctl._checks import finite_array, positive
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats.logs._names import Mask, find_column, where

if TYPE_CHECKING:
    import pandas as pd

    from fuzzyctl.formats.logs._timeline import Timeline

_REST_ROWS = 10  # put before a log that starts at its step

_JITTER = 0.03  # of a step: time that is this even is not resampled
_MIN_GAP = 1.9  # usual steps: a longer one has lost a sample
_ROUNDING = 1e-6  # of a step


@dataclass(frozen=True, eq=False)
class Sampled:
    """One recording on an even grid.

    Attributes
    ----------
    dt : the grid's spacing in seconds
    signals : the held and then the smooth signals, by column name; all values are finite
    notes : a sentence on each thing that was assumed or changed
    missing : (samples, smooth signals), true where a value was filled in and not measured
    stale : (samples,), true where a held signal had no reading, and keeps an earlier one
    others : called with no arguments, gives the log's other columns of numbers on the same grid, as held signals
    """

    dt: float
    signals: dict[str, Array]
    notes: list[str]
    missing: NDArray[np.bool_]
    stale: NDArray[np.bool_]
    others: Callable[[], dict[str, Array]]


def recordings(
    log: pd.DataFrame, held: Sequence[str], smooth: Sequence[str],
    *, time: str | None = None, unit: str | None = None, dt: float | None = None, input_before: Sequence[float] = (),
    split: bool = True,
) -> list[Sampled]:  # fmt: skip
    """Resample some columns of a log at an even sample time.

    A reading that is missing, or flagged by a quality column, is filled in and marked in `missing`.

    Parameters
    ----------
    log : as `read_log` gives it
    held : the names of inputs, which are taken as a zero-order hold, and averaged over each sample
    smooth : the names of outputs, which are interpolated
    time, unit : the time column and its unit, where its name does not show them
    dt : the sample time in seconds: by default the log's usual step, and needed if it has no time column
    input_before : the values at which the first held signals rested before a log that starts at its step
    split : whether a gap splits the log. If not, one of up to 50 steps is filled in, and a longer one is refused.

    Returns
    -------
    One `Sampled` for each stretch between gaps, all with the same `dt`. The first has the notes on the whole log.

    Examples
    --------
    >>> import pandas as pd
    >>> log = pd.DataFrame({"time (s)": [0, 1, 2, 4], "valve": [0, 1, 1, 1], "level": [0.0, 0.0, 1.0, 2.0]})
    >>> (run,) = recordings(log, ["valve"], ["level"])
    >>> run.dt, run.signals["level"]
    (1.0, array([0. , 0. , 1. , 1.5, 2. ]))
    """
    from fuzzyctl.formats.logs._time import find_time_column, read_time, time_by_count
    from fuzzyctl.formats.logs._timeline import MIN_ROWS, Timeline

    names = [find_column(log, name) for name in (*held, *smooth)]
    if len(set(names)) < len(names):
        raise FuzzyctlError("one column is named for two signals; name a different one for each.")
    dt = None if dt is None else positive("dt", dt)
    before = finite_array("input_before", input_before).ravel().tolist()
    if len(before) > len(held):
        raise FuzzyctlError(f"input_before has {len(before)} values, for {len(held)} input(s). Give one for each.")
    time_name = find_time_column(log, names) if time is None else find_column(log, time)
    notes = []
    if time_name is not None and (is_empty := log.isna().all(axis=1)).any():
        log = log[~is_empty]
        notes.append(f"{is_empty.sum()} row(s) of the log are empty; the time column keeps the others in place.")
    if len(log) < MIN_ROWS:
        raise FuzzyctlError(f"the log has too few rows ({len(log)}); record for longer.")
    if time_name is not None and log[time_name].dtype.kind in "iufM" and log[time_name].is_monotonic_decreasing:
        log = log[::-1]
        notes.append("The log has its newest row first, and is read from its end.")
    axis = time_by_count(log, dt) if time_name is None else read_time(log, time_name, unit)
    line = Timeline(log, names[: len(held)], names[len(held) :], axis, before)
    period = dt or (1.0 if time_name is None else float(f"{line.usual:.6g}"))
    first, *later = (Grid(line, rows, period) for rows in line.recordings(period, may_split=split))
    return [
        _on_grid(line, first, period, notes + line.notes, before),
        *(_on_grid(line, grid, period, [], []) for grid in later),
    ]


def _on_grid(line: Timeline, grid: Grid, period: float, notes: list[str], before: list[float]) -> Sampled:
    """A recording, after some rows of rest if the inputs `before` it are given."""
    n_rest = _REST_ROWS if before else 0

    def led_in(values: Array, level: float | None = None) -> Array:
        return np.append(np.full(n_rest, values[0] if level is None else level), values) if n_rest else values

    def others() -> dict[str, Array]:
        return {name: led_in(grid.held(values)) for name, values in line.other_signals().items()}

    levels = dict(zip(line.held, before, strict=False))
    signals = {name: led_in(grid.held(values), levels.get(name)) for name, values in line.held.items()}
    missing = np.ones((n_rest + len(grid), len(line.smooth)), bool)
    for position, name in enumerate(line.smooth):
        values, missing[n_rest:, position] = grid.smooth(name)
        signals[name] = led_in(values)
    notes = notes + grid.notes()
    if before:
        given = ", ".join(f"{name} = {level:g}" for name, level in levels.items())
        notes.append(f"The plant rested at {given} before the log, as given; {n_rest} samples of that are put first.")
    stale = led_in(grid.held(1.0 - line.is_known), 0.0) > _ROUNDING
    return Sampled(period, signals, notes, missing, stale, others)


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
        t = self._t
        period = self._period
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
        since = self._times - edges[after - 1]
        until = edges[after] - self._times
        return filled, (since + until > _MIN_GAP * step) & (np.minimum(since, until) > step / 2)

    def notes(self) -> list[str]:
        """What resampling has changed."""
        if self._is_even:
            return []
        steps = np.diff(self._t)
        period = self._period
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
