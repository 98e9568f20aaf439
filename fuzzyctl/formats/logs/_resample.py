"""The signals of a log on an even grid of time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fuzzyctl._checks import positive
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats.logs._read import column, data_row, find_column

if TYPE_CHECKING:
    import pandas as pd

_MIN_ROWS = 3
_MAX_GAP = 50  # usual steps
_MIN_GAP = 1.9  # usual steps: a longer one has lost a sample
_JITTER = 0.03  # of a step: time that is this even is not resampled
_HOUR = 3600.0
_SUMMER_TIME_STARTS = (0, 1, 2, 3)  # the hours of the day that some country skips


@dataclass(frozen=True, eq=False)
class Sampled:
    """Signals on an even grid, by column name, and a note on each thing that was assumed or changed."""

    dt: float
    signals: dict[str, Array]
    notes: list[str]


def resample(
    log: pd.DataFrame,
    held: Sequence[str],
    smooth: Sequence[str],
    *,
    time: str | None = None,
    unit: str | None = None,
    dt: float | None = None,
) -> Sampled:
    """Columns of a log on an even grid: `held` ones as the mean of a zero-order hold, `smooth` ones interpolated.

    `dt` is the grid's spacing in seconds: by default the log's median step, and needed if it has no time column.
    """
    from fuzzyctl.formats.logs._time import find_time_column, read_time

    names = [find_column(log, name) for name in (*held, *smooth)]
    if len(set(names)) < len(names):
        raise FuzzyctlError("one column is named for two signals; name a different one for each.")
    dt = None if dt is None else positive("dt", dt)
    time_name = find_time_column(log, names) if time is None else find_column(log, time)
    if time_name is None:
        return _by_count(log, names, dt)

    notes = []
    is_empty = log.isna().all(axis=1)
    if is_empty.any():
        log = log[~is_empty]
        notes.append(f"{is_empty.sum()} row(s) of the log are empty; the time column keeps the others in place.")
    signals = _signals(log, names)
    axis = read_time(log, time_name, unit)
    if axis.note:
        notes.append(axis.note)
    t = axis.seconds
    _check_steps(t, log[time_name])
    if axis.clock_start is not None:
        _check_clock_change(axis.clock_start + t, log[time_name])

    steps = np.diff(t)
    period = float(f"{np.median(steps):.6g}") if dt is None else dt
    if np.abs(steps - period).max() <= _JITTER * period:
        return Sampled(period, signals, notes)
    even = _on_grid(t, signals, names[: len(held)], period)
    return Sampled(period, even, notes + _resampling_notes(steps, period, log[time_name]))


def _signals(log: pd.DataFrame, names: list[str]) -> dict[str, Array]:
    if len(log) < _MIN_ROWS:
        raise FuzzyctlError(f"the log has too few rows ({len(log)}); record for longer.")
    return {name: column(log, name) for name in names}


def _by_count(log: pd.DataFrame, names: list[str], dt: float | None) -> Sampled:
    """The signals of a log with no time column, in which each row is one step."""
    notes = []
    if dt is None:
        notes.append(
            "The log has no time column, so time is counted in samples; --dt gives the sample time in seconds."
        )
    if log.attrs.get("skipped"):
        notes.append("With no time column, the rows after each skipped line have moved one step earlier.")
    return Sampled(dt or 1.0, _signals(log, names), notes)


def _where(time: pd.Series, step: int) -> str:
    return f"at data row {data_row(time, step + 1)}, from {time.iloc[step]} to {time.iloc[step + 1]}"


def _check_steps(t: Array, time: pd.Series) -> None:
    steps = np.diff(t)
    if (steps <= 0).any():
        step = int(np.argmax(steps <= 0))
        fault = "runs backwards" if steps[step] < 0 else "stands still"
        raise FuzzyctlError(
            f"time ({time.name!r}) {fault} {_where(time, step)}. Sort or split the log, or delete that column and "
            "give --dt."
        )
    usual = float(np.median(steps))
    if steps.max() > _MAX_GAP * usual:
        row = data_row(time, int(steps.argmax()) + 1)
        raise FuzzyctlError(
            f"time jumps by {steps.max():g} s at data row {row}, against {usual:g} s usually; split the log."
        )


def _check_clock_change(clock: Array, time: pd.Series) -> None:
    """Refuse a step that skips one whole hour of the night: summer time and a gap look the same."""
    steps = np.diff(clock)
    usual = float(np.median(steps))
    an_hour_too_long = np.abs(steps - usual - _HOUR) <= min(usual, _HOUR) / 2
    for step in np.flatnonzero(an_hour_too_long).tolist():
        whole_hours = range(int(clock[step] // _HOUR) + 1, int(clock[step + 1] // _HOUR))
        if any(hour % 24 in _SUMMER_TIME_STARTS for hour in whole_hours):
            raise FuzzyctlError(
                f"time ({time.name!r}) skips an hour {_where(time, step)}. If the clock changed to summer time, log "
                "UTC or an offset like +01:00, or delete that column and give --dt. If it is a gap, split the log."
            )


def _on_grid(t: Array, signals: dict[str, Array], held: list[str], period: float) -> dict[str, Array]:
    usual = float(np.median(np.diff(t)))
    if not usual / 10 <= period <= t[-1] / 3:
        raise FuzzyctlError(f"dt = {period:g} s does not suit a log of {t[-1]:g} s in steps of {usual:g} s.")
    edges = np.arange(int(t[-1] / period) + 2) * period
    return {
        name: _held_means(t, values, edges, period) if name in held else np.interp(edges[:-1], t, values)
        for name, values in signals.items()
    }


def _held_means(t: Array, values: Array, edges: Array, period: float) -> Array:
    """The mean, between each pair of edges, of a signal that keeps each value until the next."""
    durations = np.append(np.diff(t), period)
    area = np.append(0.0, np.cumsum((values - values[0]) * durations))
    area_at_edges = np.interp(edges, np.append(t, t[-1] + period), area)
    return np.clip(values[0] + np.diff(area_at_edges) / period, values.min(), values.max())


def _resampling_notes(steps: Array, period: float, time: pd.Series) -> list[str]:
    notes = [
        f"Time steps run from {steps.min():.4g} to {steps.max():.4g} s, so the log was resampled at {period:.4g} s."
    ]
    gaps = steps[steps > _MIN_GAP * max(float(np.median(steps)), period)]
    if gaps.size:
        filled = int(np.sum(np.round(gaps / period) - 1))
        notes.append(
            f"{filled} sample(s) that were never logged are interpolated across {gaps.size} gap(s), the longest "
            f"{_where(time, int(steps.argmax()))}."
        )
    return notes
