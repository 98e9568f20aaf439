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
from fuzzyctl.formats.logs._read import find_column

if TYPE_CHECKING:
    import pandas as pd

    from fuzzyctl.formats.logs._grid import Grid
    from fuzzyctl.formats.logs._timeline import Timeline

_REST_ROWS = 10  # put before a log that starts at its step


@dataclass(frozen=True, eq=False)
class Sampled:
    """One recording on an even grid.

    Attributes
    ----------
    dt : the grid's spacing in seconds
    signals : the held and then the smooth signals, by column name; all values are finite
    notes : a sentence on each thing that was assumed or changed
    missing : (samples, smooth signals), true where a value was filled in and not measured
    others : called with no arguments, gives the log's other columns of numbers on the same grid, as held signals
    """

    dt: float
    signals: dict[str, Array]
    notes: list[str]
    missing: NDArray[np.bool_]
    others: Callable[[], dict[str, Array]]


def resample(
    log: pd.DataFrame,
    held: Sequence[str],
    smooth: Sequence[str],
    *,
    time: str | None = None,
    unit: str | None = None,
    dt: float | None = None,
    input_before: Sequence[float] = (),
) -> Sampled:
    """Columns of a log on an even grid: `held` ones as the mean of a zero-order hold, `smooth` ones interpolated.

    A reading that is missing, or flagged by a quality column, is filled in likewise and marked in `missing`.
    A log that a gap of over 50 steps splits into several recordings is refused: `recordings` takes that.

    Parameters
    ----------
    time, unit : the time column and its unit, where its name does not show them
    dt : the grid's spacing in seconds: by default the log's usual step, and needed if it has no time column
    input_before : the values at which the first held signals rested before a log that starts at its step
    """
    return _sampled(log, held, smooth, time, unit, dt, input_before, may_split=False)[0]


def recordings(
    log: pd.DataFrame,
    held: Sequence[str],
    smooth: Sequence[str],
    *,
    time: str | None = None,
    unit: str | None = None,
    dt: float | None = None,
    input_before: Sequence[float] = (),
) -> list[Sampled]:
    """As `resample`, for a log with gaps: one `Sampled` for each stretch between them, all with the same `dt`.

    The notes on the log as a whole, which name the gaps, are with the first.
    """
    return _sampled(log, held, smooth, time, unit, dt, input_before, may_split=True)


def _sampled(
    log: pd.DataFrame, held: Sequence[str], smooth: Sequence[str], time: str | None, unit: str | None,
    dt: float | None, input_before: Sequence[float], *, may_split: bool,
) -> list[Sampled]:  # fmt: skip
    from fuzzyctl.formats.logs._grid import Grid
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
    first, *later = (Grid(line, rows, period) for rows in line.recordings(period, may_split=may_split))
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
    return Sampled(period, signals, notes, missing, others)
